"""The presets of AD and DPT."""

from metarl.algos.presets import Preset, Traits, evaluation_goals

_TINY: Preset = {
    "steps": 400,
    "context_length": 8,
    "core_size": 8,
    "core_layers": 1,
    "core_heads": 2,
    "batch_size": 4,
    "updates": 4,
    "evaluation_goals": 1,
}
# The encoder multiplies a step's action by its reward, which would otherwise take a block.
_SMALL: Preset = {
    "steps": 8_000_000,
    "core_layers": 2,
    "core_heads": 2,
    "encoder_sizes": (32,),
    "head_sizes": (64,),
    "learning_rate": 5e-3,
    "final_learning_rate_scale": 0.02,
}
# Its data wanders widely, so it has to explore widely too for its contexts to look like those.
_MANIPULATION: Preset = {
    "steps": 10_000_000,
    "context_length": 128,
    "batch_size": 12,
    "encoder_sizes": (64, 64),
    "reward_changes": True,
    "action_temperature": 4.0,
}
_STEPS_AN_UPDATE = 1280
_FEWEST_WINDOWS = 4
_LONGEST_CONTEXT = 400
_USUAL_EPISODES = 3


def ad_preset(traits: Traits, preset: str) -> Preset:
    if preset == "smoke":
        return _TINY
    if preset == "paper":  # a small published model for the dark room, which needs a GPU
        sizes = {"steps": 50_000 * 512 * 80, "batch_size": 512, "learning_rate": 0.01}
        return evaluation_goals(traits) | sizes
    # Two episodes show how the last went, and a short memory keeps a search from settling.
    length = 2 * traits.horizon if traits.horizon > 1 else _trial_steps(traits)
    return _small(traits, length) | {"action_temperature": 0.6}


def dpt_preset(traits: Traits, preset: str) -> Preset:
    if preset == "smoke":
        return _TINY
    if preset == "paper":
        return evaluation_goals(traits) | {"steps": 1_000_000_000}
    if traits.manipulation:
        return evaluation_goals(traits) | _SMALL | _MANIPULATION
    # At a temperature of 1 it is posterior sampling, which explores more than a short trial repays.
    return _small(traits, _trial_steps(traits)) | {"action_temperature": 0.5}


def _trial_steps(traits: Traits) -> int:
    return (traits.trial_episodes or _USUAL_EPISODES) * traits.horizon


def _small(traits: Traits, length: int) -> Preset:
    length = min(length, _LONGEST_CONTEXT)
    windows = max(_STEPS_AN_UPDATE // length, _FEWEST_WINDOWS)
    return evaluation_goals(traits) | _SMALL | {"context_length": length, "batch_size": windows}
