"""PEARL's presets."""

from typing import TYPE_CHECKING

from metarl.algos.config import PEARLConfig
from metarl.experiment.presets import Preset, evaluation_goals, whole_rounds

if TYPE_CHECKING:
    from metarl.tasks.benchmark import Benchmark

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
_DEFAULTS: dict[str, Preset] = {
    "metaworld": {
        "offsets": True,
        "discount": 0.97,
        "updates": 1000,
        "final_learning_rate_scale": 0.3,
    },
    # Enough tasks that the encoder can't learn their contexts by heart.
    "navigation": {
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
    },
    "locomotion": {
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
    },
}


def pearl(benchmark: "Benchmark", kind: str, preset: str) -> Preset:
    families, horizon = len(benchmark.train.families), benchmark.spec.max_episode_length
    if preset == "smoke":
        return _TINY | {"steps": 8 * horizon}
    if preset == "paper":
        return evaluation_goals(families) | _PAPERS | _paper(kind, families)
    sizes = {
        "steps": 1_200_000 if families <= 10 else 8_000_000,
        "trials": whole_rounds(PEARLConfig.trials, families),
        "tasks": max(PEARLConfig.tasks, 10 * families),
    }
    return evaluation_goals(families) | sizes | _DEFAULTS.get(kind, {})


def _paper(kind: str, families: int) -> Preset:
    """The papers sum the KL over an update's tasks, where metarl averages it."""
    if kind != "metaworld":
        return {
            "steps": 2_000_000,
            "batch_size": 16 * 256,
            "kl_weight": 16 * 0.1,
            "reward_scale": 5.0,
        }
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
        "reward_scale": 10_000.0,
    }
