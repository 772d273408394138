"""Which aids an algorithm gets, and how they reach it: in its config, or on its benchmark."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from metarl.aids.applying import Aids
from metarl.aids.config import KINDS, OFF, AidSettings, aids_among, offered_aids
from metarl.config import flat_keys
from metarl.config.unused import benchmark_facts, cause_of_no_effect
from metarl.tasks.benchmark import Benchmark


def configured(
    kind: type, benchmark: Benchmark, values: Mapping[str, Any]
) -> tuple[Benchmark, Any]:
    """The benchmark and the config that an algorithm is built from, given its flat settings.

    The benchmark carries the aids unless the config class has fields for them.
    """
    aids = aids_among(kind, values)
    aids |= without_effect(values, benchmark, kind)
    if issubclass(kind, AidSettings):
        return benchmark, flat_keys.completed(flat_keys.from_flat(kind, {**values, **aids}))
    own = {name: values[name] for name in values if name not in aids}
    carried = flat_keys.to_flat(flat_keys.completed(flat_keys.from_flat(AidSettings, aids)))
    return benchmark.same_tasks(aids=carried), flat_keys.completed(flat_keys.from_flat(kind, own))


def aids_of(benchmark: Benchmark, config: Any) -> tuple[Aids, Any]:
    """A run's aids, and the config with any fields for them set to match.

    They are those that the benchmark carries, and those that the config switches on.
    """
    kind, own = type(config), flat_keys.to_flat(config)
    offered = offered_aids(kind)
    values = aids_among(kind, benchmark.aids or {})
    for name, value in aids_among(kind, own).items():
        if name not in OFF or value != OFF[name]:
            values[name] = value
    values |= without_effect(own | values, benchmark, kind)
    settings = flat_keys.completed(flat_keys.from_flat(AidSettings, values))
    if isinstance(config, AidSettings):
        parts = {**config.part_settings, **settings.part_settings}
        config = dataclasses.replace(config, **vars(settings) | {"part_settings": parts})
    return Aids(settings, benchmark.plain, unoffered=OFF.keys() - offered.keys()), config


def usable(aids: Mapping[str, Any], refusals: Mapping[str, str]) -> dict[str, Any]:
    """Those of some aids that an algorithm with these refusals can take."""
    refused = {name for key in refusals for name in KINDS.get(key, [key])}
    return {name: value for name, value in aids.items() if name not in refused}


def without_effect(values: Mapping[str, Any], benchmark: Benchmark, kind: type) -> dict[str, Any]:
    """The "off" of each aid that would change nothing, so that no run records it."""
    offered, facts = offered_aids(kind), {**values, **benchmark_facts(benchmark)}
    idle = [name for name in OFF if name in offered and cause_of_no_effect(offered[name], facts)]
    length = values.get("episode_length") if "episode_length" in offered else None
    if isinstance(length, int) and length >= benchmark.spec.max_episode_length:
        idle.append("episode_length")
    return {name: OFF[name] for name in idle}
