"""The presets of TD3 and DDPG. Their aids are in `metarl.aids.tuned`."""

from metarl.algos.multi_task.presets import SMALL_REPLAY, continuous_replay
from metarl.algos.presets import Preset, Traits

# Neither paper has settings for many tasks. The learning rate is that of Yu et al.'s SAC, and
# without LayerNorm the policy saturates its tanh on MT10 and stays there.
_MANY_TASKS: Preset = {"activation": "relu", "learning_rate": 3e-4}


def preset_of(traits: Traits, preset: str) -> Preset:
    settings = continuous_replay(traits, preset, {"learning_rate": 1e-3}, (400, 300))
    settings["uniform_warmup"] = preset == "paper"
    if traits.one_task and preset == "default" and not traits.goal_conditioned:
        return settings | SMALL_REPLAY
    if preset == "paper" and not traits.one_task:
        settings |= _MANY_TASKS
    return settings
