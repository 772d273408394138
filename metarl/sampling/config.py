"""Where rollouts run."""

from dataclasses import dataclass, replace
from typing import Any, Self

from metarl.config.settings import Settings, setting
from metarl.errors import InputError
from metarl.system.resources import available_cores


@dataclass(frozen=True, kw_only=True)
class SamplerConfig(Settings):
    sampler: str = setting(
        "multiprocessing", "where rollouts run", choices=("multiprocessing", "local", "ray")
    )
    workers: int | None = setting(
        None,
        "worker processes of each learner (default: one a core, for a lone one); they never "
        "change results",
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
    learners: int = setting(
        1,
        "ranks that each sample their own shards and share their gradients; under torchrun, as "
        "many as it starts",
        low=1,
        high=4096,
    )

    @classmethod
    def for_shards(cls, shards: int | None, **given: Any) -> Self:
        """A config for so many shards.

        One shard needs no worker, nor do several learners, unless `given` asks for some.
        """
        alone = "workers" not in given
        learners = cls(**given).learners
        usual: dict[str, Any] = {"sampler": "local"} if alone and shards == 1 else {}
        if learners == 1:
            return cls(**usual | given, shards=shards)
        # Not by this machine's cores, since all ranks must agree.
        usual = {"sampler": "local", "workers": 1} if alone else {}
        config = cls(**usual | given)
        if config.sampler == "ray":
            raise InputError("each of several learners samples on its own machine, and not on Ray")
        if shards and shards < learners:
            raise InputError(f"{learners} learners need at least as many shards, got {shards}")
        return replace(config, shards=shards or learners * (config.workers or 1))

    def local_workers(self) -> int | None:
        """The worker processes on this machine, or None if the sampler simulates elsewhere."""
        if self.sampler != "multiprocessing":
            return None if self.sampler == "ray" else 0
        workers = self.workers or available_cores()
        return min(workers, self.shards or workers)
