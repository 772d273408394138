"""A trained agent at work on one task at a time."""

import contextlib
import copy
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from metarl.envs.features import History
from metarl.envs.gym_slots import GymSlots, simulator_of
from metarl.envs.masks import forbidden
from metarl.envs.members import members_of, outcome
from metarl.envs.task import Slots, Task
from metarl.errors import InputError, require_choice
from metarl.evaluation.blinding import hides_tasks
from metarl.evaluation.schedule import schedule_of
from metarl.sampling.agent import Agent, Memory
from metarl.sampling.batch import EpisodeBatch
from metarl.sampling.rollout import Tape
from metarl.seeding import generator
from metarl.system.resources import torch_threads
from metarl.tasks.benchmark import Benchmark
from metarl.tasks.protocol import EvaluationProtocol

_ONE = np.ones(1, bool)


@dataclass(frozen=True)
class Episode:
    observations: np.ndarray  # flattened; one more than there are steps
    actions: np.ndarray  # as the environment got them
    rewards: np.ndarray
    success: bool | None  # None where the environment reports none
    memories: Memory | None = None  # if asked for: [step, ...], as each action left it

    @property
    def total_return(self) -> float:
        return float(self.rewards.sum())


@dataclass
class _Underway:
    memory: Memory
    exploring: bool
    last: tuple[np.ndarray, np.ndarray] | None = None  # an observation and the action taken on it
    earned: list[float] = field(default_factory=list)  # by that action, at each step so far
    awaits_step: bool = False
    history: History | None = None  # the features', once there has been an observation
    last_earned: list[float] = field(default_factory=list)  # by the last action that is over
    tape: Tape = field(default_factory=Tape)


class TrainedAgent:
    """A trained agent that works on one task at a time.

    Its weights never change, and what it finds out about a task lasts until the next `reset`.
    As under the evaluation protocol, exploring episodes sample their actions and teach it, and
    the others act deterministically and leave no trace.
    """

    def __init__(self, agent: Agent, benchmark: Benchmark, seed: int = 0) -> None:
        self.benchmark, self._agent, self._rng = benchmark, agent, generator(seed, "trained agent")
        self._seed = seed
        self._adapted: Memory | None = None
        self._family: str | None = None
        self._episode: _Underway | None = None
        self._unlearned: list[EpisodeBatch] = []  # waiting for a gradient step
        self._steps_taken = 0  # since the last `finish_exploring`

    @property
    def protocol(self) -> EvaluationProtocol:
        return self.benchmark.protocol_for(by_gradient=self._agent.adapts_by_gradient)

    @property
    def memory(self) -> Memory:
        """A copy of what it holds now, such as a GRU's "state". Empty before the first task."""
        memory = self._episode.memory if self._episode else self._adapted or {}
        return {name: rows[0].copy() for name, rows in memory.items()}

    def task(self, family: str | None = None, goal: int = 0) -> Task:
        """One of the benchmark's evaluation tasks, held out if the family has such."""
        benchmark = self.benchmark
        splits = [split for split in (benchmark.test, *benchmark.splits.values()) if split]
        known = [name for split in splits for name in split.families]
        family = require_choice("family", family or known[0], known)
        source = next(split for split in splits if family in split.families)
        split = next(name for name, each in benchmark.splits.items() if each is source)
        protocol = benchmark.protocol_for(by_gradient=self._agent.adapts_by_gradient, split=split)
        tasks = source.evaluation_tasks(protocol.goals, self._seed)
        tasks = [task for task in tasks if task.family == family]
        if not 0 <= goal < len(tasks):
            raise InputError(f"goal must be from 0 to {len(tasks) - 1}, got {goal}")
        return tasks[goal]

    def adapt(
        self, task: Any, episodes: int | None = None, *, record_memory: bool = False
    ) -> list[Episode]:
        """Forget the last task, and explore this one: a `Task`, or a Gymnasium environment.

        By default, for as many episodes as the protocol has.
        """
        usual = self.protocol.unscored_episodes
        if self.protocol.whole_trial:
            usual = self.protocol.episodes - 1
        count = EvaluationProtocol(
            adaptation_episodes=usual if episodes is None else episodes
        ).adaptation_episodes
        self.reset(task.family if isinstance(task, Task) else self._family)
        with self._slots(task) as slots:
            played = [self._play(slots, True, record_memory) for _ in range(count)]
        self.finish_exploring()
        return played

    def play(self, task: Any, *, record_memory: bool = False) -> Episode:
        """Play one episode with deterministic actions, from what it has found out so far."""
        if isinstance(task, Task) and (self._adapted is None or self._agent.told_family):
            self.reset(task.family)
        with self._slots(task) as slots:
            return self._play(slots, False, record_memory)

    def copy(self) -> "TrainedAgent":
        """An agent with the same weights, nothing in memory, and randomness of its own."""
        twin = TrainedAgent(self._agent, self.benchmark, self._seed)
        [twin._rng] = self._rng.spawn(1)
        return twin

    # For a loop of your own:

    def reset(self, family: str | None = None) -> None:
        """Forget the task. Only a multi-task policy needs to be told the next one's family."""
        if family is None and self._agent.told_family:
            raise InputError("this policy is told its family: call reset(family) first")
        told = "" if hides_tasks(self.benchmark, self._agent) else family or ""
        self._adapted, self._family = self._agent.initial_state([told]), family
        self._episode, self._unlearned, self._steps_taken = None, [], 0

    def begin_episode(self, *, explore: bool = False) -> None:
        """Start an episode, and drop any that was under way."""
        if self._adapted is None:
            self.reset()
        assert self._adapted is not None
        noise = self._rng if explore else None
        memory = copy.deepcopy(self._adapted)  # a core may write into its cache
        self._episode = _Underway(self._agent.begin_episode(memory, _ONE, noise), explore)

    def act(self, observation: Any) -> Any:
        """The action for the environment's `step`. Follow it with `observe`."""
        spec = self._agent.spec.environment
        return spec.action_layout.one_of(spec.playable(self._act(spec.flatten(observation))), 0)

    def observe(self, observation: Any, reward: float, terminated: bool, truncated: bool) -> None:
        """Take in what the environment's `step` gave. An exploring episode teaches at its end."""
        spec = self._agent.spec
        result = outcome(members_of(spec.action_space), reward, terminated, truncated)
        self._observe(spec.flatten(observation), *result)

    def finish_exploring(self) -> None:
        """Take the gradient step on the episodes explored so far. Only MAML waits for this."""
        self._learn()
        self._steps_taken = 0

    def _take_in(self, episode: EpisodeBatch) -> None:
        schedule = schedule_of(self._agent)
        if schedule and self._steps_taken == schedule.steps:
            return
        self._unlearned.append(episode)
        is_due = schedule and len(self._unlearned) == schedule.episodes
        if is_due or not self._agent.adapts_by_gradient:
            self._learn()

    def _learn(self) -> None:
        if self._unlearned and self._adapted is not None:
            batch, self._unlearned = EpisodeBatch.concatenate(self._unlearned), []
            with torch_threads(1):
                self._adapted = self._agent.adapt(self._adapted, batch)
            self._steps_taken += 1

    def _act(self, observation: np.ndarray) -> np.ndarray:
        if self._episode is None:
            self.begin_episode()
        episode = self._episode
        assert episode is not None
        episode.awaits_step = True
        if episode.last is not None and episode.earned:  # it is still holding that action
            return episode.last[1]
        seen = self._with_features(episode, observation)
        with torch_threads(1), torch.inference_mode():
            noise = self._rng if episode.exploring else None
            actions, _, episode.memory = self._agent.act(episode.memory, seen, noise)
        episode.last = seen, actions
        return actions

    def _with_features(self, episode: _Underway, observation: np.ndarray) -> np.ndarray:
        """The observation that the last action led to, with features, as a batch of one."""
        features, raw, earned = self._agent.spec.features, observation[None], episode.last_earned
        if episode.history is None:
            episode.history = features.begin(raw)
        elif earned:
            step = np.array([sum(earned)]), np.array([len(earned)])
            episode.history = features.extend(episode.history, raw, *step)
        episode.last_earned = []
        return features.of(raw, episode.history)

    def _observe(self, seen: np.ndarray, reward: float, terminated: bool, truncated: bool) -> None:
        episode = self._episode
        if episode is None or episode.last is None or not episode.awaits_step:
            raise InputError("observe must follow act")
        episode.awaits_step, episode.earned = False, [*episode.earned, float(reward)]
        observations, actions = episode.last
        spec = self._agent.spec.environment
        holds = len(episode.earned) < self._agent.action_repeat and not (terminated or truncated)
        if holds and not (spec.action_mask and forbidden(spec, seen[None], actions)[0]):
            return
        episode.last_earned, episode.earned = episode.earned, []
        rewards = np.array([sum(episode.last_earned)], float)
        ends = np.array([[terminated], [truncated]], bool)
        done = ends[0] | ends[1]
        episode.memory = self._agent.observe(episode.memory, observations, actions, rewards, done)
        if episode.exploring:
            episode.tape.record_step(observations, actions, rewards, _ONE, *ends)
        if not done[0]:
            return
        self._episode = None
        if episode.exploring:
            self._adapted = episode.memory
            final = self._with_features(episode, seen)
            episode.tape.record_endings(done, final)
            self._take_in(episode.tape.to_batch([""], [""], np.zeros(1, int), final))

    def _play(self, slots: Slots, explore: bool, record_memory: bool) -> Episode:
        self.begin_episode(explore=explore)
        observations, actions, rewards, flags = [slots.reset(_ONE, self._rng)[0]], [], [], []
        memories: list[Memory] = []
        while self._episode:
            action = self._act(observations[-1])
            memories += [self.memory] if record_memory else []
            step = slots.step(action, _ONE, self._rng)
            self._observe(
                step.observations[0], step.rewards[0], step.terminated[0], step.truncated[0]
            )
            observations.append(step.observations[0])
            actions.append(action)
            rewards.append(step.rewards[0])
            flags.append(float(step.successes[0]))
        success = None if np.isnan(flags).all() else bool(np.nanmax(flags) > 0)
        stacked = {k: np.stack([m[k] for m in memories]) for k in memories[0]} if memories else None
        played = self._agent.spec.playable(np.concatenate(actions))
        return Episode(np.array(observations), played, np.array(rewards), success, stacked)

    @contextlib.contextmanager
    def _slots(self, task: Any) -> Iterator[Slots]:
        spec = self._agent.spec.environment
        if isinstance(task, Task):
            with contextlib.closing(simulator_of(task).open(spec)) as slots:
                slots.set_tasks([task])
                yield slots
        else:
            borrowed = GymSlots(replace(spec, goal_size=0))  # only critics want one
            borrowed.borrow(Task(family="your", id="environment", make_env=lambda: task))
            yield borrowed
