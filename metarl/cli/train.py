"""Train an algorithm on a benchmark."""

import functools
import importlib
import os
import re
import shlex
import sys
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

from metarl.cli.dowel_output import add_dowel_output, load_outputs, logging_to
from metarl.cli.flags import Parser
from metarl.cli.idle_flags import warn_of
from metarl.cli.learners import follows, learners
from metarl.cli.planned_run import benchmark_of, plan, sampling_of
from metarl.cli.request import Request, checked, with_parent
from metarl.cli.request_flags import add_request
from metarl.registry import is_built_in
from metarl.runs.config import SnapshotConfig
from metarl.runs.directory import read_config
from metarl.runs.trust import needs_trust, references_in
from metarl.sampling.backends import make_sampler, require_startable
from metarl.sampling.config import SamplerConfig
from metarl.system.resources import loading
from metarl.system.user_code import search_current_folder
from metarl.tasks.catalog import EXTERNAL, find_benchmark
from metarl.training.context import ExperimentContext, new_log_dir


def add_arguments(parser: Parser, words: Sequence[str]) -> None:
    parser.usage = "metarl train ALGO BENCHMARK [flags]\n       metarl train --config FILE [flags]"
    add_dowel_output(parser)
    add_request(parser, words, log_dir_help="the run directory (default: a new one in data/local)")


def run(arguments: dict[str, Any]) -> None:
    asked = arguments["asked"]
    with asked.in_use():
        request = asked.request(arguments)
        given = asked.given(request, arguments)
        _train(checked(with_parent(request, asked.trusted)), given, arguments)


def _train(request: Request, given: Collection[str], arguments: dict[str, Any]) -> None:
    snapshots = SnapshotConfig.among(request)
    writes = not follows(request.get("learners", 1))
    log_dir = request.get("log_dir") if writes else Path(os.devnull, "unused")
    context = log_dir and ExperimentContext(log_dir, **snapshots)
    if references_in(request):
        search_current_folder()

    benchmark = functools.cache(lambda: benchmark_of(request))
    sampling = sampling_of(request, benchmark)
    require_startable(sampling, request.get("memory_gb"))
    with (
        _sampler(request, sampling, benchmark) as sampler,
        learners(sampling, request.get("device", "auto"), arguments["words"]),
    ):
        with loading():
            from metarl.training.trainer import Trainer

            benchmark()
        planned = plan(request, benchmark(), sampling, trusted=arguments["trust_code"], given=given)
        algorithm, outputs = planned.algorithm, load_outputs(arguments) if writes else []
        warn_of(planned.idle)
        if not context:  # only now, so that a refusal leaves no folder
            label = algorithm.name if is_built_in(type(algorithm)) else type(algorithm).__name__
            folder = re.sub("[:/]", "-", f"{label}-{request['benchmark']}-seed{algorithm.seed}")
            context = ExperimentContext(new_log_dir(folder), **snapshots)
        with logging_to(outputs, context.log_dir):
            Trainer(context)._train(algorithm, sampler, planned.train, planned.facts, planned.notes)
    if writes and SnapshotConfig(**snapshots).snapshot_mode != "none":
        trust = ["--trust-code"] * needs_trust(read_config(context.log_dir))
        print(f"Score it with: {shlex.join(['metarl', 'evaluate', str(context.log_dir), *trust])}")


def _sampler(request: Request, config: SamplerConfig, benchmark: Callable[[], Any]) -> Any:
    # A fresh process that has run only metarl's code can be copied, with its libraries loaded.
    # Other workers start before the benchmark is built, and load theirs while this process does.
    fresh = sys.platform == "linux" and "torch" not in sys.modules and not references_in(request)
    built_in = find_benchmark(request["benchmark"])[1] is not EXTERNAL
    if (
        may_fork := fresh
        and built_in
        and (config.sampler, config.learners) == ("multiprocessing", 1)
    ):
        with loading():
            importlib.import_module("metarl.sampling.runner")
            benchmark()
    return make_sampler(config, may_fork=may_fork)
