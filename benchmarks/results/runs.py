"""The table of runs in runs.toml, and training, scoring and keeping each of them."""

import json
import re
import shutil
import threading
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from benchmarks.commands import ROOT, epochs_of, output_of, usage_of
from metarl.runs.directory import read_config

BASELINES = ROOT / "data/baselines"
WORKSPACE = ROOT / "data/local/results"
CPU_SECONDS = "cpu-seconds.txt"
_KEPT_FILES = ("config.json", "progress.csv", "evaluation-*.json", "check-*.json", CPU_SECONDS)
# One core each, so that results don't depend on how many the machine has.
_ONE_CORE = "--threads 1 --shards 1 --device cpu"
_DEMONSTRATIONS = "--episodes 10"
_COLLECTING = threading.RLock()  # runs that share a data set may train side by side


@dataclass(frozen=True, kw_only=True)
class Run:
    """An entry of runs.toml: one command, on one or more seeds."""

    train: str  # the words after `metarl train`
    name: str  # of its folder; by default, made from those words
    tables: Sequence[str]  # that have a row for it
    seeds: Sequence[int] = (0,)
    # A JSON file's name, and the flags with which `metarl evaluate` writes it for every seed.
    scores: dict[str, str] = field(default_factory=dict)
    shipped: dict[str, str] = field(default_factory=dict)  # likewise, for the first seed alone
    # As `shipped`, but written as check-NAME.json. `--ablate` is scout.py's flag.
    checks: dict[str, str] = field(default_factory=dict)
    wrong_context: bool = False  # add the return after adapting on another task to its scores
    # What goes to data/baselines: every seed's logs and scores, or the first's weights too.
    keep: Literal["logs", "weights"] | None = None
    as_kept: bool = False  # its preset has changed since, so it trains from its kept config.json
    baseline: str | None = None  # the run that it is set beside, or imitates
    collect: str = ""  # the words after `metarl collect` that give its data set
    teacher: str | None = None  # the run that those words leave out, whose first seed they play
    label: str = ""  # in tables, where its command doesn't say enough
    figure: str = "return"  # what its row shows, in the tables that mix figures
    published: str = ""

    @property
    def benchmark(self) -> str:
        return self.train.split()[1]

    def working_folder(self, seed: int, workspace: Path) -> Path:
        return workspace / self.name / f"seed-{seed}"

    def kept_folder(self, seed: int) -> Path:
        first = BASELINES / self.name
        return first if seed == self.seeds[0] else first / f"seed-{seed}"

    def evaluations(self, seed: int) -> dict[str, str]:
        checks = {f"check-{name}": flags for name, flags in self.checks.items()}
        return self.scores | (self.shipped | checks if seed == self.seeds[0] else {})

    def results(self, workspace: Path) -> list["Result"]:
        """Each seed's result: the kept one, if this run is kept."""
        return [
            Result(self.kept_folder(seed) if self.keep else self.working_folder(seed, workspace))
            for seed in self.seeds
        ]

    def is_finished(self, workspace: Path) -> bool:
        trained = "progress.csv" if self.keep else CPU_SECONDS
        return all(
            (result.folder / name).exists()
            for seed, result in zip(self.seeds, self.results(workspace), strict=True)
            for name in (trained, *(f"{each}.json" for each in self.evaluations(seed)))
        )


@dataclass(frozen=True)
class Result:
    """The files that one seed of a run left."""

    folder: Path

    def config(self) -> dict[str, Any]:
        return read_config(self.folder)

    def epochs(self) -> list[dict[str, float]]:
        return epochs_of(self.folder)

    def steps(self) -> int:
        return int(self.epochs()[-1]["TotalEnvSteps"])

    def clock_seconds(self) -> float:
        return self.epochs()[-1]["Time/Total"]

    def cpu_seconds(self) -> float:
        return float((self.folder / CPU_SECONDS).read_text())

    def evaluation(self, name: str) -> dict[str, Any]:
        return json.loads((self.folder / f"{name}.json").read_bytes())


def _read_table() -> tuple[dict[str, Run], dict[str, list[list[str]]]]:
    table = tomllib.loads(Path(__file__).with_name("runs.toml").read_text("utf-8"))
    runs: dict[str, Run] = {}
    for entry in table["run"]:
        run = Run(**{"name": re.sub(r"[ :/]+-*", "-", entry["train"])} | entry)
        if run.name in runs:
            raise ValueError(f"runs.toml has two runs named {run.name}; give one a `name`")
        runs[run.name] = run
    return runs, table["published"]


RUNS, PUBLISHED = _read_table()


def complete(run: Run, seed: int, workspace: Path, *, again: bool = False) -> None:
    """Train and score one seed, except for what has been done already."""
    folder, kept = run.working_folder(seed, workspace), run.kept_folder(seed)
    if run.keep and not again and not folder.exists() and (kept / "progress.csv").exists():
        _score(run, seed, kept, workspace)
        return
    if again or not (folder / CPU_SECONDS).exists():
        _train(run, seed, folder, workspace)
    _score(run, seed, folder, workspace)
    if run.keep:
        keep(folder, kept, weights=run.keep == "weights" and seed == run.seeds[0])


def _train(run: Run, seed: int, folder: Path, workspace: Path) -> None:
    print(f"Training {run.name}, seed {seed}", flush=True)
    # A stopped run starts again, since a resume would leave its CPU time short.
    shutil.rmtree(folder, ignore_errors=True)
    algorithm, benchmark, *flags = run.train.split()
    if run.as_kept:
        flags += ["--config", str(run.kept_folder(seed) / "config.json")]
    if run.figure == "imitation" and run.baseline:
        teacher = RUNS[run.baseline].results(workspace)[0].folder
        episodes = folder.with_name(f"demonstrations-{seed}.npz")
        episodes.parent.mkdir(parents=True, exist_ok=True)
        output_of("evaluate", teacher, *_DEMONSTRATIONS.split(), "--save-episodes", episodes)
        flags += ["--demonstrations", str(episodes)]
    collecting = 0.0
    if run.collect:
        dataset = _dataset(run, f"{run.collect} --seed {seed}", workspace)
        collecting = float((ROOT / dataset / CPU_SECONDS).read_text())
        flags += ["--dataset", str(dataset)]
    common = f"{_ONE_CORE} --sampler local --evaluation-goals 0 --seed {seed}".split()
    usage = usage_of("train", algorithm, benchmark, *common, *flags, "--log-dir", folder)
    seconds = usage.cpu_seconds + collecting
    (folder / CPU_SECONDS).write_text(f"{seconds:.0f}\n")  # last: it marks the end


def _dataset(run: Run, words: str, workspace: Path) -> Path:
    """Collect a data set, unless it is there. Its path is relative if it can be, to be kept."""
    folder = (
        workspace / "datasets" / re.sub(r"[ :/]+-*", "-", f"{run.teacher or ''} {words}".strip())
    )
    with _COLLECTING:
        if not (folder / CPU_SECONDS).exists():
            shutil.rmtree(folder, ignore_errors=True)
            source = []
            if run.teacher:
                teacher = RUNS[run.teacher]
                source = [teacher.working_folder(teacher.seeds[0], workspace)]
                if not (source[0] / CPU_SECONDS).exists():  # its kept files may have no weights
                    _train(teacher, teacher.seeds[0], source[0], workspace)
            usage = usage_of("collect", *source, *words.split(), "--dataset", folder)
            (folder / CPU_SECONDS).write_text(f"{usage.cpu_seconds:.0f}\n")
    return folder.relative_to(ROOT) if folder.is_relative_to(ROOT) else folder


def _score(run: Run, seed: int, folder: Path, workspace: Path) -> None:
    for name, flags in run.evaluations(seed).items():
        path = folder / f"{name}.json"
        if path.exists():
            continue
        print(f"Scoring {run.name}, seed {seed}: {flags}", flush=True)
        if flags.endswith("--context-data"):  # which are collected as its training data was
            words = re.sub(r"--trials \d+ ", "", f"{run.collect} --split test --seed {seed}")
            contexts = _dataset(run, words, workspace)
            result = _evaluate(folder, f"{flags} {contexts}")
            if run.teacher:
                result["teachers_return"] = _last_episodes_return(ROOT / contexts)
        else:
            result = _evaluate(folder, flags)
        if run.wrong_context:
            misled = _evaluate(folder, f"{flags} --without own-experience")
            result["average_return_with_wrong_context"] = misled["average_return"]
        path.write_text(json.dumps(result, indent=2) + "\n")


def _last_episodes_return(dataset: Path) -> float:
    """The mean return of each trial's last episode, which has no noise."""
    import minari

    data = minari.MinariDataset(dataset / "data")
    trials = (each["trial"] for each in data.storage.get_episode_metadata(range(len(data))))
    returns = dict(zip(trials, (episode.rewards.sum() for episode in data), strict=True))
    return float(sum(returns.values()) / len(returns))


def _evaluate(folder: Path, flags: str) -> dict[str, Any]:
    module = "benchmarks.results.scout" if "--ablate" in flags else "metarl"
    words = f"{flags} --sampler local --trust-code --json".split()
    return json.loads(output_of("evaluate", folder, *words, module=module))


def keep(folder: Path, kept: Path, *, weights: bool) -> None:
    """Copy a run's logs and scores, in place of those that were kept."""
    from metarl.runs.snapshots import Snapshots

    kept.mkdir(parents=True, exist_ok=True)
    for pattern in _KEPT_FILES:
        for stale in kept.glob(pattern):
            stale.unlink()
        for path in folder.glob(pattern):
            shutil.copy(path, kept)
    if weights:
        Snapshots(folder).export_policy(kept)
