"""Importing large libraries in less time."""

import contextlib
import gc
import importlib
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

_MODULES_IN_A_LIBRARY = 200


@contextlib.contextmanager
def loading() -> Iterator[None]:
    """Pause the garbage collector, which otherwise takes a fifth of a large import's time.

    What a large import made stays out of later collections, which saves most of a second at exit.
    """
    was_enabled, modules = gc.isenabled(), len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > modules + _MODULES_IN_A_LIBRARY:
            gc.freeze()
        if was_enabled:
            gc.enable()


class _Deferred(ModuleType):
    """A stand-in that imports its module when one of the module's names is first read."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        self.withdraw()
        return getattr(importlib.import_module(self.__name__), name)

    def withdraw(self) -> None:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]


@contextlib.contextmanager
def deferring(*names: str) -> Iterator[None]:
    """Let what is imported inside import these modules only when it comes to use them."""
    stand_ins = {name: _Deferred(name) for name in names if name not in sys.modules}
    sys.modules.update(stand_ins)
    try:
        yield
    finally:
        for each in stand_ins.values():
            each.withdraw()
