"""What policies are shown on Meta-World."""

import contextlib
import dataclasses

import numpy as np
import pytest
from metarl.nets.offsets import offsets

import metarl
from metarl.envs.metaworld.disguise import Disguised
from tests import toys


@pytest.fixture(scope="module")
def benchmark():
    return metarl.make_benchmark("ml1:push-v3")


def test_offsets_by_hand_and_wherever_the_origin_is():
    points = [np.array([0.06, 0.08, 0]), np.zeros(3), np.zeros(3)]
    expected = np.arcsinh([3, 4, 0, 5, 3, 4, 0, 5, 0, 0, 0, 0])
    assert offsets(points) == pytest.approx(expected)
    assert offsets([point + 0.7 for point in points]) == pytest.approx(expected)


def test_offsets_reach_the_critic_from_the_hidden_goal_and_never_the_policy(benchmark):
    algorithm = toys.smoke("rl2", benchmark, offsets=True, orientations=False, trials=1)
    sampler, agent = metarl.LocalSampler(shards=1), algorithm.agent
    shards = sampler.start(agent, benchmark.train.sample(1), np.random.default_rng(0))
    batch, _ = sampler.collect(agent, shards)
    moved = dataclasses.replace(batch, env_infos={"goal": batch.env_infos["goal"] + 0.1})
    here, there = (algorithm._experience(each).situations for each in (batch, moved))
    assert here.inputs.equal(there.inputs) and not here.goals[..., 3:].equal(there.goals[..., 3:])
    assert batch.observations[..., 7:11].any() and not here.inputs[..., 7:11].any()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["maml", "pearl", "ppo", "sac"])
def test_offsets_enter_every_kind_of_policy(name, benchmark):
    sizes = {"trials": 1, "episodes_per_step": 1} if name == "maml" else {}
    algorithm = toys.smoke(name, benchmark, offsets=True, **sizes)
    toys.train(algorithm, 1)
    assert algorithm.agent.normaliser.mean[39:].ne(0).tolist() == [True] * 4


def test_compressed_rewards_by_hand(benchmark):
    agent = toys.smoke("rl2", benchmark, compress_rewards=True).agent
    memory, nothing = agent.initial_state([""]), (np.zeros((1, 39)), np.zeros((1, 4)))
    for reward in 0.05 * np.sinh([1, 1.01]):
        memory = agent.observe(memory, *nothing, np.array([reward]), np.zeros(1, bool))
    assert memory["feedback"][0, -3:-1] == pytest.approx([1.01, np.arcsinh(3)], rel=1e-5)


def test_a_disguise_changes_the_view_and_not_the_task(benchmark):
    [task], rng = benchmark.train.sample(1), np.random.default_rng(0)
    mirrored = dataclasses.replace(task, params=Disguised(task.params, True, (0.1, 0.2, 0.3)))
    with contextlib.closing(task.make_env.open(benchmark.spec)) as slots:
        slots.set_tasks([task, mirrored])
        slots.reset(both := np.ones(2, bool), rng)
        for action in rng.uniform(-1, 1, (20, 4)).astype(np.float32):
            step = slots.step(np.stack([action, action * np.float32([-1, 1, 1, 1])]), both, rng)
            assert step.rewards[0] == step.rewards[1]
    real, seen = np.hstack([step.observations, step.goals])
    for start in (0, 4, 18, 22, 39):
        real[start : start + 3] = real[start : start + 3] * [-1, 1, 1] + [0.1, 0.2, 0.3]
    assert seen == pytest.approx(real, abs=1e-6) and not seen[36:39].any()


@pytest.mark.parametrize(
    ("setting", "message"),
    [({"offsets": True}, "two positions"), ({"disguise": 0.1}, "only Meta-World")],
)
def test_other_benchmarks_refuse_them(setting, message):
    with pytest.raises(metarl.InputError, match=message):
        toys.smoke("rl2", metarl.make_benchmark("navigation"), **setting)
