"""Holding a benchmark to the spaces that a run was trained on."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from metarl.envs.boundary.record import difference, other_bounds
from metarl.errors import InputError, notices
from metarl.runs.directory import reading_config
from metarl.runs.migrations import migrate
from metarl.tasks.benchmark import Benchmark


def as_trained_on(directory: Path, config: Mapping[str, Any], benchmark: Benchmark) -> Benchmark:
    """The run's benchmark, built again, with its spaces and horizon read as the run read them."""
    with reading_config(directory):
        then, benchmark = migrate(directory).spaces(config, benchmark)
        now = benchmark.spec.record()
        change = difference(then, now)
    if change:
        raise InputError(
            f"{benchmark.name} has changed since {directory} was trained: {change}. Its policy "
            "needs the old spaces back, or a new run"
        )
    with reading_config(directory):
        spec = benchmark.spec.with_reading(then)
        horizon = int(then["reading"]["horizon"])
        changes = [other_bounds(then, now)]
        if horizon != (declared := now["reading"]["horizon"]):
            spec = replace(spec.environment, max_episode_length=horizon)
            changes.append(f"its horizon is now {declared} steps, and the run keeps {horizon}")
    for change in filter(None, changes):
        notices.warning(
            "%s has changed since %s was trained: %s", benchmark.name, directory, change
        )
    return benchmark if spec is benchmark.spec else benchmark.same_tasks(spec=spec)


def require_as_trained_on(directory: Path, config: Mapping[str, Any], benchmark: Benchmark) -> None:
    """Refuse the benchmark of an algorithm that is built already, unless it reads as the run's."""
    own = benchmark.spec.environment
    trained_on = as_trained_on(directory, config, benchmark).spec
    if not own.reads_like(trained_on) or (
        own.max_episode_length != trained_on.environment.max_episode_length
    ):
        raise InputError(
            f"{directory} reads {benchmark.name} with another horizon, image layout or action "
            "range; restore it without algorithm=, or build the algorithm on "
            "metarl.load(run).benchmark"
        )
