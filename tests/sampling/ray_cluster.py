"""Trains on two Ray nodes with a slow link. test_ray.py runs this, inside namespaces of its own.

Ray's head node contacts cloud metadata addresses, so it must never start anywhere else.
"""

import itertools
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import metarl
from metarl.cli.main import main
from tests.commands import METARL
from tests.hosts import PORTS, Hosts
from tests.toys import smoke

RECIPE = "rl2 ml1:reach-v3 --preset smoke --threads 1 --shards 4 --steps 8000 --evaluation-goals 0"
HEAD = f"127.0.0.2:{PORTS[0][0]}"


def train_sac(run, sampler, before_epoch=lambda epoch: None):
    """Its episodes are under way between collections, so a lost actor loses simulators."""
    algorithm = smoke(
        "sac", metarl.make_benchmark("cheetah-vel", horizon=50), slots_per_family=4, collections=3
    )
    train_epoch, epochs = algorithm.train_epoch, iter(range(99))
    algorithm.train_epoch = lambda *both: (before_epoch(next(epochs)), train_epoch(*both))[1]
    config = metarl.TrainConfig(steps=480, threads=1, evaluation_goals=1)
    with sampler:
        metarl.Trainer(metarl.ExperimentContext(run)).train(algorithm, sampler, config)


def start_cluster(hosts):
    """A node with one CPU on each host."""
    quick = {"period_ms": "500", "timeout_ms": "2000", "failure_threshold": "3"}
    os.environ.update({f"RAY_health_check_{name}": value for name, value in quick.items()})
    os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112 (other tests would starve them)
    small = f"--num-cpus 1 --object-store-memory {80 * 2**20} --include-log-monitor false"
    small += " --min-worker-port 0 --max-worker-port 0"
    roles = (
        f"--head --port {PORTS[0][0]} --include-dashboard false --node-ip-address 127.0.0.2",
        f"--address {HEAD} --node-ip-address 127.0.0.3",
    )
    command = METARL.with_name("ray")
    subprocess.run([command, "get-auth-token", "--generate"], capture_output=True, check=True)
    for host, role in enumerate(roles):
        assert hosts.start(host, command, "start", *role.split(), *small.split()).wait() == 0


def stop_and_resume(run):
    """The command line joins by a flag and by the variable, and SIGTERM still gives 143."""
    import ray

    epochs, train_epoch = itertools.count(), metarl.RL2.train_epoch

    def terminated_in_the_second(*arguments):
        if next(epochs) == 1:
            signal.raise_signal(signal.SIGTERM)
        return train_epoch(*arguments)

    metarl.RL2.train_epoch = terminated_in_the_second
    sampling = ["--sampler", "ray", "--workers", "1"]
    with pytest.raises(SystemExit, match="143"):
        main(["train", *RECIPE.split(), "--log-dir", str(run), *sampling, "--ray-address", HEAD])
    assert not ray.is_initialized() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    os.environ["RAY_ADDRESS"] = HEAD
    assert main(["resume", str(run), *sampling]) == 0


def lose_an_actor_and_a_node(hosts, run):
    import ray

    sampler = metarl.RaySampler(shards=4)

    def whereabouts():
        def look(service):
            return os.getpid(), ray.get_runtime_context().get_node_id()

        return ray.get([actor._handle.__ray_call__.remote(look) for actor in sampler._pool])

    def break_things(epoch):
        if epoch == 2:
            os.kill(whereabouts()[0][0], signal.SIGKILL)
        if epoch == 5:
            assert len({node for _, node in whereabouts()}) == 2
            hosts.cut.touch()

    train_sac(run, sampler, break_things)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as files:
        both = Hosts(files)  # which exits, unless this process is sealed
        # Ray keeps a token in the home folder, and sockets under a path that must be short.
        os.environ.update(HOME=files, RAY_TMPDIR=files)
        start_cluster(both)
        stop_and_resume(Path(sys.argv[1], "rl2"))
        lose_an_actor_and_a_node(both, Path(sys.argv[1], "sac"))
