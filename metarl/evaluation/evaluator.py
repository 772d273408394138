"""Explore, adapt, then score."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from metarl.envs.gym_slots import simulator_of
from metarl.envs.task import Task
from metarl.errors import InputError, require_choice
from metarl.evaluation.episode_file import EpisodeRecorder
from metarl.evaluation.result import Circumstances, Evaluation, weights_checksum
from metarl.evaluation.trained_agent import TrainedAgent
from metarl.sampling.agent import Agent
from metarl.sampling.batch import EpisodeBatch
from metarl.sampling.outcomes import Outcomes
from metarl.sampling.sampler import Sampler
from metarl.seeding import generator
from metarl.system import distributed
from metarl.tasks.benchmark import Benchmark
from metarl.tasks.protocol import SPLITS, EvaluationProtocol
from metarl.tasks.sampler import TaskSampler

# Trials run in waves, so that memory doesn't grow with the number of goals.
_STEPS_A_SHARD = 12_500
_MOST_EPISODES_AT_ONCE = 1000

# Told of each batch of whole episodes, one a slot, with its phase and each slot's trial.
Listener = Callable[[EpisodeBatch, str, np.ndarray], object]


class _Round(NamedTuple):
    phase: str
    width: int  # episodes that a trial plays at once
    adapting: bool
    sampled: bool


class MetaEvaluator:
    """Scores agents on a fixed set of tasks, the same number of episodes on each.

    It changes no weights, statistics or generators, so the same agent always gets the same score.
    `split` defaults to "test", or to "train" on a benchmark with no held-out tasks. `protocol`
    defaults to the benchmark's for the kind of agent. `families` keeps only those, with the goals
    that they have in the whole evaluation. `before_adaptation` adds an episode on each task.
    """

    def __init__(
        self,
        benchmark: Benchmark,
        *,
        split: str | None = None,
        protocol: EvaluationProtocol | None = None,
        seed: int = 0,
        families: Sequence[str] | None = None,
        before_adaptation: bool = False,
    ) -> None:
        default_split = "train" if benchmark.test is None else "test"
        self.split = require_choice("split", split or default_split, SPLITS)
        self._benchmark = benchmark.plain
        source = getattr(benchmark, self.split)
        if source is None:
            raise missing_split(benchmark, self.split)
        self.families = _chosen(benchmark, self.split, families)
        self._seed, self._horizon = seed, benchmark.spec.max_episode_length
        self._before_adaptation = before_adaptation
        self._protocols = {
            by_gradient: protocol or benchmark.protocol_for(by_gradient=by_gradient)
            for by_gradient in (False, True)
        }
        self._tasks = {
            goals: [t for t in _even_tasks(source, goals, seed) if t.family in self.families]
            for goals in {protocol.goals for protocol in self._protocols.values()}
        }

    def n_episodes(self, agent: Agent | TrainedAgent) -> int:
        protocol = self._protocols[_bare(agent).adapts_by_gradient]
        each = protocol.unscored_episodes + protocol.episodes + self._plays_before(protocol)
        return len(self._tasks[protocol.goals]) * each

    def evaluate(
        self,
        agent: Agent | TrainedAgent,
        sampler: Sampler,
        *,
        listeners: Sequence[Listener] = (),
    ) -> Evaluation:
        """Score the agent on the benchmark as it is, with no training aid but its features."""
        agent, sampler = _bare(agent), sampler.plain
        protocol = self._protocols[agent.adapts_by_gradient]
        tasks = self._tasks[protocol.goals]
        explored = self._explored(tasks, protocol)

        def play(rounds: list[_Round], purpose: str) -> Outcomes:
            rng = generator(self._seed, purpose, self.split)
            widest = max(each.width for each in rounds)
            size = sampler.shards * max(_STEPS_A_SHARD // (widest * self._horizon), 1)
            waves = (range(len(tasks))[at : at + size] for at in range(0, len(tasks), size))
            return Outcomes.side_by_side(
                [
                    _play_wave(agent, sampler, tasks, explored, wave, rounds, rng, listeners)
                    for wave in waves
                ]
            )

        rounds, before = _rounds(protocol, agent), None
        if self._plays_before(protocol):  # on a stream of its own, so that it changes no score
            unadapted = rounds[-1]._replace(phase="before")
            before = play([unadapted], "before adaptation")
        circumstances = Circumstances(
            self._benchmark, self.split, self._seed, weights_checksum(agent.state_dict())
        )
        return Evaluation(protocol, play(rounds, "evaluation actions"), before, circumstances)

    def _explored(self, tasks: list[Task], protocol: EvaluationProtocol) -> list[Task]:
        """Where each task's adaptation episodes are played."""
        return tasks

    def _plays_before(self, protocol: EvaluationProtocol) -> bool:
        adapts = protocol.unscored_episodes > 0 and not protocol.whole_trial
        return self._before_adaptation and adapts


def missing_split(benchmark: Benchmark, split: str) -> InputError:
    if split == "test":
        return InputError(f"{benchmark.name} has no held-out tasks; use the split 'train'")
    several = len(benchmark.train.families) > 1
    hint = "; --validation-families sets some aside in training" if several else ""
    return InputError(f"{benchmark.name} has no validation tasks{hint}")


def _bare(agent: Agent | TrainedAgent) -> Agent:
    return agent._agent if isinstance(agent, TrainedAgent) else agent


def _play_wave(
    agent: Agent,
    sampler: Sampler,
    tasks: list[Task],
    explored: list[Task],
    trials: Sequence[int],
    rounds: list[_Round],
    rng: np.random.Generator,
    listeners: Sequence[Listener],
) -> Outcomes:
    own, episodes = [tasks[trial] for trial in trials], []
    shards, same_again = sampler.start(agent, own, rng), False
    repeatable = all(simulator_of(task).repeats_itself for task in own)
    trials = [trials[at] for share in distributed.own(sampler._shares(len(own))) for at in share]
    if not trials:  # the wave has fewer than there are ranks
        return Outcomes.of_all_ranks(None)
    for phase, width, adapting, sampled in rounds:
        played = iter([(explored if phase == "adaptation" else tasks)[trial] for trial in trials])
        shards = [dataclasses.replace(s, tasks=[next(played) for _ in s.tasks]) for s in shards]
        if not same_again:
            batch, after = sampler.collect(
                agent,
                shards,
                width=width,
                deterministic=not sampled,
                adapt=adapting,
                agent_infos=False,
                every_step=any(isinstance(each, EpisodeRecorder) for each in listeners),
            )
        # The remaining rounds are scored like this one, from the same memory.
        same_again = repeatable and not (adapting or sampled)
        # Each scored episode starts from the adapted memory, with fresh randomness.
        shards = [
            new if adapting else dataclasses.replace(old, rng=new.rng)
            for old, new in zip(shards, after, strict=True)
        ]
        episodes.append(Outcomes.of(batch, width))
        for listener in listeners:
            listener(batch, phase, np.repeat(trials, width))
    return Outcomes.of_all_ranks(Outcomes.in_sequence(episodes))


def _rounds(protocol: EvaluationProtocol, agent: Agent) -> list[_Round]:
    width = max(protocol.adaptation_episodes, 1) if agent.adapts_by_gradient else 1
    if width > _MOST_EPISODES_AT_ONCE:
        raise InputError(
            f"a gradient step's episodes are played side by side, so adaptation_episodes must be "
            f"at most {_MOST_EPISODES_AT_ONCE}; got {width}"
        )
    unscored = _Round("adaptation", width, adapting=True, sampled=True)
    sampled = protocol.whole_trial or protocol.sampled_actions
    scored = _Round("scored", 1, adapting=protocol.whole_trial, sampled=sampled)
    return [unscored] * (protocol.unscored_episodes // width) + [scored] * protocol.episodes


def _chosen(benchmark: Benchmark, split: str, names: Sequence[str] | None) -> tuple[str, ...]:
    own = getattr(benchmark, split).families
    if names is None:
        return own
    if isinstance(names, str) or not names:
        raise InputError(f"families must be a list of at least one name, got {names!r}")
    everywhere = {
        f: name for name, each in reversed(benchmark.splits.items()) for f in each.families
    }
    chosen = [require_choice("family", name, everywhere) for name in names]
    if strays := [family for family in chosen if family not in own]:
        other = everywhere[strays[0]]
        raise InputError(
            f"{strays[0]} is in {benchmark.name}'s {other} split; use the split '{other}'"
        )
    return tuple(family for family in own if family in chosen)


def _even_tasks(source: TaskSampler, goals: int, seed: int) -> list[Task]:
    tasks = source.evaluation_tasks(goals, seed)
    counts = Counter(task.family for task in tasks)
    if counts != dict.fromkeys(source.families, goals):
        raise InputError(
            f"evaluation needs {goals} tasks of each family, but "
            f"{type(source).__name__}.evaluation_tasks gave {dict(counts)}"
        )
    return tasks
