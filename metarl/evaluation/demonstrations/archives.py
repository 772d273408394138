"""NumPy archives: metarl's, those that users write like them, and the imitation library's."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from metarl.errors import InputError
from metarl.evaluation.demonstrations.shown import Shown, require_room

_OURS = ("observations", "actions", "terminated", "lengths", "final_observations")
_IMITATIONS = ("obs", "acts", "indices", "terminal")
_PHASES = ("before", "adaptation", "scored")
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, MemoryError, RuntimeError, ValueError)


def read_archive(path: Path) -> Shown:
    try:
        with zipfile.ZipFile(path) as archive:
            sizes = {m.filename.removesuffix(".npy"): m.file_size for m in archive.infolist()}
    except _DAMAGE:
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
    except _DAMAGE as error:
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
