"""What the trainer asks of an algorithm, and what all of them do alike."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

import torch

from metarl.algos.footprint import Footprint
from metarl.cores import torch_threads
from metarl.errors import InputError
from metarl.evaluation.outcomes import Outcomes
from metarl.learners.device import Mirror, choose_device
from metarl.learners.relabeller import Relabeller
from metarl.learners.replay import Replay
from metarl.sampling.agent import Agent
from metarl.sampling.batch import EpisodeBatch
from metarl.sampling.sampler import Sampler
from metarl.seeding import draw_seed, generator
from metarl.settings import Settings
from metarl.tasks.benchmark import Benchmark

Config = TypeVar("Config", bound=Settings)


class EpochResult(NamedTuple):
    steps: int
    outcomes: Outcomes | None  # None if no episode ended
    statistics: dict[str, float]  # logged under Learner/

    @classmethod
    def of(cls, batch: EpisodeBatch, statistics: dict[str, float]) -> "EpochResult":
        """For an epoch that played one batch of whole episodes."""
        return cls(batch.n_steps, Outcomes.of(batch), statistics)


class _Saveable(Protocol):
    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any]) -> None: ...


class Algorithm(ABC, Generic[Config]):
    name: ClassVar[str]  # as `metarl train` and config.json spell it
    config_type: ClassVar[type[Any]] = Settings  # a dataclass
    agent: Agent
    learner: _Saveable | None = None  # such as an optimiser; snapshots keep its state

    def __init__(
        self,
        benchmark: Benchmark,
        config: Config | None = None,
        *,
        seed: int = 0,
        device: str = "cpu",
    ) -> None:
        self.benchmark, self.seed = benchmark, seed
        self.config: Config = self.config_type() if config is None else config
        if not isinstance(self.config, self.config_type):
            raise InputError(
                f"{type(self).__name__} takes a {self.config_type.__name__}, "
                f"got {type(config).__name__}"
            )
        self.device = choose_device(device)
        self._mirror = Mirror(self.device)
        self.replays: dict[str, Replay] = {}  # which snapshots store apart from the state
        self._relabeller: Relabeller | None = None
        self.rng = generator(seed, self.name)
        with torch.random.fork_rng(devices=[]), torch_threads(1):
            torch.default_generator.manual_seed(draw_seed(self.rng))
            self.build()

    @abstractmethod
    def build(self) -> None:
        """Refuse what the algorithm can't do, then make `agent` and `learner`."""

    def _prepare(self) -> None:
        """Fetch what only a new run's training needs, so that opening a saved one doesn't."""

    @abstractmethod
    def train_epoch(self, sampler: Sampler, progress: float) -> EpochResult:
        """Collect and learn once. `progress` is the share of the run's steps already taken."""

    def footprint(self) -> Footprint:
        return Footprint(slots=1, batch_bytes=0, update_bytes=0)

    def state_dict(self) -> dict[str, Any]:
        """Everything but replay that changes in training, as tensors, arrays and plain values."""
        return {
            "agent": self.agent.state_dict(),
            "learner": self.learner and self.learner.state_dict(),
            "tasks": self.benchmark.train.state_dict(),
            "rng": self.rng.bit_generator.state,
            **({"relabeller": self._relabeller.state_dict()} if self._relabeller else {}),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.agent.load_state_dict(state["agent"])
        if self.learner:
            self.learner.load_state_dict(state["learner"])
        self.benchmark.train.load_state_dict(state["tasks"])
        self.rng.bit_generator.state = state["rng"]
        if self._relabeller:
            self._relabeller.load_state_dict(state["relabeller"])


def adaptation_statistics(before: Outcomes, after: Outcomes) -> dict[str, float]:
    return {
        "PreAdaptationReturn": before.average(whole_trial=False).average_return,
        "PostAdaptationReturn": after.average(whole_trial=False).average_return,
    }
