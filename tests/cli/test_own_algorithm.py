"""A user's algorithm and parts, in every command."""

import json
import shutil
import sys
import threading
from pathlib import Path

import pytest
import torch

import metarl
from metarl.cli.main import main
from tests.commands import run_metarl, run_python
from tests.toys import smoke, tiny_config, toy_for, train

OURS = '''
from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
import torch

import metarl


@dataclass(frozen=True)
class StubbornConfig(metarl.RL2Config):
    arm: int = 0
    learning_rate: float = 0.125
    mood: Literal["calm", "cross"] = "calm"
    odds: list[float] = field(default_factory=lambda: [0.5])
    notes: Path | None = None
    episodes: int = 1


class Stubborn(metarl.RL2):
    """Always pulls one arm, which stock RL2 with these weights doesn't."""

    config_type = StubbornConfig

    def build(self):
        super().build()
        self.agent.policy.actions.logits.register_forward_hook(Favour(self.config.arm))


@dataclass(frozen=True)
class Favour:
    arm: int

    def __call__(self, layer, inputs, logits):
        return logits + 50 * (torch.arange(logits.shape[-1]) == self.arm)


class Still(metarl.Agent):
    def __init__(self, spec):
        super().__init__(spec)
        self.register_buffer("action", torch.zeros(spec.action_size))

    def initial_state(self, families):
        return {}

    def act(self, memory, observations, rng):
        return np.tile(self.action.numpy(), (len(observations), 1)), {}, memory


@dataclass
class DriftConfig:
    speed: float
    backwards: bool = False


class Drift(metarl.Algorithm):
    config_type = DriftConfig

    def build(self):
        self.agent = Still(self.benchmark.spec)

    def train_epoch(self, sampler, progress):
        self.agent.action += -self.config.speed if self.config.backwards else self.config.speed
        shards = sampler.start(self.agent, self.benchmark.train.sample(2), self.rng)
        return metarl.EpochResult.of(sampler.collect(self.agent, shards)[0], {})


class Trace(metarl.Core):
    def __init__(self, inputs, size, decay=0.5):
        super().__init__()
        self.layer, self.decay = torch.nn.Linear(inputs, size), decay

    def initial_state(self, trials):
        return {"trace": torch.zeros(trials, self.layer.out_features)}

    def step(self, inputs, state):
        trace = self.decay * state["trace"] + self.layer(inputs)
        return trace, {"trace": trace}


class Momentum(torch.nn.Module):
    def __init__(self, keep=0.5):
        super().__init__()
        self.keep = keep
        self.register_buffer("scale", torch.ones(()))

    def forward(self, gradients, rng):
        self.scale *= self.keep
        return gradients.sum(0) * (self.scale > 0.01)


class Near(metarl.TaskSampler):
    def __init__(self, source, seed, reach=1.0, axes=(0, 1)):
        super().__init__(source.families, seed=seed)
        self.task, self.goal = source.sample(1)[0], [reach * (axis in axes) for axis in (0, 1)]

    def sample(self, n_tasks, with_replacement=False):
        return [metarl.Task(**vars(self.task) | {"params": self.goal})] * n_tasks


class Undecorated(metarl.RL2):
    class config_type(metarl.RL2Config):
        window: int = 8


class Clashing(metarl.RL2):
    @dataclass(frozen=True)
    class config_type(metarl.RL2Config):
        steps: int = 8


class Secretive(metarl.RL2):
    def __init__(self, benchmark, config=None, *, scale=1, **rest):
        super().__init__(benchmark, config, **rest)
'''
SMOKE = "--preset smoke --threads 1 --shards 1"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "ours.py").write_text(OURS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield tmp_path
    sys.modules.pop("ours", None)


@pytest.fixture
def command(capsys):
    def run(words, status=0):
        capsys.readouterr()
        assert main(words.split()) == status
        return capsys.readouterr()[bool(status)]

    return run


def settings(run):
    return json.loads(Path(run, "config.json").read_text())["algorithm"]


def arms_pulled(run):
    agent = metarl.load(run, trust_code=True)
    return {int(episode.actions[0]) for episode in agent.adapt(agent.task(), 12)}


@pytest.mark.slow
def test_a_subclass_takes_flags_inherits_presets_and_is_never_scored_as_its_parent(
    command, read_progress
):
    flags = "--arm 3 --mood CROSS --odds 0.25 1e-3 --notes a/b --episodes 7"
    assert "Training Stubborn on bandit" in command(
        f"train ours:Stubborn bandit {SMOKE} {flags} --log-dir run"
    )
    wanted = {"arm": 3, "mood": "cross", "odds": [0.25, 0.001], "notes": "a/b", "episodes": 7}
    assert settings("run").items() >= (wanted | {"core_size": 16, "learning_rate": 0.125}).items()
    assert arms_pulled("run") == {3}
    for words in (
        "evaluate run",
        "resume run",
        "export run",
        "train --config run/config.json",
        "train --init-from run",
    ):
        assert "imports ours:Stubborn" in command(words, status=2)

    assert "Stubborn" in command("evaluate run --trust-code --goals 5 --save")
    assert "| Stubborn " in command("report run")
    command("resume run --trust-code --steps 1500")
    command("train --config run/config.json --trust-code --log-dir again")
    assert read_progress(Path("again")) == read_progress(Path("run")) and settings(
        "again"
    ) == settings("run")
    command(f"train --init-from run --trust-code {SMOKE} --log-dir child")
    assert arms_pulled("child") == {3}


def test_a_subclasss_own_default_beats_the_preset_and_keeps_its_limits(command):
    recipe = metarl.preset("ours:Stubborn", metarl.make_benchmark("bandit"))
    assert (recipe.config.learning_rate, recipe.config.core_size) == (0.125, 64)
    assert "must be above 0" in command("train ours:Stubborn bandit --lr 0", status=2)


def test_an_algorithm_from_scratch_with_a_plain_dataclass_runs_from_a_file(command):
    Path("a.yaml").write_text(
        "algorithm: {name: ours:Drift, speed: 1e-2, backwards: yes}\nbenchmark: navigation"
    )
    out = command("train --config a.yaml --horizon 5 --steps 20 --shards 1 --log-dir run")
    assert out.startswith("a.yaml imports ours:Drift\n")
    command("resume run --trust-code --steps 30")
    assert metarl.load("run", trust_code=True).act([0, 0]).tolist() == pytest.approx([-0.03] * 2)


def test_help_shows_a_users_fields_and_the_chosen_parts_settings(capsys):
    with pytest.raises(SystemExit):
        main(["train", "ours:Stubborn", "--core", "ours:Trace", "--aux-loss", "goal", "--help"])
    out = capsys.readouterr().out
    assert all(
        flag in out for flag in ("--mood calm|cross", "--core-decay", "--aux-loss-goal-weight")
    )
    assert "--core-layers" not in out and "--aux-loss-reward-weight" not in out


@pytest.mark.slow
def test_parts_bring_their_own_settings_and_resume_exactly(command, read_progress):
    parts = "--core ours:Trace --core-decay 0.25 --gradient-rule ours:Momentum"
    words = f"train rl2 navigation --horizon 5 {SMOKE} {parts} --steps 160"
    command(f"{words} --log-dir whole")
    command(f"{words} --log-dir broken --minutes 1e-9")
    assert "ours:Momentum and ours:Trace" in command("resume broken", status=2)
    command("resume broken --trust-code")
    assert read_progress(Path("broken")) == read_progress(Path("whole"))
    assert settings("whole").items() >= {"core_decay": 0.25, "gradient_rule_keep": 0.5}.items()
    assert metarl.load("whole", trust_code=True)._agent.policy.core.decay == 0.25
    command("train --config whole/config.json --core gru --gradient-rule sum --log-dir plain")
    assert "core_decay" not in settings("plain")


@pytest.mark.slow
def test_a_task_sampler_takes_arguments_from_flags_and_from_yaml(command, read_progress):
    Path("a.yaml").write_text(
        "task_sampler: ours:Near\ntask-sampler-reach: 30\ntask_sampler_axes: [1]"
    )
    words = f"train rl2 navigation --horizon 1 {SMOKE} --steps 1"
    command(f"{words} --config a.yaml --log-dir a")
    command(f"{words} --task-sampler ours:Near --task-sampler-reach 30 --log-dir b")
    command("resume a --steps 9 --trust-code")
    returns = [
        [float(row["Average/AverageReturn"]) for row in read_progress(Path(run))] for run in "ab"
    ]
    assert returns == [pytest.approx([-30] * 2, abs=0.2), pytest.approx([-30 * 2**0.5], abs=0.2)]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("ours:Still bandit", "must be a subclass of metarl.Algorithm"),
        ("ours:Stuborn bandit", "did you mean Stubborn?"),
        ("ours:Stubborn bandit --arm 1.5", "arm must be a whole number"),
        ("ours:Stubborn bandit --mood sad", "unknown mood 'sad'"),
        ("ours:Stubborn tabular-mdp", "has a setting episodes, which tabular-mdp has too"),
        ("ours:Drift navigation --shards 1", "speed has no default"),
        ("ours:Drift navigation --speed 1 --discount 1", "--discount doesn't apply to ours:Drift"),
        ("ours:Drift navigation --speed 1 --shards 1 --preset paper", "no paper preset"),
        ("ours:Undecorated bandit", "needs the decorator @dataclass"),
        ("ours:Clashing bandit", "has a setting steps, which metarl train has too"),
        ("ours:Secretive bandit --shards 1", "takes the argument 'scale'"),
        ("rl2 bandit --core ours:Trace --core-decy 1", "did you mean --core-decay?"),
        ("rl2 bandit --core gru --core-layers 1", "core_layers doesn't apply to gru"),
        ("maml navigation --trunk paco", "--trunk doesn't apply to maml"),
    ],
)
def test_a_mistake_is_named(words, message, command):
    assert message in command(f"train {words}", status=2)
    assert not Path("data").exists()


@pytest.mark.slow
def test_a_sweep_and_workers_run_it_through_the_installed_command(folder):
    words = (
        "sweep ours:Stubborn bandit --grid arm=1,2 --seeds 0 --evaluate validation --preset smoke"
    )
    out = run_metarl(*words.split(), "--steps", 1, "--workers", 1, "--log-dir", "sweep", cwd=folder)
    assert "bandit: return" in out and "| validation | Stubborn arm=2 |" in out
    assert arms_pulled("sweep/ours-Stubborn-bandit_arm=2/seed-0") == {2}


@pytest.mark.slow
def test_a_scripts_own_classes_open_anywhere_without_the_script(folder, command):
    script = """
recipe = metarl.preset(Stubborn, metarl.make_benchmark("bandit"), "smoke", arm=4, core=Trace)
trainer = metarl.Trainer(metarl.ExperimentContext("run"))
algorithm = Stubborn(recipe.benchmark, recipe.config)
trainer.train(algorithm, metarl.LocalSampler(shards=1), recipe.train)
"""
    Path("ours.py").write_text(OURS + script)
    run_python("ours.py", cwd=folder)
    Path("ours.py").unlink()
    assert "stores its algorithm as Python code" in command("evaluate run", status=2)
    command("resume run --trust-code --steps 1000")
    command(f"train --init-from run --trust-code {SMOKE} --log-dir child")
    assert arms_pulled("run") == arms_pulled("child") == {4}


def test_a_releases_run_of_a_subclass_is_refused_until_it_says_where_that_is(command):
    shutil.copytree(Path(__file__).parents[1] / "release/71e16d5/rl2", "run")
    path, config = Path("run/config.json"), json.loads(Path("run/config.json").read_text())
    path.write_text(json.dumps(config | {"algorithm_subclass": "Stubborn"}))
    assert "write it as MODULE:NAME" in command("evaluate run --trust-code", status=2)
    path.write_text(json.dumps(config | {"algorithm_subclass": "ours:Stubborn"}))
    assert arms_pulled("run") == {0}


@pytest.mark.parametrize("name", ["rl2", "ppo", "trpo", "maml", "sac", "td3"])
def test_a_layer_that_a_subclass_adds_is_trained(name):
    plain = smoke(name, toy_for(name))

    class Deeper(type(plain)):
        def build(self):
            super().build()
            policy = self.agent.policy
            self.added = torch.nn.Linear(16, 16)
            (policy.head if hasattr(policy, "head") else policy.body).append(self.added)

    algorithm = Deeper(plain.benchmark, plain.config)
    before = algorithm.added.weight.clone()
    train(algorithm, 1)
    assert not algorithm.added.weight.equal(before)


def test_a_layer_that_nothing_trains_is_named(capsys):
    class Spare(metarl.RL2):
        def build(self):
            super().build()
            self.agent.spare = torch.nn.Linear(1, 1, bias=False)

    algorithm, config = (
        Spare(metarl.make_benchmark("bandit"), tiny_config()),
        metarl.TrainConfig(steps=40),
    )
    metarl.Trainer(metarl.ExperimentContext("run")).train(
        algorithm, metarl.LocalSampler(shards=1), config
    )
    assert capsys.readouterr().out.count("left the agent's spare.weight unchanged") == 1


class Renamed(metarl.RL2):
    pass


@pytest.mark.parametrize(
    ("kind", "settings", "seed", "arms", "message"),
    [
        (metarl.RL2, {"discount": 0.5}, 0, 5, "discount 0.99, and this algorithm has 0.5"),
        (metarl.RL2, {}, 1, 5, "seed 0, and this algorithm has 1"),
        (metarl.RL2, {}, 0, 4, "the benchmark's arms 5"),
        (Renamed, {}, 0, 5, 'class "built in", and this algorithm has "Renamed"'),
    ],
)
def test_restore_refuses_another_algorithm_than_the_runs_and_leaves_no_trace(
    kind, settings, seed, arms, message
):
    algorithm = metarl.RL2(metarl.make_benchmark("bandit"), tiny_config())
    trainer = metarl.Trainer(metarl.ExperimentContext("run"))
    trainer.train(
        algorithm, metarl.LocalSampler(shards=1), metarl.TrainConfig(steps=1, evaluation_goals=0)
    )
    Path("run/.lock").unlink(missing_ok=True)
    before = set(Path().rglob("*"))
    other = kind(metarl.make_benchmark("bandit", arms=arms), tiny_config(**settings), seed=seed)
    for trainer in (metarl.Trainer(), metarl.Trainer(metarl.ExperimentContext("copy"))):
        with pytest.raises(metarl.InputError, match=message):
            trainer.restore("run", algorithm=other)
        with pytest.raises(metarl.InputError, match="no snapshot of epoch 7"):
            trainer.restore("run", from_epoch=7)
    assert set(Path().rglob("*")) == before
    assert metarl.Trainer().restore("run", algorithm=algorithm) is algorithm


def test_a_class_that_cannot_be_stored_still_trains_and_resumes_from_python(read_progress, command):
    class Locked(metarl.RL2):
        lock = threading.Lock()

    def build():
        return Locked(metarl.make_benchmark("bandit"), tiny_config())

    config, trainer = metarl.TrainConfig(steps=1, evaluation_goals=0), metarl.Trainer()
    metarl.Trainer(metarl.ExperimentContext("run")).train(
        build(), metarl.LocalSampler(shards=1), config
    )
    assert "algorithm=" in command("evaluate run --trust-code", status=2)
    trainer.restore("run", algorithm=build())
    trainer.resume(steps=32)
    assert len(read_progress(Path("run"))) == 2
