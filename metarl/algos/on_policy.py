"""What the algorithms with a policy and a critic share: their learner, and batches for it."""

import dataclasses
import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from metarl.algos.base import ModularAlgorithm
from metarl.algos.memory import Footprint, batch_bytes, update_bytes
from metarl.learners.actor_critic import ActorCritic
from metarl.learners.aux_losses import aux_losses_of, privileged_among
from metarl.learners.critics import Critic, NeuralCritic
from metarl.learners.minibatches import Experience, PolicyUpdate, Situations
from metarl.learners.optimiser import ClippedAdam, Optimiser
from metarl.learners.ppo import PPOUpdate
from metarl.learners.signals import critic_signals
from metarl.nets.cores import State
from metarl.nets.policy import NEXT_OUTPUT, OUTPUT, Policy
from metarl.sampling.agent import Memory
from metarl.sampling.batch import EpisodeBatch

# A rollout's own copy, its reply from a worker, and the caller's before and after.
_COPIES_OF_A_STATE = 4


class OnPolicy(ModularAlgorithm[Any]):
    """Trains `actor.policy` beside a critic.

    The update is PPO's, unless a subclass makes another.
    """

    uses_aids = ("critic_sees_goal", "critic_sees_family")
    refuses_aids: ClassVar[Mapping[str, str]] = {
        "goal_weight": "it has no task encoder; PPO's goal loss is --aux-loss goal"
    }
    agent: Any
    learner: ActorCritic

    @property
    def actor(self) -> Any:
        """The agent whose steps are learned from, which may be a part of `agent`."""
        return self.agent

    @property
    def credits_across_episodes(self) -> bool:
        return False

    @property
    def return_span(self) -> int:
        """The most actions that a return covers."""
        return self.aids.episode_actions

    @abstractmethod
    def policy_inputs(self, batch: EpisodeBatch, families: Tensor) -> Tensor:
        """The policy's [slot, time, input] before each of the batch's actions."""

    @abstractmethod
    def next_inputs(self, batch: EpisodeBatch, steps: np.ndarray, families: Tensor) -> Tensor:
        """The policy's [step, input] after the marked `steps`, had play gone on."""

    def critic_goals(self, observations: np.ndarray, goals: np.ndarray) -> np.ndarray:
        """What an asymmetric critic is shown of the goals."""
        return goals

    def make_learner(self) -> ActorCritic:
        return ActorCritic(
            self.actor.policy,
            self.make_critic,
            self.make_policy_update,
            self.config,
            # Chunks whose length divides an episode's would stop every gradient at its end.
            staggered_chunks=self.credits_across_episodes,
            device=self.device,
        )

    def make_policy_update(self, policy: Policy) -> PolicyUpdate:
        families = len(self.benchmark.train.families)
        aux_losses = aux_losses_of(self.config, policy, self.actor.spec, families)
        self.aids.privileged_losses = privileged_among(self.config, aux_losses, self.benchmark)
        return PPOUpdate(policy, self.config, families, aux_losses)

    def make_critic(self, policy: Policy) -> Critic:
        spec = self.actor.spec
        aids = self.aids.settings
        return NeuralCritic(
            self.config,
            policy,
            self.make_optimiser,
            sees_states=policy.core is not None and self.config.critic_sees_memory,
            sees_family=aids.critic_sees_family or not self.benchmark.holds_out_tasks,
            goals=self._goals(np.zeros(spec.observation_size), np.zeros(spec.goal_size)).size,
            families=len(self.benchmark.train.families),
            span=self.return_span,
        )

    def make_optimiser(self, module: nn.Module, loss_name: str) -> Optimiser:
        return ClippedAdam(module, loss_name, self.config.max_grad_norm)

    def _goals(self, observations: np.ndarray, goals: np.ndarray) -> np.ndarray:
        if self.aids.settings.critic_sees_goal:
            return self.critic_goals(observations, goals)
        return goals[..., :0]

    def footprint_of(self, slots: int, slot_steps: int, stored_floats: int) -> Footprint:
        """The memory of a batch that keeps `stored_floats` of the agent's own with each step."""
        policy = self.actor.policy
        steps = slots * slot_steps
        stored_floats += policy.state_size * (1 + policy.replays_from_start)
        batch = batch_bytes(self.actor.spec, steps, stored_floats)
        rows = self.learner.policy_update.rows_at_once(steps)
        rows = max(rows, slot_steps) if policy.replays_from_start else rows
        batch += slots * policy.state_bytes * _COPIES_OF_A_STATE
        return Footprint(slots, batch, update_bytes(self.agent, rows))

    @torch.no_grad()
    def experience_of(
        self,
        batch: EpisodeBatch,
        *,
        ends: np.ndarray,
        steps: np.ndarray,
        resets: np.ndarray,
        first_memory: Memory,
    ) -> Experience:
        """A batch as the learner takes it.

        Returns stop at `ends`, `steps` count from where each began, and the state was wiped
        at `resets`. `first_memory` may be empty if every slot began with the initial one.
        """
        policy = self.actor.policy
        infos = batch.agent_infos
        families = torch.tensor(self.benchmark.train.family_indices(batch.families))
        families = families[:, None].expand(ends.shape)
        stored = {name: torch.from_numpy(infos[name]) for name in policy.stored}
        situations = Situations(
            inputs=self.policy_inputs(batch, families),
            states=_end_to_end(stored, ends.shape),
            goals=torch.from_numpy(self._goals(batch.observations, batch.env_infos["goal"])),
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
            inputs=self.next_inputs(batch, cuts.numpy(), before.families),
            states=_end_to_end({name: after[name] for name in policy.stored}, before.steps.shape),
            steps=before.steps + 1,
        )
        on_offer = {
            "rewards": lambda: torch.from_numpy(batch.raw_rewards).float(),
            "goals": lambda: torch.from_numpy(batch.env_infos["goal"]).float(),
            "families": lambda: families,
            "next_inputs": lambda: self.next_inputs(
                batch, np.ones_like(ends), families.ravel()
            ).unflatten(0, ends.shape),
        }
        experience = Experience(
            situations=situations,
            actions=torch.from_numpy(batch.actions),
            distributions=torch.from_numpy(infos["distribution"]),
            rewards=torch.from_numpy(batch.rewards).float(),
            valid=torch.from_numpy(batch.valid),
            acted=torch.from_numpy(infos.get("present", batch.valid)),
            ends=torch.from_numpy(ends),
            resets=torch.from_numpy(resets),
            cut_short=cuts,
            after_cuts=after_cuts,
            states=stored,
            needed={name: on_offer[name]() for name in self.learner.policy_update.needs},
        )
        if self.wants_signals:
            signals = critic_signals(self.learner.critic, experience.to(self.device), self.config)
            self.report_signals(batch, **signals)
        return experience


def _end_to_end(state: State, shape: Sequence[int]) -> Tensor:
    """Join a state's [*shape, ...] entries into one [*shape, value] tensor."""
    flat = [x.reshape(*shape, math.prod(x.shape[len(shape) :])).float() for x in state.values()]
    return flat[0] if len(flat) == 1 else torch.cat([torch.empty(*shape, 0), *flat], dim=-1)
