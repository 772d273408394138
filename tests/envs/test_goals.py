import metaworld
import mujoco
import numpy as np
import pytest
from metaworld.sawyer_xyz_env import SawyerXYZEnv

from metarl import InputError, metaworld_tasks
from metarl.envs.metaworld import goals as goals_module
from metarl.envs.metaworld.goals import Goal
from metarl.envs.metaworld.official import lean_model


def goals(tasks):
    return [Goal.from_official(task) for task in tasks]


def assert_same_tasks(ours, official):
    assert goals(ours.train_tasks) == goals(official.train_tasks)
    assert goals(ours.test_tasks) == goals(official.test_tasks)


@pytest.mark.slow
def test_ml10_has_the_official_goals():
    assert_same_tasks(metaworld_tasks("ML10", seed=42), metaworld.ML10(seed=42))


@pytest.mark.slow
@pytest.mark.parametrize("suite", ["ML1", "MT1"])
def test_one_family_suites_have_the_official_goals(suite):
    official = getattr(metaworld, suite)("push-v3", seed=7)
    assert_same_tasks(metaworld_tasks(f"{suite}:Push-v3", seed=7), official)


@pytest.mark.slow
@pytest.mark.parametrize("suite", ["ML25", "ML45", "MT10", "MT25", "MT50"])
def test_large_suites_have_the_official_goals(suite, monkeypatch):
    # The official draw takes a minute a suite; without textures or settling the hand, seconds.
    def without_settling(env, steps=None):
        mujoco.mj_forward(env.model, env.data)
        env.init_tcp = env.tcp_center

    monkeypatch.setattr(SawyerXYZEnv, "_reset_hand", without_settling)
    monkeypatch.setattr(mujoco.MjModel, "from_xml_path", lean_model)
    assert_same_tasks(metaworld_tasks(suite, seed=1), getattr(metaworld, suite)(seed=1))


def test_drawing_leaves_the_global_generator_alone():
    np.random.seed(0)
    expected = np.random.random()
    np.random.seed(0)
    metaworld_tasks("mt1:reach-v3", seed=5)
    assert np.random.random() == expected


@pytest.mark.slow
def test_unverified_versions_draw_with_the_official_code(monkeypatch):
    expected = metaworld_tasks("mt1:reach-v3", seed=5)
    monkeypatch.setattr(goals_module, "unverified_versions", lambda: "metaworld 9")
    monkeypatch.setattr(goals_module, "goal_drawer", None)
    assert_same_tasks(metaworld_tasks("mt1:reach-v3", seed=5), expected)


@pytest.mark.parametrize(
    ("name", "message"),
    [("ml11", "did you mean"), ("ml1", "needs a family"), ("ml1:reach-v2", "'reach-v3'")],
)
def test_bad_names_are_refused(name, message):
    with pytest.raises(InputError, match=message):
        metaworld_tasks(name, seed=0)
