"""An evaluation as `evaluate --json` prints it, and as a run keeps it for `plot` and `report`."""

import json
import re
from pathlib import Path
from typing import Any

from metarl.errors import InputError
from metarl.evaluation.result import Evaluation, weights_checksum
from metarl.runs.directory import (
    PLANNED,
    evaluation_path,
    package_versions,
    read_config,
    reading_config,
    replacing,
)
from metarl.runs.episode_rows import episodes_path, write_episodes
from metarl.runs.log_files import read_rows
from metarl.runs.snapshots import Snapshots


def evaluation_record(
    result: Evaluation, aids: dict[str, Any], epoch: int, steps: int, **more: Any
) -> dict[str, Any]:
    benchmark, split, seed, _ = result.circumstances
    facts = {
        "benchmark": benchmark.name,
        "split": split,
        "seed": seed,
        "epoch": epoch,
        "steps": steps,
    }
    scores = result.to_dict()
    protocol = scores["protocol"] | facts | benchmark.describe() | more
    return scores | {"protocol": protocol, "aids": aids, "versions": package_versions()}


def write_evaluation(directory: Path, result: Evaluation, record: dict[str, Any]) -> Path:
    path = evaluation_path(directory, result.circumstances.split)
    write_episodes(episodes_path(directory, result.circumstances.split), result)
    return _write(path, record)


def write_planned(directory: Path, record: dict[str, Any]) -> Path:
    name = "{split} {planner} epoch {epoch}".format(**record["protocol"])
    return _write(directory / f"{PLANNED}{re.sub('[ ,]+', '-', name)}.json", record)


def _write(path: Path, record: dict[str, Any]) -> Path:
    with replacing(path) as partial:
        partial.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
    return path


def save_evaluation(result: Evaluation, run: str | Path) -> Path:
    """Keep the final policy's result on a whole split in its run, as `evaluate --save` does."""
    directory, (benchmark, split, _, weights) = Path(run).expanduser(), result.circumstances
    config, snapshots = read_config(directory), Snapshots(directory)
    with reading_config(directory):
        recipe, keeps_none = (
            dict(config["benchmark"]),
            config["snapshots"]["snapshot_mode"] == "none",
        )
    own = json.loads(json.dumps(benchmark._recipe or {"name": benchmark.name}))
    for key in sorted(own.keys() & recipe.keys() - {"engine"}):
        if own[key] != recipe[key] and (benchmark._recipe or recipe.get("user_code")):
            raise InputError(
                f"this result's benchmark has the {key} {own[key]}, and {directory}'s {recipe[key]}"
            )
    if set(result.outcomes.families) != set(benchmark.splits[split].families):
        raise InputError(
            f"this result leaves out some of the {split} families, so it isn't the run's score"
        )
    if keeps_none and (rows := read_rows(directory)[1]):
        record = evaluation_record(result, config["aids"], *map(int, rows[-1][:2]))
        return write_evaluation(directory, result, record)
    last = snapshots.load_policy("last")
    if weights_checksum(last["agent"]) != weights:
        raise InputError(f"this result isn't of the final policy of {directory}")
    record = evaluation_record(result, config["aids"], last["epoch"], last["steps"])
    return write_evaluation(directory, result, record)
