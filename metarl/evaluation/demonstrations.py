"""Reading an expert's episodes from an .npz archive or a Minari data set. Nothing is unpickled."""

import zipfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from metarl.envs.spec import EnvSpec
from metarl.errors import InputError, notices
from metarl.evaluation.demonstration_gaps import (
    experts_overshoot,
    is_time_limit,
    with_readable_missions,
)
from metarl.evaluation.minari_files import find_minari_data, reading_minari
from metarl.learners.relabeller import Trajectories
from metarl.learners.replay import Transitions
from metarl.tasks.benchmark import Benchmark

_MOST_BYTES = 100_000_000  # every snapshot holds the demonstrations
# How far past its bounds an action lies, in widths of its range.
_ROUNDING = 0.01
_FAR = 1
_FAR_UNCLIPPED = 10

_METARL_ARRAYS = ("observations", "actions", "terminated", "lengths", "final_observations")
_IMITATION_ARRAYS = ("obs", "acts", "indices", "terminal")
_PHASES = ("before", "adaptation", "scored")
_ARCHIVE_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, MemoryError, RuntimeError, ValueError)
_MISFITS = (AssertionError, AttributeError, LookupError, TypeError, ValueError)


class RawEpisodes(NamedTuple):
    """Episodes as a file has them, before they are checked against an environment.

    Steps lie end to end. Values of a Dict or a Tuple space are in arrays of objects.
    """

    observations: np.ndarray
    actions: np.ndarray
    terminated: np.ndarray
    lengths: np.ndarray
    final_observations: np.ndarray
    scored: np.ndarray  # by episode; the others are no demonstrations
    ours: bool = False  # metarl saved them, so the actions are an agent's, before clipping
    limits_terminate: bool = False  # a time limit is marked as a termination too

    @classmethod
    def with_ends(
        cls, seen: np.ndarray, actions: np.ndarray, terminated: np.ndarray, lengths: np.ndarray
    ) -> "RawEpisodes":
        """Build episodes from `seen`, which has each one's final observation after its others."""
        ends = (lengths + 1).cumsum() - 1
        scored = np.ones(len(lengths), bool)
        return cls(np.delete(seen, ends, axis=0), actions, terminated, lengths, seen[ends], scored)


def _require_room(path: Path, size: int) -> None:
    if size > _MOST_BYTES:
        raise InputError(
            f"{path} unpacks to {size / 1e6:,.0f} MB, and the limit for demonstrations is "
            f"{_MOST_BYTES / 1e6:.0f} MB; save fewer of its episodes"
        )


def read_demonstrations(path: Path, benchmark: Benchmark) -> Trajectories:
    """Read a file's scored episodes as an agent would have seen and played them, less rewards."""
    spec = benchmark.spec
    raw = _read(path, spec)
    if not raw.scored.any():
        raise InputError(f"{path} has no scored episode")
    _require_shapes(path, raw, benchmark)
    _require_room(path, 4 * len(raw.actions) * spec.observation_size)
    kept = raw.scored.repeat(raw.lengths)
    try:
        observations, finals = (
            _flat(spec, with_readable_missions(benchmark, seen))
            for seen in (raw.observations, raw.final_observations)
        )
        actions = _agents_actions(spec, raw)
    except _MISFITS as error:
        raise InputError(f"{path} doesn't fit {benchmark.name}'s spaces: {error}") from None
    for name, array in (
        ("observations", observations),
        ("observations", finals),
        ("actions", actions),
    ):
        if not np.isfinite(array).all():
            raise InputError(f"the {name} in {path} aren't all finite numbers, in float32")
    if not spec.discrete:
        _require_bounds(path, benchmark, actions[kept], raw.ours)
        actions = actions if raw.ours else spec.action_layout.as_played(actions)
    following = np.roll(observations, -1, axis=0)
    following[raw.lengths.cumsum() - 1] = finals
    terminated = _true_terminations(benchmark, raw, actions)
    steps = Transitions(observations, actions, np.zeros(len(actions)), following, terminated)
    return Trajectories(steps.at(kept), raw.lengths[raw.scored])


def _true_terminations(benchmark: Benchmark, raw: RawEpisodes, actions: np.ndarray) -> np.ndarray:
    """The terminations, less those that are time limits. Only the longest episodes can have one."""
    longest = raw.lengths.max()
    ends = (raw.lengths.cumsum() - 1)[raw.lengths == longest]
    terminated = raw.terminated.copy()
    if raw.limits_terminate and terminated[ends].any():
        terminated[ends] &= not is_time_limit(benchmark, actions[: ends[0] + 1][-longest:])
    return terminated


def _read(path: Path, spec: EnvSpec) -> RawEpisodes:
    if folder := find_minari_data(path):
        return _read_minari(folder, spec)
    if (path / "dataset_info.json").is_file():
        raise InputError(
            f"{path} is a Hugging Face data set, as newer releases of the imitation library save "
            "them; docs/algorithms/imitation.md says how to write its episodes as an .npz"
        )
    if not path.is_file():
        what = "Minari data set in" if path.is_dir() else "file of demonstrations at"
        raise InputError(f"there is no {what} {path}")
    return _read_archive(path)


def _require_shapes(path: Path, raw: RawEpisodes, benchmark: Benchmark) -> None:
    """Check that observations and actions are flat or in their space's shape, bar unit axes."""
    spec = benchmark.spec
    observation_shape = (spec.observation_size,)
    action_shape = () if spec.discrete else (spec.action_size,)

    def fits(array: np.ndarray, flat: tuple[int, ...], space: spaces.Space) -> bool:
        if array.dtype == object:
            return space.shape is None
        shapes = (array.shape[1:], flat, flat if space.shape is None else space.shape)
        found, *allowed = ([side for side in shape if side != 1] for shape in shapes)
        return found in allowed

    for seen in (raw.observations, raw.final_observations):
        if not (
            fits(seen, observation_shape, spec.observation_space)
            and fits(raw.actions, action_shape, spec.action_space)
        ):
            raise InputError(
                f"{path} has observations of shape {seen.shape[1:]} and actions of shape "
                f"{raw.actions.shape[1:]}, but {benchmark.name} has {observation_shape} and "
                f"{action_shape}"
            )


@np.errstate(over="ignore")
def _flat(spec: EnvSpec, seen: np.ndarray) -> np.ndarray:
    if seen.dtype != object and seen[0].size == spec.observation_size:
        return seen.reshape(len(seen), -1).astype(np.float32)
    return np.array([spec.flatten(each) for each in seen], np.float32).reshape(
        len(seen), spec.observation_size
    )


@np.errstate(over="ignore")
def _agents_actions(spec: EnvSpec, raw: RawEpisodes) -> np.ndarray:
    """Encode the actions as an agent gives them.

    metarl's own files have them so already. Others have the environment's, or flat vectors.
    """
    layout = spec.action_layout
    actions = raw.actions
    if layout.discrete:
        return layout.encode(actions + layout.choices[0].first[0] if raw.ours else actions)
    if actions.dtype == object or actions[0].size != layout.size:
        return layout.encode(actions)
    actions = actions.reshape(len(actions), -1)
    if not raw.ours:
        actions = actions - layout.origin
    choices = actions[:, layout.numbers :]
    if layout.choices and (layout.groups.one_hots(layout.groups.best(choices)) != choices).any():
        raise ValueError(f"its flat actions lack a one-hot for each choice in {layout.space}")
    return actions.astype(np.float32)


def _require_bounds(path: Path, benchmark: Benchmark, actions: np.ndarray, ours: bool) -> None:
    """Refuse actions in other units, which would all be clipped to a bound and teach nothing."""
    layout = benchmark.spec.action_layout
    space, low, high = layout.space, layout.low, layout.high
    widths = np.where(np.isfinite(high - low) & (high > low), high - low, 1)
    past = (np.maximum(low - actions, actions - high) / widths).max(axis=1)
    # metarl saves what a policy asked for, and one that keeps to a bound asks for much more.
    odd, wrong = (_FAR, _FAR_UNCLIPPED) if ours else (_ROUNDING, _ROUNDING)
    if past.max() <= odd or experts_overshoot(benchmark):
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


def _read_archive(path: Path) -> RawEpisodes:
    """Read an .npz in metarl's layout, or in that of the imitation library."""
    try:
        with zipfile.ZipFile(path) as archive:
            sizes = {m.filename.removesuffix(".npy"): m.file_size for m in archive.infolist()}
    except _ARCHIVE_ERRORS:
        raise _not_an_archive(path, "it is no .npz archive, and a pickle is never loaded") from None
    theirs = "acts" in sizes and "actions" not in sizes
    needed = _IMITATION_ARRAYS if theirs else _METARL_ARRAYS
    if missing := [name for name in needed if name not in sizes]:
        raise _not_an_archive(path, f"it lacks {', '.join(missing)}")
    _require_room(path, sum(sizes.values()) - sizes.get("infos", 0))  # pickles, which stay shut
    with np.load(path, allow_pickle=False) as file:
        arrays = [_numbers(path, name, _member(path, file, name)) for name in needed]
        if theirs:
            return _from_imitation_library(path, *arrays)
        phases = _member(path, file, "phases") if "phases" in sizes else None
    observations, actions, terminated, lengths, finals = arrays
    lengths = _lengths(path, lengths, len(actions))
    scored = np.ones(len(lengths), bool) if phases is None else _scored(path, phases)
    agree = len(observations) == len(actions) and len(finals) == len(lengths)
    if not agree or scored.shape != lengths.shape:
        raise _disagreement(path)
    terminated = _terminated(path, terminated, lengths)
    return RawEpisodes(
        observations, actions, terminated, lengths, finals, scored, "task_ids" in sizes
    )


def _from_imitation_library(
    path: Path, seen: np.ndarray, actions: np.ndarray, starts: np.ndarray, terminal: np.ndarray
) -> RawEpisodes:
    """Convert the imitation library's arrays. `starts` indexes every episode but the first."""
    edges = np.concatenate([[0], starts.ravel().astype(float), [len(actions)]])
    lengths = _lengths(path, np.diff(edges), len(actions))
    if len(seen) != len(actions) + len(lengths):
        raise _disagreement(path)
    raw = RawEpisodes.with_ends(seen, actions, _terminated(path, terminal, lengths), lengths)
    return raw._replace(limits_terminate=True)


def _member(path: Path, file: np.lib.npyio.NpzFile, name: str) -> np.ndarray:
    try:
        return np.atleast_1d(file[name])
    except _ARCHIVE_ERRORS as error:
        raise _not_an_archive(
            path, f"its {name} can't be read as a plain array ({error})"
        ) from None


def _numbers(path: Path, name: str, array: np.ndarray) -> np.ndarray:
    if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
        raise InputError(f"the {name} in {path} aren't all finite numbers")
    return array


def _lengths(path: Path, lengths: np.ndarray, steps: int) -> np.ndarray:
    """Check that the episodes' lengths are whole and add up to `steps`, and make them integers."""
    lengths = lengths.ravel().astype(float)
    if (lengths < 1).any() or (lengths % 1).any() or lengths.sum() != steps:
        raise _disagreement(path)
    return lengths.astype(np.int64)


def _terminated(path: Path, flags: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """A termination flag for each step, from one for each step or for each episode."""
    flags = flags.ravel()
    ends = lengths.cumsum() - 1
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
    if (unknown := words[~np.isin(words, _PHASES)]).size:
        raise InputError(
            f"{path} has the phase {str(unknown[0])!r}, and not one of {', '.join(_PHASES)}; "
            "with no phases, every episode counts"
        )
    return words == "scored"


def _not_an_archive(path: Path, cause: str) -> InputError:
    return InputError(
        f"{path} isn't a file from `metarl evaluate --save-episodes` or the imitation library: "
        f"{cause}"
    )


def _disagreement(path: Path) -> InputError:
    return InputError(f"the arrays in {path} don't agree with its lengths")


def _read_minari(folder: Path, spec: EnvSpec) -> RawEpisodes:
    with reading_minari(folder, spec) as data:
        _require_room(folder, 4 * data.total_steps * (spec.observation_size + spec.action_size))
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
    lengths = np.array([len(done) for *_, done in episodes])
    return RawEpisodes.with_ends(seen, actions, terminated.astype(bool), lengths)


def _rows(batch: Any) -> np.ndarray:
    """Turn a Dict's or a Tuple's arrays into one array, with an object for each step."""
    if not isinstance(batch, dict | tuple):
        return np.asarray(batch)
    parts = map(_rows, batch.values() if isinstance(batch, dict) else batch)
    steps = zip(*parts, strict=True)
    values = (dict(zip(batch, s, strict=True)) if isinstance(batch, dict) else s for s in steps)
    return np.fromiter(values, object)
