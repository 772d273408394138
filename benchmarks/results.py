"""Train each algorithm where the answer is known, and write the table in docs/results.md.

Runs take one core each, side by side. Their logs, scores and weights go to data/baselines.
"""

import argparse
import csv
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.tables import ROOT, line, write_table
from metarl.runs.directory import CONFIG, PROGRESS
from metarl.runs.snapshots import Snapshots
from metarl.system.resources import available_cores

BASELINES = ROOT / "data/baselines"
CPU_SECONDS = "cpu-seconds.txt"
ONE_CORE = ["--threads", "1", "--sampler", "local", "--shards", "1"]
HEADERS = ("Run", "Steps", "Minutes", "Measured", "Result", "Published, or the ceiling")


@dataclass(frozen=True)
class Experiment:
    words: str  # after `metarl train`
    figure: str  # of the evaluation, or "last_episode"
    published: str = ""
    wrong_context: bool = False

    @property
    def name(self) -> str:
        return self.words.split(" --core-")[0].replace("--", "").replace(" ", "-").replace(":", "-")


EXPERIMENTS = [
    Experiment("pearl cheetah-vel", "average_return", "PEARL: about -48", wrong_context=True),
    Experiment("rl2 tabular-mdp", "average_return", "RL2: 156.2; PSRL: 138.1; random: 100.1"),
    Experiment(
        "rl2 bandit --pulls 100",
        "average_return",
        "RL2: 78.7; Gittins: 78.3; Thompson: 74.7; random: 49.9",
    ),
    Experiment("rl2 gridworld", "last_episode", "at most 11.07"),
    Experiment("varibad gridworld", "last_episode", "at most 11.07"),
    Experiment("rl2 dark-room", "last_episode", "at most 16.54"),
    Experiment(
        "rl2 t-maze --core transformer --core-layers 1 --core-heads 2",
        "average_return",
        "at most 1; 0.5 without memory",
    ),
    Experiment("rl2 t-maze", "average_return", "likewise"),
    Experiment("maml navigation", "average_return", "MAML: -11.68; before its step: -40.41"),
    Experiment("pearl navigation", "average_return", wrong_context=True),
    Experiment("sac mt1:reach-v3", "success_rate"),
    Experiment("sac mt1:door-open-v3", "success_rate"),
]


def run(experiment: Experiment, scratch: Path) -> None:
    directory, kept = scratch / experiment.name, BASELINES / experiment.name
    run_metarl("train", *experiment.words.split(), *ONE_CORE, "--log-dir", str(directory))
    keep(directory, kept, weights=True)
    evaluate = "evaluate", str(directory), "--sampler", "local", "--json"
    result = json.loads(run_metarl(*evaluate))
    if experiment.wrong_context:
        misled = json.loads(run_metarl(*evaluate, "--without", "own-experience"))
        result["average_return_with_wrong_context"] = misled["average_return"]
    text = json.dumps(result, indent=2) + "\n"
    (kept / f"evaluation-{result['protocol']['split']}.json").write_text(text)
    print(*map(line, rows(experiment)), sep="\n", flush=True)


def keep(run: Path, kept: Path, *, weights: bool) -> None:
    kept.mkdir(parents=True, exist_ok=True)
    for path in (run / CONFIG, run / PROGRESS, *run.glob("evaluation-*.json")):
        shutil.copy(path, kept)
    if weights:
        Snapshots(run).export_policy(kept)


def run_metarl(*words: str) -> str:
    command = [sys.executable, "-m", "metarl", *words]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def cpu_seconds(code: Path, *words: str) -> float:
    """Of a command of the metarl in the folder `code`, and of the processes that it starts."""
    command = [sys.executable, "-m", "metarl", *words]
    process = subprocess.Popen(command, cwd=code, stdout=subprocess.DEVNULL)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        sys.exit(f"metarl {' '.join(words)} failed")
    return usage.ru_utime + usage.ru_stime


def rows(experiment: Experiment) -> list[list[str]]:
    kept = BASELINES / experiment.name
    with (kept / PROGRESS).open() as file:
        epochs = list(csv.DictReader(file))
    minutes = float(epochs[-1]["Time/Total"]) / 60
    steps = f"{int(epochs[-1]['TotalEnvSteps']) / 1e6:.3g}M"
    heading = [f"`{experiment.words}`", steps, f"{minutes:.1f}"]
    [path] = kept.glob("evaluation-*.json")
    result: dict[str, Any] = json.loads(path.read_text())
    score = result["average_return"]
    cells = ["return on test tasks", f"{score:z.{1 if abs(score) > 1 else 2}f}"]
    if experiment.figure == "success_rate":
        cells = ["success on its 50 goals", f"{result['success_rate']:.0%}"]
    if experiment.figure == "last_episode":
        first, *_, last = (each["average_return"] for each in result["adaptation_curve"])
        cells = ["return in the last episode (the first)", f"{last:.2f} ({first:.2f})"]
    found = [[*heading, *cells, experiment.published]]
    if experiment.wrong_context:
        wrong = result["average_return_with_wrong_context"]
        found.append(["", "", "", "with another task's context", f"{wrong:.1f}", ""])
    return found


def main() -> None:
    by_name = {experiment.name: experiment for experiment in EXPERIMENTS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", nargs="*", choices=by_name, default=by_name, help="keep the others' last results"
    )
    parser.add_argument("--log-dir", type=Path, default=ROOT / "data/local/results")
    arguments = parser.parse_args()
    with ThreadPoolExecutor(available_cores()) as pool:
        list(pool.map(lambda name: run(by_name[name], arguments.log_dir), arguments.only))
    write_table("results", HEADERS, [row for each in EXPERIMENTS for row in rows(each)])


if __name__ == "__main__":
    main()
