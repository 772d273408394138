"""The settings and presets of PETS. Quick to import: no PyTorch."""

from dataclasses import dataclass

from metarl.algos.presets import Preset, Traits, TrialSettings
from metarl.config.settings import Settings, architecture, setting


@dataclass(frozen=True, kw_only=True)
class PlannerSettings(Settings):
    """No weight depends on these, so `evaluate` and `video` take them too."""

    planner: str = setting(
        "cem",
        "cem refines its last plan; shooting takes the best of random ones",
        choices=("cem", "shooting"),
    )
    plan_horizon: int = setting(20, "actions in a plan", low=1, high=1000)
    candidates: int = setting(50, "plans that are tried at once", low=2, high=100_000)
    plan_iterations: int = setting(
        2,
        "rounds of candidates before each action",
        low=1,
        high=1000,
        no_effect_with=[{"planner": "shooting"}],
    )

    @property
    def planner_name(self) -> str:
        rounds = f", {self.plan_iterations} iterations" * (self.planner == "cem")
        return f"{self.planner}, horizon {self.plan_horizon}, {self.candidates} candidates{rounds}"


@dataclass(frozen=True, kw_only=True)
class PETSConfig(PlannerSettings, TrialSettings, defaults={"trials": 1}):
    members: int = architecture(3, "models in the ensemble", low=1, high=64)
    model_sizes: tuple[int, ...] = architecture((64, 64), "each model's layers", low=1, high=8192)
    latent_size: int = architecture(
        0, "dimensions of the context that a trial's transitions give; 0 for none", low=0, high=1024
    )
    updates: int = setting(400, "gradient steps in each epoch", low=1)
    batch_size: int = setting(128, "transitions for each model in a step", low=1, high=1_000_000)
    learning_rate: float = setting(3e-3, "the optimiser's first step size in an epoch", above=0)
    replay_size: int = setting(200_000, "transitions kept", low=1)

    @staticmethod
    def _preset(traits: Traits, name: str) -> Preset:
        context = {} if traits.one_task else {"latent_size": 4}
        if name == "smoke":
            return context | _SMOKE | {"steps": 4 * min(traits.horizon, 1000)}
        sizes = _ONE_TASK if traits.one_task else _TASKS | {"trials": max(20, traits.families)}
        if name == "paper":
            return context | sizes | _CHUA_ET_AL
        return context | sizes | {"threads": 1}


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
# Short episodes show the context more tasks for their steps.
_TASKS: Preset = {
    "steps": 6000,
    "episode_length": 50,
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
