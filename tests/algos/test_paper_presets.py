"""What the launchers of Yu et al. 2021 do, which `--preset paper` follows."""

import math

import numpy as np
import pytest
import torch

from metarl import LocalSampler, make_benchmark
from metarl.algos.rl2.agent import normalised
from metarl.learners.actor_critic import Estimates
from metarl.nets.distributions import BoundedGaussianHead
from tests.toys import smoke, train


def test_the_bounded_gaussian_by_hand():
    head = BoundedGaussianHead(1, -np.ones(1), np.ones(1), 1.0)
    with torch.no_grad():
        head.mean.weight.fill_(1)
        head.log_std_change.weight.fill_(0.1)
    means, log_stds = head(torch.tensor([[-20.0], [1.0], [20.0]])).T
    assert means.tolist() == pytest.approx([-1, math.tanh(1), 1])
    assert log_stds.exp().tolist() == pytest.approx([0.5, math.exp(0.1), 1.5])


def test_a_reward_is_normalised_by_hand():
    reward, moments = normalised(np.array([10.0]), np.array([[0.0, 1.0]]))
    variance = 0.999 + 0.001 * 9.99**2
    np.testing.assert_allclose(moments, [[0.01, variance]])
    np.testing.assert_allclose(reward, [10 / math.sqrt(variance)])


def played(**settings):
    algorithm = smoke("rl2", make_benchmark("navigation", horizon=10), **settings)
    sampler, tasks = LocalSampler(shards=1), algorithm.benchmark.train.sample(3)
    shards = sampler.start(algorithm.agent, tasks, np.random.default_rng(0))
    batch, _ = sampler.collect(algorithm.agent, shards, episodes=2)
    return algorithm, batch, algorithm.experience(batch)


def test_the_learner_gets_the_normalised_rewards_that_the_policy_saw():
    _, batch, experience = played(normalise_rewards=True)
    seen = batch.agent_infos["feedback"][:, 1:, -3]
    np.testing.assert_allclose(experience.rewards[:, :-1], seen, rtol=1e-6)
    assert not np.allclose(experience.rewards, batch.rewards, rtol=1e-3)


def test_raw_advantages_are_the_returns_less_the_values():
    algorithm, _, experience = played(standardise_advantages=False)
    critic = algorithm.learner.critic
    estimates = Estimates.of(critic, experience, algorithm.config)
    values = critic.values(experience)[0]
    torch.testing.assert_close((estimates.advantages + values)[experience.valid], estimates.returns)
    assert estimates.advantages.mean() < -0.5


@pytest.mark.parametrize(("own", "steps"), [(None, 4), (5, 10)])
def test_the_critic_can_take_more_steps_than_the_policy(own, steps, monkeypatch):
    algorithm = smoke("rl2", make_benchmark("navigation", horizon=10), critic_minibatches=own)
    taken = []
    monkeypatch.setattr(algorithm.learner.critic._optimiser, "minimise", lambda *_: taken.append(1))
    train(algorithm, 1)
    assert len(taken) == steps
