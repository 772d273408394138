"""Gymnasium environments that give a reward and an end for each member of a team."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Dict, Discrete, Tuple

from metarl import InputError, gymnasium_benchmark
from metarl.envs.members import outcome
from metarl.evaluation.trained_agent import TrainedAgent
from tests.toys import score, smoke, train


class Pair(gymnasium.Env):
    """The members earn 1 and 3 a step, and are done after two steps and after five."""

    observation_space = action_space = Tuple([Discrete(2)] * 2)
    each = staticmethod(list)

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return self.each([0, 0]), {}

    def step(self, action):
        self.time += 1
        done = self.each([self.time >= 2, self.time >= 5])
        return self.each([0, 0]), self.each(self.rewards(action)), done, False, {}

    def rewards(self, action):
        return [1.0, 3.0]


class InArrays(Pair):
    each = staticmethod(np.array)


class ByName(Pair):
    observation_space = action_space = Dict({"a": Discrete(2), "b": Discrete(2)})
    each = staticmethod(lambda values: dict(zip("ab", values, strict=True)))


class OldGym(Pair):
    def step(self, action):
        seen, rewards, done, _, info = super().step(action)
        return seen, rewards, done, info


@pytest.mark.parametrize("env", [Pair, InArrays, ByName, OldGym])
def test_the_team_earns_the_mean_until_its_last_member_is_done(env):
    # Each epoch has a new sampler, which restores an unfinished episode by playing it again.
    algorithm = smoke("ppo", gymnasium_benchmark(env), slot_steps=3)
    assert train(algorithm, 1)[0].outcomes is None
    assert (train(algorithm, 1)[0].outcomes.returns == 10).all()
    assert score(algorithm, goals=1, adaptation_episodes=0, episodes=1)["average_return"] == 10


def test_a_loop_of_ones_own_passes_on_each_members_reward_and_end():
    benchmark, env = gymnasium_benchmark(Pair), Pair()
    agent = TrainedAgent(smoke("rl2", benchmark).agent, benchmark)
    seen, _ = env.reset()
    agent.reset()
    blank = agent.memory
    agent.begin_episode(explore=True)
    for _ in range(5):
        seen, *result, _ = env.step(agent.act(seen))
        agent.observe(seen, *result)
    agent.begin_episode()  # which would drop an episode that hadn't ended
    assert any((agent.memory[name] != blank[name]).any() for name in blank)


def test_a_team_is_cut_short_if_any_member_could_have_gone_on():
    assert outcome([0, 1], [0, 1], [True, False], [False, True]) == (0.5, False, True)
    assert outcome([0, 1], 2, False, [False, True]) == (2, False, False)


def test_rewards_that_are_not_the_members_are_refused():
    with pytest.raises(InputError, match=r"reward must be one number.*--wrappers"):
        outcome([0, 1], np.ones(3), False, False)


def test_a_game_of_rivals_is_refused():
    class Pennies(Pair):
        def rewards(self, action):
            return [1, -1] if action[0] == action[1] else [-1, 1]

    with pytest.raises(InputError, match="competitive: member 0 and member 1"):
        gymnasium_benchmark(Pennies)
