"""Trains on a two-node Ray cluster. test_ray.py runs this, inside namespaces of its own.

Ray's head node contacts cloud metadata addresses, so it must never start anywhere else.
"""

import os
import signal
import sys
import tempfile
from pathlib import Path

import metarl
from metarl.cli.main import main
from tests.hosts import isolate
from tests.toys import smoke

RECIPE = "rl2 ml1:reach-v3 --preset smoke --threads 1 --shards 4 --steps 8000 --evaluation-goals 0"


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


def run_on_a_cluster(directory):
    import ray
    from ray.cluster_utils import Cluster

    small = {"num_cpus": 1, "object_store_memory": 80 * 2**20}
    head = small | {"include_dashboard": False}
    cluster = Cluster(initialize_head=True, head_node_args=head, shutdown_at_exit=False)
    second = cluster.add_node(**small)

    words = ["train", *RECIPE.split(), "--log-dir", str(directory / "rl2"), "--sampler", "ray"]
    assert main([*words, "--ray-address", cluster.address, "--minutes", "1e-9"]) == 0
    assert not ray.is_initialized()
    os.environ["RAY_ADDRESS"] = cluster.address
    assert main(["resume", str(directory / "rl2"), "--sampler", "ray"]) == 0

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
            cluster.remove_node(second, allow_graceful=False)

    train_sac(directory / "sac", sampler, break_things)


if __name__ == "__main__":
    isolate()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as ray_files:
        # Ray keeps a token in the home folder, and sockets under a path that must be short.
        os.environ.update(HOME=ray_files, RAY_TMPDIR=ray_files)
        os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112 (other tests would starve them)
        run_on_a_cluster(Path(sys.argv[1]))
