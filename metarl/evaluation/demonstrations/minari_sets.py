"""Minari's data sets, through its own reader. Nothing is downloaded, and no environment made."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from metarl.envs.spec import EnvSpec
from metarl.errors import InputError
from metarl.evaluation.demonstrations.shown import Shown, require_room

_METADATA, _HDF5 = "metadata.json", "main_data.hdf5"
_ID = re.compile(r"[\w-]+(/[\w-]+)*-v\d+")
# Minari checks a file with assertions.
_DAMAGE = (AssertionError, AttributeError, LookupError, OSError, TypeError, ValueError)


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
    except (ImportError, *_DAMAGE) as error:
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
