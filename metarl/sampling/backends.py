"""The sampler that a config asks for. Only its own back end is imported."""

import os
from typing import TYPE_CHECKING

from metarl.errors import InputError
from metarl.sampling.config import SamplerConfig
from metarl.system.resources import BYTES_A_PROCESS, limited_to, require_room

if TYPE_CHECKING:
    from metarl.sampling.sampler import Sampler


def require_startable(config: SamplerConfig, memory_gb: float | None) -> None:
    """Workers start before the rest of a run is known, and too many would fill the memory."""
    if config.sampler != "ray":
        _require_no_address(config)
    with limited_to(memory_gb):
        here = (
            int(os.environ.get("LOCAL_WORLD_SIZE", config.learners)) if config.learners > 1 else 1
        )
        processes = here * (1 + (config.local_workers() or 0))
        require_room({"processes": processes * BYTES_A_PROCESS}, "at least")


def _require_no_address(config: SamplerConfig) -> None:
    if config.ray_address:
        raise InputError("--ray-address needs --sampler ray")


def make_sampler(config: SamplerConfig, *, may_fork: bool = False) -> "Sampler":
    if config.sampler == "ray":
        from metarl.sampling.ray_actors import RaySampler

        return RaySampler(
            address=config.ray_address,
            workers=config.workers,
            shards=config.shards,
            timeout=config.timeout,
        )
    _require_no_address(config)
    if config.sampler == "local":
        from metarl.sampling.local import LocalSampler

        return LocalSampler(shards=config.shards, timeout=config.timeout)
    from metarl.sampling.processes import ForkingSampler, MultiprocessingSampler

    # The sampler doesn't know that its learner plays only some of the shards.
    config.warn_of_spare(config.workers)
    return (ForkingSampler if may_fork else MultiprocessingSampler)(
        workers=config.workers and (config.local_workers() if config.shards else config.workers),
        shards=config.shards,
        timeout=config.timeout,
    )
