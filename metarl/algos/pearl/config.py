"""PEARL's settings. Quick to import: no PyTorch."""

from dataclasses import dataclass

from metarl.aids import tuned
from metarl.algos.pearl.presets import preset_of, quicker
from metarl.algos.presets import AlgorithmSettings, trials
from metarl.config.parts import CONTEXT_ENCODERS, PartSettings
from metarl.config.settings import Settings, architecture, setting
from metarl.config.unused import DISCRETE_ACTIONS
from metarl.learners.config import SACSettings, overlap
from metarl.nets.config import FeedForwardSettings


@dataclass(frozen=True, kw_only=True)
class ContextEncoderSettings(Settings):
    """How a task's transitions become its z, in PEARL and the methods that share its agent."""

    meta_batch: int = setting(16, "tasks in an update", low=1, high=100_000)
    latent_size: int = architecture(5, "dimensions of z", low=1, high=1024)
    context_encoder: str = CONTEXT_ENCODERS.setting(
        "product", "how a task's transitions become a belief about z", architecture=True
    )
    encoder_sizes: tuple[int, ...] = architecture(
        (64, 64), "the context encoder's layers", low=1, high=8192
    )
    context_size: int = setting(
        64, "transitions that give a task's z in an update", low=1, high=100_000
    )
    next_observation_in_context: bool = architecture(
        True, "let the encoder see where each step led, so that it can infer hidden dynamics"
    )


@dataclass(frozen=True, kw_only=True)
class PEARLConfig(
    ContextEncoderSettings,
    AlgorithmSettings,
    PartSettings,
    SACSettings,
    FeedForwardSettings,
    defaults={"reward_slope_fit": "mean"},
):
    """The settings of PEARL."""

    trials: int = trials(10)
    tasks: int = setting(
        100, "training tasks, drawn once, each with its own buffers", low=1, high=100_000
    )
    prior_episodes: int = setting(
        1, "episodes of a trial with z from the prior", low=1, high=10_000
    )
    posterior_episodes: int = setting(
        1, "then episodes with z from the posterior so far", low=0, high=10_000
    )
    updates: int = setting(500, "gradient steps after each collection", low=1)
    context_episodes: int = setting(
        2, "a task's context buffer, in full-length episodes", low=1, high=10_000
    )
    posterior_context: bool = setting(
        True,
        "let posterior episodes into the context buffer too",
        no_effect_with=[{"posterior_episodes": 0}],
    )
    kl_weight: float = setting(1e-4, "weight of the posterior's divergence from the prior", low=0)
    output_penalty: float = setting(
        0.0,
        "weight of the policy's squared means and log standard deviations",
        low=0,
        no_effect_with=[DISCRETE_ACTIONS],
    )
    overlap: bool = overlap()

    presets = staticmethod(preset_of)
    quicker = staticmethod(quicker)
    tuned_aids = staticmethod(tuned.pearl)


@dataclass(frozen=True, kw_only=True)
class AttentionSettings(Settings):
    heads: int = setting(4, "weighted means that the encoder takes of a context", low=1, high=256)
