"""Time limits, signals, and users' code that tries to end the program. Quick to import."""

import contextlib
import functools
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from types import FrameType
from typing import Any, Self

from metarl.errors import WorkerError

# Time is counted in ticks, so a process that was suspended for hours loses one at most.
_TICKS = 4
_SECONDS_TO_IMPORT = 10
# For code that catches everything. Longer than a pool waits, which then kills its worker itself.
_SECONDS_TO_GIVE_UP = 12

_timeout: ContextVar[float | None] = ContextVar("timeout", default=None)


class Terminated(SystemExit):
    """metarl's own answer to a signal."""


class _OutOfTime(BaseException):
    """The end of a time limit. It is no Exception, which a loop that tries again would catch."""


def overdue(what: str, seconds: float, detail: str = "") -> str:
    return (
        f"{what} went past the timeout of {seconds:g} s{detail}. "
        "If it is slow and not stuck, raise the timeout"
    )


@contextlib.contextmanager
def time_limit(seconds: float, complaint: Callable[[], str]) -> Iterator[None]:
    """Limit a block's time, where an alarm can be set: in the main thread, and not on Windows."""
    if not hasattr(signal, "setitimer") or threading.current_thread() != threading.main_thread():
        yield
        return
    ticks = 0
    places: list[str] = []

    def failure(*notes: str) -> str:
        return f"{complaint()}. It was here:\n{''.join([*places, *notes]).rstrip()}"

    def tick(_: int, frame: FrameType | None) -> None:
        nonlocal ticks
        ticks += 1
        if ticks == _TICKS:
            places.extend(traceback.format_stack(frame))
            signal.setitimer(signal.ITIMER_REAL, 1, 1)  # again, in case it is caught or dropped
        if ticks >= _TICKS + _SECONDS_TO_GIVE_UP:
            last_words = "It catches every interruption, so the process ends here"
            print(f"metarl: {failure(last_words)}", file=sys.stderr, flush=True)
            os._exit(1)
        if ticks >= _TICKS:
            raise _OutOfTime

    handler = signal.signal(signal.SIGALRM, tick)
    timer = signal.setitimer(signal.ITIMER_REAL, seconds / _TICKS, seconds / _TICKS)
    try:
        yield
    except _OutOfTime as error:
        raise WorkerError(failure(*getattr(error, "__notes__", []))) from None
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler)
    if places:  # it was caught, and whatever was cut short can't be trusted
        raise WorkerError(failure())


@contextlib.contextmanager
def setting_up(timeout: float) -> Iterator[None]:
    """Limit the time to make a benchmark or an algorithm, which builds environments here."""
    complaint = functools.partial(overdue, "setting up", timeout)
    with time_limit(timeout + _SECONDS_TO_IMPORT, complaint), refusing_exits():
        yield


@contextlib.contextmanager
def allowing(timeout: float) -> Iterator[None]:
    """Set the time limit of each `watched` block inside."""
    token = _timeout.set(timeout)
    try:
        yield
    finally:
        _timeout.reset(token)


@contextlib.contextmanager
def watched(what: str) -> Iterator[None]:
    if (seconds := _timeout.get()) is None:
        yield
        return
    token = _timeout.set(None)  # a block inside this one is under its limit already
    try:
        with time_limit(seconds, functools.partial(overdue, what, seconds)):
            yield
    finally:
        _timeout.reset(token)


@contextlib.contextmanager
def refusing_exits() -> Iterator[None]:
    """Make an error of a `sys.exit` outside a signal handler, or it would pass for success."""
    try:
        yield
    except SystemExit as error:
        if isinstance(error, Terminated) or _came_from_a_handler(error):
            raise
        where = [*traceback.format_tb(error.__traceback__), *getattr(error, "__notes__", [])]
        raise WorkerError(
            f"sys.exit({error.code!r}) was called before the work was done, here:\n"
            + "".join(where).rstrip()
        ) from None


def _came_from_a_handler(error: SystemExit) -> bool:
    handlers = (signal.getsignal(number) for number in signal.valid_signals())
    codes = [getattr(getattr(each, "func", each), "__code__", None) for each in handlers]
    return any(frame.f_code in codes for frame, _ in traceback.walk_tb(error.__traceback__))


class Interrupts:
    """Handlers of SIGINT and SIGTERM that raise at once, so that cleanup runs, unless `held`.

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
