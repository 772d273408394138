"""Train PETS on both pendulums, and write its table in docs/results.md."""

import argparse
import dataclasses
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
from gymnasium.spaces import Box

import metarl
from benchmarks.playing import mean_return, trained
from benchmarks.tables import write_table
from metarl.envs.pendulum import HiddenPendulum
from metarl.system.resources import available_cores
from metarl.tasks.classic import draw_pendulum
from metarl.tasks.drawn import drawn_benchmark

SEEDS = (0, 1, 2)
ROWS = ("Pendulum-v1", "context", "no context", "told")


class ToldPendulum(HiddenPendulum):
    """Its observations end with its task."""

    def __init__(self) -> None:
        super().__init__()
        self.observation_space = Box(-8, 8, (6,))

    def _get_obs(self) -> np.ndarray:
        return np.append(super()._get_obs(), self.dynamics).astype(np.float32)


def outcome(row: str, seed: int, split: str = "test") -> tuple[float, float]:
    """The mean return, and the CPU minutes of training."""
    benchmark = metarl.make_benchmark(row if row == ROWS[0] else "pendulum-dynamics", seed=seed)
    if row == "told":  # the same tasks, since the seed draws them
        spec = dataclasses.replace(
            benchmark.spec, observation_space=ToldPendulum().observation_space
        )
        benchmark = drawn_benchmark(benchmark.name, seed, spec, ToldPendulum, draw_pendulum)
    changes: dict[str, Any] = {} if row == "context" else {"latent_size": 0}
    began = time.process_time()
    agent = trained("pets", benchmark, seed, **changes)
    minutes = (time.process_time() - began) / 60
    if row == ROWS[0]:
        return mean_return(agent, benchmark.train.sample(1) * 50, seed), minutes
    tasks = benchmark.splits[split].evaluation_tasks(benchmark.protocol.goals, seed)
    return mean_return(agent, tasks, seed, adapting=int(agent.adapts)), minutes


def write(found: dict[str, list[tuple[float, float]]]) -> None:
    returns = {row: np.array([score for score, _ in own]) for row, own in found.items()}
    names = {
        "Pendulum-v1": "`pets Pendulum-v1`",
        "context": "`pets pendulum-dynamics`",
        "no context": "with `--latent-size 0`",
        "told": "that, and told the mass, length and direction",
    }
    lines = [
        [
            names[row],
            f"{max(minutes for _, minutes in found[row]):.1f}",
            f"**{returns[row].mean():.0f}**",
            ", ".join(f"{score:.0f}" for score in returns[row]),
        ]
        for row in ROWS
    ]
    blind = returns["no context"]
    shares = (returns["context"] - blind) / (returns["told"] - blind)
    cells = f"**{statistics.fmean(shares):.0%}**", ", ".join(f"{share:.0%}" for share in shares)
    lines.append(["the share of the gap between those two that the context closes", "", *cells])
    write_table("planning", ["Run", "CPU minutes", "Return", "Each seed"], lines)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with ProcessPoolExecutor(available_cores()) as pool:
        runs = {row: pool.map(outcome, [row] * len(SEEDS), SEEDS) for row in ROWS}
        write({row: list(own) for row, own in runs.items()})


if __name__ == "__main__":
    main()
