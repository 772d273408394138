import json
import shutil
from pathlib import Path

import gymnasium
import metaworld
import numpy as np
import pytest
from metaworld.evaluation import evaluation, metalearning_evaluation

import metarl
from metarl.cli.main import main
from metarl.evaluation.trained_agent import TrainedAgent
from metarl.runs.snapshots import Snapshots
from tests import toys

BANDIT = Path(__file__).parents[1] / "fixtures/format-1"
QUICK = ["--preset=smoke", "--steps=1", "--threads=1", "--shards=1", "--evaluation-goals=0"]
LIGHT = ["--goals=2", "--adaptation-episodes=1", "--episodes=1"]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    families = ["metaworld", "--train-families", "reach-v3", "push-v3"]
    for name, words in {
        "rl2": ["rl2", *families, "--test-families", "door-open-v3", "drawer-close-v3"],
        "ppo": ["ppo", *families],
        "pearl": ["pearl", "navigation", "--horizon", "10"],
    }.items():
        assert main(["train", *words, *QUICK, "--log-dir", str(folder / name)]) == 0
    return folder


@pytest.fixture
def evaluate(capsys):
    def run(*words):
        capsys.readouterr()
        assert main(["evaluate", *map(str, words), "--json", "--sampler=local"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


@pytest.mark.slow
def test_a_subset_of_families_scores_as_in_the_whole(runs, evaluate, capsys):
    flags = ["--goals=2", "--adaptation-episodes=0", "--episodes=1"]
    whole, part = (evaluate(runs / "rl2", *flags, *f) for f in ([], ["--families", "Door-Open-v3"]))
    assert list(part["per_task"]) == ["door-open-v3"] and part["before_adaptation"] is None
    expected = whole["per_task"]["door-open-v3"]["average_return"]
    assert part["average_return"] == pytest.approx(expected, rel=1e-4)
    assert main(["evaluate", str(runs / "rl2"), "--families", "reach-v3"]) == 2
    assert "use the split 'train'" in capsys.readouterr().err


@pytest.mark.slow
def test_before_is_the_score_with_no_adaptation_and_episodes_are_saved(runs, evaluate, tmp_path):
    file = tmp_path / "episodes.npz"
    result = evaluate(runs / "pearl", "--goals=5", "--save-episodes", file)
    unadapted = evaluate(runs / "pearl", "--goals=5", "--adaptation-episodes=0", "--episodes=1")
    before = result["before_adaptation"]
    assert before["per_task"] == unadapted["per_task"] != result["per_task"]
    low, high = result["return_interval"]
    assert low < result["average_return"] < high

    saved = np.load(file)
    assert saved["phases"].tolist() == ["before"] * 5 + ["adaptation"] * 10 + ["scored"] * 15
    assert saved["trials"].tolist() == list(range(5)) * 6
    ends = saved["lengths"].cumsum()
    returns = np.add.reduceat(saved["rewards"], ends - saved["lengths"])
    assert returns[saved["phases"] == "scored"].mean() == pytest.approx(result["average_return"])
    last_move = saved["actions"][ends - 1].clip(-0.1, 0.1)
    arrived = saved["observations"][ends - 1] + last_move
    assert saved["final_observations"] == pytest.approx(arrived, abs=1e-7)  # float32's rounding


@pytest.mark.slow
def test_another_benchmark_or_size(runs, evaluate, caplog, capsys):
    assert len(evaluate(BANDIT, "--pulls=20", "--goals=4")["adaptation_curve"]) == 20
    split = ["--train-families", "door-open-v3", "--test-families", "push-v3"]
    result = evaluate(runs / "rl2", "--benchmark", "metaworld", *split, *LIGHT)
    assert result["protocol"]["seen_in_training"] == ["push-v3"] and "trained on" in caplog.text
    assert list(evaluate(runs / "ppo", "--benchmark=mt1:push-v3", "--goals=1")["per_task"]) == [
        "push-v3"
    ]
    for benchmark, message in (
        ("ml1:push-v3", "told its family"),
        ("mt1:soccer-v3", "wasn't trained"),
    ):
        assert main(["evaluate", str(runs / "ppo"), "--benchmark", benchmark]) == 2
        assert message in capsys.readouterr().err


def test_a_trained_bandit_player_needs_its_rewards_and_its_memory(evaluate):
    whole, forgetful, blind = (
        evaluate(BANDIT, *flags)["average_return"]
        for flags in ([], ["--without=memory"], ["--without=rewards"])
    )
    assert blind == pytest.approx(5, abs=0.2) and whole > 6 and forgetful < whole


@pytest.mark.slow
def test_the_weights_alone_score_the_same_and_refuse_to_resume(evaluate, tmp_path, capsys):
    for name in ("config.json", "progress.csv"):
        shutil.copy(BANDIT / name, tmp_path)
    Snapshots(BANDIT).export_policy(tmp_path)
    assert evaluate(tmp_path, "--save") == evaluate(BANDIT)
    assert json.loads((tmp_path / "evaluation-test.json").read_text()) == evaluate(BANDIT)
    assert main(["resume", str(tmp_path), "--steps=1e7", "--sampler=local"]) == 2
    assert "keeps only its final policy" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["rl2", "maml", "pearl"])
def test_a_loaded_agent_adapts_as_the_evaluator_does(name):
    """With no noise to tell them apart: every draw is the same number."""

    class Steady(np.random.Generator):
        def standard_normal(self, size, dtype):
            return np.full(size, 0.3, dtype)

    algorithm = toys.smoke(name, metarl.make_benchmark("navigation", horizon=8))
    agent, sampler = (
        TrainedAgent(algorithm.agent, algorithm.benchmark),
        metarl.LocalSampler(shards=1),
    )
    agent._rng, task = Steady(np.random.PCG64(0)), agent.task(goal=3)
    before = agent.play(task).total_return
    assert len(agent.adapt(task, episodes=2)) == 2
    after = agent.play(task).total_return
    assert agent.play(task).total_return == after != before

    Steady.__deepcopy__ = lambda self, memo: self
    [shard] = sampler.start(algorithm.agent, [task], np.random.default_rng(0))
    object.__setattr__(shard, "rng", agent._rng)
    for width in [2] if name == "maml" else [1, 1]:
        _, [shard] = sampler.collect(algorithm.agent, [shard], width=width, adapt=True)
    batch, _ = sampler.collect(algorithm.agent, [shard], deterministic=True)
    assert batch.rewards.sum() == pytest.approx(after, rel=1e-5)


@pytest.mark.slow
def test_a_loaded_agent_finds_the_best_arm_of_a_users_own_environment():
    class Arms(gymnasium.Env):
        spec_of_run = metarl.make_benchmark("bandit").spec
        observation_space, action_space = spec_of_run.observation_space, spec_of_run.action_space

        def __init__(self, best):
            self.best = best

        def reset(self, *, seed=None, options=None):
            return np.zeros(1, np.float32), {}

        def step(self, action):
            return np.zeros(1, np.float32), float(action == self.best), True, False, {}

    agent, found = metarl.load(BANDIT), 0
    for best in list(range(5)) * 4:
        agent.adapt(Arms(best))
        found += agent.act(np.zeros(1)) == best
    assert found >= 14
    with pytest.raises(
        metarl.InputError, match=r"observation has 3 values, but its space is Box.*\(1,\)"
    ):
        agent.act(np.zeros(3))


def official_envs(family, suite, **options):
    """As `metaworld.make_ml_envs` builds them, on one goal and without its slow draw of fifty."""
    task = metarl.metaworld_tasks(f"{suite}:{family}", 0).train_tasks[0]
    kind = metaworld.ALL_V3_ENVIRONMENTS[family]
    envs = gymnasium.vector.SyncVectorEnv(
        [lambda: metaworld._init_each_env(kind, [task], **options)], autoreset_mode="SameStep"
    )
    source = metarl.MetaWorldTaskSampler(metarl.metaworld_tasks(f"{suite}:{family}", 0))
    [ours] = [t for t in source.sample(50) if t.params.to_official().data == task.data]
    return envs, ours


@pytest.mark.slow
def test_metaworlds_evaluators_get_our_returns(runs):
    agent = metarl.load(runs / "ppo")
    envs, task = official_envs("push-v3", "mt1", use_one_hot=True, env_id=0, num_tasks=2)
    _, official, *_ = evaluation(metarl.MetaWorldAdapter(agent, envs), envs, num_episodes=1)
    assert official == pytest.approx(agent.play(task).total_return, rel=1e-5)

    agent = metarl.load(runs / "rl2")
    with pytest.raises(metarl.InputError, match="recurrent_info_in_obs=True"):
        metarl.MetaWorldAdapter(agent, envs)
    envs, task = official_envs("door-open-v3", "ml1", recurrent_info_in_obs=True)
    adapter = metarl.MetaWorldAdapter(agent, envs)
    counts = {"num_evals": 1, "adaptation_episodes": 1, "evaluation_episodes": 2}
    _, official, _ = metalearning_evaluation(adapter, envs, **counts)
    [explorer] = adapter._agents
    assert official == pytest.approx(explorer.play(task).total_return, rel=1e-5)
    assert official != pytest.approx(agent.play(task).total_return, rel=1e-5)
