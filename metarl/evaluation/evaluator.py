"""Explore, adapt, then score."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from metarl.envs.task import Task
from metarl.errors import InputError, nearest, require_choice
from metarl.evaluation.blinding import Blinded
from metarl.evaluation.controls import further_goals, new_goals
from metarl.evaluation.result import Circumstances, Evaluation, NewGoals, weights_checksum
from metarl.evaluation.schedule import stages_of, steps_before
from metarl.evaluation.trained_agent import TrainedAgent
from metarl.evaluation.wave import Listener, Trials, Wave
from metarl.sampling.agent import Agent
from metarl.sampling.outcomes import Outcomes
from metarl.sampling.sampler import Sampler
from metarl.seeding import generator
from metarl.system.resources import require_room
from metarl.tasks.benchmark import Benchmark
from metarl.tasks.protocol import SPLITS, ControlSettings, EvaluationProtocol
from metarl.tasks.sampler import TaskSampler

# Trials run in waves, so that memory doesn't grow with the number of goals. A wave's size decides
# which random numbers a trial gets, so it must not depend on the machine.
_STEPS_A_SHARD = 12_500
_BYTES_A_SHARD = 1_000_000_000
_MOST_EPISODES_AT_ONCE = 1000
# An empty memory and an adapted one, a worker's own copy, and the one that a step makes.
_COPIES_OF_A_MEMORY = 5
_COPIES_OF_AN_EPISODE = 3


class MetaEvaluator:
    """Scores agents on a fixed set of tasks, the same number of episodes on each.

    It changes no weights, statistics or generators, so the same agent always gets the same score.
    `split` defaults to "test", or to "train" on a benchmark with no held-out tasks. `protocol`
    defaults to the benchmark's for the kind of agent. `families` keeps only those, with the goals
    that they have in the whole evaluation. `controls` adds `replay`, and scores each adapted agent
    on so many `new_goals`. Without `before_adaptation`, only the protocol's episodes are played.
    """

    def __init__(
        self,
        benchmark: Benchmark,
        *,
        split: str | None = None,
        protocol: EvaluationProtocol | None = None,
        seed: int = 0,
        families: Sequence[str] | None = None,
        before_adaptation: bool = True,
        controls: bool = True,
        replay: bool = True,
        new_goals: int = 1,
    ) -> None:
        ControlSettings(replay=replay, new_goals=new_goals)
        self.split = chosen_split(benchmark, split)
        self._benchmark = benchmark.plain
        self._source: TaskSampler = benchmark.splits[self.split]
        self.families = _chosen(benchmark, self.split, families)
        self._seed, self._horizon = seed, benchmark.spec.max_episode_length
        self._before_adaptation = before_adaptation
        self._replay = controls and replay
        self._new_goals = new_goals if controls else 0
        if protocol and protocol.goals == benchmark.protocol.goals:  # which is only the most
            goals = benchmark.protocol_for(by_gradient=False, split=self.split).goals
            protocol = dataclasses.replace(protocol, goals=goals)
        self._protocols = {
            by_gradient: protocol
            or benchmark.protocol_for(by_gradient=by_gradient, split=self.split)
            for by_gradient in (False, True)
        }
        self._tasks = {
            goals: [t for t in _even_tasks(self._source, goals, seed) if t.family in self.families]
            for goals in {protocol.goals for protocol in self._protocols.values()}
        }

    def n_episodes(self, agent: Agent | TrainedAgent) -> int:
        """How many episodes `evaluate` reports as progress. An agent it can't score is refused."""
        blinded = self._blinded(agent)
        trials, unadapted, _ = self._plan(blinded)
        self._trials_a_shard(blinded, trials, shards=1)
        return len(trials.tasks) * trials.episodes_each + len(unadapted)

    def evaluate(
        self,
        agent: Agent | TrainedAgent,
        sampler: Sampler,
        *,
        listeners: Sequence[Listener] = (),
        progress: Callable[[int], object] | None = None,
    ) -> Evaluation:
        """Score the agent on the benchmark as it is, with no training aid but its features.

        `listeners` hear of all but the controls' episodes. `progress` is told every count played.
        """
        blinded, sampler = self._blinded(agent), sampler.plain
        trials, unadapted, places = self._plan(blinded)
        protocol, count = trials.protocol, len(trials.tasks)

        def play(
            trials: Trials, purpose: str, phase: str, listeners: Sequence[Listener]
        ) -> tuple[dict[str, Outcomes], int]:
            rngs = [generator(self._seed, each, self.split) for each in (purpose, "controls")]
            size = sampler.shards * self._trials_a_shard(blinded, trials, sampler.shards)
            every = range(len(trials.tasks))
            waves = [
                Wave(blinded, sampler, trials, every[at : at + size], listeners, progress).play(
                    phase, *rngs
                )
                for at in every[::size]
            ]
            joined = {n: Outcomes.side_by_side([each[n] for each, _ in waves]) for n in waves[0][0]}
            return joined, sum(cut for _, cut in waves)

        def play_unadapted(tasks: list[Task], purpose: str, *listeners: Listener) -> Outcomes:
            once = dataclasses.replace(protocol, adaptation_episodes=0, episodes=1)
            return play(Trials(once, [], tasks, tasks), purpose, "before", listeners)[0]["protocol"]

        before = new_goal = None
        if unadapted:  # on a stream of its own, so that it changes no score
            before = play_unadapted(unadapted[:count], "before adaptation", *listeners)
        played, cut_short = play(trials, "evaluation actions", "scored", listeners)
        if before and places is not None:
            others = [play_unadapted(unadapted[count:], "new goals")] if unadapted[count:] else []
            new_goal = NewGoals(
                Outcomes.side_by_side([before, *others]), played["new goal"]
            ).paired(places)
        weights = weights_checksum(blinded.agent.state_dict())
        return Evaluation(
            protocol,
            played["protocol"],
            before,
            Circumstances(self._benchmark, self.split, self._seed, weights),
            replay=played.get("replay"),
            new_goal=new_goal,
            by_gradient=blinded.adapts_by_gradient,
            gradient_steps=steps_before(trials.stages) if blinded.adapts_by_gradient else (),
            after_step=played.get("after step"),
            cut_by_guessed_horizon=cut_short if self._benchmark.spec.has_default_horizon else 0,
            parameters={(task.family, str(task.id)): task.parameters for task in trials.tasks},
        )

    def _blinded(self, agent: Agent | TrainedAgent) -> Blinded:
        blinded = Blinded(
            agent._agent if isinstance(agent, TrainedAgent) else agent, self._benchmark
        )
        blinded.initial_state(self.families)  # refuses a family that a multi-task policy lacks
        return blinded

    def _plan(self, agent: Agent) -> tuple[Trials, list[Task], np.ndarray | None]:
        """The trials, the tasks for the unadapted agent, and the new goals' places among those."""
        protocol = self._protocols[agent.adapts_by_gradient]
        tasks = self._tasks[protocol.goals]
        stages = stages_of(protocol, agent)
        trials = Trials(protocol, stages, tasks, self._explored(tasks, protocol))
        if trials.width > _MOST_EPISODES_AT_ONCE:
            raise InputError(
                "a gradient step's episodes are played side by side, so adaptation_episodes must "
                f"be at most {_MOST_EPISODES_AT_ONCE}; got {trials.width}"
            )
        if not (self._before_adaptation and protocol.adapts_before_scoring):
            return trials, [], None
        trials = dataclasses.replace(
            trials, replay=self._replay, after_step=agent.adapts_by_gradient
        )
        # With one family, the goal is the task itself, and another would be another task.
        families = {
            family for split in self._benchmark.splits.values() for family in split.families
        }
        if not self._new_goals or len(families) == 1:
            return trials, tasks, None
        pool = tasks + self._second_goals(tasks) if protocol.goals == 1 else tasks
        places = np.array(new_goals(tasks, trials.explored, pool))
        if (places < 0).all():
            return trials, tasks, None
        goals = [pool[at] if at >= 0 else task for at, task in zip(places, tasks, strict=True)]
        rounds = self._further_goals(tasks, pool, protocol.goals)
        further = [task for each in rounds for task in each]
        places = np.r_[places, len(pool) + np.arange(len(further))].reshape(-1, len(tasks))
        return dataclasses.replace(trials, new_goals=[goals, *rounds]), pool + further, places

    def _further_goals(self, tasks: list[Task], pool: list[Task], goals: int) -> list[list[Task]]:
        """The rounds of new goals after each trial's first, none of which is in `pool`."""
        if not (rounds := self._new_goals - 1):
            return []
        needed = max(goals, 2) + goals * rounds
        used = {(task.family, task.id) for task in pool}
        try:
            drawn = self._source.evaluation_tasks(needed, self._seed)
            return further_goals(tasks, [t for t in drawn if (t.family, t.id) not in used], rounds)
        except InputError as error:
            raise InputError(
                f"{self._new_goals} new goals for each of {goals} take {needed} goals of every "
                "family, and the split hasn't so many; lower goals or new_goals"
            ) from error

    def _second_goals(self, tasks: list[Task]) -> list[Task]:
        """Another goal of each family, for an evaluation that has only one."""
        try:
            drawn = self._source.evaluation_tasks(2, self._seed)
        except InputError:  # a family has no second task
            return []
        first = {task.family: task.id for task in tasks}
        return list({t.family: t for t in drawn if first.get(t.family, t.id) != t.id}.values())

    def _explored(self, tasks: list[Task], protocol: EvaluationProtocol) -> list[Task]:
        """Where each task's adaptation episodes are played."""
        return tasks

    def _trials_a_shard(self, agent: Agent, trials: Trials, shards: int) -> int:
        """How many trials a shard plays at once. If even that doesn't fit, it is refused."""
        spec, memory = agent.spec, agent.initial_state(self.families[:1])
        step = spec.observation_size * np.dtype(spec.observation_dtype).itemsize
        actions = trials.width * -(-self._horizon // agent.action_repeat)
        held = {
            "memories": _COPIES_OF_A_MEMORY * sum(rows.nbytes for rows in memory.values()),
            "planning": trials.width * agent.planning_bytes,
        }
        by_steps = _STEPS_A_SHARD // (trials.width * self._horizon)
        count = max(min(by_steps, _BYTES_A_SHARD // max(sum(held.values()), 1)), 1)
        held["episodes"] = _COPIES_OF_AN_EPISODE * actions * (step + 4 * spec.action_size)
        at_once = min(count * shards, len(trials.tasks))
        require_room({name: at_once * size for name, size in held.items()})
        return count


def chosen_split(benchmark: Benchmark, split: str | None) -> str:
    """The split to score: "test" by default, or "train" if there are no held-out tasks."""
    default = "train" if benchmark.test is None else "test"
    split = require_choice("split", split or default, [*SPLITS, *benchmark.splits])
    if split not in benchmark.splits:
        raise missing_split(benchmark, split)
    return split


def missing_split(benchmark: Benchmark, split: str) -> InputError:
    if split not in SPLITS:
        return InputError(
            f"{benchmark.name} has no split {split!r}; did you mean "
            f"{nearest(split, benchmark.splits)!r}?"
        )
    if split == "test":
        return InputError(f"{benchmark.name} has no held-out tasks; use the split 'train'")
    several = len(benchmark.train.families) > 1
    hint = "; --validation-families sets some aside in training" if several else ""
    return InputError(f"{benchmark.name} has no validation tasks{hint}")


def _chosen(benchmark: Benchmark, split: str, names: Sequence[str] | None) -> tuple[str, ...]:
    own = benchmark.splits[split].families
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
    if counts not in (source.goal_counts(goals), dict.fromkeys(source.families, goals)):
        raise InputError(
            f"evaluation needs {goals} tasks of each family, but "
            f"{type(source).__name__}.evaluation_tasks gave {dict(counts)}"
        )
    return tasks
