"""The small environments with discrete actions: bandits, tabular MDPs, rooms, a T-maze, catch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete, Tuple

from metarl.envs.spec import EnvSpec
from metarl.envs.task import ArraySlots, Simulator, Slots, Step, Task

MOVES = np.array([(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)])  # stay, right, left, up, down

_ALONG, _ACROSS = np.array([1, -1, 0, 0]), np.array([0, 0, 1, -1])  # right, left, up, down

_SCREEN_SIDE = 10
_RENDER_ZOOM = 32


def bandit_spec(arms: int) -> EnvSpec:
    return EnvSpec(Box(0, 1, (1,)), Discrete(arms), max_episode_length=1, goal_size=arms)


@dataclass(frozen=True)
class BanditSimulator(Simulator):
    def open(self, spec: EnvSpec) -> Slots:
        return BanditSlots()


class BanditSlots(Slots):
    """Bernoulli bandits (Duan et al. 2016, section 3.1), in which one pull is one episode.

    A task's `params` are its arms' chances of paying.
    """

    def set_tasks(self, tasks: Sequence[Task]) -> None:
        self._chances = np.array([task.params for task in tasks], np.float32)

    def reset(self, mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.zeros((len(mask), 1), np.float32)

    def step(self, actions: np.ndarray, active: np.ndarray, rng: np.random.Generator) -> Step:
        count = len(actions)
        paid = rng.random(count) < self._chances[np.arange(count), actions]
        return Step(
            observations=np.zeros((count, 1), np.float32),
            rewards=paid.astype(float),
            terminated=np.ones(count, bool),
            truncated=np.zeros(count, bool),
            successes=np.full(count, np.nan),
            goals=self._chances.copy(),
        )

    def save(self) -> None:
        """There is no state to save, since no episode outlasts its step."""

    def restore(self, saved: None) -> np.ndarray:
        return np.ones(len(self._chances), bool)


class Tables(NamedTuple):
    transitions: np.ndarray  # [state, action, next state]
    mean_rewards: np.ndarray  # [state, action]


def draw_tables(states: int, actions: int, rng: np.random.Generator) -> Tables:
    return Tables(
        rng.dirichlet(np.ones(states), (states, actions)), rng.normal(1, 1, (states, actions))
    )


def tabular_mdp_spec(states: int, actions: int, horizon: int) -> EnvSpec:
    """An MDP's spec, whose "goal" is each action's mean reward in the state where it is chosen."""
    return EnvSpec(Discrete(states), Discrete(actions), horizon, goal_size=actions)


@dataclass(frozen=True)
class TabularMDPSimulator(Simulator):
    def open(self, spec: EnvSpec) -> Slots:
        return TabularMDPSlots(spec)


class TabularMDPSlots(ArraySlots):
    """Random tabular MDPs (Duan et al. 2016, section 3.2), which start in state 0.

    A task's `params` are its `Tables`.
    """

    def __init__(self, spec: EnvSpec) -> None:
        self._horizon = spec.max_episode_length
        self._one_hot = np.eye(spec.observation_size, dtype=np.float32)

    def set_tasks(self, tasks: Sequence[Task]) -> None:
        self._thresholds = np.stack([task.params.transitions for task in tasks]).cumsum(-1)
        self._means = np.stack([task.params.mean_rewards for task in tasks])
        self.states, self.steps = np.zeros((2, len(tasks)), int)

    def reset(self, mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        self.restart(mask)
        return self._one_hot[self.states]

    def step(self, actions: np.ndarray, active: np.ndarray, rng: np.random.Generator) -> Step:
        count = len(actions)
        slots = np.arange(count)
        means = self._means[slots, self.states]
        # The last threshold is 1 but for rounding, so it is left out.
        thresholds = self._thresholds[slots, self.states, actions, :-1]
        self.advance((rng.random((count, 1)) >= thresholds).sum(-1), active)
        return Step(
            observations=self._one_hot[self.states],
            rewards=rng.normal(means[slots, actions]),
            terminated=np.zeros(count, bool),
            truncated=self.steps >= self._horizon,
            successes=np.full(count, np.nan),
            goals=means.astype(np.float32),
        )


@dataclass(frozen=True)
class Room(Simulator):
    """A square room that pays for each step on a hidden goal: a task's column and row."""

    side: int
    start: tuple[int, int]
    horizon: int
    miss: float  # the reward off the goal; on it, 1

    @property
    def spec(self) -> EnvSpec:
        place = Tuple([Discrete(self.side), Discrete(self.side)])
        return EnvSpec(place, Discrete(len(MOVES)), self.horizon, goal_size=2 * self.side)

    @property
    def repeats_itself(self) -> bool:
        return True

    def open(self, spec: EnvSpec) -> Slots:
        return RoomSlots(self)


class RoomSlots(ArraySlots):
    """Slots of rooms. A state is the agent's offset from the start."""

    def __init__(self, room: Room) -> None:
        self._room = room
        self._one_hot = np.eye(room.side, dtype=np.float32)

    def set_tasks(self, tasks: Sequence[Task]) -> None:
        self._goals = np.array([task.params for task in tasks])
        self.states = np.zeros_like(self._goals)
        self.steps = np.zeros(len(tasks), int)

    def reset(self, mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        self.restart(mask)
        return self._seen(self.states + self._room.start)

    def step(self, actions: np.ndarray, active: np.ndarray, rng: np.random.Generator) -> Step:
        room = self._room
        places = (self.states + room.start + MOVES[actions]).clip(0, room.side - 1)
        self.advance(places - room.start, active)
        arrived = (places == self._goals).all(axis=1)
        return Step(
            observations=self._seen(places),
            rewards=np.where(arrived, 1.0, room.miss),
            terminated=np.zeros(len(places), bool),
            truncated=self.steps >= room.horizon,
            successes=arrived,
            goals=self._seen(self._goals),
        )

    def _seen(self, places: np.ndarray) -> np.ndarray:
        return self._one_hot[places].reshape(len(places), -1)


@dataclass(frozen=True)
class TMaze(Simulator):
    """The passive T-maze (Ni et al. 2023, arXiv 2307.03864): one cue, to be recalled much later.

    A task's `params` is the way to turn: 1 for up, -1 for down.
    """

    corridor: int

    @property
    def spec(self) -> EnvSpec:
        """The spec. An observation is a flag for the junction, and the cue at the first step."""
        return EnvSpec(Box(-1, 1, (2,)), Discrete(len(_ALONG)), self.corridor + 1, goal_size=1)

    @property
    def repeats_itself(self) -> bool:
        return True

    def open(self, spec: EnvSpec) -> Slots:
        return TMazeSlots(self.corridor)


class TMazeSlots(ArraySlots):
    """Slots of T-mazes. A state is the cells walked; the junction comes at the last step."""

    def __init__(self, corridor: int) -> None:
        self._corridor = corridor

    def set_tasks(self, tasks: Sequence[Task]) -> None:
        self._cues = np.array([task.params for task in tasks])
        self.states, self.steps = np.zeros((2, len(tasks)), int)

    def reset(self, mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        self.restart(mask)
        return self._observations()

    def step(self, actions: np.ndarray, active: np.ndarray, rng: np.random.Generator) -> Step:
        length = self._corridor
        turned_rightly = (self.states == length) & (_ACROSS[actions] == self._cues)
        self.advance((self.states + _ALONG[actions]).clip(0, length), active)
        last = self.steps > length
        return Step(
            observations=self._observations(),
            rewards=np.where(last, turned_rightly, (self.states < self.steps) / -length),
            terminated=last,
            truncated=np.zeros_like(last),
            successes=turned_rightly,
            goals=self._cues[:, None].astype(np.float32),
        )

    def _observations(self) -> np.ndarray:
        shown = self.states == self._corridor, self._cues * (self.steps == 0)
        return np.stack(shown, axis=1).astype(np.float32)


class Catch(gymnasium.Env):
    """A game of pixels: a paddle gets 1 for catching a falling ball, and -1 for a miss."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}  # noqa: RUF012
    observation_space = Box(0, 255, (_SCREEN_SIDE, _SCREEN_SIDE), np.uint8)
    action_space = Discrete(3)
    max_episode_length = _SCREEN_SIDE - 1

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._row = 0
        self._ball, self._paddle = self.np_random.integers(_SCREEN_SIDE, size=2).tolist()
        return self._screen(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self._row += 1
        self._paddle = min(max(self._paddle + int(action) - 1, 0), _SCREEN_SIDE - 1)
        landed = self._row == _SCREEN_SIDE - 1
        caught = landed and self._ball == self._paddle
        return self._screen(), float(2 * caught - landed), landed, False, {"success": caught}

    def render(self) -> Any:
        return self._screen().repeat(_RENDER_ZOOM, axis=0).repeat(_RENDER_ZOOM, axis=1)

    def _screen(self) -> np.ndarray:
        screen = np.zeros((_SCREEN_SIDE, _SCREEN_SIDE), np.uint8)
        screen[self._row, self._ball] = screen[-1, self._paddle] = 255
        return screen
