"""The settings of the algorithms that don't adapt. Quick to import: no PyTorch."""

from dataclasses import dataclass
from typing import ClassVar

from metarl.algos.presets import AlgorithmSettings
from metarl.config.settings import architecture, setting
from metarl.config.unused import ONE_FAMILY
from metarl.learners.config import OffPolicySettings
from metarl.nets.config import FeedForwardSettings, ImageSettings

_NOTHING_TO_TELL = ONE_FAMILY | {"told_families": ()}


@dataclass(frozen=True, kw_only=True)
class MultiTaskSettings(AlgorithmSettings, FeedForwardSettings):
    slots_per_family: int = setting(4, "environments of each family", low=1, high=10_000)
    slot_steps: int = setting(500, "actions that each takes in a collection", low=1)
    collections: int = setting(1, "collections in an epoch", low=1)
    task_input: str = architecture(
        "one-hot",
        "how the policy is told its family",
        choices=("one-hot", "embedding", "none"),
        no_effect_with=[_NOTHING_TO_TELL],
    )
    embedding_size: int = architecture(
        16,
        "dimensions of a family's embedding",
        low=1,
        high=1024,
        no_effect_with=[{"task_input": {"one-hot", "none"}}, _NOTHING_TO_TELL],
    )
    task_heads: bool = architecture(
        False, "give each family a last layer of its own", no_effect_with=[_NOTHING_TO_TELL]
    )
    told_families: tuple[str, ...] = architecture(
        (),
        "the families that the policy can be told, in order (default: the training ones)",
        no_effect_with=[{"task_input": "none"}],
    )


@dataclass(frozen=True, kw_only=True)
class OffPolicyMultiTaskSettings(
    MultiTaskSettings,
    OffPolicySettings,
    ImageSettings,
    defaults={"slots_per_family": 1, "slot_steps": 10, "collections": 200},
):
    samples_in_process: ClassVar[bool] = True

    updates: int = setting(20, "gradient steps after each collection", low=1)
    warmup_steps: int = setting(5000, "steps before the first update", low=0)
