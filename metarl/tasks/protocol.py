"""How a benchmark is scored."""

import re
from dataclasses import dataclass

from metarl.config.settings import Settings, setting
from metarl.errors import InputError

SPLITS = ("train", "validation", "test")  # a benchmark may name more
SPLIT_NAME = r"[a-z][a-z0-9_-]{0,39}"  # which is part of files' and columns' names


def require_new_split_name(name: object) -> None:
    if name in SPLITS:
        raise InputError(f"a further test split can't be called {name!r}")
    if not isinstance(name, str) or not re.fullmatch(SPLIT_NAME, name):
        raise InputError(
            "a split's name is up to 40 small letters, digits, - and _, with a letter first; got "
            f"{name!r}"
        )


def log_prefix(split: str) -> str:
    """The prefix of a split's columns in the log."""
    return f"Meta{split.capitalize()}/"


@dataclass(frozen=True, kw_only=True)
class EvaluationProtocol(Settings):
    """How many tasks and episodes an evaluation plays, and which of them it scores.

    The defaults are Meta-World's official protocol for its ML benchmarks.
    """

    goals: int = setting(40, "tasks to evaluate in each family", low=1, high=1_000_000)
    adaptation_episodes: int = setting(
        10, "unscored episodes on each task, with sampled actions", low=0, high=10_000
    )
    adaptation_steps: int = setting(
        1, "rounds of adaptation episodes; MAML takes a gradient step after each", low=0, high=1000
    )
    episodes: int = setting(3, "scored episodes on each task", low=1, high=10_000)
    sampled_actions: bool = setting(False, "sample the scored episodes' actions too")
    whole_trial: bool = setting(
        False,
        "score the sum over one trial of sampled episodes, rather than each episode "
        "from the adapted state with deterministic actions",
    )

    @property
    def unscored_episodes(self) -> int:
        return self.adaptation_steps * self.adaptation_episodes

    @property
    def adapts_before_scoring(self) -> bool:
        """Whether a score has an unadapted one to be compared with."""
        return self.unscored_episodes > 0 and not self.whole_trial


# The protocols of navigation, locomotion and users' environments with tasks.
FEW_EPISODES = EvaluationProtocol(goals=40, adaptation_episodes=2, episodes=3)
ONE_GRADIENT_STEP = EvaluationProtocol(goals=40, adaptation_episodes=40, episodes=3)


@dataclass(frozen=True, kw_only=True)
class ControlSettings(Settings):
    """How much an evaluation's two controls play. They change no official figure."""

    replay: bool = setting(True, "replay the best of the unadapted agent's episodes")
    new_goals: int = setting(
        1, "other goals of its family on which each adapted agent is scored", low=0, high=1000
    )
