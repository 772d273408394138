"""Forecasts of a run's length, and schedules that fit a time limit. No test reads a real clock."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

import metarl
from metarl.cli.main import main
from metarl.runs.launch_history import LaunchHistory
from metarl.training import epochs
from metarl.training.pace import Pace, duration_text

# 32 steps an epoch.
TRAIN = "train rl2 bandit --preset smoke --pulls 2 --trials 16 --threads 1 --shards 1"
TIMED = f"{TRAIN} --evaluation-goals 0 --final-learning-rate-scale 0.1 --steps 32000 --minutes 1"


def run(words):
    assert main(words.split()) == 0


@pytest.fixture
def progress(monkeypatch, tmp_path):
    """What each epoch was given. The first four take 2 seconds each, and later ones 4."""
    given, clock, train_epoch = [], SimpleNamespace(now=0), metarl.RL2.train_epoch

    def timed(self, sampler, progress):
        clock.now += 2 if len(given) < 4 else 4
        given.append(progress)
        return train_epoch(self, sampler, progress)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(metarl.RL2, "train_epoch", timed)
    monkeypatch.setattr(epochs, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    return given


def test_progress_bends_at_each_move_until_a_resume():
    history = LaunchHistory(schedules_moved_at=(100, 200), schedules_moved_to=(400, 300))
    found = [history.progress(steps, 1000) for steps in (50, 100, 200, 250, 300)]
    assert found == pytest.approx([0.05, 0.1, 0.4, 0.7, 1])
    resumed = history.resumed(200, 1000, 2000, reached_target=False)
    assert [resumed.progress(steps, 1000) for steps in (150, 200)] == pytest.approx([0.25, 0.2])
    assert history.resumed(100, 1000, 1000, reached_target=False) == LaunchHistory()
    with pytest.raises(metarl.InputError, match="needs a later one"):
        LaunchHistory(schedules_moved_at=(100,), schedules_moved_to=(100,))


def test_a_forecast_counts_evaluations_and_is_corrected_only_if_far_out():
    pace = Pace(0)
    pace.add(100, elapsed=40, evaluation=30)
    assert pace.news(10_000, evaluations=3) == "Expected to take about 19 minutes"  # 40 + 990 + 90
    pace.add(200, elapsed=55, evaluation=None)
    assert pace.news(10_000, evaluations=3) is None
    pace.add(300, elapsed=255, evaluation=None)
    assert pace.news(10_000, evaluations=3) == "Now expected to take about 5 hours"


def test_durations():
    texts = [duration_text(seconds) for seconds in (0.1, 87, 7100, 25_000, 1e6)]
    assert texts == ["2 seconds", "87 seconds", "120 minutes", "7 hours", "12 days"]


@pytest.mark.slow
def test_schedules_end_with_the_minutes_and_the_run_repeats(progress, capsys, read_progress):
    run(f"{TIMED} --log-dir a")
    said = capsys.readouterr().out
    assert "stop at the time limit; all 32,000 steps would take about 33 minutes" in said
    first = progress.copy()
    assert len(first) == 17 and first == sorted(first) and 0.85 < first[-1] < 1
    assert len(json.loads(Path("a/config.json").read_text())["schedules_moved_at"]) <= 4
    run("train --config a/config.json --log-dir b")  # which is slower at the start
    assert progress == first * 2 and read_progress(Path("b")) == read_progress(Path("a"))

    run("resume a --steps 640 --minutes 5")
    assert progress[34:] == [0.017, 0.018, 0.019]
    run("train --config a/config.json --log-dir c")
    assert progress[37:] == first + progress[34:37]
    assert read_progress(Path("c")) == read_progress(Path("a"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "each"), [("--minutes 0.15 --no-fit-schedules", 0.001), ("--steps 160", 0.2)]
)
def test_schedules_stay_if_asked_to_or_if_the_steps_end_first(flags, each, progress):
    run(f"{TIMED} {flags} --log-dir a")
    assert progress == pytest.approx([each * epoch for epoch in range(5)])
