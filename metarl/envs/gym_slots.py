"""Slots that step users' Gymnasium environments, one environment in each."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import cloudpickle
import numpy as np
from gymnasium.spaces import Box

from metarl.envs.adapters import as_gymnasium
from metarl.envs.boundary.record import difference
from metarl.envs.env_checks import EnvChecks, info_number, one_number
from metarl.envs.masks import forbidden
from metarl.envs.members import members_of, outcome
from metarl.envs.spec import EnvSpec
from metarl.envs.task import Simulator, Slots, Step, Task
from metarl.errors import InputError, SimulationError
from metarl.seeding import draw_seed


@dataclass(frozen=True)
class GymSimulator(Simulator):
    slots_a_shard = 10

    def open(self, spec: EnvSpec) -> Slots:
        return GymSlots(spec)


def simulator_of(task: Task) -> Simulator:
    return task.make_env if isinstance(task.make_env, Simulator) else GymSimulator()


class GymSlots(Slots):
    """Slots of Gymnasium environments, which can't be saved: an episode is restored by replay."""

    def __init__(self, spec: EnvSpec) -> None:
        self._spec = spec
        self._checks = EnvChecks(spec)
        self._members = members_of(spec.action_space)
        self._envs: list[tuple[Any, Any]] = []  # what each was built from, and the environment

    def set_tasks(self, tasks: Sequence[Task]) -> None:
        spare = defaultdict(list)
        for origin, env in self._envs:
            spare[origin].append(env)
        self._tasks = tasks
        self._envs = []
        for task in tasks:
            with _blamed_on(task):
                # A factory arrives at a worker as a new object each time, so compare pickles.
                origin = cloudpickle.dumps(task.make_env), task.params is None
            env = spare[origin].pop() if spare[origin] else self._build(task)
            self._envs.append((origin, env))
            if task.params is not None:
                with _blamed_on(task):
                    env.get_wrapper_attr("set_task")(task.params)
        for envs in spare.values():
            for env in envs:
                env.close()
        self._allocate()

    def borrow(self, task: Task) -> None:
        """Make one slot of an environment that stays its owner's, and is never copied or closed."""
        self._tasks = [task]
        self._envs = [(None, self._build(task))]
        self._allocate()

    def _allocate(self) -> None:
        tasks = self._tasks
        spec = self._spec
        self._observations = np.zeros((len(tasks), spec.observation_size), spec.observation_dtype)
        self._steps = np.zeros(len(tasks), int)
        self._seeds = [0] * len(tasks)
        # [slot, time, ...], as the agent chose them.
        shape, kind = ((), np.int64) if spec.discrete else ((spec.action_size,), np.float64)
        self._played = np.zeros((len(tasks), 1, *shape), kind)

    def reset(self, mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        with self._checks.watching_generators(self._tasks[0].family):
            for slot in mask.nonzero()[0].tolist():
                self._start(slot, draw_seed(rng) % 2**32)
        self._require_finite("an observation", self._observations)
        return self._observations.copy()

    def step(self, actions: np.ndarray, active: np.ndarray, rng: np.random.Generator) -> Step:
        spec = self._spec
        count = len(active)
        if self._steps.max() >= self._played.shape[1]:
            self._played = np.concatenate([self._played, np.zeros_like(self._played)], axis=1)
        self._played[np.arange(count), self._steps] = actions.reshape(self._played[:, 0].shape)
        step = Step(
            observations=self._observations,
            rewards=np.zeros(count),
            terminated=np.zeros(count, bool),
            truncated=np.zeros(count, bool),
            successes=np.full(count, np.nan),
            goals=np.zeros((count, spec.goal_size), np.float32),
            infos=np.full((count, len(spec.info_keys)), np.nan),
        )
        legal = spec.playable(actions)
        with self._checks.watching_generators(self._tasks[0].family):
            for slot in active.nonzero()[0].tolist():
                with _blamed_on(self._tasks[slot]):
                    self._step(slot, spec.action_layout.one_of(legal, slot), step)
        self._require_finite("an observation", self._observations)
        self._require_finite("a reward", step.rewards)
        return step._replace(observations=self._observations.copy())

    def allows(self, actions: np.ndarray) -> np.ndarray:
        if not self._spec.action_mask:
            return super().allows(actions)
        return ~forbidden(self._spec, self._observations, actions)

    def steps_under(self, actions: np.ndarray, repeat: int) -> np.ndarray:
        return np.minimum(actions * repeat, self._steps)  # a mask may have cut some repeats short

    def _step(self, slot: int, action: Any, into: Step) -> None:
        spec = self._spec
        family = self._tasks[slot].family
        observation, reward, terminated, truncated, info = self._envs[slot][1].step(action)
        self._observations[slot] = spec.flatten(observation)
        self._steps[slot] += 1
        reward, terminated, truncated = outcome(self._members, reward, terminated, truncated)
        into.rewards[slot] = reward
        at_horizon = self._steps[slot] >= spec.max_episode_length
        if at_horizon and not (terminated or truncated):
            self._checks.note_cut(family)
        into.terminated[slot] = terminated
        into.truncated[slot] = truncated or at_horizon
        if (success := info.get("success", info.get("is_success"))) is not None:
            into.successes[slot] = one_number("the success in step's info", success)
        if spec.goal_size:
            if np.size(info.get("goal", ())) != spec.goal_size:
                raise InputError(f'step must give {spec.goal_size} numbers in info["goal"]')
            into.goals[slot] = np.ravel(info["goal"])
        if spec.info_keys and into.infos is not None:
            into.infos[slot] = [info_number(info, key) for key in spec.info_keys]
            self._checks.note_info(family, info, bool(terminated or truncated or at_horizon))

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
        spec = self._spec
        played = saved["actions"]
        shape = *played.shape[:2], *self._played.shape[2:]
        self._played = played.reshape(shape).astype(self._played.dtype)
        for slot, (seed, steps) in enumerate(zip(saved["seeds"], saved["steps"], strict=True)):
            self._start(slot, seed)
            legal = spec.playable(self._played[slot])
            with _blamed_on(self._tasks[slot]):
                for time in range(steps):
                    action = spec.action_layout.one_of(legal, time)
                    observation, *result, _ = self._envs[slot][1].step(action)
                    self._observations[slot] = spec.flatten(observation)
                    self._steps[slot] += 1
                    if any(outcome(self._members, *result)[1:]):
                        break
        same = (self._observations == saved["observations"]).all(axis=1)
        return same & (self._steps == saved["steps"])

    def close(self) -> None:
        self.set_tasks([])

    def _start(self, slot: int, seed: int) -> None:
        with _blamed_on(self._tasks[slot]):
            observation, _ = self._envs[slot][1].reset(seed=seed)
            self._observations[slot] = self._spec.flatten(observation)
        self._seeds[slot] = seed
        self._steps[slot] = 0

    def _require_finite(self, what: str, values: np.ndarray) -> None:
        if not np.isfinite(values).all():
            slot = int(np.nonzero(~np.isfinite(values))[0][0])
            raise SimulationError(
                f"{self._tasks[slot]}: {what} isn't finite, at step {self._steps[slot]}"
            )

    def _build(self, task: Task) -> Any:
        assert callable(task.make_env)
        with _blamed_on(task):
            env = as_gymnasium(task.make_env())
            spec = self._spec
            found = replace(
                spec,
                observation_space=env.observation_space,
                action_space=env.action_space,
                frame_size=0,
                positions=(),
                orientations=(),
            )
        if _is_box(found) and _is_box(spec) and found.observation_size == spec.observation_size:
            found = replace(found, observation_space=spec.observation_space)
        if change := difference(spec.record(), found.record()):
            raise InputError(
                f"{task} has spaces {env.observation_space} and {env.action_space}, but the "
                f"benchmark declares {spec.observation_space} and {spec.action_space}: {change}"
            )
        return env


def _is_box(spec: EnvSpec) -> bool:
    """Whether observations are one Box, which a benchmark may declare in another shape or type."""
    return isinstance(spec.observation_space, Box)


@contextlib.contextmanager
def _blamed_on(task: Task) -> Iterator[None]:
    try:
        yield
    except InputError as error:  # shown with no traceback, and so without notes
        raise InputError(f"{task}: {error}") from None
    except BaseException as error:  # a timeout and sys.exit too
        error.add_note(f"while running {task}")
        raise
