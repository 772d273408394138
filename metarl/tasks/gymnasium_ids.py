"""Any registered Gymnasium environment, as a benchmark of one task."""

import functools

import gymnasium

from metarl.envs.spec import EnvSpec
from metarl.errors import InputError
from metarl.tasks.benchmark import Benchmark
from metarl.tasks.env_samplers import ConstructEnvsSampler
from metarl.tasks.options import GymnasiumOptions
from metarl.tasks.protocol import EvaluationProtocol


def build(name: str, seed: int, options: GymnasiumOptions) -> Benchmark:
    registration = gymnasium.spec(name)
    horizon = options.horizon or registration.max_episode_steps or 1000
    # The registration itself, because a worker's registry lacks what this process added.
    make_env = functools.partial(
        gymnasium.make, registration, max_episode_steps=horizon, disable_env_checker=True
    )
    try:
        env = make_env()
    except (gymnasium.error.Error, ImportError) as error:
        raise InputError(f"Gymnasium can't make {name}: {error}") from None
    with env:
        spec = EnvSpec(env.observation_space, env.action_space, horizon)
    return Benchmark(
        name=name,
        spec=spec,
        train=ConstructEnvsSampler([make_env], families=[name], seed=seed),
        protocol=EvaluationProtocol(goals=1, adaptation_episodes=0, episodes=10),
    )
