"""Moving an environment's action mask from its info into its observation."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from metarl.envs.boundary.actions import ActionLayout
from metarl.envs.old_gym import as_gymnasium
from metarl.envs.spec import ACTION_MASK
from metarl.errors import InputError


def make_masked(make_env: Callable[..., Any], **keywords: Any) -> gymnasium.Env:
    return _MaskInObservation(as_gymnasium(make_env(**keywords)))


class _MaskInObservation(gymnasium.Wrapper):
    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        if (actions := ActionLayout(env.action_space)).numbers:
            raise InputError(
                f"action masks need Discrete actions, or other choices, got {env.action_space}"
            )
        mask = spaces.MultiBinary(actions.size)
        self.observation_space = spaces.Dict(
            {ACTION_MASK: mask, "observation": env.observation_space}
        )

    def reset(self, **keywords: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**keywords)
        return _with_mask(observation, info), info

    def step(self, action: Any) -> Any:
        observation, *rest, info = self.env.step(action)
        return _with_mask(observation, info), *rest, info


def _with_mask(observation: Any, info: Any) -> dict[str, Any]:
    if ACTION_MASK not in info:
        raise InputError(f'action_masks needs info["{ACTION_MASK}"] from every reset and step')
    mask = info[ACTION_MASK]
    if isinstance(mask, tuple):  # as Gymnasium masks a MultiDiscrete
        mask = np.hstack(mask)
    return {ACTION_MASK: mask, "observation": observation}
