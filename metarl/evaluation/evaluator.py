"""Explore, adapt, then score."""

import dataclasses
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from metarl.envs.task import Task
from metarl.errors import InputError, require_choice
from metarl.evaluation.outcomes import Outcomes, Score
from metarl.sampling.agent import Agent
from metarl.sampling.sampler import Sampler
from metarl.seeding import generator
from metarl.tasks.benchmark import Benchmark
from metarl.tasks.protocol import EvaluationProtocol
from metarl.tasks.sampler import TaskSampler

# Trials run in waves, so that memory doesn't grow with the number of goals.
_STEPS_A_SHARD = 12_500
_MOST_EPISODES_AT_ONCE = 1000


@dataclass(frozen=True)
class Evaluation:
    protocol: EvaluationProtocol
    outcomes: Outcomes  # each trial's adaptation episodes, then its scored ones

    @property
    def scored(self) -> Outcomes:
        return self.outcomes.episodes(self.protocol.unscored_episodes)

    def to_dict(self) -> dict[str, Any]:
        """The result as `metarl evaluate --json` prints it."""
        protocol = self.protocol
        adapting = protocol.unscored_episodes + protocol.episodes * protocol.whole_trial
        return {
            **_figures(self.scored.average(protocol.whole_trial)),
            "per_task": {
                family: {**_figures(score), "episodes": score.episodes}
                for family, score in self.scored.by_family(protocol.whole_trial).items()
            },
            "adaptation_curve": [
                _figures(self.outcomes.episodes(index, index + 1).average(whole_trial=False))
                for index in range(adapting)
            ],
            "protocol": dataclasses.asdict(protocol),
        }


def _figures(score: Score) -> dict[str, Any]:
    return {"success_rate": score.success_rate, "average_return": score.average_return}


class MetaEvaluator:
    """Scores agents on a fixed set of tasks, the same number of episodes on each.

    It changes no weights, statistics or generators, so the same agent always gets the same score.
    `split` defaults to "test", or to "train" on a benchmark with no held-out tasks. `protocol`
    defaults to the benchmark's for the kind of agent.
    """

    def __init__(
        self,
        benchmark: Benchmark,
        *,
        split: str | None = None,
        protocol: EvaluationProtocol | None = None,
        seed: int = 0,
    ) -> None:
        default_split = "train" if benchmark.test is None else "test"
        self.split = require_choice("split", split or default_split, ("test", "train"))
        source = getattr(benchmark, self.split)
        if source is None:
            raise InputError(f"{benchmark.name} has no held-out tasks; use the split 'train'")
        self._seed, self._horizon = seed, benchmark.spec.max_episode_length
        self._protocols = {
            by_gradient: protocol or benchmark.protocol_for(by_gradient=by_gradient)
            for by_gradient in (False, True)
        }
        goal_counts = {protocol.goals for protocol in self._protocols.values()}
        self._tasks = {goals: _even_tasks(source, goals, seed) for goals in goal_counts}

    def n_episodes(self, agent: Agent) -> int:
        protocol = self._protocols[agent.adapts_by_gradient]
        return len(self._tasks[protocol.goals]) * (protocol.unscored_episodes + protocol.episodes)

    def evaluate(
        self,
        agent: Agent,
        sampler: Sampler,
        *,
        on_episodes: Callable[[int], object] = lambda count: None,
    ) -> Evaluation:
        """`on_episodes` is told each time some of the `n_episodes` finish."""
        protocol = self._protocols[agent.adapts_by_gradient]
        tasks, rounds = self._tasks[protocol.goals], _rounds(protocol, agent)
        rng = generator(self._seed, "evaluation actions", self.split)
        widest = max(width for width, _ in rounds)
        wave = sampler.shards * max(_STEPS_A_SHARD // (widest * self._horizon), 1)
        waves = []
        for first in range(0, len(tasks), wave):
            shards, episodes = sampler.start(agent, tasks[first : first + wave], rng), []
            for width, adapting in rounds:
                batch, after = sampler.collect(
                    agent,
                    shards,
                    width=width,
                    deterministic=not adapting,
                    adapt=adapting,
                    agent_infos=False,
                )
                # Each scored episode starts from the adapted memory, with fresh randomness.
                shards = [
                    new if adapting else dataclasses.replace(old, rng=new.rng)
                    for old, new in zip(shards, after, strict=True)
                ]
                episodes.append(Outcomes.of(batch, width))
                on_episodes(len(batch.families))
            waves.append(Outcomes.in_sequence(episodes))
        return Evaluation(protocol, Outcomes.side_by_side(waves))


def _rounds(protocol: EvaluationProtocol, agent: Agent) -> list[tuple[int, bool]]:
    """For each collection: the episodes that a trial plays at once, and whether it adapts."""
    width = max(protocol.adaptation_episodes, 1) if agent.adapts_by_gradient else 1
    if width > _MOST_EPISODES_AT_ONCE:
        raise InputError(
            f"a gradient step's episodes are played side by side, so adaptation_episodes must be "
            f"at most {_MOST_EPISODES_AT_ONCE}; got {width}"
        )
    unscored = [(width, True)] * (protocol.unscored_episodes // width)
    return unscored + [(1, protocol.whole_trial)] * protocol.episodes


def _even_tasks(source: TaskSampler, goals: int, seed: int) -> list[Task]:
    tasks = source.evaluation_tasks(goals, seed)
    counts = Counter(task.family for task in tasks)
    if counts != dict.fromkeys(source.families, goals):
        raise InputError(
            f"evaluation needs {goals} tasks of each family, but "
            f"{type(source).__name__}.evaluation_tasks gave {dict(counts)}"
        )
    return tasks
