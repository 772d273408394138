"""A repeated action is held only for as long as the action mask allows it."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces

from metarl import Aid, LocalSampler, gymnasium_benchmark
from metarl.evaluation.trained_agent import TrainedAgent
from metarl.training.export import exported
from tests.algos.test_teams import Game, Sacrifice
from tests.toys import smoke, train

HORIZON = 12


def allowed_at(time):
    """One option of two, which changes after every third step."""
    return np.eye(2, dtype=np.int8)[time // 3 % 2]


class Turns(gymnasium.Env):
    """Pays 1 a step, and fails on an action that its mask forbids."""

    observation_space = spaces.Box(0, HORIZON, (1,))
    action_space = spaces.Discrete(2, start=5)
    max_episode_length = HORIZON

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.zeros(1), {"action_mask": self.mask()}

    def step(self, action):
        assert self.is_legal(action)
        self.time += 1
        return np.array([self.time]), 1.0, False, False, {"action_mask": self.mask()}

    def mask(self):
        return allowed_at(self.time)

    def is_legal(self, action):
        return allowed_at(self.time)[action - 5]


class SeveralChoices(Turns):
    """The first choice's mask allows nothing, which leaves it free."""

    action_space = spaces.MultiDiscrete([3, 2])

    def mask(self):
        return np.zeros(3, np.int8), allowed_at(self.time)

    def is_legal(self, action):
        return allowed_at(self.time)[action[1]]


class TeamTurns(Game):
    length = HORIZON

    def info(self, name):
        return {"action_mask": allowed_at(self.time)} if name == "b" else {}

    def rewards(self, actions):
        assert allowed_at(self.time)[actions["b"]]
        return dict.fromkeys(actions, 1.0)


def played(algorithm, slots=1, **request):
    sampler = algorithm.aids.around(LocalSampler(shards=1))
    tasks = algorithm.benchmark.train.sample(1) * slots
    shards = sampler.start(algorithm.agent, tasks, np.random.default_rng(0))
    return sampler.collect(algorithm.agent, shards, **request)[0]


@pytest.mark.parametrize(
    ("env", "options"),
    [
        (Turns, {"action_masks": True}),
        (SeveralChoices, {"action_masks": True}),
        (TeamTurns, {"team": "shared"}),
        (TeamTurns, {"team": "central"}),
    ],
)
def test_the_agent_chooses_again_when_the_mask_forbids_its_action(env, options):
    algorithm = smoke("ppo", gymnasium_benchmark(env, **options), action_repeat=2)
    assert played(algorithm).rewards.tolist() == [[2, 1] * 4]
    assert played(algorithm, every_step=True).rewards.tolist() == [[1] * HORIZON]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ppo", "dqn", "rl2", "maml"])
def test_an_algorithm_learns_from_episodes_with_more_actions_than_repeats(name):
    algorithm = smoke(name, gymnasium_benchmark(Turns, action_masks=True), action_repeat=4)
    train(algorithm, 2)
    assert played(algorithm).rewards.tolist() == [[3] * 4]


def test_a_member_that_leaves_cuts_no_repeat_short():
    algorithm = smoke("ppo", gymnasium_benchmark(Sacrifice, team="central"), action_repeat=3)
    batch = played(algorithm, slots=20)
    assert batch.rewards.shape == (20, 1) and set(batch.rewards[:, 0]) == {0, 2}


def test_random_starts_shorter_than_the_repeat_are_played():
    class Clock(Turns):
        action_space = spaces.Box(-1, 1, (1,))

        def is_legal(self, action):
            return True

    algorithm = smoke("ppo", gymnasium_benchmark(Clock), action_repeat=4, random_start_steps=3)
    assert set(played(algorithm, slots=50).observations[:, 0, 0]) == {0, 1, 2, 3}


def test_an_aid_never_explores_with_a_forbidden_action():
    class Explorer(Aid):
        def explore(self, count, rng):
            return np.arange(count) % 2, np.full(count, 5)

    algorithm = smoke("ppo", gymnasium_benchmark(Turns, action_masks=True), aid=[Explorer])
    assert played(algorithm, slots=2).observations[:, 0, -1].tolist() == [3, 0]


def test_a_short_episode_keeps_its_length_across_collections():
    benchmark = gymnasium_benchmark(Turns, action_masks=True)
    algorithm = smoke("ppo", benchmark, action_repeat=4, episode_length=11)
    sampler = algorithm.aids.around(LocalSampler(shards=1))
    shards = sampler.start(algorithm.agent, benchmark.train.sample(1), np.random.default_rng(0))
    rewards = []
    for _ in range(5):
        batch, shards = sampler.collect(algorithm.agent, shards, steps=1)
        rewards.append(batch.rewards.item())
    assert rewards == [3, 3, 3, 2, 3]


@pytest.mark.parametrize("env", [Turns, SeveralChoices])
def test_a_loaded_agent_chooses_again_too(env):
    benchmark = gymnasium_benchmark(env, action_masks=True)
    agent = TrainedAgent(smoke("rl2", benchmark, action_repeat=4).agent, benchmark)
    assert agent.play(benchmark.train.sample(1)[0]).rewards.sum() == HORIZON


@pytest.mark.slow
@pytest.mark.parametrize("env", [Turns, SeveralChoices])
def test_an_exported_policy_chooses_again_too(env):
    benchmark = gymnasium_benchmark(env, action_masks=True)
    program = exported(smoke("ppo", benchmark, action_repeat=4).agent, benchmark, sampled=False)
    policy, memory = program.module(), program.example_inputs[0][3]
    game = benchmark.train.sample(1)[0].make_env()
    seen, _ = game.reset()
    for time in range(HORIZON):
        inputs = map(torch.tensor, (benchmark.spec.flatten(seen), 0.0, time == 0))
        action, memory = policy(*inputs, memory)
        assert game.unwrapped.is_legal(action.numpy())
        seen, *_ = game.step(action.numpy())
