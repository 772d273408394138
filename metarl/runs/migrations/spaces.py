"""The "spaces" record of a run that began in format 1, which didn't say how it read its spaces.

The reading follows from the spaces themselves, and only the built benchmark has those. So this step
waits for the benchmark, and a config keeps its old "spaces" even when it is written again.

- No "spaces", or `"version": 1`: the rules of `_first_reading` and `_first_horizon`.
- `"version": 2`: the reading that `EnvSpec` works out today, but for `_second_reading`. Freeze it
  here before changing it.
"""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from metarl.envs.adapters import make_registered, minigrid_horizon, minigrid_in_use
from metarl.envs.boundary.actions import ActionLayout, range_of
from metarl.envs.boundary.observations import ObservationLayout, picture_of
from metarl.envs.boundary.record import Record, reading_record
from metarl.envs.spec import EnvSpec
from metarl.runs.migrations.tasks import declared_horizon
from metarl.tasks.benchmark import Benchmark
from metarl.tasks.from_gymnasium import make_wrapped

_FIRST_DEFAULT_HORIZON = 1000
_MOST_COLOURS = 4


def migrate_spaces(config: Mapping[str, Any], benchmark: Benchmark) -> tuple[Record, Benchmark]:
    """A run's "spaces" as they are recorded today, and its benchmark without old attributes."""
    then: Record = config.get("spaces") or {"version": 1}
    if "version" not in then:
        return then, benchmark
    if "_derived" not in vars(benchmark.spec.environment):  # from an old benchmark.pkl
        benchmark = benchmark.same_tasks(spec=_rebuilt(benchmark.spec))
    spec = benchmark.spec.environment
    record = spec.record()
    declared = {side: then.get(side, record[side]) for side in ("observations", "actions")}
    if then["version"] == 2:
        reading = record["reading"] | _second_reading(spec)
        return declared | {"reading": reading}, benchmark
    if then["version"] != 1:
        raise ValueError(f"there is no version {then['version']!r} of spaces")

    reading = _first_reading(spec) | {"horizon": _first_horizon(config, benchmark)}
    # Version 1 recorded an entry's kind as it read it. Today that is what the space declares.
    observations = dict(declared["observations"])
    for name, now in record["observations"].items():
        as_read = "pixels to 255" if name in reading["images"] else "numbers"
        if now["kind"] != "choices" and observations.get(name, {}).get("kind") == as_read:
            observations[name] = observations[name] | {"kind": now["kind"]}
    return declared | {"observations": observations, "reading": reading}, benchmark


def _rebuilt(pickled: EnvSpec) -> EnvSpec:
    """A spec made again from the attributes that an old pickle gave it."""
    old = vars(pickled)
    names = [each.name for each in dataclasses.fields(EnvSpec) if each.name in old]
    spec = EnvSpec(**{name: old[name] for name in names})
    guessed = old.get("_horizon_source") == "fallback"
    if guessed and spec.max_episode_length == _FIRST_DEFAULT_HORIZON:
        spec = spec.with_default_horizon()
    return spec.with_member(_rebuilt(old["_member"])) if old.get("_member") else spec


def _second_reading(spec: EnvSpec) -> dict[str, Any]:
    """Actions' bounds such as 1e10 were taken literally."""
    ranges = {entry.name: range_of(entry, *entry.bounds()) for entry in spec.action_layout.entries}
    return reading_record(spec.observation_layout, ActionLayout(spec.action_space, ranges=ranges))


def _first_reading(spec: EnvSpec) -> dict[str, Any]:
    """Every Box of actions was floats around 0, and only a lone Box of bytes was an image."""
    ranges = {}
    for entry in spec.action_layout.entries:
        if isinstance(box := entry.space, spaces.Box):
            centre = np.zeros(entry.size)
            scale = np.ones(entry.size)
            ranges[entry.name] = np.stack([box.low.ravel(), box.high.ravel(), centre, scale])
    space = spec.observation_space
    pictures = {}
    if isinstance(space, spaces.Box) and space.dtype == np.uint8 and 2 <= len(space.shape) <= 4:
        colours_last = len(space.shape) > 2 and space.shape[-1] <= _MOST_COLOURS
        if picture := picture_of(slice(space.low.size), space.shape, colours_last, 255):
            pictures[""] = picture
    return reading_record(
        ObservationLayout(space, spec.leave_out, pictures=pictures),
        ActionLayout(spec.action_space, ranges=ranges, rounds=False),
    )


def _first_horizon(config: Mapping[str, Any], benchmark: Benchmark) -> int:
    """`gymnasium_benchmark` knew only an id's registered limit, and never MiniGrid's own."""
    horizon = benchmark.spec.environment.max_episode_length
    if len(benchmark.train.families) > 1 or benchmark.holds_out_tasks:
        return horizon
    make_env: Any = benchmark.train.evaluation_tasks(1, seed=0)[0].make_env
    layer = make_env
    wrapped = False
    while isinstance(layer, functools.partial):
        if layer.func is make_registered:
            return horizon if layer.keywords["max_episode_steps"] else _FIRST_DEFAULT_HORIZON
        wrapped |= layer.func is make_wrapped
        layer = layer.args[0] if layer.args else None
    if wrapped and minigrid_in_use() and not config["benchmark"].get("horizon"):
        with make_env() as env:
            if not declared_horizon(env) and minigrid_horizon(env) == horizon:
                return _FIRST_DEFAULT_HORIZON
    return horizon
