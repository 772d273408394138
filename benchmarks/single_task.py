"""PPO and SAC beside Stable-Baselines3, whose defaults are metarl's on a Gymnasium id."""

import statistics
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium
import numpy as np
import torch

import metarl
from benchmarks.defaults import default_algorithm
from benchmarks.rounds import Row, compare, seconds
from metarl.cores import torch_threads

RUNS = (("ppo", "InvertedPendulum-v5", 40_960), ("sac", "Pendulum-v1", 6000))
EPISODES = 20
TOLERANCE = 0.05  # of the peer's mean return

Act = Callable[[np.ndarray], np.ndarray]


def rows(rounds: int) -> Iterator[Row]:
    """Each round is a seed."""
    for name, env_id, steps in RUNS:
        # Both sides get the thread count that metarl's recipe has.
        with torch_threads(1 if name == "ppo" else torch.get_num_threads()):
            ours, theirs = [], []
            for seed in range(rounds):
                ours.append(_ours(name, env_id, steps, seed))
                theirs.append(_theirs(name, env_id, steps, seed))
        what = f"`{name} {env_id}`, {steps:,} steps"
        times = [[taken for taken, _ in side] for side in (ours, theirs)]
        yield compare(f"{what}: time", times[0], "SB3", times[1], at_most=1, unit="{:.1f} s")
        returns = [[_average_return(env_id, act) for _, act in side] for side in (ours, theirs)]
        mine, peer = map(statistics.mean, returns)
        cells = [", ".join(f"{value:.0f}" for value in side) for side in returns]
        met = mine >= peer - TOLERANCE * abs(peer)
        target = f"within {TOLERANCE:.0%}"
        yield Row(f"{what}: each seed's return", cells[0], f"SB3: {cells[1]}", "", target, met)


def _ours(name: str, env_id: str, steps: int, seed: int) -> tuple[float, Act]:
    algorithm = default_algorithm(name, env_id, seed)
    agent, memory = algorithm.agent, algorithm.agent.initial_state([env_id])

    def train() -> None:
        with metarl.LocalSampler(shards=1) as sampler:
            taken = 0
            while taken < steps:
                taken += algorithm.train_epoch(sampler, taken / steps).steps
        assert taken == steps

    @torch.no_grad()
    def act(observation: np.ndarray) -> np.ndarray:
        return agent.act(memory, agent.spec.flatten(observation)[None], None)[0][0]

    return seconds(train), act


def _theirs(name: str, env_id: str, steps: int, seed: int) -> tuple[float, Act]:
    import stable_baselines3

    model = getattr(stable_baselines3, name.upper())("MlpPolicy", env_id, seed=seed, device="cpu")
    taken = seconds(lambda: model.learn(steps))
    return taken, lambda observation: model.predict(observation, deterministic=True)[0]


def _average_return(env_id: str, act: Act) -> float:
    total = 0.0
    with gymnasium.make(env_id) as env:
        space: Any = env.action_space
        for episode in range(EPISODES):
            (observation, _), done = env.reset(seed=episode), False
            while not done:
                step = env.step(act(observation).clip(space.low, space.high))
                observation, total, done = step[0], total + float(step[1]), step[2] or step[3]
    return total / EPISODES
