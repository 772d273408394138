"""The settings of AD and DPT. Quick to import: no PyTorch."""

from dataclasses import dataclass
from typing import ClassVar

from metarl.algos.in_context.presets import ad_preset, dpt_preset
from metarl.algos.presets import AlgorithmSettings
from metarl.config.settings import architecture, setting
from metarl.learners.config import annealed
from metarl.nets.config import NetworkSettings
from metarl.offline.config import LABEL_KEY, DatasetSettings

_NO_CONTEXT = {"context_length": 0}


@dataclass(frozen=True, kw_only=True)
class InContextSettings(AlgorithmSettings, DatasetSettings, NetworkSettings):
    samples_in_process: ClassVar[bool] = True
    default_threads: ClassVar[int] = 1

    context_length: int = architecture(
        80, "steps that it attends to; 0 is behaviour cloning, with no context", low=0, high=100_000
    )
    core_size: int = architecture(32, "the transformer's width", low=2, high=8192)
    core_layers: int = architecture(4, "its blocks", low=1, high=64, no_effect_with=[_NO_CONTEXT])
    core_heads: int = architecture(
        4, "attention heads in each", low=1, high=256, no_effect_with=[_NO_CONTEXT]
    )
    encoder_sizes: tuple[int, ...] = architecture((), "layers before the core", low=1, high=8192)
    head_sizes: tuple[int, ...] = architecture((), "layers after the core", low=1, high=8192)
    reward_changes: bool = architecture(
        False,
        "show each reward's change too, from which a dense reward's slope is easier to read",
        no_effect_with=[_NO_CONTEXT],
    )
    action_temperature: float = setting(
        1.0, "below 1, sampled actions keep closer to the likeliest one", above=0
    )
    batch_size: int = setting(64, "windows of steps in an update", low=1, high=1_000_000)
    updates: int = setting(200, "gradient steps in an epoch", low=1)
    learning_rate: float = setting(1e-3, "the first learning rate", above=0)
    final_learning_rate_scale: float = setting(1.0, "last learning rate over the first", low=0)
    max_grad_norm: float = setting(1.0, "gradients are scaled down to this norm", above=0)

    def learning_rate_at(self, progress: float) -> float:
        return annealed(self.learning_rate, self.final_learning_rate_scale, progress)


@dataclass(frozen=True, kw_only=True)
class ADConfig(InContextSettings):
    """The settings of Algorithm Distillation."""

    presets = staticmethod(ad_preset)


@dataclass(frozen=True, kw_only=True)
class DPTConfig(InContextSettings, defaults={"context_length": 100}):
    """The settings of the Decision-Pretrained Transformer."""

    label_key: str = setting(
        LABEL_KEY, "where the data set's episodes keep the best actions; `actions` for their own"
    )

    presets = staticmethod(dpt_preset)
