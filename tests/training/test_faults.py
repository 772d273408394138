"""Real processes and real signals."""

import contextlib
import math
import os
import resource
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

from metarl import ExperimentContext, LocalSampler, MetaRLError, TrainConfig, Trainer
from metarl.cli.main import main
from metarl.runs.loading import open_run
from metarl.system.watchdog import Interrupts
from tests.toys import Counter, families_of, smoke

pytestmark = pytest.mark.slow

RECIPE = "sac navigation --preset smoke --slots-per-family 2 --slot-steps 7 --steps 3000"
TRAIN = ["train", *RECIPE.split(), "--threads", "1", "--shards", "2"]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    run = tmp_path_factory.mktemp("unbroken")
    assert main([*TRAIN, "--log-dir", str(run)]) == 0
    return run


@contextlib.contextmanager
def training(run, *flags):
    """A trainer that has finished a few epochs."""
    with psutil.Popen(
        [sys.executable, "-m", "metarl", *TRAIN, "--log-dir", str(run), *flags],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A shell starts background jobs with Ctrl-C ignored, and children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as trainer:
        try:
            assert any(line.startswith("epoch 2,") for line in trainer.stdout)
            yield trainer
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(trainer.pid, signal.SIGKILL)


def workers_of(trainer):
    return [child for child in trainer.children() if "resource_tracker" not in str(child.cmdline())]


@pytest.mark.parametrize(
    ("number", "whole_group", "code"),
    [
        (signal.SIGINT, True, 130),
        (signal.SIGTERM, False, 143),
        (signal.SIGTERM, True, 143),
        (signal.SIGKILL, False, -9),
    ],
    ids=["ctrl-c", "term", "term as Slurm sends it", "kill"],
)
def test_a_signal_leaves_nothing_behind_and_the_run_resumes_exactly(
    number, whole_group, code, tmp_path, unbroken, read_progress
):
    run = tmp_path / "my run"
    with training(run, "--workers", "2") as trainer:
        family = [trainer, *workers_of(trainer)]
        assert len(family) == 3
        shared = [m.path for p in family for m in p.memory_maps() if m.path.startswith("/dev/shm")]
        (os.killpg if whole_group else os.kill)(trainer.pid, number)
        # Workers share the pipes, so these close only when the last process has gone.
        out, errors = trainer.communicate(timeout=60)
    assert (trainer.returncode, errors) == (code, "metarl: interrupted\n" * (code == 130))
    assert not any(Path(path).exists() for path in shared)
    command = ["metarl", "resume", str(run)]
    if number != signal.SIGKILL:
        assert shlex.split(out.rpartition("Carry on with: ")[2]) == command
    assert len(read_progress(run)) < len(read_progress(unbroken))
    assert main([*command[1:], "--sampler", "local"]) == 0
    assert read_progress(run) == read_progress(unbroken)


def test_killed_workers_change_nothing_and_a_second_trainer_is_refused(
    tmp_path, unbroken, read_progress, capsys
):
    with training(tmp_path, "--workers", "2") as trainer:
        trainer.suspend()
        assert main(["resume", str(tmp_path)]) == 2
        assert "another trainer is writing" in capsys.readouterr().err
        for worker in workers_of(trainer):
            worker.kill()
        trainer.resume()
        _, errors = trainer.communicate(timeout=240)
    assert (trainer.returncode, errors) == (0, "")
    assert read_progress(tmp_path) == read_progress(unbroken)
    assert (tmp_path / "debug.log").read_text().count("was killed by SIGKILL") == 2


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's file sizes")
def test_a_disk_that_fills_in_a_save_leaves_the_previous_snapshot(
    tmp_path, unbroken, read_progress
):
    with training(tmp_path) as trainer:
        trainer.suspend()
        # Room for the logs to grow, and not for a snapshot.
        room = max(path.stat().st_size for path in tmp_path.glob("snapshots/epoch-*")) - 1000
        (tmp_path / "debug.log").write_bytes(b"")
        resource.prlimit(trainer.pid, resource.RLIMIT_FSIZE, (room, room))
        trainer.resume()
        out, errors = trainer.communicate(timeout=60)
    assert trainer.returncode == 1 and errors.count("\n") == 1 and "snapshots/epoch-" in errors
    assert f"The snapshot of epoch {open_run(tmp_path).epoch} is kept" in out
    assert main(["resume", str(tmp_path), "--sampler", "local"]) == 0
    assert read_progress(tmp_path) == read_progress(unbroken)


def test_a_signal_waits_while_an_epoch_is_recorded():
    recorded = []
    with pytest.raises(SystemExit, match="143"), Interrupts() as interrupts, interrupts.held():
        signal.raise_signal(signal.SIGTERM)
        recorded.append("all of it")
    assert recorded and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def train_until_failure(run, algorithm, message):
    config = TrainConfig(steps=10_000, threads=1, evaluation_goals=0)
    with pytest.raises(MetaRLError, match=message):
        Trainer(ExperimentContext(run)).train(algorithm, LocalSampler(shards=1), config)
    saved = open_run(run, trust_code=True)
    assert all(tensor.isfinite().all() for tensor in saved.algorithm.agent.parameters())
    return saved.epoch


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("observation", "odd task 0: an observation isn't finite, at step 2"),
        ("reward", "odd task 0: a reward isn't finite, at step 2"),
        ("reset", "odd task 0: an observation isn't finite, at step 0"),
    ],
)
def test_a_nan_from_an_environment_is_traced_and_the_last_snapshot_kept(where, message, tmp_path):
    class Souring(Counter):
        episodes = 0

        def value(self, place, step):
            return math.nan if (where, self.episodes, self.steps) == (place, 3, step) else 0.0

        def reset(self, **arguments):
            super().reset(**arguments)
            self.episodes += 1
            return np.array([self.value("reset", 0)]), {}

        def step(self, action):
            super().step(action)
            return (
                np.array([self.value("observation", 2)]),
                self.value("reward", 2),
                False,
                False,
                {},
            )

    assert train_until_failure(tmp_path, smoke("ppo", families_of(4, odd=Souring)), message) == 1


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("rl2", "the critic's loss"),
        ("trpo", "the critic's loss"),
        ("maml", "the policy's loss"),
        ("maml-ppo", "the policy's loss"),
        ("pearl", "the critic's loss"),
        ("sac", "the critic's loss"),
    ],
)
def test_a_loss_that_overflows_is_named_and_the_last_snapshot_kept(name, message, tmp_path):
    class Exploding(Counter):
        def step(self, action):
            observation, _, *rest = super().step(action)
            saved = (tmp_path / "snapshots").exists()
            return observation, 1e300 if saved else 1.0, *rest

    algorithm = smoke(name, families_of(10, odd=Exploding), normalise_inputs=False)
    with np.errstate(all="ignore"):
        assert train_until_failure(tmp_path, algorithm, f"diverged in epoch 1: {message} is") == 0
