"""Hindsight experience replay (Andrychowicz et al. 2017, algorithm 1)."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from metarl.envs.goal_rules import GoalRules
from metarl.envs.spec import EnvSpec
from metarl.errors import InputError
from metarl.learners.config import HindsightSettings
from metarl.learners.replay import Transitions
from metarl.sampling.batch import EpisodeBatch
from metarl.tasks.benchmark import Benchmark

# From achieved goals, desired goals and the real terminations: rewards and terminations.
Judge = Callable[[np.ndarray, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


def with_achieved_goals(
    episode: Transitions,
    spec: EnvSpec,
    config: HindsightSettings,
    judge: Judge,
    rng: np.random.Generator,
) -> Transitions:
    """Copies of an episode's steps, as if their goal had been where some step of it led."""
    length = len(episode.rewards)
    desired = spec.columns("desired_goal")
    achieved = episode.next_observations[:, spec.columns("achieved_goal")]
    times = np.arange(length).repeat(1 if config.hindsight == "final" else config.hindsight_goals)
    earliest = {"future": times, "final": 0 * times + length - 1, "episode": 0 * times}
    goals = achieved[rng.integers(earliest[config.hindsight], length)]
    copies = episode.at(times)
    copies.observations[:, desired] = copies.next_observations[:, desired] = goals
    rewards, terminated = judge(achieved[times], goals, copies.terminated)
    return copies._replace(rewards=rewards, terminated=terminated)


class Hindsight:
    """Keeps each slot's steps until its episode is whole, and then copies them with other goals."""

    def __init__(self, benchmark: Benchmark, config: HindsightSettings, slots: int) -> None:
        if not benchmark.spec.goal_conditioned:
            raise InputError(
                "hindsight needs Dict observations with achieved_goal and desired_goal, but "
                f"{benchmark.name} has {benchmark.spec.environment.observation_space}"
            )
        self._benchmark = benchmark
        self._config = config
        self._goal_rules: dict[str, GoalRules] = {}
        self._pieces: list[list[Transitions]] = [[] for _ in range(slots)]

    def prepare(self) -> None:
        """Build an environment of each family, to ask what its steps would have earned."""
        if not self._goal_rules:
            tasks = self._benchmark.train.evaluation_tasks(1, seed=0)
            self._goal_rules = {task.family: GoalRules(task) for task in tasks}

    def copies(
        self, batch: EpisodeBatch, rng: np.random.Generator
    ) -> Iterator[tuple[int, Transitions]]:
        """Yield the slot and the relabelled steps of each episode that the batch completes."""
        spec = self._benchmark.spec
        for slot, episode in self.completed_by(batch):
            judge = self._goal_rules[batch.families[slot]].judge
            copies = with_achieved_goals(episode, spec, self._config, judge, rng)
            yield slot, copies.with_features(spec)

    def completed_by(self, batch: EpisodeBatch) -> Iterator[tuple[int, Transitions]]:
        """Yield the slot and the steps of each episode that an unpadded batch completes."""
        steps = Transitions.of(batch).plain(self._benchmark.spec)
        done = batch.done
        for slot, pieces in enumerate(self._pieces):
            if batch.first_steps[slot] == 0:
                pieces.clear()
            start = 0
            for stop in done[slot].nonzero()[0] + 1:
                yield slot, Transitions.joined([*pieces, steps.at(np.s_[slot, start:stop])])
                pieces.clear()
                start = stop
            pieces.append(steps.at(np.s_[slot, start:]))

    def state_dict(self) -> dict[str, Any]:
        return {"slots": [list(Transitions.joined(own)) if own else [] for own in self._pieces]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._pieces = [[Transitions(*own)] if own else [] for own in state["slots"]]
