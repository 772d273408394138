import json
import shutil
from pathlib import Path

import minari
import numpy as np
import pytest
from gymnasium import spaces

import metarl
from metarl import Dataset, InputError, make_benchmark
from tests.offline.data import QUICK, evaluated, foreign, refusal, run, walk
from tests.toys import Target, families_of

pytestmark = pytest.mark.slow
NAVIGATION = make_benchmark("navigation")


@pytest.mark.parametrize("key", ["options/goal", "infos/goal", "infos/name"])
def test_anothers_episodes_are_grouped_by_the_stated_key_and_keep_their_order(key):
    def episode(xs, goal):
        infos = {"goal": np.tile(goal, (len(xs), 1)), "name": [str(goal)] * len(xs)}
        return walk(xs, options={"goal": goal}, infos=infos)

    parts = [episode([0, 1, 2], [1, 2]), episode([7, 8], [3, 4]), episode([3, 4], [1, 2])]
    dataset = Dataset(foreign("theirs-v0", NAVIGATION.spec, parts), NAVIGATION, task_key=key)
    first, second = map(dataset.first_trial, range(len(dataset.tasks)))
    assert first.observations[:, 0].tolist() == [0, 1, 3] and second.rewards.tolist() == [8]
    assert first.next_observations[:, 0].tolist() == [1, 2, 4]
    assert first.done.tolist() == [False, True, True] and not first.terminated.any()


def test_a_file_is_opened_for_a_few_episodes_at_a_time(monkeypatch):
    """HDF5's own cache, which tracemalloc can't see, grows for as long as it stays open."""
    parts = [walk([x, x + 1], options={"k": 0}) for x in range(5)]
    kind = type(minari.load_dataset(foreign("theirs-v0", NAVIGATION.spec, parts)).storage)
    asked, read = [], kind.get_episodes
    monkeypatch.setattr(kind, "get_episodes", lambda s, at: asked.append(at) or read(s, at))
    monkeypatch.setattr("metarl.offline.dataset._EPISODES_AT_ONCE", 2)
    trial = Dataset("theirs-v0", NAVIGATION, task_key="options/k").first_trial(0)
    assert asked == [[0, 1], [2, 3], [4]] and trial.rewards.tolist() == [1, 2, 3, 4, 5]


def test_windows_stay_in_one_trial_and_begin_with_the_step_before():
    parts = [walk(range(1, 6), options={"k": 0}), walk([11, 12], options={"k": 1})]
    dataset = Dataset(
        foreign("theirs-v0", NAVIGATION.spec, parts), NAVIGATION, task_key="options/k"
    )
    windows = dataset.windows([0] * 30 + [1], 2, np.random.default_rng(0))
    seen = windows.observations[..., 0]
    assert set(map(tuple, seen[:30].tolist())) == {(0, 1, 2), (1, 2, 3), (2, 3, 4)}
    assert seen[30].tolist() == [0, 11, 0] and (windows.valid == (seen > 0)).all()


def test_held_out_tasks_are_refused_by_their_split_their_id_or_their_family():
    run("collect random --benchmark bandit --split validation --trials 1 --dataset held")
    assert "collected on validation tasks" in refusal(f"train dpt bandit --dataset held {QUICK}")

    every_goal = "--benchmark dark-room --no-hold-out --episodes-per-trial 1 --trials 30"
    run(f"collect expert {every_goal} --dataset all")
    assert "tasks of dark-room, so this run may not" in refusal(
        f"train ad dark-room --dataset all {QUICK}"
    )
    assert not Path("data").exists()
    run(f"train ad dark-room --no-hold-out --dataset all {QUICK}")

    room = make_benchmark("dark-room")
    seen = {"observations": (np.full(2, 4), np.full(2, 4)), "actions": np.zeros(1, int)}
    goal = room.test.sample(1)[0].params
    foreign("room-v0", room.spec, [walk([0, 0], **seen, options={"goal": goal})])
    with pytest.raises(InputError, match="has 1 of the test tasks"):
        Dataset("room-v0", room, task_key="options/goal")

    toys = families_of(1, left=lambda: Target(-1))
    toys = toys.same_tasks(test=metarl.ConstructEnvsSampler([Target], families=["right"]))
    one = {"observations": np.zeros((2, 1)), "actions": np.zeros((1, 1))}
    foreign("sides-v0", toys.spec, [walk([0, 0], **one, options={"env": "right"})])
    with pytest.raises(InputError, match="has the test family right"):
        Dataset("sides-v0", toys, task_key="options/env")


def test_the_dark_rooms_splits_share_no_goal_whatever_the_seed():
    def goals(seed):
        splits = make_benchmark("dark-room", seed=seed).splits
        return {name: {task.params for task in each.sample(99)} for name, each in splits.items()}

    assert {name: len(own) for name, own in goals(0).items()} == {
        "train": 69,
        "validation": 4,
        "test": 8,
    }
    assert goals(0) == goals(1) and len(set().union(*goals(0).values())) == 81
    metarl.testing.check_benchmark(make_benchmark("dark-room"))


def test_lineage_has_the_data_and_what_its_source_trained_on():
    # This policy trained on every goal, and now plays only those that aren't held out.
    sizes = "--trials 2 --episodes-per-trial 1 --adaptation-episodes 0"
    run(f"collect rl2-dark-room --hold-out {sizes} --dataset taught")
    warning = "trained on 8 of the 8 test tasks"
    assert warning in run(f"train ad dark-room --dataset taught {QUICK} --log-dir r")
    data = json.loads(Path("r/config.json").read_text())["training_data"]
    assert (data["trials"], data["steps"], data["source"]["algorithm"]) == (2, 40, "rl2")
    assert evaluated("r --goals 2 --episodes 1")["overlap"]["tasks"] == 2

    run("collect expert --benchmark dark-room --trials 2 --episodes-per-trial 1 --dataset clean")
    assert warning not in run(f"train ad dark-room --dataset clean {QUICK} --log-dir fresh")
    assert warning in run(f"train --init-from r --dataset clean {QUICK} --log-dir child")
    assert evaluated("rl2-dark-room --goals 2 --episodes 1")["overlap"] is None


def test_a_run_is_scored_without_its_data_and_resumes_only_on_the_same():
    run("collect random --benchmark bandit --trials 2 --dataset d")
    run(f"train dpt bandit --dataset d {QUICK} --log-dir r")
    shutil.rmtree("d")
    assert evaluated("r --goals 2")["average_return"] > 0
    assert "no Minari data set in d" in refusal("resume r --steps 999")
    run("collect random --benchmark bandit --trials 2 --seed 1 --dataset d")
    assert "holds other steps" in refusal("resume r --steps 999")


def test_nothing_is_downloaded(monkeypatch):
    def forbidden(*arguments, **keywords):
        pytest.fail("it turned to Minari's remote")

    monkeypatch.setattr(minari.storage.hosting, "get_cloud_storage", forbidden)
    with pytest.raises(InputError, match="try: minari download D4RL/door/human-v2"):
        Dataset("D4RL/door/human-v2", NAVIGATION)
    run("collect random --benchmark navigation --horizon 1 --trials 1 --dataset mine/one-v0")
    Path("minari/mine/one-v0/data/main_data.hdf5").write_bytes(b"cut short")
    with pytest.raises(InputError, match="Minari can't read"):
        Dataset("mine/one-v0", NAVIGATION)


@pytest.mark.parametrize(
    ("fields", "keys", "message"),
    [
        ({}, {"task_key": "task"}, "has no task, only id, options, total_steps there; --task-key"),
        ({}, {"label_key": "infos/best_action"}, "--label-key says where"),
        ({"rewards": np.array([np.nan])}, {}, "rewards of theirs-v0's episode 0 aren't all finite"),
        ({"rewards": np.zeros(2)}, {}, "differ in length"),
        (
            {"observations": np.zeros((2, 3))},
            {},
            "doesn't fit the benchmark: the observation has 3",
        ),
    ],
)
def test_data_that_cant_be_used_is_refused(fields, keys, message):
    foreign("theirs-v0", NAVIGATION.spec, [walk([0, 1], options={"k": 0}, **fields)])
    with pytest.raises(InputError, match=message):
        Dataset("theirs-v0", NAVIGATION, **{"task_key": "options/k"} | keys)


def test_other_action_bounds_are_refused():
    wider = metarl.EnvSpec(NAVIGATION.spec.observation_space, spaces.Box(-1, 1, (2,)), 5)
    with pytest.raises(InputError, match="has actions in"):
        Dataset(foreign("theirs-v0", wider, [walk([0, 1])]), NAVIGATION)
