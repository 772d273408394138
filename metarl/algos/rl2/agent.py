"""RL2's agent: a recurrent policy that is told what its last action earned."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from metarl.algos.agents import NormalisingAgent, initial_memory, recurrent_act
from metarl.envs.spec import EnvSpec
from metarl.nets.policy import Policy
from metarl.sampling.agent import Memory
from metarl.sampling.batch import EpisodeBatch

# The last three entries of a feedback vector, after the last observation and action.
_REWARD, _REWARD_CHANGE, _DONE = -3, -2, -1
# Compressed rewards and their changes count in full up to these, and by their logarithm beyond.
_FINE_REWARD = 0.05
_FINE_CHANGE = 1 / 300
_MOMENTS = "reward_moments"
_MOMENTS_RATE = 0.001


def normalised(rewards: np.ndarray, moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rewards over their running deviation, and the [..., 2] mean and variance that follow."""
    mean = moments[..., 0] + _MOMENTS_RATE * (rewards - moments[..., 0])
    variance = moments[..., 1] + _MOMENTS_RATE * ((rewards - mean) ** 2 - moments[..., 1])
    moved = np.zeros_like(moments)
    moved[..., 0], moved[..., 1] = mean, variance
    return rewards / (variance**0.5 + 1e-8), moved


class RL2Agent(NormalisingAgent):
    """A recurrent policy, whose memory is its state and the last step's "feedback".

    Both outlive an episode, and that is how it adapts.
    """

    acts_on_rewards = True

    def __init__(self, spec: EnvSpec, config: Any) -> None:
        recalled = spec.environment.observation_size if config.previous_observation else 0
        feedback_size = recalled + spec.action_size + 3
        super().__init__(spec, config, spec.observation_size + feedback_size)
        self._recalled_size = recalled
        self._feedback_size = feedback_size
        self._compresses = config.compress_rewards
        self._normalises = getattr(config, "normalise_rewards", False)
        # The entries of memory that `observe` reads, which a batch keeps for each step.
        self.observed_memory = ("feedback", _MOMENTS) if self._normalises else ("feedback",)
        self._units = spec.action_layout.units
        self.policy = self.make_policy(config)

    def make_policy(self, config: Any) -> Policy:
        span = config.episodes_per_trial * config.episode_actions(self.spec)
        return Policy(self.input_size, self.spec, config, span=span)

    def initial_state(self, families: Sequence[str]) -> Memory:
        feedback = np.zeros((len(families), self._feedback_size), np.float32)
        feedback[:, _DONE] = 1
        memory = initial_memory(self.policy, len(families)) | {"feedback": feedback}
        if self._normalises:
            memory[_MOMENTS] = np.tile(np.array([0, 1], np.float32), (len(families), 1))
        return memory

    def act(
        self, memory: Memory, observations: np.ndarray, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, dict[str, np.ndarray], Memory]:
        inputs = self.inputs(observations, memory["feedback"])
        actions, extras, memory = recurrent_act(self.policy, inputs, memory, rng)
        return actions, extras | {name: memory[name] for name in self.observed_memory}, memory

    def observe(
        self,
        memory: Memory,
        observations: np.ndarray,
        actions: np.ndarray,
        rewards: np.ndarray,
        done: np.ndarray,
    ) -> Memory:
        last = memory["feedback"]
        recalled = self._recalled_size
        feedback = np.zeros_like(last)
        if recalled:
            feedback[:, :recalled] = self.spec.features.plain(observations)
        if self.spec.discrete:
            feedback[np.arange(len(actions)), recalled + actions] = 1
        else:
            feedback[:, recalled:_REWARD] = self._units.to_unit(actions)
        if self._normalises:
            rewards, moments = normalised(rewards, memory[_MOMENTS])
            memory = memory | {_MOMENTS: moments}
        if self._compresses:
            rewards = np.arcsinh(rewards / _FINE_REWARD)
        # Whether the last move helped is how a hidden goal is found, and it is far smaller than
        # the reward itself. Across a reset it means nothing.
        change = (rewards - last[:, _REWARD]) * (1 - last[:, _DONE])
        feedback[:, _REWARD] = rewards
        feedback[:, _REWARD_CHANGE] = (
            np.arcsinh(change / _FINE_CHANGE) if self._compresses else change
        )
        feedback[:, _DONE] = done
        return memory | {"feedback": feedback}

    def learner_rewards(self, batch: EpisodeBatch) -> np.ndarray:
        """A batch's rewards, on the scale on which the policy saw them."""
        if not self._normalises:
            return batch.rewards
        return normalised(batch.rewards, batch.agent_infos[_MOMENTS])[0]

    def raw_inputs(self, observations: np.ndarray, *extras: np.ndarray) -> Tensor:
        """The observation and the feedback, in the order that saved weights read them."""
        [feedback] = extras
        features = self.spec.features
        columns = (
            observations[..., features.own],
            feedback[..., :_REWARD],
            observations[..., features.from_rewards],
            feedback[..., _REWARD:],
            observations[..., features.engineered],
        )
        return torch.from_numpy(np.concatenate(columns, axis=-1))
