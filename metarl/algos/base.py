"""What the trainer asks of an algorithm, what all of them do alike, and what they refuse."""

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

import torch
from torch import Tensor

from metarl.algos.memory import Footprint, building_within_memory
from metarl.algos.overlap import Overlap
from metarl.config.flat_keys import completed
from metarl.config.settings import Settings
from metarl.errors import InputError, notices
from metarl.learners.device import DeviceCopy, choose_device
from metarl.learners.optimiser import trainable
from metarl.learners.relabeller import Relabeller
from metarl.learners.replay import Replay
from metarl.sampling.agent import Agent
from metarl.sampling.batch import EpisodeBatch
from metarl.sampling.outcomes import Outcomes
from metarl.sampling.sampler import Sampler
from metarl.seeding import draw_seed, generator
from metarl.system.resources import torch_threads
from metarl.tasks.benchmark import Benchmark

Config = TypeVar("Config", bound=Settings)

_MAX_BATCH_STEPS = 5_000_000  # a whole batch is held in memory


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
    name: ClassVar[str]  # in logs and reports; by default, its parent's or the class's own
    config_type: ClassVar[type[Any]] = Settings  # a dataclass
    agent: Agent
    learner: _Saveable | None = None  # such as an optimiser; snapshots keep its state
    _trains_shared_teams: ClassVar[bool] = False

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if not hasattr(cls, "name") and not cls.__module__.startswith("metarl."):
            cls.name = cls.__name__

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
        if benchmark.spec.member and not self._trains_shared_teams:
            raise InputError(f"{self.name} can't train a shared team; try ppo, or --team central")
        self.config, self.device = completed(self.config), choose_device(device)
        self._mirror = DeviceCopy(self.device)
        self._built_in_learner: Any = None
        self._learners_weights: set[Tensor] = set()
        self.replays: dict[str, Replay] = {}  # which snapshots store apart from the state
        self._relabeller: Relabeller | None = None
        self._overlap: Overlap[Any] | None = None
        self.rng = generator(seed, self.name)
        with (
            torch.random.fork_rng(devices=[]),
            torch_threads(1),
            building_within_memory(self.config, self.device),
        ):
            torch.default_generator.manual_seed(draw_seed(self.rng))
            self.build()
            # A subclass may have changed the agent after its parent made the learner.
            if self._has_built_in_learner and self._learners_weights != self._weights():
                self._start_learning()

    @abstractmethod
    def build(self) -> None:
        """Refuse what the algorithm can't do, then make `agent` and `learner`."""

    def _make_learner(self) -> Any:
        raise NotImplementedError

    def _start_learning(self) -> None:
        """The last step of a built-in's `build`."""
        self._mirror = DeviceCopy(self.device)
        self.learner = self._built_in_learner = self._make_learner()
        self._learners_weights = self._weights()

    @property
    def _has_built_in_learner(self) -> bool:
        return self.learner is not None and self.learner is self._built_in_learner

    def _follow_agent(self) -> None:
        """After the agent's weights were replaced, for a learner that keeps a copy of them."""

    def _weights(self) -> set[Tensor]:
        return set(trainable(self.agent).values())

    def _prepare(self) -> None:
        """Fetch what only a new run's training needs, so that opening a saved one doesn't."""

    @abstractmethod
    def train_epoch(self, sampler: Sampler, progress: float) -> EpochResult:
        """Collect and learn once. `progress` is the share of the run's steps already taken."""

    def _most_learners(self) -> int:
        """How many ranks can share an epoch. Raises if a setting rules out more than one."""
        return 0

    def _collecting_state(self) -> dict[str, Any]:
        return {"tasks": self.benchmark.train.state_dict(), "rng": self.rng.bit_generator.state}

    def _load_collecting_state(self, state: dict[str, Any]) -> None:
        self.benchmark.train.load_state_dict(state["tasks"])
        self.rng.bit_generator.state = state["rng"]

    def footprint(self) -> Footprint:
        return Footprint(slots=1, batch_bytes=0, update_bytes=0)

    def state_dict(self) -> dict[str, Any]:
        """Everything but replay that changes in training, as tensors, arrays and plain values."""
        return {
            "agent": self.agent.state_dict(),
            "learner": self.learner and self.learner.state_dict(),
            **self._collecting_state(),
            **({"overlap": self._overlap.origin} if self._overlap else {}),
            **({"relabeller": self._relabeller.state_dict()} if self._relabeller else {}),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.agent.load_state_dict(state["agent"])
        if self.learner:
            self.learner.load_state_dict(state["learner"])
        self._load_collecting_state(state)
        if self._overlap:
            self._overlap.resume_from(state["overlap"])
        if self._relabeller:
            self._relabeller.load_state_dict(state["relabeller"])


def adaptation_statistics(before: Outcomes, after: Outcomes) -> dict[str, float]:
    return {
        "PreAdaptationReturn": before.average(whole_trial=False).average_return,
        "PostAdaptationReturn": after.average(whole_trial=False).average_return,
    }


def require_batch_fits(**factors: int) -> None:
    """`factors` multiply to the steps in a batch, and are named as the user knows them."""
    if math.prod(factors.values()) > _MAX_BATCH_STEPS:
        product = " x ".join(f"{name} {count:,}" for name, count in factors.items())
        raise InputError(f"{product} exceeds the limit of {_MAX_BATCH_STEPS:,} steps a batch")


def require_learners_fit(algorithm: Algorithm[Any], learners: int) -> None:
    if learners == 1:
        return
    if not (most := algorithm._most_learners()):
        raise InputError(
            f"{algorithm.name} trains on one learner; --learners takes ppo, rl2, scout and sac"
        )
    if learners > most:
        raise InputError(
            f"{learners} learners need an environment each, and these settings play {most} at "
            "once; raise --trials or --slots-per-family"
        )


def require_bounded_actions(algorithm: str, benchmark: Benchmark, instead: str) -> None:
    spec = benchmark.spec
    if not spec.action_layout.bounded:
        raise InputError(
            f"{algorithm} needs continuous actions with finite bounds, but {benchmark.name} has "
            f"{spec.action_space}; try {instead}"
        )


def require_scored_by_episode(algorithm: str, benchmark: Benchmark) -> None:
    if benchmark.protocol.whole_trial:
        raise InputError(
            f"{benchmark.name} scores what an agent learns from one episode to the next, which "
            f"{algorithm} can't do; try rl2"
        )


def require_discrete_actions(algorithm: str, benchmark: Benchmark, instead: str) -> None:
    if not benchmark.spec.discrete:
        raise InputError(
            f"{algorithm} needs discrete actions, as one Discrete, but {benchmark.name} has "
            f"{benchmark.spec.action_space}; try {instead}"
        )


def require_vectors(what: str, benchmark: Benchmark) -> None:
    if benchmark.spec.image:
        raise InputError(f"{what} can't read images, which {benchmark.name} observes")
    if benchmark.spec.pictures:
        notices.warning("%s takes %s's pixels for plain numbers", what, benchmark.name)
