"""Atari games, with Gymnasium's preprocessing (Machado et al. 2018)."""

from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec as Registration

from metarl.errors import InputError

ATARI_HORIZON = 27_000  # thirty minutes of play, at four frames a step


def is_atari(name: str) -> bool:
    registration = gymnasium.registry.get(name)
    return registration is not None and str(registration.entry_point).startswith("ale_py")


def make_atari(registration: Registration, **keywords: Any) -> gymnasium.Env:
    """A game seen as four grey frames of 84 by 84, with raw rewards and all its lives."""
    import ale_py

    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    if keywords.get("obs_type") == "ram":
        return gymnasium.make(registration, **keywords)
    for key in ("frameskip", "obs_type"):
        if key in keywords:
            raise InputError(f"Atari's preprocessing sets {key} itself, unless obs_type is ram")
    game: Any = gymnasium.make(registration, frameskip=1, obs_type="grayscale", **keywords)
    # Backgammon and Video Checkers have no action that does nothing.
    can_idle = game.unwrapped.get_action_meanings()[0] == "NOOP" and not keywords.get("continuous")
    frames = gymnasium.wrappers.AtariPreprocessing(game, noop_max=30 if can_idle else 0)
    return gymnasium.wrappers.FrameStackObservation(frames, 4)
