"""Runs and policies that a release wrote act and score as they did there, and train on."""

import csv
import functools
import json
import platform
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.release.probes import actions, command, next_row, rows, score, weights
from tests.release.training import OWN_CODE

ROOT = Path(__file__).parents[2]
MEASURED = {
    (path.parent, ROOT / run): figures
    for path in sorted(Path(__file__).parent.glob("*/measured.json"))
    for run, figures in json.loads(path.read_text()).items()
}
# `make check` takes these runs through every test, and the next ones through their actions.
QUICK = {"pearl-aids", "own-algorithm"}
QUICK_ACTIONS = QUICK | {
    "rl2-every-aid",
    "scout",
    "varibad",
    "sac-aids",
    "ppo-overlap",
    "maml-vime",
    "own-borrowed-config",
    "rl2-ml1-reach-v3",
}


def as_then(value):
    """To within another processor's rounding."""
    return pytest.approx(value, rel=1e-3, abs=1e-4)


# What a script's run is fine-tuned on, since the command can't name a script's benchmark.
SAME_SPACES = {
    "script-algorithm": "",
    "script-benchmark": "rl2 ml1:reach-v3",
    "pickled-metaworld": "rl2 ml1:reach-v3",
    "pickled-gymnasium": "rl2 Pendulum-v1 --horizon 5",
}


def cases(having=None, quick=QUICK):
    """Parametrize a test by the recorded runs, or by those for which `having` was measured."""
    chosen = []
    for (release, run), figures in MEASURED.items():
        # test_odd_spaces.py scores and trains the runs on odd spaces.
        if having and (having not in figures or run.parent.name.endswith("-spaces")):
            continue
        marks = [] if run.name in quick and release == OWN_CODE else [pytest.mark.slow]
        if not platform.python_version().startswith(figures.get("python", "")):
            marks.append(pytest.mark.skip(reason=f"holds Python {figures['python']}'s bytecode"))
        name = f"{run.parent.name}/{run.name}"
        chosen.append(pytest.param(release, run, figures, id=name, marks=marks))
    return pytest.mark.parametrize(("release", "original", "then"), chosen)


@pytest.fixture(autouse=True)
def users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(OWN_CODE)


@pytest.fixture
def run(original):
    return Path(shutil.copytree(original, "run"))


@functools.cache
def recorded_arrays(release):
    with np.load(release / "actions.npz") as arrays:
        return dict(arrays)


def files(run):
    return {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}


def logged_cells(run):
    """The log's rows as text, with their times, and without the columns that a row left empty."""
    with (run / "progress.csv").open(encoding="utf-8") as file:
        return [{name: cell for name, cell in row.items() if cell} for row in csv.DictReader(file)]


def is_finite(row):
    return np.isfinite(list(row.values())).all()


@cases(quick=QUICK_ACTIONS)
def test_it_gives_the_same_actions_and_loading_changes_no_file(release, original, then, run):
    prefix = f"{original.relative_to(ROOT).as_posix()}:"
    arrays = recorded_arrays(release)
    recorded = {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}
    before = files(run)
    now = actions(run, recorded.pop("observations", None))
    assert "fresh" in recorded
    for phase, expected in recorded.items():
        np.testing.assert_allclose(now[phase], expected, rtol=0, atol=1e-4, err_msg=phase)
    assert files(run) == before


@cases("score")
def test_it_scores_the_same_and_scoring_changes_no_file(release, original, then, run):
    before = files(run)
    # Hundreds of steps of physics amplify rounding. The actions are held more tightly.
    assert score(run, then.get("flags", "")) == pytest.approx(then["score"], rel=3e-3, abs=1e-4)
    assert files(run) == before


@cases("step")
def test_it_keeps_its_log_and_resumes_twice(release, original, then, run):
    """The second time, the directory holds snapshots and replay files of both formats."""
    untouched, log, start = files(run), logged_cells(run), weights(run)
    assert files(run) == untouched

    assert is_finite(next_row(run))
    *earlier, added = logged_cells(run)
    assert earlier == log
    assert int(added["Epoch"]) == len(log)
    # An optimiser, a schedule or a replay that was restored wrongly changes the step's size.
    step = np.linalg.norm(weights(run) - start)
    assert then["step"] / 3 <= step <= then["step"] * 3
    assert np.isfinite(score(run, "--adaptation-episodes 0"))

    assert is_finite(next_row(run))
    assert logged_cells(run)[:-1] == [*log, added]
    assert np.linalg.norm(weights(run) - start) <= then["step"] * 6


@cases("step")
def test_its_config_trains_afresh_and_its_weights_fine_tune(release, original, then, run):
    if (original.parent / "demonstrations.npz").exists():
        shutil.copy(original.parent / "demonstrations.npz", ".")
    config = json.loads((run / "config.json").read_text())
    if parent := config.get("parent"):
        shutil.copytree(original.parent / parent["run"], parent["run"])
    start = weights(run)
    # Another seed draws other first weights, so that only the parent's can be near.
    one_epoch = "train --steps 1 --seed 11 --evaluation-goals 0 --sampler local --trust-code"

    if any(run.glob("*.pkl")):  # --config leaves a script's run to that script
        tiny = "--preset smoke --trials 2 --episode-length 5 --threads 1"
        command(f"{one_epoch} --init-from run {SAME_SPACES[original.name]} {tiny} --log-dir child")
        assert np.linalg.norm(weights("child") - start) < 0.1
    else:
        command(f"{one_epoch} --config run/config.json --log-dir again")
        [first] = rows("again")
        assert is_finite(first)
        if config["algorithm"].get("random_start_steps"):  # format 1 counted none on top
            assert first["TotalEnvSteps"] > rows(run)[0]["TotalEnvSteps"]
        elif not config.get("aids", {}).get("random_start_steps"):  # their number follows the seed
            assert first["TotalEnvSteps"] == rows(run)[0]["TotalEnvSteps"]
        command(f"{one_epoch} --config run/config.json --init-from run --log-dir child")
        child, again = (np.linalg.norm(weights(name) - start) for name in ("child", "again"))
        # A fine-tuned run's config starts from its parent, and so is no fresh start.
        assert child < (np.linalg.norm(start) / 4 if parent else 0.8 * again)
    assert is_finite(rows("child")[0])


@pytest.mark.slow
def test_earlier_epochs_and_the_best_policy_open():
    run = Path(shutil.copytree(OWN_CODE / "all-snapshots", "run"))
    returns = [row["Average/AverageReturn"] for row in rows(run)]
    by_epoch = [score(run, f"--from-epoch {epoch}") for epoch in range(len(returns))]
    assert len(set(by_epoch)) == len(by_epoch)
    assert score(run, "--from-epoch best") == by_epoch[np.argmax(returns)] != by_epoch[-1]

    command("resume run --from-epoch 0 --sampler local")
    assert len(rows(run)) == len(returns)
    assert score(run, "--from-epoch 0") == by_epoch[0]
    assert score(run / "superseded/1") == by_epoch[-1]
