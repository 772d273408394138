"""Test splits that a benchmark names, from its definition to tables and plots."""

import csv
import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest

import metarl
from metarl import InputError, Ranges
from metarl.cli.main import main
from metarl.cli.report import compare
from metarl.reporting import drawing, plots, task_plots
from metarl.reporting.config import PlotConfig
from metarl.reporting.tables import score_tables
from tests import toys
from tests.reporting.runs import write_log, write_run


class Paid(toys.Counter):
    """Pays its wage at every step, whatever is done."""

    def __init__(self, wage=0.0, tax=0.0):
        super().__init__()
        self.wage = wage - tax

    def step(self, action):
        return np.zeros(1, np.float32), self.wage, False, False, {}


def wages(seed=0, **changes):
    tests = {"test": Ranges(wage=(1, 2)), "far": [{"wage": 5}, {"wage": 7}]}
    splits = {"train": Ranges(wage=(1, 2)), "test": tests} | changes
    return metarl.gymnasium_benchmark(Paid, horizon=3, env_keywords={"tax": 0}, seed=seed, **splits)


def run(words):
    assert main(words.split()) == 0


def test_a_named_split_is_checked_and_changes_no_other():
    benchmark, plain = wages(), wages(test=Ranges(wage=(1, 2)))
    assert list(benchmark.splits) == ["train", "validation", "test", "far"]
    for name, split in plain.splits.items():
        assert list(map(str, split.sample(3))) == list(map(str, benchmark.splits[name].sample(3)))
    assert benchmark.train.task_at({"wage": 1.5}).parameters == {"wage": 1.5}
    metarl.testing.check_benchmark(wages)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: wages(test={"far": [{"wage": 5}]}), 'needs one named "test"'),
        (lambda: wages(test={"test": [{"wage": 5}], "../x": []}), "a split's name is"),
        (lambda: wages(test={"test": [{"wage": 5}], "train": []}), "can't be called 'train'"),
        (lambda: wages(test={"test": [{"wage": 5}], "far": [{"wage": 5}]}), "both test and far"),
        (lambda: wages(train={"wage": (1, 2)}), "metarl.Ranges"),
        (lambda: dataclasses.replace(wages(), test=None), "far needs a test split"),
        (lambda: dataclasses.replace(wages(), other_tests={"far": []}), "must be a TaskSampler"),
        (lambda: metarl.MetaEvaluator(wages(), split="fa"), "did you mean 'far'"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(InputError, match=message):
        make()


@pytest.mark.slow
def test_from_training_to_a_table_and_plots(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    train = f"train rl2 {__name__}:wages --preset smoke --shards 1 --threads 1 --sampler local"
    run(f"{train} --evaluation-goals 2 --split FAR --log-dir logged")
    run(f"{train} --task-sampler alp-gmm --log-dir saved")
    for split in ("test", "far"):
        run(f"evaluate saved --split {split} --save --sampler local --trust-code")
    saved = json.loads(Path("saved/evaluation-far.json").read_text())
    assert (saved["average_return"], saved["training_ranges"]) == (18, {"wage": [1, 2]})
    with Path("saved/episodes-far.csv").open() as file:
        assert {(row["parameter/wage"], row["return"]) for row in csv.DictReader(file)} == {
            ("5.0", "15.0"),
            ("7.0", "21.0"),
        }

    comparison = compare(["logged", "saved"], labels=["even", "alp"])
    [benchmark] = comparison.groups
    _, by_split = score_tables(comparison, benchmark)
    assert by_split.header == ["Method", "train", "validation", "test", "far"]
    assert [row[-1] for row in by_split.rows] == ["18.0 (n=1) †", "18.0 (n=1)"]
    assert by_split.rows[0][-2] == "-"
    [panel] = task_plots.by_parameter(comparison)[benchmark]
    [[(values, scores)]] = panel.series.values()
    assert panel.shaded == (1, 2) and len(values) == 42 and scores == pytest.approx(3 * values)
    [panel] = task_plots.drawn(comparison)[benchmark]
    assert all(1 <= np.min(own[1:]) < np.max(own[1:]) <= 2 for own in panel.series.values())
    assert list(panel.series) == ["even", "alp"]

    for kind in ("tasks", "parameters"):
        run(f"plot logged saved --kind {kind} --parameter WAGE --output {kind}.svg")
        assert "wage" in Path(f"{kind}.svg").read_text()
    assert plots.learning(comparison, PlotConfig())[benchmark][-1].title.endswith(": far tasks")
    capsys.readouterr()
    sweep = train.replace("train", "sweep", 1)
    for words, message in {
        "plot saved --kind parameters --parameter wag": "did you mean 'wage'",
        "plot logged --kind parameters": "evaluate RUN --save",
        "plot logged --parameter wage": "applies only to",
        f"{train} --split near --log-dir never": "has no split 'near'",
        f"{sweep} --evaluate far near --log-dir never": "has no split 'near'",
    }.items():
        assert main(words.split()) == 2 and message in capsys.readouterr().err
    assert not Path("never").exists()


@pytest.mark.slow
def test_families_shares_are_of_each_spans_training_episodes(tmp_path):
    folder = write_run(tmp_path, 0, {"a": 1})
    log = {"Epoch": [0, 1], "TotalEnvSteps": [100, 200], "Time/Total": [1, 2]}
    log |= {"Average/AverageReturn": [0, 0], "Average/NumEpisodes": [4, 4]}
    log |= {"a/NumEpisodes": [1, 4], "b/NumEpisodes": [3, ""]}
    log |= {"MetaFar/Average/NumEpisodes": [9, 9], "MetaFar/c/NumEpisodes": [9, 9]}
    write_log(tmp_path / "progress.csv", log)
    [[panel]] = task_plots.drawn(compare([folder])).values()
    [(families, edges, shares)] = panel.series.values()
    assert (families, edges.tolist()) == (["a", "b"], [0, 100, 200])
    assert shares.tolist() == [[0.25, 1], [0.75, 0]]
    assert b"of episodes" in drawing.render(list(panel.series), [[panel]], "svg")


def test_bins_by_hand():
    values, scores = np.array([0, 1, 2, 9, 12.0]), np.array([1, 2, 6, 0, 4.0])
    assert np.array(task_plots.binned(values, scores, 3)).tolist() == [[1, 10.5], [3, 2]]
    assert task_plots.binned(values, scores, 5)[1].tolist() == scores.tolist()
