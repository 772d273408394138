"""Play that goes on from one collection to the next, in mid-episode."""

import math
from typing import Any, NamedTuple

import numpy as np

from metarl.envs.task import Task
from metarl.errors import notices
from metarl.sampling.agent import Agent, Memory
from metarl.sampling.batch import EpisodeBatch
from metarl.sampling.outcomes import Outcomes
from metarl.sampling.sampler import Sampler
from metarl.sampling.shard import Shard, shards_from
from metarl.system import distributed
from metarl.tasks.sampler import Drawn, TaskSampler, draw_tasks


class Played(NamedTuple):
    batch: EpisodeBatch
    outcomes: Outcomes | None  # of the episodes that ended in it, each as a trial of its own
    first_memory: list[Memory]  # each shard's, as it was when the collection began


class OngoingPlay:
    """Where there are more tasks than slots, all slots get new ones after an episode's steps.

    That is between episodes if collections divide a fixed horizon. Otherwise the episodes under
    way are dropped there: their steps have been learned from, and they have no outcome.
    """

    def __init__(self, source: TaskSampler, slots: int, episode_length: int | None = None) -> None:
        self._source, self._slots, self._episode_length = source, slots, episode_length
        self._plays_every_task = (source.n_tasks or math.inf) <= slots and not source.takes_feedback
        self._drawn = Drawn(source, self._draw)
        self._shards: list[Shard] = []
        self._steps_on_these_tasks = 0
        self._returns, self._successes = np.zeros(0), np.zeros(0)  # so far, in this rank's slots

    def prepare(self, sampler: Sampler, agent: Agent, rng: np.random.Generator) -> None:
        """Before each collection: new tasks, if they are due."""
        turn = min(agent.spec.max_episode_length, self._episode_length or math.inf)
        had_their_turn = self._steps_on_these_tasks >= turn
        if not self._shards or (had_their_turn and not self._plays_every_task):
            self._drawn.draw()
            self._shards = sampler.start(agent, self._drawn.tasks, rng)
            self._steps_on_these_tasks, slots = 0, sum(len(each.tasks) for each in self._shards)
            self._returns, self._successes = np.zeros(slots), np.full(slots, np.nan)

    def collect(self, sampler: Sampler, agent: Agent, steps: int) -> Played:
        before = self._shards
        batch, self._shards = sampler.collect(
            agent, before, steps=steps, episode_length=self._episode_length
        )
        _report_restarts(before, batch)
        self._steps_on_these_tasks += steps * agent.action_repeat
        return Played(batch, self._tally(batch), [shard.memory for shard in before])

    def state_dict(self) -> dict[str, Any]:
        """On the rank that writes, that of all slots."""
        own = [shard.state_dict() for shard in self._shards], self._returns, self._successes
        shards, returns, successes = zip(*distributed.gather(own), strict=True)
        return {
            "tasks": self._drawn.origin,
            "shards": [shard for each in shards for shard in each],
            "steps_on_these_tasks": self._steps_on_these_tasks,
            "returns": np.concatenate(returns),
            "successes": np.concatenate(successes),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """With fewer shards than there are ranks now, the episodes under way are dropped."""
        self._drawn.draw_again(state["tasks"])
        every = shards_from(state["shards"], self._drawn.tasks)
        self._shards = list(distributed.own(every)) if len(every) >= distributed.count else []
        self._steps_on_these_tasks = state["steps_on_these_tasks"]
        owners = np.repeat(np.arange(len(every)), [len(shard.tasks) for shard in every])
        own = np.isin(owners, [shard.index for shard in self._shards]).nonzero()[0]
        self._returns, self._successes = state["returns"][own], state["successes"][own]

    def _draw(self) -> list[Task]:
        if not self._plays_every_task:
            return draw_tasks(self._source, self._slots)
        tasks = self._source.sample(self._source.n_tasks or 0)
        return [tasks[slot % len(tasks)] for slot in range(self._slots)]

    def _tally(self, batch: EpisodeBatch) -> Outcomes | None:
        fresh, finished = batch.first_steps == 0, []
        self._returns[fresh], self._successes[fresh] = 0, np.nan
        flags, counted = batch.env_infos["success"].astype(float), np.zeros(len(fresh), int)
        rewards = batch.rewards.copy()
        for slot, time in zip(*batch.done.nonzero(), strict=True):
            episode = slot, slice(counted[slot], time + 1)
            total = self._returns[slot] + rewards[episode].sum()
            success = np.fmax.reduce(flags[episode], initial=self._successes[slot])
            finished.append((batch.families[slot], batch.task_ids[slot], total, success))
            rewards[episode], flags[episode], counted[slot] = 0, np.nan, time + 1
            self._returns[slot], self._successes[slot] = 0, np.nan
        self._returns += rewards.sum(axis=1)
        self._successes = np.fmax(self._successes, np.fmax.reduce(flags, axis=1))
        if not finished:
            return None
        families, task_ids, returns, successes = map(np.array, zip(*finished, strict=True))
        return Outcomes(families, task_ids, returns[:, None], successes[:, None])


def _report_restarts(before: list[Shard], batch: EpisodeBatch) -> None:
    if not (expected := [shard.underway.steps for shard in before if shard.underway]):
        return
    restarted = batch.families[np.concatenate(expected) != batch.first_steps]
    if len(restarted):
        notices.warning(
            "%d episodes of %s restart, because the environment doesn't repeat itself from its "
            "seed and actions. From here, the run differs from an unbroken one",
            len(restarted),
            ", ".join(np.unique(restarted)),
        )
