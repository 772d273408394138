"""The same two episodes, as users and other libraries write them."""

import json
import pickle
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple

from metarl import EnvSpec, InputError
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


def read(path, observation_space=OBSERVATION_SPACE, action_space=ACTION_SPACE):
    benchmark = SimpleNamespace(name="toy", spec=EnvSpec(observation_space, action_space, 3))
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
