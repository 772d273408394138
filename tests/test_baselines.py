"""The shipped weights. They are also the fixtures of a run that has only policy.pt."""

import json
from pathlib import Path

import pytest

from metarl.cli.main import main

BASELINES = Path(__file__).parents[1] / "data/baselines"
# A whole trial's return, on 200 tasks.
LEAST_RETURNS = {
    "rl2-tabular-mdp": 148,
    "rl2-gridworld": 33,
    "varibad-gridworld": 33,
    "rl2-dark-room": 250,
    "rl2-t-maze-core-transformer": 0.9,
    "rl2-t-maze": -0.05,  # it only walks the corridor
}
SHIPPED = [p for p in sorted(BASELINES.glob("*/policy.pt")) if p.parent.name not in LEAST_RETURNS]
# On so few goals, well under each one's score.
LEAST = {
    "maml-ml10": 0.3,
    "pearl-ml10": 0.4,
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
    light = ["--split=train", "--goals", goals, "--adaptation-episodes", adapting, "--episodes=1"]
    assert main(["evaluate", str(run), *light, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["success_rate"] >= least


@pytest.mark.slow
@pytest.mark.parametrize("name", LEAST_RETURNS)
def test_a_shipped_policy_still_earns_its_return(name, capsys):
    assert main(["evaluate", name, "--goals=200", "--sampler=local", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["average_return"] >= LEAST_RETURNS[name]
