import os
import re
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
import torch

from metarl import (
    RL2,
    EvaluationProtocol,
    LocalSampler,
    MetaEvaluator,
    MultiprocessingSampler,
    Task,
    WorkerError,
    make_benchmark,
)
from metarl.algos.rl2.agent import RL2Agent
from metarl.sampling import pool
from tests.toys import Counter, counter_spec, hidden_side_benchmark, smoke, tiny_config

pytestmark = pytest.mark.slow


def collect(sampler, agent, tasks):
    shards = sampler.start(agent, tasks, np.random.default_rng(0))
    return sampler.collect(agent, shards, episodes=2)[0]


@pytest.mark.parametrize("workers", [1, 3])
def test_any_number_of_tasks_on_any_number_of_workers_gives_the_local_result(workers):
    # The toy's factory is a closure, which plain pickle couldn't carry to a spawned process.
    cases = [(hidden_side_benchmark(horizon=3), count) for count in (1, 2, 4, 11)]
    cases.append((make_benchmark("ml1:door-open-v3"), 5))
    with MultiprocessingSampler(workers=workers, shards=4) as sampler:
        for benchmark, count in cases:
            agent, tasks = RL2(benchmark).agent, benchmark.train.sample(count)
            got, expected = (collect(s, agent, tasks) for s in (sampler, LocalSampler(shards=4)))
            assert got.task_ids.tolist() == [task.id for task in tasks]
            np.testing.assert_equal(vars(got), vars(expected))


def collect_with_failure(fail, make_sampler=MultiprocessingSampler, **settings):
    class Failing(Counter):
        def step(self, action):
            fail()
            return super().step(action)

    tasks = [Task(family="doomed", id="3", make_env=Failing)]
    torch.manual_seed(0)
    with make_sampler(shards=1, **settings) as sampler:
        return collect(sampler, RL2Agent(counter_spec(2), tiny_config()), tasks)


def test_a_workers_exception_comes_back_with_its_task_and_traceback():
    with pytest.raises(WorkerError, match=r"(?s)in step.*ZeroDivisionError.*doomed task 3"):
        collect_with_failure(lambda: 1 / 0)


def test_a_killed_worker_is_replaced_and_its_shard_gives_the_same_result(tmp_path, caplog):
    def die_once():
        if not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)

    got, expected = collect_with_failure(die_once), collect_with_failure(die_once, LocalSampler)
    np.testing.assert_equal(vars(got), vars(expected))
    assert re.search("killed by SIGKILL.*doomed task 3.*again", caplog.text)


def test_a_shard_that_kills_every_worker_is_reported_with_its_signal_and_task():
    with pytest.raises(WorkerError, match=r"killed by SIGKILL.*doomed task 3.*3 workers in a row"):
        collect_with_failure(lambda: os.kill(os.getpid(), signal.SIGKILL))


@pytest.mark.parametrize("make_sampler", [LocalSampler, MultiprocessingSampler])
def test_a_stuck_environment_meets_the_timeout_and_says_where_it_was(make_sampler):
    def sleep_for_ever():
        time.sleep(1e6)

    with pytest.raises(WorkerError, match=r"(?s)timeout of 1 s.*sleep_for_ever.*doomed task 3"):
        collect_with_failure(sleep_for_ever, make_sampler, timeout=1)
    assert signal.getitimer(signal.ITIMER_REAL) == (0, 0)


def test_a_frozen_worker_meets_the_timeout_too(monkeypatch):
    monkeypatch.setattr(pool, "_SECONDS_OF_GRACE", 4)
    children = set(psutil.Process().children())
    with pytest.raises(WorkerError, match=r"timeout of 1 s; its shard held doomed task 3"):
        collect_with_failure(lambda: os.kill(os.getpid(), signal.SIGSTOP), timeout=1)
    left = set(psutil.Process().children()) - children
    assert not [child for child in left if "spawn_main" in " ".join(child.cmdline())]


def test_workers_that_cannot_start_end_the_run(tmp_path):
    # With no main guard, each worker runs this again, and Python stops it.
    (tmp_path / "unguarded.py").write_text("""
import metarl
with metarl.MultiprocessingSampler(workers=1) as sampler:
    metarl.RL2(metarl.make_benchmark("bandit")).train_epoch(sampler, 0)
""")
    command = [sys.executable, tmp_path / "unguarded.py"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert "3 workers in a row failed to start" in result.stderr and "__main__" in result.stderr


def test_opening_and_closing_samplers_leaks_nothing():
    def leftovers():
        MultiprocessingSampler(workers=2).close()
        return psutil.Process().num_fds(), len(psutil.Process().children())

    assert leftovers() == leftovers()


def test_memory_levels_off_over_repeated_training_and_evaluation():
    benchmark = make_benchmark("cheetah-vel", horizon=5)
    protocol = EvaluationProtocol(goals=4, adaptation_episodes=1, episodes=1)
    algorithm, sizes = smoke("ppo", benchmark, slots_per_family=8, slot_steps=7), []
    with MultiprocessingSampler(workers=2) as sampler:
        for seed in range(60):
            algorithm.train_epoch(sampler, 0)
            MetaEvaluator(benchmark, protocol=protocol, seed=seed).evaluate(
                algorithm.agent, sampler
            )
            family = [psutil.Process(), *psutil.Process().children()]
            sizes.append(sum(process.memory_info().rss for process in family))
    # A simulator left open in each round would add hundreds of megabytes.
    assert sizes[-1] - sizes[20] < 20e6


def test_one_collection_may_pass_another_that_plays_in_the_background(tmp_path):
    class Waiting(Counter):
        def step(self, action):
            (tmp_path / "begun").touch()
            while not (tmp_path / "passed").exists():
                time.sleep(0.01)
            return super().step(action)

    agent = RL2Agent(counter_spec(2), tiny_config())
    slow, quick = (Task(family="f", id="1", make_env=env) for env in (Waiting, Counter))
    with MultiprocessingSampler(workers=2, shards=2, timeout=60) as sampler:
        waiting = sampler.in_background(lambda: collect(sampler, agent, [slow]))
        while not (tmp_path / "begun").exists():
            time.sleep(0.01)
        passing = collect(sampler, agent, [quick])
        (tmp_path / "passed").touch()
    # Closing let it finish.
    np.testing.assert_equal(vars(waiting()), vars(passing))

    with MultiprocessingSampler(shards=1) as sampler:
        broken = Task(family="f", id="1", make_env=lambda: 1 / 0)
        waiting = sampler.in_background(lambda: collect(sampler, agent, [broken]))
        for meets_it in (waiting, lambda: collect(sampler, agent, [quick])):
            with pytest.raises(WorkerError, match="ZeroDivisionError"):
                meets_it()


def test_an_episode_under_way_stays_with_its_worker_and_the_pool_follows_a_runs_shards():
    class Signed(Counter):
        def step(self, action):
            observation, _, *rest = super().step(action)
            return observation, float(os.getpid()), *rest

    agent = RL2Agent(counter_spec(2), tiny_config())
    tasks = [Task(family="f", id=str(index), make_env=Signed) for index in range(6)]
    with MultiprocessingSampler(workers=2) as sampler:
        for worker in sampler._pool:
            worker.ready.result()
        sampler.adopt(6)
        shards = sampler.start(agent, tasks, np.random.default_rng(0))
        pids = [worker._process.pid for worker in sampler._pool]
        for _ in range(3):
            batch, shards = sampler.collect(agent, shards, steps=1)
            assert batch.rewards.ravel().tolist() == pids * 3
        sampler.adopt(1)
        assert sampler.local_workers == 1 and not psutil.pid_exists(pids[1])
