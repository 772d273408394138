"""PEARL's presets. Their aids are in `metarl.aids.tuned`."""

from metarl.algos.presets import Preset, Traits, evaluation_goals, whole_rounds

_TINY: Preset = {
    "trials": 2,
    "tasks": 4,
    "updates": 10,
    "meta_batch": 2,
    "batch_size": 32,
    "context_size": 16,
    "policy_sizes": (16,),
    "critic_sizes": (16,),
    "encoder_sizes": (16,),
    "evaluation_goals": 1,
}
_PAPERS: Preset = {
    "policy_sizes": (300, 300, 300),
    "critic_sizes": (300, 300, 300),
    "encoder_sizes": (200, 200, 200),
    "activation": "plain-relu",
    "learning_rate": 3e-4,
    "target_smoothing": 0.005,
    "temperature": 1.0,
    "learn_temperature": False,
    "normalise_rewards": False,
    "normalise_inputs": False,
    "posterior_context": False,
    "prior_episodes": 2,
    "posterior_episodes": 3,
    "trials": 5,
    "updates": 2000,
}
# Meta-World's presets were tuned and published so. Its goals change rewards, and not dynamics.
_META_WORLD: Preset = {"next_observation_in_context": False}
_MANIPULATION: Preset = {
    "discount": 0.97,
    "updates": 1000,
    "final_learning_rate_scale": 0.3,
}
_SHORT_EPISODES: Preset = {
    "steps": 500_000,
    "discount": 0.88,
    "policy_delay": 2,
    "target_smoothing": 0.02,
    "updates": 500,
    "posterior_episodes": 2,
    "context_episodes": 3,
    "context_size": 32,
    "latent_size": 3,
    "tasks": 1000,
}
# Enough tasks that the encoder can't learn their contexts by heart.
_NAVIGATION: Preset = {
    "steps": 4_000_000,
    "tasks": 2000,
    "trials": 200,
    "updates": 200,
    "meta_batch": 32,
    "context_size": 48,
    "latent_size": 3,
    "kl_weight": 3e-4,
    "policy_sizes": (64, 64),
    "critic_sizes": (64, 64, 64),
    "encoder_sizes": (64, 64, 64),
    "activation": "plain-relu",
    "discount": 0.8,
    "reward_scale": 1.0,
    "temperature": 0.1,
    "target_entropy": 0.0,
}
_LOCOMOTION: Preset = {
    "steps": 2_400_000,
    "tasks": 400,
    "trials": 40,
    "updates": 1000,
    "latent_size": 3,
    "kl_weight": 3e-4,
    "activation": "plain-relu",
    "discount": 0.95,
    "reward_scale": 0.5,
    "target_entropy": -0.5,
}
_MANY_JOINTS = 4


def preset_of(traits: Traits, preset: str) -> Preset:
    families = traits.families
    horizon = traits.horizon
    if preset == "smoke":
        return _TINY | {"steps": 8 * horizon}
    if preset == "paper":
        context = _META_WORLD if traits.short_episodes else {}
        return evaluation_goals(traits) | _PAPERS | context | _paper(traits)
    sizes: Preset = {
        "steps": 1_200_000 if families <= 10 else 8_000_000,
        "trials": whole_rounds(10, families),
        "tasks": max(100, 10 * families),
    }
    sizes |= evaluation_goals(traits)
    if traits.short_episodes and traits.held_out:
        return sizes | _META_WORLD | _MANIPULATION | _short_episodes(traits)
    if traits.manipulation:
        return sizes | _MANIPULATION
    if traits.small_actions:
        return sizes | _NAVIGATION
    return sizes | (_LOCOMOTION if traits.action_size >= _MANY_JOINTS else {})


def _short_episodes(traits: Traits) -> Preset:
    families = traits.families
    tuned = _SHORT_EPISODES | {"trials": whole_rounds(30, families)}
    if families > 1:
        tuned |= {"steps": 900_000 if families <= 10 else 5_000_000, "latent_size": 6}
    return tuned


def _paper(traits: Traits) -> Preset:
    """The published sizes.

    The papers sum the KL over an update's tasks, where metarl averages it.
    """
    if not traits.manipulation:
        return {
            "steps": 2_000_000,
            "batch_size": 16 * 256,
            "kl_weight": 16 * 0.1,
            "reward_scale": 5.0,
        }
    families = traits.families
    meta_batch = max(families, 10)
    return {
        "steps": 100_000_000,
        "tasks": 50 * families,
        "replay_size": 10_000_000,
        "latent_size": 7,
        "meta_batch": meta_batch,
        "batch_size": meta_batch * 1000,
        "context_size": 250,
        "kl_weight": meta_batch * 0.01,
        # garage's example has this. With the paper's 10,000, the policy saturates its tanh.
        "reward_scale": 10.0,
    }
