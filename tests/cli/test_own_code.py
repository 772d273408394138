"""MODULE:NAME, through the installed command, from a folder that isn't on the search path."""

import json
import shutil
import sys

import pytest

from metarl.cli.main import main
from tests.commands import run_metarl

MINE = """
import dowel
import gymnasium
import numpy as np
import metarl


class Side(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, side=1.0):
        self.side = side

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), self.side, False, False, {}


class Sides(Side):
    def sample_tasks(self, count):
        return np.random.uniform(2, 3, count)

    def set_task(self, side):
        self.side = side


gymnasium.register("Side-v0", Side, max_episode_steps=3)


def sides(seed):
    train = [{"side": side} for side in (1.0, 2.0, 3.0)]
    return metarl.gymnasium_benchmark(Side, train=train, test=[{"side": 9.0}], horizon=2, seed=seed)


class Rising(metarl.TaskSampler):
    def __init__(self, source, seed):
        super().__init__(source.families, seed=seed)
        self.tasks, self.level = sorted(source.sample(3), key=lambda task: task.id), 0

    def sample(self, n_tasks, with_replacement=False):
        return [self.tasks[self.level % 3]] * n_tasks

    def update(self, results):
        self.level += len(results)

    def state_dict(self):
        return {"level": self.level}

    def load_state_dict(self, state):
        self.level = state["level"]


def text(log_dir):
    return dowel.TextOutput(f"{log_dir}/mine.txt")
"""
SMOKE = ["--preset", "smoke", "--threads", 1]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(MINE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield tmp_path
    sys.modules.pop("mine", None)


@pytest.mark.slow
def test_own_benchmark_and_sampler_train_on_workers_and_resume(folder, read_progress, capsys):
    words = ["train", "rl2", "mine:sides", "--task-sampler", "mine:Rising", *SMOKE, "--steps", 32]
    words += ["--workers", 1, "--shards", 2, "--dowel-output", "mine:text"]
    assert run_metarl(*words, "--log-dir", "run", cwd=folder).endswith("run --trust-code\n")
    assert "Average/AverageReturn" in (folder / "run/mine.txt").read_text()
    for command in ("resume run", "evaluate run", "train --config run/config.json"):
        assert main(command.split()) == 2
        assert "imports mine:Rising and mine:sides" in capsys.readouterr().err
    assert "mine" not in sys.modules

    run_metarl("resume", "run", "--steps", 64, "--workers", 1, "--trust-code", cwd=folder)
    rows = read_progress(folder / "run")
    assert [row["Average/AverageReturn"] for row in rows] == ["2.0", "4.0", "6.0", "2.0"]
    assert len({row["MetaTrain/Average/AverageReturn"] for row in rows} - {""}) == 1

    elsewhere = shutil.copytree(folder / "run", folder / "elsewhere/run").parent
    error = run_metarl("evaluate", "run", "--trust-code", cwd=elsewhere, status=2)
    assert "no module mine in the current folder" in error


@pytest.mark.parametrize(
    ("words", "split", "low", "high"),
    [
        ("ppo mine:Side-v0", "train", 3, 3),
        ("ppo mine.py:Side --horizon 5", "train", 5, 5),
        ("rl2 mine:Sides --horizon 2", "test", 4, 6),
    ],
)
def test_an_environment_is_a_benchmark(folder, capsys, words, split, low, high):
    assert main(["train", *words.split(), *map(str, SMOKE), "--shards=1", "--log-dir=run"]) == 0
    capsys.readouterr()
    assert main(["evaluate", "run", "--trust-code", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["protocol"]["split"] == split and low <= result["average_return"] <= high


def test_a_sampler_cannot_bring_in_other_families(folder, capsys):
    (folder / "leak.py").write_text(
        "import metarl\ntest = metarl.make_benchmark('navigation').test"
    )
    assert main(["train", "rl2", "bandit", "--task-sampler", "leak:test", "--shards", "1"]) == 2
    assert "'navigation', which is not among the benchmark's training" in capsys.readouterr().err


@pytest.mark.slow
def test_a_built_in_sampler_needs_no_trust(folder, read_progress):
    words = "train rl2 metaworld --train-families reach-v3 push-v3 --task-weights push-v3=0"
    flags = "--steps 1 --trials 2 --shards 1 --evaluation-goals 0 --log-dir run"
    assert main([*words.split(), *map(str, SMOKE), *flags.split()]) == 0
    assert main(["resume", "run", "--steps", "2001"]) == 0
    rows = read_progress(folder / "run")
    assert [row["reach-v3/NumEpisodes"] for row in rows] == ["4", "4"]
