"""SAC's settings. Quick to import: no PyTorch."""

from dataclasses import dataclass

from metarl.aids import tuned
from metarl.algos.multi_task.config import OffPolicyMultiTaskSettings
from metarl.algos.sac.presets import sac_preset
from metarl.learners.config import (
    HindsightSettings,
    SACSettings,
    critic_gradient_rule,
    gradient_rule,
    overlap,
)
from metarl.nets.config import TrunkSettings


@dataclass(frozen=True, kw_only=True)
class SACMultiTaskSettings(OffPolicyMultiTaskSettings, SACSettings):
    pass


@dataclass(frozen=True, kw_only=True)
class SACConfig(SACMultiTaskSettings, HindsightSettings, TrunkSettings):
    """The settings of SAC."""

    gradient_rule: str = gradient_rule()
    critic_gradient_rule: str | None = critic_gradient_rule()
    overlap: bool = overlap()

    presets = staticmethod(sac_preset)
    tuned_aids = staticmethod(tuned.sac)
