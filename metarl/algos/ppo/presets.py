"""The presets of PPO, TRPO, A2C and ACKTR. Their aids are in `metarl.aids.tuned`."""

from metarl.algos.multi_task.presets import ONE_TASK, PAPERS, TINY, common_to_all
from metarl.algos.presets import Preset, Traits


def _shared(traits: Traits, preset: str) -> Preset:
    families = traits.families
    horizon = traits.horizon
    common = common_to_all(traits)
    if preset == "smoke":
        quick = {"passes": 2, "minibatches": 2, "cg_iterations": 3}
        steps = min(horizon, 1000)
        return common | TINY | quick | {"slot_steps": steps, "steps": 2 * families * steps}
    if traits.image:
        return common | _from_pixels(traits, preset)
    if traits.one_task:  # Schulman et al. 2017, table 3, which is small enough for a CPU
        return (
            common
            | ONE_TASK
            | {
                "steps": 100_000 if preset == "default" else 1_000_000,
                "slot_steps": 2048,
                "policy_sizes": (64, 64),
                "critic_sizes": (64, 64),
                "activation": "tanh",
                "initial_std": 1.0,
                "learning_rate": 3e-4,
                "final_learning_rate_scale": 1.0,
                "max_grad_norm": 0.5,
                "passes": 10,
                "minibatches": 32,
                "entropy_bonus": 0.0,
                "overshoot_penalty": 0.0,
                "max_kl": 0.01,
                "fisher_share": 1.0,
                "cg_damping": 0.1,
            }
        )
    if preset == "paper":
        return (
            common
            | PAPERS
            | {
                "steps": 10_000_000 * families,
                "slots_per_family": max(100_000 // (families * horizon), 1),
                "slot_steps": horizon,
                "policy_sizes": (512, 512),
                "critic_sizes": (512, 512),
                "activation": "tanh",
                "gae_lambda": 0.97,
                "passes": 16,
                "entropy_bonus": 5e-3,
                "overshoot_penalty": 0.0,
                "final_learning_rate_scale": 1.0,
                "max_kl": 0.01,
            }
        )
    sizes = {
        "steps": 1_000_000 * families,
        "slots_per_family": 20 if families == 1 else max(40 // families, 1),
        "slot_steps": horizon,
    }
    return common | sizes | ({"initial_std": 0.05} if traits.small_actions else {})


_HARD_FAMILIES: Preset = {
    "policy_sizes": (256, 256, 256),
    "learning_rate": 7e-4,
    "entropy_bonus": 0.005,
}
_TEAM: Preset = {
    "steps": 320_000,
    "slots_per_family": 64,
    "slot_steps": 25,
    "policy_sizes": (128, 128),
    "critic_sizes": (128, 128),
    "activation": "relu",
    "normalise_inputs": True,
    "learning_rate": 1.5e-3,
    "final_learning_rate_scale": 0.1,
    "passes": 4,
    "minibatches": 4,
    "entropy_bonus": 0.01,
    "discount": 0.95,
    "gae_lambda": 0.7,
}


def ppo_preset(traits: Traits, preset: str) -> Preset:
    shared = _shared(traits, preset)
    families = traits.families
    if traits.team and preset == "default" and not traits.image:
        return shared | _TEAM
    if not traits.manipulation or preset != "default":
        return shared
    tuned = {"learning_rate": 1.5e-3, "gae_lambda": 0.85}
    if families == 1 or not traits.short_episodes:
        return shared | tuned
    short_episodes = {
        "steps": 100_000 * families,
        "slot_steps": 30,
        "slots_per_family": max(60 // families, 3),
        "discount": 0.95,
        "gae_lambda": 0.7,
        "minibatches": 8,
        "overlap": True,
    }
    hard = _HARD_FAMILIES | {"steps": 176_000 * families} if families > 10 else {}
    return shared | tuned | short_episodes | hard


def trpo_preset(traits: Traits, preset: str) -> Preset:
    if not traits.short_episodes or preset != "default" or not traits.few_families:
        return _shared(traits, preset)
    return ppo_preset(traits, preset) | {"max_kl": 0.03, "fisher_share": 0.5}


def a2c_preset(traits: Traits, preset: str) -> Preset:
    """The presets of A2C and ACKTR, whose configs' defaults are for one task."""
    families = traits.families
    common = common_to_all(traits)
    if preset == "smoke":
        horizon = traits.horizon
        sizes = {"slot_steps": min(horizon, 20), "collections": 5, "steps": 200 * families}
        return common | TINY | sizes
    common |= {"steps": (200_000 if traits.one_task else 1_000_000) * families}
    if preset == "paper":  # Wu et al. 2017, appendix B
        common |= PAPERS | {"steps": 10_000_000 * families, "entropy_bonus": 0.01}
    if traits.image:
        return common | {"policy_sizes": (256,), "critic_sizes": (256,), "activation": "plain-relu"}
    if traits.one_task:
        return common | {"threads": 1, "normalise_inputs": False}
    return common | {"slots_per_family": max(16 // families, 1)}


def _from_pixels(traits: Traits, preset: str) -> Preset:
    """Settings for images, after Schulman et al. 2017, table 5."""
    large = traits.large_images
    width = 256 if large else 64
    settings = {
        "steps": 150_000 if large else 40_000,
        "slots_per_family": 8,
        "slot_steps": 128,
        "policy_sizes": (width,),
        "critic_sizes": (width,),
        "activation": "relu",
        "learning_rate": 1e-3,
        "passes": 3,
        "minibatches": 8,
        "entropy_bonus": 0.01,
        "steps_at_once": 256,
    }
    published = {"steps": 10_000_000, "learning_rate": 2.5e-4, "minibatches": 4, "clip_range": 0.1}
    if preset == "paper":
        return settings | published
    tuned = {"motion_gain": 30.0, "discount": 0.97, "gae_lambda": 0.9, "learning_rate": 7e-4}
    return settings | (tuned if traits.atari else {})
