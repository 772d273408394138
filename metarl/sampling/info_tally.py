"""The log's figures for a user's `info_keys`."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from metarl import ranks
from metarl.sampling.batch import EpisodeBatch


class InfoTally:
    """For each key: its mean over the steps that have it, and over episodes' last steps."""

    def __init__(self) -> None:
        self._sums: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))  # total and count

    def add(self, batch: EpisodeBatch, names: Sequence[str]) -> None:
        for name in names:
            for figure, steps in (("Mean", batch.valid), ("Final", batch.done)):
                values = batch.env_infos[name][steps]
                values = values[~np.isnan(values)]
                column = f"Info/{name.removeprefix('info/')}/{figure}"
                self._sums[column] += values.sum(), len(values)

    def take(self, prefix: str = "") -> dict[str, float]:
        """The columns since the last call."""
        for theirs in ranks.to_writer(dict(self._sums))[1:]:
            for name, own in theirs.items():
                self._sums[name] += own
        sums = self._sums.items()
        columns = {prefix + name: float(total / count) for name, (total, count) in sums if count}
        self._sums.clear()
        return columns
