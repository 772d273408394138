"""Train a team by PPO on mpe2's simple_spread. Copy this file and edit it.

python launchers/ppo_simple_spread.py --seed 1
metarl evaluate data/local/ppo_simple_spread --trust-code
"""

import argparse
from typing import Any

import metarl


@metarl.wrap_experiment(snapshot_mode="last")
def ppo_simple_spread(
    context: metarl.ExperimentContext, seed: int, device: str, **changes: Any
) -> None:
    # Workers start here, and load their libraries while the rest is built.
    with metarl.MultiprocessingSampler() as sampler:
        benchmark = metarl.make_benchmark(
            "mpe2.simple_spread_v4:parallel_env", team="shared", seed=seed
        )
        # Any setting can be a keyword here, such as discount=0.98.
        recipe = metarl.preset(metarl.PPO, benchmark, "default", **changes)
        algorithm = metarl.PPO(recipe.benchmark, recipe.config, seed=seed, device=device)
        metarl.Trainer(context).train(algorithm, sampler, recipe.train)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train a team on simple_spread.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, default=argparse.SUPPRESS)
    parser.add_argument("--evaluation-goals", type=int, default=argparse.SUPPRESS, help="0: none")
    parser.add_argument("--device", default="auto", help="auto, cpu or cuda")
    parser.add_argument("--log-dir", help="default: a new folder in data/local")
    ppo_simple_spread(**vars(parser.parse_args()))
