"""The trainer, which starts a run or resumes one."""

import contextlib
import dataclasses
import itertools
import os
import shlex
import shutil
from pathlib import Path
from typing import Any

from metarl.aids.config import as_flags
from metarl.algos.base import Algorithm
from metarl.errors import InputError
from metarl.learners.threads import spare_threads
from metarl.runs.config import SnapshotConfig, TrainConfig, device_to_resume_on, parse_epoch
from metarl.runs.description import create_run, label_of, require_same_algorithm
from metarl.runs.directory import (
    POLICY,
    PROGRESS,
    SNAPSHOTS,
    SUPERSEDED,
    copy_run,
    find_run,
    locked,
    package_versions,
    read_config,
    reading_config,
    require_no_links,
    require_unlocked,
    require_unused,
    write_config,
)
from metarl.runs.launch_history import LaunchHistory
from metarl.runs.lineage import overlap_warnings, require_same_data, resumed_entries
from metarl.runs.loading import build_algorithm, load_state, open_run
from metarl.runs.log_files import drop_events_after, drop_rows_after, read_rows
from metarl.runs.logs import RunLog
from metarl.runs.recorded_spaces import require_as_trained_on
from metarl.runs.snapshots import Snapshots
from metarl.runs.trust import needs_trust
from metarl.sampling.backends import make_sampler
from metarl.sampling.config import SamplerConfig
from metarl.sampling.sampler import Sampler
from metarl.system import distributed
from metarl.system.resources import available_cores, torch_threads
from metarl.system.watchdog import setting_up
from metarl.training.context import ExperimentContext
from metarl.training.distributed import RanksReplay
from metarl.training.epochs import EpochLoop, Position
from metarl.training.fine_tuning import Parent, require_same_parent, start_from
from metarl.training.memory import require_memory
from metarl.training.monitor import Monitor
from metarl.training.plan import Plan


class Trainer:
    """Trains an algorithm, and writes its logs and snapshots to a run directory.

    `train` needs a context. With one, `restore` carries on in a copy of the run there.
    """

    def __init__(self, context: ExperimentContext | None = None) -> None:
        self._context = context
        self._restored: tuple[Path, EpochLoop, list[int]] | None = None
        self._trusted = False

    def train(
        self,
        algorithm: Algorithm,
        sampler: Sampler,
        config: TrainConfig | None = None,
        *,
        init_from: Parent | None = None,
    ) -> None:
        """Train a new run. `init_from` is a run, or what `metarl.load` gives, to start from."""
        if self._context is None:
            raise InputError("a new run needs a directory: use Trainer(ExperimentContext(log_dir))")
        plan = Plan.of(
            algorithm,
            config or TrainConfig(),
            self._context._snapshots,
            parent=init_from,
            learners=distributed.count,
            shards=sampler.shards if sampler.shards_given else None,
            workers=sampler.local_workers and sampler.workers,
            timeout=sampler._timeout,
        )
        if distributed.writes():
            start_run(plan, sampler, self._context.log_dir)
        else:
            follow_run(plan, sampler)

    def restore(
        self,
        run: str | Path,
        *,
        from_epoch: str | int = "last",
        trust_code: bool = False,
        device: str | None = None,
        algorithm: Algorithm | None = None,
    ) -> Algorithm:
        """Load a snapshot for `resume`, into `algorithm` or into one built from config.json."""
        directory = find_run(run)
        which = parse_epoch(from_epoch)
        config = read_config(directory)
        with reading_config(directory):
            train = TrainConfig.from_dict(config["train"])
            keeping = SnapshotConfig.from_dict(config["snapshots"])
            device = device or device_to_resume_on(config)
        if algorithm is None:
            algorithm = build_algorithm(directory, trust_code=trust_code, device=device)
        else:
            require_same_algorithm(directory, config, algorithm)
            require_as_trained_on(directory, config, algorithm.benchmark)
        # Before the state is loaded, as at the first launch: it picks its tasks now.
        monitor = Monitor(algorithm, train)
        if self._context is not None:
            require_unused(self._context.log_dir)
            if not trust_code:  # or the copy would take in what they point to
                require_no_links(directory)
        elif distributed.writes():
            require_unlocked(directory)

        snapshots = Snapshots(directory, keeping, algorithm)
        position = Position()
        replays = RanksReplay(algorithm.replays)
        epochs = snapshots.epochs()
        rows = read_rows(directory)[1]
        # A run that was killed in its first epoch has nothing to load.
        if epochs or len(rows) > 1 or isinstance(which, int) or (directory / POLICY).exists():
            state = replays.load(snapshots, which)
            load_state(directory, algorithm, state["algorithm"])
            position = Position.of(state)
        elif "parent" in config:
            with reading_config(directory):
                place, epoch = find_run(config["parent"]["run"]), config["parent"]["epoch"]
            parent = open_run(place, from_epoch=epoch, trust_code=trust_code)
            require_same_parent(config["parent"], parent)
            start_from(algorithm, parent)
        if self._context is not None:
            directory = copy_run(directory, self._context.log_dir)
            snapshots.follow(directory)
        loop = EpochLoop(algorithm, monitor, snapshots, position, replays, train.steps)
        self._restored = directory, loop, epochs
        self._trusted = trust_code
        return algorithm

    def resume(
        self,
        sampler: Sampler | None = None,
        *,
        steps: int | None = None,
        minutes: float | None = None,
        memory_gb: float | None = None,
    ) -> None:
        """Train on to the run's total of steps, or to a new total. `minutes` count from now."""
        if self._restored is None:
            raise InputError("there is nothing to resume: call restore(run) first")
        directory, loop, epochs_then = self._restored
        recorded = read_config(directory)
        with reading_config(directory):
            first = TrainConfig.from_dict(recorded["train"])
            shards = recorded["sampler"]["shards"]
            learners = recorded["sampler"]["learners"]
        history = LaunchHistory.read(directory)
        total = history.total_steps or first.steps
        config = dataclasses.replace(
            first, steps=total if steps is None else steps, minutes=minutes, memory_gb=memory_gb
        )
        if loop.position.steps >= config.steps:
            print(
                f"{directory} has {loop.position.steps:,} steps already; --steps sets a new total"
            )
            return
        if not self._trusted:
            require_no_links(directory)
        with contextlib.ExitStack() as stack:
            sampler = sampler or stack.enter_context(make_sampler(SamplerConfig.for_shards(shards)))
            sampler.adopt(shards)
            if sampler.shards != shards and distributed.count == learners:
                raise InputError(f"this run has {shards} shards, and the sampler {sampler.shards}")
            with setting_up(sampler._timeout):
                require_memory(loop.algorithm, sampler.local_workers, memory_gb)
                loop.algorithm.prepare()
            require_same_data(directory, recorded, loop.algorithm)
            # Nothing is written until all have read, and all must have read the same.
            if len(set(distributed.all_gather(loop.position.steps))) > 1:
                raise InputError(f"{directory} isn't the same run on every machine")
            if not distributed.writes():
                return _follow(loop, sampler, config)
            stack.enter_context(locked(directory))
            if loop.snapshots.epochs() != epochs_then:
                raise InputError(f"another trainer has written {directory} since; restore it again")
            lineage = resumed_entries(directory, recorded, loop.algorithm.benchmark)
            self._restored = None  # a failure from here on leaves the algorithm in mid-epoch
            notes = _rewind(directory, loop.snapshots, loop.position)
            history = history.resumed(
                loop.position.steps,
                total,
                config.steps,
                reached_target=loop.position.reached_target,
            )
            # The run goes on past its first time limit, and so must a repeat of it.
            untimed = recorded | {"train": recorded["train"] | {"minutes": None}}
            untimed["sampler"] = {"shards": sampler.shards, "learners": distributed.count}
            untimed.pop("overlap", None)
            write_config(directory, history.in_config(untimed | lineage))
            notes += _changes(recorded, loop.algorithm)
            _run(directory, loop, sampler, config, "Resuming", *notes)


def start_run(plan: Plan, sampler: Sampler, directory: Path) -> None:
    """Make `directory` the plan's run, and train it."""
    config = dataclasses.replace(plan.train, steps=plan.history.total_steps or plan.train.steps)
    sampler.adopt(plan.shards)
    loop = _first_loop(plan, directory)
    directory.mkdir(parents=True, exist_ok=True)
    with locked(directory):
        create_run(directory, plan.algorithm, plan.settings())
        require_no_links(directory)
        _run(directory, loop, sampler, config, "Training", *plan.notes)


def follow_run(plan: Plan, sampler: Sampler) -> None:
    """Train the plan as a rank that writes nothing."""
    sampler.adopt(plan.shards)
    _follow(_first_loop(plan, Path(os.devnull)), sampler, plan.train)


def _first_loop(plan: Plan, directory: Path) -> EpochLoop:
    snapshots, replays = Snapshots(directory, plan.snapshots), RanksReplay(plan.algorithm.replays)
    return EpochLoop(plan.algorithm, plan.monitor, snapshots, Position(), replays, plan.train.steps)


def _run(
    directory: Path, loop: EpochLoop, sampler: Sampler, config: TrainConfig, verb: str, *notes: str
) -> None:
    algorithm, benchmark = loop.algorithm, loop.algorithm.benchmark
    facts = benchmark.describe() | {
        "aids": ", ".join(as_flags(algorithm.aids.record())) or "none",
        "device": algorithm.device.type,
    }
    if distributed.count > 1:
        facts["learners"] = str(distributed.count)
    lines = [f"{name.replace('_', ' ')}: {value}" for name, value in facts.items()]
    recorded = read_config(directory)
    notes += tuple(overlap_warnings(recorded))
    title = f"{verb} {label_of(recorded)} on {benchmark.name} in {directory}"
    log = RunLog(directory, loop.position.steps, config.steps, "\n  ".join([title, *lines, *notes]))
    threads = config.threads or 1
    # A user's layer may draw random numbers, and two threads would draw them in no fixed order.
    spare = 0 if needs_trust(recorded) else _spare_cores(algorithm, sampler, threads) // threads
    with contextlib.closing(log), torch_threads(threads), spare_threads(spare):
        try:
            loop.run(sampler, log, config, directory)
        finally:
            saved = loop.snapshots.epochs()
            total = min(config.steps, read_config(directory).get("total_steps", config.steps))
            finished = loop.position.steps >= total and saved[-1:] == [loop.position.epoch]
            if not finished and (saved or loop.position.epoch < 0):
                trust = ["--trust-code"] if needs_trust(recorded) else []
                command = shlex.join(["metarl", "resume", str(directory), *trust, *sampler.flags])
                kept = f"The snapshot of epoch {saved[-1]} is kept. " if saved else ""
                log.last_words(f"{kept}Carry on with: {command}")


def _spare_cores(algorithm: Algorithm, sampler: Sampler, threads: int) -> int:
    """The cores that would be idle while the learner works. A run with no workers takes none."""
    if not sampler.works_elsewhere or distributed.count > 1 or algorithm.device.type != "cpu":
        return 0
    sampling = (sampler.local_workers or 0) if getattr(algorithm.config, "overlap", False) else 0
    return max(available_cores() - sampling - threads, 0)


def _follow(loop: EpochLoop, sampler: Sampler, config: TrainConfig) -> None:
    with torch_threads(config.threads or 1):
        loop.follow(sampler)


def _changes(recorded: dict[str, Any], algorithm: Algorithm) -> list[str]:
    """Notes on the changes that may make the rest of the run differ from an unbroken one."""
    then = recorded["versions"] | {"device": recorded["device"]}
    now = package_versions() | {"device": algorithm.device.type}
    then["the count of learners"] = str(recorded["sampler"]["learners"])
    now["the count of learners"] = str(distributed.count)
    return [
        f"{name} was {then[name]} at an earlier launch and is {value} now, so results may differ"
        for name, value in now.items()
        if then.get(name, value) != value
    ]


def _rewind(directory: Path, snapshots: Snapshots, position: Position) -> list[str]:
    """Take the run back to a snapshot, and return the notes for its log.

    If there are later snapshots, the whole run is first copied aside.
    """
    notes = [f"after epoch {position.epoch}" if position.epoch >= 0 else "from the beginning"]
    for leftover in [*directory.glob(".*.partial"), *directory.glob(f"{SNAPSHOTS}/.*.partial")]:
        if leftover.is_dir() and not leftover.is_symlink():
            shutil.rmtree(leftover)
        else:
            leftover.unlink()
    if any(epoch > position.epoch for epoch in snapshots.epochs()):
        places = (directory / SUPERSEDED / str(number) for number in itertools.count(1))
        place = next(place for place in places if not place.exists())
        place.parent.mkdir(exist_ok=True)
        copy_run(directory, directory / ".copy.partial").rename(place)
        notes.append(f"the run as it stood is kept in {place}")
    snapshots.discard_after(position.epoch)
    drop_rows_after(directory, position.epoch)
    drop_events_after(directory, position.steps)
    logged = {int(row[0]) for row in read_rows(directory)[1]}
    if lost := [epoch for epoch in range(position.epoch + 1) if epoch not in logged]:
        which = f"{len(lost):,} epochs, from {lost[0]} to {lost[-1]}"
        notes.append(
            f"warning: {PROGRESS} is missing {which if lost[1:] else f'epoch {lost[0]}'}, "
            "which plots and reports will lack"
        )
    return notes
