"""The presets of PPO, TRPO and SAC."""

from typing import TYPE_CHECKING

from metarl.experiment.presets import Preset, curriculum, evaluation_goals

if TYPE_CHECKING:
    from metarl.tasks.benchmark import Benchmark

_TINY: Preset = {
    "policy_sizes": (16,),
    "critic_sizes": (16,),
    "slots_per_family": 1,
    "evaluation_goals": 1,
}
_PAPERS: Preset = {"frame_differences": False, "normalise_inputs": False}
# One task and small layers leave a second thread nothing to do but wait.
_GYMNASIUM: Preset = {"threads": 1, "slots_per_family": 1, "normalise_inputs": False}


def _common(benchmark: "Benchmark") -> Preset:
    hidden = {"task_input": "none"} if benchmark.test is not None else {}
    return evaluation_goals(len(benchmark.train.families)) | hidden


def on_policy(benchmark: "Benchmark", kind: str, preset: str) -> Preset:
    families, horizon = len(benchmark.train.families), benchmark.spec.max_episode_length
    common = _common(benchmark)
    if preset == "smoke":
        quick = {"passes": 2, "minibatches": 2, "cg_iterations": 3}
        return common | _TINY | quick | {"slot_steps": horizon, "steps": 2 * families * horizon}
    if kind == "gymnasium":  # Schulman et al. 2017, table 3, which is small enough for a CPU
        return (
            common
            | _GYMNASIUM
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
            | _PAPERS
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
    tuned = {"offsets": True, "learning_rate": 1.5e-3, "gae_lambda": 0.85}
    return shared | tuned | curriculum(families) | {"steps": max(250_000 * families, 1_000_000)}


def sac(benchmark: "Benchmark", kind: str, preset: str) -> Preset:
    families, horizon = len(benchmark.train.families), benchmark.spec.max_episode_length
    common = _common(benchmark)
    if preset == "smoke":
        quick = {"collections": 10, "updates": 2, "batch_size": 32, "warmup_steps": 0}
        sizes = {"slot_steps": max(horizon // 10, 1), "steps": 2 * families * horizon}
        return common | _TINY | quick | sizes
    haarnoja_et_al = {
        "slot_steps": 1,
        "updates": 1,
        "collections": 1000,
        "activation": "plain-relu",
        "learning_rate": 3e-4,
        "target_smoothing": 0.005,
        "temperature": 1.0,
        "normalise_rewards": False,
        "reward_scale": 1.0,
    }
    if kind == "gymnasium":
        return (
            common
            | _GYMNASIUM
            | haarnoja_et_al
            | {
                "steps": 20_000 if preset == "default" else 1_000_000,
                "policy_sizes": (256, 256),
                "critic_sizes": (256, 256),
                "warmup_steps": 100,
                "threads": None,
            }
        )
    if preset == "paper":
        return (
            common
            | _PAPERS
            | haarnoja_et_al
            | {
                "steps": 2_000_000 * families,
                "policy_sizes": (400, 400),
                "critic_sizes": (400, 400),
                "batch_size": 128 * families,
            }
        )
    if families == 1:
        return common | {"steps": 150_000, "slots_per_family": 4, "updates": 10, "collections": 250}
    return common | {"steps": 300_000 * families, "batch_size": max(256, 10 * families)}
