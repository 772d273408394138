"""Asking a goal-conditioned environment what a step would have earned for another goal."""

from typing import Any

import numpy as np

from metarl.envs.old_gym import as_gymnasium
from metarl.envs.task import Task
from metarl.errors import InputError


class GoalRules:
    """Asks about one step at a time, which every environment can answer, with an empty info."""

    def __init__(self, task: Task) -> None:
        assert callable(task.make_env)
        env: Any = as_gymnasium(task.make_env())
        if not env.has_wrapper_attr("compute_reward"):
            raise InputError(f"hindsight needs compute_reward, which {task.family} doesn't have")
        if task.params is not None:
            env.get_wrapper_attr("set_task")(task.params)
        self._shape = env.observation_space["desired_goal"].shape
        self._reward, self._terminated = (
            env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else None
            for name in ("compute_reward", "compute_terminated")
        )

    def judge(
        self, achieved: np.ndarray, desired: np.ndarray, terminated: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Rewards and terminations for [step, goal]. With no rule for them, terminations stand."""
        goals = (each.reshape(-1, *self._shape) for each in (achieved, desired))
        pairs = list(zip(*goals, strict=True))

        def answers(rule: Any) -> np.ndarray:
            try:
                return np.array([rule(*pair, {}) for pair in pairs]).reshape(len(pairs))
            except KeyError as error:
                raise InputError(
                    f"hindsight gives {rule.__name__} an empty info, but it looked for {error}"
                ) from error

        return answers(self._reward), answers(self._terminated) if self._terminated else terminated
