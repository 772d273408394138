"""The agent of AD and DPT: a transformer that reads a trial a step at a time."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from metarl.algos.agents import NormalisingAgent
from metarl.algos.in_context.config import InContextSettings
from metarl.envs.spec import EnvSpec
from metarl.nets.cores import State
from metarl.nets.distributions import action_head
from metarl.nets.transformer import Transformer
from metarl.nets.trunks import hidden_layers
from metarl.offline.dataset import Steps
from metarl.sampling.agent import Memory

_INITIAL_STD = 0.5


class InContextPolicy(nn.Module):
    """An encoder of tokens, a causal transformer, and a head on the outputs of the two."""

    def __init__(
        self, inputs: int, spec: EnvSpec, config: InContextSettings, *, ordered: bool
    ) -> None:
        super().__init__()
        self._mask = spec.action_mask
        self.encoder, width = hidden_layers(inputs, config.encoder_sizes, config.activation)
        self.core: Transformer | None = None
        if length := config.context_length:
            shape = {"layers": config.core_layers, "heads": config.core_heads, "context": length}
            self.core = Transformer(width, config.core_size, length, **shape, ordered=ordered)
            width += config.core_size
        self.head, width = hidden_layers(width, config.head_sizes, config.activation)
        self.actions = action_head(width, spec.action_layout, _INITIAL_STD, heads=1)

    def initial_state(self, trials: int) -> State:
        return {} if self.core is None else self.core.initial_state(trials)

    def forward(self, tokens: Tensor) -> Tensor:
        """The distribution of the action at each of [window, time, input] tokens."""
        features = self.encoder(tokens)
        if self.core is not None:
            features = torch.cat([features, self.core.from_the_start(features)], dim=-1)
        return self._distributions(features, tokens)

    def step(self, tokens: Tensor, state: State) -> tuple[Tensor, State]:
        features = self.encoder(tokens)
        if self.core is not None:
            recalled, state = self.core.step(features, state)
            features = torch.cat([features, recalled], dim=-1)
        return self._distributions(features, tokens), state

    def _distributions(self, features: Tensor, tokens: Tensor) -> Tensor:
        distributions = self.actions(self.head(features))
        if self._mask is None:
            return distributions
        return self.actions.restricted(distributions, tokens[..., self._mask])


class InContextAgent(NormalisingAgent):
    """A policy whose token is an observation and the "last step": its observation, action, reward
    and end. The rest of its memory is the transformer's cache.

    Without `ordered`, it can't tell in which order its context came.
    """

    def __init__(self, spec: EnvSpec, config: InContextSettings, *, ordered: bool) -> None:
        self._changes = config.reward_changes
        described = spec.observation_size + spec.action_size + self._changes + 2
        step_size = described if config.context_length else 0
        super().__init__(spec, config, spec.observation_size + step_size)
        self.adapts = self.acts_on_rewards = bool(config.context_length)
        self._step_size = step_size
        self.policy = InContextPolicy(self.input_size, spec, config, ordered=ordered)
        self._cache = tuple(self.policy.initial_state(0))
        # A distribution's parameters are means, log standard deviations and log-probabilities.
        numbers, temperature = spec.action_layout.numbers, config.action_temperature
        counts = numbers, numbers, spec.action_size - numbers
        self._scales = np.repeat(np.array([1, 1, 1 / temperature], np.float32), counts)
        self._shifts = np.repeat(np.array([0, math.log(temperature) / 2, 0], np.float32), counts)

    def initial_state(self, families: Sequence[str]) -> Memory:
        cache = {name: x.numpy() for name, x in self.policy.initial_state(len(families)).items()}
        no_step = np.zeros((len(families), self._step_size), np.float32)
        no_step[:, -1:] = 1
        return cache | {"last step": no_step}

    def act(
        self, memory: Memory, observations: np.ndarray, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, dict[str, np.ndarray], Memory]:
        before = {name: torch.from_numpy(memory[name]) for name in self._cache}
        outputs, after = self.policy.step(self.inputs(observations, memory["last step"]), before)
        # What was written in place stays the same array, which spares the rollout loop a copy.
        changed = {name: after[name].numpy() for name in before if after[name] is not before[name]}
        tempered = outputs.numpy() * self._scales + self._shifts
        return self.policy.actions.choose(tempered, rng), {}, memory | changed

    def observe(
        self,
        memory: Memory,
        observations: np.ndarray,
        actions: np.ndarray,
        rewards: np.ndarray,
        done: np.ndarray,
    ) -> Memory:
        if not self._step_size:
            return memory
        last_rewards, last_done = memory["last step"][:, -2:].T
        changes = (rewards - last_rewards) * (1 - last_done)
        step = self._described(observations, actions, changes, rewards, done)
        return memory | {"last step": step}

    def token_parts(self, windows: Steps) -> tuple[np.ndarray, np.ndarray]:
        """The observations and last steps that it would have acted on in a data set's windows."""
        before = Steps(*(field[:, :-1] for field in windows))
        rewards, done = before.rewards, before.done
        changes = np.zeros_like(rewards)  # a window's first has none, like an episode's
        changes[:, 1:] = np.diff(rewards) * ~done[:, :-1]
        last = self._described(before.observations, before.actions, changes, rewards, done)
        last[~before.valid, :-1] = 0
        return windows.observations[:, 1:], last[..., : self._step_size]

    def _described(
        self,
        observations: np.ndarray,
        actions: np.ndarray,
        changes: np.ndarray,
        rewards: np.ndarray,
        done: np.ndarray,
    ) -> np.ndarray:
        numbers = (changes, rewards, done) if self._changes else (rewards, done)
        parts = observations, self.spec.action_layout.vectors(actions), np.stack(numbers, -1)
        return np.concatenate([part.astype(np.float32) for part in parts], axis=-1)
