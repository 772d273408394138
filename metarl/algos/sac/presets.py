"""SAC's presets. Their aids are in `metarl.aids.tuned`."""

from metarl.algos.multi_task.presets import continuous_replay
from metarl.algos.presets import Preset, Traits

_SHORT_EPISODES: Preset = {
    "overlap": True,
    # Long enough for a collection to repay its round trip to a worker.
    "slot_steps": 20,
    "collections": 20,
    "updates": 32,
    "discount": 0.9,
    "policy_delay": 2,
    "target_smoothing": 0.02,
    "final_learning_rate_scale": 0.3,
}


def sac_preset(traits: Traits, preset: str) -> Preset:
    haarnoja_et_al = {"learning_rate": 3e-4, "temperature": 1.0}
    settings = continuous_replay(traits, preset, haarnoja_et_al, (256, 256))
    if traits.goal_conditioned and preset == "default":
        return settings | {"temperature": 0.02}
    families = traits.families
    if traits.short_episodes and preset == "default" and families > 1:
        return (
            settings
            | _SHORT_EPISODES
            | {"steps": (40_000 if families <= 10 else 120_000) * families}
        )
    return settings
