"""PEARL's agent: a policy that acts on a guess z at the task, drawn from an encoder's belief."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from metarl.algos.agents import NormalisingAgent
from metarl.algos.pearl.config import PEARLConfig
from metarl.algos.pearl.encoders import Belief, Product, make_encoder
from metarl.envs.spec import EnvSpec
from metarl.learners.replay import Transitions
from metarl.nets.feed_forward import CategoricalPolicy, SquashedPolicy
from metarl.nets.normaliser import RunningNormaliser
from metarl.sampling.agent import Memory
from metarl.sampling.batch import EpisodeBatch


class PEARLAgent(NormalisingAgent):
    """A policy and a context encoder. Memory is a `Belief`, and the "z" of the episode under way.

    Unless the encoder is the plain product, memory also has the trial's "context" so far, and
    which of its rows are "valid".

    The policy learns of rewards through z alone, so features made of them go to the encoder.
    """

    def __init__(self, spec: EnvSpec, config: PEARLConfig) -> None:
        super().__init__(spec, config, spec.features.from_rewards.start)
        self.acts_on_rewards = False
        self._latent_size = config.latent_size
        self._sees_next = config.next_observation_in_context
        policy = CategoricalPolicy if spec.discrete else SquashedPolicy
        self.policy = policy(self.input_size + config.latent_size, spec, config)
        size = spec.observation_size + spec.action_size + 1 + self.input_size * self._sees_next
        self.context_normaliser = (
            RunningNormaliser(size, config.least_scale) if config.normalise_inputs else None
        )
        self.encoder = make_encoder(config, size, spec)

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
        context, valid = self.context(evidence_in(batch)), torch.from_numpy(batch.valid)
        if type(self.encoder) is Product:  # the belief so far stands for the transitions so far
            return memory | _as_memory(_as_belief(memory).times(self.encoder(context, valid)))
        if "context" in memory:
            context = torch.cat([torch.from_numpy(memory["context"]), context], 1)
            valid = torch.cat([torch.from_numpy(memory["valid"]), valid], 1)
        belief = self.encoder(context, valid).times_prior()
        return memory | _as_memory(belief) | {"context": context.numpy(), "valid": valid.numpy()}

    def raw_inputs(self, observations: np.ndarray, *extras: np.ndarray) -> Tensor:
        return super().raw_inputs(observations[..., : self.input_size])

    def context(self, transitions: Transitions) -> Tensor:
        raw = self._raw_context(transitions)
        return raw if self.context_normaliser is None else self.context_normaliser(raw)

    def _raw_context(self, transitions: Transitions) -> Tensor:
        """The encoder's inputs, with raw rewards: scaling them by family would give that away."""
        actions = self.policy.learner_actions(transitions.actions)
        if self.spec.discrete:
            actions = functional.one_hot(actions, self.spec.action_size).float()
        parts = [
            self.raw_inputs(transitions.observations),
            actions,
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
