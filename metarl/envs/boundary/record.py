"""Spaces as a run records them, and how two such records differ.

A record's "observations" and "actions" describe what the spaces declare. Its "reading" holds what
metarl made of them, which a trained policy depends on: the images' layouts and the actions' ranges.
"""

import hashlib
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from metarl.envs.boundary.actions import ActionLayout
from metarl.envs.boundary.entries import Choices, Entry
from metarl.envs.boundary.observations import ObservationLayout, picture_in, picture_of

Record = Mapping[str, Any]

_MOST_LISTED = 100
# The rows of an action's range, and what stands in them for a null: JSON has no infinity.
_RANGE_ROWS = {"low": -np.inf, "high": np.inf, "centre": np.nan, "scale": np.nan}


def observations_record(layout: ObservationLayout) -> dict[str, Any]:
    def seen_as(entry: Entry) -> str:
        picture = picture_in(entry.space, slice(entry.size))
        return f"pixels to {picture.brightest:g}" if picture else "numbers"

    return {entry.name: _described(entry, seen_as(entry)) for entry in layout.entries}


def actions_record(layout: ActionLayout) -> dict[str, Any]:
    return {e.name: _described(e, "integers" if e.whole else "numbers") for e in layout.entries}


def reading_record(observations: ObservationLayout, actions: ActionLayout) -> dict[str, Any]:
    images = {
        entry.name: {
            "shape": list(picture.shape),
            "colours_last": picture.image.colours_last,
            "brightest": picture.brightest,
        }
        for entry, picture in observations.pictures.items()
    }
    ranges = {
        entry.name: dict(zip(_RANGE_ROWS, map(_as_json, rows), strict=True))
        for entry, rows in actions.ranges.items()
        if not isinstance(entry, Choices)
    }
    return {"images": images, "action_ranges": ranges, "round_integers": actions.rounds}


def recorded_observations(
    reading: Record, space: Any, leave_out: Sequence[str]
) -> ObservationLayout:
    """The layout of observations that a `reading_record` describes."""
    sizes = {entry.name: entry.size for entry in ObservationLayout(space, leave_out).entries}
    pictures = {}
    for name, image in reading["images"].items():
        shape = tuple(map(int, image["shape"]))
        brightest = float(image["brightest"])
        picture = picture_of(slice(sizes[name]), shape, bool(image["colours_last"]), brightest)
        if picture is None or math.prod(shape) != sizes[name] or not brightest > 0:
            raise ValueError(f"{sizes[name]} values can't be read as the image {image}")
        pictures[name] = picture
    return ObservationLayout(space, leave_out, pictures=pictures)


def recorded_actions(reading: Record, space: Any) -> ActionLayout:
    """The layout of actions that a `reading_record` describes."""
    ranges = {
        entry.name: _recorded_range(reading["action_ranges"][entry.name], entry.size)
        for entry in ActionLayout(space).entries
        if not isinstance(entry, Choices)
    }
    return ActionLayout(space, ranges=ranges, rounds=bool(reading["round_integers"]))


def members_record(team: Record, member: Record) -> Record:
    """A shared team's record of one `member`, with the actions' reading of the `team`'s record."""
    reading = team["reading"]
    ranges = {
        name: reading["action_ranges"][f"0.{name}" if name else "0"]
        for name in member["reading"]["action_ranges"]
    }
    own = {"action_ranges": ranges, "round_integers": reading["round_integers"]}
    return {**member, "reading": {**member["reading"], **own}}


def difference(then: Record, now: Record) -> str | None:
    """The first change of spaces that a trained policy can't work with, in words."""
    for side in ("observations", "actions"):
        if side not in now:
            continue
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
    """The first change in the observations' bounds, for records that have no `difference`."""
    old, new = then["observations"], now["observations"]
    changes = (_change("observations", n, old[n], new[n]) for n in old if old[n] != new[n])
    return next(changes, None)


def _as_json(row: np.ndarray) -> float | list[float | None] | None:
    """A row's numbers, or one number if they are all the same."""
    values = [value if math.isfinite(value) else None for value in row.tolist()]
    return values[0] if len(set(values)) == 1 else values


def _recorded_range(recorded: Record, size: int) -> np.ndarray:
    rows = np.empty((len(_RANGE_ROWS), size))
    for row, (name, null) in zip(rows, _RANGE_ROWS.items(), strict=True):
        row[:] = np.array(recorded[name], float)  # which makes a null NaN
        row[np.isnan(row)] = null
    low, high, centre, scale = rows
    if not ((low <= high) & np.isfinite(centre) & np.isfinite(scale) & (scale > 0)).all():
        raise ValueError(f"{recorded} is no range of actions")
    return rows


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
