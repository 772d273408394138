"""Benchmarks that aren't built in: a Gymnasium id, or MODULE:NAME."""

import copy
import dataclasses
from typing import Any

import gymnasium

from metarl import user_code
from metarl.errors import InputError
from metarl.tasks.benchmark import Benchmark
from metarl.tasks.from_gymnasium import gymnasium_benchmark
from metarl.tasks.options import GymnasiumOptions


def build(name: str, seed: int, options: GymnasiumOptions) -> Benchmark:
    if ":" not in name:
        return gymnasium_benchmark(name, seed=seed, **vars(options))
    module, member = user_code.import_module(name)
    if not hasattr(module, member) and (member in gymnasium.registry or not member.isidentifier()):
        return gymnasium_benchmark(member, seed=seed, **vars(options))

    found = user_code.member(module, member)
    # A copy, because training moves a benchmark's samplers on.
    made: Any = copy.deepcopy(found) if isinstance(found, Benchmark) else found
    if callable(found):
        made = user_code.call(found, offered={"seed": seed})
    if isinstance(made, Benchmark):
        if options != GymnasiumOptions():
            raise InputError(f"{name} is a Benchmark, which sets its own horizon and spaces")
        return dataclasses.replace(made)
    if callable(found) and hasattr(made, "step"):
        return gymnasium_benchmark(found, name=member, seed=seed, **vars(options))
    raise InputError(
        f"{name} must be a Benchmark, a function that returns one, or an environment's class; "
        f"it gave a {type(made).__name__}"
    )
