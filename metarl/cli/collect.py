"""Record trials as a Minari data set, to train offline on."""

import copy
import dataclasses
import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from metarl.cli.options import (
    Parser,
    add_benchmark,
    add_settings,
    flag,
    number,
    open_policy,
    unused_settings,
    warn_of_unused,
)
from metarl.config import flat_keys
from metarl.errors import InputError
from metarl.offline.config import CollectConfig
from metarl.runs.config import SeedConfig
from metarl.runs.kept_options import settled
from metarl.runs.trust import references_in
from metarl.sampling.backends import make_sampler
from metarl.sampling.config import SamplerConfig
from metarl.system.imports import loading
from metarl.system.user_code import search_current_folder
from metarl.system.watchdog import setting_up
from metarl.tasks.catalog import BENCHMARK_OPTIONS, find_benchmark, make_benchmark

if TYPE_CHECKING:
    from metarl.sampling.agent import Agent
    from metarl.tasks.benchmark import Benchmark

_NOISE = ("noise", "final_noise", "noise_episodes")


class _Source(NamedTuple):
    benchmark: "Benchmark"
    agents: "list[Agent]"
    seed: int
    origin: dict[str, Any]  # for the data set's metadata


def add_arguments(parser: Parser, words: Sequence[str]) -> None:
    parser.usage = (
        "metarl collect RUN --dataset NAME [flags]\n"
        "       metarl collect expert|random --benchmark NAME --dataset NAME [flags]"
    )
    parser.add_argument(
        "run", metavar="SOURCE", help="a run or a shipped policy, or the word expert or random"
    )
    parser.add_argument(
        "--dataset",
        required=True,
        metavar="NAME",
        help="a new folder, or an id such as rooms/noisy-v0 among Minari's local data sets",
    )
    parser.add_argument(
        "--from-epoch",
        metavar="first|last|best|N|all",
        help="which snapshot, or all in turn for a learning history (default: last)",
    )
    parser.add_argument(
        "--trust-code", action="store_true", help="open a run that holds or names Python code"
    )
    parser.add_argument(
        "--seed",
        type=number,
        metavar="N",
        help="fixes the splits, as in `train`, and the actions (default: the run's, or 0)",
    )
    add_settings(parser, "trials", CollectConfig)
    add_benchmark(parser)
    add_settings(
        parser,
        "simulation (default: one shard, in this process)",
        SamplerConfig,
        only=("sampler", "workers", "shards", "timeout", "ray_address"),
        show_defaults=False,
    )


def run(arguments: dict[str, Any]) -> None:
    config = CollectConfig(**CollectConfig.among(arguments))
    given = SamplerConfig.among(arguments)
    sampling = SamplerConfig.for_shards(given.pop("shards", given.get("workers", 1)), **given)
    seed = None if arguments["seed"] is None else SeedConfig(seed=arguments["seed"]).seed
    word = arguments["run"].strip().lower()
    history = str(arguments["from_epoch"]).strip().lower() == "all"
    if word == "random":
        if typed := [name for name in _NOISE if name in arguments]:
            raise InputError(f"random play is all noise, so {flag(typed[0])} doesn't apply")
        config = dataclasses.replace(config, noise=1.0, final_noise=1.0)
    with loading():
        from tqdm import tqdm

        from metarl.offline.collecting import Collection
        from metarl.offline.writer import new_folder, writing

    folder = new_folder(arguments["dataset"])
    if word in ("expert", "random"):
        with setting_up(sampling.timeout):
            source = _scripted(word, arguments, seed or 0)
    else:
        source = _saved(arguments, history, seed)
    benchmark = source.benchmark
    seed = source.seed if seed is None else seed
    collection = Collection(benchmark, source.agents, config, seed=seed, history=history)
    recipe = benchmark._recipe or {"name": benchmark.name}
    origin = {"benchmark": recipe, "settings": collection.settings | {"seed": seed}} | source.origin
    origin = json.loads(json.dumps(origin, default=str))
    warn_of_unused(unused_settings(arguments, sampling))
    trials, steps, first, last = collection.settings["trials"], 0, 0.0, 0.0
    whole_trials = benchmark.protocol.whole_trial
    with (
        make_sampler(sampling) as sampler,
        writing(arguments["dataset"], benchmark.spec, origin, whole_trials=whole_trials) as writer,
        tqdm(total=trials, unit="trial", disable=None, leave=False) as bar,
    ):
        for wave in collection.waves(sampler):
            writer.add(wave)
            bar.update(len(wave))
            for trial in wave:
                steps += len(trial.rewards)
                returns = trial.returns
                first, last = first + returns[0] / trials, last + returns[-1] / trials
    print(f"Average return: {first:.4g} in a trial's first episode, {last:.4g} in its last")
    print(f"Wrote {folder}, with {trials:,} trials and {steps:,} steps")


def _scripted(word: str, arguments: dict[str, Any], seed: int) -> _Source:
    from metarl.offline.behaviour import Expert, expert_rule

    if not arguments["benchmark"]:
        raise InputError(f"{word} play needs --benchmark NAME")
    if typed := [n for n in ("from_epoch", "adaptation_episodes") if arguments.get(n) is not None]:
        raise InputError(f"{flag(typed[0])} is for a run, and doesn't apply to {word} play")
    name, entry = find_benchmark(arguments["benchmark"])
    options = {
        k: arguments[k] for k in flat_keys.own_settings(*BENCHMARK_OPTIONS) if k in arguments
    }
    if strays := options.keys() - set(entry.options.names()):
        raise InputError(f"{flag(min(strays))} doesn't apply to {name}")
    if references_in([name, options]):
        search_current_folder()
    benchmark = make_benchmark(name, seed=seed, **settled(options))
    rule = expert_rule(benchmark.train.evaluation_tasks(1, seed=0)[0])
    if word == "expert" and not rule:
        raise InputError(f"{name} has no built-in expert; collect from a run on it")
    return _Source(benchmark, [Expert(benchmark.spec, rule)], seed, {"source": {"name": word}})


def _saved(arguments: dict[str, Any], history: bool, seed: int | None) -> _Source:
    from metarl.evaluation.result import weights_checksum
    from metarl.evaluation.transfer import as_policy_reads
    from metarl.runs.lineage import as_record, trained_on
    from metarl.runs.loading import load_state
    from metarl.runs.snapshots import Snapshots

    which = "last" if history else arguments["from_epoch"] or "last"
    saved = open_policy(arguments | {"from_epoch": which})
    agents, epochs = [saved.agent], [saved.epoch]
    if history:
        snapshots = Snapshots(saved.directory, algorithm=saved.algorithm)
        if snapshots.epochs()[:1] != [0] or len(epochs := snapshots.epochs()) < 2:
            raise InputError(
                f"{saved.directory} keeps no learning history; train with --snapshot-mode gap"
            )
        count = min(arguments.get("episodes_per_trial", len(epochs)), len(epochs))
        epochs = [epochs[round(at * (len(epochs) - 1) / max(count - 1, 1))] for at in range(count)]
        agents = [copy.deepcopy(saved.agent) for _ in epochs]
        for agent, epoch in zip(agents, epochs, strict=True):
            load_state(saved.directory, agent, snapshots.load_policy(epoch)["agent"])
    source = {
        "name": str(arguments["run"]),
        "algorithm": saved.label,
        "epochs": epochs,
        "weights": weights_checksum(agents[-1].state_dict()),
    }
    earlier = as_record(trained_on(saved.directory, saved.algorithm.benchmark, saved.config))
    benchmark, recipe = saved.benchmark, saved.benchmark._recipe or {}
    # The data is for a run with that seed, which has splits of its own.
    if seed is not None and recipe.get("seed", seed) != seed and not recipe.get("user_code"):
        reseeded: dict[str, Any] = recipe | {"seed": seed}
        benchmark = as_policy_reads(benchmark, make_benchmark(**reseeded))
    return _Source(benchmark, agents, saved.algorithm.seed, {"source": source, **earlier})
