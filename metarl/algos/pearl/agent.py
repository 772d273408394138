"""PEARL's agent: a policy that acts on a guess z at the task, drawn from an encoder's belief."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from metarl.algos.agents import NormalisingAgent
from metarl.algos.pearl.config import PEARLConfig
from metarl.envs.spec import EnvSpec
from metarl.learners.replay import Transitions
from metarl.nets.feed_forward import SquashedPolicy
from metarl.nets.normaliser import RunningNormaliser
from metarl.nets.trunks import hidden_layers, linear
from metarl.sampling.agent import Memory
from metarl.sampling.batch import EpisodeBatch

MIN_VARIANCE = 1e-4  # of one factor


class Belief(NamedTuple):
    """Diagonal Gaussians in natural parameters, [task, latent], so that a product is a sum."""

    precision: Tensor
    weighted_mean: Tensor  # the mean times the precision

    @classmethod
    def prior(cls, tasks: int, size: int) -> "Belief":
        return cls(torch.ones(tasks, size), torch.zeros(tasks, size))

    @property
    def mean(self) -> Tensor:
        return self.weighted_mean / self.precision

    def times(self, other: "Belief") -> "Belief":
        return Belief(self.precision + other.precision, self.weighted_mean + other.weighted_mean)

    def times_prior(self) -> "Belief":
        return Belief(1 + self.precision, self.weighted_mean)

    def sample(self, noise: Tensor) -> Tensor:
        return self.mean + noise * self.precision.rsqrt()

    def surprise(self, values: Tensor) -> Tensor:
        """The negative log-density, up to a constant, of [task, n] values as z's first entries."""
        size = min(values.shape[-1], self.mean.shape[-1])
        precision = self.precision[:, :size]
        misses = self.mean[:, :size] - values[:, :size]
        return 0.5 * (precision * misses.square() - precision.log()).sum(-1)

    def divergence_from_prior(self) -> Tensor:
        terms = 1 / self.precision + self.mean.square() - 1 + self.precision.log()
        return 0.5 * terms.sum(-1)


class ContextEncoder(nn.Module):
    """Turns each transition into a Gaussian factor (Rakelly et al. 2019, equation 2)."""

    def __init__(
        self, inputs: int, sizes: Sequence[int], latent_size: int, activation: str
    ) -> None:
        super().__init__()
        self.body, width = hidden_layers(inputs, sizes, activation)
        self.factors = linear(width, 2 * latent_size, gain=1.0)

    def forward(self, context: Tensor, valid: Tensor | None = None) -> Belief:
        """The product of each task's factors, from [task, transition, input]."""
        means, raw_variances = self.factors(self.body(context)).chunk(2, dim=-1)
        precisions = 1 / (nn.functional.softplus(raw_variances) + MIN_VARIANCE)
        if valid is not None:
            precisions = precisions * valid[..., None]
        return Belief(precisions.sum(1), (means * precisions).sum(1))


class PEARLAgent(NormalisingAgent):
    """A policy and a context encoder. Memory is a `Belief`, and the "z" of the episode under way.

    The policy learns of rewards through z alone, so features made of them go to the encoder.
    """

    def __init__(self, spec: EnvSpec, config: PEARLConfig) -> None:
        super().__init__(spec, config, spec.features.from_rewards.start)
        self.acts_on_rewards = False
        self._latent_size = config.latent_size
        self._sees_next = config.next_observation_in_context
        self.policy = SquashedPolicy(self.input_size + config.latent_size, spec, config)
        size = spec.observation_size + spec.action_size + 1 + self.input_size * self._sees_next
        self.context_normaliser = RunningNormaliser(size) if config.normalise_inputs else None
        self.encoder = ContextEncoder(
            size, config.encoder_sizes, config.latent_size, config.activation
        )

    def initial_state(self, families: Sequence[str]) -> Memory:
        prior = Belief.prior(len(families), self._latent_size)
        return _as_memory(prior) | {"z": prior.mean.numpy()}

    def begin_episode(
        self, memory: Memory, starting: np.ndarray, rng: np.random.Generator | None
    ) -> Memory:
        belief = _as_belief(memory)
        z = belief.mean if rng is None else belief.sample(self.noise(len(starting), rng))
        return memory | {"z": np.where(starting[:, None], z.numpy(), memory["z"])}

    def act(
        self, memory: Memory, observations: np.ndarray, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, dict[str, np.ndarray], Memory]:
        inputs = torch.cat([self.inputs(observations), torch.from_numpy(memory["z"])], dim=-1)
        return self.policy.choose(self.policy(inputs).numpy(), rng), {}, memory

    @torch.no_grad()
    def adapt(self, memory: Memory, batch: EpisodeBatch) -> Memory:
        factors = self.encoder(self.context(evidence_in(batch)), torch.from_numpy(batch.valid))
        return memory | _as_memory(_as_belief(memory).times(factors))

    def raw_inputs(self, observations: np.ndarray, *extras: np.ndarray) -> Tensor:
        return super().raw_inputs(observations[..., : self.input_size])

    def context(self, transitions: Transitions) -> Tensor:
        raw = self._raw_context(transitions)
        return raw if self.context_normaliser is None else self.context_normaliser(raw)

    def _raw_context(self, transitions: Transitions) -> Tensor:
        """The encoder's inputs, with raw rewards: scaling them by family would give that away."""
        parts = [
            self.raw_inputs(transitions.observations),
            self.policy.learner_actions(transitions.actions),
            torch.from_numpy(transitions.rewards).float()[..., None],
            torch.from_numpy(transitions.next_observations[..., self.input_size :]),
        ]
        if self._sees_next:
            parts.append(self.raw_inputs(transitions.next_observations))
        return torch.cat(parts, dim=-1)

    def noise(self, tasks: int, rng: np.random.Generator) -> Tensor:
        return torch.from_numpy(rng.standard_normal((tasks, self._latent_size), np.float32))

    def update_normalisers(self, batch: EpisodeBatch) -> None:
        self.update_normaliser(batch.observations[batch.valid])
        if self.context_normaliser is not None:
            self.context_normaliser.update(self._raw_context(evidence_in(batch))[batch.valid])


def evidence_in(batch: EpisodeBatch) -> Transitions:
    """A batch's steps with the environment's own rewards, as a new task will give them."""
    return Transitions.of(batch)._replace(rewards=batch.raw_rewards)


def _as_memory(belief: Belief) -> Memory:
    return {name: tensor.numpy() for name, tensor in belief._asdict().items()}


def _as_belief(memory: Memory) -> Belief:
    return Belief(*(torch.from_numpy(memory[name]) for name in Belief._fields))
