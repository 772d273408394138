"""A sweep's runs, each in a process of its own. Quick to import: no PyTorch."""

import contextlib
import json
import subprocess
import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from metarl.errors import InputError
from metarl.runs.directory import (
    CONFIG,
    PROGRESS,
    SNAPSHOTS,
    evaluation_path,
    find_run,
    read_config,
    reading_config,
    replacing,
    require_no_links,
    require_unused,
)
from metarl.runs.launch_history import LaunchHistory
from metarl.runs.log_files import read_rows
from metarl.runs.trust import references_in, require_trust, stored_code
from metarl.system.child import start_child
from metarl.system.user_code import require_no_link_in_a_run
from metarl.system.watchdog import Interrupts

_FLAGS = "request.json"
_OUTPUT = "output.log"
_POLL_SECONDS = 0.1
# These don't change results, so they may differ from one launch to the next.
_LAUNCH_ONLY = ("minutes", "memory_gb", "sampler", "workers", "timeout", "ray_address", "device")


@dataclass(frozen=True)
class Job:
    """One run of a sweep."""

    directory: Path
    flags: dict[str, Any]
    splits: Sequence[str]  # to evaluate in full at the end
    trusted: bool  # the sweep has --trust-code
    outputs: Sequence[str] = ()  # its --dowel-output
    goals: int | None = None  # to score in each family, if not the protocol's

    @property
    def cores(self) -> int:
        threads = (self.flags.get("threads") or 1) * self.flags.get("learners", 1)
        return max(threads, self.flags.get("shards") or 1)

    @property
    def has_begun(self) -> bool:
        return (self.directory / CONFIG).exists()

    def require_same_flags(self) -> None:
        """Refuse a run in this job's folder that had other flags, since it would pass for it."""
        require_no_link_in_a_run(self.directory)
        if not self.has_begun or not (self.directory / _FLAGS).exists():
            require_unused(self.directory)
            return
        self._require_no_other_code()
        require_no_link_in_a_run(self.directory / _FLAGS)
        with reading_config(self.directory):
            then = dict(json.loads((self.directory / _FLAGS).read_bytes()))
            if "shards" in self.flags:  # naming the count that the run took changes nothing
                then.setdefault("shards", read_config(self.directory)["sampler"]["shards"])
        now = json.loads(json.dumps(self.flags, default=str))
        for name in sorted((then.keys() | now.keys()) - set(_LAUNCH_ONLY)):
            if then.get(name) != now.get(name):
                before, after = (each.get(name, "unset") for each in (then, now))
                raise InputError(
                    f"{self.directory} was trained with {name} {before}, and this sweep has it "
                    f"{after}; choose another --log-dir"
                )

    def _require_no_other_code(self) -> None:
        """Refuse code that the sweep doesn't name, since the job's commands get --trust-code."""
        config = read_config(self.directory)
        with reading_config(self.directory):
            own = set(references_in(self.flags))
            others = stored_code(config) or set(references_in(config)) - own
            parent = config.get("parent") and find_run(config["parent"]["run"]).resolve()
        if others:
            require_trust(self.directory, config, self.trusted)
        if parent and parent != find_run(self.flags.get("init_from", "")).resolve():
            raise InputError(f"{self.directory} started from {parent}; choose another --log-dir")
        if not self.trusted:
            require_no_links(self.directory)

    def last_row(self) -> dict[str, str]:
        header, rows = read_rows(self.directory)
        return dict(zip(header, rows[-1], strict=True)) if rows else {}

    def is_trained(self) -> bool:
        if not self.has_begun or not (row := self.last_row()):
            return False
        config = read_config(self.directory)
        epoch, steps = int(row["Epoch"]), int(row["TotalEnvSteps"])
        with reading_config(self.directory):
            total = config.get("total_steps", config["train"]["steps"])
            keeps_snapshots = config["snapshots"]["snapshot_mode"] != "none"
        # A kill can fall between the last row and its snapshot.
        saved = any((self.directory / SNAPSHOTS).glob(f"epoch-{epoch:06d}.pt"))
        return steps >= total and (saved or not keeps_snapshots)

    def is_out_of_time(self) -> bool:
        row = self.last_row()
        if not row:
            return False
        return LaunchHistory.read(self.directory).stopped_at == int(row["TotalEnvSteps"])

    def commands(self) -> Iterator[list[str]]:
        """The commands left to run. Each is worked out when the one before has finished."""
        run = str(self.directory.absolute())
        trust = ["--trust-code"] if self.trusted or references_in(self.flags) else []
        outputs = [f"--dowel-output={output}" for output in self.outputs]
        if not self.has_begun:
            self.directory.mkdir(parents=True, exist_ok=True)
            with replacing(self.directory / _FLAGS) as partial:
                partial.write_text(json.dumps(self.flags, indent=2, default=str) + "\n")
            flags = ["--log-dir", run, *(trust if self.trusted else []), *outputs]
            yield ["train", "--config", str(Path(run, _FLAGS)), *flags]
        elif not self.is_trained():
            given = [name for name in _LAUNCH_ONLY if self.flags.get(name) is not None]
            flags = [f"--{name.replace('_', '-')}={self.flags[name]}" for name in given]
            yield ["resume", run, *trust, *flags, *outputs]
        goals = [f"--goals={self.goals}"] if self.goals else []
        for split in self.splits:
            if self.is_trained() and not self._is_scored(split):
                yield ["evaluate", run, "--split", split, *goals, "--save", *trust]

    def _is_scored(self, split: str) -> bool:
        """Whether it has a saved score, on the goals that this sweep asks for or on all."""
        if not (path := evaluation_path(self.directory, split)).exists():
            return False
        with reading_config(self.directory):
            asked = self.goals or read_config(self.directory)["protocol"]["goals"]
            saved = json.loads(path.read_bytes())["protocol"]
            return saved["goals"] >= min(asked, saved.get("all_goals", asked))


def run_jobs(jobs: Sequence[Job], at_once: int) -> int:
    """Run the jobs, and return how many failed. A failure doesn't stop the others."""
    waiting = deque((job, job.commands()) for job in jobs)
    running: dict[subprocess.Popen[bytes], tuple[Job, Iterator[list[str]]]] = {}
    started: set[Path] = set()
    ended = failed = 0

    def end(job: Job, verdict: str) -> None:
        nonlocal ended
        ended += 1
        print(f"[{ended}/{len(jobs)}] {job.directory}: {verdict}", flush=True)

    with Interrupts() as interrupts, contextlib.ExitStack() as cleanup:
        cleanup.callback(_stop, running)
        while waiting or running:
            if waiting and len(running) < at_once:
                job, commands = waiting.popleft()
                if words := next(commands, None):
                    print(f"{words[0]} {job.directory}", flush=True)
                    with interrupts.held():
                        running[_start(job, words)] = job, commands
                    started.add(job.directory)
                elif job.is_trained():
                    end(job, "finished" if job.directory in started else "finished already")
                elif job.is_out_of_time():
                    end(job, "stopped by its time limit")
                else:
                    failed += 1
                    end(job, f"failed: {PROGRESS} stops short (see {job.directory / _OUTPUT})")
                continue
            time.sleep(_POLL_SECONDS)
            for process in [process for process in running if process.poll() is not None]:
                job, commands = running.pop(process)
                process.communicate()  # closes its standard input
                if process.returncode == 0:
                    waiting.appendleft((job, commands))
                else:
                    failed += 1
                    end(job, _failure(job, process.returncode))
    return failed


def _start(job: Job, words: list[str]) -> subprocess.Popen[bytes]:
    if (path := job.directory / _OUTPUT).is_symlink():
        path.unlink()
    with path.open("ab") as output:
        return start_child(words, stdout=output, stderr=output)


def _failure(job: Job, status: int) -> str:
    path = job.directory / _OUTPUT
    last_line = path.read_text("utf-8", errors="replace").strip().rpartition("\n")[2]
    cause = f"signal {-status}" if status < 0 else last_line.removeprefix("metarl: ")
    return f"failed: {cause} (see {path})"


def _stop(running: dict[subprocess.Popen[bytes], Any]) -> None:
    for process in running:
        process.terminate()
    for process in running:
        process.wait()
        process.communicate()
