"""That the single-task learners learn, with and without images, memory and action masks."""

import copy

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary

from metarl import EnvSpec, InputError, LocalSampler, gymnasium_benchmark, make_benchmark
from metarl.nets.config import ImageSettings
from metarl.nets.images import ImageEncoder
from tests.toys import Target, families_of, score, smoke, toy_for, train

RNG = np.random.default_rng
ON_POLICY = {"slots_per_family": 8, "slot_steps": 8}
QUICK = {
    "ppo": ON_POLICY | {"learning_rate": 0.01, "passes": 4},
    "trpo": ON_POLICY | {"max_kl": 0.05, "fisher_share": 1},
    "a2c": ON_POLICY | {"learning_rate": 0.01},
    "acktr": ON_POLICY | {"max_kl": 0.01},
    "rl2": {"trials": 16, "learning_rate": 0.01, "passes": 4},
    "dqn": {"slots_per_family": 4, "learning_rate": 0.01, "discount": 0.5, "target_interval": 10},
    **{
        name: {"learning_rate": 0.005, "discount": 0.5, "updates": 8, "noise_std": 0.3}
        for name in ("td3", "ddpg")
    },
}


def quick(name, benchmark, **settings):
    return smoke(name, benchmark, **QUICK.get(name, {}) | settings)


def play(algorithm, episodes=1):
    sampler, agent = LocalSampler(shards=1), algorithm.agent
    shards = sampler.start(agent, algorithm.benchmark.train.sample(1), RNG(0))
    return sampler.collect(agent, shards, episodes=episodes)[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings"),
    [(name, {}) for name in ("a2c", "acktr", "td3", "ddpg", "dqn")]
    + [("dqn", {"priority_exponent": 0.6}), ("dqn", {"double": False, "dueling": False})],
)
def test_each_family_learns_its_own_best_action(name, settings):
    # In so short a run, ACKTR finds both actions on only about two seeds in three.
    algorithm = quick(name, toy_for(name), seed=2 if name == "acktr" else 0, **settings)
    train(algorithm, 12)
    result = score(algorithm)
    assert result["success_rate"] == 1
    assert result["average_return"] > (9.5 if name == "dqn" else -2.5)


@pytest.mark.slow
@pytest.mark.parametrize(("noise", "kept"), [("gaussian", 0), ("ornstein-uhlenbeck", 0.8)])
def test_exploration_noise_has_its_deviation_and_its_correlation_in_time(noise, kept):
    benchmark = families_of(3000, only=lambda: Target(0))
    algorithm = smoke("td3", benchmark, noise=noise, noise_std=0.1, noise_decay=0.2)
    algorithm.agent.policy.readout.weight.data.zero_()
    actions = play(algorithm).actions[0, :, 0] / 2
    assert actions.std() == pytest.approx(0.1 / np.sqrt(1 - kept**2), rel=0.08)
    assert np.corrcoef(actions[1:], actions[:-1])[0, 1] == pytest.approx(kept, abs=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("uniform", [False, True])
def test_a_uniform_warm_up_spans_the_bounds_and_ends_on_time(uniform):
    sizes = {"warmup_steps": 1000, "slot_steps": 500, "collections": 3, "learning_rate": 1e-9}
    benchmark = families_of(10, only=lambda: Target(0))
    algorithm = smoke("td3", benchmark, uniform_warmup=uniform, **sizes)
    train(algorithm, 1)
    played = algorithm.replays["replay"].at(np.array([0]), np.arange(1500)).actions.ravel() / 2
    assert played[:1000].std() == pytest.approx(3**-0.5 if uniform else 0.1, rel=0.08)
    assert played[1000:].std() == pytest.approx(0.1, rel=0.15)


class Cue(gymnasium.Env):
    """A dot is shown once, left or right. Naming its side `delay` steps later pays 1."""

    observation_space = Box(0, 255, (7, 7, 3), np.uint8)
    action_space = Discrete(2)

    def __init__(self, delay=0):
        self.max_episode_length = delay + 1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side, self.left = self.np_random.integers(2), self.max_episode_length
        screen = np.zeros((7, 7, 3), np.uint8)
        screen[self.np_random.integers(2, 5), 2 + 2 * self.side] = 255
        return screen, {}

    def step(self, action):
        self.left -= 1
        right = not self.left and action == self.side
        return np.zeros((7, 7, 3), np.uint8), float(right), not self.left, False, {"success": right}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ppo", "trpo", "a2c", "acktr", "dqn", "rl2"])
def test_a_convolutional_policy_learns_from_pixels(name):
    algorithm = quick(name, gymnasium_benchmark(Cue))
    train(algorithm, 12)
    assert score(algorithm, goals=1, adaptation_episodes=0, episodes=30)["success_rate"] == 1


@pytest.mark.slow
@pytest.mark.parametrize(("core", "solves"), [("lstm", True), ("mlp", False)])
def test_only_a_recurrent_policy_remembers_what_it_saw(core, solves):
    benchmark = gymnasium_benchmark(lambda: Cue(delay=2))
    settings = {"core_size": 16, "slot_steps": 16, "critic_sees_memory": True}
    algorithm = quick("ppo", benchmark, core=core, **settings)
    train(algorithm, 20)
    rate = score(algorithm, goals=1, adaptation_episodes=0, episodes=40)["success_rate"]
    assert rate == 1 if solves else rate < 0.75


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ppo", "a2c", "trpo"])
def test_splitting_minibatches_bounds_the_rows_and_keeps_the_result(name):
    def trained(**settings):
        algorithm, rows = smoke(name, make_benchmark("catch"), **ON_POLICY, **settings), []
        for images in (algorithm.agent.policy.images, algorithm.learner.critic.images):
            images.layers.register_forward_hook(lambda _, given, __: rows.append(len(given[0])))
        train(algorithm, 1)
        return max(rows), algorithm.agent.state_dict()

    (whole_rows, whole), (split_rows, split) = trained(), trained(steps_at_once=13)
    assert split_rows <= 13 < 32 <= whole_rows
    torch.testing.assert_close(split, whole, rtol=0, atol=1e-3)


def test_pixels_stay_bytes_in_a_batch_and_in_replay():
    algorithm = smoke("dqn", make_benchmark("catch"), replay_size=1000)
    batch, replay = play(algorithm), algorithm.replays["replay"]
    replay.add(np.array([0]), batch)
    kept = replay.at(np.array([0]), np.arange(9)[None])
    assert batch.observations.dtype == kept.observations.dtype == np.uint8
    assert replay.n_bytes == 1000 * (2 * 100 + 12)
    np.testing.assert_equal(kept.next_observations, batch.next_observations)
    np.testing.assert_equal(kept.actions, batch.actions)


@pytest.mark.parametrize(
    ("shape", "to_channels_first"),
    [
        ((8, 9), lambda x: x[None]),
        ((4, 8, 9), lambda x: x),
        ((8, 9, 3), lambda x: x.transpose(2, 0, 1)),
        ((2, 8, 9, 3), lambda x: x.transpose(3, 0, 1, 2).reshape(6, 8, 9)),
    ],
)
def test_frames_and_colours_become_channels(shape, to_channels_first):
    spec = EnvSpec(Box(0, 255, shape, np.uint8), Discrete(2), 1)
    encoder = ImageEncoder(spec, ImageSettings(conv_channels=(), conv_kernels=(), conv_strides=()))
    image = RNG(0).integers(256, size=shape, dtype=np.uint8)
    found = encoder(torch.from_numpy(spec.flatten(image))[None])
    np.testing.assert_allclose(found[0], to_channels_first(image).ravel() / 255, rtol=1e-6)


def test_motion_gain_turns_the_older_frames_into_changes():
    spec = EnvSpec(Box(0, 255, (3, 7, 7), np.uint8), Discrete(2), 1)
    settings = ImageSettings(conv_channels=(), conv_kernels=(), conv_strides=(), motion_gain=10)
    frames = torch.tensor([51, 0, 102], dtype=torch.uint8).repeat_interleave(49)
    found = ImageEncoder(spec, settings)(frames[None])
    torch.testing.assert_close(found[0], torch.tensor([-2, 4, 0.4]).repeat_interleave(49))


@pytest.mark.parametrize("name", ["sac", "td3"])
def test_the_continuous_learners_train_their_convolutions(name):
    class Lever(Cue):
        action_space = Box(-1, 1, (1,))

        def step(self, action):
            return super().step(action[0] > 0)

    algorithm = smoke(name, gymnasium_benchmark(Lever))
    encoders = algorithm.agent.policy.images, algorithm.learner.critics.images
    before = copy.deepcopy(encoders)
    train(algorithm, 1)
    for old, new in zip(before, encoders, strict=True):
        assert not old.layers[0].weight.equal(new.layers[0].weight)


class Menu(gymnasium.Env):
    """Higher actions pay more, but only some are on offer. The mask is in the info."""

    observation_space, action_space, max_episode_length = Box(0, 1, (1,)), Discrete(4), 5

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.offer()

    def offer(self):
        self.mask = self.np_random.permutation(np.int8([1, 1, 0, 0]))
        return np.zeros(1, np.float32), {"action_mask": self.mask}

    def step(self, action):
        assert self.mask[action], "a forbidden action was played"
        reward = float(action == self.mask.nonzero()[0].max())
        observation, info = self.offer()
        return observation, reward, False, False, info


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ppo", "trpo", "a2c", "acktr", "dqn", "rl2"])
def test_a_masked_policy_learns_and_never_plays_a_forbidden_action(name):
    algorithm = quick(name, gymnasium_benchmark(Menu, action_masks=True))
    train(algorithm, 12)
    assert score(algorithm)["average_return"] > 4.5


@pytest.mark.slow
def test_masks_work_for_maml_and_on_taxi_and_are_ignored_unless_asked_for():
    train(smoke("maml", gymnasium_benchmark(Menu, action_masks=True)), 2)
    with pytest.raises(AssertionError, match="forbidden"):
        train(smoke("maml", gymnasium_benchmark(Menu)), 1)
    taxi = next(name for name in gymnasium.registry if name.startswith("Taxi"))
    rewards = [
        play(smoke("ppo", make_benchmark(taxi, action_masks=masks))).rewards.min()
        for masks in (False, True)
    ]
    assert rewards == [-10, -1]


def test_a_mask_that_is_missing_or_of_the_wrong_size_is_refused():
    with pytest.raises(InputError, match=r'needs info\["action_mask"\]'):
        train(smoke("ppo", make_benchmark("CartPole-v1", action_masks=True)), 1)
    with pytest.raises(InputError, match="need Discrete actions"):
        make_benchmark("Pendulum-v1", action_masks=True)
    with pytest.raises(InputError, match="has 3 values, but there are 4 actions"):
        EnvSpec(Dict({"action_mask": MultiBinary(3)}), Discrete(4), 1)
