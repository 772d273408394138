"""A benchmark: where tasks come from, what they look like and how they are scored."""

from dataclasses import dataclass, field, replace
from typing import Any

from metarl.envs.gym_slots import simulator_of
from metarl.envs.spec import EnvSpec
from metarl.tasks.protocol import SPLITS, EvaluationProtocol
from metarl.tasks.sampler import TaskSampler


@dataclass(frozen=True, kw_only=True)
class Benchmark:
    """`test` holds the held-out tasks, and `validation` others to choose settings on.

    `gradient_protocol`, if given, replaces `protocol` for agents that adapt by gradient steps.
    """

    name: str
    spec: EnvSpec
    train: TaskSampler
    test: TaskSampler | None = None
    protocol: EvaluationProtocol = field(default_factory=EvaluationProtocol)
    gradient_protocol: EvaluationProtocol | None = None
    validation: TaskSampler | None = None
    # The arguments with which `make_benchmark` builds this again. `dataclasses.replace` drops
    # them, so a run on an altered benchmark is never mistaken for one on the built-in.
    _recipe: dict[str, Any] | None = field(default=None, init=False, repr=False)

    @property
    def splits(self) -> dict[str, TaskSampler]:
        """Those that it has."""
        return {name: split for name in SPLITS if (split := getattr(self, name)) is not None}

    def describe(self) -> dict[str, str]:
        """A sampler that deals another's tasks needn't pass on what that one says of them."""
        if facts := self.train.describe():
            return facts
        return simulator_of(self.train.evaluation_tasks(1, seed=0)[0]).describe()

    def _read_as(self, version: int) -> "Benchmark":
        """For weights that were trained when spaces were read in that way."""
        if (spec := self.spec.read_as(version)) is self.spec:
            return self
        converted = replace(self, spec=spec)
        object.__setattr__(converted, "_recipe", self._recipe)
        return converted

    def protocol_for(self, *, by_gradient: bool) -> EvaluationProtocol:
        return (by_gradient and self.gradient_protocol) or self.protocol
