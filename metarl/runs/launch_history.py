"""Where a run's launches ended, as config.json records it. Quick to import: no PyTorch.

`train --config` repeats a run in one go, even if it was stopped and resumed. That takes these
beside the settings: a run is evaluated wherever a launch ends, and a time limit may fall anywhere.
"""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from metarl.config.settings import Settings
from metarl.runs.directory import read_config, reading_config, write_config


@dataclass(frozen=True, kw_only=True)
class LaunchHistory(Settings):
    """The steps at which a run's launches ended. config.json has those that apply."""

    total_steps: int | None = None  # in place of the first launch's, which schedules still follow
    earlier_totals: tuple[int, ...] = ()  # where launches had ended before a resume went further
    reached_target_at: int | None = None
    stopped_at: int | None = None  # where a launch with a time limit ended

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> Self:
        return cls(**cls.among(config))

    @classmethod
    def read(cls, directory: Path) -> Self:
        config = read_config(directory)
        with reading_config(directory):
            return cls.of(config)

    def entries(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value}

    def in_config(self, config: Mapping[str, Any]) -> dict[str, Any]:
        return {name: config[name] for name in config if name not in self.names()} | self.entries()

    def write(self, directory: Path) -> None:
        write_config(directory, self.in_config(read_config(directory)))

    def finishes_between(self, before: int, after: int) -> bool:
        return any(before < total <= after for total in self.earlier_totals)

    def goes_past_target(self) -> bool:
        return (self.reached_target_at or math.inf) < (self.total_steps or 0)

    def ended_by_target(self, steps: int, total: int) -> Self:
        """The history once the target is reached: `steps` is the total, so the run is finished."""
        earlier = self._totals_passed(steps, total)
        return dataclasses.replace(
            self, total_steps=steps, earlier_totals=earlier, reached_target_at=steps
        )

    def resumed(self, steps: int, total: int, new_total: int, *, reached_target: bool) -> Self:
        """The history after a resume from a snapshot at `steps`."""
        cut_short = [at for at in [self.stopped_at] if at and at <= steps and at < total]
        earlier = tuple(sorted({*self.earlier_totals, *cut_short}))
        going_on = dataclasses.replace(self, earlier_totals=earlier, stopped_at=None)
        if new_total == total:
            return going_on
        return type(self)(
            total_steps=new_total,
            earlier_totals=going_on._totals_passed(steps, total),
            reached_target_at=(self.reached_target_at or steps) if reached_target else None,
        )

    def to_repeat(self, first_total: int) -> Self:
        """The history that a repeat starts with, since its target may take longer to reach."""
        if not self.total_steps or self.total_steps != self.reached_target_at:
            return self
        total = max(self.total_steps, first_total)
        return type(self)(
            total_steps=total if total > first_total else None,
            earlier_totals=self.earlier_totals,
            stopped_at=self.stopped_at and total,
        )

    def _totals_passed(self, steps: int, total: int) -> tuple[int, ...]:
        return tuple(sorted({each for each in (*self.earlier_totals, total) if each <= steps}))
