"""Collecting the next batch while the learner works on the last."""

import copy
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Generic, Protocol, TypeVar

from metarl.sampling.agent import Agent
from metarl.sampling.sampler import Sampler

Batch = TypeVar("Batch")


class Collects(Protocol[Batch]):  # type: ignore[misc]
    agent: Any

    def _order(self, sampler: Sampler, agent: Agent) -> Callable[[], Batch]:
        """Make every draw now. The function that it returns may run beside the learner."""

    def _collecting_state(self) -> dict[str, Any]:
        """All that an order depends on, but for the agent."""

    def _load_collecting_state(self, state: dict[str, Any]) -> None: ...


class Overlap(Generic[Batch]):
    """Each batch but the first is played by the weights of one update before its own.

    A snapshot keeps what the waiting batch was collected from, and a resume collects it again.
    """

    def __init__(self, source: Collects[Batch]) -> None:
        self._source = source
        self._waiting: Batch | None = None
        self.origin: dict[str, Any] | None = None

    def step(
        self, sampler: Sampler, learn: Callable[[Batch], object], *, last: bool = True
    ) -> Batch:
        """Learn from a batch, and return it. A snapshot may follow an epoch's `last` step."""
        source, agent = self._source, copy.deepcopy(self._source.agent)
        batch = self._waiting or self._first(sampler)
        if last:
            self.origin = copy.deepcopy(source._collecting_state()) | {"agent": agent.state_dict()}
        collect = source._order(sampler, agent)
        if not sampler.works_elsewhere:  # the same results, in turn
            learn(batch)
            self._waiting = collect()
            return batch
        with ThreadPoolExecutor(1) as background:
            seconds, collecting = sampler.seconds, background.submit(collect)
            learn(batch)
            began = time.perf_counter()
            self._waiting = collecting.result()
        sampler.seconds = seconds + time.perf_counter() - began  # only the wait holds the run up
        return batch

    def resume_from(self, origin: dict[str, Any] | None) -> None:
        self._waiting, self.origin = None, origin

    def _first(self, sampler: Sampler) -> Batch:
        source = self._source
        if self.origin is None:
            return source._order(sampler, source.agent)()
        agent, now = copy.deepcopy(source.agent), copy.deepcopy(source._collecting_state())
        agent.load_state_dict(self.origin["agent"])
        source._load_collecting_state(self.origin)
        batch = source._order(sampler, agent)()
        sampler._infos.take()  # they were logged when it was first collected
        # Episodes under way are where the batch left them. Learning has since drawn on the rest.
        source._load_collecting_state({name: now[name] for name in ("rng", "tasks")})
        return batch
