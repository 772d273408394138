"""Reading a progress.csv of metarl's or garage's into columns of numbers."""

import csv
import io
import math
import re
from pathlib import Path

import numpy as np

from metarl.errors import InputError

STEPS = "TotalEnvSteps"

_MAX_BYTES = 500_000_000


def read_curves(path: Path) -> dict[str, np.ndarray]:
    """NaN stands for a blank. Columns that hold no figure of ours, and aren't numbers, are left."""
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path} is larger than {_MAX_BYTES:,} bytes, the limit for a log")
    try:
        text = path.read_text("utf-8-sig")
        # A spreadsheet may have saved it again, with its own language's separator.
        separator = max(",;\t", key=text.lstrip().partition("\n")[0].count)
        reader = csv.reader(io.StringIO(text), delimiter=separator)
        lines = [line for line in reader if "".join(line).strip()]
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path} is not a CSV file in UTF-8: {error}") from None
    if not lines:
        return {}
    header, rows = [_name(cell) for cell in lines[0]], lines[1:]
    if STEPS not in header:
        raise InputError(f"{path} is not a log: its first line has no column called {STEPS}")
    if repeated := [name for index, name in enumerate(header) if name and name in header[:index]]:
        raise InputError(f"{path} has two columns called {repeated[0]}")
    if rows and not text.endswith("\n") and len(rows[-1]) < len(header):
        rows.pop()  # it is being written, or a kill cut it short
    rows = [row for row in rows if row != lines[0]]  # logs that were joined end to end
    for row in (row for row in rows if "".join(row[len(header) :]).strip()):
        raise InputError(f"{path} has a row of {len(row)} values under {len(header)} columns")

    curves = {}
    for index, name in enumerate(header):
        cells = [row[index].strip() if index < len(row) else "" for row in rows]
        try:
            curves[name] = np.array([float(cell) if cell else math.nan for cell in cells])
        except ValueError as error:
            if name.endswith((STEPS, "SuccessRate", "AverageReturn", "Time/Total")):
                raise InputError(f"{path}: {name} must hold plain numbers; {error}") from None
    counted = np.isfinite(curves[STEPS])
    if (np.diff(curves[STEPS][counted]) < 0).any():
        raise InputError(f"{path}: {STEPS} goes down, so its rows are out of order or of two runs")
    return {name: values[counted] for name, values in curves.items()}


def _name(cell: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from reading it as a formula."""
    return re.sub(r"^'(?=[=+@-])", "", cell.strip())
