"""Sampling in the calling process."""

from collections.abc import Sequence

from metarl.sampling.agent import Agent
from metarl.sampling.batch import EpisodeBatch
from metarl.sampling.config import SamplerConfig
from metarl.sampling.rollout import ShardRunner
from metarl.sampling.sampler import Sampler
from metarl.sampling.shard import RolloutRequest, Shard
from metarl.system.watchdog import allowing, watched


class LocalSampler(Sampler):
    """Runs shards one after another, here, where a debugger can reach them."""

    def __init__(
        self, *, shards: int | None = None, timeout: float = SamplerConfig.timeout
    ) -> None:
        super().__init__(shards=shards, timeout=timeout)
        self._runner = ShardRunner()

    def _run(
        self, agent: Agent, shards: Sequence[Shard], request: RolloutRequest
    ) -> list[tuple[EpisodeBatch, Shard]]:
        return [self._runner.collect(agent, shard, request) for shard in shards]

    def close(self) -> None:
        with allowing(self._timeout), watched("closing environments"):
            self._runner.close()
