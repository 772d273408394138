import dataclasses
import math

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box

import metarl
from metarl import EnvSpec, InputError, LocalSampler, make_benchmark
from metarl.aids.rewards import ObjectBonus
from metarl.sampling.batch import EpisodeBatch
from tests.toys import smoke, train

SPEC = EnvSpec(Box(-9, 9, (6,)), Box(-1, 1, (1,)), 12, positions=(0, 3))


def batch_of(heights, gaps, ends=()):
    """One slot, in which the hand is `gaps` above the object. Each action lasts two steps."""
    seen = np.zeros((1, len(heights), 6), np.float32)
    seen[..., 2], seen[..., 5] = np.add(heights, gaps), heights
    valid = np.ones((1, len(heights) - 1), bool)
    done = np.isin(np.arange(valid.size), ends)[None]
    return EpisodeBatch(
        families=np.array(["a"]),
        task_ids=np.array(["0"]),
        first_steps=np.zeros(1, int),
        last_observations=seen[:, -1],
        observations=seen[:, :-1],
        actions=np.zeros((*valid.shape, 1)),
        rewards=np.ones(valid.shape),
        valid=valid,
        terminated=~valid,
        truncated=done,
        final_observations=seen[:, 1:][done],
        agent_infos={},
        env_infos={"steps": 2 * valid},
    )


def test_it_pays_for_nearness_and_for_rare_moves_within_reach_by_family():
    bonus, batch = (
        ObjectBonus(SPEC, "ab", 6.0),
        batch_of([0.5, 0.5, 0.5, 0.6, 0.9], [0, 0, 0, 0, 0.1]),
    )

    def paid(family):
        return (
            (bonus.rewards(dataclasses.replace(batch, families=np.array([family])))[0] - 1) / 2
        ).tolist()

    first = [1 + 6 / math.sqrt(2), 1 + 6 / math.sqrt(2), 1 + 6, math.exp(-1)]
    assert paid("a") == pytest.approx(first, rel=1e-5)
    assert paid("a")[2] == pytest.approx(1 + 6 / math.sqrt(1.99))
    assert paid("b") == pytest.approx(first, rel=1e-5)


def test_a_move_counts_from_its_own_episodes_start():
    bonus = ObjectBonus(SPEC, "a", 1.0)
    bonus.rewards(batch_of([0.1, 0.3, 0.3, 0.5], 0, ends=[0]))
    assert sorted(bonus.visits[bonus.visits > 0].tolist()) == [1, 2]  # at rest, and 0.2 up twice


class Lift(gymnasium.Env):
    """The hand picks the object up from far below. Only one that is back at the top pays."""

    observation_space, action_space = SPEC.observation_space, SPEC.action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.hand, self.thing = 0.0, -0.4
        return self.seen(), {}

    def step(self, action):
        held = self.hand <= self.thing
        self.hand = max(self.hand + 0.1 * float(action[0]), -0.4)
        self.thing = self.hand if held else self.thing
        return self.seen(), float(self.thing > 0), False, False, {"success": self.thing > 0}

    def seen(self):
        return np.array([0, 0, self.hand, 0, 0, self.thing], np.float32)


@pytest.mark.slow
def test_a_move_counts_from_its_episodes_start_in_an_earlier_collection():
    class Rising(Lift):
        def step(self, action):
            self.hand = self.thing = self.thing + 0.03
            return self.seen(), 0.0, False, False, {}

    def visited(slot_steps):
        benchmark = metarl.Benchmark(
            name="up", spec=SPEC, train=metarl.ConstructEnvsSampler([Rising])
        )
        sizes = {"slot_steps": slot_steps, "collections": 24 // slot_steps}
        algorithm = smoke("sac", benchmark, object_bonus=1.0, **sizes)
        train(algorithm, 1)
        return algorithm.aids.parts["object_bonus"].visits.nonzero().tolist()

    assert visited(1) == visited(8) == visited(24) and len(visited(1)) == 4


@pytest.mark.slow
def test_it_leads_ppo_to_a_reward_that_noise_does_not_find():
    def successes(bonus):
        benchmark = metarl.Benchmark(
            name="lift", spec=SPEC, train=metarl.ConstructEnvsSampler([Lift])
        )
        sizes = {"slots_per_family": 16, "minibatches": 4, "learning_rate": 5e-3, "offsets": True}
        algorithm = smoke("ppo", benchmark, object_bonus=bonus, initial_std=0.5, **sizes)
        return train(algorithm, 60)[-1].outcomes.successes.mean()

    assert successes(0) == 0 and successes(0.5) > 0.5


def test_the_policy_and_the_log_never_see_it():
    def first_epoch(bonus):
        algorithm = smoke(
            "rl2", make_benchmark("ml1:push-v3"), object_bonus=bonus, episode_length=9
        )
        returns = algorithm.train_epoch(LocalSampler(shards=1), 0).outcomes.returns.tolist()
        return (
            returns,
            algorithm.agent.normaliser.mean.tolist(),
            algorithm.learner.critic.heads.mean,
        )

    with_it, without = first_epoch(3.0), first_epoch(0.0)
    assert with_it[:2] == without[:2] and with_it[2] > without[2]


@pytest.mark.slow
def test_rl2s_kin_have_it_on_ml45_beside_the_success_bonus_that_was_tuned_with_it():
    benchmark = make_benchmark("ml45")
    for name in ("rl2", "rl2-trpo", "varibad"):
        recipe = metarl.preset(name, benchmark)
        aids = metarl.algorithm_class(name)(recipe.benchmark, recipe.config).aids
        assert (aids.settings.object_bonus, aids.settings.success_bonus) == (3, 8)
        assert isinstance(aids.parts["object_bonus"], ObjectBonus)


def test_it_needs_a_hand_and_an_object():
    with pytest.raises(InputError, match="at least two positions"):
        smoke("ppo", make_benchmark("Pendulum-v1"), object_bonus=1)
