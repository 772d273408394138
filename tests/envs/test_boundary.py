"""Whatever the spaces: only legal actions, each of them, and the observations that were sent."""

import itertools

import numpy as np
import pytest
import torch
from gymnasium import spaces

from metarl import (
    PPO,
    EnvSpec,
    InputError,
    LocalSampler,
    gymnasium_benchmark,
    make_benchmark,
    preset,
)
from metarl.envs.gym_slots import GymSlots
from metarl.evaluation.trained_agent import TrainedAgent
from metarl.registry import ALGORITHMS
from metarl.training.export import exported
from tests.envs import random_spaces as random
from tests.envs.random_spaces import flat, parts_of, recorded_benchmark
from tests.toys import IMITATORS, OFFLINE, Counter, score, smoke, train

BOUNDED = ("pearl", "sac", "td3", "ddpg", "gail-sac", "airl-sac", "f-irl", "pets", "focal")
NO_LONE_IMAGE = ("maml", "maml-ppo", "pearl", "pets", "varibad", *IMITATORS, *OFFLINE)
ANY_ENVIRONMENT = [name for name in ALGORITHMS if name != "scout"]  # which needs Meta-World


def spaces_for(name, rng):
    observations = random.draw(rng, random.OBSERVATIONS)
    if name in NO_LONE_IMAGE:
        observations = spaces.Tuple([observations])
    if name == "dqn":
        return observations, random.discrete(rng)
    return observations, random.draw(
        rng, [random.bounded_box] if name in BOUNDED else random.ACTIONS
    )


def assert_legal(space, actions):
    for action in actions:
        assert action in space
        assert all(np.asarray(own).dtype == leaf.dtype for leaf, own in parts_of(space, action))


def assert_reaches_everything(space, actions):
    """Every integer, each third of a range, and either side of 1 from a lone bound."""
    for own in zip(*(parts_of(space, action) for action in actions), strict=True):
        leaf, values = own[0][0], np.array([np.ravel(value) for _, value in own], float)
        if isinstance(leaf, spaces.Box):
            lows, highs = leaf.low.astype(float), leaf.high.astype(float)
        elif isinstance(leaf, spaces.MultiBinary):
            lows, highs = np.zeros(leaf.shape), np.ones(leaf.shape)
        else:
            lows, highs = leaf.start, leaf.start + getattr(leaf, "nvec", getattr(leaf, "n", 0)) - 1
        for column, low, high in zip(values.T, np.ravel(lows), np.ravel(highs), strict=True):
            if leaf.dtype.kind != "f":
                assert set(column) == set(range(int(low), int(high) + 1)), leaf
            elif np.isfinite(high - low):
                inside = column[(low < column) & (column < high)]
                assert set((3 * (inside - low)) // (high - low)) == {0, 1, 2}, leaf
            else:
                assert ((low < column) & (column < high)).mean() > 0.6 and column.std() > 0.3, leaf


@pytest.mark.parametrize("seed", range(3))
def test_values_cross_the_boundary_and_come_back(seed):
    rng = np.random.default_rng(seed)
    for _ in range(40):
        observations, actions = (random.draw(rng, k) for k in (random.OBSERVATIONS, random.ACTIONS))
        spec = EnvSpec(observations, actions, 1)
        observations.seed(seed), actions.seed(seed)
        seen, action = observations.sample(), actions.sample()
        np.testing.assert_array_equal(spec.flatten(seen), flat(observations, seen))
        [back] = spec.playable(spec.action_layout.encode([action]))
        np.testing.assert_allclose(flat(actions, back), flat(actions, action), rtol=1e-6)
        if not spec.discrete:
            wild = rng.standard_cauchy((5, spec.action_size)) * 10.0 ** rng.integers(-3, 30, (5, 1))
            for action in spec.playable(wild.astype(np.float32)):
                assert all(np.asarray(own) in leaf for leaf, own in parts_of(actions, action))


@pytest.mark.slow
@pytest.mark.parametrize("name", ANY_ENVIRONMENT)
def test_every_algorithm_plays_each_legal_action_and_sees_what_was_sent(name):
    rng = np.random.default_rng(list(name.encode()))
    for _ in range(3):
        observations, actions = spaces_for(name, rng)
        benchmark, sent, played = recorded_benchmark(observations, actions)
        algorithm = smoke(name, benchmark, **({"noise_std": 0.7} if name in BOUNDED[2:4] else {}))
        algorithm.prepare()
        agent, sampler = algorithm.agent, LocalSampler(shards=1)
        sent.clear(), played.clear()
        shards = sampler.start(agent, benchmark.train.sample(1) * 60, rng)
        batch, _ = sampler.collect(agent, shards)
        assert_legal(actions, played)
        assert_reaches_everything(actions, played)
        seen = np.concatenate([batch.observations, batch.last_observations[:, None]], axis=1)
        expected = np.array([flat(observations, each) for each in sent]).reshape(6, 60, -1)
        np.testing.assert_array_equal(seen, expected.swapaxes(0, 1))

        played.clear()
        [result] = train(algorithm, 1)
        assert result.statistics and np.isfinite(list(result.statistics.values())).all()
        episode = TrainedAgent(agent, benchmark).play(benchmark.train.sample(1)[0])
        assert_legal(actions, played)
        for given, kept in zip(played[-5:], episode.actions, strict=True):
            np.testing.assert_array_equal(flat(actions, given), flat(actions, kept))


@pytest.mark.parametrize("name", [*BOUNDED[:4], "dqn"])
@pytest.mark.parametrize(
    "actions",
    [
        spaces.MultiDiscrete([2, 3]),
        spaces.Box(0, np.inf),
        spaces.Tuple([spaces.Box(0, 1), spaces.Discrete(2)]),
    ],
)
def test_an_algorithm_that_cant_act_in_a_space_names_one_that_can(name, actions):
    with pytest.raises(InputError, match=r"; try (ppo|rl2)$"):
        smoke(name, recorded_benchmark(spaces.Discrete(2), actions)[0])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings"), [("ppo", {"action_repeat": 2}), ("rl2", {}), ("sac", {}), ("dqn", {})]
)
def test_an_exported_policy_gives_the_environments_own_actions(name, settings):
    rng = np.random.default_rng(0)
    numbers = spaces.Dict(z=spaces.Box(5, 10, (2, 1)), a=spaces.Box(-3, 9, (), np.int8))
    choices = [spaces.MultiDiscrete([[2, 4]], start=[[-1, 3]]), spaces.MultiBinary(2)]
    actions = {"sac": numbers, "dqn": spaces.Discrete(4, start=-2)}.get(
        name, spaces.Tuple([*choices, numbers, spaces.Box(1e9, 1e9 + 1, dtype=np.float64)])
    )
    observations = spaces.Dict(a=spaces.Box(-1, 1, (3,)), b=spaces.Box(0, 255, (7, 7), np.uint8))
    benchmark, sent, played = recorded_benchmark(observations, actions)
    agent = smoke(name, benchmark, **settings).agent
    for weights in agent.parameters():
        weights.data += torch.tensor(0.2 * rng.standard_normal(weights.shape), dtype=torch.float32)
    episode = TrainedAgent(agent, benchmark).play(benchmark.train.sample(1)[0])
    program = exported(agent, benchmark, sampled=False)
    policy, memory = program.module(), program.example_inputs[0][3]
    for time, expected in enumerate(played):
        shown = flat(observations, sent[time]), np.float32(episode.rewards[time - 1]), time == 0
        action, memory = policy(*map(torch.tensor, shown), memory)
        pairs = zip(parts_of(actions, action), parts_of(actions, expected), strict=True)
        for (_, found), (_, own) in pairs:
            assert found.shape == np.shape(own)
            np.testing.assert_allclose(found.double(), own, atol=1e-3, rtol=0)


class Lock(Counter):
    """Each part of the action pays up to 1, for a value far from where a policy starts."""

    action_space = spaces.Dict(
        dial=spaces.Box(500, 1000, (1,)),
        keys=spaces.MultiDiscrete([3, 4], start=[-1, 5]),
        switches=spaces.MultiBinary(2),
        count=spaces.Box(10, 14, (), np.int64),
    )

    def step(self, action):
        right = np.hstack([action["keys"], action["switches"], action["count"]]) == [1, 6, 1, 0, 13]
        reward = sum(right) + 1 - abs(action["dial"][0] - 900) / 250
        return np.zeros(1, np.float32), reward, True, False, {}


class Dial(Counter):
    action_space = spaces.Tuple([spaces.Box(5, 10), spaces.Box(-3, 0, (1,), np.int32)])

    def step(self, action):
        reward = 6 - abs(action[0][0] - 9) - abs(action[1][0] + 3)
        return np.zeros(1, np.float32), reward, True, False, {}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "env", "epochs", "settings"),
    [
        ("ppo", Lock, 25, {"slot_steps": 200, "learning_rate": 0.02}),
        ("trpo", Lock, 20, {"slot_steps": 200, "max_kl": 0.1}),
        (
            "sac",
            Dial,
            6,
            {
                "slot_steps": 20,
                "updates": 5,
                "learning_rate": 0.01,
                "critic_sizes": (64,),
                "batch_size": 128,
                "temperature": 0.1,
            },
        ),
    ],
)
def test_every_part_of_an_action_is_learned(name, env, epochs, settings):
    algorithm = smoke(name, gymnasium_benchmark(env, horizon=1), **settings)
    assert score(algorithm)["average_return"] < 4.5
    train(algorithm, epochs)
    assert score(algorithm)["average_return"] > 5.7


class Gauge(Counter):
    observation_space, action_space = spaces.Box(1000, 1100), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.reading = self.np_random.uniform(1000, 1100, 1)
        return self.reading, {}

    def step(self, action):
        return self.reading, float(action == (self.reading[0] > 1050)), True, False, {}


@pytest.mark.slow
def test_the_default_preset_learns_from_large_numbers():
    benchmark = gymnasium_benchmark(Gauge)
    config = preset("ppo", benchmark, slot_steps=256, minibatches=4).config
    train(algorithm := PPO(benchmark, config), 4)
    assert score(algorithm, goals=1, adaptation_episodes=0, episodes=50)["average_return"] > 0.9
    assert not preset("ppo", make_benchmark("Pendulum-v1")).config.normalise_inputs


def test_an_episode_is_restored_with_the_same_actions():
    rng, active = np.random.default_rng(0), np.ones(2, bool)
    for _ in range(10):
        actions = random.draw(rng, random.ACTIONS)
        actions.seed(0)
        benchmark, _, played = recorded_benchmark(spaces.Discrete(1), actions)
        spec, slots = benchmark.spec, GymSlots(benchmark.spec)
        slots.set_tasks(benchmark.train.sample(1) * 2)
        slots.reset(active, rng)
        for _ in range(3):
            slots.step(spec.action_layout.encode([actions.sample() for _ in active]), active, rng)
        assert slots.restore(slots.save()).all()
        first, again = np.split(np.array([flat(actions, each) for each in played]), 2)
        np.testing.assert_array_equal(first[[0, 2, 4, 1, 3, 5]], again)


def test_the_mixed_heads_figures_are_those_of_pytorchs_distributions():
    actions = spaces.Tuple([spaces.MultiDiscrete([2, 3]), spaces.Box(10, 30, (2,))])
    head = smoke("ppo", recorded_benchmark(spaces.Discrete(2), actions)[0]).agent.policy.actions
    torch.manual_seed(0)
    old, new = (head(100 * torch.randn(6, 16)).detach() for _ in range(2))
    chosen = torch.from_numpy(head.choose(old.numpy(), np.random.default_rng(0)))

    def theirs(parameters):
        mean, log_std, *choices = parameters.split([2, 2, 2, 3], -1)
        kinds = torch.distributions
        numbers = kinds.Independent(kinds.Normal(mean, log_std.exp()), 1)
        return [numbers, *(kinds.OneHotCategorical(probs=each.exp()) for each in choices)]

    numbers, *choices = chosen.split([2, 2, 3], -1)
    pairs = zip(theirs(old), [(numbers - 20) / 10, *choices], strict=True)
    close, kl = torch.testing.assert_close, torch.distributions.kl_divergence
    close(head.log_prob(old, chosen), sum(each.log_prob(value) for each, value in pairs))
    close(head.entropy(old), sum(each.entropy() for each in theirs(old)))
    close(head.divergence(old, new), sum(map(kl, theirs(old), theirs(new))))


def test_a_mask_holds_for_each_of_several_choices():
    class Masked(Counter):
        action_space = spaces.MultiDiscrete([2, 3], start=[1, 1])

        def reset(self, **arguments):
            return np.zeros(1), {"action_mask": (np.array([0, 1]), np.array([1, 0, 1]))}

        def step(self, action):
            return np.zeros(1), 0, False, False, self.reset()[1]

    benchmark = gymnasium_benchmark(Masked, horizon=50, action_masks=True)
    algorithm = smoke("ppo", benchmark)
    train(algorithm, 1)
    [episode] = TrainedAgent(algorithm.agent, benchmark).adapt(benchmark.train.sample(1)[0], 1)
    assert set(map(tuple, episode.actions.tolist())) == set(itertools.product([2], [1, 3]))
