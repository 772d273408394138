"""The settings and presets of TD3 and DDPG. Quick to import: no PyTorch."""

from dataclasses import dataclass

from metarl.algos.presets import BonusSettings, Preset, Traits
from metarl.algos.streaming.config import OffPolicyMultiTaskSettings
from metarl.algos.streaming.presets import SMALL_REPLAY, continuous_replay
from metarl.config.settings import architecture, setting
from metarl.learners.config import HindsightSettings, QCriticSettings


@dataclass(frozen=True, kw_only=True)
class TD3Settings(QCriticSettings, defaults={"policy_delay": 2}):
    critics: int = architecture(2, "critics, of which targets take the lowest", low=1, high=16)
    target_noise: float = setting(0.2, "spread of the noise on a target's unit action", low=0)
    target_noise_clip: float = setting(
        0.5, "the most that it may be", low=0, no_effect_with=[{"target_noise": 0}]
    )


@dataclass(frozen=True, kw_only=True)
class TD3Config(BonusSettings, HindsightSettings, TD3Settings, OffPolicyMultiTaskSettings):
    noise: str = setting(
        "gaussian",
        "how actions are explored",
        choices=("gaussian", "ornstein-uhlenbeck"),
        no_effect_with=[{"noise_std": 0}],
    )
    noise_std: float = setting(
        0.1, "spread of a step's new noise, with actions from -1 to 1", low=0
    )
    noise_decay: float = setting(
        0.15,
        "share of Ornstein-Uhlenbeck noise that fades in a step",
        above=0,
        high=1,
        no_effect_with=[{"noise": "gaussian"}, {"noise_std": 0}],
    )
    uniform_warmup: bool = setting(
        False,
        "draw the warm-up's actions evenly from their bounds",
        no_effect_with=[{"warmup_steps": 0}],
    )

    @staticmethod
    def _preset(traits: Traits, name: str) -> Preset:
        return _preset(traits, name)


@dataclass(frozen=True, kw_only=True)
class DDPGConfig(
    TD3Config,
    defaults={"critics": 1, "policy_delay": 1, "target_noise": 0.0, "noise": "ornstein-uhlenbeck"},
):
    pass


# Neither paper has a recipe for many tasks. The step size is that of Yu et al.'s SAC, and without
# LayerNorm the policy saturates its tanh on MT10 and stays there.
_MANY_TASKS: Preset = {"activation": "relu", "learning_rate": 3e-4}


def _preset(traits: Traits, preset: str) -> Preset:
    settings = continuous_replay(traits, preset, {"learning_rate": 1e-3}, (400, 300))
    if traits.one_task and preset == "default" and not traits.goal_conditioned:
        return settings | SMALL_REPLAY
    if preset == "paper" and not traits.one_task:
        settings |= _MANY_TASKS
    return settings | {"uniform_warmup": preset == "paper"}
