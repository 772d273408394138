"""The memory that a run needs, checked before it starts."""

from metarl.algos.base import Algorithm
from metarl.envs.task import Simulator
from metarl.system.resources import BYTES_A_PROCESS, limited_to, require_room


def require_memory(algorithm: Algorithm, workers: int | None, gb: float | None) -> int:
    """Refuse a run that can't fit, or return its bytes. `workers` is None on a cluster."""
    footprint = algorithm.footprint()
    source = algorithm.benchmark.train
    make_env = source.evaluation_tasks(1, seed=0)[0].make_env
    simulators = 0
    if isinstance(make_env, Simulator) and workers is not None:
        processes = max(workers, 1)
        slots = -(-footprint.slots // processes)
        simulators = processes * make_env.bytes_needed(slots, min(slots, len(source.families)))
    parts = {
        "processes": (1 + (workers or 0)) * BYTES_A_PROCESS,
        "simulators": simulators,
        "batch": footprint.batch_bytes,
        "update": footprint.update_bytes if algorithm.device.type == "cpu" else 0,
        "replay": sum(replay.n_bytes for replay in algorithm.replays.values()),
    }
    with limited_to(gb):
        require_room(parts)
    return sum(parts.values())
