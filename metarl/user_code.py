"""Users' own objects, named as MODULE:NAME. Quick to import."""

import importlib
import inspect
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from metarl.errors import InputError, nearest


def search_current_folder() -> None:
    """As `python -m` does. Workers inherit the search path that there is when they start."""
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))


def import_module(reference: str) -> tuple[ModuleType, str]:
    """The module of MODULE:NAME, and NAME."""
    module, _, name = (part.strip() for part in reference.partition(":"))
    module = module.removeprefix("./").removesuffix(".py").replace("/", ".")
    if not name or not all(part.isidentifier() for part in module.split(".")):
        raise InputError(f"expected MODULE:NAME, such as my_tasks:Goals, got {reference!r}")
    search_current_folder()
    try:
        return importlib.import_module(module), name
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise  # the module is there, and its own traceback says what it lacks
        raise InputError(
            f"can't load {reference}: there is no module {module} in the current folder or on "
            "the PYTHONPATH"
        ) from None


def member(module: ModuleType, name: str) -> Any:
    if not hasattr(module, name):
        names = [known for known in vars(module) if not known.startswith("_")]
        hint = f"; did you mean {nearest(name, names)}?" if names else ""
        raise InputError(f"{module.__name__} ({module.__file__}) has no {name}{hint}")
    return getattr(module, name)


def load_object(reference: str) -> Any:
    return member(*import_module(reference))


def call(function: Callable[..., Any], *subject: Any, offered: Mapping[str, Any]) -> Any:
    """Pass those of `offered` that it names, and any `subject` as its first other argument."""
    arguments, left = {}, list(subject)
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        if name in offered:
            arguments[name] = offered[name]
        elif parameter.default is parameter.empty:
            if not left:
                raise InputError(
                    f"{getattr(function, '__name__', function)} needs the argument {name!r}, which "
                    "metarl can't supply; give it a default"
                )
            arguments[name] = left.pop(0)
    return function(**arguments)
