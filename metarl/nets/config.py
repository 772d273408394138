"""The shapes of policies, and what they are shown."""

from dataclasses import dataclass
from typing import Any

from metarl.errors import InputError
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
class ImageSettings(Settings):
    conv_channels: tuple[int, ...] = setting(
        (16, 32), "the convolutions that read an image observation", low=1, high=1024
    )
    conv_kernels: tuple[int, ...] = setting((8, 4), "their kernel sizes", low=1, high=64)
    conv_strides: tuple[int, ...] = setting((4, 2), "their strides", low=1, high=64)
    motion_gain: float = setting(
        0.0, "above 0, a stack's older frames become their changes, times this", low=0, high=255
    )

    @property
    def convolutions(self) -> list[tuple[int, int, int]]:
        lists = self.conv_channels, self.conv_kernels, self.conv_strides
        if len(set(map(len, lists))) > 1:
            raise InputError(
                "conv_channels, conv_kernels and conv_strides need an entry for each layer, but "
                f"have {', '.join(str(len(each)) for each in lists)}"
            )
        return list(zip(*lists, strict=True))


@dataclass(frozen=True, kw_only=True)
class CoreSettings(Settings):
    core: str = setting(
        "gru", "the policy's recurrent layer; mlp has none", choices=("gru", "lstm", "mlp")
    )
    core_size: int = setting(128, "width of the recurrent layer", low=1, high=8192)
    chunk_length: int = setting(25, "time steps that a recurrent gradient flows back", low=1)
    critic_sees_memory: bool = setting(False, "give the neural critic the policy's recurrent state")


@dataclass(frozen=True, kw_only=True)
class PolicyConfig(ImageSettings, CoreSettings, GaussianSettings):
    encoder_sizes: tuple[int, ...] = setting((128,), "layers before the core", low=1, high=8192)
    head_sizes: tuple[int, ...] = setting((128, 128), "layers after the core", low=1, high=8192)


@dataclass(frozen=True, kw_only=True)
class FeedForwardSettings(NetworkSettings):
    policy_sizes: tuple[int, ...] = setting((128, 128), "the policy's layers", low=1, high=8192)


@dataclass(frozen=True, kw_only=True)
class FeedForwardGaussianSettings(FeedForwardSettings, GaussianSettings):
    def policy_config(self) -> PolicyConfig:
        """With a core, `policy_sizes` come before it."""
        shared: dict[str, Any] = {"core": "mlp"} | PolicyConfig.among(vars(self))
        if shared["core"] == "mlp":
            return PolicyConfig(**shared, encoder_sizes=(), head_sizes=self.policy_sizes)
        return PolicyConfig(**shared, encoder_sizes=self.policy_sizes, head_sizes=())
