"""A row an episode, from an evaluation to the report."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from metarl.cli.main import main
from metarl.evaluation.result import Evaluation
from metarl.runs.episode_rows import write_episodes
from metarl.sampling.outcomes import Outcomes
from metarl.tasks.protocol import EvaluationProtocol
from tests.reporting.runs import FIXTURE


def rows_of(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def test_the_rows_by_hand(tmp_path):
    families, tasks = np.array(["a", "b"]), np.array(["=1", "2"])
    returns, successes = np.array([[1.0, -2], [3, 4]]), np.array([[np.nan, 1], [np.nan, np.nan]])
    played = Outcomes(families, tasks, returns, successes)
    protocol = EvaluationProtocol(goals=1, adaptation_episodes=1, episodes=1)
    write_episodes(tmp_path / "a.csv", Evaluation(protocol, played, played.episodes(1), None))
    assert (tmp_path / "a.csv").read_text().split() == [
        "family,task,trial,phase,episode,return,success",
        "a,'=1,0,before,0,-2.0,1",
        "b,2,1,before,0,4.0,",
        "a,'=1,0,adaptation,0,1.0,0",
        "b,2,1,adaptation,0,3.0,",
        "a,'=1,0,scored,0,-2.0,1",
        "b,2,1,scored,0,4.0,",
    ]


@pytest.mark.slow
def test_the_reports_episodes_add_up_to_its_score(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(FIXTURE, "run")
    flags = "--goals 3 --sampler local --save --save-episodes own.csv --json"
    assert main(["evaluate", "run", *flags.split()]) == 0
    score = json.loads(capsys.readouterr().out)["average_return"]
    assert main(["report", "run"]) == 0
    own, rows = rows_of("own.csv"), rows_of("report/table-episodes.csv")
    assert [{name: row[name] for name in own[0]} for row in rows] == own
    assert {(row["method"], row["split"], row["light"]) for row in rows} == {
        ("rl2", "test", "True")
    }
    # A bandit's score is the sum over a trial.
    assert sum(float(r["return"]) for r in rows if r["phase"] == "scored") / 3 == pytest.approx(
        score
    )

    Path("run/episodes-test.csv").write_text("family\nx\n")
    assert main(["report", "run"]) == 2 and "is damaged" in capsys.readouterr().err
    assert rows_of("report/table-episodes.csv") == rows
