import numpy as np
import pytest
import torch

from metarl import LocalSampler, make_benchmark
from metarl.algos.varibad.belief import divergences_from_last
from tests.toys import hidden_side_benchmark, score, smoke, train


def test_each_belief_is_set_against_the_last_and_the_first_against_the_prior():
    beliefs = torch.tensor([[1.0, 2], [1, 2], [3, 1]])[:, None]  # a mean and a deviation
    expected = [2 - np.log(2), 0, 0.125 + np.log(2)]
    assert divergences_from_last(beliefs)[:, 0].tolist() == pytest.approx(expected)


def test_the_encoder_learns_from_the_beliefs_that_the_policy_acted_on():
    algorithm, sampler = smoke("varibad", make_benchmark("gridworld")), LocalSampler(shards=1)
    agent, tasks = algorithm.agent, algorithm.benchmark.train.sample(3)
    shards = sampler.start(agent, tasks, np.random.default_rng(0))
    batch, _ = sampler.collect(agent, shards, episodes=4)
    inputs = agent.inputs(batch.observations, batch.agent_infos["feedback"])
    replayed = agent.encoder(inputs.transpose(0, 1)).transpose(0, 1).detach()
    np.testing.assert_allclose(replayed, batch.agent_infos["belief"], atol=1e-5)


def test_the_decoder_is_shown_each_action_and_no_reward():
    algorithm, sampler = smoke("varibad", make_benchmark("bandit")), LocalSampler(shards=1)
    shards = sampler.start(algorithm.agent, algorithm.benchmark.train.sample(3), algorithm.rng)
    batch, _ = sampler.collect(algorithm.agent, shards, episodes=10)
    shown = algorithm._arrivals(batch).numpy()
    assert batch.rewards.any() and not shown[..., -3:].any()
    assert (shown[..., -8:-3].argmax(-1) == batch.actions).all()


def test_the_memory_estimate_covers_what_the_beliefs_update_keeps_for_its_gradient():
    # So many minibatches that the policy's update needs next to nothing.
    settings = {"trials": 16, "minibatches": 64, "encoder_size": 64}
    algorithm = smoke("varibad", make_benchmark("gridworld"), belief_updates=1, **settings)
    valid = torch.ones(16, 60, dtype=torch.bool)
    inputs, kept = torch.zeros(*valid.shape, algorithm.agent.input_size), {}

    def keep(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        algorithm.belief_learner.update(inputs, inputs, valid.float(), valid, 0.0, algorithm.rng)
    needed = sum(storage.nbytes() for storage in kept.values())
    assert needed < algorithm.footprint().update_bytes < 4 * needed


@pytest.mark.slow
@pytest.mark.parametrize("kl_weight", [0.01, 1000])
def test_varibad_uses_its_first_episode_unless_the_belief_is_held_at_the_prior(kl_weight):
    # Three steps an episode, so that the last reward alone doesn't always give the side away.
    benchmark = hidden_side_benchmark(discrete=True, horizon=3)
    settings = {"trials": 64, "learning_rate": 0.005, "belief_updates": 8, "minibatches": 4}
    algorithm = smoke("varibad", benchmark, kl_weight=kl_weight, **settings)
    last = train(algorithm, 30)[-1].statistics
    if kl_weight < 1:
        assert last["RewardLoss"] < 0.15 and score(algorithm)["average_return"] > 2.9
    else:
        assert last["BeliefKL"] < 0.01 and last["RewardLoss"] > 0.02
