"""SAC's update with discrete actions, which PEARL uses."""

import math

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete

from metarl import EnvSpec, InputError, PEARLConfig, gymnasium_benchmark, make_benchmark
from metarl.learners.off_policy import ReplayBatch
from metarl.learners.sac import SoftActorCritic
from metarl.nets.feed_forward import CategoricalPolicy
from tests.algos.test_single_task import Menu
from tests.toys import score, smoke, train


def test_an_update_against_worked_numbers():
    settings = {"temperature": 0.5, "discount": 0.9, "learning_rate": 1e-9, "reward_scale": 1}
    config = PEARLConfig(policy_sizes=(), critic_sizes=(), normalise_rewards=False, **settings)
    policy = CategoricalPolicy(1, EnvSpec(Box(0, 1, (1,)), Discrete(2), 1), config)
    learner = SoftActorCritic(policy, config, activation="relu", families=1)
    policy.readout.bias.data[:] = torch.tensor([0.25, 0.75]).log()
    for critics in (learner.critics, learner.targets):
        critics.biases[0].data[:, 0] = torch.tensor([[1.0, 4.0], [2.0, 3.0]])
    zero, one = torch.zeros(1, 1), torch.ones(1)
    batch = ReplayBatch(zero, one.long(), 2 * one, zero, 0 * one, torch.zeros(1).long())
    learner.update(batch, np.random.default_rng(0))

    value, entropy = 0.25 * 1 + 0.75 * 3, -0.25 * math.log(0.25) - 0.75 * math.log(0.75)
    target = 2 + 0.9 * (value + 0.5 * entropy)
    loss = ((4 - target) ** 2 + (3 - target) ** 2) / 2
    expected = {"CriticLoss": loss, "QValue": value, "Entropy": entropy, "Temperature": 0.5}
    assert learner.take_statistics() == pytest.approx(expected, rel=1e-5)


@pytest.mark.slow
def test_a_masked_policy_learns_and_keeps_its_share_of_the_allowed_actions_entropy():
    settings = {"trials": 4, "updates": 100, "discount": 0, "reward_scale": 1, "temperature": 0.2}
    benchmark = gymnasium_benchmark(Menu, action_masks=True)
    algorithm = smoke("pearl", benchmark, learning_rate=0.01, target_entropy=-0.5, **settings)
    entropy = train(algorithm, 5)[-1].statistics["Entropy"]
    assert entropy == pytest.approx(math.exp(-0.5) * math.log(2), abs=0.05)
    assert score(algorithm)["average_return"] == 5


def test_a_target_entropy_that_discrete_actions_cannot_reach_is_refused():
    with pytest.raises(InputError, match="must be below 0; got 0"):
        smoke("pearl", make_benchmark("gridworld"), target_entropy=0)
