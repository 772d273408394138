"""The share of a run that its snapshots take."""

import contextlib
import io
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import metarl
from benchmarks.defaults import default_algorithm
from benchmarks.rounds import Row, compare, seconds
from metarl.runs.snapshots import Snapshots

MILLION = 1_000_000


def rows(rounds: int) -> Iterator[Row]:
    sac = default_algorithm("sac", "mt10", warmup_steps=0, collections=20)
    with metarl.LocalSampler(shards=1) as sampler:
        _fill_replay(sac, sampler)
        yield _share("`sac mt10`, 1M transitions in replay", sac, sampler, (rounds + 1) * 4000)
    with metarl.MultiprocessingSampler() as workers:
        quickest = default_algorithm("rl2", "bandit")
        yield _share("`rl2 bandit`, the shortest epochs", quickest, workers, rounds * 100_000)


def _fill_replay(algorithm: Any, sampler: Any) -> None:
    """With one real batch again and again: a snapshot's cost doesn't depend on the values."""
    agent, source = algorithm.agent, algorithm.benchmark.train
    shards = sampler.start(agent, source.sample(len(source.families)), np.random.default_rng(0))
    batch, _ = sampler.collect(agent, shards)
    for _ in range(MILLION // batch.n_steps):
        algorithm.replays["replay"].add(np.array(source.family_indices(batch.families)), batch)


def _share(what: str, algorithm: Any, sampler: Any, steps: int) -> Row:
    saving: list[float] = []
    epochs: list[float] = []
    save, train_epoch = Snapshots.save, algorithm.train_epoch

    def timed_save(*arguments: Any, **keywords: Any) -> None:
        saving.append(seconds(lambda: save(*arguments, **keywords)))

    def timed_epoch(*arguments: Any) -> Any:
        results = []
        epochs.append(seconds(lambda: results.append(train_epoch(*arguments))))
        return results[0]

    algorithm.train_epoch = timed_epoch
    with (
        tempfile.TemporaryDirectory(dir=Path.cwd()) as run,  # /tmp may not be a disk
        mock.patch.object(Snapshots, "save", timed_save),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        config = metarl.TrainConfig(steps=steps, evaluation_goals=0)
        metarl.Trainer(metarl.ExperimentContext(run)).train(algorithm, sampler, config)
    # The first snapshot writes the whole of the replay that was filled beforehand.
    return compare(what, saving[1:], "its epoch", epochs[1:], unit="{:.3f} s", digits=3)
