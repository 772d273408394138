"""Scout's settings and presets. Quick to import: no PyTorch."""

from dataclasses import dataclass

from metarl.aids import tuned
from metarl.algos.presets import Preset, Traits
from metarl.algos.rl2.config import RL2Config
from metarl.algos.rl2.presets import preset_of
from metarl.config.settings import setting


@dataclass(frozen=True, kw_only=True)
class ScoutConfig(RL2Config):
    """RL2's settings, and the length of Scout's search."""

    search_episodes: int = setting(
        9, "episodes on a task after which each starts on the best trail found", low=1
    )

    tuned_aids = staticmethod(tuned.recurrent)

    @staticmethod
    def presets(traits: Traits, preset: str) -> Preset:
        """RL2's presets, trained for longer: with less noise left, a trail is followed better."""
        shared = preset_of(traits, preset)
        if preset != "default":
            return shared
        return shared | {"steps": max(shared["steps"], 2_400_000), "final_entropy_scale": 0.0}
