"""Running shards on simulators that stay open from one to the next."""

import copy
import dataclasses
import uuid
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from metarl.envs.gym_slots import GymSimulator, simulator_of
from metarl.envs.spec import EnvSpec
from metarl.envs.task import Simulator, Slots, Task
from metarl.errors import InputError
from metarl.sampling.agent import Agent
from metarl.sampling.batch import EpisodeBatch
from metarl.sampling.rollout import roll_out
from metarl.sampling.shard import RolloutRequest, Shard, Underway, time_limit
from metarl.system.resources import torch_threads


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
