import json
import shutil

import pytest
import torch

import metarl
from metarl.cli.main import main
from metarl.registry import algorithm_class
from metarl.training.fine_tuning import open_parent, start_from
from tests.nets.test_trunks import QUICK, opposite_targets
from tests.toys import Target, families_of, score, smoke

FROZEN = "--lr 1e-12 --steps 1 --threads 1 --shards 1 --evaluation-goals 0"


def run(directory, algorithm, steps, **more):
    config = metarl.TrainConfig(steps=steps, threads=1, evaluation_goals=0)
    trainer = metarl.Trainer(metarl.ExperimentContext(directory))
    trainer.train(algorithm, metarl.LocalSampler(shards=1), config, **more)
    return metarl.load(directory, trust_code=True)


def child_of(parent, name, benchmark, **settings):
    recipe = metarl.preset(name, benchmark, "smoke", init_from=parent, **settings)
    algorithm = algorithm_class(name)(recipe.benchmark, recipe.config, seed=5)
    return algorithm, start_from(algorithm, open_parent(parent))


@pytest.mark.slow
def test_a_shipped_policy_is_fine_tuned_by_name_with_its_architecture_and_normaliser(
    tmp_path, monkeypatch, read_progress
):
    monkeypatch.chdir(tmp_path)
    words = f"train --init-from rl2-ml1-reach-v3 --preset smoke --seed 1 {FROZEN} --log-dir run"
    assert main(words.split()) == 0
    parent, child = (metarl.load(each)._agent for each in ("rl2-ml1-reach-v3", "run"))
    torch.testing.assert_close(child.policy.state_dict(), parent.policy.state_dict())
    assert child.normaliser.count > parent.normaliser.count > 100_000
    [row] = read_progress(tmp_path / "run")
    assert float(row["Average/SuccessRate"]) > 0.7

    config = json.loads((tmp_path / "run/config.json").read_text())
    assert config["parent"]["run"] == "rl2-ml1-reach-v3" and config["parent"]["steps"] > 100_000
    # Its parent's goals, or it would train on that one's test goals.
    assert (config["seed"], config["benchmark"]["seed"], config["algorithm"]["trials"]) == (1, 0, 4)
    assert main(["train", "--config", "run/config.json", "--log-dir", "again"]) == 0
    shutil.rmtree("run/snapshots")  # as if it were killed in its first epoch
    assert main(["resume", "run"]) == 0
    assert read_progress(tmp_path / "again") == read_progress(tmp_path / "run") == [row]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["rl2", "maml", "pearl", "ppo", "sac", "td3"])
def test_the_child_starts_with_the_parents_agent_and_learner(name, tmp_path):
    first = smoke(name, metarl.make_benchmark("navigation", horizon=5), activation="tanh")
    parent = run(tmp_path, first, 40)
    child, note = child_of(
        parent, name, metarl.make_benchmark("navigation", horizon=5, goal_range=2)
    )
    assert note.endswith("and critics") and child.config.activation == "tanh"
    for part in ("agent", "learner"):
        torch.testing.assert_close(
            child.state_dict()[part], first.state_dict()[part], rtol=0, atol=0
        )


def test_with_new_critics_the_target_policy_is_the_parents_too(tmp_path):
    parent = run(tmp_path, smoke("td3", opposite_targets()), 40)
    child, note = child_of(parent, "td3", opposite_targets(), critic_sizes=(8,))
    assert note.endswith("with new critics")
    torch.testing.assert_close(
        child.learner.target_policy.state_dict(), parent._agent.policy.state_dict()
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings", [{}, {"task_heads": True, "task_input": "embedding"}, {"trunk": "paco"}]
)
def test_a_multi_task_policy_keeps_its_families_and_learns_a_new_one(settings, tmp_path):
    parent = run(
        tmp_path / "parent", smoke("ppo", opposite_targets(), **QUICK["ppo"], **settings), 3200
    )
    benchmark = families_of(10, far=lambda: Target(1.8), right=lambda: Target(1))
    child, _ = child_of(parent, "ppo", benchmark, **QUICK["ppo"])
    assert child.agent.known_families == ("left", "right", "far")
    before = score(child)["per_task"]
    assert before["right"]["average_return"] > -2.5 > before["far"]["average_return"]
    run(tmp_path / "child", child, 4800, init_from=parent)
    assert score(child)["per_task"]["far"]["average_return"] > -2.5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--init-from rl2-ml10 --core-size 7", "its core_size is 128, and this run's is 7"),
        ("rl2 navigation --init-from rl2-ml10", "the policy takes 39 inputs"),
        ("sac mt10 --init-from ppo-mt10", "ppo has another kind of agent than sac"),
        ("--init-from rl2-bandit", "without its weights"),
        ("--init-from rl2-ml01", "did you mean rl2-ml10"),
        ("rl2 bandit --from-epoch best", "--from-epoch needs --init-from"),
    ],
)
def test_a_parent_that_does_not_fit_is_named(words, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["train", *words.split(), "--shards", "1"]) == 2
    assert message in capsys.readouterr().err and not list(tmp_path.iterdir())
