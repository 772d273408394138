"""The logged figures of training rollouts don't follow which episodes happened to end."""

import gymnasium
import numpy as np
import pytest

import metarl
from metarl.sampling.outcomes import Outcomes
from metarl.sampling.rounds import Ended, Rounds
from metarl.training.rollout_columns import rollout_columns
from tests.toys import smoke
from tests.training.interrupting import resume, start


class Errand(gymnasium.Env):
    """It succeeds and ends after `length` steps, if the time limit allows that many."""

    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, length=2):
        self.length = length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        done = self.steps == self.length
        return np.zeros(1, np.float32), -1.0, done, False, {"success": done, "step": self.steps}


def errands(tasks, **settings):
    """Half of the tasks succeed in 2 steps, and half fail after 10."""
    train = [{"length": 11 + n if n % 2 else 2} for n in range(tasks)]
    benchmark = metarl.gymnasium_benchmark(Errand, horizon=10, train=train, info_keys=["step"])
    return smoke("ppo", benchmark, slots_per_family=2, collections=1, **settings)


def logged(rows, column):
    return [float(row[column]) for row in rows if row[column]]


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{"slot_steps": 3}, {"slot_steps": 25, "overlap": True}])
def test_quick_successes_count_for_no_more_than_slow_failures(settings, tmp_path, read_progress):
    start(tmp_path / "whole", errands(2, **settings), 150, goals=0)
    rows = read_progress(tmp_path / "whole")
    assert set(logged(rows, "Average/SuccessRate")) == {0.5}
    assert set(logged(rows, "Average/AverageReturn")) == {-6}
    assert set(logged(rows, "Info/step/Final")) == {6}

    start(tmp_path / "parts", errands(2, **settings), 1, goals=0)
    resume(tmp_path / "parts", steps=150, trust_code=True)
    counts = [row["Average/NumEpisodes"] for row in read_progress(tmp_path / "parts")]
    assert counts == [row["Average/NumEpisodes"] for row in rows]


@pytest.mark.slow
def test_tasks_that_take_turns_count_once_a_turn(tmp_path, read_progress):
    start(tmp_path, errands(6, slot_steps=10), 120, goals=0)
    rows = read_progress(tmp_path)
    assert logged(rows, "Average/NumEpisodes") == [2] * 6
    assert set(logged(rows, "Average/SuccessRate")) == {0, 0.5, 1}


@pytest.mark.parametrize("once", [False, True])
def test_a_round_never_takes_up_an_episode_that_is_under_way(once):
    """That one is likely to be long, as slot 0's from time 1 to 9 is."""
    ends = [(1, 0), (9, 0), (10, 0), (4, 1), (8, 1), (12, 1)]
    episodes = [Ended(time, slot, "family", "task", 0.0, 0.0, {}) for time, slot in ends]
    counted = Rounds().add(episodes, slots=2, once=once)
    assert [episode.time for episode in counted] == ([1, 4] if once else [1, 4, 10, 8])


def test_a_family_that_an_epoch_leaves_out_keeps_its_place_in_the_average():
    algorithm = smoke("rl2", metarl.make_benchmark("navigation"))
    sampler, latest = metarl.LocalSampler(shards=1), {}

    def average(**scores):
        names, figures = np.array(list(scores)), np.array(list(scores.values()), float)
        outcomes = Outcomes(names, names, figures[:, :1], figures[:, 1:])
        columns = rollout_columns(algorithm, outcomes, sampler, latest)
        return columns["Average/AverageReturn"], columns["Average/SuccessRate"]

    assert average(easy=(10, 1), hard=(0, 0)) == (5, 0.5)
    assert average(hard=(2, 0)) == (6, 0.5)
    assert average(easy=(4, np.nan)) == (3, 0)  # it mentions success only when that happens
