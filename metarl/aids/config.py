"""The aids' settings, and a run's record of them. Quick to import: no PyTorch."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from metarl.config import flat_keys
from metarl.config.parts import AIDS, PartSettings
from metarl.config.settings import Setting, architecture, setting
from metarl.config.unused import NO_FRAMES, NO_HIDDEN_FAMILY, NO_HIDDEN_GOAL, NO_ORIENTATIONS

if TYPE_CHECKING:
    from metarl.envs.spec import EnvSpec

AID_SETS = ("none", "all")  # the values of --aids
# The aids that need a learner's help, so an algorithm has to say that it uses them.
PRIVILEGED = ("critic_sees_goal", "critic_sees_family", "goal_weight")
# The kinds of aid that an algorithm can refuse as a whole, with the built-in ones of each kind.
KINDS = {
    "tasks": ("disguise",),
    "explore": ("random_start_steps",),
    "rewards": ("success_bonus", "object_bonus"),
    "features": ("offsets", "frame_differences", "orientations", "reward_slope"),
    "reward_features": ("reward_slope",),
}
# Settings that aren't aids, but change the aid whose name they begin with.
MODIFIERS = ("reward_slope_fit", "coarse_physics_until")
_LINEAR_CRITIC = {"critic": "linear"}


@dataclass(frozen=True, kw_only=True)
class AidSettings(PartSettings):
    """Every default leaves the problem as the environment poses it."""

    action_repeat: int = architecture(
        1,
        "simulated steps for which each action is held; a preset's discount follows it",
        low=1,
        high=1000,
    )
    episode_length: int | None = setting(
        None, "cut training episodes short after this many simulated steps", low=1
    )
    random_start_steps: int = setting(
        0, "hold a random action for up to this many steps before each training episode", low=0
    )
    disguise: float = setting(
        0.0, "mirror half of the training scenes, and shift all by about this many metres", low=0
    )
    coarse_physics: int = setting(
        0,
        "simulate each training step in this many substeps, and not Meta-World's five; 0 is exact",
        low=0,
        high=4,
    )
    coarse_physics_until: float = setting(
        0.85,
        "the share of the run's steps after which it trains on exact physics",
        low=0,
        high=1,
        no_effect_with=[{"coarse_physics": 0}],
    )
    success_bonus: float = setting(
        0.0, "add this to the learner's reward for a successful step; no policy sees it", low=0
    )
    object_bonus: float = setting(
        0.0,
        "add about this to the learner's reward for taking the object somewhere new, and a sixth "
        "of it for being near; no policy sees it",
        low=0,
    )
    offsets: bool = architecture(
        False, "add the offsets between observed positions, such as the hand's and the object's"
    )
    frame_differences: bool = architecture(
        False,
        "replace an observation's previous frame with the change since then",
        no_effect_with=[NO_FRAMES],
    )
    orientations: bool = architecture(
        True, "show the orientations of objects", no_effect_with=[NO_ORIENTATIONS]
    )
    reward_slope: bool = architecture(
        False, "add the direction in which the reward has risen over the hand's last few moves"
    )
    reward_slope_fit: str = architecture(
        "log",
        "fit that slope to an action's reward on a log scale, to its sum, or to its mean by step",
        choices=("log", "sum", "mean"),
        no_effect_with=[{"reward_slope": False}],
    )
    critic_sees_goal: bool = architecture(
        False,
        "give the critic the task's hidden goal",
        no_effect_with=[_LINEAR_CRITIC, NO_HIDDEN_GOAL],
    )
    critic_sees_family: bool = architecture(
        False,
        "give the critic the task's family, where the benchmark hides it",
        no_effect_with=[_LINEAR_CRITIC, NO_HIDDEN_FAMILY],
    )
    goal_weight: float = setting(
        0.0, "weight of a loss that teaches a task encoder the hidden goal", low=0
    )
    aid: tuple[str, ...] = AIDS.setting((), "aids of your own", architecture=True)

    def episode_steps(self, spec: "EnvSpec") -> int:
        """The most simulated steps in a training episode."""
        return min(self.episode_length or spec.max_episode_length, spec.max_episode_length)

    def substeps_at(self, progress: float) -> int:
        """The substeps of coarse physics after this share of a run, or 0 for exact physics."""
        return self.coarse_physics if progress < self.coarse_physics_until else 0

    def episode_actions(self, spec: "EnvSpec") -> int:
        """The most actions in a training episode."""
        return math.ceil(self.episode_steps(spec) / self.action_repeat)


# The setting of each aid, with the value that switches it off.
OFF = {
    name: value
    for name, value in vars(AidSettings()).items()
    if name not in ("part_settings", *MODIFIERS)
}


def offered_aids(kind: type) -> dict[str, Setting]:
    """The aids' settings, but for those whose names the config class `kind` uses for its own."""
    settings = flat_keys.own_settings(AidSettings)
    taken = {} if issubclass(kind, AidSettings) else flat_keys.own_settings(kind)
    return {name: settings[name] for name in settings if name not in taken}


def aids_among(kind: type, values: Mapping[str, Any]) -> dict[str, Any]:
    """Those of some flat settings that are aids', and not the config class's own."""
    own = flat_keys.own_settings(kind).keys() - offered_aids(kind).keys()
    return {name: x for name, x in flat_keys.among(AidSettings, values).items() if name not in own}


def aids_in_use(record: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the "aids" in a config.json or an evaluation that are switched on."""
    off = OFF | {"task_sampler": "even", "aux_loss": ()}
    return {name: record[name] for name in off if record.get(name, []) not in (off[name], [])}


def as_flags(record: Mapping[str, Any]) -> list[str]:
    """The aids in use, each as it is typed, but without the dashes in front."""

    def spelled(name: str, value: Any) -> str:
        if isinstance(value, bool):
            return name if value else f"no-{name}"
        values = value if isinstance(value, list | tuple) else [value]
        return " ".join([name, *(f"{x:g}" if isinstance(x, float) else str(x) for x in values)])

    return [spelled(name.replace("_", "-"), value) for name, value in aids_in_use(record).items()]
