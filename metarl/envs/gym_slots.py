"""Users' Gymnasium environments, one a slot."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import cloudpickle
import numpy as np

from metarl.envs.old_gym import as_gymnasium
from metarl.envs.spec import EnvSpec
from metarl.envs.task import Simulator, Slots, Step, Task
from metarl.errors import InputError, SimulationError
from metarl.seeding import draw_seed


@dataclass(frozen=True)
class GymSimulator(Simulator):
    def open(self, spec: EnvSpec) -> Slots:
        return GymSlots(spec)


def simulator_of(task: Task) -> Simulator:
    return task.make_env if isinstance(task.make_env, Simulator) else GymSimulator()


class GymSlots(Slots):
    """Gymnasium can't save an environment, so an episode is restored by playing it again."""

    def __init__(self, spec: EnvSpec) -> None:
        self._spec = spec
        self._envs: list[tuple[Any, Any]] = []  # what each was built from, and the environment

    def set_tasks(self, tasks: Sequence[Task]) -> None:
        spare = defaultdict(list)
        for origin, env in self._envs:
            spare[origin].append(env)
        self._tasks, self._envs = tasks, []
        for task in tasks:
            with _blamed_on(task):
                # A factory arrives at a worker as a new object each time, so compare pickles.
                origin = cloudpickle.dumps(task.make_env), task.params is None
                env = spare[origin].pop() if spare[origin] else self._build(task)
                self._envs.append((origin, env))
                if task.params is not None:
                    env.get_wrapper_attr("set_task")(task.params)
        for envs in spare.values():
            for env in envs:
                env.close()
        self._allocate()

    def borrow(self, task: Task) -> None:
        """One slot, on an environment that stays its owner's: it is never copied or closed."""
        self._tasks, self._envs = [task], [(None, self._build(task))]
        self._allocate()

    def _allocate(self) -> None:
        tasks, spec = self._tasks, self._spec
        self._observations = np.zeros((len(tasks), spec.observation_size), spec.observation_dtype)
        self._steps = np.zeros(len(tasks), int)
        self._seeds = [0] * len(tasks)
        space: Any = spec.action_space
        self._played = np.zeros((len(tasks), 1, *space.shape), space.dtype)  # [slot, time, ...]

    def reset(self, mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        for slot in mask.nonzero()[0].tolist():
            self._start(slot, draw_seed(rng) % 2**32)
        self._require_finite("an observation", self._observations)
        return self._observations.copy()

    def step(self, actions: np.ndarray, active: np.ndarray, rng: np.random.Generator) -> Step:
        spec, count = self._spec, len(active)
        actions = spec.playable(actions)
        if self._steps.max() >= self._played.shape[1]:
            self._played = np.concatenate([self._played, np.zeros_like(self._played)], axis=1)
        self._played[np.arange(count), self._steps] = actions
        rewards, successes = np.zeros(count), np.full(count, np.nan)
        terminated, truncated = np.zeros((2, count), bool)
        goals = np.zeros((count, spec.goal_size), np.float32)
        for slot in active.nonzero()[0].tolist():
            with _blamed_on(self._tasks[slot]):
                result = self._envs[slot][1].step(actions[slot])
                observation, rewards[slot], terminated[slot], truncated[slot], info = result
                self._see(slot, observation)
                successes[slot] = info.get("success", info.get("is_success", np.nan))
                if spec.goal_size:
                    goals[slot] = info["goal"]
        self._steps += active
        self._require_finite("an observation", self._observations)
        self._require_finite("a reward", rewards)
        truncated |= self._steps >= spec.max_episode_length
        return Step(self._observations.copy(), rewards, terminated, truncated, successes, goals)

    def save(self) -> dict[str, Any]:
        # Without earlier episodes' leftovers, which differ between a resumed run and an unbroken.
        actions = self._played[:, : max(self._steps.max(), 1)].copy()
        actions[np.arange(actions.shape[1]) >= self._steps[:, None]] = 0
        return {
            "seeds": list(self._seeds),
            "steps": self._steps.copy(),
            "actions": actions,
            "observations": self._observations.copy(),
        }

    def restore(self, saved: dict[str, Any]) -> np.ndarray:
        self._played = saved["actions"].copy()
        for slot, (seed, steps) in enumerate(zip(saved["seeds"], saved["steps"], strict=True)):
            self._start(slot, seed)
            with _blamed_on(self._tasks[slot]):
                for action in self._played[slot, :steps].copy():
                    observation, _, terminated, truncated, _ = self._envs[slot][1].step(action)
                    self._see(slot, observation)
                    self._steps[slot] += 1
                    if terminated or truncated:
                        break
        same = (self._observations == saved["observations"]).all(axis=1)
        return same & (self._steps == saved["steps"])

    def close(self) -> None:
        self.set_tasks([])

    def _start(self, slot: int, seed: int) -> None:
        with _blamed_on(self._tasks[slot]):
            observation, _ = self._envs[slot][1].reset(seed=seed)
            self._see(slot, observation)
        self._seeds[slot], self._steps[slot] = seed, 0

    def _see(self, slot: int, observation: Any) -> None:
        flat = self._spec.flatten(observation)
        if flat.shape != self._observations.shape[1:]:
            raise InputError(
                f"{self._tasks[slot]} gave an observation of {flat.size} values, but its space is "
                f"{self._spec.observation_space}"
            )
        self._observations[slot] = flat

    def _require_finite(self, what: str, values: np.ndarray) -> None:
        if not np.isfinite(values).all():
            slot = int(np.nonzero(~np.isfinite(values))[0][0])
            raise SimulationError(
                f"{self._tasks[slot]}: {what} isn't finite, at step {self._steps[slot]}"
            )

    def _build(self, task: Task) -> Any:
        assert callable(task.make_env)
        env, spec = as_gymnasium(task.make_env()), self._spec
        found = EnvSpec(env.observation_space, env.action_space, spec.max_episode_length)
        if (found.observation_size, found.action_space) != (
            spec.observation_size,
            spec.action_space,
        ):
            raise InputError(
                f"{task} has spaces {env.observation_space} and {env.action_space}, but the "
                f"benchmark declares {spec.observation_space} and {spec.action_space}"
            )
        return env


@contextlib.contextmanager
def _blamed_on(task: Task) -> Iterator[None]:
    try:
        yield
    except BaseException as error:  # a timeout and sys.exit too
        error.add_note(f"while running {task}")
        raise
