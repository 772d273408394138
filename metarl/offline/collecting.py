"""Playing the trials of a data set, a wave at a time, so that memory doesn't grow with it."""

import copy
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from metarl.aids.exploration import Disguise
from metarl.envs.task import Task
from metarl.errors import InputError
from metarl.evaluation.blinding import Blinded
from metarl.evaluation.evaluator import chosen_split
from metarl.evaluation.schedule import stages_of
from metarl.offline.behaviour import LABELS, Expert, Noisy
from metarl.offline.config import CollectConfig
from metarl.offline.writer import Trial
from metarl.sampling.agent import Agent
from metarl.sampling.batch import EpisodeBatch
from metarl.sampling.sampler import Sampler
from metarl.sampling.shard import Shard
from metarl.seeding import generator
from metarl.system.resources import require_room
from metarl.tasks.benchmark import Benchmark
from metarl.tasks.sampler import draw_tasks

_USUAL_TRIALS = 1000
_TASKS_AT_ONCE = 250
_BYTES_A_WAVE = 20_000_000
_COPIES_OF_A_TRIAL = 4


class Collection:
    """The trials of a data set. Each passes through the `agents` in order, under falling noise.

    `history` says that they are a run's snapshots, which sample their actions as in training.
    """

    def __init__(
        self,
        benchmark: Benchmark,
        agents: Sequence[Agent],
        config: CollectConfig,
        *,
        seed: int,
        history: bool = False,
    ) -> None:
        self._benchmark = benchmark
        self._seed = seed
        split = chosen_split(benchmark, config.split)
        protocol = benchmark.protocol_for(by_gradient=agents[0].adapts_by_gradient, split=split)
        self._held_out = []
        self._disguise = Disguise(benchmark, config.disguise) if config.disguise else None
        if split != "train":
            if self._disguise:
                raise InputError(f"--disguise is for training tasks, and not for the split {split}")
            self._held_out = benchmark.splits[split].evaluation_tasks(protocol.goals, seed)
        unscored = protocol.episodes - 1 if protocol.whole_trial else protocol.adaptation_episodes
        trial = benchmark.protocol.unscored_episodes + benchmark.protocol.episodes
        episodes = config.episodes_per_trial or (len(agents) if history else trial)
        defaults: dict[str, Any] = {
            "trials": len(self._held_out) or _USUAL_TRIALS,
            "episodes_per_trial": episodes,
            "noise": float(not history),
            "noise_episodes": episodes - 1,
            "adaptation_episodes": unscored if agents[0].adapts else 0,
        }
        unset = {name: defaults[name] for name in defaults if getattr(config, name) is None}
        self.config = dataclasses.replace(config, **unset, split=split)
        self.settings = settings = vars(self.config)
        adapting = dataclasses.replace(
            protocol, adaptation_episodes=settings["adaptation_episodes"]
        )
        self._stages = stages_of(adapting, agents[0]) if agents[0].adapts else []
        falling = settings["noise_episodes"]
        shares = np.minimum(np.arange(episodes) / falling, 1) if falling else np.ones(episodes)
        self._chances = settings["noise"] + shares * (config.final_noise - settings["noise"])
        turns = np.linspace(0, len(agents) - 1, episodes).round().astype(int)
        self._turns = [agents[turn] for turn in turns]
        self._history = history
        self.has_labels = not isinstance(agents[0], Expert) or agents[0].rule is not None
        if agents[0].action_repeat > 1 and benchmark.spec.action_mask:
            raise InputError("a policy that repeats actions under a mask can't be collected from")

    def waves(self, sampler: Sampler) -> Iterator[list[Trial]]:
        rng = generator(self._seed, "collect", self.config.split)
        size = self._trials_a_wave(sampler.shards)
        tasks = itertools.islice(self._tasks(min(size, _TASKS_AT_ONCE)), self.config.trials)
        while wave := list(itertools.islice(tasks, size)):
            seen = self._disguise.tasks(wave, rng) if self._disguise else wave
            yield self._play(sampler, seen, rng)

    def _tasks(self, at_once: int) -> Iterator[Task]:
        """The held-out tasks or the training ones, round after round."""
        source = copy.deepcopy(self._benchmark.train)
        source.rng = generator(self._seed, "collected tasks")
        count = min(source.n_tasks or at_once, self.settings["trials"])
        while True:
            yield from self._held_out or draw_tasks(source, count)

    def _trials_a_wave(self, shards: int) -> int:
        agent = self._turns[0]
        spec = agent.spec
        step = 4 * (spec.observation_size + 2 * spec.action_size + spec.goal_size + 4)
        episodes = max([len(self._turns), *(stage.episodes for stage in self._stages)])
        memory = agent.initial_state(self._benchmark.train.families[:1])
        trial = episodes * spec.max_episode_length * step + sum(x.nbytes for x in memory.values())
        require_room({"a trial": _COPIES_OF_A_TRIAL * trial})
        slots = shards * self._benchmark._simulator().slots_a_shard
        return max(min(_BYTES_A_WAVE // trial, slots), 1)

    def _play(self, sampler: Sampler, tasks: list[Task], rng: np.random.Generator) -> list[Trial]:
        """Every episode starts from the adapted memory, so noise doesn't mislead the next."""
        batches, labels = [], []
        shards: list[Shard] = []
        pairs = zip(self._turns, self._chances, strict=True)
        for agent, turns in itertools.groupby(pairs, key=lambda pair: pair[0]):
            blinded, adapted = self._adapted(sampler, agent, tasks, rng)
            noisy = Noisy(blinded, sampled=self._history, stickiness=self.config.stickiness)
            for _, chance in turns:
                shards = [
                    dataclasses.replace(
                        last, memory=noisy.ready(own.memory, last.memory, chance, len(own.tasks))
                    )
                    for own, last in zip(adapted, shards or adapted, strict=True)
                ]
                batch, shards = sampler.collect(noisy, shards, every_step=True, agent_infos=False)
                chosen = np.concatenate([shard.memory[LABELS] for shard in shards])
                batches.append(batch)
                labels.append(chosen.repeat(agent.action_repeat, axis=1)[:, : batch.valid.shape[1]])
        return _trials(tasks, batches, labels if self.has_labels else None)

    def _adapted(
        self, sampler: Sampler, agent: Agent, tasks: list[Task], rng: np.random.Generator
    ) -> tuple[Agent, list[Shard]]:
        """The agent as it plays, and its trials once it knows their tasks as well as it can."""
        if isinstance(agent, Expert):
            shards = sampler.start(agent, tasks, rng)
            return agent, [dataclasses.replace(s, memory=agent.memory_of(s.tasks)) for s in shards]
        blinded = Blinded(agent, self._benchmark)
        shards = sampler.start(blinded, tasks, rng)
        for width, adapts in self._stages:
            _, shards = sampler.play(blinded, shards, width=width, adapt=adapts, agent_infos=False)
        return blinded, shards


def _trials(
    tasks: list[Task], batches: list[EpisodeBatch], labels: list[np.ndarray] | None
) -> list[Trial]:
    """Each slot's trial, from batches of one episode a slot."""

    def joined(name: str) -> np.ndarray:
        return np.concatenate([getattr(batch, name) for batch in batches], axis=1)

    names = ("observations", "actions", "rewards", "terminated", "truncated")
    arrays = dict(zip(names, map(joined, names), strict=True))
    finals = np.stack([batch.final_observations for batch in batches], axis=1)
    best = None if labels is None else np.concatenate(labels, axis=1)
    return [
        Trial(
            tasks[slot],
            **{name: array[slot, valid] for name, array in arrays.items()},
            final_observations=finals[slot],
            labels=None if best is None else best[slot, valid],
        )
        for slot, valid in enumerate(joined("valid"))
    ]
