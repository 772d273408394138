"""Scoring an agent after it has read each task's stored trial, in place of exploring."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from metarl.envs.task import Task
from metarl.errors import InputError
from metarl.offline.dataset import Dataset, Steps
from metarl.sampling.agent import Agent, Memory
from metarl.sampling.batch import EpisodeBatch
from metarl.sampling.sampler import Sampler
from metarl.sampling.shard import Shard
from metarl.system.resources import torch_threads


class InformingSampler:
    """A sampler whose trials begin with the memory of their task's first trial in a data set."""

    def __init__(self, sampler: Sampler, dataset: Dataset) -> None:
        self._sampler = sampler
        self._dataset = dataset
        self._places = {task: place for place, task in enumerate(dataset.tasks)}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._sampler, name)

    @property
    def plain(self) -> "InformingSampler":
        return self

    def start(self, agent: Agent, tasks: Sequence[Task], rng: np.random.Generator) -> list[Shard]:
        if agent.adapts_by_gradient or agent.action_repeat > 1 or agent.spec.features.reads_rewards:
            raise InputError(
                "a policy that adapts by gradient, repeats its actions or has features of rewards "
                "can't read another's episodes"
            )
        shards = self._sampler.start(agent, tasks, rng)
        with torch_threads(1), torch.inference_mode():
            return [dataclasses.replace(s, memory=self._informed(agent, s)) for s in shards]

    def _informed(self, agent: Agent, shard: Shard) -> Memory:
        memory = shard.memory
        # Where trials differ in their count of episodes, all are cut to the fewest.
        for episodes in zip(*map(self._episodes, shard.tasks), strict=False):
            memory = _after(agent, memory, episodes)
        return memory

    def _episodes(self, task: Task) -> list[Steps]:
        place = self._places.get((task.family, str(task.id)), self._places.get(("", str(task.id))))
        if place is None:
            raise InputError(
                f"{self._dataset.name} has no trial of {task}; collect it with this evaluation's "
                "--split and --seed"
            )
        trial = self._dataset.first_trial(place)
        cuts = np.flatnonzero(trial.done[:-1]) + 1
        return list(map(Steps._make, zip(*(np.split(x, cuts) for x in trial), strict=True)))


def _after(agent: Agent, memory: Memory, episodes: Sequence[Steps]) -> Memory:
    """The memory of trials that have each played one of these episodes."""
    count, length = len(episodes), max(len(episode.valid) for episode in episodes)
    steps = Steps(*(np.zeros((count, length, *x.shape[1:]), x.dtype) for x in episodes[0]))
    for trial, episode in enumerate(episodes):
        for padded, own in zip(steps, episode, strict=True):
            padded[trial, : len(own)] = own
    seen = agent.spec.features.at_start(steps.observations)
    finals = agent.spec.features.at_start(steps.next_observations[steps.done])
    memory = agent.begin_episode(memory, np.ones(count, bool), None)
    for time, active in enumerate(steps.valid.T):
        step = (field[:, time] for field in (seen, steps.actions, steps.rewards, steps.done))
        after = agent.observe(agent.act(memory, seen[:, time], None)[2], *step)
        memory = {
            name: new if new is memory[name] else np.where(active, new.T, memory[name].T).T
            for name, new in after.items()
        }
    batch = EpisodeBatch(
        families=np.full(count, ""),
        task_ids=np.full(count, ""),
        first_steps=np.zeros(count, int),
        last_observations=finals,
        observations=seen,
        actions=steps.actions,
        rewards=steps.rewards,
        valid=steps.valid,
        terminated=steps.terminated,
        truncated=steps.done & ~steps.terminated,
        final_observations=finals,
        agent_infos={},
        env_infos={},
    )
    return agent.adapt(memory, batch)
