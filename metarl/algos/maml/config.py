"""MAML's settings. Quick to import: no PyTorch."""

from dataclasses import dataclass

from metarl.aids import tuned
from metarl.algos.maml.presets import preset_of, with_ppo
from metarl.algos.presets import AlgorithmSettings, trials
from metarl.config.parts import INNER_RULES
from metarl.config.settings import Settings, architecture, setting
from metarl.learners.config import (
    OptimiserSettings,
    TRPOSettings,
    VIMESettings,
    clip_range,
    critic,
    critic_sizes,
)
from metarl.nets.config import GaussianSettings, bounded_gaussian


@dataclass(frozen=True, kw_only=True)
class MAMLSettings(AlgorithmSettings, OptimiserSettings, GaussianSettings, VIMESettings):
    trials: int = trials(10)
    episodes_per_step: int = setting(
        4, "episodes of each task before an inner step, and after the last", low=1, high=10_000
    )
    inner_steps: int = setting(1, "gradient steps of adaptation", low=1, high=1000)
    inner_rule: str = INNER_RULES.setting(
        "gradient", "what those steps change, and how", architecture=True
    )
    inner_learning_rate: float = architecture(
        0.02,
        "the learning rate of those steps",
        low=0,
        no_effect_with=[{"inner_rule": {"natural", "context"}}],
    )
    inner_advantages: str = architecture(
        "returns",
        "what credits their actions: returns, or the next few changes of a dense reward",
        choices=("returns", "reward-changes"),
    )
    adapt_as_trained: bool = architecture(
        False,
        "when scored, take training's steps on as many episodes and as much of each, in place of "
        "one step on all of the protocol's",
    )
    first_order: bool = setting(False, "leave second derivatives out of the meta-gradient")
    every_round: bool = setting(
        False, "let the outer step improve every round's episodes, and not only the last's"
    )
    critic: str = critic("linear")
    critic_sizes: tuple[int, ...] = critic_sizes()
    bounded_gaussian: bool = bounded_gaussian()

    presets = staticmethod(preset_of)
    tuned_aids = staticmethod(tuned.maml)


@dataclass(frozen=True, kw_only=True)
class NaturalSettings(Settings):
    kl: float = setting(0.3, "the KL divergence of each inner step", above=0)
    ridge: float = setting(1.0, "added to the diagonal of the features' second moments", low=1e-4)


@dataclass(frozen=True, kw_only=True)
class ContextSettings(Settings):
    size: int = setting(5, "numbers in the context vector", low=1, high=8192)
    rate: float = setting(1.0, "the learning rate of the context vector", above=0)


_MAML = {"activation": "tanh", "entropy_bonus": 0.0}


@dataclass(frozen=True, kw_only=True)
class MAMLConfig(MAMLSettings, TRPOSettings, defaults=_MAML | {"max_kl": 0.02}):
    """The settings of MAML with TRPO. The optimiser's are those of a neural critic."""


@dataclass(frozen=True, kw_only=True)
class MAMLPPOConfig(MAMLSettings, defaults=_MAML | {"minibatches": 2}):
    """The settings of MAML with PPO."""

    clip_range: float = clip_range()

    presets = staticmethod(with_ppo)
