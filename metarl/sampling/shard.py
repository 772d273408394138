"""The unit of work that back ends hand out. Quick to import: no PyTorch."""

import uuid
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from metarl.envs.task import Task
    from metarl.sampling.agent import Memory


@dataclass(frozen=True)
class Underway:
    """Episodes that a collection left in the middle."""

    slots: Any  # as `Slots.save` gave them
    observations: np.ndarray
    steps: np.ndarray  # into each slot's episode; 0 where it needs a reset
    # Lets a collector see that its simulator still stands here, and skip restoring it.
    stamp: uuid.UUID = field(default_factory=uuid.uuid4)


@dataclass(frozen=True)
class Shard:
    """Whole trials: all that a worker needs to carry on with them."""

    index: int
    tasks: "list[Task]"
    memory: "Memory"
    rng: np.random.Generator
    underway: Underway | None = None


@dataclass(frozen=True, kw_only=True)
class Request:
    episodes: int  # for each slot
    steps: int | None  # for each slot, in place of whole episodes
    width: int  # slots for each trial
    deterministic: bool
    adapt: bool  # end with `Agent.adapt` on the new episodes
    agent_infos: bool  # keep them; only a learner needs them
