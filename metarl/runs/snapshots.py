"""Snapshots: a run's state at the end of an epoch. Each lists the files that hold its replay."""

import contextlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from metarl.algos.base import Algorithm
from metarl.errors import InputError
from metarl.learners.replay import Replay
from metarl.runs import storage
from metarl.runs.config import SnapshotConfig
from metarl.runs.directory import (
    POLICY,
    SNAPSHOTS,
    read_config,
    require_readable_format,
    set_results_aside,
)
from metarl.runs.log_files import read_rows
from metarl.runs.migrations import FORMAT_VERSION, migrate
from metarl.runs.replay_journal import ReplayJournal
from metarl.runs.storage import DamagedFile


class Snapshots:
    """A run's snapshots.

    To give an `algorithm`'s whole state, it needs that as the run builds it.
    """

    def __init__(
        self, run: Path, config: SnapshotConfig | None = None, algorithm: Algorithm | None = None
    ) -> None:
        self._run, self._config = run, config or SnapshotConfig()
        self._migration = migrate(run, algorithm)
        self._journal, self._spared = ReplayJournal(), set[int]()
        self.notes: list[str] = []  # for the log, of what a resume lost or moved

    def epochs(self, kind: str = "epoch") -> list[int]:
        names = (path.name for path in (self._run / SNAPSHOTS).glob("*.pt"))
        return sorted(
            int(m[1]) for name in names if (m := re.fullmatch(kind + r"-(\d+)\.pt", name))
        )

    def wants(self, epoch: int, *, final: bool) -> bool:
        mode = self._config.snapshot_mode
        return mode != "none" and (mode != "gap" or self._is_kept(epoch) or final)

    def save(
        self, epoch: int, state: dict[str, Any], replays: Mapping[str, Replay], *, final: bool
    ) -> None:
        """Write this epoch if the mode wants it, and only then drop what it supersedes."""
        mode = self._config.snapshot_mode
        if not self.wants(epoch, final=final):
            return
        (self._run / SNAPSHOTS).mkdir(exist_ok=True)
        needed, kept_until = {*self._journal.epochs, *self._spared}, self._last_kept_before(epoch)
        self._spared = set()
        if replays:
            news = self._journal.advance(
                epoch, replays, kept_until=kept_until, to_keep=self._is_kept(epoch)
            )
            storage.write(self._path("replay", epoch), {"format_version": FORMAT_VERSION, **news})
        header = {"format_version": FORMAT_VERSION, "epoch": epoch, "replay": self._journal.epochs}
        storage.write(self._path("epoch", epoch), header | state)
        if mode == "all":
            return

        superseded = [old for old in self.epochs() if old < epoch and not self._is_kept(old)]
        if mode == "last":  # the one before stays, in case this one is damaged
            superseded, needed = superseded[:-1], needed | set(self._journal.epochs)
        else:
            needed = set(self._journal.epochs)
        for old in superseded:
            self._path("epoch", old).unlink()
        for old in self.epochs("replay") if replays else ():
            if old > kept_until and old not in needed:
                self._path("replay", old).unlink()

    def load(self, which: str | int, replays: Mapping[str, Replay] | None = None) -> dict[str, Any]:
        """Read the snapshot "first", "last" or of an epoch, and fill any `replays` from it."""
        epochs = self.epochs()
        if not epochs and (self._run / POLICY).exists():
            raise InputError(
                f"{self._run} keeps only its final policy, so it can't be resumed; fine-tune it "
                "with --init-from, or train it afresh from its config.json with --config"
            )
        if not epochs:
            raise InputError(f"{self._run} has no snapshot: {self._why_none()}")
        epoch = which if isinstance(which, int) else {"first": epochs[0], "last": epochs[-1]}[which]
        if epoch not in epochs:
            listed = ", ".join(
                map(str, epochs if len(epochs) < 8 else [*epochs[:3], "...", *epochs[-3:]])
            )
            raise InputError(f"{self._run} has no snapshot of epoch {epoch}; it has {listed}")
        try:
            state = self._read(epoch)
        except DamagedFile as error:
            raise InputError(f"{error}; {self._offer(epochs)}") from None
        try:
            if replays:
                self._fill(replays, state["replay"])
        except DamagedFile as error:
            before = epochs[: epochs.index(epoch)][-1:]
            if before and self._is_whole(before[0]):  # which loses little, and resumes exactly
                raise InputError(f"{error}; {self._offer(before)}") from None
            self._salvage(replays or {}, state["replay"])
        return state

    def load_policy(self, which: str | int) -> dict[str, Any]:
        """The "agent", and its "epoch" and "steps". `which` may also be "best"."""
        if not self.epochs() and (self._run / POLICY).exists():
            state = self._checked(self._run / POLICY, "agent")
            if which not in ("last", state["epoch"]):
                raise InputError(f"{self._run} keeps only its final policy")
            return state
        if isinstance(which, int) and self.epochs() and which not in self.epochs():
            best = self.load("last")["best"]
            if best and best["epoch"] == which:
                return best
        state = self.load("last" if which == "best" else which)
        if which != "best":
            return state | {"agent": state["algorithm"]["agent"]}
        if not state["best"]:
            raise InputError(f"{self._run} has no best policy: no epoch has been scored yet")
        return state["best"]

    def export_policy(self, target: Path) -> None:
        """Write the last weights alone, for a run directory that is to be shared."""
        state = self.load_policy("last")
        names = ("format_version", "epoch", "steps", "agent")
        storage.write(target / POLICY, {name: state[name] for name in names})

    def forget_replay(self) -> None:
        """Have the next snapshot write all of the replay, and leave the last one its files."""
        self._spared |= set(self._journal.epochs)
        self._journal = ReplayJournal()

    def follow(self, copy: Path) -> None:
        """Carry on in a copy of the run."""
        self._run = copy

    def discard_after(self, epoch: int) -> None:
        """Make way for training on from `epoch`: set saved results aside, delete later snapshots.

        Those go newest first, so that whatever a kill leaves is whole.
        """
        if place := set_results_aside(self._run, epoch):
            self.notes.append(f"the saved results of earlier weights are now in {place}")
        for kind in ("epoch", "replay"):
            for later in reversed(self.epochs(kind)):
                if later > epoch:
                    self._path(kind, later).unlink()

    def _why_none(self) -> str:
        if read_config(self._run)["snapshots"]["snapshot_mode"] == "none":
            return "its snapshot mode was 'none'"
        if len(read_rows(self._run)[1]) < 2:
            return "it stopped in its first epoch"
        return "it comes with its log and without its weights; --config trains it afresh"

    def _is_kept(self, epoch: int) -> bool:
        return (
            self._config.snapshot_mode.startswith("gap") and not epoch % self._config.snapshot_gap
        )

    def _last_kept_before(self, epoch: int) -> int:
        """The last earlier epoch whose snapshot stays for good, or a negative number."""
        mode, gap = self._config.snapshot_mode, self._config.snapshot_gap
        return {"last": -1, "all": epoch - 1}.get(mode, (epoch - 1) // gap * gap)

    def _fill(self, replays: Mapping[str, Replay], parts: list[int]) -> None:
        for part in parts:
            news = self._news(part, replays)
            for name, replay in replays.items():
                replay.take_in(news[name])
            self._journal.note(part, news)

    def _salvage(self, replays: Mapping[str, Replay], parts: list[int]) -> None:
        """Fill the replays from the files that are whole, when no snapshot nearby has them all."""
        for replay in replays.values():
            replay.clear()
        for part in parts:
            try:
                news = self._news(part, replays)
            except DamagedFile as error:
                self.notes.append(
                    f"warning: {error}, so replay goes on without its transitions. From here, the "
                    "run differs from an unbroken one"
                )
                continue
            for name, replay in replays.items():
                replay.append(news[name])
        self._spared, self._journal = set(parts), ReplayJournal()

    def _news(self, part: int, replays: Mapping[str, Replay]) -> dict[str, Any]:
        return self._migration.replay(storage.read(self._path("replay", part)), replays)

    def _read(self, epoch: int) -> dict[str, Any]:
        return self._checked(self._path("epoch", epoch), "algorithm")

    def _checked(self, path: Path, contents: str) -> dict[str, Any]:
        state = storage.read(path)
        if not {"format_version", "epoch", "steps", contents} <= state.keys():
            raise DamagedFile(f"{path} is not a metarl snapshot")
        require_readable_format(path, state["format_version"])
        return self._migration.snapshot(state)

    def _is_whole(self, epoch: int) -> bool:
        try:
            for part in self._read(epoch)["replay"]:
                storage.read(self._path("replay", part))
        except DamagedFile:
            return False
        return True

    def _offer(self, epochs: list[int]) -> str:
        for epoch in reversed(epochs):
            with contextlib.suppress(DamagedFile):
                self._read(epoch)
                return f"the newest whole snapshot is of epoch {epoch}: pass --from-epoch {epoch}"
        return "the run has no whole snapshot"

    def _path(self, kind: str, epoch: int) -> Path:
        return self._run / SNAPSHOTS / f"{kind}-{epoch:06d}.pt"
