"""Train VariBAD on Meta-World's ML10. Copy this file and edit it.

python launchers/varibad_ml10.py --seed 1
metarl evaluate data/local/varibad_ml10
"""

import argparse
from typing import Any

import metarl


@metarl.wrap_experiment(snapshot_mode="last")
def varibad_ml10(context: metarl.ExperimentContext, seed: int, device: str, **changes: Any) -> None:
    # Workers start here, and load their libraries while the rest is built.
    with metarl.MultiprocessingSampler() as sampler:
        benchmark = metarl.make_benchmark("ml10", seed=seed)
        # Any setting can be a keyword here, such as discount=0.98.
        recipe = metarl.preset(metarl.VariBAD, benchmark, "default", **changes)
        algorithm = metarl.VariBAD(recipe.benchmark, recipe.config, seed=seed, device=device)
        metarl.Trainer(context).train(algorithm, sampler, recipe.train)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train VariBAD on ML10.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, default=argparse.SUPPRESS)
    parser.add_argument("--evaluation-goals", type=int, default=argparse.SUPPRESS, help="0: none")
    parser.add_argument("--device", default="auto", help="auto, cpu or cuda")
    parser.add_argument("--log-dir", help="default: a new folder in data/local")
    varibad_ml10(**vars(parser.parse_args()))
