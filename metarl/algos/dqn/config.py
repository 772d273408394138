"""DQN's settings. Quick to import: no PyTorch."""

from dataclasses import dataclass

from metarl.algos.dqn.presets import preset_of
from metarl.algos.multi_task.config import OffPolicyMultiTaskSettings
from metarl.config.settings import architecture, setting
from metarl.learners.config import HindsightSettings, OffPolicySettings


@dataclass(frozen=True, kw_only=True)
class DQNSettings(OffPolicySettings):
    target_interval: int = setting(128, "updates between copies to the target network", low=1)
    double: bool = setting(True, "let the online network choose the action that the target values")
    max_grad_norm: float = setting(10.0, "gradients are scaled down to this norm", above=0)
    clip_rewards: bool = setting(False, "learn from rewards clipped to between -1 and 1")
    priority_exponent: float = setting(
        0.6, "replay by the last error to this power; 0 is even", low=0, high=1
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
    OffPolicyMultiTaskSettings,
    DQNSettings,
    HindsightSettings,
    defaults={"normalise_rewards": False, "reward_scale": 1.0, "batch_size": 64, "updates": 5},
):
    """The settings of DQN."""

    dueling: bool = architecture(True, "value the state and the actions' advantages apart")
    epsilon: float = setting(1.0, "the first chance of a random action", low=0, high=1)
    final_epsilon: float = setting(0.04, "the last such chance", low=0, high=1)
    exploration_share: float = setting(0.2, "share of the run over which it falls", above=0, high=1)

    def epsilon_at(self, progress: float) -> float:
        fallen = min(progress / self.exploration_share, 1)
        return self.epsilon + fallen * (self.final_epsilon - self.epsilon)

    presets = staticmethod(preset_of)
