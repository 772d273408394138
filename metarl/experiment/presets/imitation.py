"""The presets of GAIL, AIRL and f-IRL: their inner learner's, with changes for one small task."""

from typing import TYPE_CHECKING

from metarl.experiment.presets import Preset
from metarl.experiment.presets.off_policy import sac
from metarl.experiment.presets.on_policy import ppo

if TYPE_CHECKING:
    from metarl.tasks.benchmark import Benchmark

_TINY: Preset = {"reward_sizes": (16,), "reward_updates": 2}
_OVER_PPO: Preset = {
    "steps": 120_000,
    "slots_per_family": 10,
    "slot_steps": 200,
    "minibatches": 8,
    "learning_rate": 2e-3,
    "final_learning_rate_scale": 0.1,
    "discount": 0.95,
    "gae_lambda": 0.9,
    "activation": "relu",
    "normalise_inputs": True,
    "initial_std": 1.2,
    "entropy_bonus": 0.01,
    "reward_noise": 1.0,
}
_OVER_SAC: Preset = {
    "steps": 12_000,
    "slots_per_family": 2,
    "slot_steps": 10,
    "collections": 20,
    "updates": 10,
    "warmup_steps": 400,
    "batch_size": 128,
    "policy_sizes": (64, 64),
    "critic_sizes": (64, 64),
    "activation": "relu",
    "learning_rate": 2e-3,
    "final_learning_rate_scale": 0.2,
    "target_smoothing": 0.02,
    "discount": 0.95,
    "temperature": 0.1,
    "target_entropy": 0.0,
    "threads": 1,
}


def over_ppo(benchmark: "Benchmark", kind: str, preset: str) -> Preset:
    own_actions_only = {"random_start_steps": 0}  # the reward compares them with the expert's
    return ppo(benchmark, kind, preset) | own_actions_only | _changes(kind, preset, _OVER_PPO)


def over_sac(benchmark: "Benchmark", kind: str, preset: str) -> Preset:
    return sac(benchmark, kind, preset) | _changes(kind, preset, _OVER_SAC)


def _changes(kind: str, preset: str, tuned: Preset) -> Preset:
    if preset == "smoke":
        return _TINY
    return tuned if (kind, preset) == ("gymnasium", "default") else {}
