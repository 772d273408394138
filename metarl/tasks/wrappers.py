"""Users' wrappers around an environment."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium

from metarl.envs.old_gym import as_gymnasium
from metarl.errors import InputError
from metarl.system import user_code
from metarl.tasks.catalog import names_a_module

Wrapper = Callable[[gymnasium.Env], Any]


def load_wrappers(wrappers: Sequence[Wrapper | str]) -> list[Wrapper]:
    if isinstance(wrappers, str) or callable(wrappers):
        raise InputError(f"wrappers must be a list, got {wrappers!r}")
    return [_loaded(wrapper) for wrapper in wrappers]


def make_wrapped(
    make_env: Callable[..., Any], wrappers: Sequence[Wrapper], /, **keywords: Any
) -> gymnasium.Env:
    env = as_gymnasium(make_env(**keywords))
    for wrapper in wrappers:
        if (wrapped := wrapper(env)) is None:
            raise InputError(f"the wrapper {user_code.name_of(wrapper)} returned no environment")
        env = as_gymnasium(wrapped)
    return env


def _loaded(wrapper: Wrapper | str) -> Wrapper:
    name = user_code.name_of(wrapper)
    # What passes for a benchmark's name isn't counted among the code that a run names.
    if isinstance(wrapper, str) and ":" in wrapper and not names_a_module(wrapper):
        raise InputError(f"the wrapper {name} reads as a built-in benchmark; rename its module")
    found = user_code.load_object(wrapper) if isinstance(wrapper, str) else wrapper
    try:
        inspect.signature(found).bind("env")
    except TypeError as error:
        raise InputError(
            f"the wrapper {name} can't be called with an environment alone ({error}); name a "
            "function of yours that takes one and returns it wrapped"
        ) from None
    return found
