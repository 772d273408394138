"""An on-policy update: advantages from a critic, then the policy's own update."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from metarl.learners.advantages import generalised_advantages
from metarl.learners.config import OptimiserSettings, PolicyGradientSettings
from metarl.learners.critics import Critic
from metarl.learners.device import CPU, DeviceCopy, device_of, moved
from metarl.learners.minibatches import (
    Chunks,
    Experience,
    Minibatch,
    PolicyBatch,
    PolicyUpdate,
    Situations,
    log_ratios_of,
)
from metarl.learners.statistics import standardised_by_group, variance
from metarl.learners.threads import side_by_side
from metarl.nets.cores import State
from metarl.nets.policy import Policy
from metarl.nets.transformer import Transformer
from metarl.seeding import draw_seed
from metarl.state import Stateful

_HEAVIEST_STEP = 3.0  # an importance weight's cap, so that a few rare actions can't carry an update


class ChunkedBatch(PolicyBatch):
    """A batch cut into runs of time steps, along which a recurrent policy is replayed."""

    def __init__(
        self,
        policy: Policy,
        experience: Experience,
        advantages: Tensor,
        chunk_length: int,
        staggered: bool = False,
    ) -> None:
        self._policy = policy
        self._experience = experience
        acted = experience.valid & experience.acted
        self.steps = int(acted.sum())
        length = 1 if policy.core is None else chunk_length
        self._chunks = Chunks(
            acted,
            None if policy.replays_from_start else length,
            experience.resets,
            staggered,
            inputs=experience.situations.inputs,
            actions=experience.actions,
            distributions=experience.distributions,
            log_probs=policy.actions.log_prob(experience.distributions, experience.actions),
            advantages=advantages,
            **experience.needed,
        )

    def distributions(self, part: Minibatch, *, second_order: bool = False) -> Tensor:
        return self._policy.read(part["inputs"], self._states(part), second_order=second_order)[0]

    def read(self, part: Minibatch) -> tuple[Tensor, Tensor]:
        return self._policy.read(part["inputs"], self._states(part))

    def minibatches(
        self, count: int, parts: int, rng: np.random.Generator
    ) -> Iterator[list[Minibatch]]:
        return self._chunks.minibatches(count, parts, rng)

    def sample(self, share: float, rng: np.random.Generator) -> Minibatch:
        return self._chunks.sample(share, rng)

    @torch.no_grad()
    def centre_on_policy(self, parts: int) -> None:
        """Correct for older weights' steps, by the decoupled objective (Hilton et al. 2021).

        Ratios are clipped around the policy as it is now. Around the old one, the last update
        would already have used up the range.
        """

        def centred(part: Minibatch) -> dict[str, Tensor]:
            log_ratios = log_ratios_of(self._policy.actions, self.distributions(part), part)
            return {
                "log_probs": part["log_probs"] + log_ratios,
                "advantages": part["advantages"] * log_ratios.exp().clamp(max=_HEAVIEST_STEP),
            }

        self._chunks.revise(centred, parts)

    def _states(self, part: Minibatch) -> State:
        """The policy's state before each chunk."""
        if self._policy.core is None:
            return {}
        experience = self._experience
        starts = part["starts"][0]
        slots, times = starts // experience.valid.shape[1], starts % experience.valid.shape[1]
        if not self._policy.replays_from_start:
            return {name: states[slots, times] for name, states in experience.states.items()}
        state = moved(self._policy.initial_state(len(starts)), starts.device)
        carried_on = ~experience.resets[slots, times]
        for name, first in experience.states.items():
            state[name] = state[name].index_put((carried_on,), first[slots[carried_on]])
        return state


class Estimates(NamedTuple):
    """What a critic makes of a batch: advantages for the policy, and returns to fit itself to."""

    advantages: Tensor  # [slot, time]
    situations: Situations  # of the valid steps
    returns: Tensor  # likewise
    explained_variance: float

    @classmethod
    def of(
        cls, critic: Critic, experience: Experience, config: PolicyGradientSettings
    ) -> "Estimates":
        valid = experience.valid
        values, after_cuts = critic.values(experience)
        end_values = torch.zeros_like(values).masked_scatter_(experience.cut_short, after_cuts)
        advantages = generalised_advantages(
            experience.rewards,
            values,
            experience.ends,
            end_values,
            config.discount,
            config.gae_lambda,
        )[valid]
        situations = experience.situations[valid]
        returns = values[valid] + advantages
        unexplained = variance(advantages) / (variance(returns) + 1e-8)
        if config.standardise_advantages:
            advantages = standardised_by_group(advantages, situations.families)
        by_step = torch.zeros_like(values).masked_scatter_(valid, advantages)
        return cls(by_step, situations, returns, 1 - unexplained.item())


class ActorCritic(Stateful):
    """Estimates a batch's advantages, fits the critic, and improves the policy."""

    saved = ("policy_update", "critic")

    def __init__(
        self,
        policy: Policy,
        make_critic: Callable[[Policy], Critic],
        make_policy_update: Callable[[Policy], PolicyUpdate],
        config: OptimiserSettings,
        *,
        staggered_chunks: bool = False,
        device: torch.device = CPU,
    ) -> None:
        """`make_critic` and `make_policy_update` get the policy's copy on the `device`."""
        self._device_copy = DeviceCopy(device)
        self.policy = self._device_copy.of(policy)
        self.critic = make_critic(self.policy)
        self.policy_update = make_policy_update(self.policy)
        self._config = config
        self._staggered = staggered_chunks
        self._chunk_length = getattr(config, "chunk_length", 1)
        self._batches_lag = getattr(config, "overlap", False)

    def update(
        self, experience: Experience, progress: float, rng: np.random.Generator
    ) -> dict[str, float]:
        """Learn from one batch. `progress` runs from 0 to 1 and drives the schedules."""
        with self._device_copy.learning(quick=not isinstance(self.policy.core, Transformer)):
            return self._update(experience, progress, rng)

    def _update(
        self, experience: Experience, progress: float, rng: np.random.Generator
    ) -> dict[str, float]:
        experience = experience.to(device_of(self.policy))
        estimates = Estimates.of(self.critic, experience, self._config)
        rate = self._config.learning_rate_at(progress)
        critic_rng = np.random.default_rng(draw_seed(rng))
        works: list[Callable[[], Any]] = [
            lambda: self.critic.fit(estimates.situations, estimates.returns, rate, critic_rng),
            lambda: self._improve_policy(experience, estimates.advantages, progress, rng),
        ]
        _, statistics = side_by_side(works)
        return statistics | {"ExplainedVariance": estimates.explained_variance}

    def _improve_policy(
        self, experience: Experience, advantages: Tensor, progress: float, rng: np.random.Generator
    ) -> dict[str, float]:
        batch = ChunkedBatch(
            self.policy, experience, advantages, self._chunk_length, self._staggered
        )
        if self._batches_lag:
            at_once = max(self.policy_update.rows_at_once(batch.steps), 1)
            batch.centre_on_policy(max(math.ceil(batch.steps / at_once), 1))
        return self.policy_update.improve(batch, progress, rng)
