"""The count of workers decides nothing that results depend on."""

import os

import pytest

from metarl import LocalSampler, MultiprocessingSampler
from metarl.sampling.backends import make_sampler
from metarl.sampling.config import SamplerConfig
from metarl.sampling.pool import PoolSampler
from metarl.system.resources import available_cores


@pytest.fixture(autouse=True)
def no_processes(monkeypatch):
    monkeypatch.setattr(PoolSampler, "_open_pool", lambda self, size: None)


@pytest.mark.parametrize("workers", [None, 1, available_cores() + 1])
def test_a_samplers_default_shards_ignore_its_workers(workers):
    assert MultiprocessingSampler(workers=workers).shards == LocalSampler().shards


@pytest.mark.parametrize(("learners", "shards"), [(1, available_cores()), (3, 3)])
@pytest.mark.parametrize("given", [{}, {"workers": 1}, {"workers": available_cores() + 1}])
def test_a_runs_default_shards_ignore_its_workers(learners, shards, given):
    assert make_sampler(SamplerConfig.for_shards(None, learners=learners, **given)).shards == shards


@pytest.mark.parametrize(("learners", "started"), [(1, 5), (2, 3)])
def test_workers_that_would_have_no_shard_are_not_started(learners, started, caplog):
    sampler = make_sampler(SamplerConfig.for_shards(5, learners=learners, workers=8))
    assert (sampler.local_workers, sampler.shards) == (started, 5)
    [warning] = caplog.messages
    assert f"only {started} of the 8" in warning and warning.endswith(f"--shards {8 * learners}")


def test_cores_are_counted_where_affinity_is_refused(monkeypatch):
    def refuse(pid):
        raise PermissionError

    monkeypatch.setattr(os, "sched_getaffinity", refuse, raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 1)
    assert available_cores() == 1
