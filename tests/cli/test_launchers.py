"""The scripts in launchers/, against the commands that they stand for."""

import ast
import functools
import json
import runpy
import sys
from pathlib import Path

import pytest

import metarl
from metarl.cli.main import main
from metarl.envs.metaworld import goals
from tests.commands import run_python

LAUNCHERS = sorted((Path(__file__).parents[2] / "launchers").glob("*.py"))
BY_NAME = {path.stem: path for path in LAUNCHERS}
# What a launcher and the command must agree on, of config.json.
SECTIONS = ("seed", "algorithm", "aids", "benchmark", "protocol", "train", "sampler")
each_launcher = pytest.mark.parametrize("name", BY_NAME)


@pytest.fixture(autouse=True, scope="module")
def goals_drawn_once():
    draw = goals._draw
    drawn = functools.cache(lambda families, seed, hidden: draw(families, seed, hidden=hidden))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            goals, "_draw", lambda families, seed, hidden: [*drawn(tuple(families), seed, hidden)]
        )
        yield


@pytest.fixture
def launch(tmp_path, monkeypatch):
    """Run a launcher in this process, in a folder of its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(metarl, "MultiprocessingSampler", metarl.LocalSampler)

    def launch(name, flags):
        monkeypatch.setattr(sys, "argv", ["launcher", *flags.split()])
        runpy.run_path(str(BY_NAME[name]), run_name="__main__")

    return launch


class Begun(Exception):
    """A run has written its config.json, and is about to train."""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "flags", "command"),
    [
        *((name, "", name.replace("_", " ")) for name in BY_NAME),
        ("rl2_ml10", "--algorithm varibad --aids none", "varibad ml10 --aids none"),
        ("pearl_ml45", "--benchmark ml10 --aids all", "pearl ml10 --aids all"),
        ("maml_ml10", "--algorithm maml-ppo --preset paper", "maml-ppo ml10 --preset paper"),
        ("ppo_mt10", "--algorithm sac --steps 9000", "sac mt10 --steps 9000"),
    ],
)
def test_a_launcher_has_the_commands_config(name, flags, command, launch, monkeypatch, capsys):
    def stop(*_, **__):
        raise Begun

    monkeypatch.setattr(metarl.LocalSampler, "start", stop)
    with pytest.raises(Begun):
        launch(name, f"{flags} --seed 3")
    launched = json.loads(Path("data/local", name, "config.json").read_text())
    capsys.readouterr()
    assert main(f"train {command} --seed 3 --dry-run".split()) == 0
    planned = json.loads(capsys.readouterr().out)
    assert {key: launched[key] for key in SECTIONS} == {key: planned[key] for key in SECTIONS}


@pytest.mark.slow
@each_launcher
def test_a_launcher_ends_with_the_score_that_evaluate_gives(name, launch, capsys):
    benchmark = "Pendulum-v1" if name == "ppo_mt10" else "navigation"
    flags = "--preset smoke --steps 1 --seed 2 --evaluation-goals 1 --device cpu --log-dir run"
    launch(name, f"--benchmark {benchmark} {flags}")
    printed = ast.literal_eval(capsys.readouterr().out.splitlines()[-1])
    split = "train" if name == "ppo_mt10" else "validation"
    assert main(f"evaluate run --split {split} --goals 1 --sampler local --json".split()) == 0
    scores = json.loads(capsys.readouterr().out)
    assert printed == {key: scores[key] for key in ("success_rate", "average_return")}


@pytest.mark.slow
def test_a_launchers_run_on_workers_can_be_evaluated(tmp_path):
    flags = ["--steps", 1, "--evaluation-goals", 0, "--log-dir", "run"]
    assert "success_rate" not in run_python(BY_NAME["rl2_ml10"], *flags, cwd=tmp_path)
    reduced = ["--goals", 1, "--adaptation-episodes", 1, "--episodes", 1, "--sampler", "local"]
    table = run_python("-m", "metarl", "evaluate", "run", *reduced, cwd=tmp_path)
    assert "shelf-place-v3" in table and "Average" in table and "reach-v3" not in table
