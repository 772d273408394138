"""Reading a CSV file, even after a spreadsheet has saved it again. Quick to import."""

import codecs
import contextlib
import csv
import io
import itertools
import json
import math
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from metarl.errors import InputError

Columns = dict[str, list[float]]  # NaN stands for a blank

_MAX_BYTES = 500_000_000
_MOST_LINES_ABOVE = 20
_ADVICE = "use the log as it was written, or save it with no marks between thousands"
_WORDS = dict.fromkeys(("", "na", "n/a", "#n/a", "none", "null", "-"), math.nan)
_WORDS |= {"true": 1.0, "false": 0.0}
# One with a decimal point and one with a decimal comma. Others differ only in setting thousands
# apart by a space or an apostrophe.
_LOCALES = {
    locale: str.maketrans(dict.fromkeys(" \u00a0\u202f\u2019'", group) | {"\u2212": "-"})
    for locale, group in (("en", ","), ("de", "."))
}


def _as_cp1252(error: Any) -> tuple[str, int]:
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


# Excel on Windows saves cp1252. Guessing from a whole file's statistics misreads valid UTF-8.
codecs.register_error("metarl.cp1252", _as_cp1252)


@dataclass(frozen=True)
class Sheet:
    """The cells of a CSV file, as text."""

    path: Path
    comments: list[str]  # the lines above the header, and any others that start with #
    separator: str
    cells: dict[str, list[str]]  # by column
    lines: list[int]  # of the file, for each row

    def is_plain(self, names: Collection[str]) -> bool:
        """Whether these columns are as a program writes them, where 1.350 has one meaning."""
        return self.separator == "," and all(self._column(name, None) is not None for name in names)

    def numeric_columns(self) -> list[str]:
        return [name for name in self.cells if self._readings(name)]

    def numbers(self, needed: Collection[str], steps: str | None = None) -> Columns:
        """Parse the columns that hold numbers, which the `needed` ones must.

        A file writes all its numbers in one locale's way. If two ways fit and disagree, a needed
        column is refused, and any other is left out.
        """
        if self.is_plain(needed):
            found = {name: self._column(name, None) for name in self.cells}
            return {name: own for name, own in found.items() if own is not None}
        readings = {name: self._readings(name) for name in self.cells}
        for name in (name for name in needed if not readings[name]):
            raise self._not_numeric(name)
        fitting = set(_LOCALES)
        for name, own in readings.items():
            if own and not (fitting := fitting & own.keys()):
                raise InputError(
                    f"{self.path}: {name} and an earlier column disagree on what a point or a "
                    f"comma means; {_ADVICE}"
                )
        columns = {}
        for name, own in ((name, own) for name, own in readings.items() if own):
            meanings = [own[locale] for locale in fitting]
            if name == steps:  # which are whole, so 20.000 may be 20,000 whatever the others say
                meanings.append(
                    max(own.values(), key=lambda each: sum(filter(math.isfinite, each)))
                )
            if (doubt := self._doubt(name, meanings)) is None:
                columns[name] = meanings[0]
            elif name in needed:
                raise doubt
        return columns

    def _column(self, name: str, locale: str | None) -> list[float] | None:
        with contextlib.suppress(ValueError):
            return [_number(cell, locale) for cell in self.cells[name]]
        return None

    def _readings(self, name: str) -> dict[str, list[float]]:
        found = {locale: self._column(name, locale) for locale in _LOCALES}
        return {locale: own for locale, own in found.items() if own is not None}

    def _doubt(self, name: str, meanings: list[list[float]]) -> InputError | None:
        for line, cell, *values in zip(self.lines, self.cells[name], *meanings, strict=True):
            if min(values) < max(values):
                return InputError(
                    f"{self.path}, line {line}: {name} is {cell}, which may mean {min(values):g} "
                    f"or {max(values):g}; {_ADVICE}"
                )
        return None

    def _not_numeric(self, name: str) -> InputError:
        cells = self.cells[name]
        misfits = [
            {row for row, cell in enumerate(cells) if not _is_number(cell, locale)}
            for locale in _LOCALES
        ]
        if neither := set.intersection(*misfits):
            row, problem = min(neither), "must hold plain numbers"
        else:
            row, problem = max(map(min, misfits)), "mixes decimal points and commas"
        return InputError(
            f"{self.path}, line {self.lines[row]}: {name} {problem}, and has {cells[row]!r}"
        )


def read_sheet(path: Path, is_header: Callable[[list[str]], bool]) -> Sheet | None:
    """Read a CSV file, or return None if it is empty.

    The header is the first line near the top for which `is_header` holds, or else the first line.
    """
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path} is larger than {_MAX_BYTES:,} bytes, the limit for a log")
    data = path.read_bytes()
    text = data.decode(json.detect_encoding(data), "metarl.cp1252")
    every = io.StringIO(text, newline=None).readlines()
    try:
        top = every[:_MOST_LINES_ABOVE]
        start = next((at for at, line in enumerate(top) if is_header(_names(line))), 0)
        separator = _separator(top[start]) if top else ","
        reader = csv.reader(itertools.islice(every, start, None), delimiter=separator)
        lines = {at: row for at, row in enumerate(reader, start + 1) if "".join(row).strip()}
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV file: {error}") from None
    if not lines:
        return None
    first = lines.pop(min(lines))
    header = [_name(cell) for cell in first]
    if repeated := [name for index, name in enumerate(header) if name and name in header[:index]]:
        raise InputError(f"{path} has two columns called {repeated[0]}")
    if lines and not text.endswith(("\n", "\r")) and len(lines[max(lines)]) < len(header):
        del lines[max(lines)]  # it is being written, or a kill cut it short
    # Logs that were joined end to end repeat their header, and a monitor's comment above it.
    remarks = [at for at, row in lines.items() if _name(row[0]).startswith("#{")]
    rows = {at: row for at, row in lines.items() if row != first and at not in remarks}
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
    comments = top[:start] + [separator.join(lines[at]) for at in remarks]
    return Sheet(path, comments, separator, cells, list(rows))


def _separator(line: str) -> str:
    """The column separator, which a spreadsheet changes to its locale's on saving."""
    with contextlib.suppress(csv.Error):  # a line of one cell has none
        return csv.Sniffer().sniff(line, ",;\t|").delimiter
    return ","


def _names(line: str) -> list[str]:
    return [_name(cell) for cell in next(csv.reader([line], delimiter=_separator(line)), [])]


def _name(cell: str) -> str:
    """A column's name, without the apostrophe that stops a spreadsheet reading it as a formula."""
    return re.sub(r"^'(?=[=+@-])", "", cell.strip().lstrip("\ufeff"))


def _number(cell: str, locale: str | None) -> float:
    if cell.lower() in _WORDS:
        return _WORDS[cell.lower()]
    if cell.endswith("%"):
        return _number(cell[:-1].strip(), locale) / 100
    if locale is None:
        return float(cell)
    from babel.numbers import parse_decimal

    return float(parse_decimal(cell.translate(_LOCALES[locale]), locale, strict=True))


def _is_number(cell: str, locale: str) -> bool:
    with contextlib.suppress(ValueError):
        _number(cell, locale)
        return True
    return False
