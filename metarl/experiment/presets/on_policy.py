"""The presets of PPO, TRPO, A2C and ACKTR."""

from typing import TYPE_CHECKING

from metarl.experiment.presets import Preset, curriculum, has_large_images
from metarl.experiment.presets.multitask import GYMNASIUM, PAPERS, TINY, common_to_all

if TYPE_CHECKING:
    from metarl.tasks.benchmark import Benchmark


def on_policy(benchmark: "Benchmark", kind: str, preset: str) -> Preset:
    families, horizon = len(benchmark.train.families), benchmark.spec.max_episode_length
    common = common_to_all(benchmark)
    if preset == "smoke":
        quick = {"passes": 2, "minibatches": 2, "cg_iterations": 3}
        steps = min(horizon, 1000)
        return common | TINY | quick | {"slot_steps": steps, "steps": 2 * families * steps}
    if benchmark.spec.image:
        return common | _from_pixels(benchmark, preset)
    if kind == "gymnasium":  # Schulman et al. 2017, table 3, which is small enough for a CPU
        return (
            common
            | GYMNASIUM
            | {
                "steps": 100_000 if preset == "default" else 1_000_000,
                "slot_steps": 2048,
                "policy_sizes": (64, 64),
                "critic_sizes": (64, 64),
                "activation": "tanh",
                "initial_std": 1.0,
                "learning_rate": 3e-4,
                "final_learning_rate_scale": 1.0,
                "max_grad_norm": 0.5,
                "passes": 10,
                "minibatches": 32,
                "entropy_bonus": 0.0,
                "overshoot_penalty": 0.0,
                "max_kl": 0.01,
                "fisher_share": 1.0,
                "cg_damping": 0.1,
            }
        )
    if preset == "paper":
        return (
            common
            | PAPERS
            | {
                "steps": 10_000_000 * families,
                "slots_per_family": max(100_000 // (families * horizon), 1),
                "slot_steps": horizon,
                "policy_sizes": (512, 512),
                "critic_sizes": (512, 512),
                "activation": "tanh",
                "gae_lambda": 0.97,
                "passes": 16,
                "entropy_bonus": 5e-3,
                "overshoot_penalty": 0.0,
                "final_learning_rate_scale": 1.0,
                "max_kl": 0.01,
            }
        )
    sizes = {
        "steps": 1_000_000 * families,
        "slots_per_family": 20 if families == 1 else max(40 // families, 1),
        "slot_steps": horizon,
    }
    return common | sizes | ({"initial_std": 0.05} if kind == "navigation" else {})


def ppo(benchmark: "Benchmark", kind: str, preset: str) -> Preset:
    shared, families = on_policy(benchmark, kind, preset), len(benchmark.train.families)
    if (kind, preset) != ("metaworld", "default"):
        return shared
    tuned = {"offsets": True, "random_start_steps": 50, "learning_rate": 1.5e-3, "gae_lambda": 0.85}
    steps = 1_000_000 if families == 1 else max(250_000 * families, 4_000_000)
    return shared | tuned | curriculum(families) | {"steps": steps}


def a2c(benchmark: "Benchmark", kind: str, preset: str) -> Preset:
    """The configs' defaults are for one task."""
    families, common = len(benchmark.train.families), common_to_all(benchmark)
    if preset == "smoke":
        horizon = benchmark.spec.max_episode_length
        sizes = {"slot_steps": min(horizon, 20), "collections": 5, "steps": 200 * families}
        return common | TINY | sizes
    common |= {"steps": (200_000 if kind == "gymnasium" else 1_000_000) * families}
    if preset == "paper":  # Wu et al. 2017, appendix B
        common |= PAPERS | {"steps": 10_000_000 * families, "entropy_bonus": 0.01}
    if benchmark.spec.image:
        return common | {"policy_sizes": (256,), "critic_sizes": (256,), "activation": "plain-relu"}
    if kind == "gymnasium":
        return common | {"threads": 1, "normalise_inputs": False}
    return common | {"slots_per_family": max(16 // families, 1)}


def _from_pixels(benchmark: "Benchmark", preset: str) -> Preset:
    """After Schulman et al. 2017, table 5."""
    from metarl.envs.atari import is_atari

    large = has_large_images(benchmark)
    width = 256 if large else 64
    settings = {
        "steps": 150_000 if large else 40_000,
        "slots_per_family": 8,
        "slot_steps": 128,
        "policy_sizes": (width,),
        "critic_sizes": (width,),
        "activation": "relu",
        "learning_rate": 1e-3,
        "passes": 3,
        "minibatches": 8,
        "entropy_bonus": 0.01,
        "steps_at_once": 256,
    }
    published = {"steps": 10_000_000, "learning_rate": 2.5e-4, "minibatches": 4, "clip_range": 0.1}
    if preset == "paper":
        return settings | published
    tuned = {"motion_gain": 30.0, "discount": 0.97, "gae_lambda": 0.9, "learning_rate": 7e-4}
    return settings | (tuned if is_atari(benchmark.name) else {})
