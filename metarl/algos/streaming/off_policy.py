"""What the single-task and multi-task algorithms that learn from replay share."""

import math
from abc import abstractmethod
from typing import Any, TypeVar

import numpy as np
import torch

from metarl.algos.memory import Footprint, batch_bytes, update_bytes
from metarl.algos.streaming.algorithm import Streaming
from metarl.algos.streaming.config import OffPolicyMultiTaskSettings
from metarl.envs.goal_rules import GoalRules
from metarl.errors import InputError
from metarl.learners.config import HindsightSettings
from metarl.learners.hindsight import EpisodesUnderway, with_achieved_goals
from metarl.learners.off_policy import OffPolicyLearner, ReplayBatch, Share
from metarl.learners.replay import Replay, Transitions
from metarl.sampling.batch import EpisodeBatch
from metarl.system import distributed

Config = TypeVar("Config", bound=OffPolicyMultiTaskSettings)


class OffPolicy(Streaming[Config]):
    """Each family has its own replay and reward scale, and an equal share of every batch."""

    learner: OffPolicyLearner

    def build(self) -> None:
        super().build()
        config, spec = self.config, self.benchmark.spec
        self._replay = self._make_replay(math.ceil(config.replay_size / self._families))
        if distributed.count > 1:
            self._replay = self._replay.shared_by(distributed.count)
        self.replays["replay"], self._steps = self._replay, 0
        wanted = isinstance(config, HindsightSettings) and config.hindsight != "none"
        if wanted and not spec.goal_conditioned:
            raise InputError(
                "hindsight needs Dict observations with achieved_goal and desired_goal, but "
                f"{self.benchmark.name} has {spec.observation_space}"
            )
        if wanted and (config.action_repeat > 1 or config.success_bonus):
            raise InputError(
                "hindsight asks the environment for each step's reward, so it can't go with "
                "action_repeat or success_bonus"
            )
        self._underway = EpisodesUnderway(self._slots) if wanted else None
        self._goal_rules: dict[str, GoalRules] = {}

    def footprint(self) -> Footprint:
        config, networks = self.config, torch.nn.ModuleList([self.agent, self.learner.networks])
        batch = batch_bytes(self.agent.spec, self._slots * config.slot_steps)
        return Footprint(self._slots, batch, update_bytes(networks, config.batch_size))

    def state_dict(self) -> dict[str, Any]:
        underway = {"underway": self._underway.state_dict()} if self._underway else {}
        return super().state_dict() | {"steps": self._steps} | underway

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._steps = state["steps"]
        if self._underway:
            self._underway.load_state_dict(state["underway"])

    def _follow_agent(self) -> None:
        with self._mirror.learning():
            self.learner._move_targets(1.0)

    def _make_replay(self, capacity: int) -> Replay:
        return Replay(self.benchmark.spec, self._families, capacity)

    @abstractmethod
    def _update(self, families: np.ndarray, share: int, progress: float) -> None:
        """One gradient step, on `share` transitions of each family."""

    def _prepare(self) -> None:
        if self._underway and not self._goal_rules:
            tasks = self.benchmark.train.evaluation_tasks(1, seed=0)
            self._goal_rules = {task.family: GoalRules(task) for task in tasks}

    def _learn(self, batch: EpisodeBatch, progress: float) -> None:
        config = self.config
        self._remember(batch.with_success_bonus(config.success_bonus))
        if self._steps > config.warmup_steps:
            self._ring_sizes = np.array(
                distributed.all_gather(self._replay.sizes)
            )  # [rank, family]
            families = self._ring_sizes.sum(axis=0).nonzero()[0]
            self.learner.learning_rate = config.learning_rate_at(progress)
            with self._mirror.learning():
                for _ in range(config.updates):
                    self._update(families, math.ceil(config.batch_size / len(families)), progress)

    def _take_statistics(self) -> dict[str, float]:
        return self.learner.take_statistics()

    def _remember(self, batch: EpisodeBatch) -> None:
        config, families = self.config, self._families_of(batch)
        self._replay.add(families, batch)
        for slot, episode in self._underway.completed_by(batch) if self._underway else ():
            assert isinstance(config, HindsightSettings)
            judge = self._goal_rules[batch.families[slot]].judge
            copies = with_achieved_goals(episode, self.agent.spec, config, judge, self.rng)
            self._replay.extend(families[slot], copies)
        self.learner.reward_scales.update(families, self._relabelled(batch).rewards, batch.valid)
        self.agent.update_normaliser(batch.observations[batch.valid])
        self._steps += distributed.total(batch.n_steps)

    def _sample(self, families: np.ndarray, share: int) -> ReplayBatch:
        return self._as_batch(self._replay.sample(families, share, self.rng), families)

    def _sample_own(self, families: np.ndarray, share: int) -> tuple[ReplayBatch, Share]:
        """Of a batch that is drawn from every rank's replay, the rows that lie in this one's."""
        sizes = self._ring_sizes[:, families, None]
        places = self.rng.integers(sizes.sum(axis=0), size=(len(families), share))
        places -= sizes[: distributed.index].sum(axis=0)
        own = (places >= 0) & (places < sizes[distributed.index])
        rings, rows = families[own.nonzero()[0]], places[own]
        if not own.any():
            rings, rows = self._replay.filled_rings[:1], np.zeros(1, int)
        batch = self._as_batch(self._replay.at(rings, rows[:, None]), rings)
        return batch, Share(np.flatnonzero(own), own.size)

    def _as_batch(self, steps: Transitions, families: np.ndarray) -> ReplayBatch:
        """A learned reward is worked out afresh, so replay never holds a stale one."""
        if self._relabeller:
            steps = steps._replace(rewards=self._relabeller.rewards(steps))
        inputs, next_inputs = (
            self.agent.policy_inputs(observations, torch.from_numpy(families)[:, None])
            for observations in (steps.observations, steps.next_observations)
        )
        return ReplayBatch.of(steps, inputs, next_inputs, families, self.agent.policy)
