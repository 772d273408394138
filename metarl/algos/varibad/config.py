"""VariBAD's settings and presets. Quick to import: no PyTorch."""

from dataclasses import dataclass

from metarl.algos.presets import Preset, Traits
from metarl.algos.rl2.config import FeedbackSettings, RL2Settings
from metarl.config.settings import architecture, setting
from metarl.learners.config import CriticSettings, PPOSettings
from metarl.nets.config import FeedForwardGaussianSettings


@dataclass(frozen=True, kw_only=True)
class VariBADConfig(
    FeedbackSettings,
    CriticSettings,
    PPOSettings,
    FeedForwardGaussianSettings,
    defaults={"credit_across_episodes": True},
):
    latent_size: int = architecture(5, "dimensions of the belief", low=1, high=1024)
    encoder_size: int = architecture(64, "width of the GRU that gives it", low=1, high=8192)
    decoder_sizes: tuple[int, ...] = architecture(
        (64, 64), "layers that predict rewards from a draw of the belief", low=1, high=8192
    )
    kl_weight: float = setting(0.01, "weight of each belief's divergence from the last", low=0)
    belief_updates: int = setting(8, "gradient steps of the encoder and decoder an epoch", low=1)

    # RL2's, which a policy with no memory of its own doesn't have.
    chunk_length, critic_sees_memory, critic = 1, False, "neural"

    @staticmethod
    def _preset(traits: Traits, name: str) -> Preset:
        """RL2's trials and inputs, so that the two differ only in how they remember."""
        shared = RL2Settings._preset(traits, name)
        if name == "smoke":
            return shared | _TINY
        if name == "paper":
            return shared | _PAPER
        if traits.manipulation:
            return shared | _MANIPULATION
        return shared | {"policy_sizes": (64, 64), "previous_observation": traits.discrete_states}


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
    "critic_sees_goal": False,
    "discount": 0.95,
    "gae_lambda": 0.95,
}
_MANIPULATION: Preset = {
    "policy_sizes": (128, 128, 128),
    "latent_size": 16,
    "decoder_sizes": (128, 128),
    "belief_updates": 4,
}
