"""Checks on what a user's environment returns, and on habits that would spoil a run."""

import contextlib
import random
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from metarl.envs.spec import DEFAULT_HORIZON, EnvSpec
from metarl.errors import InputError, notices

# Looking at the global generators costs about as much as a cheap step.
_CALLS_WATCHED = 300
_THEN_ONE_IN = 97
_NUMBERS = (float, int, np.number, np.bool_)


def one_number(what: str, value: Any) -> float:
    """Convert a number, a flag, or an array or tensor of one value to a float."""
    if isinstance(value, _NUMBERS):
        return float(value)
    if value is not None and not isinstance(value, str):
        with contextlib.suppress(TypeError, ValueError):
            return np.asarray(value, float).item()
    raise InputError(f"{what} must be one number, but is {value!r:.80}")


def info_number(info: Mapping[str, Any], key: str) -> float:
    """The number under `key` in an info, or NaN. A dot leads into a dict or a sequence."""
    value: Any = info
    for part in [key] if key in info else key.split("."):
        try:
            value = value[part if isinstance(value, Mapping) else int(part)]
        except (LookupError, TypeError, ValueError):
            return np.nan
    try:
        return np.nan if value is None else one_number(f"info[{key!r}]", value)
    except InputError as error:
        raise InputError(f"{error}; a dot names one of its parts, as in {key}.0") from None


class EnvChecks:
    """Checks an environment as it runs, and warns of each kind of problem once."""

    def __init__(self, spec: EnvSpec) -> None:
        self._cuts_matter = spec.has_default_horizon
        self._unseen = set(spec.info_keys)
        self._calls = 0
        self._watching = True

    @contextlib.contextmanager
    def watching_generators(self, family: str) -> Iterator[None]:
        """Warn if the enclosed code draws from a global random generator."""
        self._calls += 1
        due = self._calls <= _CALLS_WATCHED or self._calls % _THEN_ONE_IN == 0
        before = _global_states() if self._watching and due else {}
        yield
        if before and (used := [k for k, now in _global_states().items() if now != before[k]]):
            self._watching = False
            notices.warning(
                "%s draws from %s global generator, so one seed won't give one result, and a "
                "resume won't be exact; draw from self.np_random",
                family,
                " and ".join(used),
            )

    def note_cut(self, family: str) -> None:
        """Warn if a default horizon ended an episode that the environment would have carried on."""
        if self._cuts_matter:
            self._cuts_matter = False
            notices.warning(
                "%s declares no time limit, so an episode was cut after %d steps; --horizon sets "
                "another limit",
                family,
                DEFAULT_HORIZON,
            )

    def note_info(self, family: str, info: Mapping[str, Any], ended: bool) -> None:
        """Warn of any of the `info_keys` that the first episode never gave."""
        self._unseen = {key for key in self._unseen if np.isnan(info_number(info, key))}
        if ended and self._unseen:
            notices.warning(
                "%s's first episode had no %s in its info, which ended with: %s",
                family,
                " or ".join(sorted(self._unseen)),
                ", ".join(map(str, info)) or "nothing",
            )
            self._unseen = set()


def _global_states() -> dict[str, Any]:
    state: Any = np.random.get_state(legacy=False)
    words = (np.asarray(value).tobytes() for value in state["state"].values())
    return {"NumPy's": (*words, state["has_gauss"]), "Python's": random.getstate()}
