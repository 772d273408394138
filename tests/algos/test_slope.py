import numpy as np
import pytest

import metarl
from metarl.algos.slope import slope, slopes_along, with_move
from tests.toys import smoke


def test_one_move_matches_worked_numbers():
    # 8 mm counts as 10, so the direction is 0.8 and the slope 2 a metre: 1.6 / (0.64 + 0.02).
    sums = with_move(np.zeros((1, 3, 4)), np.array([[0, 0.008, 0]]), np.array([0.02]))
    size = 1.6 / 0.66
    assert slope(sums)[0] == pytest.approx([0, size / (size + 0.05), 0, np.arcsinh(size / 0.1)])


def test_a_recorded_walk_finds_a_planes_slope_and_forgets_it_at_a_start():
    places = np.random.default_rng(0).normal(0, 0.02, (1, 40, 3)).cumsum(1)
    first, second, time = np.array([3.0, 0, 4]), np.array([0, -5.0, 0]), np.arange(40)[None]
    rewards = np.where(time < 20, places @ first, places @ second)
    uphill = slopes_along(places, rewards, time % 20 == 0)[0, :, :3]
    assert not uphill[[0, 20]].any()
    assert uphill[[19, 39]] == pytest.approx(np.array([first, second]) / 5, abs=0.05)


def test_it_points_at_a_hidden_goal_and_starts_afresh_with_each_episode():
    benchmark = metarl.make_benchmark("ml1:reach-v3")
    settings = {"reward_slope": True, "compress_rewards": True, "action_repeat": 2}
    agent, sampler = smoke("rl2", benchmark, **settings).agent, metarl.LocalSampler(shards=1)
    shards = sampler.start(agent, benchmark.train.sample(4), np.random.default_rng(0))
    batch, _ = sampler.collect(agent, shards, episodes=2, episode_length=60)
    uphill = batch.agent_infos["feedback"][..., 4:7]
    to_goal = batch.env_infos["goal"] - batch.observations[..., :3]
    cosines = (uphill * to_goal).sum(-1) / np.linalg.norm(to_goal, axis=-1)
    assert cosines[batch.episode_steps > 8].mean() > 0.7 and not uphill[batch.episode_starts].any()
    with pytest.raises(metarl.InputError, match="spec has positions and frames"):
        smoke("rl2", metarl.make_benchmark("navigation"), reward_slope=True)
