"""The single-task learners beside Stable-Baselines3, at equal settings."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import gymnasium
import numpy as np
import torch

import metarl
from benchmarks.defaults import default_algorithm
from benchmarks.rounds import Row, compare, seconds
from metarl.system.resources import torch_threads

EPISODES = 20

Act = Callable[[Any], np.ndarray]


@dataclass(frozen=True)
class Race:
    name: str
    env_id: str
    steps: int
    settings: dict[str, Any] = field(default_factory=dict)  # where they aren't the preset's
    threads: int | None = 1


# metarl's defaults for PPO and SAC are SB3's own.
DEFAULTS = (
    Race("ppo", "InvertedPendulum-v5", 40_960),
    Race("sac", "Pendulum-v1", 6000, threads=None),
)


def rows(rounds: int) -> Iterator[Row]:
    for race in DEFAULTS:
        yield from race_rows(race, lambda *_: {"policy": "MlpPolicy"}, rounds)


def race_rows(race: Race, translate: Callable[[Any, Race], Any], rounds: int) -> Iterator[Row]:
    """Each round is a seed. `translate` turns metarl's config into SB3's keywords."""
    ours, theirs = [], []
    with torch_threads(race.threads or torch.get_num_threads()):
        for seed in range(rounds):
            algorithm = default_algorithm(race.name, race.env_id, seed, **race.settings)
            ours.append(_ours(race, algorithm))
            theirs.append(_theirs(race, translate(algorithm.config, race), seed))
    what = f"`{race.name} {race.env_id}`, {race.steps:,} steps"
    times = [[taken for taken, _ in side] for side in (ours, theirs)]
    yield compare(f"{what}: time", times[0], "SB3", times[1], unit="{:.1f} s")
    returns = [[_average_return(race.env_id, act) for _, act in side] for side in (ours, theirs)]
    cells = [", ".join(f"{value:.4g}" for value in np.round(side, 1)) for side in returns]
    yield Row(f"{what}: each seed's return", cells[0], f"SB3: {cells[1]}")


def _ours(race: Race, algorithm: Any) -> tuple[float, Act]:
    agent, memory = algorithm.agent, algorithm.agent.initial_state([race.env_id])

    def train() -> None:
        with metarl.LocalSampler(shards=1) as sampler:
            taken = 0
            while taken < race.steps:
                taken += algorithm.train_epoch(sampler, taken / race.steps).steps
        assert taken == race.steps

    @torch.no_grad()
    def act(observation: Any) -> np.ndarray:
        actions = agent.act(memory, agent.spec.flatten(observation)[None], None)[0]
        return agent.spec.playable(actions)[0]

    return seconds(train), act


def _theirs(race: Race, keywords: dict[str, Any], seed: int) -> tuple[float, Act]:
    import stable_baselines3

    peer = getattr(stable_baselines3, race.name.upper())
    model = peer(**{"env": race.env_id} | keywords, seed=seed, device="cpu")
    taken = seconds(lambda: model.learn(race.steps))
    return taken, lambda observation: model.predict(observation, deterministic=True)[0]


def _average_return(env_id: str, act: Act) -> float:
    total = 0.0
    with gymnasium.make(env_id) as env:
        for episode in range(EPISODES):
            (observation, _), done = env.reset(seed=episode), False
            while not done:
                step = env.step(act(observation))
                observation, total, done = step[0], total + float(step[1]), step[2] or step[3]
    return total / EPISODES
