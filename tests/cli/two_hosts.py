"""Learners and Ray across a slow link, and a cut one. test_two_hosts.py runs this, sealed."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from tests.commands import METARL
from tests.hosts import PORTS, Hosts, wait_for

RECIPE = "rl2 navigation --horizon 10 --preset smoke --threads 1 --shards 2 --steps 800"
HEAD = PORTS[0][0]


def has_epochs(run, count):
    return lambda: any(run.glob(f"snapshots/epoch-{count:06d}.pt"))


def learners(hosts, folder):
    def launch(port, *words):
        meeting = f"--nnodes 2 --nproc-per-node 1 --master-addr 127.0.0.1 --master-port {port}"
        torchrun = [sys.executable, "-m", "torch.distributed.run", *meeting.split()]
        command = ["-m", "metarl", *words, "--learners", 2, "--timeout", 15]
        return [
            hosts.start(host, *torchrun, "--node-rank", host, *command, stderr=subprocess.PIPE)
            for host in (0, 1)
        ]

    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    run = folder / "run"
    both = launch(HEAD, "train", *RECIPE.split(), "--snapshot-mode", "all", "--log-dir", run)
    wait_for(lambda: has_epochs(run, 1)() or both[0].poll())
    hosts.cut.touch()
    for launcher in both:
        errors = launcher.communicate(timeout=90)[1]
        assert launcher.returncode and "metarl: a learner is gone, cut off" in errors, errors
    assert not [each for each in psutil.process_iter() if "metarl" in each.cmdline()]
    assert not has_epochs(run, 9)()

    hosts.cut.unlink()
    for launcher in launch(HEAD + 1, "resume", run):
        errors = launcher.communicate(timeout=180)[1]
        assert launcher.returncode == 0, errors


def ray(hosts, folder):
    quick = {"period_ms": "1000", "timeout_ms": "5000", "failure_threshold": "3"}
    os.environ.update({f"RAY_health_check_{name}": value for name, value in quick.items()})
    os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112 (other tests would starve them)
    small = (
        f"--num-cpus 1 --object-store-memory {80 * 2**20} --min-worker-port 0 --max-worker-port 0"
    )
    roles = (
        f"--head --port {HEAD} --include-dashboard false --node-ip-address 127.0.0.2",
        f"--address 127.0.0.2:{HEAD} --node-ip-address 127.0.0.3",
    )
    command = METARL.with_name("ray")
    subprocess.run([command, "get-auth-token", "--generate"], capture_output=True, check=True)
    for host, role in enumerate(roles):
        words = command, "start", *role.split(), *small.split()
        assert hosts.start(host, *words).wait() == 0

    run, sampling = folder / "run", ["--sampler", "ray", "--ray-address", f"127.0.0.2:{HEAD}"]
    flags = ["--snapshot-mode", "all", "--log-dir", run, "--steps", 8000, *sampling]
    trainer = hosts.start(0, METARL, "train", *RECIPE.split(), *flags)
    wait_for(lambda: has_epochs(run, 20)() or trainer.poll())
    hosts.cut.touch()
    wait_for(lambda: "actor was lost" in (run / "debug.log").read_text() or trainer.poll())
    assert trainer.wait(180) == 0

    trainer = hosts.start(0, METARL, "resume", run, "--steps", 1e9, *sampling)
    wait_for(lambda: has_epochs(run, 103)() or trainer.poll())
    trainer.terminate()
    assert trainer.wait(60) == 143


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as files:
        # Ray keeps a token in the home folder, and sockets under a path that must be short.
        os.environ.update(HOME=files, RAY_TMPDIR=files)
        {"learners": learners, "ray": ray}[sys.argv[1]](Hosts(files), Path(sys.argv[2]))
