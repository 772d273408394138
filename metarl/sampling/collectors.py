"""Collectors, which draw tasks and play them for a learner: as whole trials, or as a stream."""

import contextlib
import copy
import dataclasses
import math
import statistics
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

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


Result = TypeVar("Result")


class Collector(ABC, Generic[Result]):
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
        self._waiting: Callable[[], Any] | None = None
        self._origin: dict[str, Any] | None = None

    @contextlib.contextmanager
    def collect(self, sampler: Sampler, agent: Agent, *, last: bool = True) -> Iterator[Result]:
        """A batch to learn from inside the block. Only an epoch's `last` may precede a snapshot."""
        aided = self._aids.around(sampler)
        if not self._overlaps:
            yield self._received(aided, agent, self._draw(aided, agent))
            return
        waiting = self._waiting or aided.in_background(self._draw_first(aided, agent))
        # Queued before this batch is waited for, the next leaves no worker idle between the two.
        played = self._received(aided, agent, waiting) if self._carries_on() else None
        frozen = copy.deepcopy(agent)
        if last:
            self._origin = copy.deepcopy(self._draws())
            self._origin |= {"agent": frozen.state_dict(), "progress": aided.progress}
        self._waiting = aided.in_background(self._draw(aided, frozen))
        yield played or self._received(aided, agent, waiting)

    def state_dict(self) -> dict[str, Any]:
        return {"steps": self.steps, "origin": self._origin, "position": self._position()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.steps = state["steps"]
        self._origin = state["origin"]
        self._waiting = None
        self._go_to(state["position"])

    @abstractmethod
    def _draw(self, sampler: "AidedSampler", agent: Agent) -> Callable[[], Any]:
        """Make every random draw now, and return the playing.

        That may run on another thread, so it uses `sampler.play` and changes nothing.
        """

    def _counted(self, result: Any) -> Played:
        """Take in what a playing returned, on the main thread, where the ranks may talk."""
        return result

    def _carries_on(self) -> bool:
        """Whether the next batch starts where the one drawn last ends."""
        return False

    def _position(self) -> Any:
        """The position of the episodes under way, as arrays and plain values."""
        return None

    def _go_to(self, position: Any) -> None:
        pass

    def _draws(self) -> dict[str, Any]:
        """The state that the next batch depends on, apart from the agent's."""
        rng = self._rng.bit_generator.state
        return {"tasks": self._source.state_dict(), "rng": rng, "position": self._position()}

    def _received(self, sampler: "AidedSampler", agent: Agent, play: Callable[[], Any]) -> Any:
        """Wait for a playing, and return what the learner gets."""
        with sampler.timed():
            result = play()
        played = self._counted(result)
        return played._replace(batch=self._tallied(sampler, agent, played.batch))

    def _tallied(self, sampler: "AidedSampler", agent: Agent, batch: EpisodeBatch) -> EpisodeBatch:
        """A batch with the aids' rewards. Its steps and infos are counted."""
        sampler.infos.add(batch, agent.spec.info_names)
        self.steps += distributed.total(batch.n_steps)
        return self._aids.rewarded(batch)

    def _draw_first(self, sampler: "AidedSampler", agent: Agent) -> Callable[[], Any]:
        """Draw a launch's first batch. After a resume, it is the one that was waiting."""
        if self._origin is None:
            return self._draw(sampler, copy.deepcopy(agent))
        tasks = copy.deepcopy(self._source.state_dict())
        rng = self._rng.bit_generator.state
        agent = copy.deepcopy(agent)
        agent.load_state_dict(self._origin["agent"])
        self._source.load_state_dict(self._origin["tasks"])
        self._rng.bit_generator.state = self._origin["rng"]
        self._go_to(self._origin["position"])
        play = self._draw(self._aids.around(sampler.plain, self._origin["progress"]), agent)
        # Learning has since drawn on both.
        self._source.load_state_dict(tasks)
        self._rng.bit_generator.state = rng
        return play


class TrialCollector(Collector[Played]):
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


@dataclasses.dataclass
class _Turn:
    """This rank's slots of a stream, for as long as they keep their tasks."""

    shards: list[Shard]
    returns: np.ndarray  # of the episodes under way
    successes: np.ndarray
    steps: int = 0  # simulated in each slot, with those of a batch that is still being played
    rounds: Rounds = dataclasses.field(default_factory=Rounds)

    @classmethod
    def starting(cls, shards: list[Shard]) -> "_Turn":
        slots = sum(len(shard.tasks) for shard in shards)
        return cls(shards, np.zeros(slots), np.full(slots, np.nan))


class StreamCollector(Collector[Played]):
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
        self._episode_steps = self._aids.settings.episode_steps(algorithm.benchmark.spec)
        self._turn = _Turn.starting([])
        self._info_names = algorithm.benchmark.spec.info_names
        self._finals: dict[str, list[float]] = defaultdict(list)

    def take_final_infos(self) -> dict[str, float]:
        """The mean of each info's last values, in the rounds that ended since the last call."""
        finals, self._finals = self._finals, defaultdict(list)
        return {name: statistics.fmean(values) for name, values in finals.items()}

    def _carries_on(self) -> bool:
        turn = self._turn
        return bool(turn.shards) and (self._plays_every_task or turn.steps < self._episode_steps)

    def _draw(self, sampler: "AidedSampler", agent: Agent) -> Callable[[], Any]:
        if not self._carries_on():
            self._drawn.draw()
            self._turn = _Turn.starting(sampler.plain.start(agent, self._drawn.tasks, self._rng))
        turn, shards = self._turn, self._turn.shards
        turn.steps += self._actions * agent.action_repeat
        return lambda: (turn, *sampler.play(agent, shards, steps=self._actions))

    def _counted(self, result: tuple[_Turn, EpisodeBatch, list[Shard]]) -> Played:
        turn, batch, after = result
        before, turn.shards = turn.shards, after
        _report_restarts(before, batch)
        own_slots, slots = range(0), 0
        episodes: list[Ended] = []
        own = len(turn.returns), self._tally(turn, batch)
        for rank, (count, theirs) in enumerate(distributed.all_gather(own)):
            episodes += [episode._replace(slot=slots + episode.slot) for episode in theirs]
            own_slots = range(slots, slots + count) if rank == distributed.index else own_slots
            slots += count
        counted = turn.rounds.add(episodes, slots, once=not self._plays_every_task)
        for name, value in (item for episode in counted for item in episode.final_infos.items()):
            self._finals[name].append(value)
        outcomes = outcomes_of([episode for episode in counted if episode.slot in own_slots])
        return Played(batch, outcomes, [shard.memory for shard in before])

    def _position(self) -> dict[str, Any]:
        """On the rank that writes, the position of every rank's slots."""
        turn = self._turn
        own = [shard.state_dict() for shard in turn.shards], turn.returns, turn.successes
        shards, returns, successes = zip(*distributed.gather(own), strict=True)
        return {
            "tasks": self._drawn.origin,
            "shards": [shard for each in shards for shard in each],
            "steps_on_these_tasks": turn.steps,
            "returns": np.concatenate(returns),
            "successes": np.concatenate(successes),
            "rounds": turn.rounds.state_dict(),
        }

    def _go_to(self, position: dict[str, Any]) -> None:
        """With fewer shards than there are ranks now, the episodes under way are dropped."""
        self._drawn.draw_again(position["tasks"])
        every = shards_from(position["shards"], self._drawn.tasks)
        shards = list(distributed.own(every)) if len(every) >= distributed.count else []
        owners = np.repeat(np.arange(len(every)), [len(shard.tasks) for shard in every])
        own = np.isin(owners, [shard.index for shard in shards]).nonzero()[0]
        so_far = position["returns"][own], position["successes"][own]
        self._turn = _Turn(shards, *so_far, position["steps_on_these_tasks"])
        self._turn.rounds.load_state_dict(position["rounds"])

    def _new_tasks(self) -> list[Task]:
        """These draw on the task sampler's generator alone, so that a resume can repeat them."""
        source = self._source
        if not self._plays_every_task:
            return self._aids.tasks(draw_tasks(source, self.slots), source.rng)
        tasks = source.sample(source.n_tasks or 0)
        return [tasks[slot % len(tasks)] for slot in range(self.slots)]

    def _tally(self, turn: _Turn, batch: EpisodeBatch) -> list[Ended]:
        """The episodes that ended in this rank's batch."""
        fresh = batch.first_steps == 0
        finished = []
        turn.returns[fresh], turn.successes[fresh] = 0, np.nan
        flags = batch.env_infos["success"].astype(float)
        counted = np.zeros(len(fresh), int)
        rewards = batch.raw_rewards.copy()
        for slot, end in np.argwhere(batch.done).tolist():
            episode = slot, slice(counted[slot], end + 1)
            total = turn.returns[slot] + rewards[episode].sum()
            success = np.fmax.reduce(flags[episode], initial=turn.successes[slot])
            last = {name: float(batch.env_infos[name][slot, end]) for name in self._info_names}
            infos = {name: value for name, value in last.items() if not math.isnan(value)}
            task = str(batch.families[slot]), str(batch.task_ids[slot])
            finished.append(Ended(end, slot, *task, float(total), float(success), infos))
            rewards[episode] = 0
            flags[episode] = np.nan
            counted[slot] = end + 1
            turn.returns[slot], turn.successes[slot] = 0, np.nan
        turn.returns += rewards.sum(axis=1)
        turn.successes = np.fmax(turn.successes, np.fmax.reduce(flags, axis=1))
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
