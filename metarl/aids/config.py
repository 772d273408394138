"""The aids' settings, and a run's record of them. Quick to import: no PyTorch."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from metarl.config.parts import AIDS, PartSettings
from metarl.config.settings import architecture, setting
from metarl.config.unused import NO_FRAMES, NO_HIDDEN_GOAL, NO_ORIENTATIONS, ONE_FAMILY

if TYPE_CHECKING:
    from metarl.envs.spec import EnvSpec

AID_SETS = ("none", "all")  # the values of --aids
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
        "give the critic the task's family, even where the policy isn't told it",
        no_effect_with=[_LINEAR_CRITIC, ONE_FAMILY],
    )
    goal_weight: float = setting(
        0.0, "weight of a loss that teaches a task encoder the hidden goal", low=0
    )
    aid: tuple[str, ...] = AIDS.setting((), "aids of your own", architecture=True)

    def episode_steps(self, spec: "EnvSpec") -> int:
        """The most simulated steps in a training episode."""
        return min(self.episode_length or spec.max_episode_length, spec.max_episode_length)

    def episode_actions(self, spec: "EnvSpec") -> int:
        """The most actions in a training episode."""
        return math.ceil(self.episode_steps(spec) / self.action_repeat)


def aids_in_use(record: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the "aids" in a config.json or an evaluation that are switched on."""
    off = vars(AidSettings()) | {"aid": [], "task_sampler": "even", "aux_loss": []}
    # The other entries are settings of an aid, and not aids.
    names = [name for name in off if name in record and name != "reward_slope_fit"]
    return {name: record[name] for name in names if record[name] not in (off[name], ())}


def as_flags(record: Mapping[str, Any]) -> list[str]:
    """The aids in use, each as it is typed, but without the dashes in front."""

    def spelled(name: str, value: Any) -> str:
        if isinstance(value, bool):
            return name if value else f"no-{name}"
        values = value if isinstance(value, list | tuple) else [value]
        return " ".join([name, *(f"{x:g}" if isinstance(x, float) else str(x) for x in values)])

    return [spelled(name.replace("_", "-"), value) for name, value in aids_in_use(record).items()]
