import datetime
import ipaddress
import itertools
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest
import torch

from metarl import RL2
from metarl.cli.main import main
from tests.commands import METARL
from tests.hosts import wait_for

RECIPE = "train rl2 navigation --horizon 10 --preset smoke --learners 2 --evaluation-goals 0"
FRAIL = """
import os
import gymnasium

class Frail(gymnasium.Wrapper):
    steps = 0

    def step(self, action):
        self.steps += 1
        if self.steps > 30 and os.environ.get("RANK") == "2":
            raise ValueError("the arm fell off")
        return super().step(action)
"""


@pytest.fixture(autouse=True)
def in_a_sandbox(tmp_path, monkeypatch):
    """Rank 0 is this process, which may not change how it is scheduled."""

    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "sched_setscheduler", refuse, raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def after_an_epoch(monkeypatch):
    """Has a function called with rank 1's process, before rank 0's second epoch."""

    def arrange(function):
        epochs, train_epoch = itertools.count(), RL2.train_epoch
        before = psutil.Process().children()

        def hooked(*arguments):
            if next(epochs) == 1:
                [second] = set(psutil.Process().children()) - set(before)
                function(second)
            return train_epoch(*arguments)

        monkeypatch.setattr(RL2, "train_epoch", hooked)

    return arrange


def assert_it_ended_and_resumes(second, read_progress):
    wait_for(lambda: not second.is_running() or second.status() == psutil.STATUS_ZOMBIE, 20)
    steps = int(read_progress(Path("run"))[-1]["TotalEnvSteps"]) + 80
    words = f"resume run --steps {steps} --learners 1 --sampler local"
    assert main(words.split()) == 0
    assert int(read_progress(Path("run"))[-1]["TotalEnvSteps"]) == steps


@pytest.mark.slow
def test_ranks_listen_on_loopback_whatever_is_exported(after_an_epoch, tmp_path, monkeypatch):
    exported = {"GLOO_SOCKET_IFNAME": "ib9", "NCCL_SOCKET_IFNAME": "ib9", "NCCL_COMM_ID": "ib:9"}
    for name, value in exported.items():
        monkeypatch.setenv(name, value)
    (awkward := tmp_path / "my files é%20?#").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(awkward))
    addresses, variables = [], {}

    def look(second):
        variables.update(os.environ)
        for rank in (psutil.Process(), second):
            own = [each for each in rank.net_connections() if each.status == psutil.CONN_LISTEN]
            addresses.append({ipaddress.ip_address(each.laddr.ip).is_loopback for each in own})

    after_an_epoch(look)
    assert main([*RECIPE.split(), "--steps", "160", "--log-dir", "run"]) == 0
    assert addresses == [{True}, {True}]
    assert variables["NCCL_SOCKET_IFNAME"] == "=lo" and "NCCL_COMM_ID" not in variables
    assert exported.items() <= os.environ.items()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("blow", "cause"),
    [
        (signal.SIGKILL, "learner 1 was killed by SIGKILL"),
        (signal.SIGSTOP, "learner 1 hasn't answered within the timeout"),
    ],
)
def test_a_rank_that_dies_or_hangs_ends_the_run(blow, cause, after_an_epoch, read_progress, capsys):
    victims = []

    def strike(second):
        # Short only now, or a slow start would pass for a hang. test_two_hosts.py tests --timeout.
        torch.distributed.group.WORLD.set_timeout(datetime.timedelta(seconds=0.5))
        victims.append(second)
        second.send_signal(blow)

    after_an_epoch(strike)
    assert main([*RECIPE.split(), "--steps", "1e9", "--log-dir", "run"]) == 1
    assert cause in capsys.readouterr().err
    assert_it_ended_and_resumes(*victims, read_progress)


@pytest.mark.slow
@pytest.mark.parametrize(("blow", "status"), [(signal.SIGKILL, -9), (signal.SIGTERM, 143)])
def test_the_other_ranks_end_with_the_first(blow, status, tmp_path, read_progress):
    command = [METARL, *RECIPE.split(), "--steps", "1e9", "--log-dir", "run"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as first:
        wait_for(lambda: any(tmp_path.glob("run/snapshots/epoch-*.pt")) or first.poll())
        [second] = psutil.Process(first.pid).children()
        first.send_signal(blow)
        assert first.wait(60) == status
    assert_it_ended_and_resumes(second, read_progress)


@pytest.mark.slow
def test_another_ranks_error_comes_with_its_traceback(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "frail.py").write_text(FRAIL)
    words = "train sac Pendulum-v1 --preset smoke --slots-per-family 3 --wrappers frail:Frail"
    assert main([*words.split(), "--learners", "3"]) == 1
    errors = capsys.readouterr().err
    assert "learner 2 failed" in errors and "ValueError: the arm fell off" in errors


@pytest.mark.slow
def test_a_run_of_one_learner_carries_on_with_two_and_their_workers(tmp_path, capsys, monkeypatch):
    words = "train ppo navigation --horizon 10 --preset smoke --slots-per-family 4 --overlap"
    assert main([*words.split(), "--shards", "1", "--log-dir", "run"]) == 0
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)  # too few, so they take the CPU
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    words = "resume run --learners 2 --workers 2 --steps 200 --device auto"
    assert main(words.split()) == 0
    said = capsys.readouterr().out
    assert "was 1 at an earlier launch and is 2 now" in said and "Finished 200 steps" in said
    config = json.loads((tmp_path / "run/config.json").read_text())
    assert config["sampler"] == {"shards": 2, "learners": 2}
    assert main(["evaluate", "run", "--goals", "2", "--sampler", "local"]) == 0
    assert "after 200 steps" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("maml navigation", "maml trains on one learner; --learners takes ppo, rl2, scout and sac"),
        ("trpo navigation", "trpo trains on one learner"),
        ("varibad navigation", "varibad trains on one learner"),
        ("rl2-trpo navigation", "rl2-trpo trains on one learner"),
        ("ppo navigation --vime forward", "vime trains its model on one learner"),
        ("ppo Pendulum-v1", "2 learners need an environment each, and these settings play 1"),
        ("rl2 navigation --shards 1", "at least as many shards"),
        ("rl2 navigation --sampler ray", "not on Ray"),
        ("maml navigation --overlap", "--overlap"),
    ],
)
def test_what_cannot_be_shared_is_refused(words, message, capsys):
    assert main(["sweep", *words.split(), "--learners", "2", "--seeds", "0"]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.slow
def test_train_refuses_at_once_and_leaves_nothing(tmp_path, capsys):
    assert main(["train", "pearl", "navigation", "--learners", "2"]) == 2
    assert "pearl trains on one learner" in capsys.readouterr().err and not any(tmp_path.iterdir())


@pytest.mark.parametrize("rank", [0, 3])
@pytest.mark.parametrize("flags", ["", "--learners 1", "--learners 2", "--dry-run"])
def test_torchruns_count_must_be_the_flags(flags, rank, monkeypatch, capsys, tmp_path):
    places = {"RANK": rank, "LOCAL_RANK": rank % 2, "WORLD_SIZE": 4, "LOCAL_WORLD_SIZE": 2}
    for name, value in places.items():
        monkeypatch.setenv(name, str(value))
    assert main(f"train rl2 bandit --preset smoke --sampler local {flags}".split()) == 2
    assert "torchrun started 4 ranks, so give --learners 4" in capsys.readouterr().err
    assert not any(tmp_path.iterdir())
