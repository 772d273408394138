"""A small task that is seen as pixels."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

_SIDE = 10
_ZOOM = 32


class Catch(gymnasium.Env):
    """A game of pixels: a paddle gets 1 for catching a falling ball, and -1 for a miss."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}  # noqa: RUF012
    observation_space = Box(0, 255, (_SIDE, _SIDE), np.uint8)
    action_space = Discrete(3)
    max_episode_length = _SIDE - 1

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._row = 0
        self._ball, self._paddle = self.np_random.integers(_SIDE, size=2).tolist()
        return self._screen(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self._row += 1
        self._paddle = min(max(self._paddle + int(action) - 1, 0), _SIDE - 1)
        landed = self._row == _SIDE - 1
        caught = landed and self._ball == self._paddle
        return self._screen(), float(2 * caught - landed), landed, False, {"success": caught}

    def render(self) -> Any:
        return self._screen().repeat(_ZOOM, axis=0).repeat(_ZOOM, axis=1)

    def _screen(self) -> np.ndarray:
        screen = np.zeros((_SIDE, _SIDE), np.uint8)
        screen[self._row, self._ball] = screen[-1, self._paddle] = 255
        return screen
