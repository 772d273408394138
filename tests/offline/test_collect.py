import dataclasses
import tracemalloc
from pathlib import Path

import minari
import numpy as np
import pytest
from gymnasium import spaces

import metarl
from metarl import Dataset, make_benchmark
from metarl.cli.main import main
from metarl.offline import collecting
from metarl.offline.behaviour import Expert, Noisy
from metarl.offline.values import read_observations, stored_observations, stored_space
from metarl.offline.writer import DatasetWriter
from metarl.tasks.identity import fingerprint
from tests.offline.data import QUICK, refusal, run
from tests.toys import smoke, train

pytestmark = pytest.mark.slow


def episodes_of(name):
    data = minari.MinariDataset(Path(name, "data").absolute())
    return list(data), list(data.storage.get_episode_metadata(range(len(data))))


def test_minari_finds_the_episodes_with_their_tasks_order_and_origin():
    sizes = "--horizon 6 --trials 2 --episodes-per-trial 3 --seed 4"
    run(f"collect expert --benchmark navigation {sizes} --dataset mine/walks-v0")
    assert list(minari.list_local_datasets()) == ["mine/walks-v0"]
    data = minari.load_dataset("mine/walks-v0")
    origin = data.storage.metadata["metarl"]
    assert origin["benchmark"] == make_benchmark("navigation", seed=4, horizon=6)._recipe
    assert (origin["source"], origin["settings"]["split"]) == ({"name": "expert"}, "train")
    assert data.spec.total_steps == sum(map(len, data))
    metadata = list(data.storage.get_episode_metadata(range(6)))
    assert [each["trial"] for each in metadata] == [0, 0, 0, 1, 1, 1]
    assert len({each["task"] for each in metadata[:3]}) == 1 != len({m["task"] for m in metadata})
    noisy, _, clean = list(data)[:3]
    goal = clean.observations[-1]
    assert clean.terminations[-1] and noisy.truncations.tolist() == [False] * 5 + [True]
    np.testing.assert_array_equal(clean.actions, clean.infos["best_action"])
    np.testing.assert_allclose(np.diff(noisy.observations, axis=0), noisy.actions, atol=1e-6)
    best = (goal - noisy.observations[:-1]).clip(-0.1, 0.1)
    np.testing.assert_allclose(noisy.infos["best_action"], best, atol=0.01)
    np.testing.assert_allclose(
        noisy.rewards, -np.hypot(*(noisy.observations[1:] - goal).T), atol=0.01
    )


def test_noise_falls_as_asked_and_a_scored_trial_is_one_episode():
    sizes = "--trials 69 --episodes-per-trial 4 --noise-episodes 2 --noise 0.8"
    assert "16.55 in its last" in run(f"collect expert --benchmark dark-room {sizes} --dataset d")
    episodes, metadata = episodes_of("d")
    assert {each["task"] for each in metadata} == {
        task.id for task in make_benchmark("dark-room").train.sample(69)
    }
    assert episodes[0].truncations.nonzero()[0].tolist() == [19, 39, 59, 79]
    strays = np.mean([each.actions != each.infos["best_action"] for each in episodes], axis=0)
    # One random action in five is the best.
    np.testing.assert_allclose(strays.reshape(4, 20).mean(1), [0.64, 0.32, 0, 0], atol=0.04)

    dataset = Dataset("d", make_benchmark("dark-room"))
    trial = dataset.first_trial(0)
    start, end = (
        each.reshape(2, 9).argmax(1) for each in (trial[0][60], trial.next_observations[59])
    )
    assert start.tolist() == [4, 4] and fingerprint(end) == dataset.tasks[0][1]


def test_sticky_random_play_repeats_its_pulls_and_is_labelled_with_the_best_arm():
    run("collect random --benchmark bandit --pulls 100 --trials 20 --stickiness 0.75 --dataset d")
    episodes, _ = episodes_of("d")
    pulls = np.array([each.actions for each in episodes])
    assert (np.diff(pulls) == 0).mean() == pytest.approx(0.75 + 0.25 / 5, abs=0.03)
    best = np.array([each.actions == each.infos["best_action"] for each in episodes])
    rewards = np.array([each.rewards for each in episodes])
    assert best.mean() < 0.3 and rewards[best].mean() > 0.7 > 0.5 > rewards[~best].mean()


def test_random_actions_keep_to_a_mask():
    seen = spaces.Dict({"action_mask": spaces.MultiBinary(3)})
    noisy = Noisy(
        Expert(metarl.EnvSpec(seen, spaces.Discrete(3), 1), None), sampled=False, stickiness=0
    )
    masks = np.tile(np.float32([0, 1, 1]), (50, 1))
    actions, *_ = noisy.act(noisy.ready({}, {}, 1.0, 50), masks, np.random.default_rng(0))
    assert set(actions) == {1, 2}


def test_a_history_plays_each_snapshot_and_labels_steps_with_its_own_actions():
    sizes = "--horizon 5 --slot-steps 6 --action-repeat 2 --lr 0.03 --shards 1"
    run(f"train ppo Pendulum-v1 {QUICK} {sizes} --steps 60 --snapshot-mode all --log-dir r")
    run("collect r --from-epoch all --episodes-per-trial 2 --trials 1 --dataset d")
    episodes, _ = episodes_of("d")
    for episode, epoch in zip(episodes, ("first", "last"), strict=True):
        assert episode.actions[0] == episode.actions[1] != episode.actions[2]
        assert episode.actions[0] != episode.infos["best_action"][0]  # it samples, as in training
        for time in (0, 2, 4):
            action = metarl.load("r", from_epoch=epoch).act(episode.observations[time])
            np.testing.assert_allclose(episode.infos["best_action"][time], action, atol=1e-6)
    run(f"train ppo Pendulum-v1 {QUICK} {sizes} --steps 60 --log-dir short")
    assert "--snapshot-mode gap" in refusal("collect short --from-epoch all --dataset e")


def test_a_saved_policy_adapts_before_it_is_recorded():
    def total(name, flags=""):
        sizes = "--episodes-per-trial 1 --trials 30"
        run(f"collect rl2-gridworld --noise 0 {sizes} {flags} --dataset {name}")
        return np.mean([each.rewards.sum() for each in episodes_of(name)[0]])

    assert total("adapted") > 9 and total("fresh", "--adaptation-episodes 0") < 6


def test_disguised_trials_start_in_scenes_of_their_own():
    def spread_of_hands(name, flags=""):
        sizes = "--trials 4 --episodes-per-trial 1"
        run(f"collect random --benchmark ml1:reach-v3 {sizes} {flags} --dataset {name}")
        return np.ptp([each.observations[0, 1] for each in episodes_of(name)[0]])

    assert spread_of_hands("plain") < 1e-3 < 0.02 < spread_of_hands("moved", "--disguise 0.1")


def test_a_runs_data_has_the_tasks_of_the_seed_that_is_asked_for():
    run("train rl2 navigation --preset smoke --horizon 3 --sampler local --log-dir teacher")
    run("collect teacher --split test --seed 5 --episodes-per-trial 1 --dataset d")
    scored = make_benchmark("navigation", seed=5).test.evaluation_tasks(40, 5)
    assert {each["task"] for each in episodes_of("d")[1]} == {str(task.id) for task in scored}


def test_a_seed_gives_the_same_data():
    def checksum(name, seed):
        run(f"collect expert --benchmark gridworld --trials 3 --seed {seed} --dataset {name}")
        return Dataset(name, make_benchmark("gridworld")).record()["checksum"]

    assert checksum("a", 0) == checksum("b", 0) != checksum("c", 1)


def test_memory_stays_flat_as_the_data_grows_tenfold(monkeypatch):
    monkeypatch.setattr(collecting, "_BYTES_A_WAVE", 60_000)
    benchmark = make_benchmark("tabular-mdp", states=50, horizon=50, episodes=1)
    words = "collect random --benchmark tabular-mdp --states 50 --horizon 50 --episodes 1"

    def peaks(name, trials):
        tracemalloc.start()
        run(f"{words} --trials {trials} --dataset {name}")
        collected = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        algorithm = smoke("ad", benchmark, dataset=name)
        tracemalloc.start()
        train(algorithm, 1)
        trained = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return np.array([collected, trained])

    peaks("first", 1)  # which imports and caches
    observations = 90 * 50 * 50 * 4  # the bytes that the larger set adds
    assert (peaks("large", 100) - peaks("small", 10) < observations / 3).all()


def test_an_interrupted_collection_leaves_nothing(monkeypatch, tmp_path):
    def interrupted(self, trials):
        raise KeyboardInterrupt

    monkeypatch.setattr(DatasetWriter, "add", interrupted)
    assert main(["collect", "random", "--benchmark=bandit", "--trials=1", "--dataset=d"]) == 130
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("expert", "needs --benchmark"),
        ("expert --benchmark t-maze", "no built-in expert"),
        ("expert --benchmark bandit --horizon 3", "--horizon doesn't apply to bandit"),
        ("expert --benchmark bandit --from-epoch all", "--from-epoch is for a run"),
        ("random --benchmark bandit --noise 0.5", "all noise"),
        ("random --benchmark bandit --stickiness 2", "at most 1"),
        ("random --benchmark Pendulum-v1 --split test", "no held-out tasks"),
        ("random --benchmark bandit --disguise 0.1", "only Meta-World's tasks"),
        ("random --benchmark ml1:reach-v3 --disguise 0.1 --split test", "for training tasks"),
        ("rl2-gridworld --from-epoch all", "no learning history"),
        ("random --benchmark bandit --dataset .", "exists already"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(words, message, tmp_path):
    assert message in refusal(f"collect --dataset d {words}")
    assert list(tmp_path.iterdir()) == []


def test_entries_that_are_left_out_stay_out():
    room = make_benchmark("gridworld")
    half = dataclasses.replace(room.spec, leave_out=["0"])
    rows = np.eye(5, dtype=np.float32)
    assert stored_observations(half, rows)[0] in stored_space(half)
    np.testing.assert_array_equal(read_observations(half, stored_observations(half, rows)), rows)
    np.testing.assert_array_equal(read_observations(half, (np.zeros(5), np.arange(5))), rows)
