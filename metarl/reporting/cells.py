"""Columns of numbers, as programs write them and as spreadsheets save them again."""

import contextlib
import math
import re
from collections.abc import Sequence

import numpy as np

_BLANKS = ("", "na", "n/a", "#n/a", "none", "null", "-")
# Thousands may also be set apart by a space or an apostrophe, and a minus may be typeset.
_PLAIN = str.maketrans(dict.fromkeys("\u00a0\u202f\u2019'", " ") | {"\u2212": "-"})
_THOUSANDS = {
    point: re.compile(rf"[+-]?[1-9]\d{{0,2}}([ {mark}]\d{{3}})+(?!\d)")
    for point, mark in (".,", ",.")
}


def readings(cells: Sequence[str], may_group: bool) -> dict[str, np.ndarray]:
    """By each decimal mark under which all cells are numbers. NaN stands for a blank.

    Unless a file `may_group` thousands with points, 1.350 is just what a program means by it.
    """
    if not may_group:
        with contextlib.suppress(ValueError):
            plain = np.array([float(cell) if cell else math.nan for cell in cells])
            return {"." if any("." in cell for cell in cells) else "": plain}
    found = {}
    for point in _THOUSANDS:
        with contextlib.suppress(ValueError):
            found[point] = np.array([number(cell, point) for cell in cells])
    if len(found) == 2 and np.array_equal(found["."], found[","], equal_nan=True):
        return {"": found["."]}
    return found


def number(cell: str, point: str) -> float:
    text = cell.translate(_PLAIN).strip().lower()
    if text in _BLANKS:
        return math.nan
    if text.endswith("%"):
        return number(text[:-1], point) / 100
    if grouped := _THOUSANDS[point].match(text):
        text = re.sub("[ .,]", "", grouped[0]) + text[grouped.end() :]
    if point == "," and "." in text:
        raise ValueError(cell)
    return float(text.replace(point, "."))
