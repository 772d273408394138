"""The settings and presets of GAIL, AIRL and f-IRL. Quick to import: no PyTorch."""

from dataclasses import dataclass

from metarl.algos.ppo.config import OnPolicyMultiTaskSettings, ppo_preset
from metarl.algos.presets import Preset, Traits
from metarl.algos.sac.config import SACMultiTaskSettings, sac_preset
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
    reward_learning_rate: float = setting(1e-3, "Adam's step size for it", above=0)
    reward_updates: int = setting(20, "its gradient steps in an epoch", low=1)
    reward_noise: float = setting(
        0.75, "blur the steps that it learns from, by this share of their spread", low=0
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
    @staticmethod
    def _preset(traits: Traits, name: str) -> Preset:
        own_actions_only = {"random_start_steps": 0}  # the reward compares them with the expert's
        return ppo_preset(traits, name) | own_actions_only | _changes(traits, name, _OVER_PPO)


@dataclass(frozen=True, kw_only=True)
class _OverSAC(SACMultiTaskSettings):
    @staticmethod
    def _preset(traits: Traits, name: str) -> Preset:
        return sac_preset(traits, name) | _changes(traits, name, _OVER_SAC)


@dataclass(frozen=True, kw_only=True)
class GAILConfig(AdversarialSettings, _OverPPO):
    pass


@dataclass(frozen=True, kw_only=True)
class GAILSACConfig(AdversarialSettings, _OverSAC):
    pass


# The discriminator holds the newest policy's density, by which older steps look like the expert's.
_AIRL = {"reward_history": 0.0}


@dataclass(frozen=True, kw_only=True)
class AIRLConfig(AdversarialSettings, _OverPPO, defaults=_AIRL):
    pass


@dataclass(frozen=True, kw_only=True)
class AIRLSACConfig(AdversarialSettings, _OverSAC, defaults=_AIRL):
    pass


@dataclass(frozen=True, kw_only=True)
class FIRLConfig(FIRLSettings, _OverSAC):
    pass


@dataclass(frozen=True, kw_only=True)
class FIRLPPOConfig(FIRLSettings, _OverPPO):
    pass


_TINY: Preset = {"reward_sizes": (16,), "reward_updates": 2}
_OVER_PPO: Preset = {
    "steps": 120_000,
    "slots_per_family": 10,
    "slot_steps": 200,
    "minibatches": 8,
    "learning_rate": 2e-3,
    "final_learning_rate_scale": 0.1,
    "discount": 0.95,
    "gae_lambda": 0.9,
    "activation": "relu",
    "normalise_inputs": True,
    "initial_std": 1.2,
    "entropy_bonus": 0.01,
    "reward_noise": 1.0,
}
_OVER_SAC: Preset = {
    "steps": 12_000,
    "slots_per_family": 2,
    "slot_steps": 10,
    "collections": 20,
    "updates": 10,
    "warmup_steps": 400,
    "batch_size": 128,
    "policy_sizes": (64, 64),
    "critic_sizes": (64, 64),
    "activation": "relu",
    "learning_rate": 2e-3,
    "final_learning_rate_scale": 0.2,
    "target_smoothing": 0.02,
    "discount": 0.95,
    "temperature": 0.1,
    "target_entropy": 0.0,
    "threads": 1,
}


def _changes(traits: Traits, preset: str, tuned: Preset) -> Preset:
    """To the inner learner's preset."""
    if preset == "smoke":
        return _TINY
    return tuned if traits.one_task and preset == "default" else {}
