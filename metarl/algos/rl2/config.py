"""RL2's settings. Quick to import: no PyTorch."""

from dataclasses import dataclass

from metarl.aids import tuned
from metarl.algos.presets import AlgorithmSettings, trials
from metarl.algos.rl2.presets import preset_of, quicker, with_ppo
from metarl.config.settings import architecture, setting
from metarl.learners.config import (
    OptimiserSettings,
    PPOSettings,
    TRPOSettings,
    critic,
    critic_sizes,
)
from metarl.nets.config import RecurrentSettings, bounded_gaussian


@dataclass(frozen=True, kw_only=True)
class TrialSettings(AlgorithmSettings):
    """The settings of an agent that is told what each action earned, and trains on whole trials."""

    trials: int = trials(40)
    episodes_per_trial: int = setting(2, "episodes that share one memory", low=1, high=10_000)
    credit_across_episodes: bool = setting(
        True, "let returns run on to the end of the trial, not of the episode"
    )
    previous_observation: bool = architecture(
        False, "show the policy the observation that its last action was chosen on"
    )
    compress_rewards: bool = architecture(
        False, "show the policy the reward and its change on a logarithmic scale"
    )
    critic_sizes: tuple[int, ...] = critic_sizes()


@dataclass(frozen=True, kw_only=True)
class RL2Settings(TrialSettings, RecurrentSettings):
    encoder_sizes: tuple[int, ...] = architecture(
        (128,), "layers before the core", low=1, high=8192
    )
    head_sizes: tuple[int, ...] = architecture(
        (128, 128), "layers after the core", low=1, high=8192
    )
    critic: str = critic("neural")
    bounded_gaussian: bool = bounded_gaussian()
    normalise_rewards: bool = architecture(
        False, "divide rewards by their running standard deviation in the trial, as garage does"
    )

    presets = staticmethod(preset_of)
    tuned_aids = staticmethod(tuned.recurrent)


@dataclass(frozen=True, kw_only=True)
class RL2Config(RL2Settings, PPOSettings):
    """The settings of RL2 with PPO."""

    presets = staticmethod(with_ppo)
    quicker = staticmethod(quicker)
    tuned_aids = staticmethod(tuned.rl2)


@dataclass(frozen=True, kw_only=True)
class RL2TRPOConfig(
    RL2Settings, TRPOSettings, OptimiserSettings, defaults={"max_kl": 0.02, "fisher_share": 0.1}
):
    """The settings of RL2 with TRPO. The optimiser's are the critic's."""
