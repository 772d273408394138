"""Benchmarks whose tasks are drawn afresh, without end."""

from collections.abc import Callable
from typing import Any

import numpy as np

from metarl.envs.spec import EnvSpec
from metarl.envs.task import Task
from metarl.seeding import draw_seed, generator
from metarl.tasks.benchmark import Benchmark
from metarl.tasks.protocol import EvaluationProtocol
from metarl.tasks.sampler import TaskSampler

Draw = Callable[[np.random.Generator], Any]  # one task's `params`

# The protocols of navigation and locomotion.
FEW_EPISODES = EvaluationProtocol(goals=40, adaptation_episodes=2, episodes=3)
ONE_GRADIENT_STEP = EvaluationProtocol(goals=40, adaptation_episodes=40, episodes=3)


class DrawingSampler(TaskSampler):
    def __init__(self, family: str, make_env: Any, draw: Draw, seed: int) -> None:
        super().__init__([family], seed=seed)
        self._make_env = make_env
        self._draw = draw

    def sample(self, n_tasks: int, with_replacement: bool = False) -> list[Task]:
        label = draw_seed(self.rng)
        family = self.families[0]
        return [
            Task(
                family=family,
                id=f"{label:x}-{index}",
                make_env=self._make_env,
                params=self._draw(self.rng),
            )
            for index in range(n_tasks)
        ]


def drawn_benchmark(
    name: str,
    seed: int,
    spec: EnvSpec,
    make_env: Any,
    draw: Draw,
    *,
    trial_episodes: int | None = None,
) -> Benchmark:
    """A benchmark whose tasks are drawn afresh, without end.

    With `trial_episodes`, the score is the return of a whole trial of that many.
    """

    def split(kind: str) -> TaskSampler:
        return DrawingSampler(name, make_env, draw, draw_seed(generator(seed, kind)))

    protocol, gradient_protocol = FEW_EPISODES, ONE_GRADIENT_STEP
    if trial_episodes:
        protocol = gradient_protocol = EvaluationProtocol(
            goals=1000, adaptation_episodes=0, episodes=trial_episodes, whole_trial=True
        )
    return Benchmark(
        name=name,
        spec=spec,
        train=split("train"),
        validation=split("validation"),
        test=split("test"),
        protocol=protocol,
        gradient_protocol=gradient_protocol,
    )
