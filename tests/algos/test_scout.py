import copy
import dataclasses

import numpy as np
import pytest
import torch

from metarl import EvaluationProtocol, LocalSampler, MetaEvaluator
from metarl.algos.scout.agent import _FOLLOWING, _PLAYING
from metarl.algos.scout.trail import falls_short, follow, retreat, trail_of, waypoints
from metarl.algos.scout.views import (
    PLAIN_VIEW,
    ViewList,
    as_played,
    as_seen,
    recentred,
    seen_through,
)
from metarl.evaluation.ablations import Ablated, MisledEvaluator
from metarl.evaluation.trained_agent import TrainedAgent
from tests.toys import Beside, beside_benchmark, smoke, train


def played(actions):
    env = Beside((1, 0))
    observations = [env.reset()[0], *(env.step(action)[0] for action in actions)]
    return np.array(observations[:-1]), np.array(actions, np.float32)


def test_a_view_moves_the_object_to_a_known_place_and_keeps_actions_true_to_what_is_seen():
    rng, views = np.random.default_rng(0), ViewList()
    views.note_places(rng.random((128, 39), np.float32))
    observations, actions = played(rng.uniform(-1, 1, (17, 4)))
    chosen = views.of(np.arange(16), observations[:-1])
    now, then = seen_through(chosen, observations[:-1]), seen_through(chosen, observations[1:])
    assert len(np.unique(chosen[:8, :9], axis=0)) == 8
    np.testing.assert_allclose(now[:, 4:7] - chosen[:, 12:], views.places[:16], atol=1e-6)
    assert not now[:, 7:18].any() and not now[:, 25:].any()  # nothing appears from nowhere
    seen = as_seen(chosen, actions[:-1])
    np.testing.assert_allclose(then[:, :3] - now[:, :3], 0.01 * seen[:, :3], atol=1e-6)
    np.testing.assert_allclose(then[:, 18:21], now[:, :3], atol=1e-6)
    np.testing.assert_allclose(as_played(chosen, seen), actions[:-1])


@pytest.mark.parametrize(("object_moved", "first"), [(False, 17), (True, 0)])
def test_a_trail_drops_only_a_detour_that_changed_nothing(object_moved, first):
    left, right = [-1, 0, 0, 0], [1, 0, 0, 0]
    observations, actions = played([left] * 9 + [[-0.5, 0, 0, 0]] + [right] * 40)
    observations[9:, 4] += 0.05 * object_moved
    trail = trail_of(observations, actions, np.zeros(50), peak=35)
    assert trail[0, :10].tolist() == waypoints(observations)[first - (first > 0)].tolist()
    assert trail[-1, 0] == observations[38, 0]


def test_following_plays_the_trail_itself_on_it_and_steers_by_what_it_sees_off_it():
    observations, actions = played([[1, 0, 0, 0.5]] * 10)
    trails = np.stack([trail_of(observations, actions, np.zeros(10), peak=9)] * 6)
    seen = np.stack([observations[5]] * 6)
    seen[1, [1, 19]] += 0.002  # the hand is to one side
    seen[2, 6] += 0.004  # the object lies higher
    seen[3, 3] += 0.01  # the grip is looser
    seen[4] = observations[4]  # the hand is late
    seen[5, 5] += 0.1  # the object is far away
    steered, waits, lost = follow(trails, np.full(6, 5), np.ones(6, bool), seen, action_repeat=1)
    changes = [[0, 0, 0, 0], [0, -0.3, 0, 0], [0, 0, 0.3, 0], [0, 0, 0, 0.1], [0, 0, 0, 0]]
    np.testing.assert_allclose(steered[:5] - actions[0], changes, atol=1e-4)
    assert waits.nonzero()[0].tolist() == [4] and lost.nonzero()[0].tolist() == [5]


def test_a_recentred_view_shows_a_displaced_scene_as_the_first_one_looked():
    rng, views = np.random.default_rng(0), ViewList()
    observations, _ = played(rng.uniform(-1, 1, (8, 4)))
    chosen, by = views.of(np.arange(8), observations), rng.normal(0, 0.1, (8, 3))
    displaced = observations.copy()
    displaced[:, [0, 1, 2, 4, 5, 6, 18, 19, 20, 22, 23, 24]] += np.tile(by, 4)
    now = seen_through(recentred(chosen, by), displaced)
    np.testing.assert_allclose(now, seen_through(chosen, observations), atol=1e-6)
    assert (recentred(PLAIN_VIEW[None], by[:1]) == PLAIN_VIEW).all()


def test_a_reward_falls_short_of_the_trails_only_once_the_object_has_moved():
    observations, actions = played([[1, 0, 0, 0]] * 10)
    observations[5:, 4] += 0.01
    trails = np.stack([trail_of(observations, actions, np.arange(10.0), peak=9)] * 3)
    # The actions before those that are due earned 4, 8 and 8.
    short = falls_short(trails, np.array([5, 9, 9]), np.array([0, 5.5, 5.7]))
    assert short.tolist() == [False, True, False]


def walked(carry_trail, *, rewarded=True):
    """Where the hand is at the end of a trail that is followed with the object somewhere else."""
    agent = smoke("scout", beside_benchmark(120), carry_trail=carry_trail).agent
    observations, actions = played([[0, 0, -1, 0]] * 10 + [[-1, 0, 0, 0]] * 20 + [[0] * 4] * 4)
    pushed = np.clip(np.arange(34) - 10, 0, 20) * (not rewarded)
    observations[:, 4] -= 0.001 * pushed
    trail = trail_of(observations, actions, np.ones(34), peak=30)
    memory = agent.initial_state([""])
    memory["trail"][0, :34], memory["trail_length"][0], memory["episodes"][0] = trail, 34, 10
    env = Beside((1, 0), place=(0.2, 0.8, 0.1))
    seen, memory = env.reset()[0][None], agent.begin_episode(memory, np.ones(1, bool), None)
    for _ in range(100):
        with torch.no_grad():
            action, _, memory = agent.act(memory, seen, None)
        memory = agent.observe(memory, seen, action, np.full(1, rewarded * 1.0), np.zeros(1, bool))
        seen = env.step(action[0])[0][None]
        if memory["phase"][0] != _FOLLOWING:
            break
    return env.hand


def test_a_carried_trail_ends_where_it_did_as_seen_from_the_object():
    assert walked(carry_trail=True) == pytest.approx([0, 0.7, 0.1], abs=0.03)
    assert walked(carry_trail=False) == pytest.approx([0, 0.6, 0.2], abs=0.02)  # lost at once


def test_a_carried_trail_is_left_when_its_rewards_dont_come():
    assert walked(carry_trail=True, rewarded=False) == pytest.approx([0.14, 0.7, 0.1], abs=0.03)


def test_the_policy_plays_the_first_episodes_alone():
    algorithm, sampler = smoke("scout", beside_benchmark(120)), LocalSampler(shards=1)
    agent, phases = algorithm.agent, []
    agent.top_reward.fill_(10)  # so that nothing counts as solved
    shards = sampler.start(agent, algorithm.benchmark.test.sample(2), np.random.default_rng(0))
    for _ in range(algorithm.config.policy_episodes + 1):
        _, shards = sampler.collect(agent, shards, adapt=True)
        phases.append(shards[0].memory["phase"].tolist())
    assert phases[1:-1] == [[_PLAYING] * 2] * 2 and _PLAYING not in phases[-1]


def test_a_retreat_opens_the_gripper_rises_and_ends_at_home():
    env = Beside((1, 0))
    home = env.reset()[0][None, :3]
    env.hand, way = np.array([0.2, 0.8, 0.02]), []
    for step in range(45):
        [action], [over] = retreat(home, np.array([step]), env.seen(env.hand)[None])
        env.step(action)
        way.append([*env.hand, action[3]])
        if over:
            break
    assert over and np.linalg.norm(env.hand - home) < 0.035
    assert way[5] == pytest.approx([0.2, 0.8, 0.06, -1])


@pytest.fixture(scope="module")
def trained():
    settings = {"action_repeat": 4, "episode_length": 60, "episodes_per_trial": 1, "trials": 24}
    settings |= {"learning_rate": 0.01, "discount": 0.8, "gae_lambda": 0.7, "passes": 4}
    algorithm = smoke("scout", beside_benchmark(200), initial_std=0.5, offsets=True, **settings)
    train(algorithm, 40)
    return algorithm


@pytest.mark.slow
def test_scout_solves_new_families_from_its_own_rewards_and_from_nothing_else(trained):
    def scores(agent, kind=MetaEvaluator):
        protocol = EvaluationProtocol(goals=4, episodes=1, sampled_actions=True)
        evaluator = kind(trained.benchmark, protocol=protocol, before_adaptation=True)
        result = evaluator.evaluate(agent, LocalSampler(shards=2)).to_dict()
        return result["before_adaptation"]["average_return"], result["average_return"]

    before, after = scores(trained.agent)
    assert before < 40 and after > 80  # of 200 steps, at 1 a step on the target
    assert scores(Ablated(trained.agent, "rewards"))[1] < 50
    assert scores(trained.agent, MisledEvaluator)[1] < 50


@pytest.mark.slow
def test_a_loaded_scout_adapts_one_task_at_a_time(trained):
    agent, env = TrainedAgent(trained.agent, trained.benchmark), Beside((-1, 0))
    assert not agent.adapt(env)[0].success
    assert agent.play(env).success


def test_acting_and_adapting_leave_the_memory_that_they_were_given_as_it_was():
    algorithm, sampler = smoke("scout", beside_benchmark(120)), LocalSampler(shards=1)
    agent, rng = algorithm.agent, np.random.default_rng(0)
    shards = sampler.start(agent, algorithm.benchmark.test.sample(2), rng)
    batch, [shard] = sampler.collect(agent, shards, adapt=True)
    memory, kept, seen = shard.memory, copy.deepcopy(shard.memory), batch.observations[:, 0]
    with torch.no_grad():
        actions, _, acted = agent.act(agent.begin_episode(memory, np.ones(2, bool), rng), seen, rng)
    agent.observe(acted, seen, actions, np.ones(2), np.zeros(2, bool))
    better = agent.adapt(memory, dataclasses.replace(batch, rewards=batch.rewards[:, ::-1] + 1))
    np.testing.assert_equal(memory, kept)
    assert (better["trail_peak"] == memory["trail_peak"] + 1).all()
