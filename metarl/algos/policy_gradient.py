"""What RL2 and the on-policy multi-task algorithms share: a critic, and batches to learn from."""

import dataclasses
import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from metarl.algos.base import Algorithm
from metarl.algos.memory import Footprint, batch_bytes, update_bytes
from metarl.algos.object_bonus import ObjectBonus
from metarl.learners.actor_critic import ActorCritic
from metarl.learners.aux_losses import aux_losses_of
from metarl.learners.critics import Critic, NeuralCritic
from metarl.learners.minibatches import Experience, PolicyUpdate, Situations
from metarl.learners.optimiser import ClippedAdam, Optimiser
from metarl.learners.ppo import PPOUpdate
from metarl.nets.cores import State
from metarl.nets.policy import NEXT_OUTPUT, OUTPUT, Policy
from metarl.sampling.agent import Memory
from metarl.sampling.batch import EpisodeBatch

# A rollout's own copy, its reply from a worker, and the caller's before and after.
_COPIES_OF_A_STATE = 4


class PolicyGradient(Algorithm[Any]):
    """Its config has the settings of a critic and a core. It trains `agent.policy` by PPO."""

    agent: Any
    learner: ActorCritic
    _object_bonus: ObjectBonus | None = None

    def state_dict(self) -> dict[str, Any]:
        bonus = {"object_bonus": self._object_bonus.state_dict()} if self._object_bonus else {}
        return super().state_dict() | bonus

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        if self._object_bonus:
            self._object_bonus.load_state_dict(state["object_bonus"])

    @property
    def _actor(self) -> Any:
        """The agent whose steps are learned from."""
        return self.agent

    @abstractmethod
    def _inputs(self, batch: EpisodeBatch, families: Tensor) -> Tensor:
        """The policy's, at each [slot, time]."""

    @abstractmethod
    def _inputs_after(self, batch: EpisodeBatch, steps: np.ndarray, families: Tensor) -> Tensor:
        """The policy's after the marked `steps`, had play gone on, as [step, input]."""

    def _critic_goals(self, observations: np.ndarray, goals: np.ndarray) -> np.ndarray:
        return goals

    def _return_span(self) -> int:
        return self.config.episode_actions(self._actor.spec)

    def _descent(self, module: nn.Module, loss_name: str) -> Optimiser:
        return ClippedAdam(module, loss_name, self.config.max_grad_norm)

    def _policy_update(self, policy: Policy) -> PolicyUpdate:
        config = self.config
        families = len(self.benchmark.train.families)
        aux_losses = aux_losses_of(config, policy, self._actor.spec, families)
        return PPOUpdate(policy, config, families, aux_losses)

    def _critic(self, policy: Policy) -> Critic:
        config = self.config
        spec = self._actor.spec
        return NeuralCritic(
            config,
            policy,
            self._descent,
            sees_states=config.critic_sees_memory,
            goals=self._critic_goals(
                np.zeros(spec.observation_size), np.zeros(spec.goal_size)
            ).size,
            families=len(self.benchmark.train.families),
            span=self._return_span(),
        )

    def _make_learner(self) -> ActorCritic:
        config = self.config
        if config.object_bonus:
            families = len(self.benchmark.train.families)
            self._object_bonus = ObjectBonus(self._actor.spec, families, config.object_bonus)
        policy = self._mirror.of(self._actor.policy)
        critic = self._critic(policy)
        update = self._policy_update(policy)
        learner = ActorCritic(policy, critic, update, config, config.chunk_length)
        learner.batches_lag = config.overlap
        return learner

    def _footprint(self, slots: int, slot_steps: int, stored_floats: int) -> Footprint:
        policy, steps = self._actor.policy, slots * slot_steps
        stored_floats += policy.state_size * (1 + policy.replays_from_start)
        batch = batch_bytes(self._actor.spec, steps, stored_floats)
        rows = self.learner.policy_update.rows_at_once(steps)
        rows = max(rows, slot_steps) if policy.replays_from_start else rows
        batch += slots * policy.state_bytes * _COPIES_OF_A_STATE
        return Footprint(slots, batch, update_bytes(self.agent, rows))

    @torch.no_grad()
    def _assemble(
        self,
        batch: EpisodeBatch,
        *,
        ends: np.ndarray,
        steps: np.ndarray,
        resets: np.ndarray,
        first_memory: Memory,
    ) -> Experience:
        """`first_memory` may be empty if every slot began with the initial one."""
        policy, infos = self._actor.policy, batch.agent_infos
        families = torch.tensor(self.benchmark.train.family_indices(batch.families))
        paid = batch.with_success_bonus(self.config.success_bonus)
        paid = self._object_bonus.added_to(paid, families.numpy()) if self._object_bonus else paid
        families = families[:, None].expand(ends.shape)
        stored = {name: torch.from_numpy(infos[name]) for name in policy.stored}
        situations = Situations(
            inputs=self._inputs(batch, families),
            states=_end_to_end(stored, ends.shape),
            goals=torch.from_numpy(self._critic_goals(batch.observations, batch.env_infos["goal"])),
            families=families,
            steps=torch.from_numpy(steps),
        )
        cuts = torch.from_numpy(ends & ~batch.terminated)
        before = situations[cuts]
        after = {name: states[cuts] for name, states in stored.items()}
        if policy.replays_from_start:
            after = {OUTPUT: torch.from_numpy(infos[NEXT_OUTPUT])[cuts]}
            stored = {
                k: torch.from_numpy(x) for k, x in first_memory.items() if k in policy.state_names
            }
        elif after and len(before.steps):
            after = policy.step(before.inputs, after)[1]
        after_cuts = dataclasses.replace(
            before,
            inputs=self._inputs_after(batch, cuts.numpy(), before.families),
            states=_end_to_end({name: after[name] for name in policy.stored}, before.steps.shape),
            steps=before.steps + 1,
        )
        on_offer = {
            "rewards": lambda: torch.from_numpy(batch.rewards).float(),
            "goals": lambda: torch.from_numpy(batch.env_infos["goal"]).float(),
            "families": lambda: families,
            "next_inputs": lambda: self._inputs_after(
                batch, np.ones_like(ends), families.ravel()
            ).unflatten(0, ends.shape),
        }
        return Experience(
            situations=situations,
            actions=torch.from_numpy(batch.actions),
            distributions=torch.from_numpy(infos["distribution"]),
            rewards=torch.from_numpy(paid.rewards).float(),
            valid=torch.from_numpy(batch.valid),
            acted=torch.from_numpy(infos.get("present", batch.valid)),
            ends=torch.from_numpy(ends),
            resets=torch.from_numpy(resets),
            cut_short=cuts,
            after_cuts=after_cuts,
            states=stored,
            needed={name: on_offer[name]() for name in self.learner.policy_update.needs},
        )


def _end_to_end(state: State, shape: Sequence[int]) -> Tensor:
    """[*shape, ...] entries as one [*shape, value] tensor."""
    flat = [x.reshape(*shape, math.prod(x.shape[len(shape) :])).float() for x in state.values()]
    return flat[0] if len(flat) == 1 else torch.cat([torch.empty(*shape, 0), *flat], dim=-1)
