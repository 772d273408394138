"""SAC's parts against worked numbers."""

import copy
import functools

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box

from metarl import EnvSpec, LocalSampler, SACConfig, Task
from metarl.algos.rl2.agent import RL2Agent
from metarl.learners.off_policy import ReplayBatch, RewardScales
from metarl.learners.replay import Replay
from metarl.learners.sac import SoftActorCritic, soft_targets
from metarl.nets.feed_forward import SquashedPolicy, StackedCritics
from tests.toys import Counter, counter_spec, tiny_config

RNG = np.random.default_rng
SPEC = EnvSpec(Box(0, 1, (3,)), Box(np.float32([0, -1]), np.float32([4, 1])), 1)


def test_targets_take_the_lower_critic_less_the_entropy_cost_unless_the_episode_terminated():
    values = torch.tensor([[10.0, 4, 7], [6, 8, 9]])
    rewards, terminated, costs = torch.tensor([[1.0, 2, 3], [0, 0, 1], [2, -2, 5]])
    batch = ReplayBatch(None, None, rewards, None, terminated, None)
    assert soft_targets(batch, values, costs, 0.5).tolist() == [3, 5, 3]


def test_log_densities_are_those_of_a_gaussian_through_tanh():
    torch.manual_seed(0)
    policy, inputs = SquashedPolicy(3, SPEC, SACConfig()), torch.randn(50, 3)
    policy.readout.weight.data *= 30
    actions, log_probs = policy.sample(inputs, policy.noise(inputs, RNG(0)))
    mean, log_std = policy(inputs).double().chunk(2, dim=-1)
    expected = torch.distributions.TransformedDistribution(
        torch.distributions.Normal(mean, log_std.exp()), torch.distributions.TanhTransform()
    ).log_prob(actions.double())
    torch.testing.assert_close(log_probs, expected.sum(-1).float(), rtol=0, atol=5e-3)
    # Acting draws the same actions, in the environment's units.
    played = policy.choose(policy(inputs).detach().numpy(), RNG(0))
    np.testing.assert_allclose(played, actions.detach().numpy() * [2, 1] + [2, 0], atol=1e-5)
    torch.testing.assert_close(policy.learner_actions(played), actions)


def test_a_saturated_action_has_a_finite_density():
    policy = SquashedPolicy(3, SPEC, SACConfig())
    policy.readout.bias.data = torch.tensor([100.0, -100, 50, -50])
    assert (
        policy.sample(torch.zeros(4, 3), policy.noise(torch.zeros(4, 3), RNG(0)))[1]
        .isfinite()
        .all()
    )


def test_stacked_critics_are_two_separate_networks():
    critics = StackedCritics(SquashedPolicy(3, SPEC, SACConfig()), (4,), "plain-relu")
    inputs, actions = torch.randn(5, 3), torch.randn(5, 2)
    found, (w1, w2), (b1, b2) = critics(inputs, actions), critics.weights, critics.biases
    for twin in range(2):
        hidden = (torch.cat([inputs, actions], dim=-1) @ w1[twin] + b1[twin]).relu()
        torch.testing.assert_close(found[twin], (hidden @ w2[twin] + b2[twin])[:, 0])
    assert not found[0].equal(found[1])


@pytest.mark.parametrize(("target", "learn", "move"), [(-5, True, -1), (5, True, 1), (5, False, 0)])
def test_an_update_moves_the_temperature_towards_the_target_entropy_and_the_targets_a_little(
    target, learn, move
):
    config = SACConfig(
        target_entropy=target,
        learn_temperature=learn,
        temperature=1,
        learning_rate=0.1,
        target_smoothing=0.25,
        normalise_rewards=False,
    )
    learner = SoftActorCritic(
        SquashedPolicy(3, SPEC, config), config, activation="relu", families=2
    )
    before = copy.deepcopy(list(learner.targets.parameters()))
    inputs, zeros = torch.randn(8, 3), torch.zeros(8)
    learner.update(
        ReplayBatch(inputs, torch.zeros(8, 2), zeros, inputs, zeros, zeros.long()), RNG(0)
    )
    # Adam's first step is its learning rate, and the second family wasn't in the batch.
    assert learner.log_temperatures.tolist() == pytest.approx([0.1 * move, 0])
    pairs = zip(before, learner.critics.parameters(), strict=True)
    expected = [0.75 * old + 0.25 * critic for old, critic in pairs]
    torch.testing.assert_close(list(learner.targets.parameters()), expected)


def test_reward_scales_are_each_familys_root_mean_square():
    scales, rewards = RewardScales(3), np.array([[1.0, 7], [30, 0], [5, 5], [0, 0]])
    scales.update(np.array([0, 1, 0, 2]), rewards, np.array([[1, 1], [1, 0], [1, 1], [1, 1]], bool))
    assert scales(torch.arange(3)).tolist() == pytest.approx([5, 30, 0.01])


@pytest.mark.parametrize("seed", range(8))
def test_a_ring_holds_exactly_its_newest_transitions(seed):
    rng, spec = RNG(seed), counter_spec(horizon=6)
    capacity, agent = int(rng.integers(1, 30)), RL2Agent(spec, tiny_config())
    replay, sampler, expected = Replay(spec, 3, capacity), LocalSampler(shards=1), {0: [], 2: []}
    tasks = [Task(family="c", id="", make_env=functools.partial(Counter, n)) for n in (None, 2, 4)]
    rings, memory = np.array([0, 2, 0]), replay._rows
    for _ in range(rng.integers(1, 4)):
        batch, _ = sampler.collect(agent, sampler.start(agent, tasks, rng), episodes=2)
        replay.add(rings, batch)
        for slot, time in zip(*batch.valid.nonzero(), strict=True):
            count = batch.observations[slot, time, 0]
            ended = count + 1 == (None, 2, 4)[slot]
            action, reward = batch.actions[slot, time, 0], batch.rewards[slot, time]
            expected[rings[slot]].append((count, action, reward, count + 1, ended))
    assert replay.filled_rings.tolist() == [0, 2] and replay._rows is memory
    for ring, rows in expected.items():
        sample = replay.sample(np.array([ring]), 2000, rng)
        found = set(zip(*(field.ravel().tolist() for field in sample), strict=True))
        assert found == {tuple(map(float, row)) for row in rows[-capacity:]}
