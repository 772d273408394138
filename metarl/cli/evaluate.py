"""Score a run's snapshot under its benchmark's protocol."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from metarl.cli.flags import Parser, add_run, add_settings, fields_of, number
from metarl.errors import require_choice
from metarl.experiment.config import SeedConfig, parse_epoch
from metarl.experiment.run_directory import package_versions, read_config
from metarl.sampling.config import SamplerConfig, make_sampler
from metarl.tasks.options import MetaWorldOptions
from metarl.tasks.protocol import EvaluationProtocol


def add_arguments(parser: Parser, words: Sequence[str]) -> None:
    parser.usage = "metarl evaluate RUN [flags]"
    add_run(parser, epochs="first|last|best|N")
    parser.add_argument(
        "--split", metavar="test|train", help="which tasks (default: test, if there are any)"
    )
    parser.add_argument(
        "--seed",
        type=number,
        metavar="N",
        help="picks among the run's goals and seeds the actions (default: the run's seed)",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object, not a table")
    add_settings(
        parser,
        "protocol (default: the benchmark's)",
        EvaluationProtocol,
        only=("goals", "adaptation_episodes", "adaptation_steps", "episodes"),
        show_defaults=False,
    )
    add_settings(
        parser,
        "simulation",
        MetaWorldOptions,
        SamplerConfig,
        only=("engine", "sampler", "workers", "timeout", "ray_address"),
        show_defaults=False,
    )


def run(arguments: dict[str, Any]) -> None:
    directory = Path(arguments["run"]).expanduser()
    overrides = fields_of(EvaluationProtocol, arguments)
    options = fields_of(MetaWorldOptions, arguments)
    # Refuse bad values now, before the seconds that imports and workers take.
    EvaluationProtocol(**overrides)
    MetaWorldOptions(**options)
    SeedConfig(seed=arguments["seed"] or 0)
    require_choice("split", arguments["split"] or "test", ("test", "train"))
    sampling = fields_of(SamplerConfig, arguments)
    SamplerConfig(**sampling)
    parse_epoch(arguments["from_epoch"], "best")
    read_config(directory)

    from tqdm import tqdm

    from metarl.evaluation.evaluator import MetaEvaluator
    from metarl.experiment.saved_run import open_run

    saved = open_run(
        directory, from_epoch=arguments["from_epoch"], trust_code=arguments["trust_code"], **options
    )
    algorithm, benchmark = saved.algorithm, saved.algorithm.benchmark
    seed = algorithm.seed if arguments["seed"] is None else arguments["seed"]
    usual = benchmark.protocol_for(by_gradient=algorithm.agent.adapts_by_gradient)
    protocol = dataclasses.replace(usual, **overrides)
    evaluator = MetaEvaluator(benchmark, split=arguments["split"], protocol=protocol, seed=seed)
    # The run's shard count, so that its logged evaluations come out the same on any machine.
    with (
        make_sampler(SamplerConfig.for_shards(saved.shards, **sampling)) as sampler,
        tqdm(
            total=evaluator.n_episodes(algorithm.agent), unit="episode", disable=None, leave=False
        ) as bar,
    ):
        result = evaluator.evaluate(algorithm.agent, sampler, on_episodes=bar.update).to_dict()

    result["protocol"] |= {
        "benchmark": benchmark.name,
        "split": evaluator.split,
        "seed": seed,
        "epoch": saved.epoch,
        "steps": saved.steps,
        **benchmark.train.describe(),
    }
    result["versions"] = package_versions()
    print(json.dumps(result, indent=2) if arguments["json"] else _report(algorithm.name, result))


def _report(algorithm: str, result: dict[str, Any]) -> str:
    from tabulate import SEPARATING_LINE, tabulate

    protocol, per_task, curve = result["protocol"], result["per_task"], result["adaptation_curve"]

    def figures(score: dict[str, Any]) -> list[str]:
        rate = score["success_rate"]
        return ["-" if rate is None else f"{rate:.1%}", f"{score['average_return']:.2f}"]

    def table(rows: list[Any], *headers: str) -> str:
        alignment = ["left"] + ["right"] * (len(headers) - 1)
        return tabulate(rows, headers, disable_numparse=True, colalign=alignment)

    scoring = (
        f"the sum over {protocol['episodes']} sampled episodes"
        if protocol["whole_trial"]
        else f"{protocol['episodes']} scored episodes"
    )
    rounds = (
        "" if protocol["adaptation_steps"] == 1 else f"{protocol['adaptation_steps']} rounds of "
    )
    heading = (
        f"{algorithm} on {protocol['benchmark']}, {protocol['split']} tasks, after "
        f"{protocol['steps']:,} steps\n{protocol['goals']} tasks a family; "
        f"{rounds}{protocol['adaptation_episodes']} adaptation episodes, then {scoring}"
    )
    if "engine" in protocol:
        heading += f"\n{protocol['engine']} engine, {protocol['reward_version']} rewards"
    families = [[name, *figures(score), score["episodes"]] for name, score in per_task.items()]
    average = ["Average", *figures(result), sum(s["episodes"] for s in per_task.values())]
    parts = [
        heading,
        table([*families, SEPARATING_LINE, average], "Family", "Success", "Return", "Episodes"),
    ]
    if curve:
        # A long trial shows ten of its episodes, the first and the last among them.
        shown = sorted({round(tenth * (len(curve) - 1) / 9) for tenth in range(10)})
        rows = [[index + 1, *figures(curve[index])] for index in shown]
        parts.append(table(rows, "Adaptation episode", "Success", "Return"))
    return "\n\n".join(parts)
