"""What can be set on each built-in benchmark. Quick to import: no simulator."""

from collections.abc import Mapping
from dataclasses import dataclass

from metarl.config.parts import TASK_SAMPLERS, PartSettings
from metarl.config.settings import Settings, setting
from metarl.envs.metaworld.suites import ENGINES, REWARD_VERSIONS
from metarl.errors import InputError
from metarl.tasks.keywords import as_pairs, parse_keywords


@dataclass(frozen=True, kw_only=True)
class ValidationOptions(Settings):
    validation_families: tuple[str, ...] = setting(
        (), "make these the validation split, and don't train on them"
    )


@dataclass(frozen=True, kw_only=True)
class TaskSamplerOptions(PartSettings):
    task_sampler: str | None = TASK_SAMPLERS.setting(None, "what picks the training tasks")
    task_weights: tuple[str, ...] = setting(
        (), "FAMILY=WEIGHT pairs for the weighted sampler; other families weigh 1"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        name = self.task_sampler or ("weighted" if self.weights else None)
        if (name == "weighted") != bool(self.weights):
            raise InputError("the weighted task sampler and task_weights go together")
        object.__setattr__(self, "task_sampler", name)

    @property
    def weights(self) -> dict[str, float]:
        weights = {}
        for pair in self.task_weights:
            family, _, weight = pair.rpartition("=")
            try:
                weights[family] = float(weight)
            except ValueError:
                raise InputError(f"task_weights must be FAMILY=WEIGHT, got {pair!r}") from None
        return weights


@dataclass(frozen=True, kw_only=True)
class MetaWorldOptions(Settings):
    engine: str = setting("fast", "reference steps the official environments", choices=ENGINES)
    reward_version: str = setting("v2", "Meta-World's reward functions", choices=REWARD_VERSIONS)


@dataclass(frozen=True, kw_only=True)
class MetaWorldSplitOptions(MetaWorldOptions):
    train_families: tuple[str, ...] = setting((), "the families that `metaworld` trains on")
    test_families: tuple[str, ...] = setting(
        (), "those that it tests on, with goals hidden; with none, goals are visible"
    )


@dataclass(frozen=True, kw_only=True)
class BanditOptions(Settings):
    arms: int = setting(5, "arms of each bandit", low=2, high=1000)
    pulls: int = setting(10, "pulls in a bandit's trial", low=1, high=10_000)


@dataclass(frozen=True, kw_only=True)
class _Horizon(Settings):
    horizon: int = setting(200, "most steps in an episode", low=1, high=100_000)


@dataclass(frozen=True, kw_only=True)
class TabularMDPOptions(_Horizon, defaults={"horizon": 10}):
    states: int = setting(10, "states of each tabular MDP", low=2, high=50)
    actions: int = setting(5, "actions of each tabular MDP", low=2, high=20)
    episodes: int = setting(10, "episodes in a tabular MDP's trial", low=1, high=10_000)


@dataclass(frozen=True, kw_only=True)
class TMazeOptions(Settings):
    corridor: int = setting(250, "steps from a t-maze's cue to its junction", low=1, high=10_000)


@dataclass(frozen=True, kw_only=True)
class NavigationOptions(_Horizon, defaults={"horizon": 100}):
    goal_range: float = setting(0.5, "how far along each axis a navigation goal may lie", above=0)


@dataclass(frozen=True, kw_only=True)
class SparseNavigationOptions(_Horizon, defaults={"horizon": 50}):
    goal_distance: float = setting(2.0, "how far away a sparse-navigation goal lies", above=0)
    goal_radius: float = setting(0.3, "how close to it a step must end to be paid", above=0)


@dataclass(frozen=True, kw_only=True)
class PendulumOptions(_Horizon):
    pass


@dataclass(frozen=True, kw_only=True)
class LocomotionOptions(_Horizon):
    pass


@dataclass(frozen=True, kw_only=True)
class CheetahVelOptions(LocomotionOptions):
    max_speed: float = setting(3.0, "the highest goal of cheetah-vel, in m/s", above=0)


@dataclass(frozen=True, kw_only=True)
class AntDirOptions(LocomotionOptions):
    forward_backward: bool = setting(False, "give ant-dir two directions, not the whole circle")


@dataclass(frozen=True, kw_only=True)
class GymnasiumOptions(Settings):
    horizon: int | None = setting(
        None, "most steps in an episode (default: as declared, or 1000)", low=1, high=100_000
    )
    action_masks: bool = setting(
        False, 'play only the actions that the environment allows in info["action_mask"]'
    )
    env_keywords: tuple[str, ...] = setting((), "KEY=VALUE pairs for the environment's constructor")
    wrappers: tuple[str, ...] = setting(
        (), "MODULE:NAME of classes or functions that wrap the environment, innermost first"
    )
    leave_out: tuple[str, ...] = setting(
        (), "entries of a Dict or Tuple observation that the agent doesn't get"
    )
    info_keys: tuple[str, ...] = setting((), "numbers in a step's info to keep in batches and log")
    team: str | None = setting(
        None,
        "a PettingZoo game's members each play one shared policy, or a central one plays all",
        choices=("shared", "central"),
    )

    def __post_init__(self) -> None:
        if isinstance(self.env_keywords, Mapping):
            object.__setattr__(self, "env_keywords", as_pairs(self.env_keywords))
        super().__post_init__()
        parse_keywords(self.env_keywords)
