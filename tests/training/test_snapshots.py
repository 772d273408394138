import math

import numpy as np
import pytest
import torch

from metarl import InputError
from metarl.learners.replay import Replay, Transitions
from metarl.runs import replay_journal, storage
from metarl.runs.config import SnapshotConfig
from metarl.runs.snapshots import Snapshots
from tests.toys import counter_spec


def make_replays(capacity):
    spec = counter_spec(1)
    return {"replay": Replay(spec, 3, capacity), "contexts": Replay(spec, 2, 5)}


def add(replay, ring, count, rng):
    columns, numbers = rng.random((count, 1)), rng.random(count)
    replay.extend(ring, Transitions(columns, columns, numbers, columns, numbers))


def contents(replays):
    return {name: replay.news(None) for name, replay in replays.items()}


def save(snapshots, epoch, replays):
    snapshots.save(epoch, {"steps": epoch, "algorithm": {}}, replays, final=False)


@pytest.mark.parametrize("mode", ["last", "all", "gap", "gap_and_last"])
@pytest.mark.parametrize(
    ("seed", "capacity"),
    [(0, 12), *(pytest.param(n, 30**n, marks=pytest.mark.slow) for n in (1, 2))],
)
def test_every_kept_snapshot_has_its_replay_however_often_the_run_resumed(
    mode, seed, capacity, tmp_path, monkeypatch
):
    monkeypatch.setattr(replay_journal, "_MOST_MERGED_BYTES", 3000)
    rng, config = np.random.default_rng(seed), SnapshotConfig(snapshot_mode=mode, snapshot_gap=7)
    snapshots, replays, then = Snapshots(tmp_path, config), make_replays(capacity), {}
    for epoch in range(16 + 15 * seed):
        for replay, rings in zip(replays.values(), (3, 2), strict=True):
            for _ in range(rng.integers(3)):
                add(replay, rng.integers(rings), rng.integers(15), rng)
        save(snapshots, epoch, replays)
        then[epoch] = contents(replays)
        if snapshots.epochs()[-1] == epoch and rng.random() < 0.2:
            snapshots, replays = Snapshots(tmp_path, config), make_replays(capacity)
            snapshots.load("last", replays)
    listed = set()
    for epoch in snapshots.epochs():
        replays = make_replays(capacity)
        listed |= set(Snapshots(tmp_path).load(epoch, replays)["replay"])
        np.testing.assert_equal(contents(replays), then[epoch])
    assert listed == set(snapshots.epochs("replay"))


@pytest.mark.slow
@pytest.mark.parametrize(("mode", "kept"), [("last", 0), ("gap_and_last", 6)])
def test_files_and_rewriting_grow_with_the_logarithm_of_a_run(mode, kept, tmp_path, monkeypatch):
    written, write = [], storage.write

    def counting(path, state):
        written.append(len(state["replay"]["rows"]) if "contexts" in state else 0)
        write(path, state)

    monkeypatch.setattr(storage, "write", counting)
    snapshots = Snapshots(tmp_path, SnapshotConfig(snapshot_mode=mode, snapshot_gap=50))
    rng, replays, levels = np.random.default_rng(0), make_replays(10**4), math.log(300, 4)
    for epoch in range(300):
        add(replays["replay"], 0, 10, rng)
        save(snapshots, epoch, replays)
        assert len(snapshots.epochs("replay")) <= 3 * levels + 1 + kept
    assert 3000 < sum(written) <= 3000 * (levels + 1)


@pytest.mark.parametrize("epochs", [3, 4])  # the fourth's file takes in the others
@pytest.mark.parametrize("kind", ["epoch", "replay"])
def test_mode_last_survives_damage_to_its_newest_files(kind, epochs, tmp_path):
    rng, snapshots, replays = np.random.default_rng(0), Snapshots(tmp_path), make_replays(100)
    for epoch in range(epochs):
        before = contents(replays)
        add(replays["replay"], 1, 10, rng)
        save(snapshots, epoch, replays)
    (tmp_path / f"snapshots/{kind}-{epoch:06d}.pt").write_bytes(b"")
    with pytest.raises(InputError, match=f"pass --from-epoch {epoch - 1}$"):
        Snapshots(tmp_path).load("last", make_replays(100))
    Snapshots(tmp_path).load(epoch - 1, restored := make_replays(100))
    np.testing.assert_equal(contents(restored), before)


def test_damage_to_old_replay_leaves_the_weights_on_offer(tmp_path):
    rng, snapshots, replays = np.random.default_rng(0), Snapshots(tmp_path), make_replays(100)
    for epoch in range(3):
        add(replays["replay"], 1, 10, rng)
        save(snapshots, epoch, replays)
    (tmp_path / "snapshots/replay-000000.pt").unlink()
    with pytest.raises(InputError, match=r"000000\.pt is missing.*--init-from .* --from-epoch 2"):
        Snapshots(tmp_path).load("last", make_replays(100))


class Marked(torch.Tensor):
    pass


LEAVES = [
    *(b"", b"\0\xff", np.bytes_(b""), "", "\udc80", None, True, -math.inf),
    *(2**128, 2**2039 - 1, 1 - 2**2039, np.uint64(2**64 - 1), np.float16(0.5)),
    *(np.arange(6).astype(kind).reshape(2, 3).T[::-1] for kind in ("?", "u2", "u8", ">f8", ">i4")),
    *(np.zeros((0, 3)), np.array(2.0), np.broadcast_to(1.0, 3)),
    *(torch.ones(2).as_subclass(Marked), torch.zeros(0), [], (), {}, {b"": 1, (1, b""): 2}),
]


def test_whatever_is_written_reads_back(tmp_path):
    state = {"flat": LEAVES, "nested": {index: (leaf, [leaf]) for index, leaf in enumerate(LEAVES)}}
    storage.write(tmp_path / "state.pt", state)
    read = storage.read(tmp_path / "state.pt")
    for index, leaf in enumerate(LEAVES):
        for got in (read["flat"][index], read["nested"][index][0], *read["nested"][index][1]):
            assert torch.is_tensor(got) == torch.is_tensor(leaf)
            np.testing.assert_equal(*(x.tolist() if torch.is_tensor(x) else x for x in (got, leaf)))


@pytest.mark.parametrize(
    "value", [2**2039, {"__ndarray__": 1}, {1}, 1j, np.array(["a"])], ids=lambda x: type(x).__name__
)
def test_what_would_not_read_back_is_refused_when_it_is_written(value, tmp_path):
    with pytest.raises(InputError, match=r"state\.pt/mine"):
        storage.write(tmp_path / "state.pt", {"mine": value})
    assert not list(tmp_path.iterdir())
