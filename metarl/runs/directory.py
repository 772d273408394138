"""The files of a run. Quick to import: no PyTorch."""

import contextlib
import difflib
import itertools
import json
import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import metarl
from metarl.errors import InputError, nearest
from metarl.runs.migrations import FORMAT_VERSION, migrate
from metarl.system.user_code import require_no_link_in_a_run, run_holding

CONFIG = "config.json"
PROGRESS = "progress.csv"
DEBUG_LOG = "debug.log"
SNAPSHOTS = "snapshots"
PLANNED = "planned-"
REDUCED = "reduced-"
POLICY = "policy.pt"
EVENTS = "events.out.tfevents.*"
USER_BENCHMARK = "benchmark.pkl"
USER_ALGORITHM = "algorithm.pkl"
SUPERSEDED = "superseded"
_LOCK = ".lock"

_FINAL_RESULTS = ("evaluation-*.json", "episodes-*.csv", f"{REDUCED}*.json")
_WRITTEN_IN_PLACE = (PROGRESS, DEBUG_LOG, EVENTS, SNAPSHOTS, SUPERSEDED, _LOCK)
# config.json comes last, so any copy that has one is whole.
_COPIED = (
    *(f"{SNAPSHOTS}/{kind}-*.pt" for kind in ("epoch", "replay")),
    *(PROGRESS, DEBUG_LOG, EVENTS, USER_BENCHMARK, USER_ALGORITHM),
    *(*_FINAL_RESULTS, f"{PLANNED}*.json", CONFIG),
)
_PACKAGES = ("torch", "numpy", "gymnasium", "metaworld", "mujoco")


def shipped_runs() -> dict[str, Path]:
    """The shipped runs by name. A wheel has them inside the package, and a clone beside it."""
    package = Path(metarl.__file__).parent
    configs = [*package.glob(f"baselines/*/{CONFIG}")] or package.parent.glob(
        f"data/baselines/*/{CONFIG}"
    )
    return {path.parent.name: path.parent for path in sorted(configs)}


def find_run(run: str | Path) -> Path:
    """The folder `run`, or else the shipped run of that name."""
    path = Path(run).expanduser()
    return path if path.exists() else shipped_runs().get(str(run).strip().lower(), path)


def require_unused(directory: Path) -> None:
    if directory.exists() and not directory.is_dir():
        raise InputError(f"{directory} is a file, not a folder")
    # Not only config.json: a garage run has the others.
    if any(os.path.lexists(directory / name) for name in (CONFIG, PROGRESS, DEBUG_LOG, SNAPSHOTS)):
        raise InputError(
            f"{directory} already holds a run; choose another log directory, or use metarl resume"
        )


@contextlib.contextmanager
def locked(directory: Path) -> Iterator[None]:
    """The right to write a run. The system takes it back when its process ends, however it does."""
    import filelock

    require_no_link_in_a_run(directory / _LOCK)
    try:
        held = filelock.FileLock(directory / _LOCK).acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"another trainer is writing {directory}") from None
    with held:
        yield


def require_unlocked(directory: Path) -> None:
    """Refuse a run that a trainer is writing. One that was never locked gets no lock file."""
    if os.path.lexists(directory / _LOCK):
        with locked(directory):
            pass


def require_no_links(directory: Path) -> None:
    """Refuse links among the files that training adds to in place, carries on from or copies."""
    for path in [*directory.iterdir(), *directory.glob(f"{SNAPSHOTS}/*")]:
        if any(path.match(pattern) for pattern in (*_WRITTEN_IN_PLACE, *_COPIED)):
            require_no_link_in_a_run(path)


def claim(directory: Path, config: dict[str, Any], code: Mapping[str, bytes]) -> None:
    """Make a locked `directory` a run. config.json comes last, so any run that has one is whole."""
    require_unused(directory)
    for name, contents in code.items():
        with replacing(directory / name) as partial:
            partial.write_bytes(contents)
    write_config(directory, stamped(config))


def stamped(config: Mapping[str, Any]) -> dict[str, Any]:
    """A new run's config, with its format and the versions of the code."""
    provenance = {"versions": package_versions(), "git_commit": _git_commit()}
    return {"format_version": FORMAT_VERSION, **config, **provenance}


def write_config(directory: Path, config: dict[str, Any]) -> None:
    with replacing(directory / CONFIG) as partial:
        partial.write_text(json.dumps(config, indent=2) + "\n", encoding="utf-8")


def planned_paths(directory: Path) -> list[Path]:
    """The evaluations that a run keeps of each planner, at each snapshot."""
    return sorted(directory.glob(f"{PLANNED}*.json"))


def evaluation_path(directory: Path, split: str) -> Path:
    return directory / f"evaluation-{split}.json"


def copy_run(source: Path, target: Path) -> Path:
    """Copy the files that metarl wrote, and no others.

    It follows links, so `require_no_links` comes first unless the run is trusted.
    """
    for path in [path for pattern in _COPIED for path in source.glob(pattern) if path.is_file()]:
        copy = target / path.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
    return target


def set_results_aside(directory: Path, epoch: int) -> Path | None:
    """Move away the saved results that training on from `epoch` outdates, and return where to.

    A planner's results stay up to that epoch, since each is shown as its own snapshot's.
    """
    outdated = [path for pattern in _FINAL_RESULTS for path in directory.glob(pattern)]
    for path in planned_paths(directory):
        scored = path.stem.rpartition("-epoch-")[2]
        if not scored.isdecimal() or int(scored) > epoch:
            outdated.append(path)
    if not outdated:
        return None
    places = (directory / SUPERSEDED / f"results-{number}" for number in itertools.count(1))
    place = next(place for place in places if not os.path.lexists(place))
    place.mkdir(parents=True)
    for path in outdated:
        path.rename(place / path.name)
    return place


def read_config(directory: Path) -> dict[str, Any]:
    """A run's config.json, in the current format."""
    path = directory / CONFIG
    if not path.is_file():
        cause = f"it has no {CONFIG}" if directory.exists() else "there is no such folder"
        raise InputError(f"{directory} is not a run: {cause}{_run_nearby(directory)}")
    return read_config_file(path)


def read_config_file(path: Path) -> dict[str, Any]:
    directory = path.parent
    try:
        config = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}") from None
    if not isinstance(config, dict) or not isinstance(config.get("format_version"), int):
        raise InputError(f"{directory} is not a run: its {CONFIG} has no format_version")
    require_readable_format(directory, config["format_version"])
    with reading_config(directory):
        return migrate(directory).config(config)


@contextlib.contextmanager
def reading_config(directory: Path) -> Iterator[None]:
    """Blames config.json for an entry that is missing or of the wrong kind."""
    try:
        yield
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{directory / CONFIG} is incomplete or damaged: {error}") from None


def require_readable_format(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {version}, but metarl {metarl.__version__} reads up to format "
            f"{FORMAT_VERSION}; upgrade metarl"
        )


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary name to write to. `path` keeps its old contents until the new ones are whole."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.unlink(missing_ok=True)  # it may be a link
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        error.filename = error.filename or str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def package_versions() -> dict[str, str]:
    return {"metarl": metarl.__version__, **{name: version(name) for name in _PACKAGES}}


def _run_nearby(path: Path) -> str:
    places = [*path.glob(f"*/{CONFIG}"), *path.parent.glob(f"*/{CONFIG}"), path.parent / CONFIG]
    runs = [str(config.parent) for config in places if config.is_file()]
    runs += difflib.get_close_matches(str(path), shipped_runs())
    return f"; did you mean {nearest(str(path), runs)}?" if runs else ""


def _git_commit() -> str | None:
    """The commit of the repository that the run was launched from, if there is one."""
    if run_holding(Path.cwd()):  # a repository's own settings can make git run any command
        return None
    try:
        command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None
