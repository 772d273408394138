"""Scout's settings and presets. Quick to import: no PyTorch."""

from dataclasses import dataclass

from metarl.algos.presets import Preset, Traits
from metarl.algos.rl2.config import RL2Config
from metarl.config.settings import setting


@dataclass(frozen=True, kw_only=True)
class ScoutConfig(RL2Config):
    search_episodes: int = setting(
        9, "episodes on a task after which each starts on the best trail found", low=1
    )

    @staticmethod
    def _preset(traits: Traits, name: str) -> Preset:
        """Longer than RL2's: the less noise is left, the better a trail is followed."""
        shared = RL2Config._preset(traits, name)
        if name != "default":
            return shared
        return shared | {"steps": max(shared["steps"], 2_400_000), "final_entropy_scale": 0.0}
