"""Learners across a slow link, and a cut one. test_two_hosts.py runs this, sealed."""

import functools
import importlib
import os
import sys
import tempfile
from pathlib import Path

from torch.distributed import run as torchrun

from metarl.cli import learners
from metarl.cli.main import main
from tests.hosts import PORTS, Hosts, wait_for

RECIPE = (
    "train rl2 navigation --horizon 10 --preset smoke --steps 400 --snapshot-mode all "
    "--evaluation-goals 0"
)
PORT = PORTS[0][0]


def as_rank(rank, port, words):
    """With the variables that torchrun would set."""
    os.environ.update(RANK=str(rank), WORLD_SIZE="2", LOCAL_RANK="0", LOCAL_WORLD_SIZE="1")
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
    return main([*map(str, words), "--learners", "2"])


def under_torchrun(rank, port, words):
    meeting = f"--nnodes 2 --node-rank {rank} --master-addr 127.0.0.1 --master-port {port}"
    torchrun.main([*meeting.split(), "-m", "metarl", *map(str, words), "--learners", "2"])


def statuses(ranks):
    for rank in ranks:
        rank.join(180)
    return [rank.exitcode for rank in ranks]


def cut_and_resume(hosts, folder):
    def launch(places, how, port, *words):
        calls = (functools.partial(how, rank, port, words) for rank in (0, 1))
        return [*map(hosts.fork, places, calls)]

    run, here = folder / "run", folder / "here"
    assert statuses(launch((0, 0), as_rank, PORT, *RECIPE.split(), "--log-dir", here)) == [0, 0]

    both = launch((0, 1), as_rank, PORT + 1, *RECIPE.split(), "--log-dir", run, "--timeout", 8)
    wait_for(lambda: (run / "snapshots/epoch-000001.pt").exists() or both[0].exitcode)
    hosts.cut.touch()
    assert statuses(both) == [1, 1]
    assert (run / "snapshots/epoch-000001.pt").exists()
    assert not (run / "snapshots/epoch-000004.pt").exists()

    hosts.cut.unlink()
    assert statuses(launch((0, 1), under_torchrun, PORT + 2, "resume", run)) == [0, 0]


if __name__ == "__main__":
    # Ranks that are forked with these loaded start at once, so a short timeout is enough for them.
    for module in ("metarl.training.trainer", "metarl.algos.rl2.algorithm"):
        importlib.import_module(module)
    learners._SECONDS_OF_GRACE = 0
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as files:
        cut_and_resume(Hosts(files), Path(sys.argv[1]))
