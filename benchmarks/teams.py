"""Train both forms of team on two games, and write their table in docs/results.md."""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import metarl
from benchmarks.playing import mean_return, trained
from benchmarks.tables import write_table
from metarl.evaluation.intervals import student
from metarl.system.resources import available_cores

SEEDS, EPISODES = (0, 1, 2), 300
GAMES = {
    "simple_spread": ("mpe2.simple_spread_v4:parallel_env", {"steps": 200_000}),
    "the vault": ("benchmarks.vault:Vault", {"steps": 32_000}),
}
ROWS = [(game, team) for game in GAMES for team in ("random", "shared", "central")]
Outcome = tuple[float, float, float]


def outcome(game: str, team: str, seed: int) -> Outcome:
    """The return of the mode and of sampled actions, and the CPU minutes of training."""
    (name, changes), began = GAMES[game], time.process_time()
    benchmark = metarl.make_benchmark(name, team=team.replace("random", "central"), seed=seed)
    tasks = benchmark.train.sample(1) * EPISODES
    if team == "random":  # evenly among the actions that are allowed
        agent = metarl.PPO(benchmark).agent
        agent.policy.actions.logits.weight.data.zero_()
        return np.nan, mean_return(agent, tasks, seed, sampled=True), 0
    agent = trained("ppo", benchmark, seed, **changes)
    minutes = (time.process_time() - began) / 60
    mode, sampled = (mean_return(agent, tasks, seed, sampled=each) for each in (False, True))
    return mode, sampled, minutes


def write(found: dict[tuple[str, str], list[Outcome]]) -> None:
    def cell(returns: np.ndarray) -> str:
        if np.isnan(returns).any():
            return ""
        digits = 1 if abs(returns).max() > 2 else 2
        low, high = student(returns)
        each = ", ".join(f"{score:.{digits}f}" for score in returns)
        return f"**{returns.mean():.{digits}f}** [{low:.{digits}f}, {high:.{digits}f}] ({each})"

    lines = []
    for row, own in found.items():
        mode, sampled, minutes = np.array(own).T
        lines.append(
            [*row, f"{minutes.max():.1f}" * bool(minutes.any()), cell(mode), cell(sampled)]
        )
    write_table("teams", ["Game", "Team", "CPU minutes", "The mode", "Sampled actions"], lines)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with ProcessPoolExecutor(available_cores()) as pool:
        runs = {row: [pool.submit(outcome, *row, seed) for seed in SEEDS] for row in ROWS}
        write({row: [each.result() for each in own] for row, own in runs.items()})


if __name__ == "__main__":
    main()
