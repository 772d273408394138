"""The learners' hyperparameters, in groups that the algorithms' configs combine."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

from metarl.config.parts import AUX_LOSSES, GRADIENT_RULES, PartSettings
from metarl.config.settings import Settings, architecture, setting
from metarl.config.unused import DISCRETE_ACTIONS
from metarl.nets.config import least_scale

DEVICES = ("auto", "cpu", "cuda")

_LINEAR_CRITIC = {"critic": "linear"}
_NO_VIME = {"vime": "off"}


# Settings that several learners have.


def discount() -> Any:
    return setting(0.99, "discount factor, for each action", low=0, high=1)


def critic(default: str) -> Any:
    help = "a network, or garage's linear feature baseline"
    return architecture(default, help, choices=("neural", "linear"))


def critic_sizes() -> Any:
    help = "the neural critic's layers"
    return architecture((192, 192, 192), help, low=1, high=8192, no_effect_with=[_LINEAR_CRITIC])


def clip_range() -> Any:
    return setting(0.2, "how far a probability ratio may move from 1", above=0)


def gradient_rule() -> Any:
    return GRADIENT_RULES.setting("sum", "how the families' gradients become one")


def critic_gradient_rule() -> Any:
    help = "another for the critic (default: the same)"
    return GRADIENT_RULES.setting(None, help, no_effect_with=[_LINEAR_CRITIC])


def overlap() -> Any:
    help = "have workers collect the next batch while the learner works, one update behind"
    return setting(False, help)


@dataclass(frozen=True, kw_only=True)
class PolicyGradientSettings(Settings):
    discount: float = discount()
    gae_lambda: float = setting(0.95, "lambda of the advantage estimate", low=0, high=1)
    standardise_advantages: bool = setting(
        True, "give each family's advantages a mean of 0 and a variance of 1"
    )
    entropy_bonus: float = setting(0.003, "weight of the policy's entropy", low=0)
    overshoot_penalty: float = setting(
        0.01, "weight of means past the action bounds", low=0, no_effect_with=[DISCRETE_ACTIONS]
    )
    final_entropy_scale: float = setting(
        1.0, "last entropy bonus over the first", low=0, no_effect_with=[{"entropy_bonus": 0}]
    )
    steps_at_once: int | None = setting(
        None, "split minibatches into parts of this many steps, to save memory", low=1
    )

    def parts_of(self, steps: float) -> int:
        """The number of parts into which a minibatch of so many steps is split."""
        return max(1, math.ceil(steps / (self.steps_at_once or math.inf)))

    def entropy_bonus_at(self, progress: float) -> float:
        return annealed(self.entropy_bonus, self.final_entropy_scale, progress)


@dataclass(frozen=True, kw_only=True)
class OptimiserSettings(PolicyGradientSettings):
    learning_rate: float = setting(5e-4, "the first learning rate", above=0)
    final_learning_rate_scale: float = setting(0.2, "last learning rate over the first", low=0)
    max_grad_norm: float = setting(1.0, "gradients are scaled down to this norm", above=0)
    passes: int = setting(5, "the optimiser's passes over each batch", low=1)
    minibatches: int = setting(24, "gradient steps in a pass", low=1)
    critic_minibatches: int | None = setting(
        None, "those of the critic (default: as many)", low=1, no_effect_with=[_LINEAR_CRITIC]
    )

    def learning_rate_at(self, progress: float) -> float:
        return annealed(self.learning_rate, self.final_learning_rate_scale, progress)


@dataclass(frozen=True, kw_only=True)
class PPOSettings(PartSettings, OptimiserSettings):
    clip_range: float = clip_range()
    aux_loss: tuple[str, ...] = AUX_LOSSES.setting((), "further losses on the policy's features")
    gradient_rule: str = gradient_rule()
    critic_gradient_rule: str | None = critic_gradient_rule()
    overlap: bool = overlap()
    # Its operations are small. A second core fits the critic while the policy is updated.
    default_threads: ClassVar[int] = 1


@dataclass(frozen=True, kw_only=True)
class TRPOSettings(PolicyGradientSettings):
    max_kl: float = setting(0.01, "how far an update may move the policy, in mean KL", above=0)
    cg_iterations: int = setting(10, "conjugate-gradient iterations", low=1, high=1000)
    cg_damping: float = setting(0.01, "added to the Fisher matrix's diagonal", above=0)
    fisher_share: float = setting(
        0.2, "share of the batch that estimates the Fisher matrix", above=0, high=1
    )
    backtrack_ratio: float = setting(
        0.8, "each step that the line search tries, over the one before", above=0, high=1
    )


@dataclass(frozen=True, kw_only=True)
class KFACSettings(Settings):
    max_kl: float = setting(0.002, "how far an update may move the policy, in mean KL", above=0)
    kfac_interval: int = setting(10, "updates between inversions of the Fisher matrix", low=1)


@dataclass(frozen=True, kw_only=True)
class RewardPredictionSettings(Settings):
    reward_weight: float = setting(1.0, "weight of the loss that predicts rewards", low=0)


@dataclass(frozen=True, kw_only=True)
class GoalPredictionSettings(Settings):
    goal_weight: float = setting(1.0, "weight of the loss that predicts the hidden goal", low=0)


@dataclass(frozen=True, kw_only=True)
class OffPolicySettings(Settings):
    discount: float = discount()
    learning_rate: float = setting(1e-3, "the first learning rate", above=0)
    final_learning_rate_scale: float = setting(1.0, "last learning rate over the first", low=0)
    normalise_rewards: bool = setting(
        True, "divide each family's rewards by their root mean square, so returns share a scale"
    )
    least_scale: float = least_scale()
    reward_scale: float = setting(0.1, "then multiply rewards by this", above=0)
    replay_size: int = setting(1_000_000, "transitions kept, over all tasks", low=1)
    batch_size: int = setting(
        256, "transitions in an update, over all tasks", low=1, high=1_000_000
    )

    def learning_rate_at(self, progress: float) -> float:
        return annealed(self.learning_rate, self.final_learning_rate_scale, progress)


@dataclass(frozen=True, kw_only=True)
class QCriticSettings(OffPolicySettings):
    critic_sizes: tuple[int, ...] = architecture(
        (128, 128, 128), "each critic's layers", low=1, high=8192
    )
    target_smoothing: float = setting(
        0.01, "how far the target networks move towards the real ones in a step", above=0, high=1
    )
    policy_delay: int = setting(1, "updates of the critics for each of the policy", low=1)


@dataclass(frozen=True, kw_only=True)
class SACSettings(QCriticSettings):
    temperature: float = setting(0.02, "the first weight of the policy's entropy", above=0)
    learn_temperature: bool = setting(True, "tune each family's temperature to the target entropy")
    target_entropy: float = setting(
        -1.0,
        "for each action dimension, with actions from -1 to 1; for discrete ones, the logarithm of "
        "its share of the greatest entropy",
        no_effect_with=[{"learn_temperature": False}],
    )


@dataclass(frozen=True, kw_only=True)
class HindsightSettings(Settings):
    hindsight: str = setting(
        "none",
        "also replay each step with goals that its episode achieved: later, last, or at any time",
        choices=("none", "future", "final", "episode"),
    )
    hindsight_goals: int = setting(
        4,
        "such goals for each step; final has one",
        low=1,
        high=100,
        no_effect_with=[{"hindsight": {"none", "final"}}],
    )


@dataclass(frozen=True, kw_only=True)
class VIMESettings(Settings):
    vime: str = architecture(
        "off",
        "add a bonus for what a step teaches a model of the next observation, or of the action",
        choices=("off", "forward", "inverse"),
    )
    vime_eta: float = setting(
        0.01, "the bonus of a step of median novelty", above=0, no_effect_with=[_NO_VIME]
    )
    vime_eta_rate: float = setting(
        0.0, "how fast that is learned; 0 keeps it fixed", low=0, no_effect_with=[_NO_VIME]
    )
    vime_sizes: tuple[int, ...] = architecture(
        (32, 32), "the model's layers", low=1, high=8192, no_effect_with=[_NO_VIME]
    )
    vime_updates: int = setting(
        100, "its gradient steps in an epoch", low=1, no_effect_with=[_NO_VIME]
    )


def annealed(first: float, final_scale: float, progress: float) -> float:
    """A value that moves in a line from `first` to `first * final_scale`, and then stays level."""
    return first * (1 + (final_scale - 1) * min(progress, 1.0))
