"""An algorithm as `metarl train` builds it."""

from typing import Any

from metarl.cli.flags import fields_of
from metarl.experiment.recipes import ALGORITHMS
from metarl.tasks.catalog import find_benchmark, make_benchmark


def default_algorithm(name: str, benchmark_name: str, seed: int = 0, **overrides: Any) -> Any:
    entry, benchmark = ALGORITHMS[name], make_benchmark(benchmark_name, seed=seed)
    values = entry.preset(benchmark, find_benchmark(benchmark_name)[1].kind, "default") | overrides
    return entry.build(benchmark, entry.config(**fields_of(entry.config, values)), seed)
