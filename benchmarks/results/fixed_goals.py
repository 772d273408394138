"""MT10 as garage's logged runs of MT-SAC had it, with one goal a family."""

import dataclasses

import metarl
from metarl.tasks.sampler import ListSampler


def mt10(seed: int) -> metarl.Benchmark:
    whole = metarl.make_benchmark("mt10", seed=seed)
    train = ListSampler(whole.train.evaluation_tasks(1, seed=seed), seed=seed)
    protocol = dataclasses.replace(whole.protocol, goals=1)
    return dataclasses.replace(whole, name="mt10-fixed-goals", train=train, protocol=protocol)
