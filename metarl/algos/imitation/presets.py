"""The presets of GAIL, AIRL and f-IRL. Their aids are in `metarl.aids.tuned`."""

from metarl.algos.ppo.presets import ppo_preset
from metarl.algos.presets import Preset, Traits
from metarl.algos.sac.presets import sac_preset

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


def over_ppo(traits: Traits, preset: str) -> Preset:
    return ppo_preset(traits, preset) | _changes(traits, preset, _OVER_PPO)


def over_sac(traits: Traits, preset: str) -> Preset:
    return sac_preset(traits, preset) | _changes(traits, preset, _OVER_SAC)


def _changes(traits: Traits, preset: str, tuned: Preset) -> Preset:
    """The changes to the inner learner's preset."""
    if preset == "smoke":
        return _TINY
    return tuned if traits.one_task and preset == "default" else {}
