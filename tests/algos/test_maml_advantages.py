"""The advantages of MAML's inner and outer steps, and the rounds that the outer one counts."""

import dataclasses

import numpy as np
import pytest
import torch

from metarl import LocalSampler, make_benchmark
from metarl.algos.maml.rounds import Round
from metarl.learners.trpo import flat_gradient
from metarl.runs.snapshots import Snapshots
from tests.algos.test_maml import finite_differences, meta_objective, warmed_up
from tests.algos.test_maml_inner_rules import targets
from tests.toys import meta_batch_of, score, smoke, train
from tests.training.interrupting import Killed, plain, resume, start

RNG = np.random.default_rng
TUNED = {"inner_advantages": "reward-changes", "every_round": True}
NEURAL = {"critic": "neural", "critic_sizes": (8,), "passes": 2, "minibatches": 2}


def one_episode(**settings):
    """A round of one task's four steps, whose inputs say nothing."""
    algorithm = smoke("maml", make_benchmark("navigation", horizon=4), **settings)
    sampler = LocalSampler(shards=1)
    shards = sampler.start(algorithm.agent, algorithm.benchmark.train.sample(1), RNG(0))
    batch, _ = sampler.collect(algorithm.agent, shards)
    return Round(batch, torch.zeros(1, 4, 1), 1, algorithm.config)


def test_reward_changes_by_hand():
    """The changes are 0, 1, 2 and -4, whose lower median size is 1."""
    found = one_episode(standardise_advantages=False).reward_changes(np.array([[5.0, 6, 8, 4]]))
    a, b, c = np.arcsinh([1, 2, -4])
    second = a + 0.4 * b + 0.16 * c
    rises = np.array([0.4 * second, second, b + 0.4 * c, c])
    np.testing.assert_allclose(found[0], rises - rises.mean() / 1.03, rtol=1e-4)


def test_reward_changes_ignore_the_rewards_scale_and_level_and_a_flat_reward_gives_none():
    played, rewards = one_episode(), RNG(0).random((1, 4))
    torch.testing.assert_close(
        played.reward_changes(30 * rewards - 7), played.reward_changes(rewards), atol=1e-3, rtol=0
    )
    assert not played.reward_changes(np.ones((1, 4))).any()


def test_padding_changes_no_advantage():
    algorithm, [batch, _] = warmed_up(**TUNED)
    noisy = dataclasses.replace(batch, raw_rewards=np.where(batch.valid, batch.raw_rewards, 99))
    clean, dirty = (algorithm.agent.steps_by_task(each, 3) for each in (batch, noisy))
    real = clean["weights"] > 0
    torch.testing.assert_close(dirty["advantages"][real], clean["advantages"][real])


@pytest.mark.parametrize(("standardised", "growth"), [(True, 1), (False, 10)])
def test_only_raw_advantages_grow_with_the_rewards(standardised, growth):
    algorithm, [batch, _] = warmed_up(standardise_advantages=standardised)
    larger = dataclasses.replace(batch, raw_rewards=10 * batch.raw_rewards)
    small, large = (algorithm.agent.steps_by_task(each, 3) for each in (batch, larger))
    sizes = [(each["advantages"].abs() * each["weights"]).sum() for each in (small, large)]
    assert sizes[1] / sizes[0] == pytest.approx(growth, rel=1e-2)


def test_a_bonus_reaches_the_outer_step_alone():
    algorithm, [batch, _] = warmed_up()
    bonus = RNG(0).random(batch.valid.shape) * batch.valid
    paid = dataclasses.replace(batch, rewards=batch.rewards + bonus)
    without, rewarded = (algorithm.agent.as_sampled(each, 3) for each in (batch, paid))
    assert rewarded["advantages"].equal(without["advantages"])
    assert not rewarded["outer_advantages"].allclose(without["outer_advantages"])


@pytest.mark.slow
def test_two_batches_of_a_task_agree_more_on_reward_changes_than_on_returns():
    def agreement(advantages):
        benchmark = make_benchmark("navigation", horizon=30)
        settings = {"inner_rule": "anil", "initial_std": 0.05, "trials": 30}
        algorithm = smoke("maml", benchmark, inner_advantages=advantages, **settings)
        agent, tasks, sampler = algorithm.agent, benchmark.train.sample(30), LocalSampler(shards=1)
        memory, steps = agent.initial_state(["navigation"] * 30), []
        for seed in (0, 1):
            batch, _ = sampler.collect(agent, sampler.start(agent, tasks, RNG(seed)))
            bias = "actions.mean.bias"
            steps.append(torch.tensor(agent.adapt(memory, batch)[bias] - memory[bias]))
        return torch.cosine_similarity(*steps).mean()

    assert agreement("reward-changes") > agreement("returns") + 0.3


def test_every_round_counts_equally_under_the_weights_that_played_it():
    algorithm, batches = warmed_up(inner_steps=2, **TUNED)
    meta_batch = meta_batch_of(algorithm, batches)
    [[part]] = meta_batch.minibatches(1, 1, RNG(0))
    torch.testing.assert_close(meta_batch.distributions(part), part["distributions"])
    by_round = part["weights"].split([8 * batch.valid.shape[1] for batch in batches], 1)
    assert [each.sum().item() for each in by_round] == pytest.approx([1 / 3] * 3)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings", [TUNED | {"inner_rule": "natural"}, {"bounded_gaussian": True, "initial_std": 1.0}]
)
def test_the_meta_gradient_matches_finite_differences(settings):
    algorithm = smoke("maml", targets(), inner_steps=2, policy_sizes=(3,), **settings)
    batches = algorithm.collect(LocalSampler(shards=1), algorithm.benchmark.train.sample(2))
    objective, parameters = meta_objective(algorithm, batches)
    exact = flat_gradient(objective(), parameters)
    assert (exact - finite_differences(objective, parameters)).norm() < 1e-5 * exact.norm()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["maml", "maml-ppo"])
def test_it_learns_to_navigate_with_a_neural_critic(name):
    benchmark = make_benchmark("navigation", horizon=20)
    inner = {"inner_rule": "natural", "inner_rule_kl": 0.5, "inner_steps": 2, "initial_std": 0.05}
    outer = NEURAL | {
        "critic_sizes": (32, 32),
        "critic_minibatches": 6,
        "learning_rate": 0.01,
        "discount": 0.8,
        "gae_lambda": 0.5,
    }
    algorithm = smoke(name, benchmark, trials=10, adapt_as_trained=True, **TUNED | inner | outer)
    before = score(algorithm, goals=20, adaptation_episodes=4, episodes=1)
    explained = [each.statistics["ExplainedVariance"] for each in train(algorithm, 20)]
    after = score(algorithm, goals=20, adaptation_episodes=4, episodes=1)
    assert explained[-1] > explained[0] + 0.25
    assert after["average_return"] > before["average_return"] + 0.5


@pytest.mark.slow
def test_a_run_with_a_neural_critic_resumes_exactly(tmp_path):
    def build():
        return smoke("maml", make_benchmark("navigation", horizon=10), **TUNED | NEURAL)

    whole, broken = tmp_path / "whole", tmp_path / "broken"
    start(whole, build(), 320, goals=0)
    with pytest.raises(Killed):
        start(broken, build(), 320, 5, 0)
    resume(broken)
    np.testing.assert_equal(*(plain(Snapshots(run).load("last")) for run in (broken, whole)))
