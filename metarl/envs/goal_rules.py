"""Asking a goal-conditioned environment what a step would have earned for another goal."""

import contextlib
from typing import Any

import numpy as np
from gymnasium.spaces import Box, MultiBinary

from metarl.envs.adapters import as_gymnasium
from metarl.envs.boundary.observations import ObservationLayout
from metarl.envs.boundary.record import difference, observations_record
from metarl.envs.env_checks import one_number
from metarl.envs.task import Task
from metarl.errors import InputError

_WAY_ROUND = "--hindsight none trains without it"
# How a rule that was written for batches fails on one step, and the other way round.
_MISFITS = (LookupError, TypeError, ValueError, AttributeError, AssertionError)


class GoalRules:
    """A task's `compute_reward` and `compute_terminated`, called on flat goals.

    The environment gets goals as its own spaces have them, and an empty info.
    """

    def __init__(self, task: Task) -> None:
        assert callable(task.make_env)
        env: Any = as_gymnasium(task.make_env())
        if not env.has_wrapper_attr("compute_reward"):
            raise InputError(
                f"hindsight needs compute_reward, which {task.family} doesn't have; {_WAY_ROUND}"
            )
        if task.params is not None:
            env.get_wrapper_attr("set_task")(task.params)
        spaces = [env.observation_space[key] for key in ("achieved_goal", "desired_goal")]
        self._layouts = [ObservationLayout(space) for space in spaces]
        # One array may be declared in another shape or type than the other.
        flat = all(isinstance(space, Box | MultiBinary) for space in spaces)
        achieved, desired = ({"observations": observations_record(x)} for x in self._layouts)
        if len({x.size for x in self._layouts}) > 1 or (not flat and difference(achieved, desired)):
            raise InputError(
                f"hindsight puts an achieved_goal in a desired_goal's place, but {task.family} has "
                f"{spaces[0]} and {spaces[1]}; {_WAY_ROUND}"
            )
        self._rules = {
            name: env.get_wrapper_attr(name)
            for name in ("compute_reward", "compute_terminated")
            if env.has_wrapper_attr(name)
        }
        self._batched: set[str] = set()

    def judge(
        self, achieved: np.ndarray, desired: np.ndarray, terminated: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Rewards and terminations for [step, goal] arrays. With no rule, `terminated` stands."""
        if {achieved.shape[1], desired.shape[1]} != {self._layouts[0].size}:
            raise InputError(f"hindsight needs all of a goal, but some is left out; {_WAY_ROUND}")
        goals = self._layouts[0].unflatten(achieved), self._layouts[1].unflatten(desired)
        try:
            rewards = self._ask("compute_reward", goals, len(achieved))
        except NotImplementedError:
            raise InputError(f"compute_reward isn't implemented; {_WAY_ROUND}") from None
        if "compute_terminated" in self._rules:
            with contextlib.suppress(NotImplementedError):  # as GoalEnv leaves it
                terminated = self._ask("compute_terminated", goals, len(achieved)) != 0
        return rewards, terminated

    def _ask(self, name: str, goals: tuple[Any, Any], steps: int) -> np.ndarray:
        """Call a rule on each step, or else on a batch, as Stable-Baselines3 does."""
        rule = self._rules[name]
        failures = []
        for batched in (True,) if name in self._batched else (False, True):
            try:
                if not batched:
                    each = (rule(*_row(goals, step), {}) for step in range(steps))
                    return np.array([one_number("its answer", answer) for answer in each])
                answers = rule(*goals, np.array([{} for _ in range(steps)]))
                self._batched.add(name)
                return np.asarray(answers, float).reshape(steps)
            except _MISFITS as error:
                if isinstance(error, KeyError) and error.args != (0,):  # 0 is a batch's first info
                    raise InputError(
                        f"hindsight gives {name} an empty info, but it looked for {error}; "
                        f"{_WAY_ROUND}"
                    ) from error
                failures.append(f"{'a batch' if batched else 'one step'} ({error})")
        raise InputError(f"{name} failed on {' and on '.join(failures)}; {_WAY_ROUND}")


def _row(batch: Any, row: int) -> Any:
    if isinstance(batch, dict):
        return {key: _row(part, row) for key, part in batch.items()}
    return tuple(_row(part, row) for part in batch) if isinstance(batch, tuple) else batch[row]
