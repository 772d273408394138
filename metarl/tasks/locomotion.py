"""The locomotion benchmarks."""

from collections.abc import Callable

import gymnasium
import numpy as np

from metarl.envs.locomotion import AntDir, CheetahDir, CheetahVel
from metarl.envs.spec import EnvSpec
from metarl.tasks.benchmark import Benchmark
from metarl.tasks.classic import Draw, TwoWays, drawn_benchmark
from metarl.tasks.options import AntDirOptions, CheetahVelOptions, LocomotionOptions


def cheetah_vel(name: str, seed: int, options: CheetahVelOptions) -> Benchmark:
    return _build(name, seed, options, CheetahVel, lambda rng: [rng.uniform(0, options.max_speed)])


def cheetah_dir(name: str, seed: int, options: LocomotionOptions) -> Benchmark:
    return _build(name, seed, options, CheetahDir, TwoWays([-1.0], [1.0]))


def ant_dir(name: str, seed: int, options: AntDirOptions) -> Benchmark:
    def direction(rng: np.random.Generator) -> list[float]:
        angle = rng.uniform(0, 2 * np.pi)
        return [np.cos(angle), np.sin(angle)]

    draw: Draw = TwoWays([-1.0, 0.0], [1.0, 0.0]) if options.forward_backward else direction
    return _build(name, seed, options, AntDir, draw, goal_size=2)


def _build(
    name: str,
    seed: int,
    options: LocomotionOptions,
    make_env: Callable[[], gymnasium.Env],
    draw: Draw,
    goal_size: int = 1,
) -> Benchmark:
    with make_env() as env:
        spec = EnvSpec(
            env.observation_space, env.action_space, options.horizon, goal_size=goal_size
        )
    return drawn_benchmark(name, seed, spec, make_env, draw)
