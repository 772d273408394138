"""Train seeds and a grid of settings, then report on them."""

import itertools
import math
import re
import zlib
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from metarl.cli import report
from metarl.cli.config_file import read_value, setting_name, spelling
from metarl.cli.options import Parser, add_settings, load_outputs, number, warn_of_unused
from metarl.cli.train import unused_in
from metarl.cli.train_options import FlagReader, add_main_flags
from metarl.config.settings import Setting, settings_of
from metarl.errors import InputError, MetaRLError
from metarl.runs.config import SweepConfig
from metarl.runs.directory import locked
from metarl.runs.kept_options import added_to
from metarl.runs.trust import references_in
from metarl.sampling.backends import require_startable
from metarl.system.resources import available_bytes, available_cores
from metarl.system.user_code import require_no_link_in_a_run, run_holding, untrusted
from metarl.training import plan as planning
from metarl.training.plan import Flags, Plan, checked_flags
from metarl.training.sweep import Job, run_jobs

_MOST_RUNS = 1000
_LONGEST_NAME = 100
_MOST_NAMED = 5  # in a refusal
_OWN = (
    Setting.of("seeds", tuple[int, ...], ()),
    Setting.of("grid", dict, {}),
    *settings_of(SweepConfig).values(),
)
# One core a run, on any machine, so that a sweep's results don't depend on how many there are.
_ONE_CORE = {"threads": 1, "shards": 1}


def add_arguments(parser: Parser, words: Sequence[str]) -> None:
    parser.usage = "metarl sweep ALGO[,ALGO] BENCHMARK[,BENCHMARK] [flags]"
    parser.epilog = "`metarl train ALGO BENCHMARK --help` shows the values that a run would use."
    parser.add_argument("--seeds", nargs="+", type=number, metavar="N", help="(default: 0 1 2)")
    parser.add_argument(
        "--grid",
        dest="axes",
        action="extend",
        nargs="+",
        default=[],
        metavar="SETTING=A,B",
        help="values to try; every combination runs with every seed",
    )
    add_settings(parser, "sweep", SweepConfig)
    main = parser.add_argument_group("main flags")
    add_main_flags(main, "the folder of runs (default: data/local/sweep)")
    FlagReader(parser, words)


def run(arguments: dict[str, Any]) -> None:
    reader = arguments["reader"]
    with reader.distrusting():
        _sweep(reader, arguments)


def _sweep(reader: FlagReader, arguments: dict[str, Any]) -> None:
    # What a typed --aids does to a file's values depends on the combination, so it waits.
    base = reader.read(arguments | {"aids": None}, _OWN)
    if not isinstance(base.get("grid", {}), dict):
        raise InputError("grid must map settings to their values")
    if base.get("recorded_parent"):  # refuses one that has been replaced
        planning.parent_of(base, reader.trusted)
    config = SweepConfig(**SweepConfig.among(base))
    if config.scored_goals and not config.evaluate:
        raise InputError("--scored-goals needs the splits to score, as in --evaluate validation")
    folder = Path(base.get("log_dir") or "data/local/sweep").expanduser()
    grid = _grid(base, arguments, reader.settings)
    seeds = _seeds(base, arguments)
    if (count := math.prod(map(len, grid.values())) * len(seeds)) > _MOST_RUNS:
        raise InputError(f"this sweep has {count:,} runs, and the limit is {_MOST_RUNS:,}")

    jobs: dict[Path, Job] = {}
    points = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    combinations = [(point, _combination(reader, arguments, base, point)) for point in points]
    for (point, shared), seed in itertools.product(combinations, seeds):
        flags = checked_flags(shared | {"seed": seed}, trusted=reader.trusted)
        flags.pop("benchmark_seed", None)  # each run finds it again
        if not isinstance(flags["algorithm"], str):
            raise InputError(
                "a sweep needs its algorithm as MODULE:NAME, and its parent's is a script's"
            )
        if references_in(flags) and run_holding(Path.cwd()) and not reader.trusted:
            raise untrusted(
                Path.cwd(), "is a run, and its files could stand in for the sweep's modules"
            )
        directory = folder / _name(flags, point) / f"seed-{seed}"
        outputs = arguments["dowel_output"]
        jobs[directory] = Job(
            directory, flags, config.evaluate, reader.trusted, outputs, config.scored_goals
        )
    for job in jobs.values():
        job.require_same_flags()
    require_no_link_in_a_run(folder)
    load_outputs(arguments)
    n_bytes = _dry_run(jobs.values(), reader.chosen(base, arguments) | grid.keys())

    cores = max(job.cores for job in jobs.values())
    room = min(available_cores() // cores, int(available_bytes() // max(n_bytes, 1)))
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        failed = run_jobs(list(jobs.values()), config.jobs or max(room, 1))
        if logged := [str(job.directory) for job in jobs.values() if job.last_row()]:
            report.write(report.compare(logged), folder / "report")
    if failed:
        raise MetaRLError(f"{failed} of {len(jobs)} runs failed; the same command tries them again")


def _combination(reader: FlagReader, arguments: dict[str, Any], base: Flags, point: Flags) -> Flags:
    """The flags that the seeds of one point of the grid share."""
    typed_axes = [spelling(axis.partition("=")[0]) for axis in arguments["axes"]]
    if "aids" in arguments or "aids" in typed_axes:
        base = reader.read(arguments | point | dict.fromkeys(own.name for own in _OWN), _OWN)
    flags = {name: base[name] for name in reader.settings if name in base and name != "log_dir"}
    if flags.get("preset") is None:  # the config.json of a run that had none
        flags.pop("preset", None)
    several = flags.get("learners", 1) > 1 or "learners" in point
    return ({"threads": 1} if several else _ONE_CORE) | added_to(flags, point)


def _dry_run(jobs: Collection[Job], chosen: Collection[str]) -> int:
    """Plan one seed of each combination that has training left, so that none starts in vain.

    Returns the most bytes that a run needs.
    """
    left = sorted((job for job in jobs if not job.is_trained()), key=lambda job: not job.has_begun)
    combinations = {job.directory.parent.name: job for job in left}
    benchmarks: dict[str, Any] = {}
    refusals: dict[str, list[str]] = {}
    unused = []
    most_bytes = 0
    for name, job in combinations.items():
        try:
            n_bytes, causes = _dry_run_one(job, benchmarks, chosen)
        except InputError as error:
            if not job.has_begun:  # a resume needs less, such as no demonstrations
                refusals.setdefault(str(error), []).append(name)
        else:
            unused.append(causes)
            most_bytes = max(most_bytes, n_bytes)
    if refusals:
        reasons = [f"{_listed(names, ', ')}: {cause}" for cause, names in refusals.items()]
        raise InputError(f"nothing was started, because of {_listed(reasons, '. And of ')}")
    # A flag may be meant for some of the combinations alone.
    if len(unused) == len({job.directory.parent for job in jobs}):
        warn_of_unused({k: v for k, v in unused[0].items() if all(k in each for each in unused)})
    return most_bytes


def _dry_run_one(
    job: Job, benchmarks: dict[str, Any], chosen: Collection[str]
) -> tuple[int, dict[str, str]]:
    """The bytes that a run needs, and its unused settings. `benchmarks` caches those built."""
    from metarl.evaluation.evaluator import missing_split
    from metarl.learners.device import choose_device

    # Only looked for: a sweep that built on the GPU would hold it for as long as its runs last.
    choose_device(job.flags.get("device", "cpu"))
    flags = checked_flags(job.flags | {"device": "cpu"}, trusted=job.trusted)
    if (key := repr(planning.benchmark_arguments(flags))) not in benchmarks:
        benchmarks[key] = planning.benchmark_of(flags)
    benchmark = benchmarks[key]
    sampling = planning.sampling_of(flags, lambda: benchmark)
    require_startable(sampling, flags.get("memory_gb"))
    plan = Plan.from_flags(flags, benchmark, sampling, trusted=job.trusted)
    if missing := [split for split in job.splits if split not in benchmark.splits]:
        raise missing_split(benchmark, missing[0])
    return plan.n_bytes, unused_in(plan, sampling, chosen)


def _listed(items: list[str], joint: str) -> str:
    if len(items) > _MOST_NAMED:
        items = [*items[:_MOST_NAMED], f"{len(items) - _MOST_NAMED:,} more"]
    return joint.join(items)


def _seeds(base: Flags, arguments: dict[str, Any]) -> list[int]:
    if "seed" in arguments and arguments["seeds"]:
        raise InputError("give --seed or --seeds, not both")
    one = [base["seed"]] if "seed" in base else []
    seeds = one if "seed" in arguments else base.get("seeds") or one or [0, 1, 2]
    return list(dict.fromkeys(seeds))


def _grid(
    base: Flags, arguments: dict[str, Any], known: Mapping[str, Setting]
) -> dict[str, list[Any]]:
    names = [name for name in known if name != "log_dir"]
    in_file = {setting_name(key, names): value for key, value in base.get("grid", {}).items()}
    axes: dict[str, Any] = {
        name: base[name].split(",") for name in ("algorithm", "benchmark") if name in base
    }
    axes |= {name: values for name, values in in_file.items() if arguments.get(name) is None}
    typed: dict[str, list[str]] = {}
    for axis in arguments["axes"]:
        key, equals, values = axis.partition("=")
        if not equals:
            raise InputError(f"--grid takes SETTING=A,B, got {axis!r}")
        name = setting_name(key, names)
        if name in typed or name in arguments.keys() - {"algorithm", "benchmark"}:
            raise InputError(f"{name} is given twice")
        typed[name] = values.split(",")
    axes |= typed
    if "seed" in axes:
        raise InputError("seeds aren't part of the grid; use --seeds")
    for name, values in axes.items():
        if not isinstance(values, list) or not values:
            example = "[[64, 64], [128]]" if known[name].many else "[A, B]"
            raise InputError(f"the grid's {name} must be a list of values, as in {example}")
    return {name: [read_value(known[name], v) for v in axes[name]] for name in axes}


def _name(flags: Flags, point: Flags) -> str:
    """A folder's name that is safe on any system, and differs wherever the settings do."""

    def shown(value: Any) -> str:
        return "x".join(map(str, value)) if isinstance(value, tuple | list) else str(value)

    varied = sorted(point.keys() - {"algorithm", "benchmark"})
    heading = f"{flags['algorithm']}-{flags['benchmark']}".replace(":", "-")
    name = "_".join([heading, *(f"{key}={shown(flags[key])}" for key in varied)])
    safe = re.sub(r"[^\w.=+-]", "-", name)[:_LONGEST_NAME]
    return safe if safe == name else f"{safe}-{zlib.crc32(name.encode()):08x}"
