"""Train an algorithm on a benchmark."""

import functools
import re
import shlex
from collections.abc import Sequence
from typing import Any

from metarl.cli.config_file import requested
from metarl.cli.dowel_output import add_dowel_output, load_outputs, logging_to
from metarl.cli.flags import Parser
from metarl.cli.request import add_request, checked
from metarl.experiment.config import SeedConfig, SnapshotConfig
from metarl.experiment.launch import ExperimentContext, new_log_dir
from metarl.experiment.recipes import ALGORITHMS, build_recipe
from metarl.experiment.run_directory import needs_trust
from metarl.sampling.config import SamplerConfig, make_sampler
from metarl.startup import loading
from metarl.tasks.catalog import EXTERNAL, find_benchmark, imported_by, kind_of, make_benchmark
from metarl.user_code import search_current_folder


def add_arguments(parser: Parser, words: Sequence[str]) -> None:
    parser.usage = "metarl train ALGO BENCHMARK [flags]\n       metarl train --config FILE [flags]"
    add_dowel_output(parser)
    add_request(parser, words, log_dir_help="the run directory (default: a new one in data/local)")


def run(arguments: dict[str, Any]) -> None:
    request = checked(requested(arguments))
    name, entry = find_benchmark(request["benchmark"])
    seed, snapshots = SeedConfig(**SeedConfig.among(request)).seed, SnapshotConfig.among(request)
    context = request.get("log_dir") and ExperimentContext(request["log_dir"], **snapshots)
    if imported_by({"name": name, **request}):
        search_current_folder()

    @functools.cache
    def benchmark() -> Any:
        options = entry.options.among(request)
        return make_benchmark(name, seed=request.get("benchmark_seed", seed), **options)

    one_task = entry.kind == EXTERNAL.kind and kind_of(benchmark()) == "gymnasium"
    sampling = SamplerConfig.among(request)
    in_process = one_task or ALGORITHMS[request["algorithm"]].samples_in_process
    if in_process and "workers" not in sampling:
        sampling = {"sampler": "local", "shards": 1} | sampling

    # Workers come first, so that they load their libraries while this process does.
    with make_sampler(
        SamplerConfig.for_shards(sampling.pop("shards", None), **sampling)
    ) as sampler:
        with loading():
            from metarl.experiment.memory import require_memory
            from metarl.experiment.trainer import Trainer

            benchmark()
        algorithm, train = build_recipe(request["algorithm"], benchmark(), request)
        outputs = load_outputs(arguments)
        if not context:
            require_memory(algorithm, sampler, train.memory_gb)  # or leave no folder
            algorithm._prepare()
            folder = re.sub("[:/]", "-", f"{algorithm.name}-{name}-seed{seed}")
            context = ExperimentContext(new_log_dir(folder), **snapshots)
        with logging_to(outputs, context.log_dir):
            Trainer(context)._train(algorithm, sampler, train, request.get("total_steps"))
    if SnapshotConfig(**snapshots).snapshot_mode != "none":
        trust = ["--trust-code"] * needs_trust(algorithm.benchmark._recipe)
        print(f"Score it with: {shlex.join(['metarl', 'evaluate', str(context.log_dir), *trust])}")
