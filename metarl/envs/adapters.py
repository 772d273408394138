"""Adapters that give an environment Gymnasium's strict contract, and spaces that metarl reads.

They cover loose contracts and the retired `gym`'s, action masks in an info, Atari's preprocessing
(Machado et al. 2018), and the missions of MiniGrid and BabyAI.
"""

import inspect
import itertools
import sys
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec as Registration

from metarl.envs.boundary.actions import ActionLayout
from metarl.envs.spec import ACTION_MASK
from metarl.envs.team import TeamEnv, is_pettingzoo
from metarl.errors import InputError

_MAKES_OWN = (gymnasium.wrappers.OrderEnforcing, gymnasium.wrappers.TimeLimit)

ATARI_HORIZON = 27_000  # thirty minutes of play, at four frames a step

# MiniGrid's words, in the order that saved weights depend on. Index 0 follows a sentence's end.
_WORDS = (
    "- , a after agent and at avoid ball behind blue box door empty end fetch find floor from "
    "front get go goal green grey hallway in key lava left matching maze must near next object of "
    "on open opening pick purple put reach red right room rooms square the then to traverse "
    "unlock unseen up use wall yellow you your"
)
_INDICES = {word: index for index, word in enumerate(_WORDS.split())}
_LONGEST_INSTRUCTION = 72  # BabyAI's: four clauses of 17 words, and what joins them


def as_gymnasium(env: Any) -> gymnasium.Env:
    inner = env
    while type(inner) in _MAKES_OWN:
        inner = inner.env
    if isinstance(inner, _Lenient):
        return env
    if is_pettingzoo(env):
        return _Lenient(TeamEnv(env))
    if isinstance(env, gymnasium.vector.VectorEnv) or hasattr(env, "step_async"):
        raise InputError(
            f"{type(env).__name__} is a vector of environments; give metarl one, of which it "
            "makes as many as it needs"
        )
    for part in ("observation_space", "action_space", "reset", "step"):
        if getattr(env, part, None) is None:
            raise InputError(f"{type(env).__name__} is not an environment: it has no {part}")
    return _Lenient(env if isinstance(env, gymnasium.Env) else _OldGymEnv(env))


def layers_of(env: Any) -> list[Any]:
    """An environment's wrappers, Gymnasium's or gym's, from the outside in, and then itself."""
    inner = getattr(env, "__dict__", {}).get("_env" if isinstance(env, _OldGymEnv) else "env")
    return [env, *layers_of(inner)] if hasattr(inner, "step") else [env]


def make_registered(registration: Any, **keywords: Any) -> gymnasium.Env:
    """Call `gymnasium.make`, and adapt the environment inside the wrappers that it adds."""
    env = holder = gymnasium.make(registration, disable_env_checker=True, **keywords)
    while isinstance(getattr(holder, "env", None), gymnasium.Wrapper):
        holder = holder.env  # type: ignore[attr-defined]
    if isinstance(holder, _MAKES_OWN):
        holder.env = as_gymnasium(holder.env)
    return env


class _Lenient(gymnasium.Wrapper):
    """A wrapper that gives Gymnasium's strict contract to an environment that bends it.

    It takes gym's and akro's spaces, a reset with no seed or no info, and a step of four values.
    """

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        self.observation_space = _converted(env.observation_space)
        self.action_space = _converted(env.action_space)
        named = inspect.signature(env.reset).parameters
        takes_any = any(each.kind is each.VAR_KEYWORD for each in named.values())
        self._reset_takes = {name for name in ("seed", "options") if takes_any or name in named}
        self._seeds_itself = False
        self._no_options = {"options": None} if "options" in named else {}

    @property
    def spec(self) -> Any:  # type: ignore[override]
        return self.env.spec

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None and not self._seeds_itself:
            self._seed(seed)
        given: dict[str, Any] = self._no_options if options is None else {"options": options}
        given = given | {"seed": seed}
        result: Any = self.env.reset(**{k: given[k] for k in given.keys() & self._reset_takes})
        self._seeds_itself |= seed is not None and self.unwrapped._np_random_seed == seed
        if result is None:
            raise InputError("reset must return an observation and an info, but returned None")
        return (result[0], result[1] or {}) if self._has_info(result) else (result, {})

    def step(self, action: Any) -> Any:
        result: Any = self.env.step(action)
        if type(result) is tuple and len(result) == 5 and type(result[4]) is dict:
            return result
        if not isinstance(result, tuple | list) or len(result) not in (4, 5):
            raise InputError(
                "step must return an observation, a reward, terminated, truncated and an info, "
                f"but returned {result!r:.80}"
            )
        info = {} if result[-1] is None else result[-1]
        if not isinstance(info, Mapping):
            raise InputError(f"step's last value, the info, must be a dict, but is {info!r:.80}")
        if len(result) == 5:
            return *result[:4], info
        observation, reward, done, _ = result
        truncated = bool(info.get("TimeLimit.truncated"))
        return observation, reward, not truncated and done, truncated, info

    def _seed(self, seed: int) -> None:
        """Seed an environment whose reset may ignore its seed, as that reset would have."""
        base: Any = self.env.unwrapped
        if isinstance(base, _OldGymEnv) and "seed" in self._reset_takes:
            return
        if "seed" not in self._reset_takes and callable(getattr(base, "seed", None)):
            base.seed(seed)
        elif isinstance(base._np_random, np.random.Generator | None):
            base.np_random = np.random.default_rng(seed)

    def _has_info(self, result: Any) -> bool:
        if not isinstance(result, tuple | list) or len(result) != 2:
            return False
        space = self.observation_space
        last = result[1]
        if isinstance(space, spaces.Tuple) and len(space) == 2 and isinstance(last, Mapping):
            own = space[1]  # a bare observation may itself end with a dict
            return not (isinstance(own, spaces.Dict) and last and set(last) == set(own.keys()))
        return last is None or isinstance(last, Mapping)


class _OldGymEnv(gymnasium.Env):
    """Any object with an environment's members, seeded by its `seed()` or its `np_random`."""

    def __init__(self, env: Any) -> None:
        self._env = env
        self.observation_space, self.action_space = env.observation_space, env.action_space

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

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        if seed is not None:
            self.np_random = np.random.default_rng(seed)
        return self._env.reset()

    def step(self, action: Any) -> Any:
        return self._env.step(action)

    def close(self) -> None:
        if hasattr(self._env, "close"):
            self._env.close()


def _converted(space: Any) -> Any:
    kinds = {kind.__name__ for kind in type(space).mro()}
    if isinstance(space, spaces.Space):
        return space
    if "Box" in kinds:
        return spaces.Box(space.low, space.high, dtype=space.dtype)
    if "Discrete" in kinds:
        return spaces.Discrete(space.n, start=getattr(space, "start", 0))
    if "MultiDiscrete" in kinds:
        return spaces.MultiDiscrete(space.nvec)
    if "MultiBinary" in kinds:
        return spaces.MultiBinary(space.n)
    if "Dict" in kinds:
        return spaces.Dict({key: _converted(part) for key, part in space.spaces.items()})
    if "Tuple" in kinds:
        return spaces.Tuple([_converted(part) for part in space.spaces])
    raise InputError(f"expected a space of Gymnasium's, gym's or akro's, got {space!r:.80}")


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


def is_atari(name: str) -> bool:
    registration = gymnasium.registry.get(name)
    return registration is not None and str(registration.entry_point).startswith("ale_py")


def atari_keywords(horizon: int) -> dict[str, Any]:
    """The keywords of a game that may last `horizon` steps."""
    unlimited = {"max_num_frames_per_episode": 0} if horizon > ATARI_HORIZON else {}
    return {"disable_env_checker": True, **unlimited}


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


def minigrid_in_use() -> bool:
    return "minigrid" in sys.modules


def is_minigrid(env: gymnasium.Env) -> bool:
    return any(kind.__name__ == "MiniGridEnv" for kind in type(env.unwrapped).mro())


def minigrid_horizon(env: gymnasium.Env) -> int | None:
    """A MiniGrid environment's `max_steps`. BabyAI's is 0 until an episode has been drawn."""
    return env.get_wrapper_attr("max_steps") if is_minigrid(env) else None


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
        places = max(len(_words_of(text)) for text in every) if len(every) > 1 else 0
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
        words = _words_of(observation["mission"])
        indices = np.zeros(self._places, np.int64)
        if len(words) > self._places or not _INDICES.keys() >= set(words):
            raise InputError(
                f"the mission {observation['mission']!r} is beyond MiniGrid's own; encode it with "
                "--wrappers"
            )
        indices[: len(words)] = [_INDICES[word] for word in words]
        return {**observation, "mission": indices}


def _words_of(text: str) -> list[str]:
    return text.replace(",", " ,").split()
