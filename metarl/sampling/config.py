"""Where rollouts run."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

from metarl.config.settings import Settings, setting
from metarl.errors import InputError, notices
from metarl.system.resources import available_cores

DEFAULT_SHARDS = 4  # of a sampler that no run has told its own count
_MOST_SHARDS = 64


def shards_for(slots: int, slots_a_shard: int) -> int:
    """A run's default count of shards. Results depend on it, so it ignores the machine.

    It is even, so that two workers get equal shares.
    """
    return min(2 * max(round(slots / slots_a_shard / 2), 1), _MOST_SHARDS)


@dataclass(frozen=True, kw_only=True)
class SamplerConfig(Settings):
    sampler: str = setting(
        "multiprocessing", "where rollouts run", choices=("multiprocessing", "local", "ray")
    )
    workers: int | None = setting(
        None,
        "worker processes of each learner, up to one a shard (default: one a core, for a lone "
        "learner); they never change results",
        low=1,
        high=4096,
        no_effect_with=[{"sampler": "local"}],
    )
    shards: int | None = setting(
        None,
        "groups that trials are split into, each with its own random stream (default: a saved "
        "run's own; one a learner if there are several; or else by the size of a batch)",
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
        """A config for so many shards, or for a lone learner's default, which its run settles.

        One shard needs no worker, nor do several learners, unless `given` asks for some.
        """
        alone = "workers" not in given
        learners = cls(**given).learners
        usual: dict[str, Any] = {"sampler": "local"} if alone and shards == 1 else {}
        if learners == 1:
            return cls(**usual | given, shards=shards)
        usual = {"sampler": "local", "workers": 1} if alone else {}
        config = cls(**usual | given)
        if config.sampler == "ray":
            raise InputError("each of several learners samples on its own machine, and not on Ray")
        if shards and shards < learners:
            raise InputError(f"{learners} learners need at least as many shards, got {shards}")
        return replace(config, shards=shards or learners)

    def local_workers(self) -> int | None:
        """The worker processes on this machine, or None if the sampler simulates elsewhere."""
        if self.sampler != "multiprocessing":
            return None if self.sampler == "ray" else 0
        return self.workers_of(self.workers or available_cores())

    def workers_of(self, offered: int) -> int:
        """How many of the `offered` workers a learner has shards for."""
        return min(offered, math.ceil((self.shards or DEFAULT_SHARDS) / self.learners))

    def warn_of_spare(self, offered: int | None) -> None:
        """Say so if some of the `offered` workers would have no shard."""
        if offered and self.shards and (used := self.workers_of(offered)) < offered:
            notices.warning(
                "warning: there are shards for only %d of the %d workers; a new run can use them "
                "all with --shards %d",
                used,
                offered,
                offered * self.learners,
            )
