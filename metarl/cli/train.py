"""Train an algorithm on a benchmark."""

import contextlib
import functools
import importlib
import json
import re
import shlex
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from metarl.cli.learners import device_of_learners, follows, learners
from metarl.cli.options import (
    Parser,
    load_outputs,
    logging_to,
    unused_settings,
    warn_of_unused,
)
from metarl.cli.train_options import FlagReader, add_main_flags, show_values_in_use
from metarl.registry import is_built_in
from metarl.runs.directory import read_config
from metarl.runs.trust import needs_trust, references_in
from metarl.sampling.backends import make_sampler, require_startable
from metarl.sampling.config import SamplerConfig
from metarl.system import user_code
from metarl.system.imports import loading
from metarl.tasks.catalog import EXTERNAL, find_benchmark
from metarl.training import plan as planning
from metarl.training.context import ExperimentContext, new_log_dir
from metarl.training.plan import Flags, Plan, checked_flags

if TYPE_CHECKING:
    from metarl.sampling.sampler import Sampler
    from metarl.tasks.benchmark import Benchmark


def add_arguments(parser: Parser, words: Sequence[str]) -> None:
    parser.usage = "metarl train ALGO BENCHMARK [flags]\n       metarl train --config FILE [flags]"
    parser.epilog = (
        "`metarl train ALGO --help` adds that algorithm's flags, and those of the parts that you "
        "name. With BENCHMARK too, each default is the value that the command as typed would use."
    )
    main = parser.add_argument_group("main flags")
    with _dry_running("--dry-run" in words):
        add_main_flags(main, "the run directory (default: a new one in data/local)")
        main.add_argument(
            "--dry-run",
            action="store_true",
            help="print the run's whole config as JSON, and write nothing",
        )
        reader = FlagReader(parser, words)
    if {"-h", "--help"} & set(words):
        show_values_in_use(parser, reader, [w for w in words if w not in ("-h", "--help")])


def run(arguments: dict[str, Any]) -> None:
    reader = arguments["reader"]
    with _dry_running(arguments["dry_run"]), reader.distrusting():
        flags = reader.read(arguments)
        chosen = reader.chosen(flags, arguments)
        flags = checked_flags(flags, trusted=reader.trusted)
        if not arguments["dry_run"]:
            _train(flags, chosen, arguments)
            return
        config = _dry_run(flags, chosen, arguments)
    print(json.dumps(config, indent=2))


def _train(flags: Flags, chosen: Collection[str], arguments: dict[str, Any]) -> None:
    writes = not follows(flags.get("learners", 1))
    benchmark, sampling = _first_checks(flags, writes=writes)
    with (
        _sampler(flags, sampling, benchmark) as sampler,
        learners(sampling, flags.get("device", "auto"), arguments["words"]) as device,
    ):
        flags = flags | {"device": device}
        with loading():
            from metarl.training.trainer import follow_run, start_run

            benchmark()
        plan = Plan.from_flags(flags, benchmark(), sampling, trusted=arguments["trust_code"])
        if not writes:
            follow_run(plan, sampler)
            return
        outputs = load_outputs(arguments)
        warn_of_unused(unused_in(plan, sampling, chosen))
        # A folder is made only now, so that a refusal leaves none.
        directory = Path(flags.get("log_dir") or _new_folder(plan, flags["benchmark"])).expanduser()
        with logging_to(outputs, directory):
            start_run(plan, sampler, directory)
    if plan.snapshots.snapshot_mode != "none":
        trust = ["--trust-code"] if needs_trust(read_config(directory)) else []
        print(f"Score it with: {shlex.join(['metarl', 'evaluate', str(directory), *trust])}")


def _dry_run(flags: Flags, chosen: Collection[str], arguments: dict[str, Any]) -> dict[str, Any]:
    """Make every check of `_train` that starts no process. Returns the run's config."""
    benchmark, sampling = _first_checks(flags, writes=True)
    flags = flags | {"device": device_of_learners(sampling, flags.get("device", "auto"))}
    with loading():
        plan = Plan.from_flags(flags, benchmark(), sampling, trusted=arguments["trust_code"])
    load_outputs(arguments)
    warn_of_unused(unused_in(plan, sampling, chosen))
    return plan.config()


@contextlib.contextmanager
def _dry_running(active: bool) -> Iterator[None]:
    """Keep users' modules from printing among the JSON, and from leaving a __pycache__."""
    with contextlib.ExitStack() as stack:
        if active:
            stack.enter_context(contextlib.redirect_stdout(sys.stderr))
            stack.callback(setattr, sys, "dont_write_bytecode", sys.dont_write_bytecode)
            sys.dont_write_bytecode = True
        yield


def _first_checks(flags: Flags, *, writes: bool) -> tuple[Callable[[], "Benchmark"], SamplerConfig]:
    """Refuse what needs no worker to find out. The benchmark is built when first asked for."""
    if writes and flags.get("log_dir"):
        ExperimentContext(flags["log_dir"])
    if references_in(flags):
        user_code.search_current_folder()
    benchmark = functools.cache(lambda: planning.benchmark_of(flags))
    sampling = planning.sampling_of(flags, benchmark)
    require_startable(sampling, flags.get("memory_gb"))
    return benchmark, sampling


def _sampler(flags: Flags, config: SamplerConfig, benchmark: Callable[[], Any]) -> "Sampler":
    # A fresh process that has run only metarl's code can be copied, with its libraries loaded.
    # Other workers start before the benchmark is built, and load theirs while this process does.
    fresh = sys.platform == "linux" and "torch" not in sys.modules and not references_in(flags)
    built_in = find_benchmark(flags["benchmark"])[1] is not EXTERNAL
    may_fork = fresh and built_in and config.sampler == "multiprocessing" and config.learners == 1
    if may_fork:
        with loading():
            importlib.import_module("metarl.sampling.rollout")
            benchmark()
    return make_sampler(config, may_fork=may_fork)


def _new_folder(plan: Plan, benchmark: str) -> Path:
    kind = type(plan.algorithm)
    label = kind.name if is_built_in(kind) else kind.__name__
    return new_log_dir(re.sub("[:/]", "-", f"{label}-{benchmark}-seed{plan.algorithm.seed}"))


def unused_in(plan: Plan, sampling: SamplerConfig, chosen: Collection[str]) -> dict[str, str]:
    """The cause for each of the `chosen` settings that has no effect in the run."""
    return unused_settings(chosen, plan.train, sampling, plan.snapshots, algorithm=plan.algorithm)
