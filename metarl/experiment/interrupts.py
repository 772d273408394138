"""Ctrl-C and SIGTERM."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any, Self

from metarl.watchdog import Terminated


class Interrupts:
    """Both raise at once, so that cleanup runs, except while an epoch is being recorded.

    A handler that the program already has is called in place of raising.
    """

    def __init__(self) -> None:
        self._handlers: dict[int, Any] = {}
        self._holding = False
        self._pending: list[Callable[[], object]] = []

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    self._handlers[number] = signal.signal(number, self._receive)
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        self._holding = True
        try:
            yield
        finally:
            self._holding = False
        while self._pending:
            self._pending.pop()()

    def _receive(self, number: int, frame: Any) -> None:
        def deliver() -> None:
            if not callable(handler := self._handlers[number]):
                raise Terminated(128 + number)
            try:
                handler(number, frame)
            except SystemExit as error:
                raise Terminated(error.code) from None

        # Python drops an exception that is raised inside a finaliser, so it is kept to raise again.
        self._pending.append(deliver)
        if not self._holding:
            deliver()
            self._pending.pop()
