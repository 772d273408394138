"""A square room with a goal that can't be seen, and pays for every step that ends on it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Discrete, Tuple

from metarl.envs.spec import EnvSpec
from metarl.envs.task import ArraySlots, Simulator, Slots, Step, Task

MOVES = np.array([(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)])  # stay, right, left, up, down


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
