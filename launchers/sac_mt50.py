"""Train multi-task SAC on Meta-World's MT50. Copy this file and edit it.

python launchers/sac_mt50.py --seed 1
metarl evaluate data/local/sac_mt50
"""

import argparse

import metarl


@metarl.wrap_experiment(snapshot_mode="last")
def sac_mt50(
    context: metarl.ExperimentContext, seed: int, steps: int, evaluation_goals: int, device: str
) -> None:
    # SAC updates every few steps, too often to pay for a round trip to a worker.
    with metarl.LocalSampler(shards=1) as sampler:
        benchmark = metarl.make_benchmark("mt50", seed=seed)
        config = metarl.SACConfig(
            slot_steps=10,
            updates=10,
            offsets=True,
            discount=0.97,
            final_learning_rate_scale=0.3,
            batch_size=500,
            task_input="one-hot",
            task_heads=False,
        )
        metarl.Trainer(context).train(
            metarl.SAC(benchmark, config, seed=seed, device=device),
            sampler,
            metarl.TrainConfig(steps=steps, evaluation_goals=evaluation_goals),
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train multi-task SAC on MT50.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, default=6_000_000)
    parser.add_argument("--evaluation-goals", type=int, default=1, help="0 turns them off")
    parser.add_argument("--device", default="auto", help="auto, cpu or cuda")
    parser.add_argument("--log-dir", help="default: a new folder in data/local")
    sac_mt50(**vars(parser.parse_args()))
