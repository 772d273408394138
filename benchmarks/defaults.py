"""An algorithm as `metarl train` builds it."""

from typing import Any

from metarl.experiment.recipes import build_recipe
from metarl.tasks.catalog import make_benchmark


def default_algorithm(name: str, benchmark_name: str, seed: int = 0, **overrides: Any) -> Any:
    benchmark = make_benchmark(benchmark_name, seed=seed)
    return build_recipe(name, benchmark, {"seed": seed, "device": "cpu"} | overrides)[0]
