"""The one rollout loop, which every algorithm, back end and evaluation runs, and its simulators."""

import copy
import dataclasses
import itertools
import uuid
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from metarl.envs.features import History
from metarl.envs.gym_slots import GymSimulator, simulator_of
from metarl.envs.spec import EnvSpec
from metarl.envs.task import Simulator, Slots, Step, Task, joined_steps
from metarl.errors import InputError
from metarl.sampling.agent import Agent, Memory
from metarl.sampling.batch import EpisodeBatch
from metarl.sampling.shard import Explore, RolloutRequest, Shard, Underway, time_limit
from metarl.system.resources import torch_threads

_STEP_FIELDS = ("observations", "actions", "rewards", "valid", "terminated", "truncated")


def roll_out(
    agent: Agent,
    memory: Memory,
    slots: Slots,
    tasks: Sequence[Task],
    request: RolloutRequest,
    rng: np.random.Generator,
    first_steps: np.ndarray,
    underway: Underway | None,
) -> tuple[EpisodeBatch, EpisodeBatch, Memory, History]:
    """Play what `request` asks for. Slots whose `first_steps` aren't 0 carry on from `underway`.

    Returns the batch as the agent saw it, the batch as it was asked for, the agent's memory, and
    the features' history.
    """
    keys = agent.spec.info_names
    features = agent.spec.features
    tape = Tape(keys)
    noise = None if request.deterministic else rng
    repeat = agent.action_repeat
    limit = request.episode_length
    fine_tape = Tape(keys) if request.every_step and (repeat > 1 or features) else None
    ages = slots.steps_under(first_steps, repeat)
    explored = np.zeros_like(first_steps)
    history = underway.history if underway else {}
    observations: Any = underway and underway.observations
    raw = observations  # as the environment gave them, once it has given any

    episodes_left = np.full(len(tasks), request.steps + 1 if request.steps else request.episodes)
    active = episodes_left > 0
    starting = first_steps == 0
    for _ in range(request.steps) if request.steps else itertools.count():
        if starting.any():
            raw, steps = _begin_episodes(slots, starting, request.explore, rng)
            explored += steps
            history = _where(starting, features.begin(raw), history)
            observations = features.of(raw, history)
            memory = agent.begin_episode(memory, starting, noise)
            ages = ages * ~starting
        actions, extras, updated = agent.act(memory, observations, noise)
        if repeat == 1 and not fine_tape:
            step, taken = slots.step(actions, active, rng), active
        else:
            counts = active * (np.clip(limit - ages, 1, repeat) if limit else repeat)
            if fine_tape:
                held = list(slots.repeat(actions, counts, rng))
                step, taken = fine_tape.record_held(raw, actions, held)
            else:
                step, taken = slots.hold(actions, counts, rng)
            tape.record("env_infos", steps=taken)
        terminated, truncated = step.terminated & active, step.truncated & active
        if limit:
            ages = ages + taken
            truncated |= (ages >= limit) & active & ~terminated
        done = terminated | truncated
        memory = _where(
            active, agent.observe(updated, observations, actions, step.rewards, done), memory
        )

        tape.record_step(
            observations, actions, step.rewards * active, active, terminated, truncated
        )
        tape.record_infos(step)
        if request.agent_infos:
            tape.record("agent_infos", **extras)
        raw = step.observations
        history = features.extend(history, raw, step.rewards, taken)
        observations = features.of(raw, history)
        tape.record_endings(done, observations)
        episodes_left -= done
        active = episodes_left > 0
        if not active.any():
            break
        starting = done & active
    families, task_ids = [task.family for task in tasks], [task.id for task in tasks]
    batch = tape.to_batch(families, task_ids, first_steps, observations)
    firsts = batch.observations[:, 0]
    if underway:
        firsts = np.where(first_steps[:, None] > 0, underway.first_observations, firsts)
    batch = dataclasses.replace(batch, first_observations=firsts, explored_steps=explored)
    fine = fine_tape and fine_tape.to_batch(families, task_ids, first_steps, raw)
    return batch, fine or batch, memory, history


def _begin_episodes(
    slots: Slots, starting: np.ndarray, explore: Sequence[Explore], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Reset and explore. Returns every slot's observation, and the steps that it took."""
    observations = slots.reset(starting, rng)
    explored = np.zeros(len(starting), int)
    for choose in explore:
        actions, counts = choose(len(starting), rng)
        counts = np.asarray(counts) * starting * slots.allows(np.asarray(actions))
        if counts.any():
            step, taken = slots.hold(np.asarray(actions), counts, rng)
            explored += taken
            # An episode that ended before the agent's turn begins again, without exploring.
            observations = slots.reset((step.terminated | step.truncated) & (counts > 0), rng)
    return observations, explored


def _where(active: np.ndarray, updated: Memory, previous: Memory) -> Memory:
    """The `updated` rows of the active slots, and the `previous` rows of the rest."""
    if updated is previous or active.all():
        return updated
    return {
        key: new if new is previous[key] else np.where(active, new.T, previous[key].T).T
        for key, new in updated.items()
    }


class Tape:
    """Records steps as they are played, and joins them into a batch."""

    def __init__(self, info_keys: Sequence[str] = ()) -> None:
        self._info_keys = info_keys
        self._groups: dict[str, dict[str, list[np.ndarray]]] = defaultdict(
            lambda: defaultdict(list)
        )
        self._ended_slots: list[np.ndarray] = []
        self._final_observations: list[np.ndarray] = []

    def record(self, group: str, /, **arrays: np.ndarray) -> None:
        for name, array in arrays.items():
            self._groups[group][name].append(array)

    def record_step(self, *arrays: np.ndarray) -> None:
        steps = self._groups["steps"]
        for name, array in zip(_STEP_FIELDS, arrays, strict=True):
            steps[name].append(array)

    def record_infos(self, step: Step) -> None:
        self.record("env_infos", success=step.successes, goal=step.goals)
        if self._info_keys and step.infos is not None:
            self.record("env_infos", **dict(zip(self._info_keys, step.infos.T, strict=True)))

    def record_endings(self, done: np.ndarray, observations: np.ndarray) -> None:
        if done.any():
            self._ended_slots.append(done.nonzero()[0])
            self._final_observations.append(observations[done])

    def record_held(
        self, observations: np.ndarray, actions: np.ndarray, steps: list[tuple[Step, np.ndarray]]
    ) -> tuple[Step, np.ndarray]:
        """Record each simulated step of one repeated action, and return them joined."""
        for step, active in steps:
            ends = step.terminated & active, step.truncated & active
            self.record_step(observations, actions, step.rewards * active, active, *ends)
            self.record_infos(step)
            self.record_endings(ends[0] | ends[1], step.observations)
            observations = step.observations
        return joined_steps(steps)

    def to_batch(
        self,
        families: list[str],
        task_ids: list[str],
        first_steps: np.ndarray,
        last_observations: np.ndarray,
    ) -> EpisodeBatch:
        final_observations = last_observations[:0]
        if self._ended_slots:
            by_slot = np.concatenate(self._ended_slots).argsort(kind="stable")
            final_observations = np.concatenate(self._final_observations)[by_slot]
        return EpisodeBatch(
            families=np.array(families),
            task_ids=np.array(task_ids),
            first_steps=first_steps,
            last_observations=last_observations,
            final_observations=final_observations,
            agent_infos=self._stacked("agent_infos"),
            env_infos=self._stacked("env_infos"),
            **self._stacked("steps"),
        )

    def _stacked(self, group: str) -> dict[str, np.ndarray]:
        return {name: np.stack(steps, axis=1) for name, steps in self._groups[group].items()}


@dataclass
class _Opened:
    simulator: Simulator
    spec: EnvSpec
    slots: Slots
    stamp: uuid.UUID | None = None  # of the episodes that the slots stand in


class ShardRunner:
    """Plays shards in one process.

    Whole episodes share one simulator. A shard that stops mid-episode keeps one of its own.
    """

    def __init__(self) -> None:
        self._opened: dict[int | None, _Opened] = {}

    def collect(
        self, agent: Agent, shard: Shard, request: RolloutRequest
    ) -> tuple[EpisodeBatch, Shard]:
        """Play one shard. The result depends on the arguments alone, and leaves them unchanged."""
        with time_limit(shard, request.timeout):
            return self._collect(agent, shard, request)

    def _collect(
        self, agent: Agent, shard: Shard, request: RolloutRequest
    ) -> tuple[EpisodeBatch, Shard]:
        tasks = [task for task in shard.tasks for _ in range(request.width)]
        opened = self._open(shard.index if request.steps else None, tasks, agent.spec.environment)
        first_steps = self._arrange(opened, tasks, shard.underway)
        opened.slots.coarsen(request.substeps)
        rng = copy.deepcopy(shard.rng)
        # PyTorch's results change with its thread count.
        with torch_threads(1):
            with torch.inference_mode():
                batch, asked_for, memory, history = roll_out(
                    agent,
                    copy.deepcopy(shard.memory),  # a core may write into its cache
                    opened.slots,
                    tasks,
                    request,
                    rng,
                    first_steps,
                    shard.underway,
                )
            if request.adapt:
                memory = agent.adapt(memory, batch)
        underway = None
        if request.steps:
            steps = (batch.episode_steps[:, -1] + 1) * ~batch.done[:, -1]
            underway = Underway(
                opened.slots.save(), batch.last_observations, _latest_starts(batch), history, steps
            )
            opened.stamp = underway.stamp
        return asked_for, dataclasses.replace(shard, memory=memory, rng=rng, underway=underway)

    def close(self) -> None:
        while self._opened:
            self._opened.popitem()[1].slots.close()

    def _open(self, owner: int | None, tasks: Sequence[Task], spec: EnvSpec) -> _Opened:
        simulator, *others = set(map(simulator_of, tasks))
        if others:
            raise InputError("tasks of different kinds of benchmark can't be sampled together")
        if spec.info_keys and simulator != GymSimulator():
            raise InputError(f"{tasks[0].family} is built in, and has no info for info_keys")
        opened = self._opened.get(owner)
        if opened is None or (opened.simulator, opened.spec) != (simulator, spec):
            if opened:
                self._opened.pop(owner).slots.close()
            opened = self._opened[owner] = _Opened(simulator, spec, simulator.open(spec))
        return opened

    @staticmethod
    def _arrange(opened: _Opened, tasks: Sequence[Task], underway: Underway | None) -> np.ndarray:
        """Put the slots where the shard left them, and return how far into its episode each is."""
        stamp, opened.stamp = opened.stamp, None  # a failure from here on leaves them anywhere
        if underway and underway.stamp == stamp:
            return underway.steps
        opened.slots.set_tasks(tasks)
        if underway is None:
            return np.zeros(len(tasks), int)
        return underway.steps * opened.slots.restore(underway.slots)


def _latest_starts(batch: EpisodeBatch) -> np.ndarray:
    """The first observation of each slot's last episode."""
    starts = batch.episode_starts
    firsts = batch.first_observations.copy()
    slots = np.flatnonzero(starts.any(axis=1))
    firsts[slots] = batch.observations[slots, -1 - starts[slots, ::-1].argmax(axis=1)]
    return firsts
