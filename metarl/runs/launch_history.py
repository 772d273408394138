"""Where a run's launches ended, as config.json records it. Quick to import: no PyTorch.

`train --config` repeats a run in one go, even if it was stopped and resumed. That takes these
beside the settings: a run is evaluated wherever a launch ends, and a time limit may fall anywhere.
"""

import dataclasses
import math
import operator
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from metarl.config.settings import Settings
from metarl.errors import InputError
from metarl.runs.directory import read_config, reading_config, write_config


@dataclass(frozen=True, kw_only=True)
class LaunchHistory(Settings):
    """The steps at which a run's launches ended. config.json has those that apply."""

    total_steps: int | None = None  # in place of the first launch's, which schedules still follow
    earlier_totals: tuple[int, ...] = ()  # where launches had ended before a resume went further
    reached_target_at: int | None = None
    stopped_at: int | None = None  # where a launch with a time limit ended
    # Where the end of the schedules was moved to fit a time limit, and to which steps.
    schedules_moved_at: tuple[int, ...] = ()
    schedules_moved_to: tuple[int, ...] = ()
    schedules_restored_at: int | None = None  # by a resume, which has the whole run before it

    def __post_init__(self) -> None:
        super().__post_init__()
        starts, ends = self.schedules_moved_at, self.schedules_moved_to
        if len(starts) != len(ends) or any(map(operator.ge, starts, ends)):
            raise InputError("each of schedules_moved_at needs a later one in schedules_moved_to")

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

    def progress(self, steps: int, schedule_steps: int) -> float:
        """How far along the schedules are. Each move of their end bends them, with no jump."""
        start, end, done = 0, schedule_steps, 0.0
        if steps < (self.schedules_restored_at or math.inf):
            for at, to in zip(self.schedules_moved_at, self.schedules_moved_to, strict=True):
                if at < steps:
                    start, end, done = at, to, done + (1 - done) * (at - start) / (end - start)
        return done + (1 - done) * (steps - start) / (end - start)

    def with_schedules_moved(self, steps: int, end: int) -> Self:
        return dataclasses.replace(
            self,
            schedules_moved_at=(*self.schedules_moved_at, steps),
            schedules_moved_to=(*self.schedules_moved_to, end),
        )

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
        moves = sum(at < steps for at in self.schedules_moved_at)
        going_on = dataclasses.replace(
            self,
            earlier_totals=earlier,
            stopped_at=None,
            schedules_moved_at=self.schedules_moved_at[:moves],
            schedules_moved_to=self.schedules_moved_to[:moves],
            schedules_restored_at=min(self.schedules_restored_at or steps, steps)
            if moves
            else None,
        )
        if new_total == total:
            return going_on
        return dataclasses.replace(
            going_on,
            total_steps=new_total,
            earlier_totals=going_on._totals_passed(steps, total),
            reached_target_at=(self.reached_target_at or steps) if reached_target else None,
        )

    def to_repeat(self, first_total: int) -> Self:
        """The history that a repeat starts with, since its target may take longer to reach."""
        if not self.total_steps or self.total_steps != self.reached_target_at:
            return self
        total = max(self.total_steps, first_total)
        return dataclasses.replace(
            self,
            total_steps=total if total > first_total else None,
            reached_target_at=None,
            stopped_at=self.stopped_at and total,
        )

    def _totals_passed(self, steps: int, total: int) -> tuple[int, ...]:
        return tuple(sorted({each for each in (*self.earlier_totals, total) if each <= steps}))
