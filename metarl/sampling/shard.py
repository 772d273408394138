"""The unit of work that back ends hand out. Quick to import: no PyTorch."""

import contextlib
import itertools
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from metarl.errors import InputError
from metarl.system import watchdog

if TYPE_CHECKING:
    from metarl.envs.features import History
    from metarl.envs.task import Task
    from metarl.sampling.agent import Memory


# As `Aid.explore`: from a count of slots, an action for each and the steps to hold it for.
Explore = Callable[[int, np.random.Generator], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Underway:
    """Episodes that a collection left in the middle."""

    slots: Any  # as `Slots.save` gave them
    observations: np.ndarray  # as the agent sees them
    first_observations: np.ndarray  # of each slot's episode
    history: "History"  # what the features remember of it
    steps: np.ndarray  # into each slot's episode; 0 where it needs a reset
    # Lets a collector see that its simulator still stands here, and skip restoring it.
    stamp: uuid.UUID = field(default_factory=uuid.uuid4)


@dataclass(frozen=True)
class Shard:
    """Some whole trials, with all that a worker needs to carry on with them."""

    index: int
    tasks: "list[Task]"
    memory: "Memory"
    rng: np.random.Generator
    underway: Underway | None = None

    def __str__(self) -> str:
        return ", ".join(map(str, self.tasks[:5])) + (", ..." if len(self.tasks) > 5 else "")

    def state_dict(self) -> dict[str, Any]:
        """The shard without its tasks, as arrays and plain values."""
        underway = self.underway and {k: v for k, v in vars(self.underway).items() if k != "stamp"}
        rng = self.rng.bit_generator.state
        return {"trials": len(self.tasks), "memory": self.memory, "rng": rng, "underway": underway}


def shards_from(states: list[dict[str, Any]], tasks: "list[Task]") -> list[Shard]:
    shards = []
    remaining = iter(tasks)
    for index, state in enumerate(states):
        rng = np.random.default_rng()
        rng.bit_generator.state = state["rng"]
        own = list(itertools.islice(remaining, state["trials"]))
        underway = state["underway"] and Underway(**state["underway"])
        shards.append(Shard(index, own, state["memory"], rng, underway))
    return shards


@dataclass(frozen=True, kw_only=True)
class RolloutRequest:
    """A request for a rollout, which each shard gets."""

    episodes: int = 1  # for each slot
    steps: int | None = None  # for each slot, in place of whole episodes
    episode_length: int | None = None  # simulated steps, after which an episode is cut short
    every_step: bool = False  # a row for each simulated step of one episode, with no features
    explore: Sequence[Explore] = ()  # played before each episode
    substeps: int = 0  # of coarse physics; 0 is exact
    width: int = 1  # slots for each trial
    deterministic: bool = False
    adapt: bool = False  # end with `Agent.adapt` on the new episodes
    agent_infos: bool = True  # keep them; only a learner needs them
    timeout: float  # seconds

    def __post_init__(self) -> None:
        for name in ("episodes", "steps", "episode_length", "width"):
            if (count := getattr(self, name)) is not None and count < 1:
                raise InputError(f"{name} must be at least 1, got {count}")


def overdue(shard: Shard, seconds: float) -> str:
    return watchdog.overdue("a collection", seconds, f"; its shard held {shard}")


@contextlib.contextmanager
def time_limit(shard: Shard, seconds: float) -> Iterator[None]:
    with watchdog.time_limit(seconds, lambda: overdue(shard, seconds)), watchdog.refusing_exits():
        yield
