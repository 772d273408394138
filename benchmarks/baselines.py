"""Train the Meta-World recipes, ship them to data/baselines, and write their tables.

A stopped run carries on where it was. `--only` with no names just writes the tables again.
"""

import argparse
import functools
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.leaderboards import write_tables
from benchmarks.results import CPU_SECONDS, cpu_seconds, keep, run_metarl
from benchmarks.rows import ROWS, Row
from benchmarks.tables import ROOT
from metarl.runs.directory import evaluation_path
from metarl.system.resources import available_cores


def train(row: Row, scratch: Path, seed: int) -> None:
    """As a sweep, so it has one core and its results don't depend on how many there are."""
    sweep = scratch / f"{row.folder.name}-{seed}"
    flags = f"--seeds {seed} --evaluation-goals 0 --log-dir".split()
    seconds = cpu_seconds(ROOT, "sweep", *row.words.split(), *flags, str(sweep))
    [run] = sweep.glob(f"*/seed-{seed}")
    seconds += float(clock.read_text()) if (clock := run / CPU_SECONDS).exists() else 0
    clock.write_text(f"{seconds:.0f}\n")
    for split, own in row.splits.items():
        if not evaluation_path(run, split).exists():
            run_metarl("evaluate", str(run), "--split", split, "--save", *own.split())
    keep(run, row.folder_of(seed), weights=row.weights and seed == row.seeds[0])
    shutil.copy(clock, row.folder_of(seed))


def check(row: Row) -> None:
    """On the shipped weights."""
    for name, flags in row.checks.items():
        result = run_metarl("evaluate", str(row.folder), *flags.split(), "--json")
        (row.folder / f"check-{name}.json").write_text(result)


def main() -> None:
    by_name = {row.folder.name: row for row in ROWS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="*", choices=by_name, default=by_name)
    parser.add_argument("--seeds", nargs="+", type=int, help="default: all of the row's")
    parser.add_argument("--log-dir", type=Path, default=ROOT / "data/local/baselines")
    arguments = parser.parse_args()
    for row in map(by_name.__getitem__, arguments.only):
        seeds = arguments.seeds or list(row.seeds)
        with ThreadPoolExecutor(available_cores()) as pool:
            list(pool.map(functools.partial(train, row, arguments.log_dir.absolute()), seeds))
        if row.seeds[0] in seeds:
            check(row)
    write_tables()


if __name__ == "__main__":
    main()
