"""Train multi-task PPO on Meta-World's MT10. Copy this file and edit it.

python launchers/ppo_mt10.py --seed 1
metarl evaluate data/local/ppo_mt10
"""

import argparse

import metarl


@metarl.wrap_experiment(snapshot_mode="last")
def ppo_mt10(
    context: metarl.ExperimentContext, seed: int, steps: int, evaluation_goals: int, device: str
) -> None:
    # Workers start here, and load their libraries while the rest is built.
    with metarl.MultiprocessingSampler() as sampler:
        benchmark = metarl.make_benchmark("mt10", seed=seed, task_sampler="unsolved")
        config = metarl.PPOConfig(
            slots_per_family=4,
            task_input="one-hot",
            task_heads=False,
            offsets=True,
            random_start_steps=50,
            learning_rate=1.5e-3,
            gae_lambda=0.85,
        )
        metarl.Trainer(context).train(
            metarl.PPO(benchmark, config, seed=seed, device=device),
            sampler,
            metarl.TrainConfig(steps=steps, evaluation_goals=evaluation_goals),
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train multi-task PPO on MT10.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, default=4_000_000)
    parser.add_argument("--evaluation-goals", type=int, default=4, help="0 turns them off")
    parser.add_argument("--device", default="auto", help="auto, cpu or cuda")
    parser.add_argument("--log-dir", help="default: a new folder in data/local")
    ppo_mt10(**vars(parser.parse_args()))
