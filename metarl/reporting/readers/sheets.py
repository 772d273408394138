"""Reading a CSV file into columns of numbers, even after a spreadsheet has saved it again."""

import contextlib
import csv
import io
import itertools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from metarl.errors import InputError

_MAX_BYTES = 500_000_000
_MOST_LINES_ABOVE = 20
_ADVICE = "use the log as it was written, or save it with no marks between thousands"
_BLANKS = ("", "na", "n/a", "#n/a", "none", "null", "-")
# Thousands may also be set apart by a space or an apostrophe, and a minus may be typeset.
_PLAIN = str.maketrans(dict.fromkeys("\u00a0\u202f\u2019'", " ") | {"\u2212": "-"})
_THOUSANDS = {
    point: re.compile(rf"[+-]?[1-9]\d{{0,2}}([ {mark}]\d{{3}})+(?!\d)")
    for point, mark in (".,", ",.")
}


@dataclass(frozen=True)
class Sheet:
    """The cells of a CSV file, as text."""

    path: Path
    above: list[str]  # the lines before the header
    separator: str
    cells: dict[str, list[str]]  # by column
    lines: list[int]  # of the file, for each row

    def numbers(self, needed: Callable[[str], bool], steps: str) -> dict[str, np.ndarray]:
        """Parse the columns as numbers. One that can't be parsed is left out, unless `needed`."""
        found = {name: _readings(own, self.separator != ",") for name, own in self.cells.items()}
        # Some columns can be read with only one decimal mark, and speak for the others.
        marks = {mark for own in found.values() if len(own) == 1 for mark in own} - {""}
        columns = {}
        for name, own in found.items():
            if len(own) == 2 and len(marks) == 1:
                [mark] = marks
                # Steps are whole, so 20.000 casts doubt on a point that the others have.
                if name != steps or not self._may_group(name, mark):
                    own = {mark: own[mark]}
            # A spreadsheet that doesn't know the point makes 11.053.588 of 1105.3588.
            doubtful = len(marks) == 2 and [*own] == [","] and self._may_group(name, ".")
            if len(own) == 1 and not doubtful:
                [columns[name]] = own.values()
            elif name == steps or needed(name):
                if doubtful:
                    raise InputError(
                        f"{self.path}: {name} has points between thousands, and other columns have "
                        f"decimal points; {_ADVICE}"
                    )
                raise self._ambiguous(name, own) if own else self._not_numeric(name)
        return columns

    def _may_group(self, name: str, mark: str) -> bool:
        return any(re.search(rf"[{mark}]\d{{3}}(?!\d)", cell) for cell in self.cells[name])

    def _ambiguous(self, name: str, both: dict[str, np.ndarray]) -> InputError:
        low, high = np.sort(np.nan_to_num(list(both.values())), axis=0)
        row = int((low != high).argmax())
        return InputError(
            f"{self.path}, line {self.lines[row]}: {name} is {self.cells[name][row]}, which may "
            f"mean {low[row]:g} or {high[row]:g}; {_ADVICE}"
        )

    def _not_numeric(self, name: str) -> InputError:
        unparsable = [set(self._unparsable_rows(name, mark)) for mark in ".,"]
        if neither := set.intersection(*unparsable):
            row = min(neither)
            problem = "must hold plain numbers"
        else:
            row = max(map(min, unparsable))
            problem = "mixes decimal points and commas"
        return InputError(
            f"{self.path}, line {self.lines[row]}: {name} {problem}, and has "
            f"{self.cells[name][row]!r}"
        )

    def _unparsable_rows(self, name: str, mark: str) -> Iterator[int]:
        for row, cell in enumerate(self.cells[name]):
            try:
                _parse_number(cell, mark)
            except ValueError:
                yield row


def read_sheet(path: Path, is_header: Callable[[list[str]], bool]) -> Sheet | None:
    """Read a CSV file, or return None if it is empty.

    The header is the first line near the top for which `is_header` holds, or else the first line.
    """
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path} is larger than {_MAX_BYTES:,} bytes, the limit for a log")
    try:
        text = path.read_text("utf-8-sig")
        top = list(itertools.islice(io.StringIO(text), _MOST_LINES_ABOVE))
        start = next((at for at, line in enumerate(top) if is_header(_names(line))), 0)
        separator = _separator(top[start]) if top else ","
        reader = csv.reader(itertools.islice(io.StringIO(text), start, None), delimiter=separator)
        lines = {at: line for at, line in enumerate(reader, start + 1) if "".join(line).strip()}
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path} is not a CSV file in UTF-8: {error}") from None
    if not lines:
        return None
    first = lines.pop(min(lines))
    header = [_name(cell) for cell in first]
    if repeated := [name for index, name in enumerate(header) if name and name in header[:index]]:
        raise InputError(f"{path} has two columns called {repeated[0]}")
    if lines and not text.endswith("\n") and len(lines[max(lines)]) < len(header):
        del lines[max(lines)]  # it is being written, or a kill cut it short
    rows = {at: row for at, row in lines.items() if row != first}  # logs joined end to end
    too_long = [at for at, row in rows.items() if "".join(row[len(header) :]).strip()]
    if too_long and is_header(header):
        at = too_long[0]
        raise InputError(
            f"{path}, line {at}: a row of {len(rows[at])} values under {len(header)} columns"
        )
    cells = {
        name: [row[index].strip() if index < len(row) else "" for row in rows.values()]
        for index, name in enumerate(header)
        if name
    }
    return Sheet(path, top[:start], separator, cells, list(rows))


def _separator(header: str) -> str:
    """Guess the column separator, which a spreadsheet changes to its locale's on saving."""
    return max(",;\t|", key=header.count)


def _names(line: str) -> list[str]:
    return [_name(cell) for cell in next(csv.reader([line], delimiter=_separator(line)), [])]


def _name(cell: str) -> str:
    """A column's name, without the apostrophe that stops a spreadsheet reading it as a formula."""
    return re.sub(r"^'(?=[=+@-])", "", cell.strip().lstrip("\ufeff"))


def _readings(cells: Sequence[str], may_group: bool) -> dict[str, np.ndarray]:
    """Parse a column under each decimal mark that makes all its cells numbers. Blanks are NaN.

    The key is the mark, or "" if the mark makes no difference. Unless the file `may_group`
    thousands with points, 1.350 is read as a program would read it.
    """
    if not may_group:
        with contextlib.suppress(ValueError):
            plain = np.array([float(cell) if cell else math.nan for cell in cells])
            return {"." if any("." in cell for cell in cells) else "": plain}
    found = {}
    for point in _THOUSANDS:
        with contextlib.suppress(ValueError):
            found[point] = np.array([_parse_number(cell, point) for cell in cells])
    if len(found) == 2 and np.array_equal(found["."], found[","], equal_nan=True):
        return {"": found["."]}
    return found


def _parse_number(cell: str, point: str) -> float:
    text = cell.translate(_PLAIN).strip().lower()
    if text in _BLANKS:
        return math.nan
    if text.endswith("%"):
        return _parse_number(text[:-1], point) / 100
    if grouped := _THOUSANDS[point].match(text):
        text = re.sub("[ .,]", "", grouped[0]) + text[grouped.end() :]
    if point == "," and "." in text:
        raise ValueError(cell)
    return float(text.replace(point, "."))
