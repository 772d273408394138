"""The small benchmarks."""

import functools

import numpy as np

from metarl.envs.bandit import BanditSimulator, bandit_spec
from metarl.envs.catch import Catch
from metarl.envs.navigation import NavigationSimulator, SparseNavigationSimulator, navigation_spec
from metarl.envs.tabular_mdp import TabularMDPSimulator, draw_tables, tabular_mdp_spec
from metarl.settings import Settings
from metarl.tasks.benchmark import Benchmark
from metarl.tasks.drawn import drawn_benchmark
from metarl.tasks.from_gymnasium import gymnasium_benchmark
from metarl.tasks.options import (
    BanditOptions,
    NavigationOptions,
    SparseNavigationOptions,
    TabularMDPOptions,
)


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


def sparse_navigation(name: str, seed: int, options: SparseNavigationOptions) -> Benchmark:
    def on_a_half_circle(rng: np.random.Generator) -> list[float]:
        angle = rng.uniform(0, np.pi)
        return (options.goal_distance * np.array([np.cos(angle), np.sin(angle)])).tolist()

    simulator = SparseNavigationSimulator(options.goal_radius)
    return drawn_benchmark(
        name, seed, navigation_spec(options.horizon), simulator, on_a_half_circle
    )


def catch(name: str, seed: int, options: Settings) -> Benchmark:
    return gymnasium_benchmark(Catch, name=name, seed=seed)
