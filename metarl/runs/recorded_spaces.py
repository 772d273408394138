"""Holding a benchmark to the spaces that a run was trained on."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from metarl.envs.boundary.record import difference, other_bounds
from metarl.errors import InputError, notices
from metarl.runs.directory import (
    reading_config,
)
from metarl.tasks.benchmark import Benchmark


def as_trained_on(directory: Path, config: Mapping[str, Any], benchmark: Benchmark) -> Benchmark:
    """The run's own benchmark, built again, as the run read it. The earliest recorded no spaces."""
    with reading_config(directory):
        then = config.get("spaces")
        version = int(then["version"]) if then else 1
    benchmark = benchmark._read_as(version)
    now = benchmark.spec.record()
    with reading_config(directory):
        change = then and difference(then, now)
        bounds = then and not change and other_bounds(then, now)
    if change:
        raise InputError(
            f"{benchmark.name} has changed since {directory} was trained: {change}. Its policy "
            "needs the old spaces back, or a new run"
        )
    if bounds:
        notices.warning(
            "%s has changed since %s was trained: %s", benchmark.name, directory, bounds
        )
    return benchmark


def require_as_trained_on(directory: Path, config: Mapping[str, Any], benchmark: Benchmark) -> None:
    """For an algorithm that has been built already."""
    if as_trained_on(directory, config, benchmark) is not benchmark:
        raise InputError(
            f"{directory} reads {benchmark.name}'s spaces as an earlier metarl did; restore it "
            "without algorithm=, or build the algorithm on metarl.load(run).benchmark"
        )
