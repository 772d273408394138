"""Score a run's snapshot under its benchmark's protocol."""

import contextlib
import ctypes
import dataclasses
import json
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from metarl.algos.pets.config import PlannerSettings
from metarl.cli.options import (
    Parser,
    add_benchmark,
    add_planner,
    add_run,
    add_settings,
    flag,
    number,
    open_policy,
    output_path,
    unused_settings,
    warn_of_unused,
)
from metarl.errors import InputError, notices, require_choice
from metarl.offline.config import TASK_KEY
from metarl.runs.config import SeedConfig, TrainConfig
from metarl.runs.directory import evaluation_path, find_run, read_config, reading_config, replacing
from metarl.runs.episode_rows import write_episodes
from metarl.sampling.backends import make_sampler
from metarl.sampling.config import SamplerConfig
from metarl.system.resources import limited_to
from metarl.tasks.catalog import BENCHMARK_OPTIONS
from metarl.tasks.protocol import SPLITS, ControlSettings, EvaluationProtocol

if TYPE_CHECKING:
    from metarl.evaluation.result import Evaluation
    from metarl.runs.loading import SavedRun

_ABLATIONS = ("memory", "rewards", "own-experience")


def add_arguments(parser: Parser, words: Sequence[str]) -> None:
    parser.usage = "metarl evaluate RUN [flags]"
    add_run(parser, epochs="first|last|best|N")
    parser.add_argument(
        "--split",
        metavar="|".join([*SPLITS, "NAME"]),
        help="which tasks; a benchmark may name more (default: test, if there are any)",
    )
    parser.add_argument("--families", nargs="+", metavar="NAME", help="only these families")
    parser.add_argument(
        "--seed",
        type=number,
        metavar="N",
        help="picks among the run's goals and seeds the actions (default: the run's seed)",
    )
    parser.add_argument(
        "--without", metavar="|".join(_ABLATIONS), help="take this away, to see what it was worth"
    )
    parser.add_argument(
        "--context-data",
        metavar="DATASET",
        help="read each task's first trial from this data set, in place of exploring",
    )
    parser.add_argument(
        "--no-controls", action="store_true", help="skip replay and new goals, for half the time"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object, not a table")
    parser.add_argument(
        "--save", action="store_true", help="keep the result in the run, for plot and report"
    )
    parser.add_argument(
        "--save-episodes",
        metavar="FILE",
        help="write every step as .npz, or a row an episode as .csv",
    )
    add_settings(
        parser,
        "protocol (default: the benchmark's)",
        EvaluationProtocol,
        only=("goals", "adaptation_episodes", "adaptation_steps", "episodes", "sampled_actions"),
        show_defaults=False,
    )
    add_settings(parser, "controls", ControlSettings)
    add_planner(parser)
    add_benchmark(parser)
    add_settings(
        parser,
        "simulation",
        SamplerConfig,
        only=("sampler", "workers", "shards", "timeout", "ray_address"),
        show_defaults=False,
    )
    add_settings(parser, "limits", TrainConfig, only=("memory_gb",), show_defaults=False)


def run(arguments: dict[str, Any]) -> None:
    # Refuse bad values now, before the seconds that imports and workers take.
    EvaluationProtocol(**EvaluationProtocol.among(arguments))
    ControlSettings(**ControlSettings.among(arguments))
    SamplerConfig(**SamplerConfig.among(arguments))
    SeedConfig(seed=arguments["seed"] or 0)
    if arguments["without"]:
        arguments["without"] = require_choice("ablation", arguments["without"], _ABLATIONS)
    if arguments["save_episodes"]:
        arguments["save_episodes"] = output_path(arguments["save_episodes"], ".npz", ".csv")
    if arguments["context_data"]:
        arguments.setdefault("adaptation_episodes", 0)
    if arguments["save"]:
        _require_the_runs_own_result(arguments)

    with (
        _printing_to_stderr() if arguments["json"] else contextlib.nullcontext(),
        limited_to(TrainConfig(**TrainConfig.among(arguments)).memory_gb),
    ):
        saved = open_policy({key: arguments[key] for key in arguments if key != "episodes"})
        played, result = _evaluate(saved, arguments)
    if arguments["json"]:
        print(json.dumps(result, indent=2))
    else:
        from metarl.reporting.evaluation_text import evaluation_text

        print(evaluation_text(saved.label, result))
        if name := arguments["context_data"]:
            print(f"Each task's context came from {name}, and not from the agent's own exploration")
    if arguments["save"]:
        from metarl.runs.evaluations import planned_path, write_evaluation

        if _plans(saved.directory):
            write_evaluation(planned_path(saved.directory, result["protocol"]), played, result)
        if arguments["from_epoch"].lower() == "last" and not PlannerSettings.among(arguments):
            path = evaluation_path(saved.directory, played.circumstances.split)
            write_evaluation(path, played, result)


@contextlib.contextmanager
def _printing_to_stderr() -> Iterator[None]:
    """Keep what environments print out of the JSON, as MuJoCo does from C when a scene blows up."""
    sys.stdout.flush()
    stdout = os.dup(1)
    os.dup2(2, 1)  # which workers inherit
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        if os.name == "posix":
            ctypes.CDLL(None).fflush(None)
        os.dup2(stdout, 1)
        os.close(stdout)


def _plans(directory: Path) -> bool:
    config = read_config(directory)
    with reading_config(directory):
        return set(PlannerSettings.names()) <= set(config["algorithm"])


def _require_the_runs_own_result(arguments: dict[str, Any]) -> None:
    if find_run(arguments["run"]) != Path(arguments["run"]).expanduser():
        raise InputError("--save can't write into a shipped run; redirect --json to a file")
    options = {name for settings in BENCHMARK_OPTIONS for name in settings.among(arguments)}
    changes = [n for n in ("benchmark", "families", "without", "context_data") if arguments[n]]
    if arguments["from_epoch"].lower() != "last" and not _plans(find_run(arguments["run"])):
        changes.append("from_epoch")
    if changes := [*changes, *sorted(options - {"engine", "episodes"})]:
        raise InputError(
            f"--save keeps the final policy's score on the run's own benchmark, so it can't go "
            f"with {flag(changes[0])}; redirect --json to a file"
        )


def _evaluate(saved: "SavedRun", arguments: dict[str, Any]) -> tuple["Evaluation", dict[str, Any]]:
    from tqdm import tqdm

    from metarl.evaluation.ablations import Ablated, MisledEvaluator
    from metarl.evaluation.episode_file import EpisodeRecorder
    from metarl.evaluation.evaluator import MetaEvaluator, chosen_split
    from metarl.evaluation.wave import Listener
    from metarl.offline.contexts import InformingSampler
    from metarl.offline.dataset import Dataset
    from metarl.runs.evaluations import evaluation_record, overlap_in
    from metarl.runs.lineage import overlap_text

    benchmark = saved.benchmark
    without = arguments["without"]
    misled = without == "own-experience"
    agent = Ablated(saved.agent, without) if without and not misled else saved.agent
    seed = saved.algorithm.seed if arguments["seed"] is None else arguments["seed"]
    split = chosen_split(benchmark, arguments["split"])
    usual = benchmark.protocol_for(by_gradient=agent.adapts_by_gradient, split=split)
    protocol = dataclasses.replace(usual, **EvaluationProtocol.among(arguments))
    evaluator = (MisledEvaluator if misled else MetaEvaluator)(
        benchmark,
        split=split,
        protocol=protocol,
        seed=seed,
        families=arguments["families"],
        controls=not arguments["no_controls"],
        **ControlSettings.among(arguments),
    )
    episodes = evaluator.n_episodes(agent)
    facts: dict[str, Any] = {"without": without} if without else {}
    if isinstance(config := saved.algorithm.config, PlannerSettings):
        facts["planner"] = config.planner_name
    dataset = None
    if name := arguments["context_data"]:
        key = getattr(config, "task_key", TASK_KEY)
        dataset = Dataset(name, benchmark, task_key=key, training=False)
        facts["context_data"] = name

    listeners: list[Listener] = []
    path = arguments["save_episodes"]
    saves_steps = path and path.suffix.lower() == ".npz"
    with contextlib.ExitStack() as stack:
        if saves_steps:
            each = protocol.adapts_before_scoring + protocol.unscored_episodes + protocol.episodes
            goals = benchmark.splits[evaluator.split].goal_counts(protocol.goals)
            count = sum(goals[family] for family in evaluator.families) * each
            listeners.append(recorder := EpisodeRecorder(benchmark.spec, count))
            file = stack.enter_context(stack.enter_context(replacing(path)).open("wb"))
        # The run's shard count, so that its logged evaluations come out the same on any machine.
        given = {"shards": saved.shards} | SamplerConfig.among(arguments)
        sampling = SamplerConfig.for_shards(**given)
        warn_of_unused(unused_settings(arguments, sampling))
        sampler: Any = stack.enter_context(make_sampler(sampling))
        sampler = InformingSampler(sampler, dataset) if dataset else sampler
        bar = stack.enter_context(tqdm(total=episodes, unit="episode", disable=None, leave=False))
        result = evaluator.evaluate(agent, sampler, listeners=listeners, progress=bar.update)
        if saves_steps:
            recorder.write(file)
        elif path:
            write_episodes(path, result)
    aids = saved.algorithm.aids.record()
    own = saved.algorithm.benchmark
    found = overlap_in(result, saved.directory, own)
    if found:
        notices.warning("%s", overlap_text(found, split))
    if saved.transferred:
        facts |= {
            "trained_on": own.name,
            "benchmark_settings": benchmark._recipe,
            "seen_in_training": found["families"] if found else [],
        }
    return result, evaluation_record(result, aids, saved.epoch, saved.steps, found, own, **facts)
