"""RL2's presets."""

from typing import TYPE_CHECKING

from metarl.algos.config import RL2Config
from metarl.experiment.presets import (
    Preset,
    convolutions,
    curriculum,
    evaluation_goals,
    whole_rounds,
)

if TYPE_CHECKING:
    from metarl.tasks.benchmark import Benchmark

_TINY: Preset = {
    "encoder_sizes": (16,),
    "core_size": 16,
    "head_sizes": (16,),
    "critic_sizes": (16,),
    "passes": 2,
    "minibatches": 2,
    "cg_iterations": 3,
}


def rl2(benchmark: "Benchmark", kind: str, preset: str) -> Preset:
    by_protocol = _whole_trials if benchmark.protocol.whole_trial else _by_episode
    return by_protocol(benchmark, kind, preset) | convolutions(benchmark)


def _by_episode(benchmark: "Benchmark", kind: str, preset: str) -> Preset:
    families, horizon = len(benchmark.train.families), benchmark.spec.max_episode_length
    spread = {"initial_std": 0.05} if kind == "navigation" else {}
    if preset == "smoke":
        return _TINY | {"trials": 4, "steps": 16 * horizon, "evaluation_goals": 1}
    if preset == "paper":
        return evaluation_goals(families) | {
            "trials": 10 if families <= 10 else 25,
            "episodes_per_trial": 10,
            "steps": 300_000_000,
            "credit_across_episodes": True,
            "frame_differences": False,
            "encoder_sizes": (),
            "core_size": 256,
            "head_sizes": (),
            "initial_std": 0.5,
            "critic": "neural" if benchmark.spec.image else "linear",
            "passes": 10,
            "chunk_length": 250,
            "entropy_bonus": 5e-6,
            "overshoot_penalty": 0.0,
            "final_learning_rate_scale": 1.0,
            "max_kl": 0.01,
        }
    if kind == "metaworld":
        return evaluation_goals(families) | _metaworld(benchmark)
    sizes = {"trials": whole_rounds(RL2Config.trials, families), "steps": 5_000_000}
    return evaluation_goals(families) | spread | sizes


def _metaworld(benchmark: "Benchmark") -> Preset:
    families = len(benchmark.train.families)
    tuned = curriculum(families) | {
        "steps": 1_500_000 if families == 1 else 6_000_000 if families <= 10 else 10_000_000,
        "trials": whole_rounds(20, families),
        "offsets": True,
        "compress_rewards": True,
        "learning_rate": 1e-3,
        "gae_lambda": 0.85,
        "passes": 4,
        "minibatches": 24 if families <= 20 else 48,
    }
    new_families = benchmark.test and set(benchmark.test.families) - set(benchmark.train.families)
    return tuned | ({"disguise": 0.08, "orientations": False} if new_families else {})


def _whole_trials(benchmark: "Benchmark", kind: str, preset: str) -> Preset:
    episodes = benchmark.protocol.episodes
    length = episodes * benchmark.spec.max_episode_length
    trial = {
        "episodes_per_trial": episodes,
        "chunk_length": length,
        "credit_across_episodes": True,
        "critic_sees_memory": True,
        "normalise_inputs": False,
        "evaluation_goals": 1000,
    }
    if preset == "smoke":
        return trial | _TINY | {"trials": 32, "steps": 96 * length, "evaluation_goals": 8}
    if preset == "paper":
        return trial | {
            "trials": max(250_000 // length, 1),
            "steps": 250_000_000,
            "core_size": 256,
            "gae_lambda": 0.3,
            "critic_sees_goal": False,
            "max_kl": 0.01,
        }
    annealing = {
        "trials": max(10_000 // length, 32),
        "learning_rate": 2e-3,
        "final_learning_rate_scale": 0.05,
        "final_entropy_scale": 0.0,
        "minibatches": 4,
        "fisher_share": 0.25,
    }
    if kind != "bandit":
        return trial | annealing | _MDP
    by_length = {
        "steps": min(300_000 * length, 15_000_000),
        # On long trials, a policy that turns greedy early gives up on some arms for good.
        "entropy_bonus": 0.05 if length <= 10 else 0.15,
    }
    return trial | annealing | _BANDIT | by_length


_BANDIT: Preset = {
    "encoder_sizes": (32,),
    "core_size": 64,
    "head_sizes": (64,),
    "critic_sizes": (64, 64),
    "discount": 1.0,
    "gae_lambda": 0.5,
    "passes": 3,
}
_MDP: Preset = {
    "steps": 30_000_000,
    "trials": 128,
    "previous_observation": True,
    "head_sizes": (128,),
    "critic_sizes": (64,),
    "critic_sees_memory": False,
    # An action says little about where play goes next, so far-off rewards are mostly noise.
    "discount": 0.5,
    "gae_lambda": 0.0,
    "entropy_bonus": 0.02,
    "passes": 2,
}
