"""The controls, gradient steps and marks of saved evaluations, in tables and plots."""

import csv
import json
from pathlib import Path

import pytest

from metarl.cli.main import main
from metarl.cli.report import compare
from metarl.reporting import csv_rows, plots, tables
from metarl.reporting.config import PlotConfig
from tests.reporting.runs import dicts, means, write_run

OVERLAP = {"families": ["x"], "tasks": 3, "of": 40}


def figures(rate):
    own = {"success_rate": rate, "average_return": 10 * rate}
    return own | {"success_interval": [rate - 0.1, rate + 0.1], "per_task": {"x": own}}


def evaluated(folder, seed, score, replay=None, new_goal=None, settings=None, **more):
    """A run that scores 0.1 before adapting, and 0.2 on a new goal."""
    run = write_run(folder, seed, {"x": 0.0}, **settings or {})
    protocol = json.loads(Path(run, "config.json").read_text())["protocol"]
    protocol |= {"steps": 200, "adaptation_episodes": 2, "whole_trial": False}
    saved = figures(score) | {"before_adaptation": figures(0.1), "gain": figures(score - 0.1)}
    curve = [{"success_rate": 0.1, "average_return": 1}] * 2
    saved |= {"protocol": protocol, "adaptation_curve": curve}
    if replay:
        differences = {"gain": figures(replay - 0.1), "agent_lead": figures(score - replay)}
        saved["replay_control"] = figures(replay) | differences
    if new_goal:
        paired = {"before_adaptation": figures(0.2), "gain": figures(new_goal - 0.2)}
        saved["new_goal"] = figures(new_goal) | paired
    Path(run, "evaluation-test.json").write_text(json.dumps(saved | more))
    return run


def test_the_controls_by_hand(tmp_path):
    evaluated(tmp_path / "a", 0, 0.5, replay=0.6, new_goal=0.2)
    evaluated(tmp_path / "b", 1, 0.7, replay=0.8, new_goal=0.4)
    evaluated(tmp_path / "without", 2, 0.0)
    comparison = compare([str(tmp_path)])
    [table] = tables.control_tables(comparison, "ml10")
    assert [row[2:] for row in table.rows] == [
        ["official", "10.0 ± 0.0", "60.0 ± 14.1 (n=2)", "+50.0 ± 14.1", "-"],
        ["replay", "10.0 ± 0.0", "70.0 ± 14.1 (n=2)", "+60.0 ± 14.1", "-10.0 ± 0.0"],
        ["new goal", "20.0 ± 0.0", "30.0 ± 14.1 (n=2)", "+10.0 ± 14.1", "-"],
    ]
    [row], [family] = (dicts(f(comparison)) for f in (csv_rows.score_rows, csv_rows.family_rows))
    keys = "mean", "runs", "control_runs", "replay_control", "new_goal", "new_goal_std"
    for each in (row, family):
        assert [each[key] for key in keys] == pytest.approx([0.4, 3, 2, 0.7, 0.3, 0.02**0.5])
    assert (row["new_goal_gain"], row["agent_lead"]) == pytest.approx((0.1, -0.1))
    curves, controls = plots.adaptation(comparison)["ml10"]
    assert (curves.x, curves.stepped) == ("episode", {})
    assert controls.series["rl2"] == [
        {"official": (0.1, [0.5, 0.7]), "replay": (0.1, [0.6, 0.8]), "new goal": (0.2, [0.2, 0.4])}
    ]


def test_the_summary_has_a_row_a_method(tmp_path):
    evaluated(tmp_path / "a", 0, 0.5, replay=0.6, new_goal=0.2)
    evaluated(tmp_path / "b", 1, 0.7, replay=0.8, new_goal=0.4)
    for run, rate in (("a", 0.8), ("b", 1.0)):
        saved = json.loads((tmp_path / run / "evaluation-test.json").read_text()) | figures(rate)
        (tmp_path / run / "evaluation-train.json").write_text(json.dumps(saved))
    [table] = tables.summary_tables(compare([str(tmp_path)]), "ml10")
    assert table.rows == [
        ["rl2", "2", "90.0 ± 14.1", "10.0 ± 0.0", "60.0 ± 14.1", "70.0 ± 14.1", "+10.0 ± 14.1"]
    ]
    assert not tables.summary_tables(compare([evaluated(tmp_path / "c", 0, 0.5)]), "ml10")


def test_a_lone_seed_shows_its_interval_and_no_control_that_it_lacks(tmp_path):
    comparison = compare([evaluated(tmp_path / "a", 0, 0.5, replay=0.6)])
    [table] = tables.control_tables(comparison, "ml10")
    assert [(row[2], row[4]) for row in table.rows] == [
        ("official", "50.0 [40.0, 60.0] (n=1)"),
        ("replay", "60.0 [50.0, 70.0] (n=1)"),
    ]
    assert not tables.control_tables(compare([evaluated(tmp_path / "b", 0, 0.5)]), "ml10")


@pytest.mark.parametrize("complete", [False, True])
def test_mamls_curve_goes_past_its_gradient_step(tmp_path, complete):
    curve = [
        {"success_rate": rate, "average_return": 1, "gradient_steps": steps}
        for rate, steps in ((0.1, 0), (0.1, 0), (0.4, 1))
    ]
    more = {"adaptation_curve": curve} if complete else {}
    run = evaluated(tmp_path, 0, 0.5, settings={"name": "maml", "inner_learning_rate": 1}, **more)
    [panel] = plots.adaptation(compare([run]))["ml10"]
    [(episodes, rates)] = panel.series["maml"]
    assert ([*episodes], [*rates]) == ([1, 2, 3], [0.1, 0.1, 0.4 if complete else 0.5])
    assert panel.stepped == {"maml": [3]}


def test_an_overlap_marks_a_score_from_the_log_too(tmp_path):
    path = Path(write_run(tmp_path, 0, {"x": 0.5}), "config.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"overlap": {"test": OVERLAP}}))
    comparison = compare([str(tmp_path)])
    assert means(comparison) == {("test", "rl2"): "50.0 (n=1) †‡"}
    assert plots.learning(comparison, PlotConfig())["ml10"][0].marked == {"‡": ["rl2"]}


@pytest.mark.slow
def test_every_format_has_the_controls_the_marks_and_the_warnings(tmp_path):
    runs = [
        evaluated(tmp_path / "a", 0, 0.5, 0.63, 0.27, overlap=OVERLAP, cut_by_guessed_horizon=7),
        write_run(tmp_path / "b", 0, {"x": 0.1}, aids={"offsets": True}),
    ]
    log = tmp_path / "b/progress.csv"
    log.write_text(log.read_text().replace(",200,", ",900,"))
    assert main(["report", *runs, "--labels", "A", "B", f"--output={tmp_path / 'out'}"]) == 0
    warnings = "differ in their aids", "budget, from 200 to 900 steps", "test mixes protocols"
    md, tex, page = (
        (tmp_path / "out" / name).read_text() for name in ("table.md", "table.tex", "report.html")
    )
    for scores, controls in (
        md.split("## ")[1:],
        tex.split(r"\end{table}")[:2],
        [part.split("</figure>")[0] for part in page.split("<figure")[1:3]],
    ):
        assert all(warning in scores for warning in warnings)
        assert "A on test, the family x and 3 of 40 tasks" in scores
        assert "guessed time limit: A on test, 7" in scores
        assert "(n=1) ‡§" in scores or r"(n=1) $\ddagger$\S{}" in scores
        assert controls.index("50.0 [") < controls.index("63.0 [") < controls.index("+7.0 [")
    for name in ("table.csv", "table-families.csv", "table-pairs.csv"):
        row = next(csv.DictReader((tmp_path / "out" / name).read_text().splitlines()))
        assert "3 of 40" in row["overlap"] and row["cut_by_guessed_horizon"] == "7"
        assert all(warning in row["warnings"] for warning in warnings)
    assert main(["plot", runs[0], "--kind=adaptation", f"--output={tmp_path / 'a.svg'}"]) == 0
    svg = (tmp_path / "a.svg").read_text()
    assert all(text in svg for text in ("replay", "new goal", "‡ not wholly held out"))
