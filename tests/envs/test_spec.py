import inspect
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces

from metarl import EnvSpec, InputError, make_benchmark
from metarl.runs.recorded_spaces import as_trained_on, require_as_trained_on
from tests.envs import random_spaces as random


def test_nested_observations_flatten_to_one_vector():
    space = spaces.Dict(at=spaces.Box(-1, 1, (2, 1)), door=spaces.Discrete(3))
    spec = EnvSpec(space, spaces.Box(-1, 1, (2, 2)), 5)
    flat = spec.flatten({"door": 2, "at": np.array([[0.5], [-0.25]])})
    assert (spec.observation_size, spec.action_size, flat.dtype) == (5, 4, np.float32)
    assert flat.tolist() == [0.5, -0.25, 0, 0, 1]


@pytest.mark.parametrize(
    ("observations", "actions"),
    [(spaces.Text(4), spaces.Discrete(2)), (spaces.Discrete(2), spaces.Text(4))],
)
def test_unsupported_spaces_are_refused(observations, actions):
    with pytest.raises(InputError, match="Gymnasium"):
        EnvSpec(observations, actions, 5)


def test_the_signature_is_all_public_and_a_copy_keeps_the_rest():
    assert not [name for name in inspect.signature(EnvSpec).parameters if name.startswith("_")]
    member = EnvSpec(spaces.Discrete(2), spaces.Discrete(2), 5)
    copy = replace(member.with_member(member).with_default_horizon(), goal_size=1)
    assert copy.member == member and copy.has_default_horizon
    assert not replace(copy, max_episode_length=7).has_default_horizon


def test_a_record_is_strict_json_and_holds_the_whole_reading():
    rng = np.random.default_rng(0)
    for _ in range(60):
        spec = EnvSpec(random.draw(rng, random.OBSERVATIONS), random.draw(rng, random.ACTIONS), 3)
        record = json.loads(json.dumps(spec.record(), allow_nan=False))
        assert spec.with_reading(record) is spec
        record["reading"]["round_integers"] = False
        told = spec.with_reading(record)
        assert (told is spec) == (not spec.action_layout.rounded.any())
        assert told.pictures == spec.pictures
        pairs = zip(*(each.action_layout.ranges.values() for each in (told, spec)), strict=True)
        assert all(np.array_equal(*pair) for pair in pairs)


def test_a_spec_reads_its_spaces_as_a_record_says_until_they_are_replaced():
    spec = EnvSpec(spaces.Box(0, 255, (8, 9, 7), np.uint8), spaces.Box(0, 10, (2,)), 5)
    record = spec.record()
    record["reading"]["images"][""]["colours_last"] = False
    record["reading"]["action_ranges"][""] |= {"centre": [1, 2], "scale": 3}
    told = replace(spec.with_reading(record), goal_size=1)
    assert (spec.image[:3], told.image[:3]) == ((7, 8, 9), (8, 9, 7))
    assert told.action_layout.units.from_unit(np.ones(2)).tolist() == [4, 5]
    assert told.record() == record and not told.reads_like(spec)
    assert told.with_reading(spec.record()).reads_like(spec)
    other = replace(spec, action_space=spaces.Box(0, 4, (3,)))
    assert other.with_reading(record) is other
    assert replace(told, action_space=other.action_space).reads_like(other)


def test_a_run_keeps_its_horizon_but_lends_it_to_no_other_benchmark(caplog):
    then, now = (make_benchmark("navigation", horizon=steps) for steps in (5, 9))
    config = {"spaces": then.spec.record()}
    assert as_trained_on(Path("run"), config, now).spec.max_episode_length == 5
    assert "its horizon is now 9 steps" in caplog.text
    with pytest.raises(InputError, match="another horizon"):
        require_as_trained_on(Path("run"), config, now)
    assert now.read_like(then.spec) is now


@pytest.mark.parametrize(
    "damage",
    [
        {"action_ranges": {}},
        {"action_ranges": {"": {"low": -1, "high": 1, "centre": 0, "scale": 0}}},
        {"action_ranges": {"": {"low": [1, 2, 3], "high": 4, "centre": 0, "scale": 1}}},
        {"images": {"": {"shape": [8, 8], "colours_last": False, "brightest": 255}}},
        {"horizon": 0},
    ],
)
def test_a_damaged_reading_is_blamed_on_the_config(damage):
    benchmark = make_benchmark("navigation")
    record = benchmark.spec.record()
    record["reading"] |= damage
    with pytest.raises(InputError, match=r"config\.json is incomplete or damaged"):
        as_trained_on(Path("run"), {"spaces": record}, benchmark)


@pytest.mark.parametrize("aids", ["offsets", ["offsets"], {1: True}])
def test_recommended_aids_must_be_a_mapping_of_flags(aids):
    with pytest.raises(InputError, match="recommended_aids must be a dict"):
        replace(make_benchmark("bandit"), recommended_aids=aids)
