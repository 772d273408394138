"""Where rollouts run."""

from dataclasses import dataclass
from typing import Any, Self

from metarl.cpus import available_cores
from metarl.settings import Settings, setting


@dataclass(frozen=True, kw_only=True)
class SamplerConfig(Settings):
    sampler: str = setting(
        "multiprocessing", "where rollouts run", choices=("multiprocessing", "local", "ray")
    )
    workers: int | None = setting(
        None,
        "worker processes (default: one a core); they never change results",
        low=1,
        high=4096,
        no_effect_with=[{"sampler": "local"}],
    )
    shards: int | None = setting(
        None,
        "groups that trials are split into, each with its own random stream "
        "(default: one a core, or one a worker if that is more)",
        low=1,
        high=4096,
    )
    timeout: float = setting(
        1800, "seconds that setting up, or one shard's collection, may take", low=0.01, high=1e8
    )
    ray_address: str | None = setting(
        None, "HOST:PORT of a running Ray cluster's head, or auto (default: $RAY_ADDRESS)"
    )

    @classmethod
    def for_shards(cls, shards: int | None, **given: Any) -> Self:
        """One shard needs no worker, unless `given` asks for one."""
        usual: dict[str, Any] = (
            {"sampler": "local"} if shards == 1 and "workers" not in given else {}
        )
        return cls(**usual | given, shards=shards)

    def local_workers(self) -> int | None:
        """The processes that it adds to this machine, or None if it simulates elsewhere."""
        if self.sampler != "multiprocessing":
            return None if self.sampler == "ray" else 0
        workers = self.workers or available_cores()
        return min(workers, self.shards or workers)
