"""The default presets on tasks that nobody tuned them for."""

import dataclasses

import numpy as np
import pytest

import metarl
from benchmarks.results.distributions import Crane, tweezers
from benchmarks.results.gaps import references
from metarl.tasks.protocol import EvaluationProtocol

SAMPLER = metarl.LocalSampler(shards=1)


def crane(horizon):
    return metarl.gymnasium_benchmark(Crane, train=Crane.tasks, test=Crane.tasks, horizon=horizon)


def built(name, benchmark, **settings):
    recipe = metarl.preset(name, benchmark, **settings)
    return metarl.algorithm_class(name)(recipe.benchmark, recipe.config, seed=0)


@pytest.mark.parametrize("horizon", [1, 10, 70, 500])
@pytest.mark.parametrize("name", ["rl2", "maml", "pearl"])
def test_a_toy_gets_a_budget_of_minutes_and_a_discount_within_its_horizon(name, horizon):
    recipe = metarl.preset(name, crane(horizon))
    assert 50_000 <= recipe.train.steps <= 3_000_000
    assert 1 / (1 - recipe.config.discount) <= max(horizon, 2) * 1.01


@pytest.mark.parametrize("episodes", [0, 1, 3, 10, 100])
def test_mamls_steps_fit_any_protocol(episodes):
    protocol = EvaluationProtocol(adaptation_episodes=episodes)
    benchmark = dataclasses.replace(crane(10), protocol=protocol, gradient_protocol=None)
    config = built("maml", benchmark).config
    assert config.adapt_as_trained == bool(episodes)
    assert config.inner_steps * config.episodes_per_step <= (episodes or 40)


def test_tiny_observations_and_rewards_reach_pearls_networks_at_full_size():
    def sizes(**settings):
        algorithm = built("pearl", tweezers(0), trials=8, updates=1, **settings)
        algorithm.train_epoch(SAMPLER, 0.0)
        steps = algorithm.replay.sample(np.arange(8), 30, np.random.default_rng(0))
        [scale] = algorithm.learner.reward_scales(algorithm.learner.reward_scales.count.long() * 0)
        rewards = np.sqrt(np.mean(steps.rewards**2)) / scale
        return np.array([algorithm.agent.inputs(steps.observations).std(), rewards])

    assert sizes() == pytest.approx([1, 1], abs=0.2)
    assert (sizes(least_scale=1e-3) < 0.2).all()


@pytest.mark.slow
def test_rl2_learns_hidden_dynamics_in_tiny_units():
    benchmark, epochs = tweezers(0), 25
    algorithm = built("rl2", benchmark)
    for epoch in range(epochs):
        algorithm.train_epoch(SAMPLER, epoch / epochs)
    result = metarl.MetaEvaluator(benchmark, controls=False).evaluate(algorithm.agent, SAMPLER)
    ignoring, told = references("benchmarks.results.distributions:tweezers", 0, 40)
    assert (result.to_dict()["average_return"] - ignoring) / (told - ignoring) > 0.6
