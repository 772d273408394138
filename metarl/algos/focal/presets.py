"""FOCAL's presets."""

from metarl.algos.presets import Preset, Traits, evaluation_goals

_TINY: Preset = {
    "steps": 500,
    "updates": 4,
    "meta_batch": 2,
    "batch_size": 32,
    "context_size": 16,
    "replay_size": 400,
    "policy_sizes": (16,),
    "critic_sizes": (16,),
    "encoder_sizes": (16,),
    "evaluation_goals": 1,
}
_PAPERS: Preset = {
    "steps": 400_000_000,
    "batch_size": 16 * 256,
    "context_size": 256,
    "latent_size": 20,
    "policy_sizes": (256, 256, 256),
    "critic_sizes": (256, 256, 256),
    "encoder_sizes": (256, 256, 256),
    "activation": "plain-relu",
    "learning_rate": 3e-4,
}
_USUAL: Preset = {
    "steps": 5_000_000,
    "context_encoder": "attention",
    "random_episodes": 1,
    "activation": "plain-relu",
    "discount": 0.95,
    "reward_scale": 0.5,
    "learning_rate": 2e-3,
    "final_learning_rate_scale": 0.1,
    "target_smoothing": 0.02,
    "policy_delay": 2,
}
# A gait is easier to copy from the data than to find again.
_ROBOT: Preset = {"steps": 4_000_000, "behaviour_weight": 0.5}
_NAVIGATION: Preset = {
    "steps": 1_500_000,
    "context_size": 32,
    "random_episodes": 2,
    "policy_sizes": (64, 64),
    "critic_sizes": (64, 64),
    "encoder_sizes": (64, 64),
    "learning_rate": 3e-3,
    "discount": 0.8,
    "reward_scale": 1.0,
}


def preset_of(traits: Traits, preset: str) -> Preset:
    if preset == "smoke":
        return _TINY
    if preset == "paper":
        return evaluation_goals(traits) | _PAPERS
    own = _NAVIGATION if traits.small_actions else _ROBOT if traits.many_inputs else {}
    return evaluation_goals(traits) | _USUAL | own
