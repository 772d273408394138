import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box

from metarl import InputError, LocalSampler, make_benchmark
from tests.toys import Counter, families_of, score, smoke, train


class Valley(gymnasium.Env):
    """Staying at the start pays a little. Past an unpaid stretch, a far place pays much more."""

    observation_space = Box(-np.inf, np.inf, (1,))
    action_space = Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = np.zeros(1, np.float32)
        return self.place, {}

    def step(self, action):
        self.place = self.place + 0.2 * action
        far = bool(self.place[0] > 1)
        reward = 3.0 if far else max(1 - abs(float(self.place[0])), 0)
        return self.place, reward, False, False, {"success": far}


@pytest.mark.slow
@pytest.mark.parametrize(("most_steps", "success"), [(0, 0), (12, 1)])
def test_ppo_leaves_a_local_optimum_with_random_starts_alone(most_steps, success):
    sizes = {"slots_per_family": 16, "slot_steps": 25, "passes": 4}
    tuned = {"initial_std": 0.3, "learning_rate": 0.01, "discount": 0.95}
    benchmark = families_of(25, only=Valley)
    algorithm = smoke("ppo", benchmark, random_start_steps=most_steps, **sizes | tuned)
    train(algorithm, 30)
    assert score(algorithm)["success_rate"] == success


class Recorded(Counter):
    """Shows its first action, and whether all since have been the same."""

    observation_space = Box(-np.inf, np.inf, (3,))
    action_space = Box(-2, 2, (1,))

    def reset(self, *, seed=None, options=None):
        self.played = []
        return np.zeros(3, np.float32), {}

    def step(self, action):
        self.played.append(float(action[0]))
        seen = len(self.played), self.played[0], len(set(self.played))
        return np.array(seen, np.float32), 1.0, len(self.played) == self.length, False, {}


def explored(env=Recorded, **settings):
    algorithm = smoke("rl2", families_of(8, only=env), **settings)
    sampler = algorithm.aids.around(LocalSampler(shards=1))
    tasks = algorithm.benchmark.train.sample(200, with_replacement=True)
    return sampler.collect(algorithm.agent, sampler.start(algorithm.agent, tasks, algorithm.rng))[0]


@pytest.mark.parametrize("repeat", [1, 7])
def test_an_episode_begins_where_one_action_from_the_whole_range_has_led(repeat):
    batch = explored(random_start_steps=5, action_repeat=repeat)
    lengths, held, different = batch.observations[:, 0].T
    assert set(lengths) == set(range(6)) and (different == (lengths > 0)).all()
    assert -2 <= held.min() < -1.8 < 1.8 < held.max() <= 2
    # No learner meets those steps, but the budget does, and the environment's horizon.
    assert (batch.simulated_steps.sum(axis=1) == 8 - lengths).all()
    assert (batch.rewards.sum(axis=1) == 8 - lengths).all() and batch.n_steps == 200 * 8


def test_a_short_episode_counts_only_the_agents_steps():
    batch = explored(random_start_steps=5, episode_length=3)
    assert batch.valid.shape == (200, 3) and batch.valid.all()


def test_an_episode_that_ends_before_the_agents_turn_begins_again():
    batch = explored(lambda: Recorded(length=3), random_start_steps=5)
    assert set(batch.observations[:, 0, 0]) == {0, 1, 2} and batch.terminated.any(axis=1).all()


def test_evaluation_has_no_random_starts():
    benchmark = families_of(10, only=Counter)
    assert score(smoke("ppo", benchmark, random_start_steps=9)) == score(smoke("ppo", benchmark))


@pytest.mark.parametrize(
    ("name", "message"),
    [("CartPole-v1", "needs continuous actions"), ("navigation", "an episode has only 10 steps")],
)
def test_random_starts_that_cannot_work_are_refused(name, message):
    with pytest.raises(InputError, match=message):
        smoke("ppo", make_benchmark(name, horizon=10), random_start_steps=10)
