"""How long a run trains, and what it records."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from metarl.config.settings import Settings, setting
from metarl.envs.metaworld.suites import MAX_SEED
from metarl.errors import InputError
from metarl.learners.config import DEVICES


@dataclass(frozen=True, kw_only=True)
class SeedConfig(Settings):
    seed: int = setting(0, "fixes goals, tasks, weights and actions", low=0, high=MAX_SEED)


@dataclass(frozen=True, kw_only=True)
class TrainConfig(Settings):
    steps: int = setting(5_000_000, "environment steps to train for, which schedules span", low=1)
    minutes: float | None = setting(None, "stop at the first epoch's end after this", above=0)
    fit_schedules: bool = setting(
        True,
        "shorten schedules to end when the minutes do; turn it off for a run that you will resume",
        no_effect_with=[{"minutes": None}],
    )
    target_return: float | None = setting(
        None, "finish once the average return on training tasks reaches this"
    )
    threads: int | None = setting(
        None,
        "PyTorch's threads for each of the learner's operations; they change its rounding "
        "(default: 1 for PPO's update, with overlap or with several learners, and otherwise 2)",
        low=1,
        high=1024,
    )
    evaluation_goals: int = setting(
        4, "tasks of each family in evaluations during training; 0 for none", low=0, high=1_000_000
    )
    split: str | None = setting(
        None,
        "the split that those evaluations log beside train; validation also chooses the best "
        "policy (default: validation, or test if the benchmark has no validation tasks)",
        no_effect_with=[{"evaluation_goals": 0}],
    )
    memory_gb: float | None = setting(
        None,
        "refuse settings that need more memory than this (default: the job's or the machine's)",
        above=0,
    )
    # For config.json. It is no setting, so nobody can claim a preset that wasn't applied.
    preset_name: ClassVar[str | None] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "split", self.split and self.split.lower())

    @classmethod
    def of_preset(cls, name: str, values: Mapping[str, Any]) -> Self:
        """The config among a preset's `values`, which tells a trainer the preset's name."""
        config = cls(**cls.among(values))
        object.__setattr__(config, "preset_name", name)
        return config


@dataclass(frozen=True, kw_only=True)
class DeviceConfig(Settings):
    device: str = setting("auto", "where the learner runs; auto takes a GPU", choices=DEVICES)


@dataclass(frozen=True, kw_only=True)
class SnapshotConfig(Settings):
    snapshot_mode: str = setting(
        "last", "which epochs to keep", choices=("last", "all", "gap", "gap_and_last", "none")
    )
    snapshot_gap: int = setting(
        10,
        "epochs between kept snapshots in the gap modes",
        low=1,
        no_effect_with=[{"snapshot_mode": {"last", "all", "none"}}],
    )


@dataclass(frozen=True, kw_only=True)
class SweepConfig(Settings):
    jobs: int | None = setting(
        None, "runs at a time (default: as many as the cores and the memory hold)", low=1, high=1024
    )
    evaluate: tuple[str, ...] = setting(
        (), "splits on which to score each run under the full protocol"
    )
    scored_goals: int | None = setting(
        None, "score only so many goals a family there, to save time", low=1, high=1_000_000
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "evaluate", tuple(split.lower() for split in self.evaluate))


def device_to_resume_on(config: Mapping[str, Any]) -> str:
    """A run that began on the CPU stays there, and any other takes a GPU if there is one."""
    return "cpu" if config["device"] == "cpu" else "auto"


def parse_epoch(epoch: str | int, *other_words: str) -> str | int:
    text = str(epoch).strip().lower()
    words = ("first", "last", *other_words)
    if text not in words and not text.isdecimal():
        raise InputError(f"from_epoch must be {', '.join(words)} or an epoch, got {epoch!r}")
    return text if text in words else int(text)
