"""Which split the evaluations during training log, and when."""

import dataclasses
import itertools
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

import metarl
from metarl.cli.main import main
from metarl.runs.directory import read_config
from metarl.training import epochs
from metarl.training.monitor import Monitor
from tests.toys import tiny_config

OLD_RUN = Path(__file__).parents[1] / "fixtures/format-1"
# 32 steps an epoch.
TRAIN = "train rl2 bandit --preset smoke --pulls 2 --trials 16 --threads 1 --shards 1"


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(words):
    assert main([*words.split(), "--sampler", "local"]) == 0


def prefixes(row):
    return {name.split("/")[0] for name in row if row[name] and "/Average/" in name}


def evaluated(rows):
    return [int(row["Epoch"]) for row in rows if prefixes(row)]


@pytest.mark.parametrize(
    ("flags", "held_out"),
    [("", {"MetaValidation"}), ("--split test", {"MetaTest"}), ("--split train", set())],
)
def test_the_test_split_is_logged_only_when_asked(flags, held_out, read_progress, capsys):
    run(f"{TRAIN} --steps 1 {flags} --log-dir a")
    assert prefixes(read_progress(Path("a"))[0]) == {"MetaTrain", *held_out}
    assert ("test return" in capsys.readouterr().out) == ("MetaTest" in held_out)


@pytest.mark.parametrize(
    ("lacking", "logged"),
    [
        ([], {"MetaTrain", "MetaValidation"}),
        (["validation"], {"MetaTrain", "MetaTest"}),
        (["test"], {"Evaluation", "MetaValidation"}),
        (["validation", "test"], {"Evaluation"}),
    ],
)
def test_a_benchmark_logs_the_first_held_out_split_that_it_has(lacking, logged):
    benchmark = dataclasses.replace(metarl.make_benchmark("bandit"), **dict.fromkeys(lacking))
    monitor = Monitor(metarl.RL2(benchmark, tiny_config()), metarl.TrainConfig())
    columns = monitor.evaluate(metarl.LocalSampler(shards=1))
    assert {name.split("/")[0] for name in columns} == logged


@pytest.mark.slow
def test_an_old_run_that_logged_the_test_split_goes_on_with_it(read_progress):
    old = Path(shutil.copytree(OLD_RUN, "old"))
    last = read_progress(old)[-1]
    for more in (1, 20_001):  # the second time, its config has the current format
        run(f"resume old --steps {int(last['TotalEnvSteps']) + more}")
        row = read_progress(old)[-1]
        assert row["Epoch"] != last["Epoch"] and prefixes(row) == {"MetaTrain", "MetaTest"}


def test_an_old_run_that_left_a_users_validation_split_alone_goes_on_so():
    config = json.loads((OLD_RUN / "config.json").read_text())
    config["benchmark"]["name"] = "mine:without_test"
    Path("config.json").write_text(json.dumps(config))
    assert read_config(Path())["train"].get("split") is None
    Path("progress.csv").write_text("Epoch,Evaluation/Average/AverageReturn\n")
    assert read_config(Path())["train"]["split"] == "train"


def test_a_short_run_has_a_curve(read_progress):
    run(f"{TRAIN} --steps 192 --log-dir a")
    assert evaluated(read_progress(Path("a"))) == [0, 2, 5]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ml10", "ml45"])
def test_a_presets_evaluations_take_about_a_tenth_of_its_steps(name):
    recipe = metarl.preset("rl2", metarl.make_benchmark(name))
    monitor = Monitor(metarl.RL2(recipe.benchmark, recipe.config), recipe.train)
    due = sum(monitor.is_due(at, at + 1000) for at in range(0, recipe.train.steps, 1000))
    families = {"ml10": 10 + 30, "ml45": 45 + 5}[name]
    steps = due * families * recipe.train.evaluation_goals * 2 * 500
    assert due >= 3 and steps <= 0.11 * recipe.train.steps


@pytest.mark.slow
def test_a_time_limit_ends_on_an_evaluation_which_a_repeat_has_too(monkeypatch, read_progress):
    """The clock moves on by a second whenever it is read."""
    run(f"{TRAIN} --steps 640 --log-dir whole")
    with monkeypatch.context() as patch:
        patch.setattr(epochs, "time", SimpleNamespace(perf_counter=itertools.count().__next__))
        run(f"{TRAIN} --steps 640 --minutes 0.3 --no-fit-schedules --log-dir cut")
    whole, cut = read_progress(Path("whole")), read_progress(Path("cut"))
    stop = len(cut) - 1
    assert evaluated(whole) == [0, 9, 19] and evaluated(cut) == [0, stop] and 0 < stop < 9
    run("train --config cut/config.json --log-dir again")
    assert read_progress(Path("again")) == cut

    run("resume cut")
    resumed = read_progress(Path("cut"))
    assert resumed == [*whole[:stop], cut[stop], *whole[stop + 1 :]]
    run("train --config cut/config.json --log-dir in-one-go")
    assert read_progress(Path("in-one-go")) == resumed
