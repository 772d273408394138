"""FOCAL's settings. Quick to import: no PyTorch."""

from dataclasses import dataclass
from typing import ClassVar

from metarl.algos.focal.presets import preset_of
from metarl.algos.pearl.config import ContextEncoderSettings
from metarl.algos.presets import AlgorithmSettings
from metarl.config.parts import PartSettings
from metarl.config.settings import setting
from metarl.learners.config import SACSettings
from metarl.nets.config import FeedForwardSettings
from metarl.offline.config import DatasetSettings


@dataclass(frozen=True, kw_only=True)
class FOCALConfig(
    ContextEncoderSettings,
    AlgorithmSettings,
    PartSettings,
    DatasetSettings,
    SACSettings,
    FeedForwardSettings,
    defaults={"replay_size": 200_000},
):
    """The settings of FOCAL. Its replay is drawn anew from the data set for each epoch."""

    samples_in_process: ClassVar[bool] = True
    default_threads: ClassVar[int] = 1

    updates: int = setting(500, "gradient steps in an epoch", low=1)
    context_loss: str = setting(
        "focal",
        "what trains the encoder: distances between tasks, or those and a decoder of their steps",
        choices=("focal", "unicorn"),
    )
    distance_weight: float = setting(
        0.15,
        "weight of those distances beside the decoder's loss",
        low=0,
        no_effect_with=[{"context_loss": "focal"}],
    )
    behaviour_weight: float = setting(
        0.1, "weight of the policy's divergence from a clone of the data's behaviour", low=0
    )
    random_episodes: int = setting(
        0, "a task's first exploring episodes, which it plays with uniform actions", low=0
    )

    presets = staticmethod(preset_of)
