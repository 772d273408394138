"""DQN's presets. Their aids are in `metarl.aids.tuned`."""

from metarl.algos.multi_task.presets import (
    IMAGE_REPLAY,
    ONE_TASK,
    TINY_POLICY,
    common_to_all,
    hindsight_for_goals,
    replay_smoke,
)
from metarl.algos.presets import Preset, Traits

_MNIH_ET_AL: Preset = {
    "steps": 50_000_000,
    "slot_steps": 4,
    "updates": 1,
    "collections": 500,
    "batch_size": 32,
    "warmup_steps": 50_000,
    "target_interval": 10_000,
    "learning_rate": 1e-4,
    "activation": "plain-relu",
    "final_epsilon": 0.1,
    "exploration_share": 0.02,
    "clip_rewards": True,
    "threads": None,
}
_SMALL_DQN: Preset = {"slot_steps": 5, "warmup_steps": 1000, "final_learning_rate_scale": 0.0}
# A policy that nearly works seldom fails: it takes many steps, and priorities, to learn from that.
_VECTORS: Preset = {
    "steps": 160_000,
    "slots_per_family": 16,
    "collections": 25,
    "replay_size": 200_000,
    "batch_size": 128,
    "target_interval": 25,
    "policy_sizes": (64, 64),
    "reward_scale": 0.1,
    "priority_exponent": 0.6,
}
_PIXELS: Preset = {
    "steps": 15_000,
    "slots_per_family": 4,
    "updates": 10,
    "collections": 50,
    "replay_size": 100_000,
    "policy_sizes": (64,),
    "discount": 0.9,
}


def preset_of(traits: Traits, preset: str) -> Preset:
    common = common_to_all(traits) | hindsight_for_goals(traits) | {"priority_exponent": 0.0}
    if preset == "smoke":
        return common | TINY_POLICY | replay_smoke(traits)
    if preset == "paper":  # Mnih et al. 2015, extended data table 1, with Adam
        return (
            common | ONE_TASK | _MNIH_ET_AL | {"policy_sizes": (512,) if traits.image else (64, 64)}
        )
    if traits.large_images:
        scaled = {"steps": 200_000, "warmup_steps": 5000, "target_interval": 250}
        return (
            common
            | _MNIH_ET_AL
            | IMAGE_REPLAY
            | scaled
            | {"policy_sizes": (256,), "learning_rate": 2.5e-4}
        )
    return common | ONE_TASK | _SMALL_DQN | (_PIXELS if traits.image else _VECTORS)
