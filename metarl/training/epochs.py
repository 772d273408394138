"""The epoch loop."""

import copy
import dataclasses
import functools
import math
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from metarl.algos.base import Algorithm
from metarl.errors import DivergenceError, notices
from metarl.learners.off_policy import OffPolicyLearner
from metarl.learners.optimiser import require_finite, trainable
from metarl.learners.replay import Replay
from metarl.registry import is_built_in
from metarl.runs.config import TrainConfig
from metarl.runs.launch_history import LaunchHistory
from metarl.runs.logs import RunLog
from metarl.runs.snapshots import Snapshots
from metarl.runs.storage import tensors_in
from metarl.sampling.sampler import Sampler
from metarl.system import distributed
from metarl.system.watchdog import Interrupts, allowing, refusing_exits
from metarl.training.distributed import RanksReplay, forwarding_notices, of_all_ranks
from metarl.training.monitor import Monitor
from metarl.training.pace import Pace
from metarl.training.rollout_columns import rollout_columns

# The parts of a state that may hold a mask or a placeholder, which was never meant to be finite.
_HELD = ("held", "aids")


@dataclass
class Position:
    """The trainer's own part of a snapshot."""

    epoch: int = -1  # the last one finished
    steps: int = 0
    seconds: float = 0.0
    best: dict[str, Any] | None = None  # the "agent" with the highest "score", and when it was
    reached_target: bool = False  # so a resume to a new total ignores it
    # Each family's success rate and return in the last epoch that played it.
    latest: dict[str, dict[str, float]] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, snapshot: dict[str, Any]) -> "Position":
        return cls(**{field.name: snapshot[field.name] for field in dataclasses.fields(cls)})


class _Epoch(NamedTuple):
    steps: int  # so far
    row: dict[str, float]
    may_stop: bool  # it has the evaluation with which a launch must end


@dataclass(frozen=True)
class EpochLoop:
    """The epochs of one launch of a run."""

    algorithm: Algorithm
    monitor: Monitor
    snapshots: Snapshots
    position: Position
    replays: RanksReplay
    schedule_steps: int  # the total at the first launch, which schedules go on following

    def follow(self, sampler: Sampler) -> None:
        """Train as a rank that doesn't write, for as long as rank 0's `run` says."""
        position = self.position
        stopping = False
        with refusing_exits(), allowing(sampler._timeout), forwarding_notices():
            while not stopping:
                orders: Any = distributed.broadcast(None)
                position.steps = self._train(sampler, *orders).steps
                position.epoch += 1
                stopping = distributed.broadcast(False)
                self._state(final=stopping)

    def run(self, sampler: Sampler, log: RunLog, config: TrainConfig, directory: Path) -> None:
        """Train, log and save epochs until the steps, the time limit or the target end the run."""
        position = self.position
        history = LaunchHistory.read(directory)
        while self.snapshots.notes:
            notices.warning("%s", self.snapshots.notes.pop(0))
        total_steps = config.steps
        seconds_before = position.seconds
        began = time.perf_counter()
        stopping = False
        limit = 60 * (config.minutes or math.inf)
        deadline = began + limit
        pace = Pace(position.steps)
        # A resume has the schedules of the whole run, and a repeat those of its original.
        is_new = position.epoch < 0 and total_steps == self.schedule_steps
        fits_schedules = (
            is_new and config.minutes and config.fit_schedules and not history.stopped_at
        )

        def is_out_of_time(steps: int) -> bool:
            if history.stopped_at:  # a repeat stops where its original did
                return steps >= history.stopped_at
            return time.perf_counter() >= deadline

        untouched = copy.deepcopy(trainable(self.algorithm.agent)) if position.epoch < 0 else {}
        with refusing_exits(), allowing(sampler._timeout), Interrupts() as interrupts:
            while not stopping:
                target = None if position.reached_target else config.target_return
                orders = distributed.broadcast((history, total_steps, target))
                steps, row, may_stop = self._train(sampler, *orders, is_out_of_time)
                untouched = untouched and _report_unchanged_weights(untouched, self.algorithm)
                reached = _reaches(target, self.monitor.training_score(row))
                if ends_at_target := reached and not history.goes_past_target():
                    history = history.ended_by_target(steps, total_steps)
                    total_steps = steps
                elapsed = time.perf_counter() - began
                out_of_time = may_stop and is_out_of_time(steps)
                stopping = distributed.broadcast(steps >= total_steps or out_of_time)
                pace.add(steps, elapsed, row["Time/Evaluation"] if may_stop else None)
                end = history.stopped_at or total_steps
                ahead = end, self.monitor.evaluations_between(steps, end)
                before = history
                if fits_schedules and not stopping:
                    history = pace.fitted(history, *ahead, limit)
                with interrupts.held():
                    position.epoch += 1
                    position.steps = steps
                    position.seconds = seconds_before + elapsed
                    position.reached_target |= reached
                    if stopping and (config.minutes or history.stopped_at):
                        dataclasses.replace(history, stopped_at=steps).write(directory)
                    elif ends_at_target or history is not before:
                        history.write(directory)
                    self._record(row, log, final=stopping)
                if not (stopping or _is_warming_up(self.algorithm)):
                    news = pace.news(*ahead, math.inf if history.stopped_at else limit)
                    if news:
                        log.outputs.text(news)
        if ends_at_target:
            verb = "Reached the target return after"
        else:
            verb = "Finished" if steps >= total_steps else "Reached the time limit after"
        log.outputs.text(f"{verb} {steps:,} steps in {position.seconds / 60:.1f} minutes")

    def _train(
        self,
        sampler: Sampler,
        history: LaunchHistory,
        total_steps: int,
        target: float | None,
        is_out_of_time: Callable[[int], bool] = lambda steps: False,
    ) -> _Epoch:
        """Train an epoch, and evaluate if that is due or the launch ends here.

        Rank 0's clock decides for every rank.
        """
        algorithm = self.algorithm
        steps_before = self.position.steps
        sampled_before = sampler.seconds
        began = time.perf_counter()
        sampler.infos.take()  # drops those of the last evaluation
        unset = self._nan_at_launch
        try:
            progress = history.progress(steps_before, self.schedule_steps)
            result = algorithm.run_epoch(sampler, progress)
            _require_finite(result.statistics, state := algorithm.state_dict(), unset)
        except DivergenceError as error:
            epoch = self.position.epoch + 1
            raise DivergenceError(f"training diverged in epoch {epoch}: {error}") from None
        result = of_all_ranks(result, state)
        tasks = algorithm.aids.feedback.report(
            result.outcomes, algorithm.episodes_between_adaptations
        )
        trained = time.perf_counter()
        sampling = sampler.seconds - sampled_before
        steps = steps_before + result.steps
        played = rollout_columns(algorithm, result.outcomes, sampler, self.position.latest)
        finishes = steps >= total_steps or history.finishes_between(steps_before, steps)
        out_of_time = distributed.broadcast(is_out_of_time(steps))
        due = finishes or out_of_time or self.monitor.is_due(steps_before, steps)
        promising = target is not None and played.get("Average/AverageReturn", -math.inf) >= target
        evaluated = self.monitor.evaluate(sampler) if due or promising else {}
        row = {
            **played,
            **tasks,
            **{f"Learner/{name}": value for name, value in result.statistics.items()},
            "Time/Sampling": sampling,
            "Time/Learning": trained - began - sampling,
            "Time/Evaluation": time.perf_counter() - trained,
            "Time/Total": 0.0,  # holds its place in the order
            **evaluated,
        }
        return _Epoch(steps, row, may_stop=due)

    @functools.cached_property
    def _nan_at_launch(self) -> list[str]:
        return _held_nans(self.algorithm.state_dict())

    def _record(self, row: dict[str, float], log: RunLog, *, final: bool) -> None:
        """Write the row, then the snapshot: a resume can drop a row, but can't make one up."""
        position, algorithm = self.position, self.algorithm
        counts = {"Epoch": position.epoch, "TotalEnvSteps": position.steps}
        state, replays = self._state(final=final)
        log.outputs.row(counts | row | {"Time/Total": position.seconds})
        score = self.monitor.choosing_score(row)
        if score and (position.best is None or score >= position.best["score"]):
            agent = copy.deepcopy(algorithm.agent.state_dict())
            when = {"epoch": position.epoch, "steps": position.steps}
            position.best = {"score": score, "agent": agent, **when}
        self.snapshots.save(position.epoch, vars(position) | state, replays, final=final)

    def _state(self, *, final: bool) -> tuple[dict[str, Any], Mapping[str, Replay]]:
        """What this epoch's snapshot, if it has one, takes from all the ranks."""
        if not self.snapshots.wants(self.position.epoch, final=final):
            return {}, {}
        replays, facts = self.replays.gathered()
        return facts | {"algorithm": self.algorithm.state_dict()}, replays


def _is_warming_up(algorithm: Algorithm) -> bool:
    """Whether it only fills its replay so far, which is far quicker than what follows."""
    return isinstance(algorithm.learner, OffPolicyLearner) and not algorithm.learner.updates


def _reaches(target: float | None, score: list[float] | None) -> bool:
    return target is not None and score is not None and score[-1] >= target


def _report_unchanged_weights(first: dict[str, Tensor], algorithm: Algorithm) -> dict[str, Tensor]:
    """Warn of weights that the first update left alone. Returns `first` until that update."""
    now = trainable(algorithm.agent)
    unchanged = [name for name in first if name in now and now[name].equal(first[name])]
    if len(unchanged) == len(first):
        return first
    if unchanged and not is_built_in(type(algorithm)):
        notices.warning(
            "the first update left the agent's %s unchanged: it is in no optimiser, or no loss "
            "depends on it",
            ", ".join(unchanged),
        )
    return {}


def _require_finite(
    statistics: dict[str, float], state: dict[str, Any], unset: Collection[str]
) -> None:
    """Check statistics and state, since the last gradient may follow a finite loss.

    `unset` names the held tensors that had a NaN before any training.
    """
    for name, value in statistics.items():
        require_finite(f"Learner/{name}", value)
    finite = {key: state[key] for key in state if key not in _HELD}
    finite["held"] = dict(_optimisers_in(state.get("held")))
    for name, tensor in tensors_in(finite):
        # A sum is the quickest test, but large finite values can overflow it.
        if not math.isfinite(total := tensor.sum().abs().item()) and not tensor.isfinite().all():
            require_finite(f"a value of {name}", total)
    for name in _held_nans(state):
        if name not in unset:
            require_finite(f"a value of {name}", math.nan)


def _optimisers_in(held: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """The state of each optimiser, PyTorch's or ours, that an algorithm holds, after its path."""
    if not isinstance(held, dict):
        return
    if held.keys() & {"param_groups", "state_steps"}:
        yield path[1:], held
        return
    for key, value in held.items():
        yield from _optimisers_in(value, f"{path}/{key}")


def _held_nans(state: dict[str, Any]) -> list[str]:
    held = {key: state[key] for key in state if key in _HELD}
    return [name for name, tensor in tensors_in(held) if tensor.isnan().any()]
