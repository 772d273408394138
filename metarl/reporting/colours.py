"""A method's colour, which follows from its name so that separate plots agree."""

import re
import unicodedata
import zlib
from collections.abc import Sequence
from typing import NamedTuple

from metarl.registry import ALGORITHMS

# Okabe and Ito's come first, which readers with colour blindness can tell apart.
_COLOURS = (
    *("#0072b2", "#56b4e9", "#000000", "#d55e00", "#e69f00", "#009e73", "#cc79a7", "#999933"),
    *("#332288", "#882255", "#8c6d31", "#7f7f7f", "#e6194b", "#17becf", "#911eb4", "#66c61c"),
    *("#f032e6", "#115e2e", "#ff9888", "#8f8fff", "#d6c800", "#4a6670"),
    *("#b5651d", "#00806b", "#c2a5cf"),
)
_LINES = ("-", "--", ":", "-.")
_HATCHES = ("", "///", "...", "xxx")


class Style(NamedTuple):
    colour: str
    line: str
    hatch: str


def styles(methods: Sequence[str]) -> dict[str, Style]:
    """A style for each method, in any order, with no two alike.

    A built-in algorithm always has its own colour. Any other name has the one that it hashes to,
    unless that is taken here. Dashes and hatches begin once the colours are used up.
    """
    reserved = {_plain(name): place for place, name in enumerate(ALGORITHMS)}
    taken: set[int] = set()
    places: dict[str, int] = {}
    wanted = {m: reserved.get(_plain(m), zlib.crc32(_plain(m).encode())) for m in methods}
    ranked = sorted(methods, key=lambda method: (_plain(method) not in reserved, method))
    # All get their first choice before any gets a second, so one clash moves only one method.
    for attempt in range(len(_COLOURS) * len(methods)):
        for method in (method for method in ranked if method not in places):
            turn, step = divmod(attempt, len(_COLOURS))
            place = turn * len(_COLOURS) + (wanted[method] + step) % len(_COLOURS)
            if place not in taken:
                taken.add(place)
                places[method] = place
        if len(places) == len(methods):
            break
    return {method: _style(places[method]) for method in methods}


def _plain(name: str) -> str:
    """A name without its typography, so that RL² is rl2."""
    return re.sub(r"[\s_^-]", "", unicodedata.normalize("NFKC", name).casefold())


def _style(place: int) -> Style:
    turn, colour = divmod(place, len(_COLOURS))
    return Style(_COLOURS[colour], _LINES[turn % len(_LINES)], _HATCHES[turn % len(_HATCHES)])
