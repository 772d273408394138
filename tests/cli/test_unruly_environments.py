"""Environments that hang or exit, wherever they do it."""

import signal
import subprocess
import sys

import pytest

from metarl import (
    RL2,
    ExperimentContext,
    LocalSampler,
    TrainConfig,
    Trainer,
    WorkerError,
    gymnasium_benchmark,
)
from metarl.cli.main import main
from metarl.system import watchdog
from tests.toys import Target, tiny_config

MODULE = """
import contextlib, sys, time
from tests.toys import Target

def hang():
    time.sleep(1e6)

def retry():
    while True:
        with contextlib.suppress(Exception):
            time.sleep(1e6)

def swallow():
    with contextlib.suppress(BaseException):
        time.sleep(1e6)

def leave():
    sys.exit(0)

def at(place):
    if place == {place!r}:
        {act}()

at("import")

class Env(Target):
    def __init__(self):
        super().__init__()
        at("constructor")

    def sample_tasks(self, count):
        if count == 7:
            at("training draw")
        return super().sample_tasks(count)

    def step(self, action):
        at("step")
        return super().step(action)
"""
TRAIN = "train rl2 unruly:Env --preset smoke --trials 7 --horizon 2 --threads 1 --shards 1"


@pytest.fixture
def unruly(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(watchdog, "_SECONDS_TO_IMPORT", 1)
    monkeypatch.syspath_prepend(tmp_path)
    yield lambda place, act: (tmp_path / "unruly.py").write_text(
        MODULE.format(place=place, act=act)
    )
    sys.modules.pop("unruly", None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("place", "act", "what"),
    [
        ("constructor", "hang", "setting up"),
        ("import", "retry", "setting up"),
        ("training draw", "hang", "drawing tasks"),
        ("step", "retry", "a collection"),
        ("training draw", "swallow", "drawing tasks"),
    ],
)
def test_a_hang_meets_the_timeout_and_says_where(place, act, what, unruly, capsys):
    unruly(place, act)
    assert main([*TRAIN.split(), "--timeout", "1"]) == 1
    error = capsys.readouterr().err
    assert f"{what} went past the timeout of 1 s" in error and f"in {act}" in error
    assert signal.getitimer(signal.ITIMER_REAL) == (0, 0)


@pytest.mark.slow
@pytest.mark.parametrize("command", ["resume", "evaluate"])
def test_opening_a_run_meets_the_timeout_too(command, unruly, capsys):
    unruly("nowhere", "hang")
    assert main([*TRAIN.split(), "--steps", "1", "--log-dir", "run"]) == 0
    sys.modules["unruly"].at = lambda place: sys.modules["unruly"].hang()
    assert main([command, "run", "--trust-code", "--timeout", "0.1"]) == 1
    assert "setting up went past the timeout" in capsys.readouterr().err


@pytest.mark.slow
def test_a_loop_that_catches_everything_ends_the_process():
    script = """
import contextlib, time
from metarl.system import watchdog
watchdog._SECONDS_TO_GIVE_UP = 1
def stubborn():
    while True:
        with contextlib.suppress(BaseException):
            time.sleep(1e6)
with watchdog.time_limit(0.1, lambda: "too slow"):
    stubborn()
"""
    command = [sys.executable, "-c", script]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert result.returncode == 1 and "too slow" in result.stderr and "stubborn" in result.stderr


@pytest.mark.parametrize(
    ("place", "flags"),
    [
        *((place, "") for place in ("import", "constructor", "training draw", "step")),
        pytest.param("step", "--workers 1", marks=pytest.mark.slow),
    ],
)
def test_an_exit_fails_the_run_and_says_where(place, flags, unruly, capsys):
    unruly(place, "leave")
    assert main([*TRAIN.split(), *flags.split()]) == 1
    error = capsys.readouterr().err
    assert "sys.exit(0) was called" in error and "in leave" in error


@pytest.mark.parametrize(
    ("act", "raised"),
    [(sys.exit, WorkerError), (lambda: signal.raise_signal(signal.SIGTERM), SystemExit)],
)
def test_from_python_only_a_signals_handler_may_exit(act, raised, tmp_path):
    class Leaving(Target):
        def step(self, action):
            act()

    algorithm = RL2(gymnasium_benchmark(Leaving, horizon=2), tiny_config())
    before = signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        with pytest.raises(raised):
            trainer = Trainer(ExperimentContext(tmp_path))
            trainer.train(algorithm, LocalSampler(shards=1), TrainConfig(threads=1))
        with pytest.raises(raised):
            algorithm.train_epoch(LocalSampler(shards=1), 0)
    finally:
        signal.signal(signal.SIGTERM, before)
