"""Epochs in this process: beside physics and RecurrentPPO, and split into their parts."""

import contextlib
import functools
import time
from collections.abc import Iterator, Sequence
from typing import Any
from unittest import mock

import numpy as np
import torch

import metarl
from benchmarks.speed.engine import HORIZON, Episode, official_env, whole_episode_rl2
from benchmarks.speed.timing import (
    Row,
    compare,
    comparisons,
    cpu_seconds,
    interleaved,
    quick_algorithm,
    seconds,
)
from benchmarks.tables import Table
from metarl.envs.metaworld.engine import Engine
from metarl.envs.metaworld.goals import Goal
from metarl.sampling.shard import RolloutRequest, Shard
from metarl.system.resources import torch_threads
from metarl.training.plan import default_shards

WARM_UP_EPOCHS = 10
# A preset, its changed settings, and its shards if they aren't the default.
SCALED: Sequence[tuple[str, dict[str, int], int | None]] = (
    ("rl2 ml10", {}, None),
    ("rl2 ml10", {"trials": 240}, None),
    ("ppo mt50", {}, None),
    ("pearl ml10", {}, None),
    ("sac mt10", {"warmup_steps": 0}, None),
    ("maml ml10", {}, None),
    ("maml ml10", {}, 10),
)
CORES = (2, 4, 16, 64)


def training_table(rounds: int) -> Table:
    return comparisons(_training_rows(rounds))


def _training_rows(rounds: int) -> Iterator[Row]:
    yield _beside_bare_physics("rl2", "ml10", rounds)
    yield _beside_bare_physics("ppo", "mt50", rounds)
    yield _beside_recurrent_ppo(rounds)


def _beside_bare_physics(name: str, suite: str, rounds: int) -> Row:
    """Replay an epoch's actions as bare physics. Each slot must play one episode an epoch."""
    algorithm, ours, physics = quick_algorithm(name, suite, coarse_physics=0), [], []
    with (
        torch_threads(1),
        metarl.LocalSampler(shards=1) as sampler,
        mock.patch.object(Engine, "step", autospec=True, side_effect=Engine.step) as step,
    ):
        for epoch in range(WARM_UP_EPOCHS + rounds):
            step.reset_mock()
            elapsed = cpu_seconds(lambda: algorithm.train_epoch(sampler, 0.0))
            if epoch >= WARM_UP_EPOCHS:
                engines, actions, counts = zip(
                    *(call.args for call in step.mock_calls), strict=True
                )
                by_slot = zip(
                    engines[0].goals, np.stack(actions, 1), np.stack(counts, 1), strict=True
                )
                bare = sum(_physics_seconds(goal, own.repeat(n, 0)) for goal, own, n in by_slot)
                ours.append(np.sum(counts) / elapsed)
                physics.append(np.sum(counts) / bare)
    return compare(
        f"`{name} {suite}`, whole training on exact physics", ours, "its bare physics", physics
    )


def _physics_seconds(goal: Goal, actions: np.ndarray) -> float:
    played = iter(actions)
    return Episode(goal.to_official(), lambda _: next(played), len(actions)).physics_seconds()


def _beside_recurrent_ppo(rounds: int) -> Row:
    from sb3_contrib import RecurrentPPO
    from stable_baselines3.common.vec_env import SubprocVecEnv

    algorithm = whole_episode_rl2()
    config = algorithm.config
    batch = config.trials * config.episodes_per_trial * HORIZON
    tasks = metarl.metaworld_tasks("ml10", seed=0).train_tasks[::50]
    envs = SubprocVecEnv([functools.partial(official_env, task) for task in tasks])
    # It has LSTMs only, and no encoder before them; these sizes give it as many weights as ours.
    peer = RecurrentPPO(
        "MlpLstmPolicy",
        envs,
        n_steps=batch // len(tasks),
        batch_size=-(-batch // config.minibatches),
        n_epochs=config.passes,
        policy_kwargs={
            "lstm_hidden_size": config.core_size,
            "enable_critic_lstm": False,
            "net_arch": {"pi": [128, 128, 128], "vf": list(config.critic_sizes)},
            "activation_fn": torch.nn.ReLU,
        },
        device="cpu",
        seed=0,
    )
    with contextlib.closing(envs), metarl.MultiprocessingSampler(workers=2) as sampler:
        algorithm.train_epoch(sampler, 0.0)  # workers load their models
        contenders = {
            "ours": lambda: batch / seconds(lambda: algorithm.train_epoch(sampler, 0.0)),
            "peer": lambda: batch / seconds(lambda: peer.learn(batch, reset_num_timesteps=False)),
        }
        rates = interleaved(contenders, rounds)

    def weights(*modules: torch.nn.Module) -> str:
        return f"{sum(p.numel() for m in modules for p in m.parameters()) / 1000:.0f}k weights"

    critic = algorithm.learner.critic.network  # type: ignore[attr-defined]
    return compare(
        f"RL2 training, {weights(algorithm.agent, critic)}",
        rates["ours"],
        f"RecurrentPPO, {weights(peer.policy)}",
        rates["peer"],
    )


def _epoch_parts(algorithm: metarl.Algorithm, sampler: Any) -> tuple[float, float]:
    """Train an epoch, and return its seconds of sampling and of learning."""
    before = sampler.seconds
    total = seconds(lambda: algorithm.train_epoch(sampler, 0.0))
    sampling = sampler.seconds - before
    return sampling, total - sampling


class MeasuringSampler(metarl.LocalSampler):
    """A sampler that notes the seconds of each shard of each collection."""

    def __init__(self, shards: int) -> None:
        super().__init__(shards=shards)
        self.collections: list[list[float]] = []

    def _run(
        self, agent: metarl.Agent, shards: Sequence[Shard], request: RolloutRequest
    ) -> list[tuple[metarl.EpisodeBatch, Shard]]:
        results, times = [], []
        for shard in shards:
            began = time.perf_counter()
            results += super()._run(agent, [shard], request)
            times.append(time.perf_counter() - began)
        self.collections.append(times)
        return results


def modelled_seconds(
    collections: list[list[float]], learning: float, cores: int, *, overlap: bool
) -> float:
    """An epoch's seconds, if each shard goes to the first free worker and all cores are alike."""
    sampling = 0.0
    for shards in collections:
        loads = [0.0] * min(cores, len(shards))
        for taken in shards:
            loads[loads.index(min(loads))] += taken
        sampling += max(loads)
    if not overlap:
        return sampling + learning
    # The next batch is queued behind the last, so a worker that finishes early doesn't wait.
    work = sum(map(sum, collections))
    return max(learning, work / min(cores, len(collections[0])), (work + learning) / cores)


def scaling_table(rounds: int) -> Table:
    """The parts of an early epoch on one core, and a model of more cores."""
    with torch_threads(1):
        rows = [_scaling_cells(*scaled, rounds) for scaled in SCALED]
    headers = ["Run", "Shards", "Sampling", "Learning", *(f"{count} cores" for count in CORES)]
    return Table(headers, rows)


def _scaling_cells(
    preset: str, settings: dict[str, int], shards: int | None, rounds: int
) -> list[str]:
    name, suite = preset.split()
    algorithm = quick_algorithm(name, suite, 0, **settings)
    flags = {"trials": settings["trials"]} if "trials" in settings else {}
    flags |= {"shards": shards} if shards else {}
    epochs = []
    with MeasuringSampler(shards or default_shards(algorithm)) as sampler:
        algorithm.train_epoch(sampler, 0.0)  # loads the families' models
        for _ in range(rounds):
            sampler.collections = []
            sampling, learning = _epoch_parts(algorithm, sampler)
            model = functools.partial(modelled_seconds, sampler.collections, learning)
            overlap = getattr(algorithm.config, "overlap", False)
            epochs.append([sampling, learning, *(model(n, overlap=overlap) for n in CORES)])
    words = "".join(f" --{key} {value}" for key, value in flags.items())
    figures = (f"{each:.2f} s" for each in np.median(epochs, axis=0))
    return [f"`{preset}{words}`", str(sampler.shards), *figures]
