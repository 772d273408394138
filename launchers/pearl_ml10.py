"""Train PEARL on Meta-World's ML10. Copy this file and edit it.

python launchers/pearl_ml10.py --seed 1
metarl evaluate data/local/pearl_ml10
"""

import argparse

import metarl


@metarl.wrap_experiment(snapshot_mode="last")
def pearl_ml10(
    context: metarl.ExperimentContext, seed: int, steps: int, evaluation_goals: int, device: str
) -> None:
    # Workers start here, and load their libraries while the rest is built.
    with metarl.MultiprocessingSampler() as sampler:
        benchmark = metarl.make_benchmark("ml10", seed=seed)
        config = metarl.PEARLConfig(
            trials=len(benchmark.train.families),
            tasks=10 * len(benchmark.train.families),
            updates=1000,
            offsets=True,
            discount=0.97,
            final_learning_rate_scale=0.3,
            latent_size=5,
            kl_weight=1e-4,
        )
        metarl.Trainer(context).train(
            metarl.PEARL(benchmark, config, seed=seed, device=device),
            sampler,
            metarl.TrainConfig(steps=steps, evaluation_goals=evaluation_goals),
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train PEARL on ML10.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, default=1_200_000)
    parser.add_argument("--evaluation-goals", type=int, default=4, help="0 turns them off")
    parser.add_argument("--device", default="auto", help="auto, cpu or cuda")
    parser.add_argument("--log-dir", help="default: a new folder in data/local")
    pearl_ml10(**vars(parser.parse_args()))
