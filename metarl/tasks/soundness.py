"""Refusing a user's benchmark on which a new run would give wrong results.

A saved run is never refused, so none of this is checked when a benchmark is built.
"""

import contextlib
import copy
import functools
import itertools
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers.utils import RunningMeanStd

from metarl.envs.adapters import as_gymnasium, layers_of
from metarl.envs.task import Simulator, Task
from metarl.envs.time_limits import LiftedLimit
from metarl.errors import InputError, notices
from metarl.tasks.benchmark import Benchmark
from metarl.tasks.generators import all_seeded, generators_in, reseeded
from metarl.tasks.identity import fingerprint
from metarl.tasks.sampler import TaskSampler, draw_tasks

_DRAWS = 40
_STEPS_COMPARED = 30
_STEPS_BETWEEN = 300
_TRIES_AT_A_LIMIT = 3
# Of these packages' wrappers, only those with a RunningMeanStd remember earlier episodes.
_KNOWN = ("gymnasium", "metarl")


def require_sound(benchmark: Benchmark) -> None:
    """Refuse wrappers with running statistics, an unreachable horizon and a repeated draw."""
    for task, env in _one_of_each_family(benchmark):
        _require_no_statistics(task, env)
        _require_reachable(task, env, benchmark.spec.environment.max_episode_length)
    _require_new_draws(benchmark)


def require_reachable_horizon(benchmark: Benchmark) -> None:
    for task, env in _one_of_each_family(benchmark):
        _require_reachable(task, env, benchmark.spec.environment.max_episode_length)


def _one_of_each_family(benchmark: Benchmark) -> Iterator[tuple[Task, gymnasium.Env]]:
    for task in benchmark.train.evaluation_tasks(1, seed=0):
        if isinstance(task.make_env, Simulator):
            continue
        with contextlib.ExitStack() as stack:
            try:
                env = stack.enter_context(as_gymnasium(task.make_env()))
                if task.params is not None:
                    env.get_wrapper_attr("set_task")(task.params)
            except Exception:  # the run reports it, with its task
                continue
            yield task, env


def _require_no_statistics(task: Task, env: gymnasium.Env) -> None:
    *wrappers, _ = layers = layers_of(env)
    keeper = next(filter(_updates_a_mean, wrappers), None)
    unknown = [each for each in wrappers if _package(each) not in _KNOWN]
    if keeper is None and unknown:
        with contextlib.suppress(Exception):  # a random action may be one that it forbids
            keeper = _remembering(layers)
    if keeper is not None:
        raise InputError(
            f"{task.family}'s wrapper {type(keeper).__name__} carries running statistics from one "
            "episode to the next, which a run can't save, so its policy would be scored and "
            "resumed on other values. Remove it, and use --normalise-inputs or "
            "--normalise-rewards, whose statistics are saved"
        )


def _package(wrapper: Any) -> str:
    return type(wrapper).__module__.partition(".")[0]


def _updates_a_mean(wrapper: Any) -> bool:
    has_mean = any(isinstance(each, RunningMeanStd) for each in vars(wrapper).values())
    return has_mean and getattr(wrapper, "update_running_mean", True)


def _remembering(layers: list[Any]) -> Any:
    """The wrapper, if any, that makes something else of the same episode after other episodes."""
    env, rewards = layers[0], itertools.count()
    base_step = layers[-1].step

    def paying(action: Any) -> Any:
        """Statistics of rewards would stand still where random play earns nothing."""
        observation, reward, *rest = base_step(action)
        return observation, reward + next(rewards) % 7, *rest

    layers[-1].step = paying
    streams = [_recorded(layer) for layer in layers]
    plays = []
    for seed, steps in ((0, _STEPS_COMPARED), (1, _STEPS_BETWEEN), (0, _STEPS_COMPARED)):
        rewards = itertools.count()
        with all_seeded(seed), reseeded(generators_in(env).values(), seed):
            for _ in itertools.islice(_random_play(env, seed), steps):
                pass
        plays.append([fingerprint(stream) for stream in streams])
        for stream in streams:
            stream.clear()
    changed = [place for place, first in enumerate(plays[0]) if first != plays[-1][place]]
    # If the innermost to change is the environment, nothing can be said of its wrappers.
    if changed and changed[-1] < len(layers) - 1 and _package(layers[changed[-1]]) not in _KNOWN:
        return layers[changed[-1]]
    return None


def _recorded(layer: Any) -> list[str]:
    """A list that from now on gets a fingerprint of each observation and reward of a layer."""
    stream: list[str] = []
    step, reset = layer.step, layer.reset

    def recording_step(action: Any) -> Any:
        result = step(action)
        stream.append(fingerprint(result[:2]))
        return result

    @functools.wraps(reset)  # Gymnasium's checker reads its signature
    def recording_reset(*arguments: Any, **keywords: Any) -> Any:
        result = reset(*arguments, **keywords)
        stream.append(fingerprint(result[0] if isinstance(result, tuple) else result))
        return result

    layer.step, layer.reset = recording_step, recording_reset
    return stream


def _random_play(env: gymnasium.Env, seed: int) -> Iterator[bool]:
    """Play without end, and yield whether each step ended its episode."""
    actions = copy.deepcopy(env.action_space)
    actions.seed(seed)
    for episode in itertools.count():
        env.reset(seed=1000 * seed + episode)
        over = False
        while not over:
            over = any(np.any(flag) for flag in env.step(actions.sample())[2:4])
            yield over


def _require_reachable(task: Task, env: gymnasium.Env, horizon: int) -> None:
    """Refuse a lifted limit at which episodes still end, as they do when a deck runs out."""
    lifted = next((each for each in layers_of(env) if isinstance(each, LiftedLimit)), None)
    if lifted is None or horizon <= lifted.former:
        return
    play = _random_play(env, 0)
    for _ in range(_TRIES_AT_A_LIMIT):
        steps = 0
        with contextlib.suppress(Exception):  # one that has run out may raise anything
            for steps, over in enumerate(play, 1):
                if over:
                    break
                if steps > lifted.former:
                    return
        if steps < lifted.former - 1:  # by an ending of its own, which says nothing of the limit
            continue
        if steps < horizon:
            raise InputError(
                f"{task.family} ends its episodes after {steps} steps, so a horizon of {horizon} "
                "can't take effect; give a shorter one, or raise its own limit with --env-keywords"
            )


def _require_new_draws(benchmark: Benchmark) -> None:
    """Refuse an endless split that repeats its draw, and warn of held-out tasks that it draws."""
    if not benchmark.holds_out_tasks or benchmark.train.n_tasks or benchmark.train.takes_feedback:
        return
    if isinstance(benchmark.train.evaluation_tasks(1, seed=0)[0].make_env, Simulator):
        return
    train = copy.deepcopy(benchmark.train)
    first, second = _contents(train), _contents(train)
    if first != _contents(copy.deepcopy(benchmark.train)):
        notices.warning(
            "%s's tasks don't follow the seed, so an evaluation won't repeat, and a resume won't "
            "be exact; draw them from the generator that metarl seeds",
            benchmark.name,
        )
    trained = {*first, *second}
    for name, split in benchmark.splits.items():
        held_out = set() if name == "train" else set(_contents(copy.deepcopy(split)))
        shared = held_out & trained
        if shared and first == second:
            raise InputError(
                f"{benchmark.name} gives the same tasks to every epoch and to its {name} split; "
                "its draw of tasks must not set a seed of its own"
            )
        if shared and len(trained) > 2:  # forwards and backwards can't be held apart
            notices.warning(
                "%s's train and %s tasks overlap: at least %d of %d are in both, so their score "
                "isn't a held-out one; list each split's tasks to keep them apart",
                benchmark.name,
                name,
                len(shared),
                len(held_out),
            )


def _contents(sampler: TaskSampler) -> list[str]:
    tasks = draw_tasks(sampler, min(sampler.n_tasks or _DRAWS, _DRAWS))
    return [fingerprint((task.family, task.make_env, task.params)) for task in tasks]
