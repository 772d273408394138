"""Spaces as a run records them, and how two such records differ."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from metarl.envs.boundary.actions import ActionLayout
from metarl.envs.boundary.entries import Choices, Entry
from metarl.envs.boundary.observations import ObservationLayout

Record = Mapping[str, Any]  # by "observations" and "actions", then by entry

_MOST_LISTED = 100


def observations_record(layout: ObservationLayout) -> dict[str, Any]:
    def seen_as(entry: Entry) -> str:
        picture = layout.pictures.get(entry)
        return f"pixels to {picture.brightest:g}" if picture else "numbers"

    return {entry.name: _described(entry, seen_as(entry)) for entry in layout.entries}


def actions_record(layout: ActionLayout) -> dict[str, Any]:
    return {e.name: _described(e, "integers" if e.whole else "numbers") for e in layout.entries}


def difference(then: Record, now: Record) -> str | None:
    """The first that would make a policy misread its inputs, or mean other actions."""
    for side in (side for side in ("observations", "actions") if side in now):
        old, new = then[side], now[side]
        if old.keys() != new.keys():
            return f"the {side} had {_listed(old)}, and now have {_listed(new)}"
        for name in old:
            exact = side == "actions" or old[name]["kind"] == "choices"
            fields = ("kind", "shape", "low", "high") if exact else ("kind", "shape")
            if any(old[name][field] != new[name][field] for field in fields):
                return _change(side, name, old[name], new[name])
    return None


def other_bounds(then: Record, now: Record) -> str | None:
    """Of observations, which a policy doesn't use. Call it if there is no `difference`."""
    old, new = then["observations"], now["observations"]
    changes = (_change("observations", n, old[n], new[n]) for n in old if old[n] != new[n])
    return next(changes, None)


def _described(entry: Entry, kind: str) -> dict[str, str]:
    low, high = entry.bounds()
    # Axes of one value change nothing about where each value lies.
    shape = " x ".join(str(side) for side in entry.space.shape if side != 1) or "1"
    # As many digits as float32 has, so that a change of type alone is none.
    digits = 17 if entry.whole else 7
    kind = "choices" if isinstance(entry, Choices) else kind
    return {"kind": kind, "shape": shape, "low": _text(low, digits), "high": _text(high, digits)}


def _text(bounds: np.ndarray, digits: int) -> str:
    values = bounds[:1] if (bounds == bounds[:1]).all() else bounds
    text = " ".join(f"{value + 0.0:.{digits}g}" for value in values.tolist())
    if len(values) <= _MOST_LISTED:
        return text
    return f"various ({hashlib.sha256(text.encode()).hexdigest()[:12]})"


def _listed(entries: Record) -> str:
    return "no entries" if "" in entries else f"the entries {', '.join(entries)}"


def _change(side: str, name: str, old: Record, new: Record) -> str:
    then, now = (f"{e['shape']} {e['kind']}, from {e['low']} to {e['high']}" for e in (old, new))
    if name:
        return f"the {side}' entry {name} was {then}, and is now {now}"
    return f"the {side} were {then}, and are now {now}"
