"""The small benchmarks with known answers, which step as NumPy batches."""

import functools

from metarl.envs.bandit import BanditSimulator, bandit_spec
from metarl.envs.navigation import NavigationSimulator, navigation_spec
from metarl.envs.tabular_mdp import TabularMDPSimulator, draw_tables, tabular_mdp_spec
from metarl.tasks.benchmark import Benchmark
from metarl.tasks.drawn import drawn_benchmark
from metarl.tasks.options import BanditOptions, NavigationOptions, TabularMDPOptions


def bandit(name: str, seed: int, options: BanditOptions) -> Benchmark:
    return drawn_benchmark(
        name,
        seed,
        bandit_spec(options.arms),
        BanditSimulator(),
        lambda rng: rng.random(options.arms).tolist(),
        trial_episodes=options.pulls,
    )


def tabular_mdp(name: str, seed: int, options: TabularMDPOptions) -> Benchmark:
    return drawn_benchmark(
        name,
        seed,
        tabular_mdp_spec(options.states, options.actions, options.horizon),
        TabularMDPSimulator(),
        functools.partial(draw_tables, options.states, options.actions),
        trial_episodes=options.episodes,
    )


def navigation(name: str, seed: int, options: NavigationOptions) -> Benchmark:
    return drawn_benchmark(
        name,
        seed,
        navigation_spec(options.horizon),
        NavigationSimulator(),
        lambda rng: rng.uniform(-options.goal_range, options.goal_range, 2).tolist(),
    )
