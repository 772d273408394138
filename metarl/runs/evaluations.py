"""An evaluation as `evaluate --json` prints it, and as a run keeps it for `plot` and `report`."""

import json
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from metarl.errors import InputError, notices
from metarl.evaluation.result import Evaluation, weights_checksum
from metarl.runs import lineage
from metarl.runs.directory import (
    PLANNED,
    REDUCED,
    evaluation_path,
    package_versions,
    read_config,
    reading_config,
    replacing,
)
from metarl.runs.episode_rows import episodes_path, write_episodes
from metarl.runs.log_files import read_rows
from metarl.runs.snapshots import Snapshots
from metarl.tasks.benchmark import Benchmark

_COUNTS = ("goals", "episodes")
_DRAWS_FOR_RANGES = 200


def evaluation_record(
    result: Evaluation,
    aids: dict[str, Any],
    epoch: int,
    steps: int,
    overlap: dict[str, Any] | None = None,
    runs_benchmark: Benchmark | None = None,
    **more: Any,
) -> dict[str, Any]:
    benchmark, split, seed, _ = result.circumstances
    facts = {
        "benchmark": benchmark.name,
        "split": split,
        "seed": seed,
        "epoch": epoch,
        "steps": steps,
        "horizon": int(benchmark.spec.max_episode_length),
    }
    usual, own = (
        benchmark.protocol_for(by_gradient=result.by_gradient, split=each) for each in (None, split)
    )
    if own.goals < usual.goals:  # or all of a small split would pass for a reduced protocol
        facts["all_goals"] = own.goals
    scores = result.to_dict()
    protocol = scores["protocol"] | facts | benchmark.describe() | more
    about = {"protocol": protocol, "aids": aids, "overlap": overlap, "versions": package_versions()}
    if any(result.parameters.values()):
        about["training_ranges"] = _training_ranges(runs_benchmark or benchmark, seed)
    return scores | about


def _training_ranges(benchmark: Benchmark, seed: int) -> dict[str, list[float]]:
    """Each parameter's range in training: as declared, or else as a sample of the tasks has it."""
    train = benchmark.train
    if train.parameter_ranges:
        return {name: list(map(float, ends)) for name, ends in train.parameter_ranges.items()}
    tasks = train.evaluation_tasks(max(train.goal_counts(_DRAWS_FOR_RANGES).values()), seed)
    values = defaultdict(list)
    for name, value in (pair for task in tasks for pair in task.parameters.items()):
        values[name].append(value)
    return {name: [min(own), max(own)] for name, own in values.items()}


def overlap_in(
    result: Evaluation, directory: Path, own: Benchmark | None = None
) -> dict[str, Any] | None:
    """The held-out tasks of a result that the run, or an ancestor, trained on."""
    benchmark, split, *_ = result.circumstances
    scored = result.outcomes.families.tolist(), result.outcomes.task_ids.tolist()
    return lineage.overlap(directory, benchmark, split, *scored, own=own)


def planned_path(directory: Path, protocol: dict[str, Any]) -> Path:
    name = "{split} {planner} epoch {epoch}".format(**protocol)
    return directory / f"{PLANNED}{re.sub('[ ,]+', '-', name)}.json"


def write_evaluation(path: Path, result: Evaluation, record: dict[str, Any]) -> Path:
    """Write the record, and for the final policy a row for each episode. Returns where it went.

    It goes beside a saved evaluation that says more, which stays the run's.
    """
    split = result.circumstances.split
    if loss := _loss(path, result, record):
        fuller, path = path, path.with_name(f"{REDUCED}{path.name}")
        notices.warning(
            "%s is fuller, with %s, so this one is saved as %s", fuller, loss, path.name
        )
    elif path == evaluation_path(path.parent, split):
        write_episodes(episodes_path(path.parent, split), result)
    with replacing(path) as partial:
        partial.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
    return path


def _loss(path: Path, result: Evaluation, record: dict[str, Any]) -> str | None:
    """What a saved evaluation of the same epoch has that this record lacks."""
    benchmark, split, *_ = result.circumstances
    official = vars(benchmark.protocol_for(by_gradient=result.by_gradient, split=split))
    now = record["protocol"]
    try:
        saved = json.loads(path.read_bytes())
        then = official | saved["protocol"]
        if then["epoch"] != now["epoch"]:
            return None
        losses = [f"{then[name]} {name}" for name in _COUNTS if then[name] > now[name]]
    except (FileNotFoundError, LookupError, TypeError, ValueError):  # there is nothing to lose
        return None
    losses += [
        f"the benchmark's own {name}"
        for name, usual in official.items()
        if name not in _COUNTS and then[name] == usual != now[name]
    ]
    if any(saved.get(name) and not record[name] for name in ("replay_control", "new_goal")):
        losses.append("the controls")
    elif (count := _new_goals_in(saved)) > _new_goals_in(record):
        losses.append(f"{count} new goals")
    return next(iter(losses), None)


def _new_goals_in(record: dict[str, Any]) -> int:
    return (record.get("new_goal") or {}).get("goals_a_trial", 0)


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
        epoch, steps = map(int, rows[-1][:2])
    else:
        last = snapshots.load_policy("last")
        if weights_checksum(last["agent"]) != weights:
            raise InputError(f"this result isn't of the final policy of {directory}")
        epoch, steps = last["epoch"], last["steps"]
    path = evaluation_path(directory, split)
    record = evaluation_record(
        result, config["aids"], epoch, steps, overlap_in(result, directory, benchmark)
    )
    return write_evaluation(path, result, record)
