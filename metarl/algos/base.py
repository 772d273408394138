"""What the trainer asks of an algorithm, what all of them do alike, and what they refuse."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import torch
from gymnasium.spaces import Box

from metarl.aids.choosing import aids_of
from metarl.aids.config import PRIVILEGED
from metarl.algos.memory import Footprint, building_within_memory
from metarl.config.flat_keys import completed
from metarl.config.settings import Settings
from metarl.errors import InputError, notices
from metarl.learners.device import choose_device
from metarl.learners.optimiser import trainable
from metarl.learners.replay import Replay
from metarl.sampling.agent import Agent
from metarl.sampling.batch import EpisodeBatch
from metarl.sampling.outcomes import Outcomes
from metarl.sampling.sampler import Sampler
from metarl.seeding import draw_seed, generator
from metarl.state import has_state_dict, held_state, load_held_state
from metarl.system.resources import torch_threads
from metarl.tasks.benchmark import Benchmark

Config = TypeVar("Config", bound=Settings)

_MAX_BATCH_STEPS = 5_000_000  # a whole batch is held in memory


class EpochResult(NamedTuple):
    """What an epoch did, for the log."""

    steps: int
    outcomes: Outcomes | None  # None if no episode ended
    statistics: dict[str, float]  # logged under Learner/

    @classmethod
    def of(cls, batch: EpisodeBatch, statistics: dict[str, float]) -> "EpochResult":
        """The result of an epoch that played one batch of whole episodes."""
        return cls(batch.n_steps, Outcomes.of(batch), statistics)


class Algorithm(ABC, Generic[Config]):
    """Builds an agent, and trains it an epoch at a time.

    The run's aids need no code here: `benchmark.spec` has their features, and the sampler that
    `train_epoch` gets applies the rest. Snapshots keep every module, optimiser and generator that
    `build` makes an attribute, and the plain attributes that `saved` names.
    """

    name: ClassVar[str]
    """Its name in logs and reports: by default, its parent's or the class's own."""
    config_type: ClassVar[type[Any]] = Settings
    """The dataclass of its settings."""
    saved: ClassVar[tuple[str, ...]] = ()
    """The plain attributes, such as counters, that snapshots keep."""
    uses_aids: ClassVar[tuple[str, ...]] = ()
    """Which of critic_sees_goal, critic_sees_family and goal_weight it reads in `aids.settings`."""
    refuses_aids: ClassVar[Mapping[str, str]] = {}
    """Why it can't take an aid, by the aid's name or by its kind, such as "rewards"."""
    data_parallel: ClassVar[bool] = False
    """Whether `--learners` can share its epochs."""
    trains_shared_teams: ClassVar[bool] = False

    agent: Agent
    learner: Any = None  # what trains the agent, such as an optimiser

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
        given: Any = self.config_type() if config is None else config
        if not isinstance(given, self.config_type):
            raise InputError(
                f"{type(self).__name__} takes a {self.config_type.__name__}, "
                f"got {type(config).__name__}"
            )
        if benchmark.spec.member and not self.trains_shared_teams:
            raise InputError(f"{self.name} can't train a shared team; try ppo, or --team central")
        self.seed = seed
        self.device = choose_device(device)
        self.replays: dict[str, Replay] = {}  # which snapshots store apart from the state
        self.rng = generator(seed, self.name)
        with torch.random.fork_rng(devices=[]), torch_threads(1):
            torch.default_generator.manual_seed(draw_seed(self.rng))
            self.config: Config
            self.aids, self.config = aids_of(benchmark, completed(given))
            self.aids.require_usable(self.name, self.aid_refusals())
            if self.wants_signals:  # so that snapshots keep those of unfinished episodes
                self._feedback = self.aids.feedback
            self.benchmark = benchmark.same_tasks(spec=self.aids.spec, aids=self.aids.carried)
            with building_within_memory(self.config, self.device):
                self._build()
            self._torch_rng = torch.Generator().set_state(torch.get_rng_state())
        self._require_aided_agent()

    @abstractmethod
    def build(self) -> None:
        """Refuse what the algorithm can't do, then make `agent` and whatever trains it."""

    @abstractmethod
    def train_epoch(self, sampler: Sampler, progress: float) -> EpochResult:
        """Collect and learn once. `progress` is the share of the run's steps already taken."""

    def prepare(self) -> None:
        """Fetch what only training needs, so that opening a saved run doesn't."""

    def footprint(self) -> Footprint:
        """Estimate the memory that an epoch takes, so that a run which can't fit is refused."""
        return Footprint(slots=1, batch_bytes=0, update_bytes=0)

    @property
    def wants_signals(self) -> bool:
        """Whether the task sampler reads what `report_signals` is given."""
        return self.aids.feedback.wants_signals

    def report_signals(self, batch: EpisodeBatch, **signals: Any) -> None:
        """Give the task sampler [slot, time] values, whose means join each task's result."""
        if self.wants_signals:
            self.aids.feedback.add_signals(batch, signals)

    @property
    def episodes_between_adaptations(self) -> int:
        """How many of a trial's episodes are played with the same knowledge of its task."""
        return 1

    def run_epoch(self, sampler: Sampler, progress: float) -> EpochResult:
        """Call `train_epoch` as the trainer does: with the run's aids, and its own randomness."""
        on_gpu = self.device.type == "cuda"
        with torch.random.fork_rng(devices=[self.device] if on_gpu else []):
            torch.set_rng_state(self._torch_rng.get_state())
            if on_gpu:  # from the CPU's generator, so that a snapshot needs no more than that one
                with torch.cuda.device(self.device):
                    torch.cuda.manual_seed(int(torch.randint(2**62, ())))
            aided: Any = self.aids.around(sampler, progress)
            result = self.train_epoch(aided, progress)
            self._torch_rng.set_state(torch.get_rng_state())
        return result

    @classmethod
    def aid_refusals(cls) -> dict[str, str]:
        """The reason for each aid that the algorithm refuses, by the aid's name or kind."""
        unused = [name for name in PRIVILEGED if name not in cls.uses_aids]
        reason = "only a learner can apply it, and this one doesn't list it in its uses_aids"
        return dict.fromkeys(unused, reason) | dict(cls.refuses_aids)

    def state_dict(self) -> dict[str, Any]:
        """Everything but replay that changes in training, as tensors, arrays and plain values."""
        return {
            "agent": self.agent.state_dict(),
            "learner": self.learner.state_dict() if has_state_dict(self.learner) else None,
            "tasks": self.benchmark.train.state_dict(),
            "rng": self.rng.bit_generator.state,
            "aids": self.aids.state_dict(),
            "held": held_state(self, self._saved_apart()),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.agent.load_state_dict(state["agent"])
        if has_state_dict(self.learner):
            self.learner.load_state_dict(state["learner"])
        self.benchmark.train.load_state_dict(state["tasks"])
        self.rng.bit_generator.state = state["rng"]
        self.aids.load_state_dict(state["aids"])
        load_held_state(self, state["held"], self._saved_apart())

    def _saved_apart(self) -> list[str]:
        """The attributes that have places of their own in a snapshot, or nothing to save."""
        names = ["agent", "rng", "aids", "replays", "config", "_made_learner"]
        return [*names, "learner"] if has_state_dict(self.learner) else names

    def _build(self) -> None:
        self.build()

    def _require_aided_agent(self) -> None:
        """Refuse an agent that would play without the run's features or action repeat."""
        spec = self.benchmark.spec
        agents = [each for each in self.agent.modules() if isinstance(each, Agent)]
        sees = not spec.features or any(each.spec.features for each in agents)
        if not sees or spec.action_repeat not in (1, self.agent.action_repeat):
            raise InputError(
                f"{self.name} must build its agent on self.benchmark.spec, which has the run's aids"
            )


class ModularAlgorithm(Algorithm[Config]):
    """An algorithm that makes its agent and its learner apart, as all the built-in ones do.

    So a subclass may change the agent after `super().build()`, and still have all of it trained.
    """

    @abstractmethod
    def make_agent(self) -> Agent:
        """Refuse what the algorithm can't do, and return a new agent."""

    @abstractmethod
    def make_learner(self) -> Any:
        """Return what trains `self.agent`."""

    def build(self) -> None:
        self.agent = self.make_agent()
        self._start_learning()

    @property
    def has_own_learner(self) -> bool:
        """Whether the learner is still the one that `make_learner` gave."""
        return self.learner is getattr(self, "_made_learner", False)

    def _start_learning(self) -> None:
        self.learner = self._made_learner = self.make_learner()
        self._learned = set(trainable(self.agent).values())

    def _build(self) -> None:
        self.build()
        if self.has_own_learner and self._learned != set(trainable(self.agent).values()):
            self._start_learning()


def adaptation_statistics(before: Outcomes, after: Outcomes) -> dict[str, float]:
    return {
        "PreAdaptationReturn": before.average(whole_trial=False).average_return,
        "PostAdaptationReturn": after.average(whole_trial=False).average_return,
    }


def require_batch_fits(**factors: int) -> None:
    """Refuse too large a batch. `factors` multiply to its steps, and have users' names for them."""
    if math.prod(factors.values()) > _MAX_BATCH_STEPS:
        product = " x ".join(f"{name} {count:,}" for name, count in factors.items())
        raise InputError(f"{product} exceeds the limit of {_MAX_BATCH_STEPS:,} steps a batch")


def require_bounded_actions(algorithm: str, benchmark: Benchmark, instead: str) -> None:
    spec = benchmark.spec
    if not spec.action_layout.bounded:
        space = spec.action_space
        note = (
            ", which stands for no limit" if isinstance(space, Box) and space.is_bounded() else ""
        )
        raise InputError(
            f"{algorithm} needs continuous actions with finite bounds, but {benchmark.name} has "
            f"{spec.action_space}{note}; try {instead}"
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
    if benchmark.spec.environment.image:
        raise InputError(f"{what} can't read images, which {benchmark.name} observes")
    if benchmark.spec.pictures:
        notices.warning("%s takes %s's pixels for plain numbers", what, benchmark.name)
