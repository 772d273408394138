"""The locomotion benchmarks."""

from collections.abc import Callable

import gymnasium
import numpy as np

from metarl.envs.locomotion import (
    AntDir,
    AntGoal,
    CheetahDir,
    CheetahVel,
    HopperParams,
    WalkerParams,
)
from metarl.envs.spec import EnvSpec
from metarl.tasks.benchmark import Benchmark
from metarl.tasks.classic import Draw, TwoWays, drawn_benchmark
from metarl.tasks.options import AntDirOptions, CheetahVelOptions, LocomotionOptions
from metarl.tasks.ranges import Ranges

# Training has exponents and radii up to the first, and the far split between the two.
_NEAR, _FAR = 3.0, 4.0


def cheetah_vel(name: str, seed: int, options: CheetahVelOptions) -> Benchmark:
    ranges = Ranges(speed=(0, options.max_speed))
    return _build(name, seed, options, CheetahVel, lambda rng: [ranges(rng)["speed"]], 1, ranges)


def cheetah_dir(name: str, seed: int, options: LocomotionOptions) -> Benchmark:
    return _build(name, seed, options, CheetahDir, TwoWays([-1.0], [1.0]))


def ant_dir(name: str, seed: int, options: AntDirOptions) -> Benchmark:
    def direction(rng: np.random.Generator) -> list[float]:
        angle = rng.uniform(0, 2 * np.pi)
        return [np.cos(angle), np.sin(angle)]

    draw: Draw = TwoWays([-1.0, 0.0], [1.0, 0.0]) if options.forward_backward else direction
    return _build(name, seed, options, AntDir, draw, goal_size=2)


def ant_goal(name: str, seed: int, options: LocomotionOptions) -> Benchmark:
    def in_a_ring(inner: float, outer: float) -> Draw:
        """Evenly by area."""
        return lambda rng: [rng.uniform(inner**2, outer**2) ** 0.5, rng.uniform(0, 2 * np.pi)]

    ranges = Ranges(radius=(0, _NEAR), angle=(0, 2 * np.pi))
    near, far = in_a_ring(0, _NEAR), in_a_ring(_NEAR, _FAR)
    return _build(name, seed, options, AntGoal, near, 2, ranges, far)


def hopper_params(name: str, seed: int, options: LocomotionOptions) -> Benchmark:
    return _random_parameters(name, seed, options, HopperParams)


def walker_params(name: str, seed: int, options: LocomotionOptions) -> Benchmark:
    return _random_parameters(name, seed, options, WalkerParams)


def _random_parameters(
    name: str, seed: int, options: LocomotionOptions, robot: type[HopperParams | WalkerParams]
) -> Benchmark:
    env = robot()
    env.close()
    ranges = Ranges(**dict.fromkeys(env.parameter_names, (-_NEAR, _NEAR)))
    count = len(ranges)

    def near(rng: np.random.Generator) -> list[float]:
        return rng.uniform(-_NEAR, _NEAR, count).tolist()

    def far(rng: np.random.Generator) -> list[float]:
        return (rng.choice((-1, 1), count) * rng.uniform(_NEAR, _FAR, count)).tolist()

    return _build(name, seed, options, robot, near, count, ranges, far)


def _build(
    name: str,
    seed: int,
    options: LocomotionOptions,
    make_env: Callable[[], gymnasium.Env],
    draw: Draw,
    goal_size: int = 1,
    ranges: Ranges | None = None,
    far: Draw | None = None,
) -> Benchmark:
    with make_env() as env:
        spec = EnvSpec(
            env.observation_space, env.action_space, options.horizon, goal_size=goal_size
        )
    return drawn_benchmark(name, seed, spec, make_env, draw, ranges=ranges, far=far)
