"""The benchmarks that declare their parameters' ranges."""

import gymnasium
import numpy as np
import pytest

import metarl
from metarl.envs.gym_slots import simulator_of
from metarl.envs.locomotion import AntGoal, HopperParams, WalkerParams

ROBOTS = {"Hopper-v5": HopperParams, "Walker2d-v5": WalkerParams}


def values(split):
    return np.array([list(task.parameters.values()) for task in split.sample(400)])


@pytest.mark.slow
@pytest.mark.parametrize(("name", "count"), [("hopper-params", 16), ("walker-params", 28)])
def test_far_exponents_lie_wholly_outside_the_declared_ranges(name, count):
    benchmark = metarl.make_benchmark(name)
    assert list(benchmark.train.parameter_ranges.values()) == [(-3, 3)] * count
    near, far = values(benchmark.train), values(benchmark.splits["far"])
    assert 2.99 < np.abs(near).max() <= 3 <= np.abs(far).min() and 3.99 < np.abs(far).max() <= 4
    assert np.abs(np.sign(far).mean(axis=0)).max() < 0.2


@pytest.mark.slow
def test_ant_goals_are_even_by_area_and_far_ones_lie_in_a_ring():
    benchmark = metarl.make_benchmark("ant-goal")
    near, far = values(benchmark.train)[:, 0], values(benchmark.splits["far"])[:, 0]
    assert near.max() <= 3 <= far.min() < far.max() <= 4
    assert (near < 1.5).mean() == pytest.approx(0.25, abs=0.06)


def test_the_ant_pays_its_distance_and_its_costs():
    env = AntGoal()
    env.set_task([2, np.pi / 2])
    env.reset(seed=0)
    _, reward, _, _, info = env.step(np.full(8, 0.5))
    x, y = env.unwrapped.data.qpos[:2]
    contact = 5e-4 * np.square(env.unwrapped.data.cfrc_ext.clip(-1, 1)).sum()
    assert info["goal"] == pytest.approx([0, 2])
    assert reward == pytest.approx(-abs(x) - abs(y - 2) - 0.1 * 2 - contact)


@pytest.mark.parametrize("name", ROBOTS)
def test_exponents_scale_the_usual_robot_and_leave_nothing_behind(name):
    def rewards(env):
        env.reset(seed=0)
        return [env.step(np.full(env.action_space.shape, 0.2, "f"))[1] for _ in range(20)]

    env, usual = ROBOTS[name](), gymnasium.make(name)
    names, model, before = env.parameter_names, env.unwrapped.model, usual.unwrapped.model
    exponents = dict.fromkeys(names, 0)
    exponents |= {"foot_mass": 2, "leg_inertia": -1, "leg_joint_damping": 2, "floor_friction": 1}
    env.set_task(list(exponents.values()))
    assert model.body("foot").mass == pytest.approx(2.25 * before.body("foot").mass)
    assert model.body("leg").inertia == pytest.approx(before.body("leg").inertia / 1.5)
    assert model.joint("leg_joint").damping == pytest.approx(
        1.69 * before.joint("leg_joint").damping
    )
    assert model.geom("floor").friction == pytest.approx(1.5 * before.geom("floor").friction)
    assert model.body("torso").mass == before.body("torso").mass
    assert rewards(env) != pytest.approx(rewards(usual))
    env.set_task(np.zeros(len(names)))
    assert rewards(env) == pytest.approx(rewards(usual))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["hopper-params", "ant-goal", "sparse-reach"])
def test_they_pass_the_users_check(name):
    metarl.testing.check_benchmark(metarl.make_benchmark(name))


def test_sparse_reach_pays_once_and_only_within_reach():
    benchmark = metarl.make_benchmark("sparse-reach")
    tasks = [benchmark.train.task_at({"x": x, "y": 0}) for x in (2.15, 2.25)]
    slots, rng = simulator_of(tasks[0]).open(benchmark.spec), np.random.default_rng(0)
    slots.set_tasks(tasks)
    both = np.ones(2, bool)
    assert slots.reset(both, rng)[0] == pytest.approx([0, 0, 2.15, 0])
    steps = [slots.step(np.array([[5.0, 0]] * 2), both, rng) for _ in range(20)]
    assert sum(step.rewards for step in steps).tolist() == [1, 0]
    assert steps[-1].terminated.tolist() == [True, False] and steps[-1].truncated[1]
