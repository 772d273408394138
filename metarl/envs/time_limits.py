"""The time limit that an environment keeps for itself: finding it, lifting it and enforcing it."""

import contextlib
import math
import numbers
from typing import Any, NamedTuple

import gymnasium

from metarl.envs.adapters import is_minigrid, layers_of

_ENFORCED = "_max_episode_steps"  # by a TimeLimit wrapper, Gymnasium's or gym's
# As garage, POPGym, Meta-World and others name it.
_NAMES = (
    _ENFORCED,
    "max_episode_length",
    "_max_episode_length",
    "max_path_length",
    "max_episode_steps",
)


class Limit(NamedTuple):
    holder: Any
    name: str
    steps: int


def declared_limits(env: gymnasium.Env) -> list[Limit]:
    """Every limit in an environment and its wrappers. BabyAI has none until an episode starts."""
    layers = layers_of(env)
    names = (*_NAMES, "max_steps") if is_minigrid(env) else _NAMES
    found = ((layer, name, getattr(layer, name, None)) for name in names for layer in layers)
    return [
        Limit(layer, name, int(steps))  # type: ignore[call-overload]
        for layer, name, steps in found
        if isinstance(steps, numbers.Real) and 0 < float(steps) < math.inf
    ]


def time_limit(env: gymnasium.Env) -> int | None:
    """The most steps in an episode: those of the tightest `TimeLimit`, or else as declared."""
    limits = declared_limits(env)
    if enforced := [limit.steps for limit in limits if limit.name == _ENFORCED]:
        return min(enforced)
    registered = getattr(env.spec, "max_episode_steps", None)
    return registered or next((limit.steps for limit in limits), None)


class LiftedLimit(gymnasium.Wrapper):
    """An environment whose limits are raised to `horizon`. `former` is the tightest of them."""

    def __init__(self, env: gymnasium.Env, horizon: int) -> None:
        super().__init__(env)
        short = [limit for limit in declared_limits(env) if limit.steps < horizon]
        self.former = min((limit.steps for limit in short), default=horizon)
        for limit in short:
            with contextlib.suppress(AttributeError):  # read-only, which needn't mean enforced
                setattr(limit.holder, limit.name, horizon)


class OwnLimit(gymnasium.Wrapper):
    """An environment whose episodes end at its task's limit, even if it only declares that."""

    def reset(self, **keywords: Any) -> tuple[Any, dict[str, Any]]:
        result = self.env.reset(**keywords)
        self._steps_left = time_limit(self.env) or math.inf
        return result

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._steps_left -= 1
        return observation, reward, terminated, truncated or self._steps_left <= 0, info
