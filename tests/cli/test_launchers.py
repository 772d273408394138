import dataclasses
import functools
import runpy
import sys
from pathlib import Path

import pytest

import metarl
from metarl.cli import train
from metarl.cli.main import main
from metarl.envs.metaworld import goals
from tests.commands import run_python

pytestmark = pytest.mark.slow

LAUNCHERS = Path(__file__).parents[2] / "launchers"
RECIPES = [
    (name, suite)
    for names, suites in (
        (("rl2", "rl2-trpo", "scout", "varibad", "maml", "maml-ppo", "pearl"), ("ml10", "ml45")),
        (("ppo", "trpo", "sac"), ("mt10", "mt50")),
        (("scout",), ("ml25",)),
        (("ppo",), ("mt25",)),
    )
    for name in names
    for suite in suites
]
OTHERS = {
    "pets_pendulum_dynamics.py": "pets pendulum-dynamics",
    "ppo_simple_spread.py": "ppo mpe2.simple_spread_v4:parallel_env --team shared",
}
SHORT_EPOCH = {"trials": 2, "slot_steps": 10, "collections": 2, "updates": 2, "warmup_steps": 0}


@pytest.fixture(autouse=True, scope="module")
def goals_drawn_once():
    draw = goals._draw
    drawn = functools.cache(lambda families, seed, hidden: draw(families, seed, hidden=hidden))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            goals, "_draw", lambda families, seed, hidden: [*drawn(tuple(families), seed, hidden)]
        )
        yield


def test_every_launcher_is_covered():
    assert len(RECIPES) + len(OTHERS) == len(list(LAUNCHERS.glob("*.py")))


@pytest.mark.parametrize("launcher", OTHERS)
def test_a_launcher_beyond_metaworld_has_the_commands_recipe(launcher, tmp_path, monkeypatch):
    recipes = []

    def record(self, algorithm, sampler, config, facts, notes):
        recipes.append((algorithm.name, algorithm.benchmark._recipe, algorithm.config, config))

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(metarl.Trainer, "_train", record)
    monkeypatch.setattr(metarl, "MultiprocessingSampler", metarl.LocalSampler)
    monkeypatch.setattr(sys, "argv", ["launcher", "--seed", "3"])
    runpy.run_path(str(LAUNCHERS / launcher), run_name="__main__")
    flags = "--seed 3 --snapshot-mode none --sampler local"
    assert main(f"train {OTHERS[launcher]} {flags}".split()) == 0
    assert recipes[0] == recipes[1]


@pytest.mark.parametrize(("name", "suite"), RECIPES)
def test_a_launcher_trains_the_commands_recipe(name, suite, tmp_path, monkeypatch, read_progress):
    recipes, really_train = [], metarl.Trainer._train

    def record(self, algorithm, sampler, config, facts, notes):
        recipes.append((algorithm.name, algorithm.benchmark._recipe, algorithm.config, config))
        # A short epoch, and not again on the large suite: the recipes differ only in their sizes.
        if len(recipes) == 1 and suite.endswith("10"):
            short = dataclasses.replace(algorithm.config, **algorithm.config.among(SHORT_EPOCH))
            once = metarl.TrainConfig(steps=1, evaluation_goals=0, threads=1)
            really_train(self, type(algorithm)(algorithm.benchmark, short), sampler, once, {}, [])

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(metarl.Trainer, "_train", record)
    monkeypatch.setattr(metarl, "MultiprocessingSampler", metarl.LocalSampler)
    monkeypatch.setattr(train, "make_sampler", lambda config, may_fork: metarl.LocalSampler())
    monkeypatch.setattr(sys, "argv", ["launcher", "--seed", "3", "--log-dir", "run"])
    runpy.run_path(str(LAUNCHERS / f"{name.replace('-', '_')}_{suite}.py"), run_name="__main__")
    assert main(["train", name, suite, "--seed", "3", "--snapshot-mode", "none"]) == 0
    assert recipes[0] == recipes[1]
    if suite.endswith("10"):
        [row] = read_progress(tmp_path / "run")
        assert any(column.startswith("Learner/") for column in row)


def test_a_launchers_run_can_be_evaluated(tmp_path):
    flags = ["--steps", 1, "--evaluation-goals", 0, "--log-dir", "run"]
    run_python(LAUNCHERS / "rl2_ml10.py", *flags, cwd=tmp_path)
    light = ["--goals", 1, "--adaptation-episodes", 1, "--episodes", 1, "--sampler", "local"]
    table = run_python("-m", "metarl", "evaluate", "run", *light, cwd=tmp_path)
    assert "shelf-place-v3" in table and "Average" in table and "reach-v3" not in table
