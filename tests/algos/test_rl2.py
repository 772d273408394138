import functools

import numpy as np
import pytest
import torch

from metarl import (
    RL2,
    Benchmark,
    ConstructEnvsSampler,
    LocalSampler,
    MetaEvaluator,
    make_benchmark,
)
from metarl.learners.critics import LinearFeatureBaseline
from metarl.system.resources import torch_threads
from tests.toys import (
    Constant,
    Counter,
    counter_spec,
    hidden_side_benchmark,
    score,
    smoke,
    tiny_config,
    train,
)


def counters(*lengths, horizon):
    constructors = [functools.partial(Counter, length) for length in lengths]
    sampler = ConstructEnvsSampler(constructors, families=[str(length) for length in lengths])
    return Benchmark(name="counters", spec=counter_spec(horizon), train=sampler)


def experience_of(algorithm):
    agent, sampler = algorithm.agent, LocalSampler(shards=1)
    tasks = sorted(algorithm.benchmark.train.sample(2), key=lambda task: task.id)
    shards = sampler.start(agent, tasks, np.random.default_rng(0))
    batch, _ = sampler.collect(agent, shards, episodes=2)
    return algorithm.experience(batch)


def test_an_update_that_moves_nothing_reports_no_divergence():
    # Fails if the normaliser moves between acting and learning.
    algorithm = RL2(counters(None, 5, horizon=7), tiny_config(learning_rate=1e-12))
    algorithm.agent.policy.actions.mean.weight.data.normal_()
    assert all(abs(result.statistics["KL"]) < 1e-7 for result in train(algorithm, 2))


@pytest.mark.parametrize(
    ("across", "ends", "cuts"),
    [
        (False, [[0, 2], [0, 5], [1, 1], [1, 3]], [[0, 2], [0, 5]]),
        (True, [[0, 5], [1, 3]], [[0, 5]]),
    ],
)
def test_only_truncation_bootstraps_and_from_the_true_final_observation(across, ends, cuts):
    config = tiny_config(credit_across_episodes=across, normalise_inputs=False)
    experience = experience_of(RL2(counters(None, 2, horizon=3), config))
    assert experience.ends.nonzero().tolist() == ends
    assert experience.cut_short.nonzero().tolist() == cuts
    after = experience.after_cuts
    assert after.inputs[:, 0].tolist() == [3] * len(cuts)  # a reset would show 0
    assert after.inputs[:, 2].equal(experience.rewards[experience.cut_short])
    assert after.steps.tolist() == ([6] if across else [3, 3])


@pytest.mark.parametrize(("discount", "times"), [(0.9, [0, 1, 2, 3, 4, 5]), (0.4, [0, 1, 2] * 2)])
def test_the_critic_gets_the_trials_time_only_where_later_episodes_count(discount, times):
    config = tiny_config(credit_across_episodes=True, discount=discount)
    experience = experience_of(RL2(counters(None, None, horizon=3), config))
    assert experience.situations.steps[0].tolist() == times
    assert experience.ends[0].tolist() == [False] * 5 + [True]


@pytest.mark.slow
def test_a_cut_episode_is_bootstrapped_from_what_its_next_step_would_see_with_the_slope():
    algorithm = smoke("rl2", make_benchmark("ml1:reach-v3"), reward_slope=True, action_repeat=2)
    sampler, tasks = LocalSampler(shards=1), algorithm.benchmark.train.sample(2)

    def experience(length):
        shards = sampler.start(algorithm.agent, tasks, np.random.default_rng(0))
        batch, _ = sampler.collect(algorithm.agent, shards, episode_length=length)
        return algorithm.experience(batch)

    next_step = experience(10).situations.inputs[:, 4]
    torch.testing.assert_close(experience(8).after_cuts.inputs, next_step)


@pytest.mark.slow
def test_the_critic_learns_an_endless_return_under_truncation_and_a_short_one_under_termination():
    constructors = [Constant, functools.partial(Constant, 3)]
    sampler = ConstructEnvsSampler(constructors, families=["cut", "ends"])
    benchmark = Benchmark(name="constant", spec=counter_spec(3), train=sampler)
    settings = {"discount": 0.5, "learning_rate": 0.01, "passes": 4, "trials": 16}
    algorithm = RL2(benchmark, tiny_config(credit_across_episodes=False, **settings))
    train(algorithm, 60)
    values, _ = algorithm.learner.critic.values(experience_of(algorithm))
    np.testing.assert_allclose(values[:, :3], [[2, 2, 2], [1.75, 1.5, 1]], atol=0.1)


def test_the_linear_baseline_fits_returns_that_are_linear_in_time():
    sampler = ConstructEnvsSampler([Constant, Constant])
    benchmark = Benchmark(name="c", spec=counter_spec(50), train=sampler)
    algorithm = RL2(benchmark, tiny_config(credit_across_episodes=False))
    values, _ = LinearFeatureBaseline(discount=1.0).values(experience_of(algorithm))
    np.testing.assert_allclose(values[0], [*range(50, 0, -1)] * 2, atol=0.05)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("discrete", "core", "critic"),
    [
        (True, "gru", "neural"),
        (False, "gru", "linear"),
        (False, "lstm", "neural"),
        (True, "mlp", "linear"),
    ],
)
def test_rl2_learns_to_use_its_first_episode(discrete, core, critic):
    benchmark = hidden_side_benchmark(discrete)
    config = tiny_config(
        core=core,
        critic=critic,
        trials=128,
        learning_rate=0.005,
        entropy_bonus=0.05,
        minibatches=4,
        credit_across_episodes=True,
    )
    algorithm = RL2(benchmark, config)
    train(algorithm, 40)
    result = MetaEvaluator(benchmark).evaluate(algorithm.agent, LocalSampler(shards=1)).to_dict()
    assert result["adaptation_curve"][0]["success_rate"] < 0.7  # a guess
    assert result["success_rate"] > 0.95


@pytest.mark.slow
@pytest.mark.parametrize("core", ["gru", "lstm"])
def test_rl2_learns_that_with_trpo_too(core):
    settings = {"trials": 128, "credit_across_episodes": True, "fisher_share": 0.5, "max_kl": 0.05}
    settings["entropy_bonus"] = 0.05  # with the default, some seeds stop exploring too early
    algorithm = smoke(
        "rl2-trpo", hidden_side_benchmark(discrete=True), core=core, cg_iterations=8, **settings
    )
    results = train(algorithm, 40)
    assert all(result.statistics["KL"] <= 0.05 for result in results)
    assert score(algorithm)["success_rate"] > 0.95


def test_the_previous_observation_is_the_one_that_the_action_was_chosen_on():
    config = tiny_config(
        previous_observation=True, normalise_inputs=False, credit_across_episodes=False
    )
    experience = experience_of(RL2(counters(None, None, horizon=3), config))
    assert experience.situations.inputs[0, :, :2].T.tolist() == [[0, 1, 2] * 2, [0, 0, 1, 2, 0, 1]]
    assert experience.after_cuts.inputs[0, :2].tolist() == [3, 2]


@pytest.mark.slow
def test_rl2_learns_small_tabular_mdps():
    benchmark = make_benchmark("tabular-mdp", states=2, actions=2, horizon=5, episodes=4)
    config = tiny_config(
        trials=200,
        episodes_per_trial=4,
        credit_across_episodes=False,
        critic_sees_goal=True,
        previous_observation=True,
        encoder_sizes=(32,),
        discount=0.5,
        gae_lambda=0,
        learning_rate=0.01,
        entropy_bonus=0.02,
        minibatches=4,
    )
    algorithm = RL2(benchmark, config)
    before = score(algorithm)["average_return"]
    train(algorithm, 60)
    assert before == pytest.approx(20, abs=1) and score(algorithm)["average_return"] > 24


@pytest.mark.slow
def test_rl2_learns_bandits():
    benchmark = make_benchmark("bandit")
    config = tiny_config(
        trials=500,
        episodes_per_trial=10,
        credit_across_episodes=True,
        critic_sees_goal=True,
        critic_sees_memory=True,
        gae_lambda=0.5,
        learning_rate=0.01,
        entropy_bonus=0.02,
        minibatches=4,
    )
    algorithm = RL2(benchmark, config)
    evaluator, sampler = MetaEvaluator(benchmark), LocalSampler(shards=1)
    before = evaluator.evaluate(algorithm.agent, sampler).to_dict()["average_return"]
    train(algorithm, 50)
    after = evaluator.evaluate(algorithm.agent, sampler).to_dict()["average_return"]
    assert before == pytest.approx(5.0, abs=0.2) and after > 6.2


@pytest.mark.slow
def test_two_threads_learn_the_same_as_one_and_exactly_the_same_each_time():
    def learned(threads):
        algorithm = RL2(counters(None, 5, horizon=30), tiny_config(learning_rate=0.01))
        with torch_threads(threads):
            train(algorithm, 2)
            assert torch.get_num_threads() == threads
        state = algorithm.state_dict()
        return state["agent"], state["learner"]["critic"]["network"]

    torch.testing.assert_close(learned(2), learned(2), rtol=0, atol=0)
    torch.testing.assert_close(learned(2), learned(1), rtol=0, atol=1e-3)
