"""The horizon that suits all tasks of a user's environment."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import gymnasium

from metarl.envs.adapters import as_gymnasium
from metarl.envs.spec import DEFAULT_HORIZON
from metarl.envs.task import Task
from metarl.envs.time_limits import LiftedLimit, OwnLimit, declared_limits, time_limit
from metarl.tasks.sampler import TaskSampler

_DRAWS = 20  # from a split that has no end


class Horizon(NamedTuple):
    steps: int | None  # None if it has to be guessed
    wrapper: Any = None  # which each environment needs, to end its episodes there


def horizon_of(
    sample: gymnasium.Env, splits: Mapping[str, TaskSampler], given: int | None
) -> Horizon:
    """The horizon for a benchmark, of which `sample` is one task's environment.

    Tasks with limits of their own are each played to theirs, and `given` is then only a cap.
    """
    envs = _environments(sample, splits)
    found = {(time_limit(env), *(limit.steps for limit in declared_limits(env))) for env in envs}
    limits = [each[0] for each in found]
    if len(found) == 1:
        [[limit, *declared]] = found
        if given and any(steps and steps < given for steps in declared):
            return Horizon(given, functools.partial(LiftedLimit, horizon=given))
        return Horizon(given or limit)
    longest = max(filter(None, limits))
    if given or (all(limits) and all(split.n_tasks for split in splits.values())):
        return Horizon(given or longest, OwnLimit)
    # A task that is yet to be drawn may be longer than any so far.
    return Horizon(2 * longest if 2 * longest > DEFAULT_HORIZON else None, OwnLimit)


def _environments(
    sample: gymnasium.Env, splits: Mapping[str, TaskSampler]
) -> Iterator[gymnasium.Env]:
    """The environment of each task whose limit may differ, set to that task."""
    tasks: list[Any] = [task for split in splits.values() for task in _some_tasks(split)]
    if tasks and tasks[0].params is not None:
        with as_gymnasium(tasks[0].make_env()) as env:
            for task in tasks:
                env.get_wrapper_attr("set_task")(task.params)
                yield env
    elif tasks and _keywords_may_set_limits(sample, tasks):
        for task in tasks:
            with as_gymnasium(task.make_env()) as env:
                yield env
    else:
        yield sample


def _some_tasks(split: TaskSampler) -> list[Task]:
    return split.evaluation_tasks(split.n_tasks or _DRAWS, seed=0)


def _keywords_may_set_limits(sample: gymnasium.Env, tasks: list[Any]) -> bool:
    """Whether to build every task's environment, which can take seconds."""
    if len({task.make_env.keywords.get("max_episode_steps") for task in tasks}) > 1:
        return True
    from_its_id = sample.spec is not None and sample.spec.max_episode_steps is not None
    return len(declared_limits(sample)) > from_its_id
