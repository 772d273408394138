"""Train PEARL on Meta-World's ML10, then score it. Copy this file and edit it.

python launchers/pearl_ml10.py --seed 1
python launchers/pearl_ml10.py --benchmark ml1:push-v3 --aids none
metarl evaluate data/local/pearl_ml10
"""

import argparse
import dataclasses
from typing import Any

import metarl


@metarl.wrap_experiment(snapshot_mode="last")
def pearl_ml10(
    context: metarl.ExperimentContext,
    algorithm: str = "pearl",
    benchmark: str = "ml10",
    preset: str = "default",
    seed: int = 0,
    device: str = "auto",
    **settings: Any,
) -> None:
    # The rollout sampler plays episodes. Its workers load their libraries while the rest is built.
    with metarl.MultiprocessingSampler() as sampler:
        # A benchmark has a task sampler for each split: tasks.train, and tasks.test.
        # To train on tasks of your own: dataclasses.replace(tasks, train=your_sampler).
        tasks = metarl.make_benchmark(benchmark, seed=seed)
        # Any flag of `metarl train` can be a keyword here, such as latent_size=8.
        recipe = metarl.preset(algorithm, tasks, preset, **settings)
        # Each epoch, PEARL draws tasks, adds their episodes to its replay, and updates by SAC.
        kind = metarl.algorithm_class(algorithm)
        method = kind(recipe.benchmark, recipe.config, seed=seed, device=device)
        # The trainer runs the epochs, and writes the run's log and snapshots.
        metarl.Trainer(context).train(method, sampler, recipe.train)

        # The evaluator adapts on each held-out task and scores it, here on a few goals a family.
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
        description="Train PEARL on ML10.", argument_default=argparse.SUPPRESS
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
    pearl_ml10(**vars(parser.parse_args()))
