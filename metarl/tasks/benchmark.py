"""A benchmark: where tasks come from, what they look like and how they are scored."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from metarl.envs.gym_slots import simulator_of
from metarl.envs.spec import EnvSpec
from metarl.envs.task import Simulator
from metarl.errors import InputError
from metarl.tasks.env_samplers import held_apart
from metarl.tasks.protocol import SPLITS, EvaluationProtocol, require_new_split_name
from metarl.tasks.sampler import TaskSampler


@dataclass(frozen=True, kw_only=True)
class Benchmark:
    """Task samplers, with the spec that their tasks share and the protocol that scores them.

    `test` holds the held-out tasks, and `validation` others to choose settings on. `other_tests`
    are further held-out splits by name, such as one that lies outside the training range.
    `gradient_protocol`, if given, replaces `protocol` for agents that adapt by gradient steps.
    `recommended_aids` are those that `--aids all` gives, by the names of their flags. `aids` are
    those that `metarl.preset` chose for an algorithm whose config has no field for them.
    """

    name: str
    spec: EnvSpec
    train: TaskSampler
    test: TaskSampler | None = None
    protocol: EvaluationProtocol = field(default_factory=EvaluationProtocol)
    gradient_protocol: EvaluationProtocol | None = None
    validation: TaskSampler | None = None
    other_tests: Mapping[str, TaskSampler] | None = field(default=None, hash=False)
    recommended_aids: Mapping[str, Any] | None = field(default=None, hash=False)
    aids: Mapping[str, Any] | None = field(default=None, hash=False)
    # The arguments with which `make_benchmark` builds this again. `dataclasses.replace` drops
    # them, so a run on an altered benchmark is never mistaken for one on the built-in.
    _recipe: dict[str, Any] | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        aids = self.recommended_aids
        if aids is not None and not (
            isinstance(aids, Mapping) and all(isinstance(name, str) for name in aids)
        ):
            raise InputError(
                "recommended_aids must be a dict of aids' flags and their values, as in "
                f'{{"action_repeat": 2}}; got {aids!r:.80}'
            )
        if isinstance(self.test, Mapping):
            raise InputError("test is one task sampler; further splits go in other_tests, by name")
        for name, split in (self.other_tests or {}).items():
            require_new_split_name(name)
            if not isinstance(split, TaskSampler):
                raise InputError(f"the split {name} must be a TaskSampler, got {split!r:.80}")
            if self.test is None:
                raise InputError(f"the split {name} needs a test split beside it")
        for name, split in held_apart(self.splits).items():
            object.__setattr__(self, name, split)

    @property
    def splits(self) -> dict[str, TaskSampler]:
        """The task sampler of each split that the benchmark has."""
        usual = {name: split for name in SPLITS if (split := getattr(self, name)) is not None}
        return usual | dict(self.other_tests or {})

    def describe(self) -> dict[str, str]:
        """Facts about the tasks for a run's log and results, such as the engine."""
        if facts := self.train.describe():
            return facts
        # A sampler that deals another's tasks may not pass on what that one says of them.
        return self._simulator().describe()

    def read_like(self, trained_on: EnvSpec) -> "Benchmark":
        """This benchmark, with its images and actions read as a policy's own were."""
        spec = self.spec.with_reading(trained_on.record())
        return self if spec is self.spec else self.same_tasks(spec=spec)

    def same_tasks(self, **changes: Any) -> "Benchmark":
        """A changed copy that a run still records by name, unlike one by `dataclasses.replace`."""
        changed = replace(self, **changes)
        object.__setattr__(changed, "_recipe", self._recipe)
        return changed

    @property
    def plain(self) -> "Benchmark":
        """This benchmark without a run's features, action repeat and other aids."""
        if self.aids is None and self.spec.environment is self.spec:
            return self
        return self.same_tasks(spec=self.spec.environment, aids=None)

    @property
    def holds_out_tasks(self) -> bool:
        return len(self.splits) > 1

    @property
    def holds_out_families(self) -> bool:
        return any(set(each.families) - set(self.train.families) for each in self.splits.values())

    def all_aids(self) -> dict[str, Any]:
        """The `recommended_aids`, or else what the spec allows and the simulator suggests."""
        if self.recommended_aids is not None:
            return dict(self.recommended_aids)
        spec = self.spec.environment
        families = len(self.train.families)
        allowed = {
            "offsets": len(spec.positions) > 1,
            "frame_differences": spec.frame_size > 0,
            "critic_sees_goal": spec.goal_size > 0,
            "critic_sees_family": families > 1,
        }
        suggested = self._simulator().recommended_aids(
            families, held_out=self.holds_out_tasks, new_families=self.holds_out_families
        )
        return {name: True for name in allowed if allowed[name]} | suggested

    def _simulator(self) -> Simulator:
        return simulator_of(self.train.evaluation_tasks(1, seed=0)[0])

    def protocol_for(self, *, by_gradient: bool, split: str | None = None) -> EvaluationProtocol:
        """The protocol for a kind of agent, with no more goals than `split` has in a family.

        `split` defaults to the one that an evaluation scores: "test", or else "train".
        """
        protocol = (by_gradient and self.gradient_protocol) or self.protocol
        source = self.splits.get(split or "test", self.train)
        return replace(protocol, goals=max(source.goal_counts(protocol.goals).values()))
