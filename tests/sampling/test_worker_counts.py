"""The count of workers, or of cores, decides nothing that results depend on."""

import json
import os

import pytest

from metarl import LocalSampler, MultiprocessingSampler
from metarl.cli import sweep
from metarl.cli.main import main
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


@pytest.mark.parametrize(("learners", "shards"), [(1, 4), (3, 3)])
@pytest.mark.parametrize("given", [{}, {"workers": 1}, {"workers": available_cores() + 1}])
def test_a_runs_default_shards_ignore_its_workers(learners, shards, given):
    assert make_sampler(SamplerConfig.for_shards(None, learners=learners, **given)).shards == shards


@pytest.mark.parametrize(("learners", "started"), [(1, 5), (2, 3)])
def test_workers_that_would_have_no_shard_are_not_started(learners, started, caplog):
    sampler = make_sampler(SamplerConfig.for_shards(5, learners=learners, workers=8))
    assert (sampler.local_workers, sampler.shards) == (started, 5)
    [warning] = caplog.messages
    assert f"only {started} of the 8" in warning and warning.endswith(f"--shards {8 * learners}")


@pytest.mark.parametrize(
    "run",
    ["rl2 bandit", "sac Pendulum-v1", "ppo CartPole-v1", "rl2 bandit --learners 2 --shards 4"],
)
def test_a_runs_whole_config_ignores_its_workers(run, capsys):
    def config(flags):
        assert main(f"train {run} --preset smoke --dry-run {flags}".split()) == 0
        return json.loads(capsys.readouterr().out)

    assert config("") == config("--workers 1") == config(f"--workers {available_cores() + 1}")


@pytest.mark.parametrize(
    ("run", "shards", "threads"),
    [
        ("rl2 navigation --trials 40", 2, 1),
        ("rl2 cheetah-vel --trials 40", 4, 1),
        ("rl2 cheetah-vel --trials 5000", 64, 1),
        ("maml navigation", 2, 2),
        ("sac Pendulum-v1 --overlap --threads 3 --shards 5", 5, 3),
    ],
)
@pytest.mark.parametrize("cores", [1, 64])
def test_shards_and_threads_follow_the_batch_and_not_the_machine(
    run, shards, threads, cores, capsys, monkeypatch
):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(cores), raising=False)
    assert main(f"train {run} --preset smoke --dry-run --memory-gb 1000".split()) == 0
    config = json.loads(capsys.readouterr().out)
    assert (config["sampler"]["shards"], config["train"]["threads"]) == (shards, threads)


def test_a_sweeps_runs_ignore_its_workers(monkeypatch, tmp_path):
    jobs = []
    monkeypatch.setattr(sweep, "run_jobs", lambda given, *_: jobs.extend(given))
    for flags in ([], ["--workers=3"]):
        words = ["sweep", "rl2", "bandit", "--preset=smoke", "--seeds=0", f"--log-dir={tmp_path}"]
        assert main([*words, *flags]) == 0
    assert jobs[1].flags == jobs[0].flags | {"workers": 3} and jobs[0].flags["shards"] == 1


def test_cores_are_counted_where_affinity_is_refused(monkeypatch):
    def refuse(pid):
        raise PermissionError

    monkeypatch.setattr(os, "sched_getaffinity", refuse, raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 1)
    assert available_cores() == 1
