"""VariBAD's presets. Their aids are in `metarl.aids.tuned`."""

from metarl.algos.presets import Preset, Traits
from metarl.algos.rl2 import presets as rl2

_TINY: Preset = {
    "policy_sizes": (16,),
    "encoder_size": 16,
    "decoder_sizes": (16,),
    "belief_updates": 2,
}
_PAPER: Preset = {
    "steps": 20_000_000,
    "trials": 16,
    "policy_sizes": (32,),
    "critic_sizes": (32,),
    "decoder_sizes": (32, 32),
    "activation": "tanh",
    "discount": 0.95,
    "gae_lambda": 0.95,
}
_MANIPULATION: Preset = {
    "policy_sizes": (128, 128, 128),
    "latent_size": 16,
    "decoder_sizes": (128, 128),
    "belief_updates": 4,
}


def preset_of(traits: Traits, preset: str) -> Preset:
    """RL2's trials and inputs, so that the two differ only in how they remember."""
    shared = rl2.preset_of(traits, preset) | {"credit_across_episodes": True}
    if preset == "smoke":
        return shared | _TINY
    if preset == "paper":
        return shared | _PAPER
    if traits.manipulation:
        return shared | _MANIPULATION
    return shared | {"policy_sizes": (64, 64), "previous_observation": traits.discrete_states}
