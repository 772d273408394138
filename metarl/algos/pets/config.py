"""The settings of PETS. Quick to import: no PyTorch."""

from dataclasses import dataclass

from metarl.aids import tuned
from metarl.algos.pets.presets import preset_of
from metarl.algos.presets import AlgorithmSettings, trials
from metarl.config.settings import Settings, architecture, setting


@dataclass(frozen=True, kw_only=True)
class PlannerSettings(Settings):
    """The planner's settings.

    No weight depends on them, so `evaluate` and `video` take them too.
    """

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
        rounds = f", {self.plan_iterations} iterations" if self.planner == "cem" else ""
        return f"{self.planner}, horizon {self.plan_horizon}, {self.candidates} candidates{rounds}"


@dataclass(frozen=True, kw_only=True)
class PETSConfig(AlgorithmSettings, PlannerSettings):
    """The settings of PETS."""

    trials: int = trials(1)
    members: int = architecture(3, "models in the ensemble", low=1, high=64)
    model_sizes: tuple[int, ...] = architecture((64, 64), "each model's layers", low=1, high=8192)
    latent_size: int = architecture(
        0, "dimensions of the context that a trial's transitions give; 0 for none", low=0, high=1024
    )
    updates: int = setting(400, "gradient steps in each epoch", low=1)
    batch_size: int = setting(128, "transitions for each model in a step", low=1, high=1_000_000)
    learning_rate: float = setting(3e-3, "the first learning rate in an epoch", above=0)
    replay_size: int = setting(200_000, "transitions kept", low=1)

    presets = staticmethod(preset_of)
    tuned_aids = staticmethod(tuned.pets)
