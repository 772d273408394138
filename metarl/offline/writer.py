"""Writing trials as a Minari data set."""

import contextlib
import itertools
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from metarl.envs.spec import EnvSpec
from metarl.envs.task import Task
from metarl.errors import InputError
from metarl.evaluation.minari_files import MINARI_ID, import_minari
from metarl.offline.config import LABEL_KEY, TASK_KEY
from metarl.offline.values import stored_actions, stored_observations, stored_space
from metarl.system.user_code import require_no_link_in_a_run

ORIGIN = "metarl"  # the entry of a data set's metadata that says where it came from
FINALS = "final_observations"  # among the infos of a Minari episode that holds a whole trial


class Trial(NamedTuple):
    """One task's episodes, end to end."""

    task: Task
    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    final_observations: np.ndarray  # one for each episode
    labels: np.ndarray | None  # the best action at each step, as far as the source knows

    @property
    def ends(self) -> np.ndarray:
        """The count of steps at the end of each episode."""
        return np.flatnonzero(self.terminated | self.truncated) + 1

    @property
    def returns(self) -> np.ndarray:
        return np.add.reduceat(self.rewards, np.r_[0, self.ends[:-1]])


def new_folder(name: str) -> Path:
    """Where a new data set goes: an id among Minari's own, and any other name as it stands."""
    path = Path(name).expanduser()
    minari = import_minari(path)
    if MINARI_ID.fullmatch(name) and not path.exists():
        try:
            minari.dataset.minari_dataset.parse_dataset_id(name)
        except ValueError as error:
            raise InputError(str(error)) from None
        path = minari.storage.get_dataset_path(name)
    if path.exists():
        raise InputError(f"{path} exists already; give the data set another name")
    require_no_link_in_a_run(path)
    return path


class DatasetWriter:
    """Adds trials to a data set. With `whole_trials`, each is one of Minari's episodes."""

    def __init__(self, storage: Any, spec: EnvSpec, *, whole_trials: bool) -> None:
        self._storage = storage
        self._spec = spec
        self._whole_trials = whole_trials
        self._trials = 0

    def add(self, trials: Sequence[Trial]) -> None:
        first = self._storage.total_episodes
        metadata: list[dict[str, Any]] = []
        self._storage.update_episodes(
            episode for trial in trials for episode in self._episodes(trial, metadata)
        )
        self._storage.update_episode_metadata(metadata, range(first, first + len(metadata)))

    def _episodes(self, trial: Trial, metadata: list[dict[str, Any]]) -> Iterator[Any]:
        from minari.data_collector import EpisodeBuffer

        spec = self._spec
        ends = trial.ends[-1:] if self._whole_trials else trial.ends
        for index, span in enumerate(itertools.starmap(slice, itertools.pairwise([0, *ends]))):
            final = trial.final_observations[-1 if self._whole_trials else index]
            infos = {}
            if trial.labels is not None:
                infos[LABEL_KEY.removeprefix("infos/")] = stored_actions(spec, trial.labels[span])
            if self._whole_trials:
                infos[FINALS] = stored_observations(spec, trial.final_observations)
            task = {TASK_KEY: str(trial.task.id), "family": trial.task.family}
            metadata.append(task | {"trial": self._trials})
            yield EpisodeBuffer(
                observations=stored_observations(
                    spec, np.concatenate([trial.observations[span], final[None]])
                ),
                actions=stored_actions(spec, trial.actions[span]),
                rewards=trial.rewards[span],
                terminations=trial.terminated[span],
                truncations=trial.truncated[span],
                infos=infos,
            )
        self._trials += 1


@contextlib.contextmanager
def writing(
    name: str, spec: EnvSpec, origin: Mapping[str, Any], *, whole_trials: bool
) -> Iterator[DatasetWriter]:
    """A new data set, which appears under its name only when it is whole."""
    folder = new_folder(name)
    minari = import_minari(folder)
    is_id = folder != Path(name).expanduser()
    folder.parent.mkdir(parents=True, exist_ok=True)
    # Minari can't measure a folder whose path is relative.
    scratch = Path(tempfile.mkdtemp(prefix=".", suffix=".partial", dir=folder.absolute().parent))
    try:
        (partial := scratch / folder.name).mkdir()
        storage = minari.dataset.minari_storage.MinariStorage.new(
            partial / "data", stored_space(spec), spec.action_space, jpeg_encoding=False
        )
        dataset_id = name if is_id else re.sub(r"[^\w-]", "-", folder.name) + "-v0"
        storage.update_metadata(
            {"dataset_id": dataset_id, "minari_version": minari.__version__, ORIGIN: dict(origin)}
        )
        yield DatasetWriter(storage, spec, whole_trials=whole_trials)
        partial.rename(folder)
    finally:
        shutil.rmtree(scratch)
