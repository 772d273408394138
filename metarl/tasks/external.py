"""Benchmarks that aren't built in: a Gymnasium id, or MODULE:NAME."""

import copy
import dataclasses
import functools
import inspect
from typing import Any

import gymnasium

from metarl.errors import InputError
from metarl.system import user_code
from metarl.tasks.benchmark import Benchmark
from metarl.tasks.from_gymnasium import gymnasium_benchmark
from metarl.tasks.keywords import parse_keywords
from metarl.tasks.options import GymnasiumOptions


def build(name: str, seed: int, options: GymnasiumOptions) -> Benchmark:
    keywords = parse_keywords(options.env_keywords)
    settings: dict[str, Any] = {**vars(options), "seed": seed, "env_keywords": keywords}
    if ":" not in name:
        return gymnasium_benchmark(name, **settings)
    module, member = user_code.import_module(name)
    if not hasattr(module, member) and (member in gymnasium.registry or not member.isidentifier()):
        return gymnasium_benchmark(member, **settings)

    found = user_code.member(module, member)
    # A copy, because training moves a benchmark's samplers on.
    made: Any = copy.deepcopy(found) if isinstance(found, Benchmark) else found
    if callable(found):
        made = _called(name, found, seed, keywords)
    if isinstance(made, Benchmark):
        if options != GymnasiumOptions(info_keys=options.info_keys):
            raise InputError(f"{name} is a Benchmark, which sets its own horizon and spaces")
        keys = (*made.spec.info_keys, *options.info_keys)
        return dataclasses.replace(made, spec=dataclasses.replace(made.spec, info_keys=keys))
    if callable(found) and hasattr(made, "step"):
        # PettingZoo names a game by its module.
        own = module.__name__.rpartition(".")[2] if member == "parallel_env" else member
        return gymnasium_benchmark(found, name=own, **settings)
    raise InputError(
        f"{name} must be a Benchmark, a function that returns one, or an environment's class; "
        f"it gave a {type(made).__name__}"
    )


def _called(name: str, function: Any, seed: int, keywords: dict[str, Any]) -> Any:
    try:
        inspect.signature(function).bind_partial(**keywords)
    except TypeError as error:
        raise InputError(f"can't make {name}: it {error}") from None
    given: Any = functools.partial(function, **keywords)
    given.__name__ = getattr(function, "__name__", name)
    return user_code.call(given, offered={"seed": seed} | keywords)
