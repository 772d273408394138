"""Playing the trials of an evaluation that run side by side."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from metarl.envs.gym_slots import simulator_of
from metarl.envs.task import Task
from metarl.evaluation.controls import BestEpisodes, Replayer
from metarl.evaluation.episode_file import EpisodeRecorder
from metarl.evaluation.schedule import Stage
from metarl.sampling.agent import Agent
from metarl.sampling.batch import EpisodeBatch
from metarl.sampling.outcomes import Outcomes
from metarl.sampling.sampler import Sampler
from metarl.sampling.shard import Shard
from metarl.system import distributed
from metarl.tasks.protocol import EvaluationProtocol

# Told of each batch of whole episodes, one a slot, with its phase and each slot's trial.
Listener = Callable[[EpisodeBatch, str, np.ndarray], object]


@dataclass(frozen=True)
class Trials:
    """An evaluation's trials, and what each one plays beyond the protocol."""

    protocol: EvaluationProtocol
    stages: list[Stage]  # of its adaptation episodes
    tasks: list[Task]  # on which each is scored
    explored: list[Task]  # on which each adapts
    replay: bool = False
    new_goals: Sequence[list[Task]] = ()  # in rounds, each with a goal for every trial
    after_step: bool = False  # a sampled episode after the last gradient step, to end the curve

    @property
    def width(self) -> int:
        """The most episodes that a trial plays at once, as it does in its first stage."""
        return self.stages[0].episodes if self.stages else 1

    @property
    def episodes_each(self) -> int:
        protocol = self.protocol
        own = protocol.unscored_episodes + protocol.episodes
        rival = own - self.width * self.shares_first_round
        return own + rival * self.replay + len(self.new_goals) + self.after_step

    @property
    def shares_first_round(self) -> bool:
        """Whether the first adaptation episodes, which an empty memory plays, serve replay too."""
        return self.explored is self.tasks


class Wave:
    """Some of an evaluation's trials, of which this rank plays its own shards."""

    def __init__(
        self,
        agent: Agent,
        sampler: Sampler,
        trials: Trials,
        places: range,
        listeners: Sequence[Listener],
        progress: Callable[[int], object] | None,
    ) -> None:
        self._agent, self._sampler, self._trials = agent, sampler, trials
        self._listeners, self._progress = listeners, progress or (lambda episodes: None)
        self._places = places
        shares = distributed.own(sampler._shares(len(places)))
        self._own = [places[at] for share in shares for at in share]
        self._records_steps = any(isinstance(each, EpisodeRecorder) for each in listeners)
        self._deterministic = all(simulator_of(trials.tasks[at]).repeats_itself for at in places)
        self._cut_short = 0

    def play(
        self, phase: str, rng: np.random.Generator, control_rng: np.random.Generator
    ) -> tuple[dict[str, Outcomes], int]:
        """Play the protocol from `rng`, and all else from `control_rng`, so that it is unchanged.

        Returns every rank's outcomes by name, and how many scored episodes the horizon ended.
        """
        trials = self._trials
        shards = self._start(trials.explored, rng)
        has_controls = trials.replay or trials.new_goals or trials.after_step
        spare = self._start(trials.tasks, control_rng) if has_controls else []
        own = dict(self._play(phase, shards, spare)) if self._own else {}
        ranks = distributed.all_gather((own, self._cut_short))
        parts = [outcomes for outcomes, _ in ranks if outcomes]
        joined = {name: Outcomes.side_by_side([each[name] for each in parts]) for name in parts[0]}
        return joined, sum(count for _, count in ranks)

    def _play(
        self, phase: str, shards: list[Shard], spare: list[Shard]
    ) -> Iterator[tuple[str, Outcomes]]:
        """`spare` are the same trials with nothing in memory, and randomness of their own."""
        trials, protocol = self._trials, self._trials.protocol
        unadapted, first_round, adaptation = shards, None, []
        for index, (width, adapts) in enumerate(trials.stages):
            batch, shards = self._collect(shards, "adaptation", width=width, adapt=adapts)
            adaptation.append(Outcomes.of(batch, width))
            if index == 0 and trials.replay and trials.shares_first_round:
                first_round = batch
        scored = self._scored(self._moved(shards, trials.tasks), phase)
        yield "protocol", Outcomes.in_sequence([*adaptation, scored])

        if trials.after_step:
            batch, after = self._collect(_with_memory(spare, shards))
            spare = _with_memory(after, spare)
            yield "after step", Outcomes.of(batch)
        elsewhere = []
        for goals in trials.new_goals:
            moved = self._moved(_with_memory(spare, shards), goals)
            batch, after = self._collect(moved, sampled=protocol.sampled_actions)
            spare = self._moved(_with_memory(after, spare), trials.tasks)
            elsewhere.append(Outcomes.of(batch))
        if elsewhere:
            yield "new goal", Outcomes.in_sequence(elsewhere)
        if trials.replay:
            if first_round and self._records_steps:  # again, as the agent and not the file has it
                first_round, _ = self._collect(unadapted, width=trials.width)
            yield "replay", self._replayed(spare, first_round)

    def _scored(self, shards: list[Shard], phase: str) -> Outcomes:
        protocol = self._trials.protocol
        sampled = protocol.whole_trial or protocol.sampled_actions
        episodes: list[Outcomes] = []
        batch: EpisodeBatch | None = None
        for _ in range(protocol.episodes):
            if batch and self._deterministic and not sampled:
                self._tell(batch, phase, 1)  # it would come out as the last one did
            else:
                batch, after = self._collect(
                    shards, phase, sampled=sampled, adapt=protocol.whole_trial
                )
                # Outside a whole trial, each starts from the adapted memory.
                shards = after if protocol.whole_trial else _with_memory(after, shards)
            episodes.append(Outcomes.of(batch))
            at_horizon = batch.simulated_steps.sum(axis=1) >= self._agent.spec.max_episode_length
            self._cut_short += int((at_horizon & ~batch.terminated.any(axis=1)).sum())
        return Outcomes.in_sequence(episodes)

    def _replayed(self, shards: list[Shard], first_round: EpisodeBatch | None) -> Outcomes:
        """Play as many episodes as the agent adapts on, with no memory, and replay the best."""
        protocol = self._trials.protocol
        best, tried = BestEpisodes(len(self._own)), []
        for index, (width, _) in enumerate(self._trials.stages):
            if index == 0 and first_round:
                batch = first_round
            else:
                batch, after = self._collect(shards, width=width)
                shards = _with_memory(after, shards)
            best.add(batch)
            tried.append(Outcomes.of(batch, width))
        if self._deterministic:  # the same actions would give the same episode
            self._progress(len(self._own) * protocol.episodes)
            return Outcomes.in_sequence([_picked(tried, best.places)] * protocol.episodes)

        replayer, actions, episodes = Replayer(self._agent), iter(best.actions), []
        shards = [
            dataclasses.replace(
                each, memory=replayer.memory_of([next(actions) for _ in each.tasks])
            )
            for each in shards
        ]
        for _ in range(protocol.episodes):
            batch, after = self._collect(shards, agent=replayer)
            shards = _with_memory(after, shards)
            episodes.append(Outcomes.of(batch))
        return Outcomes.in_sequence(episodes)

    def _start(self, tasks: list[Task], rng: np.random.Generator) -> list[Shard]:
        return self._sampler.start(self._agent, [tasks[at] for at in self._places], rng)

    def _moved(self, shards: list[Shard], tasks: list[Task]) -> list[Shard]:
        """The trials on other tasks. Nothing in their memories says so."""
        own = (tasks[at] for at in self._own)
        return [dataclasses.replace(s, tasks=[next(own) for _ in s.tasks]) for s in shards]

    def _collect(
        self,
        shards: list[Shard],
        phase: str | None = None,
        *,
        agent: Agent | None = None,
        width: int = 1,
        sampled: bool = True,
        adapt: bool = False,
    ) -> tuple[EpisodeBatch, list[Shard]]:
        """Play an episode in each slot. Listeners hear of it if it is of a `phase`."""
        batch, shards = self._sampler.collect(
            agent or self._agent,
            shards,
            width=width,
            deterministic=not sampled,
            adapt=adapt,
            agent_infos=False,
            every_step=self._records_steps and phase is not None,
        )
        self._tell(batch, phase, width)
        return batch, shards

    def _tell(self, batch: EpisodeBatch, phase: str | None, width: int) -> None:
        self._progress(len(batch.valid))
        if phase:
            for listener in self._listeners:
                listener(batch, phase, np.repeat(self._own, width))


def _with_memory(shards: list[Shard], others: list[Shard]) -> list[Shard]:
    pairs = zip(shards, others, strict=True)
    return [dataclasses.replace(shard, memory=other.memory) for shard, other in pairs]


def _picked(rounds: list[Outcomes], places: np.ndarray) -> Outcomes:
    """One episode of each trial, by its place among the rounds' episodes."""
    every, at = Outcomes.in_sequence(rounds), (np.arange(len(places))[:, None], places[:, None])
    return dataclasses.replace(every, returns=every.returns[at], successes=every.successes[at])
