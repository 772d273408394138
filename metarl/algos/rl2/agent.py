"""RL2's agent: a recurrent policy that is told what its last action earned."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from metarl.algos.observing import ObservingAgent
from metarl.algos.recurrent import initial_memory, recurrent_act
from metarl.algos.slope import SLOPE_SIZE, slope, with_move
from metarl.envs.spec import EnvSpec
from metarl.errors import InputError
from metarl.nets.offsets import namespace
from metarl.nets.policy import Policy
from metarl.sampling.agent import Memory

# The last three entries of a feedback vector, after the last observation, action and slope.
_REWARD, _REWARD_CHANGE, _DONE = -3, -2, -1
# Compressed rewards and their changes count in full up to these, and by their logarithm beyond.
_FINE_REWARD, _FINE_CHANGE = 0.05, 1 / 300


class RL2Agent(ObservingAgent):
    """Memory is the core's state and the last step's "feedback". Both outlive an episode."""

    acts_on_rewards = True

    def __init__(self, spec: EnvSpec, config: Any) -> None:
        """`config` has `FeedbackSettings`, and those of its networks."""
        recalled_size = spec.observation_size * config.previous_observation
        if config.reward_slope and not (spec.positions and spec.frame_size):
            raise InputError("reward_slope needs a benchmark whose spec has positions and frames")
        self._sees_slope = config.reward_slope
        self._slope_start = recalled_size + spec.action_size
        feedback_size = self._slope_start + SLOPE_SIZE * config.reward_slope + 3
        super().__init__(spec, config, extra_inputs=feedback_size)
        self._recalled_size, self._feedback_size = recalled_size, feedback_size
        self._discrete, self._compresses = spec.discrete, config.compress_rewards
        self._units = spec.action_layout.units
        self.policy = self._make_policy(config)

    def _make_policy(self, config: Any) -> Policy:
        span = config.episodes_per_trial * config.episode_actions(self.spec)
        return Policy(self.input_size, self.spec, config, span=span)

    def initial_state(self, families: Sequence[str]) -> Memory:
        feedback = np.zeros((len(families), self._feedback_size), np.float32)
        feedback[:, _DONE] = 1
        memory = initial_memory(self.policy, len(families)) | {"feedback": feedback}
        shapes = {"slope_sums": (3, 4), "last_place": (3,)} if self._sees_slope else {}
        return memory | {k: np.zeros((len(families), *shapes[k]), np.float32) for k in shapes}

    def with_slope(self, memory: Memory, observations: np.ndarray) -> Memory:
        """The feedback gets its slope once the observation shows where the last action led."""
        if not self._sees_slope:
            return memory
        xp, start, last = namespace(observations), self.spec.positions[0], memory["feedback"]
        now, before = (observations[:, at : at + 3] for at in (start, start + self.spec.frame_size))
        place = now - (self.action_repeat - 1) / 2 * (now - before)  # a held action's mean place
        changes = last[:, _REWARD_CHANGE]
        changes = xp.sinh(changes) * _FINE_CHANGE if self._compresses else changes
        sums = with_move(memory["slope_sums"], place - memory["last_place"], changes)
        sums, feedback = sums * (1 - last[:, _DONE, None, None]), xp.zeros_like(last) + last
        feedback[:, self._slope_start : _REWARD] = slope(sums)
        return memory | {"feedback": feedback, "slope_sums": sums, "last_place": place}

    def act(
        self, memory: Memory, observations: np.ndarray, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, dict[str, np.ndarray], Memory]:
        memory = self.with_slope(memory, observations)
        inputs = self.inputs(observations, memory["feedback"])
        actions, extras, memory = recurrent_act(self.policy, inputs, memory, rng)
        return actions, extras | {"feedback": memory["feedback"]}, memory

    def observe(
        self,
        memory: Memory,
        observations: np.ndarray,
        actions: np.ndarray,
        rewards: np.ndarray,
        done: np.ndarray,
    ) -> Memory:
        last, recalled, xp = memory["feedback"], self._recalled_size, namespace(rewards)
        feedback = xp.zeros_like(last)
        feedback[:, :recalled] = observations[:, :recalled]
        if self._discrete:
            feedback[xp.arange(len(actions)), recalled + actions] = 1
        else:
            feedback[:, recalled : self._slope_start] = self._units.to_unit(actions)
        feedback[:, self._slope_start : _REWARD] = last[:, self._slope_start : _REWARD]
        if self._compresses:
            rewards = xp.arcsinh(rewards / _FINE_REWARD)
        feedback[:, _REWARD] = rewards
        # Whether the last move helped is how a hidden goal is found, and it is far smaller than
        # the reward itself. Across a reset it means nothing.
        change = (rewards - last[:, _REWARD]) * (1 - last[:, _DONE])
        feedback[:, _REWARD_CHANGE] = (
            xp.arcsinh(change / _FINE_CHANGE) if self._compresses else change
        )
        feedback[:, _DONE] = done
        return {**memory, "feedback": feedback}
