"""The presets of PETS. Their aids are in `metarl.aids.tuned`."""

from metarl.algos.presets import Preset, Traits

_SMOKE: Preset = {
    "trials": 2,
    "model_sizes": (16,),
    "members": 2,
    "updates": 4,
    "batch_size": 32,
    "plan_horizon": 3,
    "candidates": 8,
    "evaluation_goals": 1,
}
_ONE_TASK: Preset = {"steps": 3000, "evaluation_goals": 0}
_TASKS: Preset = {
    "steps": 6000,
    "updates": 1000,
    "batch_size": 256,
    "evaluation_goals": 0,
}
_CHUA_ET_AL: Preset = {
    "members": 5,
    "model_sizes": (200, 200, 200, 200),
    "plan_horizon": 15,
    "candidates": 350,
    "plan_iterations": 5,
    "learning_rate": 1e-3,
}


def preset_of(traits: Traits, preset: str) -> Preset:
    context = {} if traits.one_task else {"latent_size": 4}
    if preset == "smoke":
        return context | _SMOKE | {"steps": 4 * min(traits.horizon, 1000)}
    sizes = _ONE_TASK if traits.one_task else _TASKS | {"trials": max(20, traits.families)}
    if preset == "paper":
        return context | sizes | _CHUA_ET_AL
    return context | sizes | {"threads": 1}
