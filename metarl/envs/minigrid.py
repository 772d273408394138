"""MiniGrid and BabyAI, whose observations have a sentence in them."""

import itertools
import sys
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from metarl.errors import InputError

# Listed here, because saved weights depend on the order. Index 0 follows a sentence's end.
_WORDS = (
    "- , a after agent and at avoid ball behind blue box door empty end fetch find floor from "
    "front get go goal green grey hallway in key lava left matching maze must near next object of "
    "on open opening pick purple put reach red right room rooms square the then to traverse "
    "unlock unseen up use wall yellow you your"
)
_INDICES = {word: index for index, word in enumerate(_WORDS.split())}
_LONGEST_INSTRUCTION = 72  # BabyAI's: four clauses of 17 words, and what joins them


def minigrid_in_use() -> bool:
    return "minigrid" in sys.modules


def minigrid_horizon(env: gymnasium.Env) -> int | None:
    """A MiniGrid environment's `max_steps`. BabyAI's is 0 until an episode has been drawn."""
    kinds = {kind.__name__ for kind in type(env.unwrapped).mro()}
    return env.get_wrapper_attr("max_steps") if "MiniGridEnv" in kinds else None


def with_readable_mission(env: gymnasium.Env) -> gymnasium.Env:
    """Encode a MiniGrid mission as a choice for each word, or as a constant if it never varies."""
    space: Any = env.observation_space
    mission: Any = space.get("mission") if isinstance(space, spaces.Dict) else None
    if getattr(mission, "mission_func", None) is None:
        return env
    places = _LONGEST_INSTRUCTION
    if type(mission).__name__ == "MissionSpace":  # BabyAI's subclass lists no missions
        fillings = itertools.product(*mission.ordered_placeholders or ())
        every = {mission.mission_func(*filling) for filling in fillings}
        places = max(len(_split(text)) for text in every) if len(every) > 1 else 0
    return _Mission(env, places)


class _Mission(gymnasium.ObservationWrapper):
    def __init__(self, env: Any, places: int) -> None:
        super().__init__(env)
        self._places = places
        words = spaces.MultiDiscrete([len(_INDICES)] * places) if places else spaces.Discrete(1)
        self.observation_space = spaces.Dict({**env.observation_space.spaces, "mission": words})

    def observation(self, observation: Any) -> Any:
        if not self._places:
            return {**observation, "mission": 0}
        words = _split(observation["mission"])
        indices = np.zeros(self._places, np.int64)
        if len(words) > self._places or not _INDICES.keys() >= set(words):
            raise InputError(
                f"the mission {observation['mission']!r} is beyond MiniGrid's own; encode it with "
                "--wrappers"
            )
        indices[: len(words)] = [_INDICES[word] for word in words]
        return {**observation, "mission": indices}


def _split(text: str) -> list[str]:
    return text.replace(",", " ,").split()
