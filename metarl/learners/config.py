"""The learners' hyperparameters, in groups that the algorithms' configs combine."""

from dataclasses import dataclass

from metarl.learners.schedules import annealed
from metarl.settings import Settings, setting

DEVICES = ("auto", "cpu", "cuda")


@dataclass(frozen=True, kw_only=True)
class _Discounted(Settings):
    discount: float = setting(0.99, "discount factor", low=0, high=1)


@dataclass(frozen=True, kw_only=True)
class PolicyGradientSettings(_Discounted):
    gae_lambda: float = setting(0.95, "lambda of the advantage estimate", low=0, high=1)
    entropy_bonus: float = setting(0.003, "weight of the policy's entropy", low=0)
    overshoot_penalty: float = setting(0.01, "weight of means past the action bounds", low=0)
    schedule: str = setting(
        "linear", "how annealed values move over the run's steps", choices=("linear", "cosine")
    )
    final_entropy_scale: float = setting(1.0, "last entropy bonus over the first", low=0)

    def entropy_bonus_at(self, progress: float) -> float:
        return annealed(self.entropy_bonus, self.final_entropy_scale, progress, self.schedule)


@dataclass(frozen=True, kw_only=True)
class DescentSettings(PolicyGradientSettings):
    learning_rate: float = setting(5e-4, "Adam's first step size", above=0)
    final_learning_rate_scale: float = setting(0.2, "last step size over the first", low=0)
    max_grad_norm: float = setting(1.0, "gradients are scaled down to this norm", above=0)
    passes: int = setting(5, "Adam's passes over each batch", low=1)
    minibatches: int = setting(24, "gradient steps in a pass", low=1)

    def learning_rate_at(self, progress: float) -> float:
        return annealed(self.learning_rate, self.final_learning_rate_scale, progress, self.schedule)


@dataclass(frozen=True, kw_only=True)
class CriticSettings(DescentSettings):
    critic_sizes: tuple[int, ...] = setting(
        (192, 192, 192), "the neural critic's layers", low=1, high=8192
    )
    critic_sees_goal: bool = setting(True, "give the neural critic the task's hidden goal")


@dataclass(frozen=True, kw_only=True)
class PPOSettings(DescentSettings):
    clip_range: float = setting(0.2, "how far a probability ratio may move from 1", above=0)


@dataclass(frozen=True, kw_only=True)
class TRPOSettings(PolicyGradientSettings):
    max_kl: float = setting(0.01, "how far an update may move the policy, in mean KL", above=0)
    cg_iterations: int = setting(10, "conjugate-gradient iterations", low=1, high=1000)
    cg_damping: float = setting(0.01, "added to the Fisher matrix's diagonal", above=0)
    fisher_share: float = setting(
        0.2, "share of the batch that estimates the Fisher matrix", above=0, high=1
    )
    backtracks: int = setting(15, "step sizes that the line search tries", low=1, high=1000)
    backtrack_ratio: float = setting(0.8, "each of them over the one before", above=0, high=1)


@dataclass(frozen=True, kw_only=True)
class SACSettings(_Discounted):
    learning_rate: float = setting(1e-3, "Adam's step size", above=0)
    critic_sizes: tuple[int, ...] = setting(
        (128, 128, 128), "each critic's layers", low=1, high=8192
    )
    target_smoothing: float = setting(
        0.01, "how far the target critics move towards the critics in an update", above=0, high=1
    )
    temperature: float = setting(0.02, "the first weight of the policy's entropy", above=0)
    learn_temperature: bool = setting(True, "tune each family's temperature to the target entropy")
    target_entropy: float = setting(-1.0, "for each action dimension, with actions from -1 to 1")
    normalise_rewards: bool = setting(
        True, "divide each family's rewards by their root mean square, so returns share a scale"
    )
    reward_scale: float = setting(0.1, "then multiply rewards by this", above=0)
    replay_size: int = setting(1_000_000, "transitions kept, over all tasks", low=1)
    batch_size: int = setting(
        256, "transitions in an update, over all tasks", low=1, high=1_000_000
    )
