"""Train and score the runs of runs.toml that aren't there yet, and write their tables."""

import argparse
import functools
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.results.runs import RUNS, WORKSPACE, Run, complete
from benchmarks.results.score_tables import TABLES, build
from benchmarks.tables import publish
from metarl.errors import InputError, require_choice
from metarl.system.resources import available_cores


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.results", description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"of {', '.join(TABLES)}")
    parser.add_argument("--only", nargs="+", metavar="RUN", help="these runs, by name")
    parser.add_argument("--again", action="store_true", help="train finished runs afresh too")
    parser.add_argument("--log-dir", type=Path, default=WORKSPACE, help="where runs are trained")
    arguments = parser.parse_args()
    try:
        tables = [require_choice("table", name, TABLES) for name in arguments.tables]
        only = [RUNS[require_choice("run", name, RUNS)] for name in arguments.only or ()]
    except InputError as error:
        parser.error(str(error))
    if not tables:
        tables = [name for name in TABLES if not only or any(name in run.tables for run in only)]
    runs = only or [run for run in RUNS.values() if set(run.tables) & set(tables)]
    workspace = arguments.log_dir.absolute()

    # Baselines come first, since a run may learn from its baseline's episodes.
    baselines = [run for run in RUNS.values() if any(run.name == own.baseline for own in runs)]
    _complete([run for run in baselines if run not in runs], workspace, again=False)
    _complete([run for run in runs if not run.baseline], workspace, again=arguments.again)
    _complete([run for run in runs if run.baseline], workspace, again=arguments.again)

    for run in only:
        _print_scores(run, workspace)
    for name in tables:
        rows = [run for run in RUNS.values() if name in run.tables]
        if missing := [run.name for run in rows if not run.is_finished(workspace)]:
            print(f"The table {name} is left as it is. It still needs {', '.join(missing)}")
        else:
            publish(name, build(name, workspace))


def _complete(runs: list[Run], workspace: Path, *, again: bool) -> None:
    repeated = [run for run in runs for _ in run.seeds]
    seeds = [seed for run in runs for seed in run.seeds]
    work = functools.partial(complete, workspace=workspace, again=again)
    with ThreadPoolExecutor(available_cores()) as pool:
        # Leaving `map` early, at a failure or Ctrl-C, cancels the seeds that haven't begun.
        list(pool.map(work, repeated, seeds))


def _print_scores(run: Run, workspace: Path) -> None:
    for seed, result in zip(run.seeds, run.results(workspace), strict=True):
        for name in run.evaluations(seed):
            scores = result.evaluation(name)
            figures = f"return {scores['average_return']:.4g}"
            if scores["success_rate"] is not None:
                figures += f", success {scores['success_rate']:.1%}"
            print(f"{result.folder}, {name}: {figures}")


if __name__ == "__main__":
    main()
