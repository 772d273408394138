import copy
import dataclasses

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box

from metarl import InputError, LocalSampler, make_benchmark
from metarl.algos.ppo.random_starts import RandomStarts
from tests.toys import Counter, Target, families_of, score, smoke, train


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


def test_each_episode_holds_one_action_from_the_whole_range_and_then_follows_the_policy():
    algorithm, sampler = (
        smoke("ppo", families_of(8, only=lambda: Target(0))),
        LocalSampler(shards=1),
    )
    player = RandomStarts(algorithm.agent, 5)
    shards = sampler.start(player, algorithm.benchmark.train.sample(1), np.random.default_rng(0))
    batch, _ = sampler.collect(player, shards, steps=8 * 100)
    actions, chosen = batch.actions.reshape(100, 8), batch.agent_infos["chosen"].reshape(100, 8)
    lengths = (~chosen).sum(axis=1)
    assert set(lengths) == set(range(6))
    assert (chosen == (np.arange(8) >= lengths[:, None])).all()
    assert ((actions == actions[:, :1]) == ~chosen)[:, 1:].all()
    held = actions[lengths > 0, 0]
    assert -2 <= held.min() < -1.8 < 1.8 < held.max() <= 2


@pytest.mark.parametrize("core", ["mlp", "gru"])
def test_what_held_actions_earn_is_not_learned_from(core):
    def weights(bonus_if_held, bonus_if_chosen):
        benchmark = families_of(10, only=Counter)
        algorithm = smoke("ppo", benchmark, random_start_steps=6, slots_per_family=8, core=core)
        batch = algorithm._order(LocalSampler(shards=1), algorithm.agent)().batch
        bonus = np.where(batch.agent_infos["chosen"], bonus_if_chosen, bonus_if_held)
        algorithm._learn(dataclasses.replace(batch, rewards=batch.rewards + bonus), 0)
        networks = algorithm.agent.policy, algorithm.learner.critic.network
        return torch.cat([tensor.ravel() for each in networks for tensor in each.parameters()])

    assert weights(50, 0).equal(weights(0, 0))
    assert not weights(0, 50).equal(weights(0, 0))


def test_a_collection_of_held_actions_alone_changes_no_weight():
    benchmark = families_of(10_000, only=Counter)
    algorithm = smoke("ppo", benchmark, random_start_steps=9999, slot_steps=2)
    before = copy.deepcopy(algorithm.agent.policy.state_dict())
    [result] = train(algorithm, 1)
    assert (result.steps, result.statistics) == (2, {})
    torch.testing.assert_close(algorithm.agent.policy.state_dict(), before, rtol=0, atol=0)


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
