"""PEARL's agent: a policy that acts on a guess z at the task, drawn from a belief."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from metarl.algos.observing import ObservingAgent
from metarl.algos.pearl.belief import Belief, ContextEncoder
from metarl.algos.pearl.config import PEARLConfig
from metarl.algos.slope import SLOPE_SIZE, slopes_along
from metarl.envs.spec import EnvSpec
from metarl.errors import InputError
from metarl.learners.replay import Transitions
from metarl.nets.bounded import SquashedPolicy
from metarl.nets.normaliser import RunningNormaliser
from metarl.sampling.agent import Memory
from metarl.sampling.batch import EpisodeBatch


class PEARLAgent(ObservingAgent):
    """Memory is the fields of a `Belief`, and the "z" of the episode under way."""

    def __init__(self, spec: EnvSpec, config: PEARLConfig) -> None:
        super().__init__(spec, config)
        self._latent_size, self._sees_next = config.latent_size, config.next_observation_in_context
        self.policy = SquashedPolicy(self.input_size + config.latent_size, spec, config)
        if config.reward_slope and not spec.positions:
            raise InputError("reward_slope needs a benchmark whose spec has positions")
        self.reward_shape = (1 + SLOPE_SIZE,) if config.reward_slope else ()
        size = self.input_size * (1 + self._sees_next) + spec.action_size
        size += math.prod(self.reward_shape)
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
        factors = self.encoder(self.context(self.evidence(batch)), torch.from_numpy(batch.valid))
        return memory | _as_memory(_as_belief(memory).times(factors))

    def evidence(self, batch: EpisodeBatch) -> Transitions:
        """With `reward_slope`, each reward is a vector: itself, then which way it rises."""
        steps = Transitions.of(batch)
        if not self.reward_shape:
            return steps
        held = np.maximum(batch.env_infos.get("steps", 1), 1)
        hand = slice(self.spec.positions[0], self.spec.positions[0] + 3)
        before, after = steps.observations[..., hand], steps.next_observations[..., hand]
        # A held action's reward is a sum over its steps, so it belongs to their mean place.
        places = after - (self.action_repeat - 1) / (2 * self.action_repeat) * (after - before)
        slopes = slopes_along(places, steps.rewards / held, batch.episode_starts)
        return steps._replace(rewards=np.concatenate([steps.rewards[..., None], slopes], axis=-1))

    def context(self, transitions: Transitions) -> Tensor:
        raw = self._raw_context(transitions)
        return raw if self.context_normaliser is None else self.context_normaliser(raw)

    def _raw_context(self, transitions: Transitions) -> Tensor:
        """Rewards are raw: scaling them by family would tell the policy which one it is in."""
        parts = [
            self.raw_inputs(transitions.observations),
            self.policy.learner_actions(transitions.actions),
            torch.from_numpy(transitions.rewards)
            .float()
            .reshape(*transitions.terminated.shape, -1),
        ]
        if self._sees_next:
            parts.append(self.raw_inputs(transitions.next_observations))
        return torch.cat(parts, dim=-1)

    def noise(self, tasks: int, rng: np.random.Generator) -> Tensor:
        return torch.from_numpy(rng.standard_normal((tasks, self._latent_size), np.float32))

    def update_normalisers(self, batch: EpisodeBatch) -> None:
        self.update_normaliser(batch.observations[batch.valid])
        if self.context_normaliser is not None:
            self.context_normaliser.update(self._raw_context(self.evidence(batch))[batch.valid])


def _as_memory(belief: Belief) -> Memory:
    return {name: tensor.numpy() for name, tensor in belief._asdict().items()}


def _as_belief(memory: Memory) -> Belief:
    return Belief(*(torch.from_numpy(memory[name]) for name in Belief._fields))
