"""What a file of demonstrations leaves unsaid, and only their environment can tell."""

import contextlib
from collections.abc import Mapping

import gymnasium
import numpy as np

from metarl.envs.adapters import as_gymnasium
from metarl.envs.gym_slots import simulator_of
from metarl.envs.task import Simulator, Task
from metarl.tasks.benchmark import Benchmark

_MISSION = "mission"


def is_time_limit(benchmark: Benchmark, actions: np.ndarray) -> bool:
    """Whether the longest demonstration, with these actions, ended at a time limit.

    Its length alone can't tell, since some environments terminate after a fixed number of steps.
    So it is played again, and its length decides only if that episode ends on another step.
    """
    task, spec = _first_task(benchmark), benchmark.spec
    rng, playing = np.random.default_rng(0), np.ones(1, bool)
    with contextlib.closing(simulator_of(task).open(spec)) as slots:
        slots.set_tasks([task])
        slots.reset(playing, rng)
        for steps, action in enumerate(actions[:, None], 1):
            if not slots.allows(action)[0]:
                break
            step = slots.step(action, playing, rng)
            if step.terminated[0] or step.truncated[0]:
                if steps == len(actions):
                    return not step.terminated[0]
                break
    registration = gymnasium.registry.get(benchmark.name)
    usual = registration and registration.max_episode_steps  # which --horizon may have replaced
    return len(actions) >= spec.max_episode_length or len(actions) == usual


def experts_overshoot(benchmark: Benchmark) -> bool:
    """Whether it is Meta-World, whose own experts leave it to clip actions far out of bounds."""
    task = _first_task(benchmark)
    if isinstance(task.make_env, Simulator):
        return task.make_env.experts_overshoot
    with contextlib.closing(_made(task)) as env:
        return any(kind.__name__ == "SawyerXYZEnv" for kind in type(env.unwrapped).mro())


def with_readable_missions(benchmark: Benchmark, observations: np.ndarray) -> np.ndarray:
    """The observations with MiniGrid's missions encoded as the agent's are, if they are text."""
    first = observations[0]
    as_text = isinstance(first, Mapping) and isinstance(first.get(_MISSION), str)
    if not (as_text and benchmark.spec.columns(_MISSION)):
        return observations
    with contextlib.closing(_made(_first_task(benchmark))) as env:
        # The outermost wrapper of observations is the one that encodes missions.
        encode = env.get_wrapper_attr("observation")
        return np.fromiter(map(encode, observations), object)


def _first_task(benchmark: Benchmark) -> Task:
    return benchmark.train.evaluation_tasks(1, seed=0)[0]


def _made(task: Task) -> gymnasium.Env:
    assert callable(task.make_env)
    return as_gymnasium(task.make_env())
