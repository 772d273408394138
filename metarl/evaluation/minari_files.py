"""Finding and opening Minari data sets. Nothing is downloaded, and no environment is made."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from metarl.envs.boundary.actions import ActionLayout
from metarl.envs.spec import EnvSpec
from metarl.errors import InputError

MINARI_ID = re.compile(r"[\w-]+(/[\w-]+)*-v\d+")

_METADATA = "metadata.json"
_HDF5 = "main_data.hdf5"
# Minari checks a file with assertions.
_MINARI_ERRORS = (AssertionError, AttributeError, LookupError, OSError, TypeError, ValueError)


def import_minari(path: Path) -> Any:
    try:
        import minari
    except ModuleNotFoundError:
        raise InputError(
            f'{path} needs Minari; in metarl\'s folder, run: pip install ".[minari]"'
        ) from None
    return minari


def find_minari_data(path: Path) -> Path | None:
    """The folder with the metadata, if `path` is a data set's folder, file or id."""
    if not path.exists() and MINARI_ID.fullmatch(name := path.as_posix()):
        path = import_minari(path).storage.get_dataset_path(name)
        if not path.is_dir():
            raise InputError(f"there is no {name}, here or in {path}; try: minari download {name}")
    folders = [path.parent] if path.name in (_METADATA, _HDF5) else [path / "data", path]
    return next((f for f in folders if (f / _METADATA).is_file() or (f / _HDF5).is_file()), None)


@contextlib.contextmanager
def reading_minari(folder: Path, spec: EnvSpec) -> Iterator[Any]:
    """Open a `MinariDataset` that has the spec's actions. Errors in the block blame its files."""
    minari = import_minari(folder)
    try:
        metadata = minari.dataset.minari_storage.MinariStorage.read_raw_metadata(folder)
        # To find spaces that aren't recorded, Minari would import what the metadata names.
        if not {"observation_space", "action_space"} <= metadata.keys():
            raise InputError(f"{folder} doesn't record its spaces; save it again with Minari")
        data = minari.MinariDataset(folder)
        _require_same_actions(folder, data.action_space, spec.action_space)
        yield data
    except InputError:
        raise
    except (ImportError, *_MINARI_ERRORS) as error:
        raise InputError(f"Minari can't read {folder}: {error!r}") from None


def _require_same_actions(folder: Path, theirs: spaces.Space, ours: spaces.Space) -> None:
    """Refuse a data set with other action bounds: rescaled actions pass every other check."""
    flat = [ActionLayout(spaces.flatten_space(space)).entries[0] for space in (theirs, ours)]
    then, now = (np.array(entry.meant_bounds()) for entry in flat)
    if then.shape != now.shape or not np.allclose(then, now):
        raise InputError(f"{folder} has actions in {theirs}, but the environment's are in {ours}")
