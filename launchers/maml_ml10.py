"""Train MAML on Meta-World's ML10. Copy this file and edit it.

python launchers/maml_ml10.py --seed 1
metarl evaluate data/local/maml_ml10
"""

import argparse

import metarl


@metarl.wrap_experiment(snapshot_mode="last")
def maml_ml10(
    context: metarl.ExperimentContext, seed: int, steps: int, evaluation_goals: int, device: str
) -> None:
    # Workers start here, and load their libraries while the rest is built.
    with metarl.MultiprocessingSampler() as sampler:
        benchmark = metarl.make_benchmark("ml10", seed=seed, task_sampler="unsolved")
        config = metarl.MAMLConfig(
            trials=len(benchmark.train.families),
            episodes_per_step=2,
            offsets=True,
            discount=0.97,
            gae_lambda=0.9,
            inner_steps=1,
            inner_learning_rate=0.02,
            max_kl=0.04,
        )
        metarl.Trainer(context).train(
            metarl.MAML(benchmark, config, seed=seed, device=device),
            sampler,
            metarl.TrainConfig(steps=steps, evaluation_goals=evaluation_goals),
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train MAML on ML10.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, default=3_000_000)
    parser.add_argument("--evaluation-goals", type=int, default=1, help="0 turns them off")
    parser.add_argument("--device", default="auto", help="auto, cpu or cuda")
    parser.add_argument("--log-dir", help="default: a new folder in data/local")
    maml_ml10(**vars(parser.parse_args()))
