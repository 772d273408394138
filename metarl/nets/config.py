"""The shapes of policies, and what they are shown."""

from dataclasses import dataclass

from metarl.settings import Settings, setting


@dataclass(frozen=True, kw_only=True)
class NetworkSettings(Settings):
    activation: str = setting(
        "relu",
        "relu follows a LayerNorm; tanh and plain-relu stand alone",
        choices=("relu", "tanh", "plain-relu"),
    )
    normalise_inputs: bool = setting(True, "standardise inputs by their running statistics")
    frame_differences: bool = setting(
        True, "replace an observation's previous frame with the change since then"
    )
    offsets: bool = setting(
        False, "add the offsets between observed positions, such as the hand's and the object's"
    )
    orientations: bool = setting(True, "show the orientations of objects")


@dataclass(frozen=True, kw_only=True)
class GaussianSettings(NetworkSettings):
    initial_std: float = setting(0.74, "first spread of continuous actions", above=0)


@dataclass(frozen=True, kw_only=True)
class PolicyConfig(GaussianSettings):
    core: str = setting(
        "gru", "the policy's recurrent layer; mlp has none", choices=("gru", "lstm", "mlp")
    )
    encoder_sizes: tuple[int, ...] = setting((128,), "layers before the core", low=1, high=8192)
    core_size: int = setting(128, "width of the recurrent layer", low=1, high=8192)
    head_sizes: tuple[int, ...] = setting((128, 128), "layers after the core", low=1, high=8192)


@dataclass(frozen=True, kw_only=True)
class FeedForwardSettings(NetworkSettings):
    policy_sizes: tuple[int, ...] = setting((128, 128), "the policy's layers", low=1, high=8192)


@dataclass(frozen=True, kw_only=True)
class FeedForwardGaussianSettings(FeedForwardSettings, GaussianSettings):
    def policy_config(self) -> PolicyConfig:
        return PolicyConfig(
            core="mlp",
            encoder_sizes=(),
            head_sizes=self.policy_sizes,
            activation=self.activation,
            initial_std=self.initial_std,
        )
