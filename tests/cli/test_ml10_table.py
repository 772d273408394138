"""The sweep that compares the methods on ML10."""

import json
from pathlib import Path

import pytest

from metarl.cli import sweep
from metarl.cli.main import main
from metarl.training.sweep import Job

FILE = Path(__file__).parents[2] / "launchers/ml10_table.yaml"
OWN = "import metarl\n\nclass MyMethod(metarl.RL2):\n    name = 'mine'\n"


@pytest.mark.slow
def test_one_more_line_adds_a_method_at_the_same_budget(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("my_module.py").write_text(OWN)
    Path("table.yaml").write_text(FILE.read_text().replace("# - my_module", "- my_module"))
    jobs = []
    monkeypatch.setattr(sweep, "run_jobs", lambda planned, at_once: jobs.extend(planned))
    assert main(["sweep", "--config", "table.yaml"]) == 0
    assert len({job.directory for job in jobs}) == 5 * 2 * 3
    assert {(job.flags["steps"], job.splits, job.goals) for job in jobs} == {
        (2_000_000, ("train", "validation"), 3)
    }


@pytest.mark.parametrize(("asked", "again"), [(2, False), (3, False), (4, True), (None, True)])
def test_a_run_is_scored_again_only_for_more_goals(asked, again, tmp_path, monkeypatch):
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / "evaluation-test.json").write_text(json.dumps({"protocol": {"goals": 3}}))
    monkeypatch.setattr("metarl.training.sweep.read_config", lambda _: {"protocol": {"goals": 40}})
    monkeypatch.setattr(Job, "is_trained", lambda job: True)
    commands = list(Job(tmp_path, {}, ["test"], trusted=False, goals=asked).commands())
    assert len(commands) == again
    assert all((f"--goals={asked}" in words) == bool(asked) for words in commands)


def test_a_split_with_fewer_goals_than_asked_is_scored_once(tmp_path, monkeypatch):
    whole = {"protocol": {"goals": 3, "all_goals": 3}}
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / "evaluation-test.json").write_text(json.dumps(whole))
    monkeypatch.setattr(Job, "is_trained", lambda job: True)
    assert list(Job(tmp_path, {}, ["test"], trusted=False, goals=10).commands()) == []
