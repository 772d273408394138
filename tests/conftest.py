import copy
import csv
import functools
import gc

import pytest
import torch

from metarl.envs.metaworld import official


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is imported lives to the end, so the garbage collector need never search it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(autouse=True, scope="session")
def scenes_compiled_once():
    """Each environment still gets a model of its own, since resets write to it."""
    compiled = functools.cache(official.lean_model)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(official, "lean_model", lambda path: copy.copy(compiled(path)))
        yield


@pytest.fixture(autouse=True)
def one_thread():
    """Tests run side by side, where PyTorch's threads would only wait for each other."""
    torch.set_num_threads(1)


@pytest.fixture
def read_progress():
    def read(run, with_time=False):
        with (run / "progress.csv").open(encoding="utf-8") as file:
            return [
                {name: cell for name, cell in row.items() if with_time or name[:5] != "Time/"}
                for row in csv.DictReader(file)
            ]

    return read
