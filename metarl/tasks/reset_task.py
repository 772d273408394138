"""Environments that change task through `reset_task`, given `sample_tasks` and `set_task`.

There are three kinds: oyster's list their tasks by index, pytorch-maml-rl's have `sample_tasks`,
and VariBAD's draw a task when they are given none.
"""

import contextlib
import copy
import functools
import inspect
import itertools
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from metarl.envs.adapters import as_gymnasium
from metarl.tasks.generators import all_seeded, generators_in, reseeded
from metarl.tasks.identity import fingerprint

_TRIAL_TASKS = 8


def has_tasks(env: gymnasium.Env) -> bool:
    """Whether an environment offers tasks of its own, in garage's way or through `reset_task`."""
    return _takes(env, "sample_tasks", 1) or _adapter_for(env) is not None


def with_set_task(
    make_env: Callable[[], gymnasium.Env], sample: gymnasium.Env
) -> Callable[[], gymnasium.Env]:
    """The constructor of environments like `sample`, adapted if they need it."""
    adapter = _adapter_for(sample)
    return functools.partial(make_adapted, make_env, adapter) if adapter else make_env


def make_adapted(make_env: Callable[[], Any], adapter: "type[_ResetTask]") -> gymnasium.Env:
    if adapter is not _Indexed:
        return adapter(as_gymnasium(make_env()))
    # Its constructor may draw the list, and an index must mean the same task in every slot.
    with all_seeded(0):
        return adapter(as_gymnasium(make_env()))


def _adapter_for(env: gymnasium.Env) -> "type[_ResetTask] | None":
    has = env.has_wrapper_attr
    if not has("reset_task") or (has("sample_tasks") and has("set_task")):
        return None
    if has("get_all_task_idx"):
        return _Indexed
    if _takes(env, "sample_tasks", 1):
        return _ResetTask
    if has("get_task") and _takes(env, "reset_task", 1):
        drawing = _Drawing(env)
        try:
            first, *_ = tasks = drawing.sample_tasks(_TRIAL_TASKS)
        except (AssertionError, AttributeError, LookupError, TypeError, ValueError):
            return None  # it must be given a task, and nothing says which there are
        if first is None:
            return None
        with contextlib.suppress(AssertionError):  # as those refuse that take no task but None
            if all(fingerprint(drawing.kept(task)) == fingerprint(task) for task in tasks):
                return _Drawing
        return _Seeded
    return _Seeded if _takes(env, "reset_task", 0) else None


def _takes(env: gymnasium.Env, method: str, arguments: int) -> bool:
    """Whether it has a method that takes so many. Meta-World's `sample_tasks` takes no count."""
    if not env.has_wrapper_attr(method):
        return False
    try:
        inspect.signature(env.get_wrapper_attr(method)).bind(*range(arguments))
    except TypeError:
        return False
    return True


class _ResetTask(gymnasium.Wrapper):
    def set_task(self, task: Any) -> None:
        self.get_wrapper_attr("reset_task")(task)


class _Indexed(_ResetTask):
    def sample_tasks(self, count: int) -> list[Any]:
        return list(itertools.islice(self.get_wrapper_attr("get_all_task_idx")(), count))


class _Drawing(_ResetTask):
    def sample_tasks(self, count: int) -> list[Any]:
        return [self.kept(None) for _ in range(count)]

    def kept(self, task: Any) -> Any:
        """The task that it has after it was given `task`."""
        self.set_task(task)
        return copy.deepcopy(self.get_wrapper_attr("get_task")())


class _Seeded(_ResetTask):
    """An environment that can't be handed a task, which is then the seed that it draws one from."""

    def sample_tasks(self, count: int) -> list[Any]:
        return np.random.randint(2**31, size=count).tolist()

    def set_task(self, task: Any) -> None:
        with all_seeded(task), reseeded(generators_in(self.env).values(), task):
            self.get_wrapper_attr("reset_task")(*[] if _takes(self, "reset_task", 0) else [None])
