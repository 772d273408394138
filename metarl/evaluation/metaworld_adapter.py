"""A trained agent behind the interface that `metaworld.evaluation` calls."""

from typing import Any

import numpy as np
from metaworld.env_dict import ALL_V3_ENVIRONMENTS

from metarl.envs.metaworld.suites import OBSERVATION_SIZE
from metarl.errors import InputError
from metarl.evaluation.trained_agent import TrainedAgent

_FAMILIES = {kind.__name__: family for family, kind in ALL_V3_ENVIRONMENTS.items()}


class MetaWorldAdapter:
    """One copy of `agent` for each of `envs`, a vector environment that Meta-World made.

    Meta-World's evaluator hands over no rewards in scored episodes. RL2 acts on them, so its
    `envs` need `recurrent_info_in_obs=True`, which adds them to the observations.
    """

    def __init__(self, agent: TrainedAgent, envs: Any) -> None:
        if agent.benchmark.spec.observation_size != OBSERVATION_SIZE:
            raise InputError(f"a policy for {agent.benchmark.name} can't play Meta-World")
        self._families = [_FAMILIES[name] for name in envs.get_attr("task_name")]
        self._reward_scale = 0.0
        if agent._agent.acts_on_rewards:
            try:
                self._reward_scale = 10.0 if envs.get_attr("_normalize_reward")[0] else 1.0
            except AttributeError:
                raise InputError(
                    "this policy acts on rewards; make the environments with "
                    "recurrent_info_in_obs=True"
                ) from None
        self._agents = [agent.copy() for _ in self._families]
        self.init()

    def init(self) -> None:
        for agent, family in zip(self._agents, self._families, strict=True):
            agent.reset(family)
        self._under_way = np.zeros(len(self._agents), bool)

    def adapt_action(self, observations: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        return self._act(observations, explore=True), {}

    def step(self, timestep: Any) -> None:
        # A timestep lacks the observation that it led to, so the one before stands in for it.
        for index, agent in enumerate(self._agents):
            ends = timestep.terminated[index], timestep.truncated[index]
            seen = timestep.observation[index, :OBSERVATION_SIZE]
            agent.observe(seen, timestep.reward[index], *ends)
            self._under_way[index] = not any(ends)

    def adapt(self) -> None:
        for agent in self._agents:
            agent.finish_exploring()
        self._under_way[:] = False

    def reset(self, env_mask: np.ndarray) -> None:
        self._under_way &= ~env_mask

    def eval_action(self, observations: np.ndarray) -> np.ndarray:
        for index in self._under_way.nonzero()[0]:
            seen, reward = observations[index], observations[index, -2] * self._reward_scale
            self._agents[index].observe(seen[:OBSERVATION_SIZE], reward, False, False)
        return self._act(observations, explore=False)

    def _act(self, observations: np.ndarray, *, explore: bool) -> np.ndarray:
        for index in (~self._under_way).nonzero()[0]:
            self._agents[index].begin_episode(explore=explore)
        self._under_way[:] = True
        frames = observations[:, :OBSERVATION_SIZE]
        return np.array([a.act(frame) for a, frame in zip(self._agents, frames, strict=True)])
