"""A user's Gymnasium environment with the tasks and time limits that it had in format 1.

Such a run names its benchmark, which is built again by today's rules.
"""

import copy
import dataclasses
import functools
from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium
import numpy as np

from metarl.envs.adapters import as_gymnasium, make_registered, minigrid_horizon
from metarl.envs.team import TeamEnv
from metarl.envs.time_limits import LiftedLimit, OwnLimit
from metarl.errors import notices
from metarl.tasks.benchmark import Benchmark
from metarl.tasks.env_samplers import ConstructEnvsSampler, SetTaskSampler
from metarl.tasks.from_gymnasium import make_wrapped
from metarl.tasks.protocol import EvaluationProtocol
from metarl.tasks.reset_task import make_adapted
from metarl.tasks.sampler import TaskSampler

_HORIZON_ATTRIBUTES = ("max_episode_length", "_max_episode_length", "max_path_length")


def as_built_then(config: Mapping[str, Any], benchmark: Benchmark) -> Benchmark:
    """The benchmark of a run that began in format 1. It must be newly built, for this alters it."""
    began_in_format_1 = "version" in (config.get("spaces") or {"version": 1})
    if not began_in_format_1 or config["benchmark"].get("user_code"):
        return benchmark
    if _limit_setters(_first_constructor(benchmark)):
        for split in (*benchmark.splits.values(), *_beneath_a_curriculum(benchmark)):
            _leave_limits_alone(split)
    if isinstance(benchmark.train, SetTaskSampler):
        benchmark = _with_first_draws(benchmark, benchmark.train)
    if not benchmark.spec._derived.found_horizon:
        return benchmark
    horizon, spec = _first_found_horizon(benchmark), benchmark.spec
    if horizon:
        spec = dataclasses.replace(spec, max_episode_length=horizon)
    return benchmark.same_tasks(spec=spec if horizon else spec.with_default_horizon())


def declared_horizon(env: gymnasium.Env) -> int | None:
    """The time limit that format 1 found: in Gymnasium's registration, or as garage names it."""
    if isinstance(env.unwrapped, TeamEnv):
        return getattr(env.unwrapped._base, "max_cycles", None)
    own = [env.get_wrapper_attr(name) for name in _HORIZON_ATTRIBUTES if env.has_wrapper_attr(name)]
    limits = [env.spec and env.spec.max_episode_steps, *own]
    return next((int(steps) for steps in limits if steps and np.isfinite(steps)), None)


def _first_constructor(benchmark: Benchmark) -> Any:
    return benchmark.train.evaluation_tasks(1, seed=0)[0].make_env


def _layers(make_env: Any) -> Iterator[functools.partial]:
    while isinstance(make_env, functools.partial):
        yield make_env
        make_env = make_env.args[0] if make_env.args else None


def _limit_setters(make_env: Any) -> list[Any]:
    """The constructor's own list of the wrapper that lifts or enforces limits, if it has one."""
    for layer in _layers(make_env):
        wrappers = layer.args[1] if layer.func is make_wrapped else []
        if any(getattr(each, "func", each) in (LiftedLimit, OwnLimit) for each in wrappers):
            return wrappers
    return []


def _leave_limits_alone(split: TaskSampler) -> None:
    """All of a sampler's tasks share that list, so one of them leads to it."""
    state = copy.deepcopy(split.state_dict())
    _limit_setters(split.sample(1)[0].make_env).clear()
    split.load_state_dict(state)


def _beneath_a_curriculum(benchmark: Benchmark) -> list[TaskSampler]:
    return [original] if (original := getattr(benchmark.train, "_original", None)) else []


def _with_first_draws(benchmark: Benchmark, train: SetTaskSampler) -> Benchmark:
    """`reset_task` was never called, and an environment's own seeds were left as they were."""
    constructor: Any = train._constructor
    if getattr(constructor, "func", None) is make_adapted:
        only = ConstructEnvsSampler([constructor.args[0]], families=train.families)
        protocol = EvaluationProtocol(goals=1, adaptation_episodes=0, episodes=10)
        return benchmark.same_tasks(
            train=only, validation=None, test=None, protocol=protocol, gradient_protocol=None
        )
    # Training keeps its tasks, to which PEARL's replay belongs. Reseeded splits are new to it.
    train._unseeded = ()
    if not train._fixed:
        return benchmark
    notices.warning(
        "%s gave this run the same tasks in every split, so none of its scores is a held-out one",
        benchmark.name,
    )
    for split in benchmark.splits.values():
        if isinstance(split, SetTaskSampler):
            split._unseeded = split._fixed = ()
    return benchmark


def _first_found_horizon(benchmark: Benchmark) -> int | None:
    """An id's registered limit, or else that of one task, which stood for all."""
    make_env = _first_constructor(benchmark)
    ids = [layer.args[0] for layer in _layers(make_env) if layer.func is make_registered]
    if ids and ids[0].max_episode_steps:
        return ids[0].max_episode_steps
    sources = (benchmark.train, *_beneath_a_curriculum(benchmark))
    by_keywords = not any(isinstance(s, ConstructEnvsSampler | SetTaskSampler) for s in sources)
    if not callable(make_env) or (ids and by_keywords):
        return None
    with as_gymnasium(make_env()) as env:
        horizon = declared_horizon(env) or (None if by_keywords else minigrid_horizon(env))
    return horizon
