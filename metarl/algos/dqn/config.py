"""DQN's settings and presets. Quick to import: no PyTorch."""

from dataclasses import dataclass

from metarl.algos.presets import BonusSettings, Preset, Traits
from metarl.algos.streaming.config import OffPolicyMultiTaskSettings
from metarl.algos.streaming.presets import (
    IMAGE_REPLAY,
    ONE_TASK,
    TINY_POLICY,
    common_to_all,
    hindsight_for_goals,
    replay_smoke,
)
from metarl.config.settings import architecture, setting
from metarl.learners.config import HindsightSettings, OffPolicySettings


@dataclass(frozen=True, kw_only=True)
class DQNSettings(OffPolicySettings):
    target_interval: int = setting(128, "updates between copies to the target network", low=1)
    double: bool = setting(True, "let the online network choose the action that the target values")
    max_grad_norm: float = setting(10.0, "gradients are scaled down to this norm", above=0)
    clip_rewards: bool = setting(False, "learn from rewards clipped to between -1 and 1")
    priority_exponent: float = setting(
        0.0, "replay by the last error to this power: 0 is even, and 0.6 usual", low=0, high=1
    )
    importance_exponent: float = setting(
        0.4,
        "how much of the priorities' bias is undone at first; it rises to 1",
        low=0,
        high=1,
        no_effect_with=[{"priority_exponent": 0}],
    )


@dataclass(frozen=True, kw_only=True)
class DQNConfig(
    BonusSettings,
    HindsightSettings,
    DQNSettings,
    OffPolicyMultiTaskSettings,
    defaults={"normalise_rewards": False, "reward_scale": 1.0, "batch_size": 64, "updates": 5},
):
    dueling: bool = architecture(True, "value the state and the actions' advantages apart")
    epsilon: float = setting(1.0, "the first chance of a random action", low=0, high=1)
    final_epsilon: float = setting(0.04, "the last", low=0, high=1)
    exploration_share: float = setting(0.2, "of the run, over which it falls", above=0, high=1)

    def epsilon_at(self, progress: float) -> float:
        fallen = min(progress / self.exploration_share, 1)
        return self.epsilon + fallen * (self.final_epsilon - self.epsilon)

    @staticmethod
    def _preset(traits: Traits, name: str) -> Preset:
        return _preset(traits, name)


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


def _preset(traits: Traits, preset: str) -> Preset:
    common = common_to_all(traits) | hindsight_for_goals(traits)
    if preset == "smoke":
        return common | TINY_POLICY | replay_smoke(traits)
    if preset == "paper":  # Mnih et al. 2015, extended data table 1, with Adam
        return (
            common | ONE_TASK | _MNIH_ET_AL | {"policy_sizes": (512,) if traits.image else (64, 64)}
        )
    if traits.large_images:
        scaled = {"steps": 200_000, "warmup_steps": 5000, "target_interval": 250}
        return (
            common
            | _MNIH_ET_AL
            | IMAGE_REPLAY
            | scaled
            | {"policy_sizes": (256,), "learning_rate": 2.5e-4}
        )
    return common | ONE_TASK | _SMALL_DQN | (_PIXELS if traits.image else _VECTORS)
