"""Which of other tools' runs are seeds of one method, when nothing in them says so."""

import dataclasses
import os
import re
from collections import defaultdict
from collections.abc import Sequence

from metarl.reporting.foreign import SEED
from metarl.reporting.run import Run
from metarl.runs.directory import PROGRESS

_COUNTED = re.compile(r"(?P<stem>.+?)[_-](?P<number>\d+)(?P<version>[_-]v\d)?")
_LEAST_SHARE = 0.9  # of the longest run's steps, since episodes end where they will


def differ_in_length(runs: Sequence[Run]) -> bool:
    return min(run.steps for run in runs) < _LEAST_SHARE * max(run.steps for run in runs)


def with_methods(runs: Sequence[Run]) -> list[Run]:
    """Runs that are pooled on a guess get one name and a note. Those with a label are left."""
    alike = defaultdict(list)
    for run in (run for run in runs if not run.label):
        match = _COUNTED.fullmatch(run.algorithm)
        stem = match["stem"] + (match["version"] or "") if match else run.algorithm
        alike[run.benchmark, stem].append(run)
    named: list[Run] = []
    for (_, stem), own in alike.items():
        if _are_counted(stem, own):
            named += _pooled(stem, own)
            continue
        for name in dict.fromkeys(run.algorithm for run in own):
            named += _pooled(name, [run for run in own if run.algorithm == name])
    by_path = {run.path: run for run in named}
    return [by_path.get(run.path, run) for run in runs]


def _are_counted(stem: str, runs: Sequence[Run]) -> bool:
    """As NAME, NAME_1, NAME_2, or from 0 or 1. Other numbers are taken for settings."""
    matches = [_COUNTED.fullmatch(run.algorithm) for run in runs if run.algorithm != stem]
    numbers = sorted({int(match["number"]) for match in matches if match})
    if len(matches) < len(runs):
        return True
    return len(numbers) > 1 and numbers[0] <= 1 and numbers[-1] - numbers[0] == len(numbers) - 1


def _pooled(name: str, runs: Sequence[Run]) -> list[Run]:
    if len(runs) == 1:
        return list(runs)
    if _say_so(runs):
        return [dataclasses.replace(run, algorithm=name) for run in runs]
    groups: list[list[Run]] = []
    for run in runs:
        home = next((group for group in groups if _could_be_seeds([*group, run])), None)
        if home is None:
            groups.append(home := [])
        home.append(run)
    firsts = [group[0].algorithm for group in groups]
    root = os.path.commonpath([run.path.absolute() for run in runs])
    named = []
    for first, *others in groups:
        own, notes = name if len(groups) == 1 else first.algorithm, []
        if len(groups) > 1 and firsts.count(own) > 1:
            place = first.path.parent if first.path.name == PROGRESS else first.path
            own = f"{own} ({place.absolute().relative_to(root)})"
        if others:
            notes.append(
                f"{own} pools {_listed([first, *others])} as seeds, on a guess from their names; "
                "LABEL=RUN says which runs are one method"
            )
        if len(groups) > 1 and first is runs[0]:
            notes.append(
                f"the runs named like {name} differ in their steps, columns or settings, so they "
                f"count as {len(groups)} methods; LABEL=RUN pools them"
            )
        named.append(dataclasses.replace(first, algorithm=own, notes=(*first.notes, *notes)))
        named += [dataclasses.replace(run, algorithm=own) for run in others]
    return named


def _say_so(runs: Sequence[Run]) -> bool:
    """They record their seeds, and either their settings or paths that differ in nothing else."""
    places = {SEED.sub("", str(run.path.absolute())) for run in runs}
    seeded = all(run.seed is not None for run in runs)
    return seeded and (len(places) == 1 or all(run.settings for run in runs))


def _could_be_seeds(runs: Sequence[Run]) -> bool:
    first, last = runs[0], runs[-1]
    same = first.curves.keys() == last.curves.keys() and first.settings == last.settings
    return same and not differ_in_length(runs)


def _listed(runs: Sequence[Run]) -> str:
    shown = ", ".join(str(run.path) for run in runs[:3])
    return shown + f" and {len(runs) - 3} more" * (len(runs) > 3)
