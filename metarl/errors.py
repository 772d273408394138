"""The errors that metarl raises on purpose, and the notices that it gives."""

import difflib
import logging
from collections.abc import Iterable

# Trouble that a run carries on through. A trainer puts it in the run's log.
notices = logging.getLogger("metarl")


class MetaRLError(Exception):
    """A failure whose message says it all; the command line prints it with no traceback."""


class InputError(MetaRLError, ValueError):
    """A name, value or path that metarl can't use."""


class SimulationError(MetaRLError, RuntimeError):
    """A simulation went unstable, or was given an action that isn't finite."""


class WorkerError(MetaRLError, RuntimeError):
    """A collection failed, ran out of time, or kept losing its worker."""


class DivergenceError(MetaRLError):
    """A loss or a weight isn't finite."""


def nearest(name: str, choices: Iterable[str]) -> str:
    return difflib.get_close_matches(name, list(choices), n=1, cutoff=0)[0]


def require_choice(kind: str, name: str, choices: Iterable[str]) -> str:
    """Return the choice that `name` spells, in any letter case."""
    by_spelling = {choice.lower(): choice for choice in choices}
    spelling = str(name).strip().lower()
    if spelling not in by_spelling:
        suggestion = by_spelling[nearest(spelling, by_spelling)]
        raise InputError(f"unknown {kind} {name!r}; did you mean {suggestion!r}?")
    return by_spelling[spelling]
