"""The runs in data/baselines: their weights, their entries in runs.toml, and their tables."""

import importlib
import json
import re

import pytest

import metarl
from benchmarks.commands import ROOT
from benchmarks.results import comparison, fixed_goals, runs
from benchmarks.results.runs import BASELINES, RUNS, WORKSPACE
from benchmarks.results.score_tables import TABLES, build
from benchmarks.speed.__main__ import TABLES as SPEED_TABLES
from benchmarks.tables import pages, place_of
from metarl.cli.main import main

# A whole trial's return, on 200 tasks.
LEAST_RETURNS = {
    "rl2-tabular-mdp": 148,
    "rl2-gridworld": 33,
    "varibad-gridworld": 33,
    "rl2-dark-room": 250,
    "ad-dark-room": 170,
    "rl2-t-maze-core-transformer": 0.9,
    "rl2-t-maze": -0.05,  # it only walks the corridor
}
SHIPPED = [p for p in sorted(BASELINES.glob("*/policy.pt")) if p.parent.name not in LEAST_RETURNS]
# On so few goals, well under each one's score.
LEAST = {
    "maml-ml10": 0.3,
    "maml-ml45": 0.35,
    "pearl-ml10": 0.4,
    "pearl-ml45": 0.45,
    "rl2-ml45": 0.45,
    "ppo-mt50": 0.88,
    "scout-ml45": 0.75,
}


@pytest.mark.slow
@pytest.mark.parametrize("run", [path.parent for path in SHIPPED], ids=lambda run: run.name)
def test_a_shipped_policy_still_solves_its_training_tasks(run, capsys):
    one_family = "-ml1-" in run.name
    # There, enough to tell a policy that finds the goal from one that goes to the usual place.
    goals, least = ("10", 0.9) if one_family else ("1", LEAST.get(run.name, 0.6))
    adapting = "5" if run.name.startswith("pearl") else "0"
    reduced = ["--split=train", "--goals", goals, "--adaptation-episodes", adapting, "--episodes=1"]
    assert main(["evaluate", str(run), *reduced, "--no-controls", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["success_rate"] >= least


@pytest.mark.slow
@pytest.mark.parametrize("name", LEAST_RETURNS)
def test_a_shipped_policy_still_earns_its_return(name, capsys):
    assert main(["evaluate", name, "--goals=200", "--sampler=local", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["average_return"] >= LEAST_RETURNS[name]


KEPT_TABLES = [
    name for name in TABLES if all(run.keep for run in RUNS.values() if name in run.tables)
]


def test_the_table_of_runs_lists_exactly_what_is_kept():
    kept = [run for run in RUNS.values() if run.keep]
    seeds = {run.kept_folder(seed): seed for run in kept for seed in run.seeds}
    configs = BASELINES.glob("**/config.json")
    assert seeds == {path.parent: json.loads(path.read_bytes())["seed"] for path in configs}
    with_weights = {run.kept_folder(run.seeds[0]) for run in kept if run.keep == "weights"}
    assert with_weights == {path.parent for path in BASELINES.glob("**/policy.pt")}
    assert [run.name for run in kept if not run.is_finished(WORKSPACE)] == []


@pytest.mark.slow
@pytest.mark.parametrize("name", KEPT_TABLES)
def test_the_manuals_table_is_that_of_the_kept_runs(name):
    shown = [text for page in pages() for text in place_of(name).findall(page.read_text("utf-8"))]
    assert shown == [build(name, WORKSPACE).markdown()], f"run python -m benchmarks.results {name}"


def test_the_comparison_in_the_readme_and_the_manual_is_that_of_the_kept_sweep():
    texts = (page.read_text("utf-8") for page in pages())
    shown = [each for text in texts for each in place_of("comparison").findall(text)]
    assert shown == [comparison.table().markdown()] * 2


def test_a_command_writes_each_marked_table():
    texts = (page.read_text("utf-8") for page in pages())
    marked = {name for text in texts for name in re.findall(r"(?m)^<!-- (\S+) -->$", text)}
    # docs/generate.py writes "takers", which holds no measurement.
    assert marked - {"end", "takers"} == {*TABLES, *SPEED_TABLES, "comparison", "faults", "presets"}


def test_the_manual_names_every_policy_that_the_wheel_carries():
    manual = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/**/*.md"))
    names = [path.parent.name for path in BASELINES.glob("*/policy.pt")]
    assert names and [name for name in names if f"`{name}`" not in manual] == []


def test_every_benchmark_can_be_imported():
    """mypy passes over a module that has moved."""
    for path in ROOT.glob("benchmarks/**/*.py"):
        importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))


@pytest.mark.slow
def test_a_run_is_trained_scored_and_kept_once(tmp_path, monkeypatch):
    monkeypatch.setattr(runs, "BASELINES", tmp_path / "kept")
    run = runs.Run(
        train="rl2 bandit --preset smoke --steps 1",
        name="tiny",
        tables=[],
        seeds=[4],
        keep="weights",
        scores={"evaluation-test": "--goals 7"},
    )
    assert not run.is_finished(tmp_path)
    runs.complete(run, 4, tmp_path)
    [result] = run.results(tmp_path)
    assert run.is_finished(tmp_path) and result.cpu_seconds() > 0
    assert result.evaluation("evaluation-test")["protocol"]["goals"] == 7
    assert result.config()["seed"] == 4
    assert metarl.load(result.folder).benchmark.name == "bandit"

    # Another clone has the kept files, but not the folder in which they were trained.
    runs.complete(run, 4, tmp_path / "elsewhere")
    assert not (tmp_path / "elsewhere").exists()


def test_mt10_as_garage_logged_it_trains_and_scores_on_one_goal_a_family():
    benchmark = fixed_goals.mt10(seed=0)
    trained = {(task.family, task.id) for task in benchmark.train.sample(40, with_replacement=True)}
    scored = benchmark.train.evaluation_tasks(benchmark.protocol.goals, seed=1)
    assert trained == {(task.family, task.id) for task in scored}
    assert len(trained) == len(benchmark.train.families) == 10
