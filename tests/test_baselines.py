"""The shipped weights. They are also the fixtures of a run that has only policy.pt."""

import json
from pathlib import Path

import pytest

from metarl.cli.main import main

SHIPPED = sorted(Path(__file__).parents[1].glob("data/baselines/*/policy.pt"))
# Unadapted, on one goal a family.
LEAST = {"maml-ml10": 0.3, "pearl-ml10": 0.3}


@pytest.mark.parametrize("run", [path.parent for path in SHIPPED], ids=lambda run: run.name)
def test_a_shipped_policy_still_solves_its_training_tasks(run, capsys):
    goals = "5" if "ml1-" in run.name else "1"
    light = ["--split=train", "--goals", goals, "--adaptation-episodes=0", "--episodes=1"]
    assert main(["evaluate", str(run), *light, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["success_rate"] >= LEAST.get(run.name, 0.6)
