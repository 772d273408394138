"""Runs that are killed after so many collections, and ways to compare them."""

import itertools

import torch

from metarl import ExperimentContext, LocalSampler, TrainConfig, Trainer
from metarl.runs.log_files import read_events


class Killed(BaseException):
    pass


class Mortal(LocalSampler):
    def __init__(self, collections=None):
        super().__init__(shards=2)
        self.lives = itertools.count() if collections is None else iter(range(collections))

    def _run(self, agent, shards, request):
        training = request.agent_infos  # which an evaluation has no use for
        if training and next(self.lives, None) is None:
            raise Killed
        return super()._run(agent, shards, request)


def start(run, algorithm, steps, collections=None, goals=1, **snapshots):
    config = TrainConfig(steps=steps, threads=1, evaluation_goals=goals)
    Trainer(ExperimentContext(run, **snapshots)).train(algorithm, Mortal(collections), config)
    return algorithm


def resume(run, collections=None, steps=None, **restoring):
    trainer = Trainer()
    algorithm = trainer.restore(run, **restoring)
    trainer.resume(Mortal(collections), steps=steps)
    return algorithm


def plain(value):
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items() if key != "seconds"}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    return value.numpy() if isinstance(value, torch.Tensor) else value


def curve(run, tag="Average/AverageReturn"):
    [path] = run.glob("events.*")
    events = [event for event, _ in read_events(path)]
    return [(e.step, v.simple_value) for e in events for v in e.summary.value if v.tag == tag]
