"""The settings of GAIL, AIRL and f-IRL. Quick to import: no PyTorch."""

from dataclasses import dataclass

from metarl.aids import tuned
from metarl.algos.imitation.presets import over_ppo, over_sac
from metarl.algos.ppo.config import OnPolicyMultiTaskSettings
from metarl.algos.sac.config import SACMultiTaskSettings
from metarl.config.settings import Settings, setting
from metarl.learners.config import PPOSettings


@dataclass(frozen=True, kw_only=True)
class ImitationSettings(Settings):
    demonstrations: str | None = setting(
        None,
        "the expert's episodes: an .npz from `metarl evaluate --save-episodes` or the imitation "
        "library, or a Minari data set",
    )
    state_indices: tuple[int, ...] = setting(
        (), "the entries of an observation that the reward may read; none means all", low=0
    )
    reward_sizes: tuple[int, ...] = setting(
        (64, 64), "the learned reward's layers", low=1, high=8192
    )
    reward_learning_rate: float = setting(1e-3, "its learning rate", above=0)
    reward_updates: int = setting(20, "its gradient steps in an epoch", low=1)
    reward_noise: float = setting(
        0.75, "blur the steps that it learns from, by this share of their standard deviation", low=0
    )
    reward_history: float = setting(
        0.5, "share of the policy's steps that it takes from earlier epochs", low=0, high=1
    )
    reward_penalty: float = setting(0.01, "weight of its squared outputs, to bound them", low=0)


@dataclass(frozen=True, kw_only=True)
class AdversarialSettings(ImitationSettings):
    state_only: bool = setting(False, "hide the action from the learned reward")


@dataclass(frozen=True, kw_only=True)
class FIRLSettings(ImitationSettings, defaults={"reward_penalty": 0.1}):
    divergence: str = setting(
        "forward-kl",
        "between the expert's states and the policy's; maxent is MaxEnt IRL",
        choices=("forward-kl", "reverse-kl", "jensen-shannon", "maxent"),
    )


@dataclass(frozen=True, kw_only=True)
class _OverPPO(OnPolicyMultiTaskSettings, PPOSettings):
    presets = staticmethod(over_ppo)
    tuned_aids = staticmethod(tuned.imitation)


@dataclass(frozen=True, kw_only=True)
class _OverSAC(SACMultiTaskSettings):
    presets = staticmethod(over_sac)


@dataclass(frozen=True, kw_only=True)
class GAILConfig(AdversarialSettings, _OverPPO):
    """The settings of GAIL over PPO."""


@dataclass(frozen=True, kw_only=True)
class GAILSACConfig(AdversarialSettings, _OverSAC):
    """The settings of GAIL over SAC."""


# The discriminator holds the newest policy's density, by which older steps look like the expert's.
_AIRL = {"reward_history": 0.0}


@dataclass(frozen=True, kw_only=True)
class AIRLConfig(AdversarialSettings, _OverPPO, defaults=_AIRL):
    """The settings of AIRL over PPO."""


@dataclass(frozen=True, kw_only=True)
class AIRLSACConfig(AdversarialSettings, _OverSAC, defaults=_AIRL):
    """The settings of AIRL over SAC."""


@dataclass(frozen=True, kw_only=True)
class FIRLConfig(FIRLSettings, _OverSAC):
    """The settings of f-IRL over SAC."""


@dataclass(frozen=True, kw_only=True)
class FIRLPPOConfig(FIRLSettings, _OverPPO):
    """The settings of f-IRL over PPO."""
