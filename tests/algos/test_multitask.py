import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete

from metarl import InputError, LocalSampler, make_benchmark
from metarl.sampling.collectors import StreamCollector
from metarl.sampling.outcomes import Outcomes
from tests.toys import Constant, Counter, Target, families_of, play_on, score, smoke, train

RNG = np.random.default_rng
QUICK = {
    "ppo": ({"slot_steps": 100, "learning_rate": 0.01, "passes": 4}, 15),
    "trpo": ({"slot_steps": 100, "max_kl": 0.1, "cg_iterations": 8, "fisher_share": 1}, 15),
    "sac": (
        {
            "slot_steps": 10,
            "updates": 5,
            "learning_rate": 0.005,
            "discount": 0,
            "temperature": 0.3,
            "reward_scale": 1,
        },
        8,
    ),
}


def trained(name, benchmark, **settings):
    quick, epochs = QUICK[name]
    algorithm = smoke(name, benchmark, **quick | settings)
    train(algorithm, epochs)
    return algorithm


def opposites():
    """The families look alike, want opposite actions, and pay on scales a thousand apart."""
    return families_of(2, quiet=lambda: Target(-1, scale=1), loud=lambda: Target(1, scale=1000))


@pytest.mark.slow
@pytest.mark.parametrize("name", QUICK)
@pytest.mark.parametrize("told", [{}, {"task_input": "embedding"}, {"task_heads": True}])
def test_a_policy_that_is_told_its_family_solves_both(name, told):
    assert score(trained(name, opposites(), **told))["success_rate"] >= 0.9


@pytest.mark.slow
@pytest.mark.parametrize("name", QUICK)
def test_a_policy_that_is_not_told_cannot(name):
    assert score(trained(name, opposites(), task_input="none"))["success_rate"] <= 0.5


@pytest.mark.parametrize("name", QUICK)
@pytest.mark.parametrize("count", [2, 7])
def test_the_number_of_families_comes_from_the_benchmark_alone(name, count):
    benchmark = families_of(2, **{f"family {index}": Counter for index in range(count)})
    algorithm = smoke(name, benchmark, task_heads=True)
    [result] = train(algorithm, 1)
    assert len(result.outcomes.by_family(whole_trial=False)) == count
    one_hots = algorithm.agent.initial_state(benchmark.train.families)["family"]
    np.testing.assert_array_equal(one_hots, np.eye(count))


def test_a_family_that_the_policy_has_no_input_for_is_refused():
    with pytest.raises(InputError, match="wasn't trained on other"):
        smoke("ppo", opposites()).agent.initial_state(["quiet", "other"])


@pytest.mark.slow
def test_each_family_has_a_temperature_of_its_own():
    settings = {"normalise_rewards": False, "reward_scale": 0.01, "learning_rate": 0.03}
    algorithm = trained("sac", opposites(), task_heads=True, **settings)
    quiet, loud = algorithm.learner.log_temperatures.exp().tolist()
    assert loud > 10 * quiet


@pytest.mark.slow
def test_sac_values_an_endless_return_under_truncation_and_a_short_one_under_termination():
    benchmark = families_of(1, cut=Constant, ends=lambda: Constant(1))
    settings = {"discount": 0.5, "temperature": 1e-6, "learn_temperature": False}
    algorithm = trained("sac", benchmark, reward_scale=3, target_smoothing=0.2, **settings)
    inputs = algorithm.agent.policy_inputs(np.zeros((2, 1), np.float32), torch.arange(2))
    values = algorithm.learner.critics(inputs, torch.zeros(2, 1))
    np.testing.assert_allclose(values.detach(), [[6, 3], [6, 3]], atol=0.15)
    # The scale was applied on the way out.
    assert (algorithm.replay.sample(np.arange(2), 50, RNG(0)).rewards == 1).all()


@pytest.mark.slow
def test_sac_stores_the_actions_it_played_and_learns_from_them_scaled():
    algorithm = trained("sac", families_of(2, far=lambda: Target(1.6)))
    steps = algorithm.replay.sample(np.arange(1), 200, RNG(0))
    np.testing.assert_allclose(steps.rewards, -abs(steps.actions[..., 0] - 1.6), atol=1e-6)
    stored = steps.actions.copy()
    np.testing.assert_array_equal(algorithm.agent.policy.learner_actions(steps.actions), stored / 2)
    assert (steps.actions == stored).all() and stored.max() > 1


def test_ppo_bootstraps_at_a_time_limit_and_at_the_batchs_end_but_not_at_termination():
    benchmark = families_of(3, cut=Counter, ends=lambda: Counter(2))
    algorithm, sampler = smoke("ppo", benchmark, normalise_inputs=False), LocalSampler(shards=1)
    agent = algorithm.agent
    shards = sampler.start(agent, benchmark.train.sample(2), RNG(0))
    _, shards = sampler.collect(agent, shards, steps=1)
    batch, _ = sampler.collect(agent, shards, steps=4)
    experience = algorithm.experience(batch, [shard.memory for shard in shards])
    cut, ends = batch.families.argsort()
    assert experience.situations.steps[[cut, ends]].tolist() == [[1, 2, 0, 1], [1, 0, 1, 0]]
    assert experience.ends[[cut, ends]].tolist() == [[0, 1, 0, 1], [1, 0, 1, 1]]
    assert experience.cut_short[[cut, ends]].tolist() == [[0, 1, 0, 1], [0, 0, 0, 1]]
    after = experience.after_cuts
    assert after.inputs[after.families == 0].tolist() == [[3, 1, 0], [2, 1, 0]]
    assert after.inputs[after.families == 1].tolist() == [[1, 0, 1]]
    torch.testing.assert_close(
        algorithm.agent.policy(experience.situations.inputs), experience.distributions
    )


@pytest.mark.parametrize("steps", [1, 2, 5, 12])
def test_an_episode_is_counted_once_and_whole_however_collections_cut_it(steps):
    benchmark = families_of(5, long=lambda: Constant(succeeds_at=[1, 2]), short=lambda: Constant(3))
    algorithm, sampler = smoke("ppo", benchmark), LocalSampler()
    collector, ended = StreamCollector(algorithm, slots=2, actions=steps), []
    for _ in range(60 // steps):
        with collector.collect(sampler, algorithm.agent) as played:
            ended.append(played.outcomes)
    assert (ended[0] is None) == (steps < 5)
    scores = Outcomes.side_by_side([each for each in ended if each]).by_family(whole_trial=False)
    assert [tuple(vars(s).values()) for s in scores.values()] == [(1, 5, 0, 12), (0, 3, 0, 12)]


@pytest.mark.slow
def test_goals_change_between_episodes_and_the_policy_sees_them_on_mt_benchmarks():
    algorithm = smoke("sac", make_benchmark("mt1:reach-v3"))
    collector, sampler = StreamCollector(algorithm, slots=2, actions=250), LocalSampler(shards=1)
    batches = [play_on(collector, sampler, algorithm.agent) for _ in range(3)]
    assert [batch.first_steps[0] for batch in batches] == [0, 250, 0]
    first, second, third = (batch.task_ids.tolist() for batch in batches)
    assert first == second != third
    np.testing.assert_array_equal(batches[1].observations[..., 36:], batches[1].env_infos["goal"])


class Cued(gymnasium.Env):
    """Pays for the sign that its observation's discrete part shows."""

    action_space = Box(-1, 1, (1,))

    def __init__(self, nested):
        self.nested = nested
        self.observation_space = (
            Dict(noise=Box(0, 1, (2,)), cue=Discrete(2)) if nested else Discrete(2)
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = int(self.np_random.integers(2))
        noise = self.np_random.random(2, np.float32)
        return {"cue": self.cue, "noise": noise} if self.nested else self.cue, {}

    def step(self, action):
        paid = float(action[0]) * (2 * self.cue - 1)
        return self.reset()[0], paid, True, False, {"is_success": paid > 0}


@pytest.mark.slow
@pytest.mark.parametrize("name", QUICK)
@pytest.mark.parametrize("nested", [False, True])
def test_discrete_and_dict_observations_of_a_gymnasium_id(name, nested, monkeypatch):
    registration = gymnasium.envs.registration.EnvSpec("Cued-v0", Cued, kwargs={"nested": nested})
    monkeypatch.setitem(gymnasium.registry, "Cued-v0", registration)
    assert score(trained(name, make_benchmark("cued-v0", horizon=3)))["success_rate"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ppo", "trpo"])
def test_cart_pole_is_learned(name):
    sizes = {"policy_sizes": (32,), "critic_sizes": (32,), "learning_rate": 0.005}
    benchmark = make_benchmark("CartPole-v1", horizon=200)
    step = {"max_kl": 0.02} if name == "trpo" else {}
    algorithm = trained(name, benchmark, slots_per_family=16, **sizes, **step)
    assert score(algorithm)["average_return"] > 150  # random play lasts about 22 steps
