import math

import numpy as np
import pytest
import torch

from metarl import InputError, MetaRLError
from metarl.learners.replay import PrioritisedReplay, Replay, Transitions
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


@pytest.mark.parametrize("lost", [0, 1])
def test_a_lost_file_that_both_snapshots_share_costs_only_its_own_transitions(lost, tmp_path):
    rng, snapshots, replays = np.random.default_rng(0), Snapshots(tmp_path), make_replays(100)
    for epoch in range(3):
        add(replays["replay"], 1, 10, rng)
        save(snapshots, epoch, replays)
    (tmp_path / f"snapshots/replay-{lost:06d}.pt").unlink()
    snapshots, restored = Snapshots(tmp_path), make_replays(100)
    snapshots.load("last", restored)
    kept = np.delete(contents(replays)["replay"]["rows"], range(10 * lost, 10 * lost + 10), axis=0)
    np.testing.assert_equal(contents(restored)["replay"]["rows"], kept)
    [note] = snapshots.notes
    assert f"replay-{lost:06d}.pt is missing" in note

    save(snapshots, 3, restored)
    snapshots, again = Snapshots(tmp_path), make_replays(100)
    snapshots.load("last", again)
    np.testing.assert_equal(contents(again), contents(restored))
    assert not snapshots.notes


def test_priorities_fall_only_on_the_transitions_that_are_left():
    rng, spec = np.random.default_rng(0), counter_spec(1)
    whole, part = (PrioritisedReplay(spec, 1, 32, exponent=1) for _ in range(2))
    add(whole, 0, 20, rng)
    add(part, 0, 5, rng)
    part.load_state_dict(whole.state_dict())
    assert set(part.draw(np.zeros(1, int), 100, 1, rng)[0][0]) == set(range(5))


@pytest.mark.parametrize(
    "allocate", [lambda *_, **__: bytearray(2**60), lambda *_, **__: torch.empty(2**58)]
)
def test_running_out_of_memory_is_not_taken_for_damage(allocate, tmp_path, monkeypatch):
    save(Snapshots(tmp_path), 0, make_replays(100))
    monkeypatch.setattr(torch, "load", allocate)
    with pytest.raises(MetaRLError, match=r"isn't enough memory to read .*epoch-000000\.pt"):
        Snapshots(tmp_path).load("last")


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
