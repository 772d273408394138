"""What all sampling back ends share. Quick to import, so that workers can start early."""

import contextlib
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from metarl.errors import InputError
from metarl.sampling.batch import EpisodeBatch
from metarl.sampling.config import DEFAULT_SHARDS, SamplerConfig
from metarl.sampling.shard import Explore, RolloutRequest, Shard
from metarl.seeding import draw_seed
from metarl.system import distributed

if TYPE_CHECKING:
    from metarl.envs.task import Task
    from metarl.sampling.agent import Agent

Result = TypeVar("Result")


class InfoTally:
    """The log's figures for `info_keys`: each one's mean over all steps, and over last steps."""

    def __init__(self) -> None:
        self._sums: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))  # total and count

    def add(self, batch: EpisodeBatch, names: Sequence[str]) -> None:
        for name in names:
            for figure, steps in (("Mean", batch.valid), ("Final", batch.done)):
                values = batch.env_infos[name][steps]
                values = values[~np.isnan(values)]
                column = f"Info/{name.removeprefix('info/')}/{figure}"
                self._sums[column] += values.sum(), len(values)

    def take(self, prefix: str = "") -> dict[str, float]:
        """The columns since the last call."""
        for theirs in distributed.gather(dict(self._sums))[1:]:
            for name, own in theirs.items():
                self._sums[name] += own
        sums = self._sums.items()
        columns = {prefix + name: float(total / count) for name, (total, count) in sums if count}
        self._sums.clear()
        return columns


class Sampler(ABC):
    """Runs the rollout loop over shards. Results depend on `shards`, never on the back end."""

    works_elsewhere = False  # than in this process
    workers = 0  # the most that it may start
    local_workers: int | None = 0  # processes that it adds here; None if it simulates elsewhere
    flags: Sequence[str] = ()  # that make `metarl resume` sample this way

    def __init__(self, *, shards: int | None, timeout: float) -> None:
        config = SamplerConfig(shards=shards, timeout=timeout)
        self.shards = config.shards or DEFAULT_SHARDS
        self.shards_given = shards is not None
        self._timeout = config.timeout
        self.seconds = 0.0  # spent waiting for rollouts so far
        self.infos = InfoTally()

    @property
    def plain(self) -> "Sampler":
        """This sampler without a run's training aids, for playing the benchmark as it is."""
        return self

    def adopt(self, shards: int) -> None:
        """Take on a run's count of shards, unless this sampler was given one."""
        if not self.shards_given:
            self.shards = shards

    def start(
        self, agent: "Agent", tasks: "Sequence[Task]", rng: np.random.Generator
    ) -> list[Shard]:
        """Begin one trial on each task, with nothing in memory. Each rank gets its own shards."""
        if not tasks:
            raise InputError("there are no tasks to start trials on")
        shares = self._shares(len(tasks))
        seeds = [draw_seed(rng) for _ in shares]
        return [
            Shard(
                index,
                [tasks[trial] for trial in share],
                agent.initial_state([tasks[trial].family for trial in share]),
                np.random.default_rng(seeds[index]),
            )
            for index, share in distributed.own(list(enumerate(shares)))
        ]

    def _shares(self, trials: int) -> list[np.ndarray]:
        """The trials of each shard."""
        return np.array_split(range(trials), min(self.shards, trials))

    def collect(
        self,
        agent: "Agent",
        shards: Sequence[Shard],
        *,
        episodes: int = 1,
        steps: int | None = None,
        episode_length: int | None = None,
        every_step: bool = False,
        width: int = 1,
        deterministic: bool = False,
        adapt: bool = False,
        agent_infos: bool = True,
        explore: Sequence[Explore] = (),
        substeps: int = 0,
    ) -> tuple[EpisodeBatch, list[Shard]]:
        """Play `episodes` more in every trial. Returns them, in task order, and the new shards.

        With `steps`, choose that many actions instead, and leave episodes where they stand. With
        `width`, each trial of an agent that adapts by gradient plays in that many slots at once.
        """
        with self.timed():
            batch, after = self.play(
                agent,
                shards,
                episodes=episodes,
                steps=steps,
                episode_length=episode_length,
                every_step=every_step,
                explore=explore,
                substeps=substeps,
                width=width,
                deterministic=deterministic,
                adapt=adapt,
                agent_infos=agent_infos,
            )
        self.infos.add(batch, agent.spec.info_names)
        return batch, after

    def play(
        self, agent: "Agent", shards: Sequence[Shard], **keywords: Any
    ) -> tuple[EpisodeBatch, list[Shard]]:
        """As `collect`, but it adds nothing to the log's figures, so any thread may call it."""
        request = RolloutRequest(**keywords, timeout=self._timeout)
        results = self._run(agent, shards, request)
        batch = EpisodeBatch.concatenate([batch for batch, _ in results])
        return batch, [shard for _, shard in results]

    def in_background(self, playing: Callable[[], Result]) -> Callable[[], Result]:
        """Start a function that calls `play`, and return one that waits for its result.

        A sampler with no workers plays only when the result is asked for.
        """
        return playing

    @contextlib.contextmanager
    def timed(self) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.seconds += time.perf_counter() - began

    @abstractmethod
    def _run(
        self, agent: "Agent", shards: Sequence[Shard], request: RolloutRequest
    ) -> list[tuple[EpisodeBatch, Shard]]: ...

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
