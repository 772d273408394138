"""Tasks, and the interface through which the rollout loop simulates them."""

import math
import numbers
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import gymnasium
import numpy as np

from metarl.envs.spec import EnvSpec
from metarl.errors import InputError

_LONGEST_LIST = 64  # of parameters; a longer one is data, such as a maze or a table


@dataclass(frozen=True, kw_only=True)
class Task:
    """How to build and configure one task's environment. It holds no live simulator.

    `make_env` returns a Gymnasium environment. Unless `params` is None, the environment's
    `set_task(params)` is called before the task's first reset. `parameter_names` name the numbers
    of `params` in order, or if that is None, the keywords of `make_env` that make the task.
    """

    family: str
    id: str
    make_env: "Callable[[], gymnasium.Env] | Simulator"
    params: Any = None
    parameter_names: tuple[str, ...] = field(default=(), compare=False, repr=False)

    def __str__(self) -> str:
        return f"{self.family} task {self.id}"

    @property
    def parameters(self) -> dict[str, float]:
        """The numbers that make the task, by name. Those in a list are numbered, as `goal[0]`."""
        names, params = self.parameter_names, self.params
        if params is None:
            keywords = getattr(self.make_env, "keywords", {})
            values = {name: keywords.get(name) for name in names}
        elif isinstance(params, Mapping):
            values = dict(params)
        elif names:
            values = dict(zip(names, np.ravel(params), strict=False))
        else:
            values = {"params": params}
        pairs = (pair for name, value in values.items() for pair in _numbers(str(name), value))
        return {name: number for name, number in pairs if math.isfinite(number)}


def _numbers(name: str, value: Any) -> Iterator[tuple[str, float]]:
    if isinstance(value, np.ndarray) and value.size <= _LONGEST_LIST:
        value = value.tolist()
    is_short = type(value) in (list, tuple) and len(value) <= _LONGEST_LIST
    if isinstance(value, numbers.Real):
        yield name, float(value)
    elif is_short and all(isinstance(each, numbers.Real) for each in value):
        yield from ((f"{name}[{index}]", float(each)) for index, each in enumerate(value))


class Step(NamedTuple):
    """One step of every slot. Rows of slots that sat it out hold anything."""

    observations: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    successes: np.ndarray  # 1, 0, or NaN where the environment doesn't say
    goals: np.ndarray  # [slot, EnvSpec.goal_size]
    infos: np.ndarray | None = None  # [slot, EnvSpec.info_keys]; NaN where a step has none


def joined_steps(steps: Iterable[tuple[Step, np.ndarray]]) -> tuple[Step, np.ndarray]:
    """Join repeated steps into one, and count how many each slot took.

    Rewards add up, any success counts, and the rest is as each slot's last step left it.
    """
    (whole, first), *rest = steps
    taken = first.astype(np.int32)
    for step, active in rest:
        successes = np.fmax(whole.successes, step.successes)
        step = step._replace(rewards=whole.rewards + step.rewards, successes=successes)
        if step.infos is not None and whole.infos is not None:
            step = step._replace(infos=np.where(np.isnan(step.infos), whole.infos, step.infos))
        pairs: Any = ((new, old) for new, old in zip(step, whole, strict=True) if new is not None)
        whole = Step(*(np.where(active, new.T, old.T).T for new, old in pairs))
        taken += active
    return whole, taken


class Slots(ABC):
    """Environments side by side. Returned arrays are the caller's; observations are flat."""

    @abstractmethod
    def set_tasks(self, tasks: Sequence[Task]) -> None:
        """Make one slot for each task."""

    @abstractmethod
    def reset(self, mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Start an episode in the marked slots, and return every slot's observation."""

    @abstractmethod
    def step(self, actions: np.ndarray, active: np.ndarray, rng: np.random.Generator) -> Step:
        """Step the active slots, leaving `actions` as they are."""

    def coarsen(self, substeps: int) -> None:  # noqa: B027
        """Simulate each further step in so many substeps, or exactly if that is 0."""

    def hold(
        self, actions: np.ndarray, counts: np.ndarray, rng: np.random.Generator
    ) -> tuple[Step, np.ndarray]:
        """Repeat each slot's action `counts` times, or until its episode ends.

        An action mask that comes to forbid the action ends the repeat too, so that the agent
        chooses again. Returns the steps joined into one, and how many each slot took.
        """
        return joined_steps(self.repeat(actions, counts, rng))

    def repeat(
        self, actions: np.ndarray, counts: np.ndarray, rng: np.random.Generator
    ) -> Iterator[tuple[Step, np.ndarray]]:
        """Yield each step of a repeated action, with a mask of the slots that took it."""
        active = counts > 0
        taken = 0
        while active.any():
            step = self.step(actions, active, rng)
            taken = taken + 1
            yield step, active
            active = active & (counts > taken) & ~(step.terminated | step.truncated)
            if active.any():
                active = active & self.allows(actions)

    def allows(self, actions: np.ndarray) -> np.ndarray:
        """Whether each slot's action mask, as it is now, allows its action."""
        return np.ones(len(actions), bool)

    def steps_under(self, actions: np.ndarray, repeat: int) -> np.ndarray:
        """The most steps that each slot can have simulated for its episode's count of `actions`."""
        return actions * repeat

    @abstractmethod
    def save(self) -> Any:
        """Every slot's state, as arrays and plain values that later steps leave alone."""

    @abstractmethod
    def restore(self, saved: Any) -> np.ndarray:
        """Go back to `saved`, on the same tasks. Slots for which that failed are marked False."""

    def close(self) -> None:  # noqa: B027
        pass


class ArraySlots(Slots):
    """Slots whose whole state is a row of `states`, zero at the start, and a count of steps."""

    states: np.ndarray
    steps: np.ndarray

    def restart(self, mask: np.ndarray) -> None:
        self.states[mask] = 0
        self.steps[mask] = 0

    def advance(self, states: np.ndarray, active: np.ndarray) -> None:
        self.states = np.where(active, states.T, self.states.T).T
        self.steps += active

    def save(self) -> tuple[np.ndarray, np.ndarray]:
        return self.states.copy(), self.steps.copy()

    def restore(self, saved: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        self.states, self.steps = (array.copy() for array in saved)
        return np.ones(len(self.steps), bool)


class Simulator(ABC):
    """A hashable description of `Slots` that step a built-in benchmark's tasks as a batch."""

    # Enough that a shard's own cost a step, which is mostly its policy's, is a small share.
    slots_a_shard: ClassVar[int] = 250
    has_coarse_physics: ClassVar[bool] = False

    @abstractmethod
    def open(self, spec: EnvSpec) -> Slots: ...

    @property
    def repeats_itself(self) -> bool:
        """Whether a task and the actions taken fix an episode, bit for bit."""
        return False

    @property
    def experts_overshoot(self) -> bool:
        """Whether its usual experts give actions far outside the bounds, for it to clip."""
        return False

    def describe(self) -> dict[str, str]:
        """Facts that a run's log and results should record."""
        return {}

    def bytes_needed(self, slots: int, families: int) -> int:
        """An estimate of the memory that so many slots take in one process."""
        return 0

    def recommended_aids(
        self, families: int, *, held_out: bool, new_families: bool
    ) -> dict[str, Any]:
        """Training aids that suit its tasks, by the names of their flags."""
        return {}

    def disguised(self, task: Task, spread: float, rng: np.random.Generator) -> Task:
        """The task with its scene shifted by about `spread` metres, and perhaps mirrored."""
        raise InputError(f"only Meta-World's tasks can be disguised, and {task.family} isn't one")
