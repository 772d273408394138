"""Environments written for the retired `gym`, as garage's were."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from metarl.errors import InputError


def as_gymnasium(env: Any) -> gymnasium.Env:
    if isinstance(env, gymnasium.Env):
        return env
    for part in ("observation_space", "action_space", "reset", "step"):
        if not hasattr(env, part):
            raise InputError(f"{type(env).__name__} is not an environment: it has no {part}")
    return _OldGymEnv(env)


class _OldGymEnv(gymnasium.Env):
    """Takes gym's and akro's spaces, `seed()`, a bare reset and a step of four values."""

    def __init__(self, env: Any) -> None:
        self._env = env
        self.observation_space = _converted(env.observation_space)
        self.action_space = _converted(env.action_space)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "_env":  # copying asks before there is an `_env`
            raise AttributeError(name)
        return getattr(self._env, name)

    @property
    def np_random(self) -> np.random.Generator:
        return self._env.np_random

    @np_random.setter
    def np_random(self, rng: np.random.Generator) -> None:
        if hasattr(self._env, "seed"):
            self._env.seed(int(rng.integers(2**32)))
        else:
            self._env.np_random = rng

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self.np_random = np.random.default_rng(seed)
        result = self._env.reset()
        has_info = isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)
        return result if has_info else (result, {})

    def step(self, action: Any) -> Any:
        result = self._env.step(action)
        if len(result) == 5:
            return result
        observation, reward, done, info = result
        truncated = bool(info.get("TimeLimit.truncated"))
        return observation, reward, done and not truncated, truncated, info

    def close(self) -> None:
        if hasattr(self._env, "close"):
            self._env.close()


def _converted(space: Any) -> spaces.Space:
    kinds = {kind.__name__ for kind in type(space).mro()}
    if isinstance(space, spaces.Space):
        return space
    if "Box" in kinds:
        return spaces.Box(space.low, space.high, dtype=space.dtype)
    if "Discrete" in kinds:
        return spaces.Discrete(space.n)
    if "Dict" in kinds:
        return spaces.Dict({key: _converted(part) for key, part in space.spaces.items()})
    if "Tuple" in kinds:
        return spaces.Tuple([_converted(part) for part in space.spaces])
    raise InputError(f"expected a Box, Dict, Tuple or Discrete space, got {space!r}")
