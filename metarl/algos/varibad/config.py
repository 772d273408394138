"""VariBAD's settings. Quick to import: no PyTorch."""

from dataclasses import dataclass

from metarl.aids import tuned
from metarl.algos.rl2.config import TrialSettings
from metarl.algos.varibad.presets import preset_of
from metarl.config.settings import architecture, setting
from metarl.learners.config import PPOSettings
from metarl.nets.config import GaussianSettings


@dataclass(frozen=True, kw_only=True)
class VariBADConfig(TrialSettings, PPOSettings, GaussianSettings):
    """The settings of VariBAD."""

    latent_size: int = architecture(5, "dimensions of the belief", low=1, high=1024)
    encoder_size: int = architecture(64, "width of the GRU that gives it", low=1, high=8192)
    decoder_sizes: tuple[int, ...] = architecture(
        (64, 64), "layers that predict rewards from a draw of the belief", low=1, high=8192
    )
    kl_weight: float = setting(0.01, "weight of each belief's divergence from the last", low=0)
    belief_updates: int = setting(8, "gradient steps of the encoder and decoder an epoch", low=1)

    presets = staticmethod(preset_of)
    tuned_aids = staticmethod(tuned.varibad)
