"""The settings of TD3 and DDPG. Quick to import: no PyTorch."""

from dataclasses import dataclass

from metarl.algos.multi_task.config import OffPolicyMultiTaskSettings
from metarl.algos.td3.presets import preset_of
from metarl.config.settings import architecture, setting
from metarl.learners.config import HindsightSettings, QCriticSettings


@dataclass(frozen=True, kw_only=True)
class TD3Settings(QCriticSettings, defaults={"policy_delay": 2}):
    critics: int = architecture(2, "critics, of which targets take the lowest", low=1, high=16)
    target_noise: float = setting(
        0.2, "standard deviation of the noise on a target's unit action", low=0
    )


@dataclass(frozen=True, kw_only=True)
class TD3Config(OffPolicyMultiTaskSettings, TD3Settings, HindsightSettings):
    """The settings of TD3."""

    noise: str = setting(
        "gaussian",
        "how actions are explored",
        choices=("gaussian", "ornstein-uhlenbeck"),
        no_effect_with=[{"noise_std": 0}],
    )
    noise_std: float = setting(
        0.1, "standard deviation of a step's new noise, with actions from -1 to 1", low=0
    )
    noise_decay: float = setting(
        0.15,
        "share of Ornstein-Uhlenbeck noise that fades in a step",
        above=0,
        high=1,
        no_effect_with=[{"noise": "gaussian"}, {"noise_std": 0}],
    )
    uniform_warmup: bool = setting(
        True,
        "draw the warm-up's actions evenly from their bounds",
        no_effect_with=[{"warmup_steps": 0}],
    )

    presets = staticmethod(preset_of)


@dataclass(frozen=True, kw_only=True)
class DDPGConfig(
    TD3Config,
    defaults={"critics": 1, "policy_delay": 1, "target_noise": 0.0, "noise": "ornstein-uhlenbeck"},
):
    """The settings of DDPG."""
