"""The shapes of networks. Quick to import: no PyTorch."""

from dataclasses import dataclass
from typing import Any

from metarl.config.parts import CORES, TRUNKS, PartSettings
from metarl.config.settings import Settings, architecture, setting
from metarl.config.unused import DISCRETE_ACTIONS, NO_IMAGE
from metarl.errors import InputError


def initial_std() -> Any:
    return setting(
        0.74,
        "first standard deviation of continuous actions",
        above=0,
        no_effect_with=[DISCRETE_ACTIONS],
    )


def bounded_gaussian() -> Any:
    return architecture(
        False,
        "put a tanh on the means, and let the state set standard deviations from 0.5 to 1.5",
        no_effect_with=[DISCRETE_ACTIONS],
    )


def least_scale() -> Any:
    return architecture(
        1e-3,
        "the least by which standardising divides an input; for rewards, ten times this",
        low=1e-12,
    )


@dataclass(frozen=True, kw_only=True)
class NetworkSettings(Settings):
    activation: str = architecture(
        "relu",
        "relu follows a LayerNorm; tanh and plain-relu stand alone",
        choices=("relu", "tanh", "plain-relu"),
    )
    normalise_inputs: bool = architecture(True, "standardise inputs by their running statistics")
    least_scale: float = least_scale()


@dataclass(frozen=True, kw_only=True)
class ImageSettings(NetworkSettings):
    conv_channels: tuple[int, ...] = architecture(
        (16, 32),
        "the convolutions that read an image observation",
        low=1,
        high=1024,
        no_effect_with=[NO_IMAGE],
    )
    conv_kernels: tuple[int, ...] = architecture(
        (8, 4), "their kernel sizes", low=1, high=64, no_effect_with=[NO_IMAGE]
    )
    conv_strides: tuple[int, ...] = architecture(
        (4, 2), "their strides", low=1, high=64, no_effect_with=[NO_IMAGE]
    )
    motion_gain: float = architecture(
        0.0,
        "above 0, a stack's older frames become their changes, times this",
        low=0,
        high=255,
        no_effect_with=[NO_IMAGE],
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
class RecurrentSettings(PartSettings, ImageSettings):
    """A stochastic policy that may have a core."""

    initial_std: float = initial_std()
    core: str = CORES.setting(
        "gru", "the policy's memory over time; mlp has none", architecture=True
    )
    core_size: int = architecture(
        128, "its width", low=1, high=8192, no_effect_with=[{"core": "mlp"}]
    )
    chunk_length: int = setting(
        25,
        "time steps that a recurrent gradient flows back",
        low=1,
        no_effect_with=[{"core": {"mlp", "transformer", "associative"}}],
    )
    critic_sees_memory: bool = architecture(
        False,
        "give the neural critic the policy's recurrent state",
        no_effect_with=[{"core": "mlp"}, {"critic": "linear"}],
    )


@dataclass(frozen=True, kw_only=True)
class TransformerSettings(Settings):
    layers: int = setting(2, "the transformer's blocks", low=1, high=64)
    heads: int = setting(4, "attention heads in each", low=1, high=256)
    context: int | None = setting(
        None, "steps that each attends to (default: all of a trial's, to 1000)", low=1, high=100_000
    )


@dataclass(frozen=True, kw_only=True)
class TrunkSettings(PartSettings):
    trunk: str = TRUNKS.setting("mlp", "the body of the policy and the critics", architecture=True)


@dataclass(frozen=True, kw_only=True)
class SoftModulesSettings(Settings):
    layers: int = setting(2, "layers of modules", low=2, high=16)
    modules: int = setting(2, "modules in each", low=1, high=64)


@dataclass(frozen=True, kw_only=True)
class PaCoSettings(Settings):
    sets: int = setting(5, "sets of weights that each family mixes", low=1, high=64)


@dataclass(frozen=True, kw_only=True)
class MOORESettings(Settings):
    experts: int = setting(4, "networks whose outputs each family mixes", low=1, high=64)


@dataclass(frozen=True, kw_only=True)
class FeedForwardSettings(NetworkSettings):
    policy_sizes: tuple[int, ...] = architecture(
        (128, 128), "the policy's layers", low=1, high=8192
    )


@dataclass(frozen=True, kw_only=True)
class GaussianSettings(FeedForwardSettings):
    """A stochastic policy with no core."""

    initial_std: float = initial_std()
