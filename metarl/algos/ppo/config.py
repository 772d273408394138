"""The settings of PPO, TRPO, A2C and ACKTR. Quick to import: no PyTorch."""

from dataclasses import dataclass
from typing import ClassVar

from metarl.aids import tuned
from metarl.algos.multi_task.config import MultiTaskSettings
from metarl.algos.ppo.presets import a2c_preset, ppo_preset, trpo_preset
from metarl.learners.config import (
    KFACSettings,
    OptimiserSettings,
    PPOSettings,
    TRPOSettings,
    VIMESettings,
    critic_sizes,
)
from metarl.nets.config import RecurrentSettings, TrunkSettings


@dataclass(frozen=True, kw_only=True)
class OnPolicyMultiTaskSettings(
    MultiTaskSettings,
    RecurrentSettings,
    OptimiserSettings,
    defaults={"core": "mlp", "policy_sizes": (192, 192)},
):
    critic_sizes: tuple[int, ...] = critic_sizes()


@dataclass(frozen=True, kw_only=True)
class PPOConfig(OnPolicyMultiTaskSettings, PPOSettings, TrunkSettings, VIMESettings):
    """The settings of PPO."""

    presets = staticmethod(ppo_preset)
    tuned_aids = staticmethod(tuned.ppo)


@dataclass(frozen=True, kw_only=True)
class TRPOConfig(OnPolicyMultiTaskSettings, TRPOSettings, VIMESettings, defaults={"max_kl": 0.02}):
    """The settings of TRPO. The optimiser's are the critic's."""

    presets = staticmethod(trpo_preset)
    tuned_aids = staticmethod(tuned.trpo)


_ONE_STEP_A_BATCH = {
    "passes": 1,
    "minibatches": 1,
    "slots_per_family": 16,
    "slot_steps": 20,
    "collections": 10,
    "policy_sizes": (64, 64),
    "critic_sizes": (64, 64),
    "activation": "tanh",
    "final_learning_rate_scale": 0.0,
}


@dataclass(frozen=True, kw_only=True)
class A2CConfig(OnPolicyMultiTaskSettings, defaults=_ONE_STEP_A_BATCH | {"learning_rate": 1e-3}):
    """The settings of A2C."""

    samples_in_process: ClassVar[bool] = True
    presets = staticmethod(a2c_preset)


@dataclass(frozen=True, kw_only=True)
class ACKTRConfig(
    OnPolicyMultiTaskSettings, KFACSettings, defaults=_ONE_STEP_A_BATCH | {"learning_rate": 0.25}
):
    """The settings of ACKTR."""

    samples_in_process: ClassVar[bool] = True
    presets = staticmethod(a2c_preset)
