"""The default recipes' scores and CPU time beside a release's, and what each setting is worth.

Every run has one core and no evaluations. A run that has finished is kept, so a stopped command
carries on.
"""

import argparse
import io
import json
import shutil
import statistics
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks.results import CPU_SECONDS, cpu_seconds
from benchmarks.tables import ROOT, write_table
from metarl.runs.log_files import read_rows
from metarl.system.resources import available_cores

RELEASE = "71e16d5"
_ONE_CORE = "--threads 1 --shards 1 --evaluation-goals 0"
_TEN_GOALS = "--split train --goals 10"
_WHOLE = "--split train"


class Run(NamedTuple):
    words: str  # after `metarl train`
    seed: int
    scoring: str | None = None  # after `metarl evaluate`
    released: bool = False


class Outcome(NamedTuple):
    steps: int
    seconds: float
    success: float
    worst: float


class Race(NamedTuple):
    words: str
    seeds: range
    scoring: str | None
    release_words: str
    release_steps: int | None = None  # its recipe's, if its run is a part that is scaled up

    def runs(self) -> list[Run]:
        ours = [Run(self.words, seed, self.scoring) for seed in self.seeds]
        return [Run(self.release_words, self.seeds[0], released=True), *ours]


RACES = {
    "rl2": Race("rl2 ml10", range(10, 13), _TEN_GOALS, "rl2 ml10 --steps 1400000"),
    "ppo": Race("ppo mt10", range(10, 15), _WHOLE, "ppo mt10 --steps 400000", 4_000_000),
    "sac": Race("sac mt10", range(10, 12), _WHOLE, "sac mt10 --steps 120000", 1_200_000),
    "mt50": Race("ppo mt50 --steps 400000", range(10, 11), None, "ppo mt50 --steps 400000"),
}
# A race, a setting of its recipe, and the flags that take it away and keep the batch's steps.
ABLATIONS = [
    (
        "ppo",
        "--action-repeat 4",
        "--action-repeat 1 --slot-steps 120 --discount 0.987 --gae-lambda 0.9",
    ),
    ("ppo", "--episode-length 120", "--episode-length 500"),
    ("sac", "--success-bonus 3", "--success-bonus 0"),
    ("rl2", "--success-bonus 3", "--success-bonus 0"),
    ("rl2", "--reward-slope", "--no-reward-slope"),
]


def outcome(run: Run, scratch: Path) -> Outcome:
    name = "_".join(
        [*[RELEASE] * run.released, *run.words.replace("--", "").split(), str(run.seed)]
    )
    directory, code = scratch / name, scratch / RELEASE if run.released else ROOT
    clock, scores = directory / CPU_SECONDS, directory / "evaluation-train.json"
    if not clock.exists():
        shutil.rmtree(directory, ignore_errors=True)
        words = f"train {run.words} --seed {run.seed} {_ONE_CORE} --log-dir"
        clock.write_text(str(cpu_seconds(code, *words.split(), str(directory))))
    if run.scoring and not scores.exists():
        cpu_seconds(code, "evaluate", str(directory), *run.scoring.split(), "--save")
    by_family = json.loads(scores.read_text())["per_task"].values() if run.scoring else ()
    rates = [100 * each["success_rate"] for each in by_family] or [0]
    steps = int(read_rows(directory)[1][-1][1])
    found = Outcome(steps, float(clock.read_text()), statistics.mean(rates), min(rates))
    print(name, found, flush=True)
    return found


def _race_cells(race: Race, release: Outcome, *ours: Outcome) -> list[str]:
    seconds = statistics.mean(each.seconds for each in ours)
    rate, released_rate = ours[0].steps / seconds, release.steps / release.seconds
    released_seconds = (race.release_steps or release.steps) / released_rate
    each = ", ".join(f"{each.success:.1f}" for each in ours)
    success = f"**{statistics.mean(each.success for each in ours):.1f}** ({each})"
    return [
        f"`{race.words}`",
        success if race.scoring else "",
        f"{min(each.worst for each in ours):.0f}" if race.scoring else "",
        f"{seconds:.0f} s",
        f"{released_seconds:.0f} s",
        f"{seconds / released_seconds:.2f}",
        f"{rate:,.0f}",
        f"{rate / released_rate:.2f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", nargs="+", choices=[*RACES, "settings"], help="and write no table"
    )
    parser.add_argument("--log-dir", type=Path, default=ROOT / "data/local/recipes")
    parser.add_argument("--jobs", type=int, default=available_cores())
    arguments = parser.parse_args()
    scratch = arguments.log_dir.absolute()
    archive = subprocess.check_output(["git", "archive", RELEASE, "metarl"], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(scratch / RELEASE)

    groups = {name: race.runs() for name, race in RACES.items()}
    groups["settings"] = [
        Run(f"{RACES[name].words} {flags}", RACES[name].seeds[0], RACES[name].scoring)
        for name, _, flags in ABLATIONS
    ]
    runs = [run for name in arguments.only or groups for run in groups[name]]
    with ThreadPoolExecutor(arguments.jobs) as pool:
        found = dict(zip(runs, pool.map(lambda run: outcome(run, scratch), runs), strict=True))
    if arguments.only:
        return
    headers = f"Recipe,Success % (each seed),Worst family,CPU time,{RELEASE}'s,Ratio,Steps/s,Ratio"
    rows = [_race_cells(race, *map(found.__getitem__, race.runs())) for race in RACES.values()]
    write_table("recipes", headers.split(","), rows)
    rows = []
    for (name, setting, _), run in zip(ABLATIONS, groups["settings"], strict=True):
        pair = found[RACES[name].runs()[1]], found[run]
        cells = [f"{each.success:.1f}% in {each.seconds:.0f} s" for each in pair]
        rows.append([f"`{setting}`", f"`{RACES[name].words}`", *cells])
    write_table("settings", ["Setting", "In", "With it", "Without"], rows)


if __name__ == "__main__":
    main()
