"""Environments from the optional packages."""

import sys

import gymnasium
import numpy as np
import pytest

import metarl
from metarl import InputError, LocalSampler, MultiprocessingSampler, make_benchmark
from tests.toys import score, smoke, train


@pytest.mark.parametrize(
    ("env_id", "module", "extra"),
    [
        ("ALE/Breakout-v5", "ale_py", "atari"),
        ("ale/pong-v5", "cv2", "atari"),
        ("FetchReach-v4", "gymnasium_robotics", "robotics"),
        ("Breakout-v4", "ale_py", "atari"),
        ("popgym-RepeatFirstEasy-v0", "popgym", "popgym"),
        ("BabyAI-GoToObj-v0", "minigrid", "minigrid"),
    ],
)
def test_a_missing_package_is_named_with_its_install_command(env_id, module, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(gymnasium.registry, env_id, raising=False)
    with pytest.raises(InputError, match=rf'needs {module};.*pip install "\.\[{extra}\]"'):
        make_benchmark(env_id)


@pytest.mark.slow
def test_breakout_is_four_small_grey_frames_and_plays_the_same_on_a_worker():
    benchmark = make_benchmark("ALE/Breakout-v5", horizon=30)
    assert benchmark.spec.image == (4, 84, 84, False) and benchmark.protocol.sampled_actions
    agent, tasks, batches = smoke("ppo", benchmark).agent, benchmark.train.sample(1), []
    for sampler in (LocalSampler(shards=1), MultiprocessingSampler(workers=1, shards=1)):
        with sampler:
            shards = sampler.start(agent, tasks, np.random.default_rng(0))
            batches.append(sampler.collect(agent, shards)[0].observations)
    np.testing.assert_array_equal(*batches, strict=True)
    frames = batches[0].reshape(30, 4, -1)
    np.testing.assert_equal(frames[1:, :3], frames[:-1, 1:])
    assert frames.dtype == np.uint8 and (frames[0] != frames[-1]).any()


@pytest.mark.parametrize("env_id", ["ALE/Breakout-v5", "BreakoutNoFrameskip-v4"])
def test_either_name_of_a_game_gets_the_atari_recipe(env_id):
    assert metarl.preset("ppo", make_benchmark(env_id)).config.motion_gain


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ppo", "dqn"])
def test_training_on_breakout_reaches_the_first_convolution(name):
    algorithm = smoke(name, make_benchmark("ALE/Breakout-v5", horizon=30))
    weights = algorithm.agent.policy.images.layers[0].weight
    before = weights.clone()
    train(algorithm, 1)
    assert weights.isfinite().all() and not weights.equal(before)


def test_sampled_actions_are_what_a_protocol_can_score():
    algorithm = smoke("ppo", make_benchmark("navigation", horizon=5))
    protocol = {"goals": 2, "adaptation_episodes": 0, "episodes": 1}
    mode, sampled = (score(algorithm, **protocol, sampled_actions=flag) for flag in (False, True))
    assert mode["average_return"] != sampled["average_return"]


@pytest.mark.parametrize(
    ("env_id", "message"),
    [
        ("Pendulum-v0", "did you mean 'Pendulum-v1'"),
        ("Breakout-v5", "did you mean 'ALE/Breakout-v5'"),
        ("Warehouse-v2", r"'Warehouse-v2'\. Another package's id is written MODULE:Warehouse-v2"),
    ],
)
def test_only_a_likely_id_is_suggested(env_id, message):
    with pytest.raises(InputError, match=message):
        make_benchmark(env_id)


@pytest.mark.slow
@pytest.mark.parametrize("env_id", ["ALE/Backgammon-v5", "Breakout-v4"])
def test_ids_that_bend_the_rules_train(env_id):
    [result] = train(smoke("ppo", make_benchmark(env_id, horizon=3)), 1)
    assert result.steps == 3


@pytest.mark.slow
def test_hindsight_pays_for_the_kitchens_goals_of_several_entries():
    algorithm = smoke("td3", make_benchmark("FrankaKitchen-v1", horizon=3), collections=3)
    train(algorithm, 1)
    steps = algorithm.replay.sample(np.zeros(1, int), 50, np.random.default_rng(0))
    assert set(steps.rewards.ravel()) == {0, 7}  # nothing is done, or all is as it was reached


@pytest.mark.slow
def test_every_popgym_id_trains():
    assert make_benchmark("popgym-RepeatPreviousEasy-v0").spec.max_episode_length == 51
    ids = [name for name in gymnasium.registry if name.startswith("popgym-")]
    assert len(ids) == 42
    for name in ids:
        [result] = train(smoke("ppo", make_benchmark(name), core="gru", slot_steps=20), 1)
        assert result.steps == 20 and np.isfinite(list(result.statistics.values())).all(), name


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env_id", "horizon", "inputs"),
    [
        ("MiniGrid-Empty-5x5-v0", 100, 4 + 147 + 1),
        ("MiniGrid-GoToDoor-5x5-v0", 100, 4 + 147 + 5 * 61),
        ("BabyAI-BossLevel-v0", 1000, 4 + 147 + 72 * 61),
    ],
)
def test_minigrid_trains_on_its_image_and_its_mission(env_id, horizon, inputs):
    benchmark = make_benchmark(env_id)
    spec, env = benchmark.spec, benchmark.train.sample(1)[0].make_env()
    assert (spec.max_episode_length, spec.observation_size) == (horizon, inputs)
    assert [picture.image[:3] for picture in spec.pictures] == [(3, 7, 7)]
    pairs = set()
    for seed in range(8):
        seen = spec.flatten(env.reset(seed=seed)[0])[spec.columns("mission")]
        pairs.add((env.unwrapped.mission, seen.tobytes()))
    assert len(pairs) == len(dict(pairs)) == len({seen for _, seen in pairs})
    assert train(smoke("ppo", benchmark, slot_steps=9), 1)[0].steps == 9


@pytest.mark.slow
def test_a_recurrent_policy_learns_popgyms_repeat_previous():
    benchmark = make_benchmark("popgym-RepeatPreviousEasy-v0")
    sizes = {"core_size": 64, "slots_per_family": 32, "slot_steps": 51, "chunk_length": 51}
    pace = {"passes": 4, "minibatches": 4, "learning_rate": 3e-3, "gae_lambda": 0.5}
    config = metarl.preset("ppo", benchmark, core="gru", **sizes, **pace).config
    train(algorithm := metarl.PPO(benchmark, config), 25)
    assert score(algorithm)["average_return"] > 0.7  # guessing gets -0.5, and the best is 1
