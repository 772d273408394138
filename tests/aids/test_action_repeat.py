"""Held actions, short training episodes and the bonus for success."""

import numpy as np
import pytest

import metarl
from metarl.aids.rewards import SuccessBonus
from metarl.envs.gym_slots import GymSlots
from metarl.envs.task import Slots
from metarl.evaluation.trained_agent import TrainedAgent
from metarl.registry import ALGORITHMS
from tests.toys import (
    IMITATORS,
    OFFLINE,
    Bits,
    Counter,
    Target,
    demonstrate,
    families_of,
    score,
    smoke,
    toy_for,
    train,
)

RNG = np.random.default_rng
PACED = [name for name in ALGORITHMS if name not in (*IMITATORS, *OFFLINE)]


class Echo(metarl.Agent):
    """Plays a tenth of one more than the step count, and remembers its last reward."""

    action_repeat = 3

    def initial_state(self, families):
        return {"reward": np.zeros(len(families))}

    def act(self, memory, observations, rng):
        return (observations + 1) / 10, {}, memory

    def observe(self, memory, observations, actions, rewards, done):
        return {"reward": rewards}


def counters():
    return families_of(8, long=lambda: Counter(succeeds_at=[5]), short=lambda: Counter(length=4))


def collect(**asked):
    benchmark, sampler = counters(), metarl.LocalSampler(shards=1)
    agent, tasks = Echo(benchmark.spec), sorted(benchmark.train.sample(2), key=str)
    return sampler.collect(agent, sampler.start(agent, tasks, RNG(0)), **asked)


def test_a_held_action_earns_the_sum_of_its_steps_and_stops_at_an_episodes_end():
    batch, [shard] = collect()
    np.testing.assert_allclose(batch.rewards, [[0.3, 1.2, 1.4], [0.3, 0.4, 0]], rtol=1e-6)
    assert batch.env_infos["steps"].tolist() == [[3, 3, 2], [3, 1, 0]] and batch.n_steps == 12
    assert batch.env_infos["success"][0].tolist() == [0, 1, 0]
    assert batch.final_observations.ravel().tolist() == [8, 4]
    assert batch.truncated[0, 2] and batch.terminated[1, 1] and batch.done.sum() == 2
    np.testing.assert_allclose(shard.memory["reward"], [1.4, 0.4], rtol=1e-6)
    np.testing.assert_allclose(
        SuccessBonus(10).rewards(batch) - batch.rewards, [[0, 30, 0], [0] * 3]
    )


def test_a_short_episode_is_truncated_exactly_and_a_termination_there_stays_one():
    batch, _ = collect(episodes=2, episode_length=4)
    assert batch.env_infos["steps"].tolist() == [[3, 1, 3, 1]] * 2
    assert batch.truncated.tolist() == [[0, 1, 0, 1], [0] * 4] and batch.terminated[1, 1::2].all()
    assert batch.final_observations.ravel().tolist() == [4] * 4


def test_saved_episodes_and_a_loaded_agent_go_step_by_step(tmp_path):
    batch, _ = collect(every_step=True)
    played = [0.1] * 3 + [0.4] * 3 + [0.7] * 2
    assert batch.observations[0, :, 0].tolist() == list(range(8)) and batch.valid[1].sum() == 4
    np.testing.assert_allclose(batch.actions[0, :, 0], played, rtol=1e-6)

    agent = TrainedAgent(Echo(counters().spec), counters())
    [episode] = agent.adapt(agent.task("long"), 1)
    np.testing.assert_allclose(episode.actions.ravel(), played, rtol=1e-6)
    assert agent.memory["reward"] == pytest.approx(1.4) and episode.success

    algorithm = smoke("ppo", families_of(8, one=Counter), action_repeat=3)
    assert np.load(demonstrate(algorithm, tmp_path / "a.npz"))["lengths"].tolist() == [8] * 4


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["fast", "reference"])
def test_metaworld_holds_an_action_as_single_steps_do(engine):
    benchmark = metarl.make_benchmark(
        "metaworld", train_families=["reach-v3", "push-v3"], engine=engine
    )
    tasks, rng = benchmark.train.sample(3), RNG(0)
    together, singly = (tasks[0].make_env.open(benchmark.spec) for _ in range(2))
    for slots in (together, singly):
        slots.set_tasks(tasks)
        slots.reset(np.ones(3, bool), rng)
        slots._engine.steps[0] = 493
    for _ in range(2):
        actions, counts = rng.uniform(-1, 1, (3, 4)).astype(np.float32), np.array([4, 1, 3])
        held = together.hold(actions, counts, rng)
        np.testing.assert_equal(held, Slots.hold(singly, actions, counts, rng))
    assert held[1].tolist() == [3, 1, 3] and held[0].truncated.tolist() == [1, 0, 0]


@pytest.mark.parametrize("name", PACED)
def test_training_counts_simulated_steps_and_scoring_has_the_whole_horizon(name):
    benchmark, steps = toy_for(name), []
    algorithm, sampler = (
        smoke(name, benchmark, action_repeat=2, episode_length=6),
        metarl.LocalSampler(shards=1),
    )
    plain = GymSlots.step
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            GymSlots,
            "step",
            lambda s, *a: (steps.append((a[1].sum(), s._steps.max())), plain(s, *a))[1],
        )
        result = algorithm.train_epoch(sampler, 0)
        assert (
            result.steps == sum(count for count, _ in steps) and max(age for _, age in steps) == 5
        )
        score(algorithm)
        assert max(age for _, age in steps) == 9


class Lure(Target):
    """Pays most at 0, and succeeds only near 0.7."""

    def step(self, action):
        observation, _, *ends, info = super().step(action)
        return observation, -0.3 * abs(float(action[0])), *ends, info


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("ppo", {"slots_per_family": 8}),
        ("rl2", {"trials": 8}),
        ("sac", {"updates": 3, "reward_scale": 1.0}),
    ],
)
def test_the_bonus_leads_to_success_and_stays_out_of_logs_and_inputs(name, settings):
    def trained(bonus):
        algorithm = smoke(
            name,
            families_of(10, one=lambda: Lure(0.7)),
            success_bonus=bonus,
            learning_rate=1e-2,
            discount=0,
            **settings,
        )
        return algorithm, train(algorithm, 15)

    (plain, first), (lured, second) = trained(0), trained(3)
    assert (score(plain)["success_rate"], score(lured)["success_rate"]) == (0, 1)
    assert second[-1].outcomes.returns.max() <= 0
    if name != "sac":  # whose first epoch already acts on what it has learned
        np.testing.assert_array_equal(first[0].outcomes.returns, second[0].outcomes.returns)


def test_hindsight_refuses_rewards_that_it_cannot_work_out():
    with pytest.raises(metarl.InputError, match="can't go with action_repeat"):
        smoke("dqn", metarl.gymnasium_benchmark(Bits), action_repeat=2)
