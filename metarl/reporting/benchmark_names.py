"""Names for benchmarks that are short enough for a table, and differ where their tasks do."""

import dataclasses
import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from metarl.reporting.run import Run
from metarl.tasks.catalog import BENCHMARKS, EXTERNAL

_LONGEST = 50
_SAME_TASKS = ("engine", "reward_version", "info_keys", "team")


def name_and_details(recipe: dict[str, Any]) -> tuple[str, str]:
    """The name has the sizes that aren't the usual ones, and the details what it leaves out."""
    name = str(recipe["name"])
    usual = json.loads(json.dumps(vars(BENCHMARKS.get(name, EXTERNAL).options())))
    usual["validation_families"] = []
    changed = {
        key: value
        for key, value in recipe.items()
        if key in usual and value != usual[key] and key not in _SAME_TASKS
    }
    splits = {
        split: sorted(changed.pop(key))
        for split in ("train", "validation", "test")
        if (key := f"{split}_families") in changed
    }
    details = [f"{split} families: {', '.join(own)}" for split, own in splits.items()]
    sizes = [f"{key}={_text(value)}" for key, value in sorted(changed.items())]
    counts = [f"{len(own)} {split}" for split, own in splits.items()]
    if sizes and len(" ".join([name, *sizes])) > _LONGEST:
        details, sizes, counts = [*details, *sizes], [], [*counts, "changed"]
    return " ".join([name, *sizes, *[f"({', '.join(counts)})"] * bool(counts)]), "; ".join(details)


def told_apart(runs: Sequence[Run]) -> list[Run]:
    """Benchmarks that would share a name are numbered."""
    meanings = defaultdict(set)
    for run in runs:
        meanings[run.benchmark].add(run.benchmark_details)

    def numbered(run: Run) -> Run:
        number = sorted(meanings[run.benchmark]).index(run.benchmark_details) + 1
        return dataclasses.replace(run, benchmark=f"{run.benchmark} #{number}")

    return [numbered(run) if len(meanings[run.benchmark]) > 1 else run for run in runs]


def _text(value: Any) -> str:
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)
