"""Train RL2 with TRPO on Meta-World's ML45. Copy this file and edit it.

python launchers/rl2_trpo_ml45.py --seed 1
metarl evaluate data/local/rl2_trpo_ml45
"""

import argparse

import metarl


@metarl.wrap_experiment(snapshot_mode="last")
def rl2_trpo_ml45(
    context: metarl.ExperimentContext, seed: int, steps: int, evaluation_goals: int, device: str
) -> None:
    # Workers start here, and load their libraries while the rest is built.
    with metarl.MultiprocessingSampler() as sampler:
        benchmark = metarl.make_benchmark("ml45", seed=seed, task_sampler="unsolved")
        config = metarl.RL2TRPOConfig(
            trials=len(benchmark.train.families),
            episodes_per_trial=2,
            core="gru",
            offsets=True,
            orientations=False,
            compress_rewards=True,
            disguise=0.08,
            learning_rate=1e-3,
            gae_lambda=0.85,
            passes=4,
            minibatches=48,
            max_kl=0.02,
        )
        metarl.Trainer(context).train(
            metarl.RL2TRPO(benchmark, config, seed=seed, device=device),
            sampler,
            metarl.TrainConfig(steps=steps, evaluation_goals=evaluation_goals),
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train RL2 with TRPO on ML45.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, default=10_000_000)
    parser.add_argument("--evaluation-goals", type=int, default=1, help="0 turns them off")
    parser.add_argument("--device", default="auto", help="auto, cpu or cuda")
    parser.add_argument("--log-dir", help="default: a new folder in data/local")
    rl2_trpo_ml45(**vars(parser.parse_args()))
