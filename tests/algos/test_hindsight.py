import gymnasium
import numpy as np
import pytest

from metarl import InputError, LocalSampler, gymnasium_benchmark, make_benchmark
from metarl.envs.goal_rules import GoalRules
from metarl.learners.config import HindsightSettings
from metarl.learners.hindsight import with_achieved_goals
from metarl.learners.replay import Transitions
from tests.toys import Bits, play_on, score, smoke, train

RNG = np.random.default_rng


@pytest.mark.parametrize(
    ("strategy", "allowed"),
    [
        ("future", [{0, 1, 2}, {1, 2}, {2}]),
        ("final", [{2}, {2}, {2}]),
        ("episode", [{0, 1, 2}] * 3),
    ],
)
def test_copies_take_achieved_goals_and_the_environments_verdict_on_them(strategy, allowed):
    benchmark = gymnasium_benchmark(lambda: Bits(3))
    states = np.float32([[0, 0, 0], [1, 0, 0], [1, 1, 0], [1, 1, 1]])
    seen = np.hstack([states, np.tile(np.float32([0, 0, 1]), (4, 1))])
    episode = Transitions(seen[:-1], np.arange(3), -np.ones(3), seen[1:], np.zeros(3, bool))
    original, config = seen.copy(), HindsightSettings(hindsight=strategy, hindsight_goals=40)
    judge = GoalRules(benchmark.train.sample(1)[0]).judge
    copies = with_achieved_goals(episode, benchmark.spec, config, judge, RNG(0))

    times, goal_times = copies.actions, copies.observations[:, 3:].sum(axis=1) - 1
    assert len(times) == (3 if strategy == "final" else 120)
    assert [set(goal_times[times == time]) for time in range(3)] == allowed
    np.testing.assert_equal(copies.next_observations[:, 3:], copies.observations[:, 3:])
    np.testing.assert_equal(copies.observations[:, :3], states[times])
    np.testing.assert_equal(copies.terminated, goal_times == times)
    np.testing.assert_equal(copies.rewards, (goal_times == times) - 1.0)
    np.testing.assert_equal(seen, original)


@pytest.mark.parametrize("piece", [1, 3, 7])
def test_episodes_come_out_whole_however_collections_cut_them(piece):
    def episodes(steps):
        benchmark = gymnasium_benchmark(lambda: Bits(4))
        algorithm = smoke("dqn", benchmark, slots_per_family=2, slot_steps=steps)
        hindsight, sampler, found = algorithm.hindsight, LocalSampler(shards=1), []
        for _ in range(21 // steps):
            batch = play_on(algorithm.collector, sampler, algorithm.agent)
            found += [(slot, list(episode)) for slot, episode in hindsight.completed_by(batch)]
        return sorted(found, key=lambda pair: pair[0])

    assert len(episodes(21)) >= 10
    np.testing.assert_equal(episodes(piece), episodes(21))


@pytest.mark.slow
def test_hindsight_solves_bit_flipping_where_plain_replay_fails():
    def success(hindsight):
        settings = {"slots_per_family": 16, "slot_steps": 1, "updates": 3, "policy_sizes": (128,)}
        learning = {
            "learning_rate": 5e-3,
            "discount": 0.8,
            "target_interval": 30,
            "batch_size": 128,
        }
        algorithm = smoke(
            "dqn", gymnasium_benchmark(Bits), hindsight=hindsight, **settings, **learning
        )
        train(algorithm, 25)
        return score(algorithm, goals=1, adaptation_episodes=0, episodes=50)["success_rate"]

    assert success("future") > 0.9 and success("none") < 0.3


@pytest.mark.slow
def test_fetchs_replay_has_the_copies_and_its_success_is_logged():
    algorithm = smoke("sac", make_benchmark("FetchReach-v4"))
    [result] = train(algorithm, 1)
    assert "Average/SuccessRate" in result.outcomes.columns("", whole_trial=False)
    steps = algorithm.replays["replay"].at(np.array([0]), np.arange(250)[None])
    assert algorithm.replays["replay"].sizes.tolist() == [5 * 50]
    achieved, desired = (
        steps.next_observations[..., algorithm.benchmark.spec.columns(f"{key}_goal")]
        for key in ("achieved", "desired")
    )
    np.testing.assert_equal(
        steps.rewards, -1.0 * (np.linalg.norm(achieved - desired, axis=-1) > 0.05)
    )
    assert set(steps.rewards[0, 50:]) == {0, -1}


def test_an_environment_with_no_reward_rule_is_refused():
    class Silent(gymnasium.Env):
        observation_space, action_space = Bits().observation_space, Bits().action_space

    with pytest.raises(InputError, match="needs compute_reward"):
        train(smoke("dqn", gymnasium_benchmark(Silent)), 1)


def test_a_reward_rule_that_reads_its_info_is_refused():
    class Curious(Bits):
        def compute_reward(self, achieved, desired, info):
            return info["effort"]

        def step(self, action):
            return self.reset()[0], 0.0, False, False, {}

    with pytest.raises(InputError, match=r"compute_reward an empty info.*'effort'"):
        train(smoke("dqn", gymnasium_benchmark(Curious)), 1)
