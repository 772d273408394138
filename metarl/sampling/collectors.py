"""Collectors, which draw tasks and play them for a learner: as whole trials, or as a stream."""

import contextlib
import copy
import math
import statistics
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from metarl.envs.task import Task
from metarl.errors import notices
from metarl.sampling.agent import Agent, Memory
from metarl.sampling.batch import EpisodeBatch
from metarl.sampling.outcomes import Outcomes
from metarl.sampling.rounds import Ended, Rounds, outcomes_of
from metarl.sampling.sampler import Sampler
from metarl.sampling.shard import Shard, shards_from
from metarl.system import distributed
from metarl.tasks.sampler import Drawn, draw_tasks

if TYPE_CHECKING:
    from metarl.aids.applying import AidedSampler
    from metarl.algos.base import Algorithm


class Played(NamedTuple):
    batch: EpisodeBatch
    outcomes: Outcomes | None  # of its trials, or of the rounds of a stream that ended in it
    first_memory: list[Memory]  # each shard's at the start, unless all began afresh


class Collector(ABC):
    """Draws an algorithm's training tasks and plays `slots` of them at once, with its aids.

    With the setting `overlap`, the next batch is played while the learner works, so each batch but
    the first comes from the weights of one update before. A snapshot then keeps what the waiting
    batch was played from, and a resume plays it again.
    """

    def __init__(self, algorithm: "Algorithm[Any]", slots: int) -> None:
        self.slots = slots
        self.steps = 0  # simulated so far, by all ranks
        self._source = algorithm.benchmark.train
        self._aids = algorithm.aids
        self._rng = algorithm.rng
        self._overlaps = getattr(algorithm.config, "overlap", False)
        self._waiting: Played | None = None
        self._origin: dict[str, Any] | None = None

    @contextlib.contextmanager
    def collect(self, sampler: Sampler, agent: Agent, *, last: bool = True) -> Iterator[Played]:
        """A batch to learn from inside the block. Only an epoch's `last` may precede a snapshot."""
        aided = self._aids.around(sampler)
        if not self._overlaps:
            yield self._rewarded(self._draw(aided, agent)())
            return
        played = self._rewarded(self._waiting or self._first(aided, agent))
        frozen = copy.deepcopy(agent)
        if last:
            self._origin = copy.deepcopy(self._draws()) | {"agent": frozen.state_dict()}
        play = self._draw(aided, frozen)
        plain = aided.plain
        if not plain.works_elsewhere:  # the same results, in turn
            yield played
            self._waiting = play()
            return
        with ThreadPoolExecutor(1) as background:
            seconds = plain.seconds
            playing = background.submit(play)
            yield played
            began = time.perf_counter()
            self._waiting = playing.result()
        plain.seconds = seconds + time.perf_counter() - began  # only the wait holds the run up

    def state_dict(self) -> dict[str, Any]:
        return {"steps": self.steps, "origin": self._origin, "position": self._position()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.steps = state["steps"]
        self._origin = state["origin"]
        self._waiting = None
        self._go_to(state["position"])

    @abstractmethod
    def _draw(self, sampler: "AidedSampler", agent: Agent) -> Callable[[], Played]:
        """Make every random draw now. Returns the playing, which may run beside the learner."""

    def _position(self) -> Any:
        """The position of the episodes under way, as arrays and plain values."""
        return None

    def _go_to(self, position: Any) -> None:  # noqa: B027
        pass

    def _draws(self) -> dict[str, Any]:
        """The state that the next batch depends on, apart from the agent's."""
        rng = self._rng.bit_generator.state
        return {"tasks": self._source.state_dict(), "rng": rng, "position": self._position()}

    def _rewarded(self, played: Played) -> Played:
        self.steps += distributed.total(played.batch.n_steps)
        return played._replace(batch=self._aids.rewarded(played.batch))

    def _first(self, sampler: "AidedSampler", agent: Agent) -> Played:
        """A launch's first batch. After a resume, it is the one that was waiting."""
        if self._origin is None:
            return self._draw(sampler, agent)()
        tasks = copy.deepcopy(self._source.state_dict())
        rng = self._rng.bit_generator.state
        agent = copy.deepcopy(agent)
        agent.load_state_dict(self._origin["agent"])
        self._source.load_state_dict(self._origin["tasks"])
        self._rng.bit_generator.state = self._origin["rng"]
        self._go_to(self._origin["position"])
        played = self._draw(sampler, agent)()
        sampler.plain.infos.take()  # they were logged when it was first played
        # Episodes under way are where the batch left them. Learning has since drawn on the rest.
        self._source.load_state_dict(tasks)
        self._rng.bit_generator.state = rng
        return played


class TrialCollector(Collector):
    """Plays a whole trial of `episodes` on each of some new tasks."""

    def __init__(self, algorithm: "Algorithm[Any]", trials: int, episodes: int) -> None:
        super().__init__(algorithm, trials)
        self._episodes = episodes

    def _draw(self, sampler: "AidedSampler", agent: Agent) -> Callable[[], Played]:
        shards = sampler.start(agent, draw_tasks(self._source, self.slots), self._rng)

        def play() -> Played:
            batch, _ = sampler.play(agent, shards, episodes=self._episodes)
            return Played(batch, Outcomes.of(batch), [])

        return play


class StreamCollector(Collector):
    """Chooses a few `actions` in every slot, and carries on with the same episodes next time.

    Where there are more tasks than slots, all slots get new ones after an episode's steps. That is
    between episodes if collections divide a fixed horizon. Otherwise the episodes under way are
    dropped there: their steps have been learned from, and they have no outcome. Outcomes come in
    rounds of one episode a slot, so that short episodes count for no more than long ones.
    """

    def __init__(self, algorithm: "Algorithm[Any]", slots: int, actions: int) -> None:
        super().__init__(algorithm, slots)
        self._actions = actions
        changing = self._source.takes_feedback or self._aids.with_hook("tasks")
        self._plays_every_task = (self._source.n_tasks or math.inf) <= slots and not changing
        self._drawn = Drawn(self._source, self._new_tasks)
        self._shards: list[Shard] = []
        self._steps_on_these_tasks = 0
        # Of the episodes under way in this rank's slots.
        self._returns, self._successes = np.zeros(0), np.zeros(0)
        self._info_names = algorithm.benchmark.spec.info_names
        self._rounds = Rounds()
        self._finals: dict[str, list[float]] = defaultdict(list)

    def take_final_infos(self) -> dict[str, float]:
        """The mean of each info's last values, in the rounds that ended since the last call."""
        finals, self._finals = self._finals, defaultdict(list)
        return {name: statistics.fmean(values) for name, values in finals.items()}

    def _draw(self, sampler: "AidedSampler", agent: Agent) -> Callable[[], Played]:
        had_their_turn = self._steps_on_these_tasks >= self._aids.settings.episode_steps(agent.spec)
        if not self._shards or (had_their_turn and not self._plays_every_task):
            self._drawn.draw()
            self._shards = sampler.plain.start(agent, self._drawn.tasks, self._rng)
            self._steps_on_these_tasks = 0
            slots = sum(len(shard.tasks) for shard in self._shards)
            self._returns, self._successes = np.zeros(slots), np.full(slots, np.nan)
            self._rounds = Rounds()

        def play() -> Played:
            before = self._shards
            batch, self._shards = sampler.play(agent, before, steps=self._actions)
            _report_restarts(before, batch)
            self._steps_on_these_tasks += self._actions * agent.action_repeat
            return Played(batch, None, [shard.memory for shard in before])

        return play

    def _rewarded(self, played: Played) -> Played:
        """Also find the outcomes: here, because the ranks talk on the main thread alone."""
        own_slots, slots = range(0), 0
        episodes: list[Ended] = []
        own = len(self._returns), self._tally(played.batch)
        for rank, (count, theirs) in enumerate(distributed.all_gather(own)):
            episodes += [episode._replace(slot=slots + episode.slot) for episode in theirs]
            own_slots = range(slots, slots + count) if rank == distributed.index else own_slots
            slots += count
        counted = self._rounds.add(episodes, slots, once=not self._plays_every_task)
        for name, value in (item for episode in counted for item in episode.final_infos.items()):
            self._finals[name].append(value)
        outcomes = outcomes_of([episode for episode in counted if episode.slot in own_slots])
        return super()._rewarded(played._replace(outcomes=outcomes))

    def _position(self) -> dict[str, Any]:
        """On the rank that writes, the position of every rank's slots."""
        own = [shard.state_dict() for shard in self._shards], self._returns, self._successes
        shards, returns, successes = zip(*distributed.gather(own), strict=True)
        return {
            "tasks": self._drawn.origin,
            "shards": [shard for each in shards for shard in each],
            "steps_on_these_tasks": self._steps_on_these_tasks,
            "returns": np.concatenate(returns),
            "successes": np.concatenate(successes),
            "rounds": self._rounds.state_dict(),
        }

    def _go_to(self, position: dict[str, Any]) -> None:
        """With fewer shards than there are ranks now, the episodes under way are dropped."""
        self._drawn.draw_again(position["tasks"])
        every = shards_from(position["shards"], self._drawn.tasks)
        self._shards = list(distributed.own(every)) if len(every) >= distributed.count else []
        self._steps_on_these_tasks = position["steps_on_these_tasks"]
        owners = np.repeat(np.arange(len(every)), [len(shard.tasks) for shard in every])
        own = np.isin(owners, [shard.index for shard in self._shards]).nonzero()[0]
        self._returns, self._successes = position["returns"][own], position["successes"][own]
        self._rounds.load_state_dict(position["rounds"])

    def _new_tasks(self) -> list[Task]:
        """These draw on the task sampler's generator alone, so that a resume can repeat them."""
        source = self._source
        if not self._plays_every_task:
            return self._aids.tasks(draw_tasks(source, self.slots), source.rng)
        tasks = source.sample(source.n_tasks or 0)
        return [tasks[slot % len(tasks)] for slot in range(self.slots)]

    def _tally(self, batch: EpisodeBatch) -> list[Ended]:
        """The episodes that ended in this rank's batch."""
        fresh = batch.first_steps == 0
        finished = []
        self._returns[fresh], self._successes[fresh] = 0, np.nan
        flags = batch.env_infos["success"].astype(float)
        counted = np.zeros(len(fresh), int)
        rewards = batch.raw_rewards.copy()
        for slot, end in np.argwhere(batch.done).tolist():
            episode = slot, slice(counted[slot], end + 1)
            total = self._returns[slot] + rewards[episode].sum()
            success = np.fmax.reduce(flags[episode], initial=self._successes[slot])
            last = {name: float(batch.env_infos[name][slot, end]) for name in self._info_names}
            infos = {name: value for name, value in last.items() if not math.isnan(value)}
            task = str(batch.families[slot]), str(batch.task_ids[slot])
            finished.append(Ended(end, slot, *task, float(total), float(success), infos))
            rewards[episode] = 0
            flags[episode] = np.nan
            counted[slot] = end + 1
            self._returns[slot], self._successes[slot] = 0, np.nan
        self._returns += rewards.sum(axis=1)
        self._successes = np.fmax(self._successes, np.fmax.reduce(flags, axis=1))
        return finished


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
