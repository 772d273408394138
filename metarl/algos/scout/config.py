"""Scout's settings and presets. Quick to import: no PyTorch."""

from dataclasses import dataclass

from metarl.aids import tuned
from metarl.algos.presets import Preset, Traits
from metarl.algos.rl2.config import RL2Config
from metarl.algos.rl2.presets import preset_of, with_ppo
from metarl.config.settings import setting


@dataclass(frozen=True, kw_only=True)
class ScoutConfig(RL2Config):
    """RL2's settings, and those of Scout's search."""

    policy_episodes: int = setting(
        3, "episodes on a task that the policy plays alone, unless one solves it", low=1
    )
    search_episodes: int = setting(
        9, "episodes on a task after which each starts on the best trail found", low=1
    )
    carry_trail: bool = setting(
        True, "move the trail to where the object lies, and leave it when its rewards don't come"
    )

    @staticmethod
    def presets(traits: Traits, preset: str) -> Preset:
        if _trains_as_rl2(traits, preset):
            return with_ppo(traits, preset)
        return preset_of(traits, preset) | {"final_entropy_scale": 0.0}

    @staticmethod
    def tuned_aids(traits: Traits, preset: str) -> Preset:
        return (tuned.rl2 if _trains_as_rl2(traits, preset) else tuned.recurrent)(traits, preset)


def _trains_as_rl2(traits: Traits, preset: str) -> bool:
    """Whether RL2's preset serves. Many families are learned better in trials of one episode."""
    return traits.families <= 10 or preset != "default"
