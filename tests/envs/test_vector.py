import copy
import pickle

import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.wrappers import vector as wrappers
from metaworld.env_dict import ALL_V3_ENVIRONMENTS

from metarl import InputError, MetaWorldVectorEnv, SimulationError, metaworld_tasks
from metarl.envs.metaworld import official
from tests.test_docs import PAGES, blocks

ENGINES = ["fast", "reference"]


def first_tasks(family, count=1):
    return metaworld_tasks(f"mt1:{family}", seed=0).train_tasks[:count]


@pytest.fixture(scope="module")
def tasks():
    return first_tasks("reach-v3") + first_tasks("drawer-close-v3")


def play(env, steps, seed=0):
    """Observations and rewards, as [time, slot, 40]."""
    rng = np.random.default_rng(seed)
    results = [env.step(rng.uniform(-1, 1, env.action_space.shape)) for _ in range(steps)]
    return np.array([np.column_stack(result[:2]) for result in results])


def official_env(task, **options):
    env = ALL_V3_ENVIRONMENTS[task.env_name](**options)
    env.set_task(task)
    return env


@pytest.mark.slow
@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_autoreset_matches_gymnasiums_own_vector_env(tasks, mode):
    ours = MetaWorldVectorEnv(tasks, autoreset_mode=mode)
    theirs = SyncVectorEnv([lambda t=t: official_env(t) for t in tasks], autoreset_mode=mode)
    assert isinstance(ours, VectorEnv) and ours.metadata["autoreset_mode"] == mode
    assert ours.action_space == theirs.action_space
    np.testing.assert_array_equal(ours.reset(seed=0)[0], theirs.reset(seed=0)[0])
    ours.action_space.seed(0)
    finals = 0
    for _ in range(505):
        actions = ours.action_space.sample()
        (*got, infos), (*expected, their_infos) = ours.step(actions), theirs.step(actions)
        assert got[0] in ours.observation_space
        for mine, other in zip(got, expected, strict=True):
            assert mine.dtype == other.dtype
            np.testing.assert_allclose(mine, other, atol=1e-6, rtol=0)
        assert ("final_obs" in infos) == ("final_obs" in their_infos)
        if "final_obs" in infos:
            finals += 1
            np.testing.assert_allclose(
                np.stack(infos["final_obs"]), np.stack(their_infos["final_obs"]), atol=1e-6
            )
            assert (infos["final_info"]["success"] == their_infos["final_info"]["success"]).all()
    assert finals == (mode == AutoresetMode.SAME_STEP)


def test_disabled_autoreset_waits_for_a_masked_reset(tasks):
    env = MetaWorldVectorEnv(tasks, autoreset_mode=AutoresetMode.DISABLED)
    first, _ = env.reset()
    last = play(env, 500)[-1, :, :39]
    observations, _ = env.reset(options={"reset_mask": np.array([True, False])})
    np.testing.assert_array_equal(observations, [first[0], last[1]])
    with pytest.raises(InputError, match="slot 1 has no episode"):
        play(env, 1)


@pytest.mark.slow
def test_gymnasiums_vector_wrappers_work(tasks):
    bare = MetaWorldVectorEnv(tasks)
    bare.reset()
    returns = play(bare, 500)[..., -1].sum(0)
    env = wrappers.RecordEpisodeStatistics(wrappers.ClipAction(MetaWorldVectorEnv(tasks)))
    env = wrappers.DictInfoToList(wrappers.NormalizeReward(wrappers.NormalizeObservation(env)))
    env.reset(seed=0)
    rng = np.random.default_rng(0)
    for _ in range(500):
        *_, infos = env.step(rng.uniform(-1, 1, (2, 4)))
    np.testing.assert_allclose([info["episode"]["r"] for info in infos], returns, rtol=1e-4)
    assert [info["episode"]["l"] for info in infos] == [500, 500]
    assert "success" in infos[0]


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
def test_a_reused_env_plays_like_a_fresh_one(engine):
    before = first_tasks("basketball-v3", 2) + first_tasks("door-lock-v3")
    after = [*first_tasks("door-lock-v3", 3)[1:], first_tasks("basketball-v3", 3)[2]]
    reused, fresh = (MetaWorldVectorEnv(tasks, engine=engine) for tasks in (before, after))
    reused.reset()
    play(reused, 30, seed=1)
    reused.set_tasks(after)
    np.testing.assert_array_equal(reused.reset()[0], fresh.reset()[0])
    np.testing.assert_array_equal(play(reused, 30), play(fresh, 30))


@pytest.mark.slow
@pytest.mark.parametrize("target", ENGINES)
@pytest.mark.parametrize("source", ENGINES)
def test_a_saved_slot_carries_on_anywhere(source, target):
    # bin-picking's reward remembers its first step; the hand pushes the cube so that it matters.
    env = MetaWorldVectorEnv(first_tasks("bin-picking-v3"), engine=source)
    observations, _ = env.reset()
    for _ in range(490):
        towards_cube = 20 * (observations[:, 4:7] - observations[:, :3]) + [0.3, 0, 0]
        observations, *_ = env.step(np.column_stack([towards_cube, [0.5]]))
    state = pickle.loads(pickle.dumps(env.get_state(0)))
    expected = play(env, 20)  # through the episode's end

    other = MetaWorldVectorEnv(first_tasks("reach-v3"), engine=target)
    np.testing.assert_array_equal(other.set_state(0, state), observations[0])
    np.testing.assert_allclose(play(other, 20), expected, rtol=0, atol=1e-12 * (source != target))


@pytest.mark.slow
def test_v1_rewards_take_the_reference_path(tasks):
    env = MetaWorldVectorEnv(tasks[:1], reward_version="v1")
    oracle = official_env(tasks[0], reward_function_version="v1")
    env.reset(), oracle.reset()
    action = np.array([0, 1, 0, 1], np.float32)
    assert env.engine == "reference"
    rewards = [env.step(action[None])[1][0] for _ in range(20)]
    assert rewards == [oracle.step(action)[1] for _ in range(20)]
    assert max(rewards) > 10  # beyond any v2 reward


def test_unverified_versions_take_the_reference_path_and_say_so(tasks, monkeypatch, request):
    monkeypatch.setitem(official.VERIFIED_VERSIONS, "mujoco", "0.1")
    official.unverified_versions.cache_clear()
    request.addfinalizer(official.unverified_versions.cache_clear)
    with pytest.warns(UserWarning, match="reference path.*mujoco 0.1, not on mujoco 3"):
        assert MetaWorldVectorEnv(tasks).engine == "reference"


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
def test_a_nan_action_is_reported_with_its_task_and_steps_nothing(tasks, engine):
    env, untouched = (MetaWorldVectorEnv(tasks, engine=engine) for _ in range(2))
    env.reset(), untouched.reset()
    with pytest.raises(SimulationError, match=r"drawer-close-v3 \(goal .*isn't finite"):
        env.step(np.array([[1, 1, 1, 1], [0, np.nan, 0, 0]]))
    np.testing.assert_array_equal(play(env, 2), play(untouched, 2))


@pytest.mark.slow
@pytest.mark.parametrize("velocity", [1e9, np.nan])
@pytest.mark.parametrize("engine", ENGINES)
def test_an_unstable_simulation_is_reported_with_its_task(
    tasks, engine, velocity, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)  # MuJoCo writes its own log here
    env = MetaWorldVectorEnv(tasks, engine=engine)
    env.reset()
    expected = play(env, 3)
    env._engine._slots[1].data.qvel[:] = velocity
    with pytest.raises(SimulationError, match=r"drawer-close-v3 .*step 3: .*unstable"):
        play(env, 1)
    env.reset()
    np.testing.assert_array_equal(play(env, 3), expected)


def test_it_can_outlast_a_blow_up_as_the_official_one_does(tasks, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    env = copy.deepcopy(MetaWorldVectorEnv(tasks[1:], on_unstable="continue"))
    oracle, action = official_env(tasks[1]), np.full(4, 0.5)
    env.reset(), oracle.reset()
    for time in range(8):
        if time == 3:
            env._engine._slots[0].data.qvel[:] = oracle.data.qvel[:] = 1e9
        if time == 4:
            env = pickle.loads(pickle.dumps(env))
        (seen, rewards, *_), (expected, reward, *_) = env.step(action[None]), oracle.step(action)
        np.testing.assert_allclose([*seen[0], *rewards], [*expected, reward], atol=1e-6)
    [message] = caplog.messages
    assert "step 3: the simulation went unstable" in message


@pytest.mark.parametrize("engine", ["fast", pytest.param("reference", marks=pytest.mark.slow)])
def test_a_copy_carries_on_by_itself(tasks, engine):
    env = MetaWorldVectorEnv(tasks, engine=engine, autoreset_mode=AutoresetMode.SAME_STEP)
    unstarted = copy.deepcopy(env)
    np.testing.assert_array_equal(env.reset()[0], unstarted.reset()[0])
    play(env, 5)
    env._engine.steps[0] = 497  # so that its episode ends
    twins = [copy.copy(env), copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    expected = play(env, 6)
    for twin in twins:
        assert twin.engine == engine
        np.testing.assert_array_equal(play(twin, 6), expected)


@pytest.mark.slow
def test_the_manuals_adapter_steps_as_stable_baselines3s_own_does(tasks):
    from stable_baselines3.common.vec_env import DummyVecEnv

    [code] = [code for _, code in blocks(PAGES["engine"]) if code.startswith("# sb3_")]
    exec(code, recipe := {"__name__": "recipe"})
    ours = recipe["MetaWorldVecEnv"](tasks)
    theirs = DummyVecEnv([lambda task=task: official_env(task) for task in tasks])
    np.testing.assert_array_equal(ours.reset(), theirs.reset())
    solved, ends, push = np.zeros(2, bool), [], np.tile(np.float32([0, 1, -0.4, 1]), (2, 1))
    for time in range(502):
        actions = push if time < 100 else -push
        (*got, infos), (*expected, their_infos) = ours.step(actions), theirs.step(actions)
        for mine, other in zip(got, expected, strict=True):
            np.testing.assert_allclose(mine, other, atol=1e-6, rtol=0)
        solved |= [bool(info["success"]) for info in their_infos]
        for slot, (mine, other) in enumerate(zip(infos, their_infos, strict=True)):
            assert mine["TimeLimit.truncated"] == other["TimeLimit.truncated"]
            if "terminal_observation" in other:
                last = mine["terminal_observation"], other["terminal_observation"]
                np.testing.assert_allclose(*last, atol=1e-6, rtol=0)
                ends.append((mine["is_success"], solved[slot]))
    assert ends == [(False, False), (True, True)]


def test_misuse_is_named(tasks):
    env = MetaWorldVectorEnv(tasks)
    for misuse, message in [
        (lambda: play(env, 1), r"call reset\(\) first"),
        (lambda: env.get_state(0), r"call reset\(\) first"),
        (lambda: env.get_state(2), "between 0 and 1"),
        (lambda: env.step(np.zeros(4)), r"shape \(2, 4\)"),
        (lambda: env.set_tasks(tasks[:1]), "expected 2 tasks"),
        (lambda: MetaWorldVectorEnv([]), "at least one task"),
        (lambda: MetaWorldVectorEnv(["reach-v3"]), "expected a metaworld.Task"),
        (lambda: MetaWorldVectorEnv(tasks, engine="quick"), "unknown engine"),
        (lambda: MetaWorldVectorEnv(tasks, on_unstable="skip"), "unknown on_unstable"),
    ]:
        with pytest.raises(InputError, match=message):
            misuse()
