import dataclasses

import gymnasium
import numpy as np
import pytest
import torch

from metarl import (
    PEARL,
    Benchmark,
    EnvSpec,
    EvaluationProtocol,
    InputError,
    LocalSampler,
    MetaEvaluator,
    SetTaskSampler,
    gymnasium_benchmark,
    make_benchmark,
    preset,
)
from metarl.algos.pearl.encoders import Belief, encoded
from metarl.learners.replay import Transitions
from metarl.sampling.outcomes import Outcomes
from metarl.tasks.sampler import ListSampler
from tests.toys import Target, families_of, score, smoke, train

RNG = np.random.default_rng
SAMPLER = LocalSampler(shards=1)


def posterior(agent, transitions):
    return encoded(agent.encoder, agent.context(transitions)).times_prior()


def test_a_product_of_gaussians_against_worked_numbers():
    # N(2, 1/3) times the prior N(0, 1) is N(1.5, 1/4).
    belief = Belief.prior(1, 1).times(Belief(torch.tensor([[3.0]]), torch.tensor([[6.0]])))
    assert belief.sample(torch.tensor([[0.0], [2.0]])).tolist() == [[1.5], [2.5]]
    normal = torch.distributions.Normal
    expected = torch.distributions.kl_divergence(normal(1.5, 0.5), normal(0.0, 1.0))
    assert belief.divergence_from_prior().item() == pytest.approx(expected.item())


def test_the_goal_loss_is_minus_the_log_density_of_the_first_entries():
    belief = Belief(torch.tensor([[4.0, 9.0]]), torch.tensor([[6.0, 100.0]]))
    density = torch.distributions.Normal(1.5, 0.5).log_prob(torch.tensor(2.5)).item()
    surprise = belief.surprise(torch.tensor([[2.5]])).item()
    assert surprise == pytest.approx(-density - 0.5 * np.log(2 * np.pi))
    too_long = torch.tensor([[2.5, 1.0, 7.0]])
    assert belief.surprise(too_long) == belief.surprise(too_long[:, :2])


@pytest.mark.parametrize(
    ("benchmark", "settings", "cause"),
    [
        ("navigation", {"reward_slope": True}, "positions"),
        ("navigation", {"disguise": 0.1}, "only Meta-World"),
        ("Pendulum-v1", {"goal_weight": 1.0}, "goal_size"),
    ],
)
def test_aids_that_a_benchmark_cannot_give_are_refused(benchmark, settings, cause):
    with pytest.raises(InputError, match=cause):
        smoke("pearl", make_benchmark(benchmark), **settings)


def test_z_is_drawn_from_the_posterior_at_each_episodes_start():
    agent = smoke("pearl", make_benchmark("navigation"), latent_size=1).agent
    memory = agent.initial_state(["navigation"] * 4000)
    memory |= {"precision": 4 * memory["precision"], "weighted_mean": 12 * memory["precision"]}
    starting = np.arange(4000) > 0
    z = agent.begin_episode(memory, starting, RNG(0))["z"][:, 0]
    assert z[0] == 0 and (z[1:].mean(), z[1:].std()) == pytest.approx((3, 0.5), abs=0.03)
    assert (agent.begin_episode(memory, starting, None)["z"][1:] == 3).all()


@pytest.mark.parametrize("sees_next", [False, True])
def test_the_next_observation_is_context_unless_left_out(sees_next):
    agent = smoke(
        "pearl", make_benchmark("navigation"), next_observation_in_context=sees_next
    ).agent
    shards = SAMPLER.start(agent, make_benchmark("navigation").train.sample(1), RNG(0))
    steps = Transitions.of(SAMPLER.collect(agent, shards)[0])
    moved = steps._replace(next_observations=steps.next_observations + 1)
    assert posterior(agent, steps).mean.equal(posterior(agent, moved).mean) is not sees_next


@pytest.mark.parametrize(("posterior_context", "kept"), [(True, 15), (False, 5)])
def test_each_task_has_buffers_of_its_own(posterior_context, kept):
    benchmark = families_of(5, near=lambda: Target(0), far=lambda: Target(100))
    settings = {"posterior_episodes": 2, "posterior_context": posterior_context, "tasks": 50}
    settings["context_episodes"] = 3
    algorithm = smoke("pearl", benchmark, **settings)
    train(algorithm, 1)
    far = np.array([task.family == "far" for task in algorithm.pool.tasks])
    for buffer, size in ((algorithm.replay, 15), (algorithm.contexts, kept)):
        rewards = buffer.sample(np.arange(2), 500, RNG(0)).rewards
        assert ((rewards < -50) == far[:, None]).all()
        assert [len(set(row)) for row in rewards.tolist()] == [size, size]


@pytest.mark.slow
def test_the_bottleneck_pulls_the_posterior_towards_the_prior():
    def divergence(weight):
        algorithm = smoke(
            "pearl",
            make_benchmark("navigation", horizon=10),
            kl_weight=weight,
            updates=100,
            learning_rate=0.01,
        )
        return train(algorithm, 2)[-1].statistics["PosteriorKL"]

    assert divergence(1.0) < 0.2 * divergence(0.0)


@pytest.mark.slow
def test_pearl_learns_to_infer_its_task_and_is_misled_by_another_ones_context():
    benchmark = Benchmark(
        name="targets",
        spec=EnvSpec(Target.observation_space, Target.action_space, 10),
        train=SetTaskSampler(Target, seed=0),
        test=SetTaskSampler(Target, seed=1),
    )
    sizes = {"policy_sizes": (32, 32), "critic_sizes": (32, 32), "encoder_sizes": (32, 32)}
    algorithm = smoke(
        "pearl",
        benchmark,
        **sizes,
        tasks=200,
        trials=50,
        updates=100,
        meta_batch=16,
        batch_size=128,
        latent_size=2,
        discount=0,
        reward_scale=1,
        learning_rate=0.003,
        temperature=0.2,
        target_entropy=0,
    )
    train(algorithm, 8)
    adapted = score(algorithm, goals=40, adaptation_episodes=2, episodes=1)["average_return"]
    unadapted = score(algorithm, goals=40, adaptation_episodes=0, episodes=1)["average_return"]

    agent, tasks = algorithm.agent, benchmark.test.sample(40)
    _, [shard] = SAMPLER.collect(agent, SAMPLER.start(agent, tasks, RNG(0)), episodes=2, adapt=True)
    swapped = dataclasses.replace(shard, tasks=tasks[::-1])
    misled = Outcomes.of(SAMPLER.collect(agent, [swapped], deterministic=True)[0]).returns.mean()
    assert adapted > -2.5 and unadapted < -6 and misled < -7


class Mirror(gymnasium.Env):
    """A push moves the point one way or the other, by task. The next step pays for where it is.

    Any observation, action and reward can occur in either task, but where a push leads tells.
    """

    observation_space = gymnasium.spaces.Box(-1, 1, (2,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, sign=1):
        self.sign = sign

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = None
        return np.zeros(2, np.float32), {}

    def step(self, action):
        paid, self.place = self.place or 0.0, float(self.sign * action[0])
        return np.array([self.place, 1], np.float32), paid, False, False, {}


@pytest.mark.slow
def test_pearl_infers_hidden_dynamics_by_default():
    seen, new = ([{"sign": size}, {"sign": -size}] for size in (1, 0.9))
    benchmark = gymnasium_benchmark(Mirror, horizon=2, train=seen, test=new)
    assert preset("pearl", benchmark).config.next_observation_in_context
    sizes = {"policy_sizes": (32,), "critic_sizes": (32, 32), "encoder_sizes": (32, 32)}
    settings = {"trials": 100, "updates": 100, "batch_size": 64, "latent_size": 1}
    settings |= {"learning_rate": 0.005, "target_smoothing": 0.1, "temperature": 0.1}
    algorithm = smoke("pearl", benchmark, **sizes, **settings, context_episodes=50)
    train(algorithm, 3)
    adapted = score(algorithm, goals=2, adaptation_episodes=10, episodes=1)["average_return"]
    assert adapted > 0.5  # a policy that can't tell the tasks apart gets 0


@pytest.mark.slow
def test_the_default_finds_goals_that_it_did_not_train_on():
    benchmark = make_benchmark("ml1:reach-v3")
    sizes = {"policy_sizes": (64, 64), "critic_sizes": (64, 64), "updates": 300}
    config = preset("pearl", benchmark, episode_length=120, discount=0.8, **sizes).config
    algorithm = PEARL(benchmark, config, seed=0)
    train(algorithm, 6)
    protocol = EvaluationProtocol(goals=10, adaptation_episodes=2, episodes=1)
    evaluator = MetaEvaluator(
        benchmark, split="validation", protocol=protocol, before_adaptation=True
    )
    result = evaluator.evaluate(algorithm.agent, SAMPLER).to_dict()
    assert result["before_adaptation"]["success_rate"] <= 0.4 and result["success_rate"] >= 0.8


@pytest.mark.parametrize(
    ("name", "options", "two_ways"),
    [
        ("cheetah-dir", {}, True),
        ("ant-dir", {"forward_backward": True}, True),
        ("ant-dir", {}, False),
        ("cheetah-vel", {}, False),
    ],
)
def test_a_robot_with_two_tasks_has_a_small_pool_and_contexts_from_the_prior(
    name, options, two_ways
):
    config = preset("pearl", make_benchmark(name, **options)).config
    assert (config.tasks, config.posterior_context) == ((20, False) if two_ways else (400, True))


def test_a_list_of_two_tasks_gets_the_preset_of_two_ways():
    drawn = make_benchmark("cheetah-vel")
    listed = dataclasses.replace(drawn, train=ListSampler(drawn.train.sample(2), seed=0))
    assert not preset("pearl", listed).config.posterior_context
