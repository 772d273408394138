"""What a run's benchmark and policy keep when it is scored, repeated or fine-tuned with changes."""

import json
import sys
from pathlib import Path

import pytest

from metarl.cli.main import main
from metarl.runs.loading import open_run

pytestmark = pytest.mark.slow

SMALL = "--preset smoke --sampler local --shards 1 --threads 1 --steps 1 --evaluation-goals 0"
ENVS = """
import gymnasium
from gymnasium.wrappers import TransformReward

LIMIT = 6

def doubled(env):
    return TransformReward(env, lambda reward: 2 * reward)

def shifted(env):
    return TransformReward(env, lambda reward: reward + 1)

def limited(g=10.0):
    return gymnasium.make("Pendulum-v1", g=g, max_episode_steps=LIMIT)
"""


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("kept.py").write_text(ENVS)

    def run(words):
        capsys.readouterr()
        assert main([*words.split(), "--trust-code"]) == 0, capsys.readouterr().err
        return capsys.readouterr().out

    yield run
    sys.modules.pop("kept", None)


def planned(command, words):
    return json.loads(command(f"train {words} --shards 1 --dry-run"))


def test_a_list_adds_to_the_runs_unless_it_begins_with_none(command):
    own = "--env-keywords g=2.0 max_episode_steps=5 --wrappers kept:doubled"
    command(f"train ppo Pendulum-v1 {own} {SMALL} --log-dir run")

    def score(flags=""):
        return json.loads(command(f"evaluate run {flags} --sampler local --json"))["average_return"]

    usual = score()
    assert score("--env-keywords max_episode_steps=5") == usual
    assert score("--wrappers kept:shifted") == pytest.approx(usual + 5)
    assert score("--wrappers none kept:shifted") == pytest.approx(usual / 2 + 5)
    assert score("--wrappers") == pytest.approx(usual / 2)

    Path("flags.yaml").write_text(
        "{algorithm: ppo, benchmark: Pendulum-v1, wrappers: [kept:doubled],"
        " env_keywords: {g: 2.0, max_episode_steps: 5}}"
    )
    for source in ("--init-from run", "--config run/config.json", "--config flags.yaml"):
        benchmark = planned(command, f"{source} --env-keywords g=3 --wrappers kept:shifted")
        assert benchmark["benchmark"]["env_keywords"] == ["g=3", "max_episode_steps=5"]
        assert benchmark["benchmark"]["wrappers"] == ["kept:doubled", "kept:shifted"]

    # What a child dropped doesn't come back when it is repeated.
    command(f"train --init-from run --env-keywords none max_episode_steps=4 {SMALL} --log-dir b")
    again = planned(command, "--config b/config.json")["benchmark"]
    assert again["env_keywords"] == ["max_episode_steps=4"]

    other = planned(command, "ppo kept:limited --init-from run")["benchmark"]
    assert (other["wrappers"], other["env_keywords"]) == (["kept:doubled"], [])


def test_one_task_weight_keeps_the_others(command):
    families = "ppo metaworld --train-families reach-v3 push-v3"
    config = planned(command, f"{families} --task-weights reach-v3=2 push-v3=3 {SMALL}")
    Path("config.json").write_text(json.dumps(config))
    changed = planned(command, "--config config.json --task-weights push-v3=5")
    assert changed["benchmark"]["task_weights"] == ["reach-v3=2", "push-v3=5"]


def test_another_benchmark_keeps_the_options_that_the_parent_chose(command):
    command(f"train rl2 ml1:reach-v3 --reward-version v1 --episode-length 2 {SMALL} --log-dir run")
    child = planned(command, "rl2 ml1:push-v3 --init-from run")
    assert child["benchmark"]["reward_version"] == "v1"


def test_the_horizon_of_a_run_outlasts_its_environments(command, monkeypatch):
    command(f"train ppo kept:limited {SMALL} --log-dir run")
    monkeypatch.setattr(sys.modules["kept"], "LIMIT", 9)

    def horizon(flags):
        return planned(command, f"--init-from run {flags}")["spaces"]["reading"]["horizon"]

    assert (horizon(""), horizon("--env-keywords g=2"), horizon("--horizon 9")) == (6, 6, 9)
    changed = open_run(Path("run"), trust_code=True, env_keywords=["g=2"])
    assert changed.benchmark.spec.max_episode_length == 6


def test_a_child_has_its_parents_discount_for_each_simulated_step(command):
    own = "--action-repeat 2 --discount 0.81 --gae-lambda 0.25 --inner-steps 2"
    command(f"train maml navigation --horizon 4 {own} {SMALL} --log-dir run")

    def kept(flags):
        child = planned(command, f"--init-from run {flags}")
        names = ("discount", "gae_lambda", "inner_steps")
        return child["aids"]["action_repeat"], *(child["algorithm"][name] for name in names)

    assert kept("") == (2, 0.81, 0.25, 2)
    assert kept("--aids none") == (1, 0.9, 0.5, 2)
    assert kept("--discount 0.5") == (2, 0.5, 0.25, 2)


def test_a_transformer_keeps_the_context_that_its_parent_derived(command):
    own = "--core transformer --horizon 4 --episodes-per-trial 3"
    command(f"train rl2 navigation {own} {SMALL} --log-dir run")
    assert planned(command, "--init-from run --horizon 20")["algorithm"]["core_context"] == 12


def test_help_shows_what_the_command_would_use(command, capsys):
    config = planned(command, "rl2 ml10")
    with pytest.raises(SystemExit):
        main(["train", "rl2", "ml10", "--help"])
    entries = " ".join(capsys.readouterr().out.split()).split(" --")
    for name, section in (("steps", "train"), ("action_repeat", "aids"), ("success_bonus", "aids")):
        [entry] = [each for each in entries if each.startswith(name.replace("_", "-") + " N ")]
        assert f"(default: {config[section][name]})" in entry
    assert config["preset"] == "default" and config["aids"]["action_repeat"] == 2
