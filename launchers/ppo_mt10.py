"""Train multi-task PPO on Meta-World's MT10, then score it. Copy this file and edit it.

python launchers/ppo_mt10.py --seed 1
python launchers/ppo_mt10.py --algorithm sac --benchmark mt50
metarl evaluate data/local/ppo_mt10
"""

import argparse
import dataclasses
from typing import Any

import metarl


@metarl.wrap_experiment(snapshot_mode="last")
def ppo_mt10(
    context: metarl.ExperimentContext,
    algorithm: str = "ppo",
    benchmark: str = "mt10",
    preset: str = "default",
    seed: int = 0,
    device: str = "auto",
    **settings: Any,
) -> None:
    # The rollout sampler plays episodes. Workers don't pay if updates come every few steps.
    in_process = algorithm in ("td3", "ddpg", "a2c", "acktr")
    sampler = metarl.LocalSampler(shards=1) if in_process else metarl.MultiprocessingSampler()
    with sampler:
        # A multi-task benchmark has one task sampler, tasks.train, and no held-out tasks.
        # To train on tasks of your own: dataclasses.replace(tasks, train=your_sampler).
        tasks = metarl.make_benchmark(benchmark, seed=seed)
        # Any flag of `metarl train` can be a keyword here, such as task_heads=True.
        recipe = metarl.preset(algorithm, tasks, preset, **settings)
        # Each epoch, PPO has the sampler step a few slots of every family, and updates.
        kind = metarl.algorithm_class(algorithm)
        method = kind(recipe.benchmark, recipe.config, seed=seed, device=device)
        # The trainer runs the epochs, and writes the run's log and snapshots.
        metarl.Trainer(context).train(method, sampler, recipe.train)

        # The evaluator scores the policy on a few goals a family, of its training tasks on MT10.
        # Where there are validation tasks, the test tasks are left for `metarl evaluate`.
        if goals := recipe.train.evaluation_goals:
            split = "validation" if tasks.validation else None
            full = tasks.protocol_for(by_gradient=method.agent.adapts_by_gradient, split=split)
            protocol = dataclasses.replace(full, goals=min(goals, full.goals))
            evaluator = metarl.MetaEvaluator(tasks, split=split, protocol=protocol, seed=seed)
            scores = evaluator.evaluate(method.agent, sampler).to_dict()
            print({name: scores[name] for name in ("success_rate", "average_return")})


if __name__ == "__main__":  # workers import this file again
    parser = argparse.ArgumentParser(
        description="Train multi-task PPO on MT10.", argument_default=argparse.SUPPRESS
    )
    parser.add_argument("--algorithm", help="another that `metarl list` names, or MODULE:NAME")
    parser.add_argument("--benchmark", help="likewise")
    parser.add_argument("--preset", choices=["default", "quick", "paper", "smoke"])
    parser.add_argument("--aids", choices=["none", "all"], help="default: the preset's")
    parser.add_argument("--seed", type=int)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--evaluation-goals", type=int, help="tasks a family; 0 for no evaluation")
    parser.add_argument("--device", help="auto, cpu or cuda")
    parser.add_argument("--log-dir", help="default: a new folder in data/local")
    ppo_mt10(**vars(parser.parse_args()))
