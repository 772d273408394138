"""SAC's settings and presets. Quick to import: no PyTorch."""

from dataclasses import dataclass

from metarl.algos.presets import BonusSettings, OverlapSettings, Preset, Traits
from metarl.algos.streaming.config import OffPolicyMultiTaskSettings
from metarl.algos.streaming.presets import continuous_replay
from metarl.learners.config import GradientRuleSettings, HindsightSettings, SACSettings
from metarl.nets.config import TrunkSettings


@dataclass(frozen=True, kw_only=True)
class SACMultiTaskSettings(SACSettings, OffPolicyMultiTaskSettings):
    pass


@dataclass(frozen=True, kw_only=True)
class SACConfig(
    OverlapSettings,
    BonusSettings,
    HindsightSettings,
    TrunkSettings,
    GradientRuleSettings,
    SACMultiTaskSettings,
):
    @staticmethod
    def _preset(traits: Traits, name: str) -> Preset:
        return sac_preset(traits, name)


_SHORT_EPISODES: Preset = {
    "offsets": True,
    "action_repeat": 4,
    "episode_length": 160,
    "success_bonus": 3.0,
    "slot_steps": 5,
    "collections": 80,
    "updates": 8,
    "discount": 0.9,
    "policy_delay": 2,
    "target_smoothing": 0.02,
    "final_learning_rate_scale": 0.3,
}


def sac_preset(traits: Traits, preset: str) -> Preset:
    haarnoja_et_al = {"learning_rate": 3e-4, "temperature": 1.0}
    settings = continuous_replay(traits, preset, haarnoja_et_al, (256, 256))
    if traits.goal_conditioned and preset == "default":
        return settings | {"temperature": 0.02}
    families = traits.families
    if traits.metaworld and preset == "default" and families > 1:
        return (
            settings
            | _SHORT_EPISODES
            | {"steps": (40_000 if families <= 10 else 120_000) * families}
        )
    return settings
