"""The same two episodes, as users and other libraries write them."""

import json
import pickle
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple

from metarl import InputError, gymnasium_benchmark, make_benchmark
from metarl.evaluation.demonstrations import read_demonstrations

SEEN = np.arange(14, dtype=np.float32).reshape(7, 2)  # of three steps, and then of two
ACTIONS = np.float32([[-2], [-1], [0], [1], [2]])
OBSERVATION_SPACE, ACTION_SPACE = Box(0, 20, (2,)), Box(-2, 2, (1,))
OWN = {
    "observations": SEEN[[0, 1, 2, 4, 5]],
    "actions": ACTIONS,
    "terminated": np.array([0, 0, 1, 0, 0], bool),
    "lengths": np.array([3, 2]),
    "final_observations": SEEN[[3, 6]],
}


class Trap:
    def __reduce__(self):
        return pytest.fail, ("something was unpickled",)


class Toy(gymnasium.Env):
    """Terminates at the step `last`."""

    def __init__(self, observation_space, action_space, last):
        self.observation_space, self.action_space, self.last = observation_space, action_space, last

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        self.time += 1
        return self.observation_space.sample(), 0.0, self.time == self.last, False, {}


def read(path, observation_space=OBSERVATION_SPACE, action_space=ACTION_SPACE, last=3, horizon=3):
    benchmark = gymnasium_benchmark(
        lambda: Toy(observation_space, action_space, last), name="toy", horizon=horizon
    )
    return read_demonstrations(Path(path), benchmark)


def saved(folder, **changes):
    np.savez(folder / "a.npz", **OWN | changes)
    return folder / "a.npz"


def assert_the_two_episodes(trajectories):
    steps, lengths = trajectories
    assert lengths.tolist() == [3, 2] and lengths.dtype == np.int64
    for found, expected in [
        (steps.observations, OWN["observations"]),
        (steps.actions, ACTIONS),
        (steps.next_observations, SEEN[[1, 2, 3, 5, 6]]),
        (steps.terminated, OWN["terminated"]),
    ]:
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"lengths": np.uint8([3, 2])},
        {"lengths": np.uint64([[3], [2]])},
        {"lengths": [3.0, 2.0], "terminated": [0.0, 0, 1, 0, 0]},
        {"terminated": [True, False]},
        {"phases": [b"scored", b"Scored "]},
        {"actions": [-2, -1, 0, 1, 2]},
        {"observations": OWN["observations"][:, None].astype(float)},
        {"infos": np.array([Trap()])},
    ],
)
def test_a_file_of_ones_own_reads_the_same_in_any_type(tmp_path, changes):
    assert_the_two_episodes(read(saved(tmp_path, **changes)))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"lengths": [2.5, 2.5]}, "don't agree with its lengths"),
        ({"lengths": np.uint64([2**64 - 1, 6])}, "don't agree with its lengths"),
        ({"lengths": [2, 3]}, "terminates before the end"),
        ({"final_observations": SEEN[:1]}, "don't agree with its lengths"),
        ({"terminated": [0.99, 0]}, "must be 0 or 1"),
        ({"phases": ["scored", "expert"]}, "has the phase 'expert'"),
        ({"observations": np.full((5, 2), 1e300)}, "aren't all finite"),
        ({"observations": np.array([Trap()] * 5)}, "can't be read as a plain array"),
        ({"actions": np.zeros((5, 2))}, r"actions of shape \(2,\), but toy has"),
        ({"actions": [0, 0, 0, 0, 90]}, r"outside toy's Box.* in 1 of its 5 steps, such as \[90"),
        ({"actions": ACTIONS / 4 + 3}, "in 5 of its 5 steps"),
        ({"actions": ACTIONS * 100, "task_ids": ["", ""]}, "convert them to its units"),
    ],
)
def test_a_file_that_would_teach_the_wrong_thing_is_refused(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        read(saved(tmp_path, **changes))


def test_actions_that_were_played_clipped_pass_with_a_notice(tmp_path, caplog):
    read(saved(tmp_path, actions=ACTIONS * 2, task_ids=["", ""]))  # as metarl saves them
    assert not caplog.text
    assert_the_two_episodes(read(saved(tmp_path, actions=[-3, -1, 0, 1, 2.1])))
    assert "in 2 of its 5 steps" in caplog.text


def test_discrete_values_are_whole_and_legal(tmp_path):
    arrays = {"observations": [0, 1, 2, 0, 1], "final_observations": [2, 2]}
    spaces = Discrete(3), Discrete(5)
    steps, _ = read(saved(tmp_path, **arrays, actions=ACTIONS + 2), *spaces)
    np.testing.assert_array_equal(steps.actions, np.arange(5), strict=True)
    np.testing.assert_array_equal(steps.observations, np.eye(3)[arrays["observations"]])
    for wrong in ({"actions": ACTIONS}, {"actions": [0] * 5, "observations": [-1] * 5}):
        with pytest.raises(InputError, match="outside Discrete"):
            read(saved(tmp_path, **arrays | wrong), *spaces)


@pytest.mark.parametrize(
    ("space", "theirs", "agents"),
    [
        (Discrete(3, start=-1), [-1, 1], [0, 2]),
        (MultiDiscrete([2, 2], start=[1, 5]), [[1, 6], [2, 5]], [[1, 0, 0, 1], [0, 1, 1, 0]]),
        (Box(1e9, 1e9 + 2, dtype=np.float64), [[1e9 + 0.5], [1e9 + 2]], [[-0.5], [1]]),
    ],
)
def test_actions_cross_the_boundary_unless_metarl_saved_them(tmp_path, space, theirs, agents):
    order = [0, 1, 1, 0, 1]
    theirs, agents = np.array(theirs)[order], np.array(agents)[order]
    for changes in ({"actions": theirs}, {"actions": agents, "task_ids": ["a", "b"]}):
        steps = read(saved(tmp_path, **changes), action_space=space).steps
        np.testing.assert_array_equal(steps.actions, agents)
    with pytest.raises(InputError, match=r"outside|one-hot"):
        read(saved(tmp_path, actions=agents + 2), action_space=space)


def test_the_imitation_librarys_files_are_read_or_refused_with_no_unpickling(tmp_path):
    theirs = {"obs": SEEN, "acts": ACTIONS, "indices": [3], "terminal": [True, False]}
    np.savez_compressed(tmp_path / "a.npz", **theirs, infos=np.array([Trap()] * 5))
    assert_the_two_episodes(read(tmp_path / "a.npz"))
    np.savez(tmp_path / "one.npz", obs=SEEN[:6], acts=ACTIONS, indices=[], terminal=[False])
    assert read(tmp_path / "one.npz").lengths.tolist() == [5]

    np.savez(tmp_path / "short.npz", **theirs | {"obs": SEEN[:5]})
    (tmp_path / "old.pkl").write_bytes(pickle.dumps([Trap()]))
    (tmp_path / "new.npz").mkdir()
    (tmp_path / "new.npz/dataset_info.json").write_text("{}")
    for name, message in [
        ("short.npz", "don't agree"),
        ("old.pkl", "a pickle is never loaded"),
        ("new.npz", "is a Hugging Face data set"),
    ]:
        with pytest.raises(InputError, match=message):
            read(tmp_path / name)


@pytest.mark.parametrize(
    ("last", "horizon", "ends"),
    [
        (None, 3, [4]),  # the longer episode met the time limit
        (1, 3, [4]),  # and so it did where a worse player would have fallen at once
        (None, 2, [4]),
        (3, 3, [2, 4]),  # the environment terminates on that very step
        (None, 10, [2, 4]),
    ],
)
def test_the_imitation_librarys_time_limits_are_no_terminations(tmp_path, last, horizon, ends):
    np.savez(tmp_path / "a.npz", obs=SEEN, acts=ACTIONS, indices=[3], terminal=[True, True])
    steps = read(tmp_path / "a.npz", last=last, horizon=horizon).steps
    assert steps.terminated.nonzero()[0].tolist() == ends


@pytest.mark.parametrize("horizon", [None, 50, 400])
def test_an_ids_own_time_limit_is_no_termination_under_any_horizon(tmp_path, horizon):
    arrays = {"obs": np.zeros((402, 3)), "acts": np.zeros((400, 1)), "indices": [200]}
    np.savez(tmp_path / "a.npz", **arrays, terminal=[True, True])
    benchmark = make_benchmark("Pendulum-v1", horizon=horizon)
    assert not read_demonstrations(tmp_path / "a.npz", benchmark).steps.terminated.any()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("built_in", [True, False])
def test_a_meta_world_experts_actions_count_as_they_were_played(tmp_path, caplog, built_in):
    from metaworld import ALL_V3_ENVIRONMENTS_GOAL_OBSERVABLE
    from metaworld.policies import ENV_POLICY_MAP

    def make():
        return ALL_V3_ENVIRONMENTS_GOAL_OBSERVABLE["door-open-v3-goal-observable"](seed=0)

    env, expert, actions = make(), ENV_POLICY_MAP["door-open-v3"](), []
    seen = [env.reset()[0]]
    for _ in range(10):
        actions.append(expert.get_action(seen[-1].copy()))
        seen.append(env.step(actions[-1])[0])
    assert np.abs(actions).max() > 3
    np.savez(tmp_path / "a.npz", obs=seen, acts=actions, indices=[], terminal=[False])
    benchmark = make_benchmark("mt1:door-open-v3") if built_in else gymnasium_benchmark(make)
    steps = read_demonstrations(tmp_path / "a.npz", benchmark).steps
    np.testing.assert_array_equal(steps.actions, np.clip(actions, -1, 1))
    assert "clipped" not in caplog.text


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "leave_out"),
    [
        ("MiniGrid-FourRooms-v0", []),
        ("MiniGrid-Fetch-5x5-N2-v0", []),
        ("BabyAI-GoToObj-v0", []),
        ("BabyAI-GoToObj-v0", ["mission"]),
    ],
)
def test_a_data_sets_missions_are_read_as_the_agents_are(tmp_path, monkeypatch, name, leave_out):
    import minari
    import minigrid  # noqa: F401
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    benchmark = make_benchmark(name, leave_out=leave_out)
    theirs, ours = gymnasium.make(name), benchmark.train.sample(1)[0].make_env()
    seen, expected = ([env.reset(seed=0)[0], env.step(0)[0]] for env in (theirs, ours))
    space = Dict(theirs.observation_space.spaces | {"mission": gymnasium.spaces.Text(99)})
    episode = EpisodeBuffer(
        observations={key: [each[key] for each in seen] for key in space},
        actions=[0],
        rewards=[0.0],
        terminations=[False],
        truncations=[True],
    )
    minari.create_dataset_from_buffers(
        "rooms-v0", [episode], action_space=theirs.action_space, observation_space=space
    )
    steps = read_demonstrations(Path("rooms-v0"), benchmark).steps
    found = np.concatenate([steps.observations, steps.next_observations])
    np.testing.assert_array_equal(found, [benchmark.spec.flatten(each) for each in expected])


@pytest.fixture
def data_set(tmp_path, monkeypatch):
    """Writes the two episodes with Minari, and returns their folder."""
    import minari
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))

    def write(observation_space=OBSERVATION_SPACE, nest=lambda seen: seen):
        episodes = [
            EpisodeBuffer(
                observations=nest(seen),
                actions=ACTIONS[steps],
                rewards=np.zeros(len(seen) - 1),
                terminations=OWN["terminated"][steps],
                truncations=np.zeros(len(seen) - 1, bool),
            )
            for seen, steps in ((SEEN[:4], slice(3)), (SEEN[4:], slice(3, 5)))
        ]
        with pytest.warns(UserWarning):  # of the author and so on, which it lacks
            minari.create_dataset_from_buffers(
                "toy/two-v0",
                episodes,
                observation_space=observation_space,
                action_space=ACTION_SPACE,
            )
        return tmp_path / "toy/two-v0"

    return write


@pytest.mark.slow
def test_a_minari_data_set_is_named_by_its_id_folder_or_file(data_set):
    folder = data_set()
    for name in ("toy/two-v0", folder, folder / "data", folder / "data/main_data.hdf5"):
        assert_the_two_episodes(read(name))
    with pytest.raises(InputError, match="try: minari download toy/other-v0"):
        read("toy/other-v0")
    with pytest.raises(InputError, match=r"has actions in Box\(-2.*are in Box\(-4"):
        read(folder, action_space=Box(-4, 4, (1,)))
    with pytest.raises(InputError, match=r"observations of shape \(2,\)"):
        read(folder, Box(0, 20, (3,)))


def test_minaris_dicts_and_tuples_are_flattened_as_the_agents_are(data_set):
    one = Box(0, 20, (1,))
    space = Dict({"b": Tuple([one]), "a": one})
    folder = data_set(space, lambda seen: {"b": (seen[:, 1:],), "a": seen[:, :1]})
    assert_the_two_episodes(read(folder, space))
    with pytest.raises(InputError, match="doesn't fit toy's spaces"):
        read(folder, Dict({"a": one, "c": one}))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda metadata: metadata.pop("action_space"), "doesn't record its spaces"),
        (lambda metadata: metadata.update(total_steps=10**8), "limit for demonstrations"),
        (lambda metadata: metadata.update(total_episodes=3), "Minari can't read"),
        (lambda metadata: metadata.update(total_episodes=0), "has no episode"),
    ],
)
def test_a_damaged_data_set_is_refused(data_set, damage, message):
    path = data_set() / "data/metadata.json"
    damage(metadata := json.loads(path.read_text()))
    path.write_text(json.dumps(metadata))
    with pytest.raises(InputError, match=message):
        read(path)


def test_without_minari_its_install_command_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "minari", None)
    with pytest.raises(InputError, match=r'pip install "\.\[minari\]"'):
        read("toy/two-v0")
