"""How fast a launch trains: how long it will take, and where a time limit will end it."""

import bisect
import math

from metarl.runs.launch_history import LaunchHistory

# A schedule's end moves only by this share of the steps that remain, so that a config.json
# records tens of moves and not one an epoch.
_LEAST_MOVE = 0.1
_SURPRISE = 2.0  # the factor by which a forecast must be out to be given again
_WORTH_CORRECTING = 60.0  # seconds


class Pace:
    """The seconds that a launch's epochs and evaluations have taken."""

    def __init__(self, steps: int) -> None:
        self._steps = [steps]
        self._seconds = [0.0]  # of training so far, without evaluations
        self._elapsed = 0.0
        self._evaluation = 0.0  # the last one's seconds
        self._forecast: float | None = None

    def add(self, steps: int, elapsed: float, evaluation: float | None) -> None:
        """Note an epoch's end, with the seconds of its evaluation if it had one."""
        self._seconds.append(self._seconds[-1] + elapsed - self._elapsed - (evaluation or 0))
        self._steps.append(steps)
        self._elapsed = elapsed
        self._evaluation = self._evaluation if evaluation is None else evaluation

    def seconds_to(self, total_steps: int, evaluations: int) -> float:
        """The time from now to a total of steps, with so many evaluations on the way."""
        # The later half alone, since the first epochs may start workers or only fill replay.
        since = min(bisect.bisect(self._seconds, self._seconds[-1] / 2), len(self._seconds) - 1) - 1
        taken = max(self._steps[-1] - self._steps[since], 1)
        each = (self._seconds[-1] - self._seconds[since]) / taken
        return each * (total_steps - self._steps[-1]) + evaluations * self._evaluation

    def news(self, total_steps: int, evaluations: int, limit: float = math.inf) -> str | None:
        """A forecast for the log: the first, or one that is far from the last."""
        whole = self._elapsed + self.seconds_to(total_steps, evaluations)
        expected, before = min(whole, limit), self._forecast
        if before is not None:
            low, high = sorted((before, expected))
            if high < _SURPRISE * low or high - low < _WORTH_CORRECTING:
                return None
        self._forecast = expected
        verb = "Expected" if before is None else "Now expected"
        if whole <= limit:
            return f"{verb} to take about {duration_text(whole)}"
        return (
            f"{verb} to stop at the time limit; all {total_steps:,} steps would take about "
            f"{duration_text(whole)}"
        )

    def fitted(
        self, history: LaunchHistory, total_steps: int, evaluations: int, limit: float
    ) -> LaunchHistory:
        """The history, with the schedules' end moved to where the time `limit` will fall."""
        steps = self._steps[-1]
        if steps <= max(history.schedules_moved_at, default=-1):  # a repeat has these already
            return history
        needed = self.seconds_to(total_steps, evaluations)
        share = min((limit - self._elapsed) / needed, 1) if needed > 0 else 1
        end = steps + max(round(share * (total_steps - steps)), 1)
        before = history.schedules_moved_to[-1] if history.schedules_moved_to else total_steps
        epoch = steps - self._steps[-2]
        if before <= steps or abs(end - before) <= max(_LEAST_MOVE * (before - steps), epoch):
            return history
        return history.with_schedules_moved(steps, end)


def duration_text(seconds: float) -> str:
    units = (("days", 86_400), ("hours", 3600), ("minutes", 60), ("seconds", 1))
    name, size = next((unit for unit in units if seconds >= 2 * unit[1]), units[-1])
    count = seconds / size
    return f"{max(round(count, -1 if count > 100 else 0), 2):,.0f} {name}"
