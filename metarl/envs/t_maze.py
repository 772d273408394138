"""The passive T-maze (Ni et al. 2023, arXiv 2307.03864): one cue, to be recalled much later."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Box, Discrete

from metarl.envs.spec import EnvSpec
from metarl.envs.task import ArraySlots, Simulator, Slots, Step, Task

_ALONG, _ACROSS = np.array([1, -1, 0, 0]), np.array([0, 0, 1, -1])  # right, left, up, down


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
