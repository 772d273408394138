"""Train the single-task, goal-conditioned and imitation learners, and write their table.

Every run has one core. Its figures are kept in data/shelf.json, so `--only` can repeat a group.
"""

import argparse
import csv
import json
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import metarl
from benchmarks.results import ONE_CORE, run_metarl
from benchmarks.tables import ROOT, line, write_table
from metarl.runs.directory import PROGRESS

FIGURES = ROOT / "data/shelf.json"
HEADERS = ("Run", "Steps", "Measured", "Result")
EPISODES = 50  # scored, with other starts than the demonstrations'
VIME_SEEDS = range(5)

Rows = Iterator[list[str]]


class Run:
    """`metarl train WORDS`, in a folder that lasts as long as this does."""

    def __init__(self, words: str, *flags: str) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        self.words, self.folder = words, Path(self._scratch.name)
        quiet = ["--evaluation-goals", "0", "--log-dir", str(self.folder)]
        run_metarl("train", *words.split(), *flags, *ONE_CORE, *quiet)
        with (self.folder / PROGRESS).open() as file:
            self.epochs = list(csv.DictReader(file))

    def evaluate(self, episodes: int = EPISODES, *flags: str) -> dict[str, Any]:
        flags = flags or ("--seed", "1")
        words = ["--episodes", str(episodes), *flags, "--sampler", "local", "--json"]
        return json.loads(run_metarl("evaluate", str(self.folder), *words))

    def row(self, measured: str, result: str) -> list[str]:
        steps = f"{int(self.epochs[-1]['TotalEnvSteps']):,}"
        return [f"`{self.words}`", steps, measured, result]


def random_return(name: str) -> float:
    """Of actions drawn evenly from the space."""
    make_env: Any = metarl.make_benchmark(name).train.sample(1)[0].make_env
    total = 0.0
    with make_env() as env:
        env.action_space.seed(0)
        for episode in range(EPISODES):
            env.reset(seed=episode)
            done = False
            while not done:
                _, reward, terminated, truncated, _ = env.step(env.action_space.sample())
                total, done = total + reward, terminated or truncated
    return total / EPISODES


def _returns(*runs: str) -> Rows:
    for run in map(Run, runs):
        score = run.evaluate()["average_return"]
        yield run.row("return", f"{score:.0f}")


def _successes(*runs: str) -> Rows:
    for run in map(Run, runs):
        rate = run.evaluate(100)["success_rate"]
        yield run.row("success", f"{rate:.0%}")


def pendulum() -> Rows:
    yield from _returns("td3 Pendulum-v1", "ddpg Pendulum-v1")


def cartpole() -> Rows:
    yield from _returns(*(f"{name} CartPole-v1" for name in ("a2c", "acktr", "dqn")))


def priorities() -> Rows:
    yield from _returns("dqn CartPole-v1 --priority-exponent 0")


def hindsight() -> Rows:
    yield from _successes(*(f"{name} FetchReach-v4" for name in ("td3", "ddpg", "sac")))
    yield from _successes("td3 FetchReach-v4 --hindsight none --steps 30000")


def catch() -> Rows:
    yield from _successes("ppo catch", "ppo catch --core lstm", "dqn catch")


def breakout() -> Rows:
    chance, run = random_return("ALE/Breakout-v5"), Run("ppo ALE/Breakout-v5")
    score = run.evaluate(20)["average_return"]
    yield run.row(f"score; random play: {chance:.1f}", f"{score:.1f}")


def breakout_dqn() -> Rows:
    run = Run("dqn ALE/Breakout-v5 --steps 20000")
    yield run.row("score", f"{run.evaluate(10)['average_return']:.1f}")


def imitation() -> Rows:
    chance, teacher = random_return("Pendulum-v1"), Run("td3 Pendulum-v1")
    shown, expert = str(teacher.folder / "shown.npz"), teacher.evaluate()["average_return"]
    teacher.evaluate(10, "--save-episodes", shown)
    names = ["gail", "gail-sac", "airl", "airl-sac", "f-irl-ppo", "f-irl"]
    runs = [f"{name} Pendulum-v1" for name in names]
    runs += [f"{runs[-1]} --divergence {d}" for d in ("reverse-kl", "jensen-shannon", "maxent")]
    for words in runs:
        run = Run(words, "--demonstrations", shown)
        score = run.evaluate()["average_return"]
        closed = (score - chance) / (expert - chance)
        measured = f"share of the way from {chance:.0f} to {expert:.0f}"
        yield run.row(measured, f"{closed:.0%} ({score:.0f})")


def vime() -> Rows:
    small = "--steps 40000 --slots-per-family 40 --minibatches 4 --critic-sizes 64"
    for flags in ("", " --vime forward", " --vime inverse --vime-eta-rate 0.5"):
        runs = [
            Run(f"ppo sparse-navigation {small}{flags}", "--seed", str(seed)) for seed in VIME_SEEDS
        ]
        found = [_goals_found(run) for run in runs]
        measured = "goals found in training, each seed"
        yield runs[0].row(measured, ", ".join(map(str, found)))


def _goals_found(run: Run) -> int:
    counts = (
        float(epoch["Average/SuccessRate"]) * float(epoch["Average/NumEpisodes"])
        for epoch in run.epochs
    )
    return round(sum(counts))


_IN_ORDER = (
    pendulum,
    hindsight,
    cartpole,
    priorities,
    catch,
    breakout,
    breakout_dqn,
    imitation,
    vime,
)
GROUPS: dict[str, Callable[[], Rows]] = {group.__name__: group for group in _IN_ORDER}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="*", choices=GROUPS, default=GROUPS)
    for name in parser.parse_args().only:
        rows = []
        for row in GROUPS[name]():
            print(line(row), flush=True)
            rows.append(row)
        kept = json.loads(FIGURES.read_bytes()) | {name: rows}
        FIGURES.write_text(json.dumps(kept, indent=2) + "\n")
    kept = json.loads(FIGURES.read_bytes())
    rows = [row[: len(HEADERS)] for name in GROUPS for row in kept.get(name, [])]
    write_table("shelf", HEADERS, rows)


if __name__ == "__main__":
    main()
