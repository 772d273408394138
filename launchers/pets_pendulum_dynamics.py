"""Train PETS on pendulums with hidden dynamics. Copy this file and edit it.

python launchers/pets_pendulum_dynamics.py --seed 1
metarl evaluate data/local/pets_pendulum_dynamics
"""

import argparse
from typing import Any

import metarl


@metarl.wrap_experiment(snapshot_mode="last")
def pets_pendulum_dynamics(
    context: metarl.ExperimentContext, seed: int, device: str, **changes: Any
) -> None:
    # Workers start here, and load their libraries while the rest is built.
    with metarl.MultiprocessingSampler() as sampler:
        benchmark = metarl.make_benchmark("pendulum-dynamics", seed=seed)
        # Any setting can be a keyword here, such as plan_horizon=25.
        recipe = metarl.preset(metarl.PETS, benchmark, "default", **changes)
        algorithm = metarl.PETS(recipe.benchmark, recipe.config, seed=seed, device=device)
        metarl.Trainer(context).train(algorithm, sampler, recipe.train)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train PETS on pendulum-dynamics.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, default=argparse.SUPPRESS)
    parser.add_argument("--evaluation-goals", type=int, default=argparse.SUPPRESS, help="0: none")
    parser.add_argument("--device", default="auto", help="auto, cpu or cuda")
    parser.add_argument("--log-dir", help="default: a new folder in data/local")
    pets_pendulum_dynamics(**vars(parser.parse_args()))
