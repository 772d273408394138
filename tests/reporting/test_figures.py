"""What a paper needs of a figure: short names, steady colours, possible bands and fair pools."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.axes import Axes

from metarl import InputError
from metarl.cli.report import compare
from metarl.registry import ALGORITHMS
from metarl.reporting import drawing, plots, tables
from metarl.reporting.colours import styles
from metarl.reporting.config import PlotConfig
from tests.reporting.runs import means, write_run


def variants(folder, *settings):
    return [write_run(folder / str(n), n, {"x": 0.5}, **own) for n, own in enumerate(settings)]


def test_an_ablation_is_named_by_what_it_changes(tmp_path):
    usual = {"task_heads": False, "trunk": "mlp", "learning_rate": 0.1}
    changes = [{}, {"task_heads": True}, {"trunk": "paco", "trunk_sets": 5}, {"learning_rate": 0.2}]
    comparison = compare(variants(tmp_path, *(usual | own for own in changes)))
    names = ["rl2", "rl2 task_heads", "rl2 trunk=paco", "rl2 learning_rate=0.2"]
    assert comparison.methods == names
    assert "rl2 trunk=paco has trunk_sets=5." in tables.score_tables(comparison, "ml10")[0].notes


def test_long_names_give_way_to_numbers_that_the_table_explains(tmp_path):
    comparison = compare(variants(tmp_path, {"core": "a" * 40}, {"core": "b" * 40}))
    assert comparison.methods == ["rl2 #1", "rl2 #2"]
    assert f"rl2 #2 has core={'b' * 40}." in tables.score_tables(comparison, "ml10")[0].notes


def test_labels_name_the_methods_or_else_the_arguments(tmp_path):
    runs = variants(tmp_path, {}, {"core": "lstm"}, {})

    def seeds(arguments, labels):
        methods = compare(arguments, labels=labels).groups["ml10"]
        return {method: [run.seed for run in own] for method, own in methods.items()}

    assert seeds([str(tmp_path)], "AB") == seeds(runs, "ABA") == {"A": [0, 2], "B": [1]}
    assert seeds(runs[::-1], "ABC") == {"A": [2], "B": [1], "C": [0]}
    with pytest.raises(InputError, match="in this order: rl2 core=gru, rl2 core=lstm; got 1"):
        seeds([str(tmp_path)], "A")


def test_a_method_keeps_its_colour_in_other_company():
    every = styles([*ALGORITHMS, "mine"])
    assert len({every[name].colour for name in ALGORITHMS}) == len(ALGORITHMS)
    assert all(styles(["mine", name])[name] == every[name] for name in ALGORITHMS)
    assert styles(["RL²"])["RL²"] == every["rl2"]
    assert styles(["mine", "maml"])["mine"] == styles(["sac", "ppo", "mine"])["mine"]
    many = [f"method {number}" for number in range(60)]
    assert styles(many) == styles(many[::-1]) and len(set(styles(many).values())) == 60


@pytest.mark.parametrize(("measure", "highest"), [("success", 1), ("return", 0.9)])
def test_a_band_stays_in_the_possible_range(measure, highest, monkeypatch):
    bands = []
    monkeypatch.setattr(Axes, "fill_between", lambda _, xs, *band, **style: bands.append(band))
    curves = [(np.array([1, 2]), np.array(ys)) for ys in ([0, 0.9], [0.4, 0.1])]
    drawing.render(["a"], [[plots.Panel("", "steps", measure, {"a": curves})]], "svg")
    np.testing.assert_allclose(bands, [[[0, 0], [0.2 + 0.08**0.5, highest]]])


def test_only_runs_on_the_same_tasks_are_pooled(tmp_path):
    for seed, family in enumerate("xyx"):
        write_run(tmp_path / str(seed), seed, {family: seed / 10})
    for label in ("", "rl2="):
        assert means(compare([f"{label}{tmp_path}"])) == {
            ("test", "rl2 (tasks #1)"): "10.0 ± 14.1 (n=2) †",
            ("test", "rl2 (tasks #2)"): "10.0 (n=1) †",
        }


def test_two_scripts_benchmarks_of_one_name_are_not_pooled(tmp_path):
    runs = variants(tmp_path, *[{"benchmark": {"name": "mine", "user_code": True}}] * 3)
    path = Path(runs[2], "config.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"spaces": {"other": 1}}))
    assert [len(own) for own in compare(runs).groups["mine"].values()] == [2, 1]


def test_a_run_that_logs_validation_stands_beside_one_that_logs_test(tmp_path):
    runs = variants(tmp_path, {}, {})
    log = Path(runs[1], "progress.csv")
    log.write_text(log.read_text().replace("MetaTest/", "MetaValidation/"))
    comparison = compare(runs, labels=["tested", "validated"])
    assert [*means(comparison)] == [("validation", "validated"), ("test", "tested")]
    [table] = tables.score_tables(comparison, "ml10")
    assert "Not yet scored on the test split: validated" in table.notes[-1]
    panels = plots.learning(comparison, PlotConfig())["ml10"]
    assert {panel.title: [*panel.series] for panel in panels} == {
        "ml10: validation tasks": ["validated"],
        "ml10: test tasks": ["tested"],
    }


@pytest.mark.slow
def test_a_matplotlibrc_beside_the_runs_is_ignored_and_the_users_own_is_not(tmp_path):
    write_run(tmp_path / "runs/a", 0, {"x": 0.5})
    (tmp_path / "runs/matplotlibrc").write_text("figure.facecolor: 123456\n")
    (tmp_path / "own").write_text("axes.facecolor: abcdef\n")
    command = [sys.executable, "-m", "metarl", "plot", ".", "--output=a.svg"]
    variables = os.environ | {"MATPLOTLIBRC": str(tmp_path / "own")}
    subprocess.run(command, cwd=tmp_path / "runs", env=variables, check=True)
    svg = (tmp_path / "runs/a.svg").read_text()
    assert "#abcdef" in svg and "#123456" not in svg
