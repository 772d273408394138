"""PEARL's settings and presets. Quick to import: no PyTorch."""

from dataclasses import dataclass

from metarl.algos.presets import (
    BonusSettings,
    DisguiseSettings,
    Preset,
    Traits,
    TrialSettings,
    curriculum,
    evaluation_goals,
    whole_rounds,
)
from metarl.config.settings import architecture, setting
from metarl.learners.config import SACSettings
from metarl.nets.config import FeedForwardSettings


@dataclass(frozen=True, kw_only=True)
class PEARLConfig(
    SACSettings,
    FeedForwardSettings,
    DisguiseSettings,
    BonusSettings,
    TrialSettings,
    defaults={"trials": 10},
):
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
    meta_batch: int = setting(16, "tasks in an update", low=1, high=100_000)
    latent_size: int = architecture(5, "dimensions of z", low=1, high=1024)
    encoder_sizes: tuple[int, ...] = architecture(
        (64, 64), "the context encoder's layers", low=1, high=8192
    )
    context_size: int = setting(
        64, "transitions that give a task's z in an update", low=1, high=100_000
    )
    context_episodes: int = setting(
        2, "a task's context buffer, in full-length episodes", low=1, high=10_000
    )
    posterior_context: bool = setting(
        True,
        "let posterior episodes into the context buffer too",
        no_effect_with=[{"posterior_episodes": 0}],
    )
    next_observation_in_context: bool = architecture(
        False, "for tasks that differ in their dynamics"
    )
    reward_slope: bool = architecture(
        False, "show the encoder which way the reward has risen over the hand's last few moves"
    )
    kl_weight: float = setting(1e-4, "weight of the posterior's divergence from the prior", low=0)
    goal_weight: float = setting(
        0.0, "weight of a loss that makes z's first entries the hidden goal; 0 is off", low=0
    )

    @staticmethod
    def _preset(traits: Traits, name: str) -> Preset:
        return _preset(traits, name)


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
    "frame_differences": False,
    "posterior_context": False,
    "prior_episodes": 2,
    "posterior_episodes": 3,
    "trials": 5,
    "updates": 2000,
}
_MANIPULATION: Preset = {
    "offsets": True,
    "discount": 0.97,
    "updates": 1000,
    "final_learning_rate_scale": 0.3,
}
_METAWORLD: Preset = {
    "steps": 500_000,
    "action_repeat": 4,
    "episode_length": 160,
    "success_bonus": 3.0,
    "discount": 0.88,
    "policy_delay": 2,
    "target_smoothing": 0.02,
    "updates": 500,
    "posterior_episodes": 2,
    "context_episodes": 3,
    "context_size": 32,
    "reward_slope": True,
    "goal_weight": 0.1,
    "latent_size": 3,
    # With only the benchmark's own 50 scenes, the encoder knows a goal by where the object lies.
    "disguise": 0.04,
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


def _preset(traits: Traits, preset: str) -> Preset:
    families, horizon = traits.families, traits.horizon
    if preset == "smoke":
        return _TINY | {"steps": 8 * horizon}
    if preset == "paper":
        return evaluation_goals(families) | _PAPERS | _paper(traits)
    sizes: Preset = {
        "steps": 1_200_000 if families <= 10 else 8_000_000,
        "trials": whole_rounds(PEARLConfig.trials, families),
        "tasks": max(PEARLConfig.tasks, 10 * families),
    }
    sizes |= evaluation_goals(families)
    if traits.metaworld and traits.held_out:
        return sizes | _MANIPULATION | _metaworld(traits)
    if traits.manipulation:
        return sizes | _MANIPULATION
    if traits.small_actions:
        return sizes | _NAVIGATION
    return sizes | (_LOCOMOTION if traits.action_size >= _MANY_JOINTS else {})


def _metaworld(traits: Traits) -> Preset:
    families = traits.families
    tuned = _METAWORLD | curriculum(families) | {"trials": whole_rounds(30, families)}
    if families > 1:
        tuned |= {"steps": 900_000 if families <= 10 else 5_000_000, "latent_size": 6}
    return tuned | ({"orientations": False} if traits.new_families else {})


def _paper(traits: Traits) -> Preset:
    """The papers sum the KL over an update's tasks, where metarl averages it."""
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
