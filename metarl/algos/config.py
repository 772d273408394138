"""The algorithms' hyperparameters. Quick to import: no PyTorch.

Presets start from these defaults. A setting that is added must default to what was done before it,
because older runs' config.json files don't have it.
"""

from dataclasses import dataclass

from metarl.learners.config import (
    AdversarialSettings,
    CriticSettings,
    DQNSettings,
    FIRLSettings,
    HindsightSettings,
    KFACSettings,
    OffPolicySettings,
    PolicyGradientSettings,
    PPOSettings,
    RMSpropSettings,
    SACSettings,
    TD3Settings,
    TRPOSettings,
    VIMESettings,
)
from metarl.nets.config import (
    CoreSettings,
    FeedForwardGaussianSettings,
    FeedForwardSettings,
    ImageSettings,
    PolicyConfig,
)
from metarl.settings import Settings, setting


@dataclass(frozen=True, kw_only=True)
class _Trials(Settings):
    trials: int = setting(40, "tasks played in each epoch", low=1, high=100_000)


@dataclass(frozen=True, kw_only=True)
class RL2Settings(CriticSettings, PolicyConfig, _Trials):
    episodes_per_trial: int = setting(2, "episodes that share one memory", low=1, high=10_000)
    credit_across_episodes: bool = setting(
        False, "let returns run on to the end of the trial, not of the episode"
    )
    previous_observation: bool = setting(
        False, "show the policy the observation that its last action was chosen on"
    )
    compress_rewards: bool = setting(
        False, "show the policy the reward and its change on a logarithmic scale"
    )
    disguise: float = setting(
        0.0,
        "mirror half of the training trials, and shift all by about this many metres; 0 is off",
        low=0,
    )
    critic: str = setting(
        "neural", "a network, or garage's linear feature baseline", choices=("neural", "linear")
    )


@dataclass(frozen=True, kw_only=True)
class RL2Config(RL2Settings, PPOSettings):
    pass


@dataclass(frozen=True, kw_only=True)
class RL2TRPOConfig(RL2Settings, TRPOSettings, defaults={"max_kl": 0.02, "fisher_share": 0.1}):
    pass


@dataclass(frozen=True, kw_only=True)
class MAMLSettings(VIMESettings, PolicyGradientSettings, FeedForwardGaussianSettings, _Trials):
    episodes_per_step: int = setting(
        4, "episodes of each task before an inner step, and after the last", low=1, high=10_000
    )
    inner_steps: int = setting(1, "gradient steps of adaptation", low=1, high=1000)
    inner_learning_rate: float = setting(0.02, "their size", low=0)
    first_order: bool = setting(False, "leave second derivatives out of the meta-gradient")


_MAML = {"trials": 10, "activation": "tanh", "entropy_bonus": 0.0}


@dataclass(frozen=True, kw_only=True)
class MAMLConfig(MAMLSettings, TRPOSettings, defaults=_MAML | {"max_kl": 0.02}):
    pass


@dataclass(frozen=True, kw_only=True)
class MAMLPPOConfig(MAMLSettings, PPOSettings, defaults=_MAML | {"minibatches": 2}):
    pass


@dataclass(frozen=True, kw_only=True)
class PEARLConfig(SACSettings, FeedForwardSettings, _Trials, defaults={"trials": 10}):
    tasks: int = setting(
        100, "training tasks, drawn once, each with its own buffers", low=1, high=100_000
    )
    prior_episodes: int = setting(
        1, "episodes of a trial with z from the prior", low=1, high=10_000
    )
    posterior_episodes: int = setting(
        1, "then episodes with z from the posterior so far", low=0, high=10_000
    )
    updates: int = setting(500, "gradient steps after each collection", low=1)
    meta_batch: int = setting(16, "tasks in an update", low=1, high=100_000)
    latent_size: int = setting(5, "dimensions of z", low=1, high=1024)
    encoder_sizes: tuple[int, ...] = setting(
        (64, 64), "the context encoder's layers", low=1, high=8192
    )
    context_size: int = setting(
        64, "transitions that give a task's z in an update", low=1, high=100_000
    )
    context_episodes: int = setting(
        2, "a task's context buffer, in full-length episodes", low=1, high=10_000
    )
    posterior_context: bool = setting(True, "let posterior episodes into the context buffer too")
    next_observation_in_context: bool = setting(False, "for tasks that differ in their dynamics")
    kl_weight: float = setting(1e-4, "weight of the posterior's divergence from the prior", low=0)


@dataclass(frozen=True, kw_only=True)
class MultiTaskSettings(ImageSettings, FeedForwardSettings):
    slots_per_family: int = setting(4, "environments of each family", low=1, high=10_000)
    slot_steps: int = setting(500, "steps that each takes in a collection", low=1)
    collections: int = setting(1, "collections in an epoch", low=1)
    task_input: str = setting(
        "one-hot", "how the policy is told its family", choices=("one-hot", "embedding", "none")
    )
    embedding_size: int = setting(16, "dimensions of a family's embedding", low=1, high=1024)
    task_heads: bool = setting(False, "give each family a last layer of its own")


@dataclass(frozen=True, kw_only=True)
class OnPolicyMultiTaskSettings(
    CriticSettings,
    CoreSettings,
    FeedForwardGaussianSettings,
    MultiTaskSettings,
    defaults={"core": "mlp", "policy_sizes": (192, 192)},
):
    random_start_steps: int = setting(
        0, "a training episode starts by holding a random action for up to this long", low=0
    )


@dataclass(frozen=True, kw_only=True)
class PPOConfig(VIMESettings, OnPolicyMultiTaskSettings, PPOSettings):
    pass


@dataclass(frozen=True, kw_only=True)
class TRPOConfig(VIMESettings, OnPolicyMultiTaskSettings, TRPOSettings, defaults={"max_kl": 0.02}):
    pass


_ONE_STEP_A_BATCH = {
    "passes": 1,
    "minibatches": 1,
    "slots_per_family": 16,
    "slot_steps": 20,
    "collections": 10,
    "policy_sizes": (64, 64),
    "critic_sizes": (64, 64),
    "activation": "tanh",
    "final_learning_rate_scale": 0.0,
}


@dataclass(frozen=True, kw_only=True)
class A2CConfig(
    RMSpropSettings,
    OnPolicyMultiTaskSettings,
    defaults=_ONE_STEP_A_BATCH | {"learning_rate": 1e-3},
):
    pass


@dataclass(frozen=True, kw_only=True)
class ACKTRConfig(
    KFACSettings, OnPolicyMultiTaskSettings, defaults=_ONE_STEP_A_BATCH | {"learning_rate": 0.25}
):
    pass


@dataclass(frozen=True, kw_only=True)
class OffPolicyMultiTaskSettings(
    OffPolicySettings,
    MultiTaskSettings,
    defaults={"slots_per_family": 1, "slot_steps": 10, "collections": 200},
):
    updates: int = setting(20, "gradient steps after each collection", low=1)
    warmup_steps: int = setting(5000, "steps before the first update", low=0)


@dataclass(frozen=True, kw_only=True)
class SACMultiTaskSettings(SACSettings, OffPolicyMultiTaskSettings):
    pass


@dataclass(frozen=True, kw_only=True)
class SACConfig(HindsightSettings, SACMultiTaskSettings):
    pass


@dataclass(frozen=True, kw_only=True)
class TD3Config(HindsightSettings, TD3Settings, OffPolicyMultiTaskSettings):
    noise: str = setting(
        "gaussian", "how actions are explored", choices=("gaussian", "ornstein-uhlenbeck")
    )
    noise_std: float = setting(
        0.1, "spread of a step's new noise, with actions from -1 to 1", low=0
    )
    noise_decay: float = setting(
        0.15, "share of Ornstein-Uhlenbeck noise that fades in a step", above=0, high=1
    )
    uniform_warmup: bool = setting(False, "draw the warm-up's actions evenly from their bounds")


@dataclass(frozen=True, kw_only=True)
class DDPGConfig(
    TD3Config,
    defaults={"critics": 1, "policy_delay": 1, "target_noise": 0.0, "noise": "ornstein-uhlenbeck"},
):
    pass


@dataclass(frozen=True, kw_only=True)
class DQNConfig(
    HindsightSettings,
    DQNSettings,
    OffPolicyMultiTaskSettings,
    defaults={"normalise_rewards": False, "reward_scale": 1.0, "batch_size": 64, "updates": 5},
):
    dueling: bool = setting(True, "value the state and the actions' advantages apart")
    epsilon: float = setting(1.0, "the first chance of a random action", low=0, high=1)
    final_epsilon: float = setting(0.04, "the last", low=0, high=1)
    exploration_share: float = setting(0.2, "of the run, over which it falls", above=0, high=1)

    def epsilon_at(self, progress: float) -> float:
        fallen = min(progress / self.exploration_share, 1)
        return self.epsilon + fallen * (self.final_epsilon - self.epsilon)


@dataclass(frozen=True, kw_only=True)
class GAILConfig(AdversarialSettings, OnPolicyMultiTaskSettings, PPOSettings):
    pass


@dataclass(frozen=True, kw_only=True)
class GAILSACConfig(AdversarialSettings, SACMultiTaskSettings):
    pass


# The discriminator holds the newest policy's density, by which older steps look like the expert's.
_AIRL = {"reward_history": 0.0}


@dataclass(frozen=True, kw_only=True)
class AIRLConfig(AdversarialSettings, OnPolicyMultiTaskSettings, PPOSettings, defaults=_AIRL):
    pass


@dataclass(frozen=True, kw_only=True)
class AIRLSACConfig(AdversarialSettings, SACMultiTaskSettings, defaults=_AIRL):
    pass


@dataclass(frozen=True, kw_only=True)
class FIRLConfig(FIRLSettings, SACMultiTaskSettings):
    pass


@dataclass(frozen=True, kw_only=True)
class FIRLPPOConfig(FIRLSettings, OnPolicyMultiTaskSettings, PPOSettings):
    pass
