"""What `metarl export` writes: actions that lie in their space, or else nothing at all."""

import io
import resource
import sys

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch.utils._pytree import tree_leaves, tree_map

from metarl.cli.main import main
from metarl.envs.boundary.actions import ActionLayout
from metarl.training.export import _Playable
from metarl.training.tracing import traced

SPACES = [
    *(spaces.Box(1, 7, (2,), kind) for kind in (np.int8, np.int16, np.int32, np.int64)),
    *(spaces.Box(1, 7, (), kind) for kind in (np.uint8, np.uint16, np.uint32, np.uint64)),
    *(spaces.Box(-0.1, 0.1, (2, 1), kind) for kind in (np.float16, np.float32, np.float64)),
    spaces.Box(0, 1, (3,), np.bool_),
    spaces.Box(2**60 + 1, 2**60 + 3, (1,), np.int64),
    spaces.Box(0, 2**64 - 1, (1,), np.uint64),
    spaces.MultiBinary((2, 2)),
    spaces.MultiDiscrete([3, 4], np.int16, start=[-1, 5]),
    spaces.Discrete(3, start=-1),
    spaces.Discrete(3, dtype=np.int32),
]
MIXED = spaces.Dict(each=spaces.Tuple(SPACES))


@pytest.mark.parametrize("rounds", [True, False])
@pytest.mark.parametrize("space", [*SPACES, MIXED], ids=lambda space: str(space)[:40])
def test_a_programs_action_is_the_one_that_the_environment_gets(space, rounds):
    layout, rng = ActionLayout(space, rounds=rounds), np.random.default_rng(0)
    actions = np.arange(3) if layout.discrete else 5 * rng.standard_normal((9, layout.size), "f4")
    for row, action in enumerate(actions):
        ours = tree_map(torch.Tensor.numpy, _Playable(layout)(torch.tensor(action)))
        theirs = layout.one_of(layout.decode(actions), row)
        for each, expected in zip(tree_leaves(ours), tree_leaves(theirs), strict=True):
            np.testing.assert_array_equal(each, expected, strict=True)
        assert space.contains(ours)


@pytest.mark.slow
@pytest.mark.skipif(torch.__version__ < "2.13", reason="it can't save uint32 or uint64")
def test_every_type_of_action_outlasts_saving():
    layout = ActionLayout(MIXED)
    playable, action, archive = _Playable(layout), torch.ones(layout.size), io.BytesIO()
    torch.export.save(traced(playable.__call__, (action,)), archive)
    archive.seek(0)
    loaded = torch.export.load(archive).module()
    assert MIXED.contains(tree_map(torch.Tensor.numpy, loaded(action)))


@pytest.mark.slow
def test_an_export_that_cannot_be_written_says_so_and_keeps_the_old_file(
    tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # the limit would cut it short
    train = "train ppo CartPole-v1 --preset smoke --steps 1 --evaluation-goals 0 --log-dir"
    assert main([*train.split(), f"{tmp_path}/run"]) == 0
    (path := tmp_path / "policy.pt2").write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
    try:
        status = main(["export", f"{tmp_path}/run", "--output", str(path)])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    [error] = capsys.readouterr().err.splitlines()
    assert status == 1 and "File too large" in error and str(path) in error
    assert path.read_text() == "old" and len(list(tmp_path.iterdir())) == 2
