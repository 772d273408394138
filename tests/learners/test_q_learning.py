"""TD3, DQN and prioritised replay against worked numbers."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete

from metarl import DDPGConfig, DQNConfig, EnvSpec, TD3Config
from metarl.algos.dqn.algorithm import QLearner, QNetwork
from metarl.algos.td3.algorithm import DeterministicActorCritic, smoothed
from metarl.learners.off_policy import ReplayBatch
from metarl.learners.replay import PrioritisedReplay, Transitions
from metarl.nets.feed_forward import DeterministicPolicy

RNG = np.random.default_rng
CHOICES, LEVER = (EnvSpec(Box(0, 1, (1,)), space, 1) for space in (Discrete(3), Box(-1, 1, (1,))))
RAW = {"discount": 0.5, "normalise_rewards": False, "reward_scale": 1}


def batch(actions, rewards, terminated):
    inputs, rest = torch.zeros(len(rewards), 1), map(torch.tensor, (actions, rewards, terminated))
    actions, rewards, terminated = rest
    return ReplayBatch(inputs, actions, rewards, inputs, terminated, inputs[:, 0].long())


def q_network(outputs, dueling=False):
    network = QNetwork(1, CHOICES, DQNConfig(policy_sizes=()), dueling=dueling)
    network.readout.bias.data = torch.tensor(outputs)
    return network


@pytest.mark.parametrize(
    ("settings", "errors"),
    [
        ({"double": False}, [3 + 0.5 * 30 - 1, 2 - -4]),
        ({"double": True}, [3 + 0.5 * 20 - 1, 2 - -4]),
        ({"double": True, "clip_rewards": True}, [1 + 0.5 * 20 - 1, 2 - -1]),
    ],
)
def test_dqns_targets_and_its_weighted_huber_loss(settings, errors):
    learner = QLearner(q_network([1.0, 5, 2]), DQNConfig(**RAW, **settings), families=1)
    learner.target.readout.bias.data = torch.tensor([10.0, 20, 30])
    found = learner.update(batch([0, 2], [3.0, -4], [0.0, 1]), torch.tensor([1, 0.5]))
    assert found.tolist() == errors
    loss = (errors[0] - 0.5 + 0.5 * (errors[1] - 0.5)) / 2
    assert learner.take_statistics()["CriticLoss"] == loss


def test_dqns_target_is_a_copy_taken_at_intervals():
    network = q_network([0.0, 0, 0])
    learner, same = QLearner(network, DQNConfig(target_interval=3), families=1), []
    for _ in range(6):
        learner.update(batch([0], [1.0], [1.0]))
        same.append(learner.target.readout.bias.equal(network.readout.bias))
    assert same == [False, False, True] * 2


def test_dueling_values_are_the_states_plus_centred_advantages():
    assert q_network([10.0, 1, 2, 6], dueling=True)(torch.zeros(1, 1)).tolist() == [[8, 9, 13]]


def test_epsilon_falls_then_holds_and_is_the_chance_of_a_random_action():
    config = DQNConfig(epsilon=0.9, final_epsilon=0.1, exploration_share=0.4)
    assert [config.epsilon_at(p) for p in (0, 0.1, 0.4, 2)] == pytest.approx([0.9, 0.7, 0.1, 0.1])
    network = q_network([0.0, 1, 0])
    network.epsilon.fill_(0.3)
    actions = network.choose(np.tile([0.0, 1, 0], (20_000, 1)), RNG(0))
    assert np.bincount(actions) / 20_000 == pytest.approx([0.1, 0.8, 0.1], abs=0.01)


def test_target_noise_is_clipped_and_so_is_the_action():
    found = smoothed(torch.tensor([0, 0, 0.75]), torch.tensor([0.25, -2, 0.5]), clip=0.5)
    assert found.tolist() == [0.25, -0.5, 1]


def actor_critic(config_type, **settings):
    config = config_type(policy_sizes=(), critic_sizes=(), **RAW, **settings)
    policy = DeterministicPolicy(1, LEVER, config)
    return policy, DeterministicActorCritic(policy, config, activation="relu", families=1)


def test_td3s_target_is_the_lower_critics_value_of_the_target_policys_action():
    _, learner = actor_critic(TD3Config, target_noise=0)
    learner.target_policy.readout.bias.data[:] = np.arctanh(0.5)
    for network, slopes in ((learner.critics, [0.0, 0]), (learner.targets, [8.0, 4])):
        network.biases[0].data.zero_()
        network.weights[0].data[:, 1, 0] = torch.tensor(slopes)
    learner.update(batch([[0.0], [0.0]], [1.0, 3], [0.0, 1]), RNG(0))
    expected = ((1 + 0.5 * 4 * 0.5) ** 2 + 3**2) / 2
    assert learner.take_statistics() == {"CriticLoss": pytest.approx(expected)}


@pytest.mark.parametrize(("config", "moves"), [(TD3Config, [0, 1, 0, 1]), (DDPGConfig, [1] * 4)])
def test_the_policy_climbs_the_first_critic_after_each_delay(config, moves):
    policy, learner = actor_critic(config)
    learner.critics.weights[0].data[:, 1, 0] = -5
    learner.critics.weights[0].data[0, 1, 0] = 1
    biases = [0.0]
    for _ in moves:
        learner.update(batch([[0.0]], [0.0], [1.0]), RNG(0))
        biases.append(policy.readout.bias.item())
    assert np.sign(np.diff(biases)).tolist() == moves
    assert 0 < learner.target_policy.readout.bias.item() < biases[-1]


def steps(count):
    zeros = np.zeros((count, 1), np.float32)
    return Transitions(zeros, zeros[:, 0], np.arange(count), zeros, zeros[:, 0])


@pytest.mark.parametrize("seed", range(6))
def test_transitions_are_drawn_in_proportion_to_their_priorities(seed):
    rng, ring = RNG(seed), np.array([1])
    capacity = int(rng.integers(1, 12))
    count = int(rng.integers(1, capacity + 1))
    replay = PrioritisedReplay(CHOICES, 2, capacity, exponent=0.5)
    replay.extend(1, steps(count))
    errors = rng.uniform(0.1, 9, count)
    replay.reprioritise(ring, np.arange(count)[None], errors[None])
    chances = errors**0.5 / (errors**0.5).sum()
    places, weights = replay.draw(ring, 5000, 0.7, rng)
    np.testing.assert_allclose(np.bincount(places[0]) / 5000, chances, atol=1e-3)
    unscaled = (count * chances[places]) ** -0.7
    np.testing.assert_allclose(weights, unscaled / unscaled.max(), rtol=1e-4)
    assert replay.at(ring, places).rewards.tolist() == places.tolist()


def test_a_new_transition_gets_the_highest_priority_so_far():
    replay = PrioritisedReplay(CHOICES, 1, 3, exponent=1)
    replay.extend(0, steps(3))
    replay.reprioritise(np.array([0]), np.array([[0, 1, 2]]), np.array([[2.0, 7, 3]]))
    replay.extend(0, steps(1))
    assert replay.state_dict()["priorities"][0] == pytest.approx([7, 7, 3])
