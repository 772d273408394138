"""Train seeds and a grid of settings, then report on them."""

import itertools
import math
import re
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from metarl.cli import report
from metarl.cli.config_file import read_value, setting_name
from metarl.cli.dowel_output import add_dowel_output, load_outputs
from metarl.cli.flags import Parser, add_settings, number
from metarl.cli.rehearsal import rehearse
from metarl.cli.report import compare
from metarl.cli.request import Request, checked, with_parent
from metarl.cli.request_flags import Asked, add_request
from metarl.config.settings import Setting, settings_of
from metarl.errors import InputError, MetaRLError
from metarl.runs.config import SweepConfig
from metarl.runs.directory import locked
from metarl.runs.trust import references_in
from metarl.system.resources import available_bytes, available_cores
from metarl.system.user_code import require_no_link_in_a_run, run_holding, untrusted
from metarl.training.sweep import Job, run_jobs

_MOST_RUNS = 1000
_LONGEST_NAME = 100
_OWN = (
    Setting.of("seeds", tuple[int, ...], ()),
    Setting.of("grid", dict, {}),
    *settings_of(SweepConfig).values(),
)
# One core a run, on any machine, so that a sweep's results don't depend on how many there are.
_ONE_CORE = {"threads": 1, "shards": 1}


def add_arguments(parser: Parser, words: Sequence[str]) -> None:
    parser.usage = "metarl sweep ALGO[,ALGO] BENCHMARK[,BENCHMARK] [flags]"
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
    add_dowel_output(parser)
    add_request(parser, words, log_dir_help="the folder of runs (default: data/local/sweep)")


def run(arguments: dict[str, Any]) -> None:
    asked = arguments["asked"]
    with asked.in_use():
        _sweep(asked, arguments)


def _sweep(asked: Asked, arguments: dict[str, Any]) -> None:
    base = asked.request(arguments, _OWN)
    if not isinstance(base.get("grid", {}), dict):
        raise InputError("grid must map settings to their values")
    config = SweepConfig(**SweepConfig.among(base))
    folder = Path(base.get("log_dir") or "data/local/sweep").expanduser()
    grid, seeds = _grid(base, arguments, asked.settings), _seeds(base, arguments)
    if (count := math.prod(map(len, grid.values())) * len(seeds)) > _MOST_RUNS:
        raise InputError(f"this sweep has {count:,} runs, and the limit is {_MOST_RUNS:,}")

    shared = {name: base[name] for name in asked.settings if name in base and name != "log_dir"}
    one_core = (
        {"threads": 1}
        if shared.keys() & {"workers", "learners"} or "learners" in grid
        else _ONE_CORE
    )
    jobs: dict[Path, Job] = {}
    for values, seed in itertools.product(itertools.product(*grid.values()), seeds):
        point = dict(zip(grid, values, strict=True))
        request = checked(with_parent(one_core | shared | point | {"seed": seed}, asked.trusted))
        request.pop("benchmark_seed", None)  # each run finds it again
        if not isinstance(request["algorithm"], str):
            raise InputError(
                "a sweep needs its algorithm as MODULE:NAME, and its parent's is a script's"
            )
        if references_in(request) and run_holding(Path.cwd()) and not asked.trusted:
            raise untrusted(
                Path.cwd(), "is a run, and its files could stand in for the sweep's modules"
            )
        directory = folder / _name(request, point) / f"seed-{seed}"
        outputs = arguments["dowel_output"]
        jobs[directory] = Job(directory, request, config.evaluate, asked.trusted, outputs)
    for job in jobs.values():
        job.require_same_request()
    require_no_link_in_a_run(folder)
    load_outputs(arguments)
    n_bytes = rehearse(jobs.values(), given=asked.given(base, arguments) | grid.keys())

    cores = max(job.cores for job in jobs.values())
    room = min(available_cores() // cores, int(available_bytes() // max(n_bytes, 1)))
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        failed = run_jobs(list(jobs.values()), config.jobs or max(room, 1))
        if logged := [str(job.directory) for job in jobs.values() if job.last_row()]:
            report.write(compare(logged), folder / "report")
    if failed:
        raise MetaRLError(f"{failed} of {len(jobs)} runs failed; the same command tries them again")


def _seeds(base: Request, arguments: dict[str, Any]) -> list[int]:
    if "seed" in arguments and arguments["seeds"]:
        raise InputError("give --seed or --seeds, not both")
    one = [base["seed"]] if "seed" in base else []
    seeds = one if "seed" in arguments else base.get("seeds") or one or [0, 1, 2]
    return list(dict.fromkeys(seeds))


def _grid(
    base: Request, arguments: dict[str, Any], known: Mapping[str, Setting]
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


def _name(request: Request, point: Request) -> str:
    """A folder's name that is safe on any system, and differs wherever the settings do."""

    def shown(value: Any) -> str:
        return "x".join(map(str, value)) if isinstance(value, tuple | list) else str(value)

    varied = sorted(point.keys() - {"algorithm", "benchmark"})
    heading = f"{request['algorithm']}-{request['benchmark']}".replace(":", "-")
    name = "_".join([heading, *(f"{key}={shown(request[key])}" for key in varied)])
    safe = re.sub(r"[^\w.=+-]", "-", name)[:_LONGEST_NAME]
    return safe if safe == name else f"{safe}-{zlib.crc32(name.encode()):08x}"
