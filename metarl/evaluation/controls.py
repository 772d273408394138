"""The two controls that tell adapting from luck: replaying an episode, and a new goal."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from metarl.aids.base import aided
from metarl.envs.task import Task
from metarl.errors import InputError
from metarl.sampling.agent import Agent, Memory
from metarl.sampling.batch import EpisodeBatch


class BestEpisodes:
    """Each trial's best episode so far, judged by rewards alone.

    Success at any step counts, so where an environment reports success the best episode has the
    highest single reward. Elsewhere, and among equals, it has the highest return.
    """

    def __init__(self, trials: int) -> None:
        self.actions: list[np.ndarray] = [np.zeros(0)] * trials
        self.places = np.zeros(trials, int)  # among the episodes that the trial has been given
        self._merits = [(-np.inf, -np.inf)] * trials
        self._episodes = 0
        self._by_peak = np.zeros(trials, bool)

    def add(self, batch: EpisodeBatch) -> None:
        """Consider a batch of one episode a slot, whose trials have equally many slots."""
        trials = len(self.actions)
        width = len(batch.valid) // trials
        if not self._episodes:
            reported = ~np.isnan(batch.env_infos["success"].astype(float)) & batch.valid
            self._by_peak = reported.reshape(trials, -1).any(axis=1)
        for slot, valid in enumerate(batch.valid):
            trial, place = divmod(slot, width)
            rewards = batch.raw_rewards[slot, valid]
            merit = (rewards.max() if self._by_peak[trial] else 0.0, rewards.sum())
            if merit > self._merits[trial] or not len(self.actions[trial]):
                self._merits[trial] = merit
                self.actions[trial] = batch.actions[slot, valid]
                self.places[trial] = self._episodes + place
        self._episodes += width


class Replayer(Agent):
    """An agent that plays the actions in its memory, and goes on with the last of them.

    It looks at nothing but an action mask, under which a forbidden choice gives way to the first
    allowed one.
    """

    adapts = False

    def __init__(self, original: Agent) -> None:
        super().__init__(aided(original.spec.environment, (), original.action_repeat))

    def initial_state(self, families: Sequence[str]) -> Memory:
        return {"time": np.zeros(len(families), int)}

    def memory_of(self, episodes: Sequence[np.ndarray]) -> Memory:
        """The memory of trials that each replay one episode's actions."""
        times = np.arange(max(map(len, episodes)))
        actions = np.stack([each.take(times, axis=0, mode="clip") for each in episodes])
        return {"time": np.zeros(len(episodes), int), "actions": actions}

    def act(
        self, memory: Memory, observations: np.ndarray, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, dict[str, np.ndarray], Memory]:
        time, recorded = memory["time"], memory["actions"]
        actions = recorded[np.arange(len(time)), time.clip(max=recorded.shape[1] - 1)]
        if mask := self.spec.action_mask:
            layout = self.spec.action_layout
            chosen = layout.groups.best(layout.vectors(actions) + 2 * (observations[:, mask] > 0))
            actions = chosen[:, 0] if layout.discrete else layout.groups.one_hots(chosen)
        return actions, {}, memory | {"time": time + 1}


def new_goals(tasks: Sequence[Task], explored: Sequence[Task], pool: Sequence[Task]) -> list[int]:
    """For each task, the place in `pool` of the next goal of its family that is new to the trial.

    `pool` begins with `tasks`, so where all differ each is one trial's new goal. A trial with no
    new goal gets -1.
    """
    by_family: dict[str, list[int]] = defaultdict(list)
    ranks = []
    for place, task in enumerate(pool):
        ranks.append(len(by_family[task.family]))
        by_family[task.family].append(place)

    def following(trial: int) -> int:
        places = by_family[tasks[trial].family]
        met = {(each.family, each.id) for each in (tasks[trial], explored[trial])}
        later = (places[(ranks[trial] + step) % len(places)] for step in range(1, len(places)))
        return next((at for at in later if (pool[at].family, pool[at].id) not in met), -1)

    return [following(trial) for trial in range(len(tasks))]


def further_goals(tasks: Sequence[Task], unused: Sequence[Task], rounds: int) -> list[list[Task]]:
    """For each round, and for each task, another of the `unused` goals of the task's family.

    No two trials share one, so that their scores stay independent and an interval over them holds.
    """
    piles: dict[str, list[Task]] = defaultdict(list)
    for task in reversed(unused):
        piles[task.family].append(task)
    for family, trials in Counter(task.family for task in tasks).items():
        if len(piles[family]) < trials * rounds:
            raise InputError(f"{family} has too few goals")
    return [[piles[task.family].pop() for task in tasks] for _ in range(rounds)]
