"""Atari games, with Gymnasium's preprocessing (Machado et al. 2018)."""

from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec as Registration

ATARI_HORIZON = 27_000  # thirty minutes of play, at four frames a step


def is_atari(name: str) -> bool:
    registration = gymnasium.registry.get(name)
    return registration is not None and str(registration.entry_point).startswith("ale_py")


def make_atari(registration: Registration, **keywords: Any) -> gymnasium.Env:
    """Four grey frames of 84 by 84. A lost life doesn't end an episode, and rewards are raw."""
    import ale_py

    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    game = gymnasium.make(registration, frameskip=1, obs_type="grayscale", **keywords)
    return gymnasium.wrappers.FrameStackObservation(gymnasium.wrappers.AtariPreprocessing(game), 4)
