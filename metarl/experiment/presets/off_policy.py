"""The presets of SAC, TD3, DDPG and DQN."""

from typing import TYPE_CHECKING

from metarl.experiment.presets import Preset, has_large_images
from metarl.experiment.presets.multitask import GYMNASIUM, PAPERS, TINY, TINY_POLICY, common_to_all

if TYPE_CHECKING:
    from metarl.tasks.benchmark import Benchmark

_AN_UPDATE_A_STEP: Preset = {
    "slot_steps": 1,
    "updates": 1,
    "collections": 1000,
    "activation": "plain-relu",
    "target_smoothing": 0.005,
    "normalise_rewards": False,
    "reward_scale": 1.0,
}
_SMALL: Preset = {
    "steps": 10_000,
    "slot_steps": 10,
    "updates": 10,
    "collections": 50,
    "warmup_steps": 200,
    "batch_size": 128,
    "policy_sizes": (64, 64),
    "critic_sizes": (64, 64),
    "activation": "relu",
    "discount": 0.98,
    "learning_rate": 1e-3,
    "target_smoothing": 0.02,
    "reward_scale": 0.1,
    "threads": 1,
}
_GOAL_CONDITIONED: Preset = _SMALL | {
    "updates": 5,
    "batch_size": 256,
    "normalise_inputs": True,
    "discount": 0.95,
}
_IMAGE_REPLAY: Preset = {"replay_size": 30_000, "batch_size": 32}


def sac(benchmark: "Benchmark", kind: str, preset: str) -> Preset:
    haarnoja_et_al = {"learning_rate": 3e-4, "temperature": 1.0}
    settings = _continuous(benchmark, kind, preset, haarnoja_et_al, (256, 256))
    if benchmark.spec.goal_conditioned and preset == "default":
        return settings | {"temperature": 0.02}
    families = len(benchmark.train.families)
    if (kind, preset) == ("metaworld", "default") and families > 1:
        tuned = {"offsets": True, "discount": 0.97, "updates": 10, "final_learning_rate_scale": 0.3}
        return settings | tuned | {"steps": 120_000 * families}
    return settings


def td3(benchmark: "Benchmark", kind: str, preset: str) -> Preset:
    settings = _continuous(benchmark, kind, preset, {"learning_rate": 1e-3}, (400, 300))
    if (kind, preset) == ("gymnasium", "default") and not benchmark.spec.goal_conditioned:
        return settings | _SMALL
    return settings | {"uniform_warmup": preset == "paper"}


def dqn(benchmark: "Benchmark", kind: str, preset: str) -> Preset:
    common = common_to_all(benchmark) | _hindsight(benchmark)
    if preset == "smoke":
        return common | TINY_POLICY | _smoke(benchmark)
    if preset == "paper":  # Mnih et al. 2015, extended data table 1, with Adam
        return (
            common
            | GYMNASIUM
            | _MNIH_ET_AL
            | {"policy_sizes": (512,) if benchmark.spec.image else (64, 64)}
        )
    if has_large_images(benchmark):
        scaled = {"steps": 200_000, "warmup_steps": 5000, "target_interval": 250}
        return (
            common
            | _MNIH_ET_AL
            | _IMAGE_REPLAY
            | scaled
            | {"policy_sizes": (256,), "learning_rate": 2.5e-4}
        )
    return common | GYMNASIUM | _SMALL_DQN | (_PIXELS if benchmark.spec.image else _VECTORS)


_MNIH_ET_AL: Preset = {
    "steps": 50_000_000,
    "slot_steps": 4,
    "updates": 1,
    "collections": 500,
    "batch_size": 32,
    "warmup_steps": 50_000,
    "target_interval": 10_000,
    "learning_rate": 1e-4,
    "activation": "plain-relu",
    "final_epsilon": 0.1,
    "exploration_share": 0.02,
    "clip_rewards": True,
    "threads": None,
}
_SMALL_DQN: Preset = {"slot_steps": 5, "warmup_steps": 1000, "final_learning_rate_scale": 0.0}
# A policy that nearly works seldom fails: it takes many steps, and priorities, to learn from that.
_VECTORS: Preset = {
    "steps": 160_000,
    "slots_per_family": 16,
    "collections": 25,
    "replay_size": 200_000,
    "batch_size": 128,
    "target_interval": 25,
    "policy_sizes": (64, 64),
    "reward_scale": 0.1,
    "priority_exponent": 0.6,
}
_PIXELS: Preset = {
    "steps": 15_000,
    "slots_per_family": 4,
    "updates": 10,
    "collections": 50,
    "replay_size": 100_000,
    "policy_sizes": (64,),
    "discount": 0.9,
}


def _continuous(
    benchmark: "Benchmark", kind: str, preset: str, published: Preset, sizes: tuple[int, ...]
) -> Preset:
    families = len(benchmark.train.families)
    common = common_to_all(benchmark) | _hindsight(benchmark)
    if preset == "smoke":
        return common | TINY | _smoke(benchmark)
    common |= _IMAGE_REPLAY if benchmark.spec.image else {}
    if kind == "gymnasium":
        one_task = {
            "steps": 20_000 if preset == "default" else 1_000_000,
            "policy_sizes": sizes,
            "critic_sizes": sizes,
            "warmup_steps": 100,
            "threads": None,
        }
        settings = common | GYMNASIUM | _AN_UPDATE_A_STEP | published | one_task
        tuned = benchmark.spec.goal_conditioned and preset == "default"
        return settings | (_GOAL_CONDITIONED if tuned else {})
    if preset == "paper":
        yu_et_al = {
            "steps": 2_000_000 * families,
            "policy_sizes": (400, 400),
            "critic_sizes": (400, 400),
            "batch_size": 128 * families,
        }
        return common | PAPERS | _AN_UPDATE_A_STEP | published | yu_et_al
    if families == 1:
        return common | {"steps": 150_000, "slots_per_family": 4, "updates": 10, "collections": 250}
    return common | {"steps": 300_000 * families, "batch_size": max(256, 10 * families)}


def _hindsight(benchmark: "Benchmark") -> Preset:
    return {"hindsight": "future"} if benchmark.spec.goal_conditioned else {}


def _smoke(benchmark: "Benchmark") -> Preset:
    families, horizon = len(benchmark.train.families), min(benchmark.spec.max_episode_length, 1000)
    quick = {"collections": 10, "updates": 2, "batch_size": 32, "warmup_steps": 0}
    sizes = {"slot_steps": max(horizon // 10, 1), "steps": 2 * families * horizon}
    return quick | sizes | (_IMAGE_REPLAY if benchmark.spec.image else {})
