"""Train an algorithm on a benchmark."""

import functools
import importlib
import re
import shlex
import sys
from collections.abc import Callable, Sequence
from typing import Any

from metarl import configs
from metarl.algos.presets import Traits
from metarl.cli.dowel_output import add_dowel_output, load_outputs, logging_to
from metarl.cli.flags import Parser
from metarl.cli.request import Request, checked, with_parent
from metarl.cli.request_flags import add_request
from metarl.errors import notices
from metarl.experiment.config import DeviceConfig, SeedConfig, SnapshotConfig, TrainConfig
from metarl.experiment.description import require_buildable
from metarl.experiment.launch import ExperimentContext, new_log_dir
from metarl.experiment.run_directory import read_config
from metarl.experiment.trust import needs_trust, references_in
from metarl.registry import algorithm_class, config_class, is_built_in
from metarl.sampling.backends import make_sampler
from metarl.sampling.config import SamplerConfig
from metarl.settings import Settings
from metarl.startup import loading
from metarl.tasks.catalog import EXTERNAL, find_benchmark, make_benchmark
from metarl.tasks.options import TaskSamplerOptions, ValidationOptions
from metarl.user_code import search_current_folder


def add_arguments(parser: Parser, words: Sequence[str]) -> None:
    parser.usage = "metarl train ALGO BENCHMARK [flags]\n       metarl train --config FILE [flags]"
    add_dowel_output(parser)
    add_request(parser, words, log_dir_help="the run directory (default: a new one in data/local)")


def run(arguments: dict[str, Any]) -> None:
    asked = arguments["asked"]
    with asked.in_use():
        _train(checked(with_parent(asked.request(arguments), asked.trusted)), arguments)


def _train(request: Request, arguments: dict[str, Any]) -> None:
    snapshots = SnapshotConfig.among(request)
    context = request.get("log_dir") and ExperimentContext(request["log_dir"], **snapshots)
    if references_in(request):
        search_current_folder()

    @functools.cache
    def benchmark() -> Any:
        name, entry = find_benchmark(request["benchmark"])
        options = entry.options.among(request) | ValidationOptions.among(request)
        made = make_benchmark(name, seed=request.get("benchmark_seed", _seed(request)), **options)
        if request.get("first_spaces_of") != name or (as_then := made._read_as(1)) is made:
            return made
        notices.warning(
            "as in the run that this repeats, %s is read as metarl first read it: actions around "
            "0, and only lone images; a run without --config reads it by its spaces",
            name,
        )
        return as_then

    with _sampler(request, benchmark) as sampler:
        with loading():
            from metarl.experiment.fine_tuning import inherit
            from metarl.experiment.memory_limit import require_memory
            from metarl.experiment.monitor import Monitor
            from metarl.experiment.trainer import Trainer

            benchmark()
        algorithm, train, parent = _built(request, benchmark(), arguments["trust_code"])
        facts, notes = inherit(algorithm, parent)
        facts |= {key: request[key] for key in request.keys() & {"total_steps"}}
        if isinstance(request["algorithm"], str) and not is_built_in(type(algorithm)):
            facts["algorithm_subclass"] = request["algorithm"]
        outputs = load_outputs(arguments)
        if not context:  # refused now, or a folder would be left
            require_memory(algorithm, sampler, train.memory_gb)
            Monitor(algorithm, train)
            algorithm._prepare()
            label = algorithm.name if is_built_in(type(algorithm)) else type(algorithm).__name__
            folder = re.sub("[:/]", "-", f"{label}-{request['benchmark']}-seed{algorithm.seed}")
            context = ExperimentContext(new_log_dir(folder), **snapshots)
        with logging_to(outputs, context.log_dir):
            Trainer(context)._train(algorithm, sampler, train, facts, notes)
    if SnapshotConfig(**snapshots).snapshot_mode != "none":
        trust = ["--trust-code"] * needs_trust(read_config(context.log_dir))
        print(f"Score it with: {shlex.join(['metarl', 'evaluate', str(context.log_dir), *trust])}")


def _seed(request: Request) -> int:
    return SeedConfig(**SeedConfig.among(request)).seed


def _sampler(request: Request, benchmark: Callable[[], Any]) -> Any:
    entry, sampling = find_benchmark(request["benchmark"])[1], SamplerConfig.among(request)
    one_task = entry.options in (EXTERNAL.options, Settings) and Traits.of(benchmark()).one_task
    in_process = one_task or getattr(
        config_class(request["algorithm"]), "samples_in_process", False
    )
    if in_process and "workers" not in sampling:
        sampling = {"sampler": "local", "shards": 1} | sampling
    config = SamplerConfig.for_shards(sampling.pop("shards", None), **sampling)
    # A fresh process that has run only metarl's code can be copied, with its libraries loaded.
    # Other workers start before the benchmark is built, and load theirs while this process does.
    fresh = sys.platform == "linux" and "torch" not in sys.modules and not references_in(request)
    if may_fork := fresh and entry is not EXTERNAL and config.sampler == "multiprocessing":
        with loading():
            importlib.import_module("metarl.sampling.collector")
            benchmark()
    return make_sampler(config, may_fork=may_fork)


def _built(request: Request, benchmark: Any, trusted: bool) -> tuple[Any, TrainConfig, Any]:
    """The algorithm, how long it trains, and the agent that it starts from, if there is one."""
    from metarl.experiment.recipe import preset
    from metarl.experiment.saved_run import load

    kind, parent = algorithm_class(request["algorithm"]), None
    require_buildable(kind)
    if run := request.get("init_from"):
        parent = load(run, from_epoch=request.get("from_epoch", "last"), trust_code=trusted)
    settings: dict[str, Any] = {}
    for each in (kind.config_type, TrainConfig, TaskSamplerOptions):
        settings |= configs.among(each, request)
    recipe = preset(kind, benchmark, request["preset"], init_from=parent, **settings)
    device = DeviceConfig(**DeviceConfig.among(request)).device
    return (
        kind(recipe.benchmark, recipe.config, seed=_seed(request), device=device),
        recipe.train,
        parent,
    )
