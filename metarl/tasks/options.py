"""What can be set on each benchmark, and how its text is parsed. Quick to import: no simulator."""

import ast
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from metarl.config.parts import TASK_SAMPLERS, PartSettings
from metarl.config.settings import Settings, setting
from metarl.envs.metaworld.suites import ENGINES, REWARD_VERSIONS
from metarl.errors import InputError

# As YAML and JSON spell them.
_WORDS = {"true": True, "false": False, "none": None, "null": None}
_WORDS_OF_NUMBERS = {"inf": math.inf, "-inf": -math.inf}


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
class DarkRoomOptions(Settings):
    hold_out: bool = setting(
        True, "keep a tenth of the dark room's goals for testing, and a twentieth for validation"
    )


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
class SparseReachOptions(NavigationOptions, defaults={"horizon": 20, "goal_range": 5.0}):
    pass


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


def parse_keywords(pairs: Sequence[str]) -> dict[str, Any]:
    """Parse KEY=VALUE pairs. A value is a Python literal, or else text."""
    keywords = {}
    for pair in pairs:
        key, equals, text = (part.strip() for part in pair.partition("="))
        if not (equals and key.isidentifier()):
            raise InputError(f"env_keywords must be KEY=VALUE, as in g=9.8, got {pair!r}")
        if key in keywords:
            raise InputError(f"env_keywords has {key} twice")
        keywords[key] = _value(key, text)
    return keywords


def as_pairs(keywords: Mapping[str, Any]) -> tuple[str, ...]:
    pairs = tuple(f"{key}={value!r}" for key, value in keywords.items())
    for key, value in parse_keywords(pairs).items():
        if repr(value) != repr(keywords[key]):
            raise InputError(
                f"a run can't record the keyword {key}={keywords[key]!r:.80}; give it to "
                "gymnasium_benchmark"
            )
    return pairs


def _value(key: str, text: str) -> Any:
    if text.lower() in (words := _WORDS | _WORDS_OF_NUMBERS):
        return words[text.lower()]
    if text.lower() in ("yes", "no", "on", "off") or re.fullmatch(r"[-+]?(0\d+|\d[\d.]*,.*)", text):
        raise InputError(
            f"the keyword {key}={text} can be read in two ways; write a switch as true or false, a "
            f"number as 1.5, a list as [1,5] and text in quotes, as in \"{key}='{text}'\""
        )
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        if text.startswith(tuple("[({'\"")):
            raise InputError(
                f"can't read the keyword {key}={text:.80}; write it as in Python, with text in "
                "quotes, and put all of it in quotes for the shell"
            ) from None
        return text
