"""Running one function as several ranks, on processes that stay up from test to test."""

import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cloudpickle
import torch

from metarl.system import distributed


class Ranks:
    def __init__(self, most):
        context = multiprocessing.get_context("forkserver")  # so libraries load once for all
        context.set_forkserver_preload(["metarl.training.trainer", "scipy.special", "pytest"])
        self._pool = ProcessPoolExecutor(most, mp_context=context)

    def run(self, count, function):
        """Each rank's result."""
        with tempfile.TemporaryDirectory() as folder:
            work = count, Path(folder), cloudpickle.dumps(function)
            results = [self._pool.submit(_as_rank, rank, *work) for rank in range(count)]
            return [cloudpickle.loads(result.result()) for result in results]

    def close(self):
        self._pool.shutdown()


def _as_rank(rank, count, folder, function):
    torch.set_num_threads(1)
    with distributed.joined(rank, count, 120, backend="gloo", folder=folder):
        return cloudpickle.dumps(cloudpickle.loads(function)())
