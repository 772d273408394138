"""Training and scoring in this process, on one core, for rows that keep no run."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import metarl
from metarl.registry import algorithm_class
from metarl.system.resources import torch_threads


def trained(name: str, benchmark: metarl.Benchmark, seed: int, **changes: Any) -> metarl.Agent:
    """With the default preset, as `metarl train --shards 1 --threads 1` would."""
    recipe = metarl.preset(name, benchmark, **changes)
    algorithm = algorithm_class(name)(recipe.benchmark, recipe.config, seed=seed)
    with metarl.LocalSampler(shards=1) as sampler, torch_threads(1):
        steps = 0
        while steps < recipe.train.steps:
            steps += algorithm.train_epoch(sampler, steps / recipe.train.steps).steps
    return algorithm.agent


def mean_return(
    agent: metarl.Agent,
    tasks: Sequence[metarl.Task],
    seed: int,
    *,
    adapting: int = 0,
    sampled: bool = False,
) -> float:
    """Of one episode a task, all side by side, after `adapting` others."""
    with metarl.LocalSampler(shards=1) as sampler:
        shards = sampler.start(agent, tasks, np.random.default_rng([seed, 1]))
        for _ in range(adapting):
            shards = sampler.collect(agent, shards, adapt=True)[1]
        batch = sampler.collect(agent, shards, deterministic=not sampled)[0]
    return float(batch.rewards.sum(axis=1).mean())
