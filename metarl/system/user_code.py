"""Loading users' objects by MODULE:NAME, and never from someone else's run. Quick to import."""

import contextlib
import importlib
import inspect
import json
import os
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from metarl.errors import InputError, nearest


@dataclass(frozen=True)
class _Distrust:
    source: Path
    typed: Collection[str]


_distrust: ContextVar[_Distrust | None] = ContextVar("distrust", default=None)


@contextlib.contextmanager
def distrusting(source: Path | None, typed: Collection[str] = ()) -> Iterator[None]:
    """Follow only the references that the user `typed`, while values from `source` are in use.

    Every reference passes through `import_module`, so no kind of part can get round this.
    """
    token = _distrust.set(_Distrust(source, typed) if source else _distrust.get())
    try:
        yield
    finally:
        _distrust.reset(token)


def require_followed(reference: str) -> None:
    if (distrust := _distrust.get()) and reference.strip() not in distrust.typed:
        raise untrusted(distrust.source, f"imports {reference}")


def untrusted(source: Path, cause: str) -> InputError:
    return InputError(
        f"{source} {cause}, which opening it would run; pass --trust-code if you trust its author"
    )


def search_current_folder(*, trusted: bool = False) -> None:
    """Put the current folder on the import path. Workers inherit the path when they start.

    A file in someone's run could stand in for any module, so a run is searched only if `trusted`.
    """
    if str(Path.cwd()) not in sys.path and (trusted or not run_holding(Path.cwd())):
        sys.path.insert(0, str(Path.cwd()))


def split_reference(reference: str) -> tuple[str, str] | None:
    module, _, name = (part.strip() for part in reference.partition(":"))
    module = module.removeprefix("./").removesuffix(".py").replace("/", ".")
    return (
        (module, name) if name and all(part.isidentifier() for part in module.split(".")) else None
    )


def import_module(reference: str) -> tuple[ModuleType, str]:
    """The module of MODULE:NAME, and NAME."""
    if not (parts := split_reference(reference)):
        raise InputError(f"expected MODULE:NAME, such as my_tasks:Goals, got {reference!r}")
    module, name = parts
    require_followed(reference)
    search_current_folder()
    try:
        return importlib.import_module(module), name
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise  # the module is there, and its own traceback says what it lacks
        places = "in the current folder or on the PYTHONPATH"
        if str(Path.cwd()) not in sys.path:
            places = "on the PYTHONPATH, and a run's folder is searched only with --trust-code"
        raise InputError(f"can't load {reference}: there is no module {module} {places}") from None


def member(module: ModuleType, name: str) -> Any:
    if not hasattr(module, name):
        public = [known for known in vars(module) if not known.startswith("_")]
        hint = f"; did you mean {nearest(name, public)}?" if public else ""
        raise InputError(f"{module.__name__} ({module.__file__}) has no {name}{hint}")
    return getattr(module, name)


def load_object(reference: str) -> Any:
    return member(*import_module(reference))


def name_of(thing: Any) -> str:
    """An object's MODULE:NAME, whether or not that would find it. Text is left as it is."""
    if isinstance(thing, str):
        return thing
    named = thing if hasattr(thing, "__qualname__") else getattr(thing, "func", type(thing))
    return f"{named.__module__}:{named.__qualname__}"


def is_importable(thing: Any) -> bool:
    """Whether another process could import the object by its name."""
    return not name_of(thing).startswith("__main__:") and names(name_of(thing), thing)


def names(reference: str, thing: Any) -> bool:
    """Whether `reference` names the object. Nothing is imported to find out."""
    module, name = split_reference(reference) or ("", "")
    return getattr(sys.modules.get(module), name, None) is thing


def call(function: Callable[..., Any], *subject: Any, offered: Mapping[str, Any]) -> Any:
    """Call a function with those of `offered` that it names, and `subject` for the rest."""
    arguments = {}
    left = list(subject)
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


_SIGNS_OF_A_RUN = ("progress.csv", "snapshots", "policy.pt")


def run_holding(path: Path) -> Path | None:
    """The run that is the folder `path`, or lies above it."""
    folder = path.resolve()
    return next((each for each in (folder, *folder.parents) if _is_run(each)), None)


def require_no_link_in_a_run(path: Path) -> None:
    """Refuse to write through a link that lies in a run. Any other link is the user's own."""
    path = path.absolute()
    for step in (path, *path.parents):
        if step.is_symlink() and run_holding(step.parent):
            raise InputError(
                f"{step} is a link, and metarl writes through none that lies in a run; put what it "
                "points to in its place"
            )


def _is_run(folder: Path) -> bool:
    config = folder / "config.json"
    with contextlib.suppress(OSError, ValueError, TypeError, RecursionError):
        if config.is_file():
            has_files = any(os.path.lexists(folder / name) for name in _SIGNS_OF_A_RUN)
            return has_files or {"format_version", "algorithm"} <= set(
                json.loads(config.read_bytes())
            )
    return False
