"""Train multi-task PPO on Meta-World's MT25. Copy this file and edit it.

python launchers/ppo_mt25.py --seed 1
metarl evaluate data/local/ppo_mt25
"""

import argparse
from typing import Any

import metarl


@metarl.wrap_experiment(snapshot_mode="last")
def ppo_mt25(context: metarl.ExperimentContext, seed: int, device: str, **changes: Any) -> None:
    # Workers start here, and load their libraries while the rest is built.
    with metarl.MultiprocessingSampler() as sampler:
        benchmark = metarl.make_benchmark("mt25", seed=seed)
        # Any setting can be a keyword here, such as discount=0.98.
        recipe = metarl.preset(metarl.PPO, benchmark, "default", **changes)
        algorithm = metarl.PPO(recipe.benchmark, recipe.config, seed=seed, device=device)
        metarl.Trainer(context).train(algorithm, sampler, recipe.train)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train multi-task PPO on MT25.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, default=argparse.SUPPRESS)
    parser.add_argument("--evaluation-goals", type=int, default=argparse.SUPPRESS, help="0: none")
    parser.add_argument("--device", default="auto", help="auto, cpu or cuda")
    parser.add_argument("--log-dir", help="default: a new folder in data/local")
    ppo_mt25(**vars(parser.parse_args()))
