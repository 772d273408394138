"""Reading runs of earlier formats. Nothing outside this package knows of one.

A migration works in memory, a file at a time: a resumed run keeps its old snapshots beside its new
ones, and each file says which format it has. Quick to import: no PyTorch.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from metarl.runs.migrations import configs, pickles
from metarl.runs.migrations.pickles import find_class as find_class

if TYPE_CHECKING:
    from metarl.algos.base import Algorithm
    from metarl.learners.replay import Replay
    from metarl.tasks.benchmark import Benchmark

FORMAT_VERSION = 2


def migrate(run: Path, algorithm: "Algorithm[Any] | None" = None) -> "Migration":
    """The reader of a run's files.

    With the run's `algorithm`, it can give that one's whole state.
    """
    return Migration(run, algorithm)


@dataclass(frozen=True)
class Migration:
    """Turns the contents of each of a run's files into the current format."""

    run: Path
    algorithm: "Algorithm[Any] | None"

    def config(self, config: dict[str, Any]) -> dict[str, Any]:
        return configs.from_format_1(config, self.run) if config["format_version"] == 1 else config

    def benchmark(self, config: Mapping[str, Any], built: "Benchmark") -> "Benchmark":
        """A run's newly built benchmark, with the tasks and time limits that it had."""
        from metarl.runs.migrations.tasks import as_built_then

        return as_built_then(config, built)

    def spaces(
        self, config: Mapping[str, Any], benchmark: "Benchmark"
    ) -> tuple[Mapping[str, Any], "Benchmark"]:
        """A config's "spaces", which may follow from its built benchmark, and that benchmark."""
        from metarl.runs.migrations.spaces import migrate_spaces

        return migrate_spaces(config, benchmark)

    def evaluation(self, saved: dict[str, Any]) -> dict[str, Any]:
        """A saved evaluation. If it has no "aids", they are those of the run's config."""
        return saved | {"protocol": configs.LATER_PROTOCOL | saved["protocol"]}

    def snapshot(self, snapshot: dict[str, Any]) -> dict[str, Any]:
        """An epoch's snapshot, or a policy alone."""
        if snapshot["format_version"] != 1:
            return snapshot
        from metarl.runs.migrations import states

        return states.snapshot_from_format_1(snapshot, self.run, self.algorithm)

    def replay(self, saved: dict[str, Any], replays: Mapping[str, "Replay"]) -> dict[str, Any]:
        """A replay file's transitions, by the name of their replay."""
        if "format_version" in saved:
            return {name: saved[name] for name in saved if name != "format_version"}
        from metarl.runs.migrations import states

        return states.replay_from_format_1(saved, replays)

    def unpickle(self, contents: bytes) -> Any:
        return pickles.loads(contents)
