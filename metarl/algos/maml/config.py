"""MAML's settings. Quick to import: no PyTorch."""

from dataclasses import dataclass

from metarl.aids import tuned
from metarl.algos.maml.presets import preset_of
from metarl.algos.presets import AlgorithmSettings, trials
from metarl.config.settings import architecture, setting
from metarl.learners.config import (
    OptimiserSettings,
    PolicyGradientSettings,
    TRPOSettings,
    VIMESettings,
    clip_range,
)
from metarl.nets.config import GaussianSettings


@dataclass(frozen=True, kw_only=True)
class MAMLSettings(AlgorithmSettings, PolicyGradientSettings, GaussianSettings, VIMESettings):
    trials: int = trials(10)
    episodes_per_step: int = setting(
        4, "episodes of each task before an inner step, and after the last", low=1, high=10_000
    )
    inner_steps: int = setting(1, "gradient steps of adaptation", low=1, high=1000)
    inner_learning_rate: float = architecture(0.02, "the learning rate of those steps", low=0)
    first_order: bool = setting(False, "leave second derivatives out of the meta-gradient")

    presets = staticmethod(preset_of)
    tuned_aids = staticmethod(tuned.maml)


_MAML = {"activation": "tanh", "entropy_bonus": 0.0}


@dataclass(frozen=True, kw_only=True)
class MAMLConfig(MAMLSettings, TRPOSettings, defaults=_MAML | {"max_kl": 0.02}):
    """The settings of MAML with TRPO."""


@dataclass(frozen=True, kw_only=True)
class MAMLPPOConfig(MAMLSettings, OptimiserSettings, defaults=_MAML | {"minibatches": 2}):
    """The settings of MAML with PPO."""

    clip_range: float = clip_range()
