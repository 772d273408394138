"""Reading an expert's episodes from an .npz archive or a Minari data set. Nothing is unpickled."""

import re
import zipfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from metarl.envs.spec import EnvSpec
from metarl.errors import InputError, notices
from metarl.learners.relabeller import Trajectories, as_played
from metarl.learners.replay import Transitions
from metarl.tasks.benchmark import Benchmark

_MOST_BYTES = 100_000_000  # every snapshot holds them


class Shown(NamedTuple):
    """Steps lie end to end. Values of a Dict or a Tuple space are in arrays of objects."""

    observations: np.ndarray
    actions: np.ndarray
    terminated: np.ndarray
    lengths: np.ndarray
    final_observations: np.ndarray
    scored: np.ndarray  # by episode; the others are no demonstrations
    ours: bool = False  # metarl saved them, so the actions are an agent's, before clipping

    @classmethod
    def with_ends(
        cls, seen: np.ndarray, actions: np.ndarray, terminated: np.ndarray, lengths: np.ndarray
    ) -> "Shown":
        """`seen` has each episode's final observation after its others."""
        ends, scored = (lengths + 1).cumsum() - 1, np.ones(len(lengths), bool)
        return cls(np.delete(seen, ends, axis=0), actions, terminated, lengths, seen[ends], scored)


def require_room(path: Path, size: int) -> None:
    if size > _MOST_BYTES:
        raise InputError(
            f"{path} unpacks to {size / 1e6:,.0f} MB, and the limit for demonstrations is "
            f"{_MOST_BYTES / 1e6:.0f} MB; save fewer of its episodes"
        )


# How far past its bounds an action lies, in widths of its range.
_ROUNDING, _FAR, _FAR_UNCLIPPED = 0.01, 1, 10


def read_demonstrations(path: Path, benchmark: Benchmark) -> Trajectories:
    """The scored episodes, with no rewards."""
    spec = benchmark.spec
    shown = _shown(path, spec)
    if not shown.scored.any():
        raise InputError(f"{path} has no scored episode")
    _require_shapes(path, shown, benchmark)
    require_room(path, 4 * len(shown.actions) * spec.observation_size)
    kept = shown.scored.repeat(shown.lengths)
    try:
        observations, finals = (
            _flat(spec, o) for o in (shown.observations, shown.final_observations)
        )
        actions = _agents_actions(spec, shown)
    except (AssertionError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} doesn't fit {benchmark.name}'s spaces: {error}") from None
    for name, array in (
        ("observations", observations),
        ("observations", finals),
        ("actions", actions),
    ):
        if not np.isfinite(array).all():
            raise InputError(f"the {name} in {path} aren't all finite numbers, in float32")
    if not spec.discrete:
        _require_bounds(path, benchmark, actions[kept], shown.ours)
        actions = actions if shown.ours else as_played(spec, actions)
    following = np.roll(observations, -1, axis=0)
    following[shown.lengths.cumsum() - 1] = finals
    steps = Transitions(observations, actions, np.zeros(len(actions)), following, shown.terminated)
    return Trajectories(steps.at(kept), shown.lengths[shown.scored])


def _shown(path: Path, spec: EnvSpec) -> Shown:
    if folder := find_data(path):
        return read_data_set(folder, spec)
    if (path / "dataset_info.json").is_file():
        raise InputError(
            f"{path} is a Hugging Face data set, as newer releases of the imitation library save "
            "them; docs/algorithms/imitation.md says how to write its episodes as an .npz"
        )
    if not path.is_file():
        what = "Minari data set in" if path.is_dir() else "file of demonstrations at"
        raise InputError(f"there is no {what} {path}")
    return read_archive(path)


def _require_shapes(path: Path, shown: Shown, benchmark: Benchmark) -> None:
    """Each is flat or as its space has it, give or take axes of one value."""
    spec = benchmark.spec
    wanted = (spec.observation_size,), () if spec.discrete else (spec.action_size,)

    def fits(array: np.ndarray, flat: tuple[int, ...], space: spaces.Space) -> bool:
        if array.dtype == object:
            return space.shape is None
        shapes = (array.shape[1:], flat, flat if space.shape is None else space.shape)
        found, *allowed = ([side for side in shape if side != 1] for shape in shapes)
        return found in allowed

    for seen in (shown.observations, shown.final_observations):
        if not (
            fits(seen, wanted[0], spec.observation_space)
            and fits(shown.actions, wanted[1], spec.action_space)
        ):
            raise InputError(
                f"{path} has observations of shape {seen.shape[1:]} and actions of shape "
                f"{shown.actions.shape[1:]}, but {benchmark.name} has {wanted[0]} and {wanted[1]}"
            )


@np.errstate(over="ignore")
def _flat(spec: EnvSpec, seen: np.ndarray) -> np.ndarray:
    if seen.dtype != object and seen[0].size == spec.observation_size:
        return seen.reshape(len(seen), -1).astype(np.float32)
    return np.array([spec.flatten(each) for each in seen], np.float32).reshape(
        len(seen), spec.observation_size
    )


@np.errstate(over="ignore")
def _agents_actions(spec: EnvSpec, shown: Shown) -> np.ndarray:
    """metarl's own files have them so already. Others have the environment's, or flat vectors."""
    layout, actions = spec.action_layout, shown.actions
    if layout.discrete:
        return layout.encode(actions + layout.choices[0].first[0] * shown.ours)
    if actions.dtype == object or actions[0].size != layout.size:
        return layout.encode(actions)
    actions = actions.reshape(len(actions), -1) - layout.origin * (not shown.ours)
    choices = actions[:, layout.numbers :]
    if layout.choices and (layout.groups.one_hots(layout.groups.best(choices)) != choices).any():
        raise ValueError(f"its flat actions lack a one-hot for each choice in {layout.space}")
    return actions.astype(np.float32)


def _require_bounds(path: Path, benchmark: Benchmark, actions: np.ndarray, ours: bool) -> None:
    """Actions in other units would all be clipped to a bound, and teach nothing."""
    layout = benchmark.spec.action_layout
    space, low, high = layout.space, layout.low, layout.high
    widths = np.where(np.isfinite(high - low) & (high > low), high - low, 1)
    past = (np.maximum(low - actions, actions - high) / widths).max(axis=1)
    # metarl saves what a policy asked for, and one that keeps to a bound asks for much more.
    odd, wrong = (_FAR, _FAR_UNCLIPPED) if ours else (_ROUNDING, _ROUNDING)
    if past.max() <= odd:
        return
    example = np.array2string(actions[past.argmax()] + layout.origin, precision=3, threshold=8)
    problem = (
        f"{path} has actions outside {benchmark.name}'s {space} in {(past > odd).sum():,} of its "
        f"{len(past):,} steps, such as {example}"
    )
    if (past > wrong).mean() > 0.5 or (past.max() > _FAR and not ours):
        raise InputError(
            f"{problem}; convert them to its units, or clip them if that is how they were played"
        )
    notices.warning("%s; they count as clipped", problem)


_OURS = ("observations", "actions", "terminated", "lengths", "final_observations")
_IMITATIONS = ("obs", "acts", "indices", "terminal")
_PHASES = ("before", "adaptation", "scored")
_ARCHIVE_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, MemoryError, RuntimeError, ValueError)


def read_archive(path: Path) -> Shown:
    try:
        with zipfile.ZipFile(path) as archive:
            sizes = {m.filename.removesuffix(".npy"): m.file_size for m in archive.infolist()}
    except _ARCHIVE_ERRORS:
        raise _not_one(path, "it is no .npz archive, and a pickle is never loaded") from None
    theirs = "acts" in sizes and "actions" not in sizes
    needed = _IMITATIONS if theirs else _OURS
    if missing := [name for name in needed if name not in sizes]:
        raise _not_one(path, f"it lacks {', '.join(missing)}")
    require_room(path, sum(sizes.values()) - sizes.get("infos", 0))  # pickles, which stay shut
    with np.load(path, allow_pickle=False) as file:
        arrays = [_numbers(path, name, _member(path, file, name)) for name in needed]
        if theirs:
            return _imitations(path, *arrays)
        phases = _member(path, file, "phases") if "phases" in sizes else None
    observations, actions, terminated, lengths, finals = arrays
    lengths = _lengths(path, lengths, len(actions))
    scored = np.ones(len(lengths), bool) if phases is None else _scored(path, phases)
    if (len(observations), len(finals), scored.shape) != (
        len(actions),
        len(lengths),
        lengths.shape,
    ):
        raise _disagreement(path)
    terminated = _terminated(path, terminated, lengths)
    return Shown(observations, actions, terminated, lengths, finals, scored, "task_ids" in sizes)


def _imitations(
    path: Path, seen: np.ndarray, actions: np.ndarray, starts: np.ndarray, terminal: np.ndarray
) -> Shown:
    """`starts` are those of every episode but the first, among the actions."""
    edges = np.concatenate([[0], starts.ravel().astype(float), [len(actions)]])
    lengths = _lengths(path, np.diff(edges), len(actions))
    if len(seen) != len(actions) + len(lengths):
        raise _disagreement(path)
    return Shown.with_ends(seen, actions, _terminated(path, terminal, lengths), lengths)


def _member(path: Path, file: np.lib.npyio.NpzFile, name: str) -> np.ndarray:
    try:
        return np.atleast_1d(file[name])
    except _ARCHIVE_ERRORS as error:
        raise _not_one(path, f"its {name} can't be read as a plain array ({error})") from None


def _numbers(path: Path, name: str, array: np.ndarray) -> np.ndarray:
    if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
        raise InputError(f"the {name} in {path} aren't all finite numbers")
    return array


def _lengths(path: Path, lengths: np.ndarray, steps: int) -> np.ndarray:
    """Whole numbers of any type."""
    lengths = lengths.ravel().astype(float)
    if (lengths < 1).any() or (lengths % 1).any() or lengths.sum() != steps:
        raise _disagreement(path)
    return lengths.astype(np.int64)


def _terminated(path: Path, flags: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """By step, from a flag for each step or for each episode."""
    flags, ends = flags.ravel(), lengths.cumsum() - 1
    if len(flags) not in (len(lengths), lengths.sum()):
        raise _disagreement(path)
    if not np.isin(flags, (0, 1)).all():
        raise InputError(f"whether a step in {path} terminated must be 0 or 1")
    terminated = np.zeros(lengths.sum(), bool)
    terminated[ends] = flags if len(flags) == len(lengths) else flags[ends]
    if terminated.sum() != np.count_nonzero(flags):
        raise InputError(f"an episode in {path} terminates before the end that its length gives")
    return terminated


def _scored(path: Path, phases: np.ndarray) -> np.ndarray:
    words = np.strings.lower(np.strings.strip(phases.astype(str)))
    for word in words[~np.isin(words, _PHASES)]:
        raise InputError(
            f"{path} has the phase {str(word)!r}, and not one of {', '.join(_PHASES)}; with no "
            "phases, every episode counts"
        )
    return words == "scored"


def _not_one(path: Path, cause: str) -> InputError:
    return InputError(
        f"{path} isn't a file from `metarl evaluate --save-episodes` or the imitation library: "
        f"{cause}"
    )


def _disagreement(path: Path) -> InputError:
    return InputError(f"the arrays in {path} don't agree with its lengths")


_METADATA, _HDF5 = "metadata.json", "main_data.hdf5"
_ID = re.compile(r"[\w-]+(/[\w-]+)*-v\d+")
# Minari checks a file with assertions.
_MINARI_ERRORS = (AssertionError, AttributeError, LookupError, OSError, TypeError, ValueError)


def find_data(path: Path) -> Path | None:
    """The folder with the metadata, if `path` is a data set's folder, file or id."""
    if not path.exists() and _ID.fullmatch(name := path.as_posix()):
        path = _minari(path).storage.get_dataset_path(name)
        if not path.is_dir():
            raise InputError(f"there is no {name}, here or in {path}; try: minari download {name}")
    folders = [path.parent] if path.name in (_METADATA, _HDF5) else [path / "data", path]
    return next((f for f in folders if (f / _METADATA).is_file() or (f / _HDF5).is_file()), None)


def read_data_set(folder: Path, spec: EnvSpec) -> Shown:
    minari = _minari(folder)
    try:
        metadata = minari.dataset.minari_storage.MinariStorage.read_raw_metadata(folder)
        # To find spaces that aren't recorded, Minari would import what the metadata names.
        if not {"observation_space", "action_space"} <= metadata.keys():
            raise InputError(f"{folder} doesn't record its spaces; save it again with Minari")
        data = minari.MinariDataset(folder)
        _require_same_actions(folder, data.action_space, spec.action_space)
        require_room(folder, 4 * data.total_steps * (spec.observation_size + spec.action_size))
        episodes = [
            (_rows(each.observations), _rows(each.actions), each.terminations)
            for each in data.iterate_episodes()
            if len(each.terminations)
        ]
        if not episodes:
            raise InputError(f"{folder} has no episode")
        if any(not len(seen) - 1 == len(done) == len(acted) for seen, acted, done in episodes):
            raise InputError(f"an episode in {folder} hasn't one observation more than its steps")
        seen, actions, terminated = map(np.concatenate, zip(*episodes, strict=True))
    except InputError:
        raise
    except (ImportError, *_MINARI_ERRORS) as error:
        raise InputError(f"Minari can't read {folder}: {error!r}") from None
    lengths = np.array([len(done) for *_, done in episodes])
    return Shown.with_ends(seen, actions, terminated.astype(bool), lengths)


def _minari(path: Path) -> Any:
    try:
        import minari
    except ModuleNotFoundError:
        raise InputError(
            f'{path} needs Minari; in metarl\'s folder, run: pip install ".[minari]"'
        ) from None
    return minari


def _require_same_actions(folder: Path, theirs: spaces.Space, ours: spaces.Space) -> None:
    """Rescaled actions would pass every other check."""
    flat: list[Any] = [spaces.flatten_space(space) for space in (theirs, ours)]
    then, now = (np.array([space.low, space.high], float) for space in flat)
    if then.shape != now.shape or not np.allclose(then, now):
        raise InputError(f"{folder} has actions in {theirs}, but the environment's are in {ours}")


def _rows(batch: Any) -> np.ndarray:
    """A value a step, from a Dict's or a Tuple's arrays."""
    if not isinstance(batch, dict | tuple):
        return np.asarray(batch)
    parts = map(_rows, batch.values() if isinstance(batch, dict) else batch)
    steps = zip(*parts, strict=True)
    values = (dict(zip(batch, s, strict=True)) if isinstance(batch, dict) else s for s in steps)
    return np.fromiter(values, object)
