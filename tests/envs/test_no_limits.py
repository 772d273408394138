"""Bounds that only stand for "no limit", such as MuJoCo's 1e10."""

from pathlib import Path

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete

from metarl import EnvSpec, InputError, gymnasium_benchmark, preset
from metarl.envs.boundary.actions import ActionLayout
from metarl.runs.recorded_spaces import as_trained_on
from tests.algos.test_teams import Game
from tests.release.test_odd_spaces import old_config
from tests.toys import Target, smoke

INF = np.inf


def box(low, high, dtype=np.float64):
    return Box(np.array(low, dtype, ndmin=1), np.array(high, dtype, ndmin=1), dtype=dtype)


def benchmark_with(**spaces):
    return gymnasium_benchmark(type("Env", (Target,), spaces), horizon=3)


def reading(space):
    return EnvSpec(Discrete(2), space, 1).record()["reading"]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (box(-1e10, 1e10), box(-INF, INF)),
        (box(-1e9, 1e9, np.float32), box(-INF, INF)),
        (box(0, 1e10), box(0, INF)),
        (box(100, 1e20), box(100, INF)),
        (box(-1e10, -2), box(-INF, -2)),
        (box([-1, -1e10], [1, 1e10]), box([-1, -INF], [1, INF])),
        (Dict({"arm": box(-1e10, 1e10)}), Dict({"arm": box(-INF, INF)})),
    ],
)
def test_actions_are_read_as_with_infinite_bounds(written, meant):
    assert reading(written) == reading(meant)


@pytest.mark.parametrize(("low", "high"), [(-1e6, 1e6), (1e9, 2e9), (-1e10, -1e9)])
def test_a_range_that_is_only_wide_or_far_is_kept(low, high):
    units = ActionLayout(box(low, high)).units
    assert units.from_unit(np.array([[-1], [1]])).ravel() == pytest.approx([low, high], rel=1e-5)


def test_an_algorithm_that_needs_bounds_is_refused():
    with pytest.raises(InputError, match=r"finite bounds.*stands for no limit"):
        smoke("sac", benchmark_with(action_space=box(-1e10, 1e10)))


@pytest.mark.parametrize(
    ("space", "standardised"),
    [(box(-1e10, 1e10), False), (box(0, 1e10), False), (box([0, 0], [1e10, 500]), True)],
)
def test_only_real_bounds_suggest_large_observations(space, standardised):
    benchmark = benchmark_with(observation_space=space, action_space=Discrete(2))
    assert preset("dqn", benchmark, "default").config.normalise_inputs == standardised


def test_a_run_that_took_them_literally_still_does():
    benchmark = benchmark_with(action_space=box(0, 1e10))
    layout = as_trained_on(Path("run"), old_config(2, benchmark), benchmark).spec.action_layout
    assert layout.bounded and (layout.units.centre, layout.units.scale) == (5e9, 5e9)


@pytest.mark.parametrize("moves", [box(0, 1e10), Dict({"push": box(0, 1e10), "call": Discrete(2)})])
def test_so_does_each_member_of_its_team(moves):
    benchmark = gymnasium_benchmark(type("Wide", (Game,), {"moves": moves}), team="shared")
    assert benchmark.spec.member.action_layout.units.scale[0] == 1
    spec = as_trained_on(Path("run"), old_config(2, benchmark), benchmark).spec
    assert spec.member.action_layout.units.scale[0] == 5e9
