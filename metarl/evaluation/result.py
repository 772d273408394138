"""The result of an evaluation, and its summary with confidence intervals."""

import dataclasses
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from metarl.evaluation.intervals import of_average, of_gain, student, wilson
from metarl.sampling.outcomes import ByTask, Outcomes, Score
from metarl.tasks.benchmark import Benchmark
from metarl.tasks.protocol import EvaluationProtocol


class Circumstances(NamedTuple):
    """What was evaluated, so that a result can be checked against the run that saves it."""

    benchmark: Benchmark
    split: str
    seed: int
    weights: int  # the agent's `weights_checksum`


def weights_checksum(state: Mapping[str, Any]) -> int:
    tensors = (each for each in state.values() if isinstance(each, Tensor))
    return zlib.crc32(b"".join(x.cpu().double().numpy().tobytes() for x in tensors))


class NewGoals(NamedTuple):
    """First episodes on goals that the agent didn't adapt on, unadapted and adapted."""

    before: Outcomes
    after: Outcomes

    def paired(self, places: np.ndarray) -> "NewGoals":
        """Match the episodes in `after` with their [round, trial] places in `before`.

        A trial with a place of -1 is dropped.
        """
        kept = np.flatnonzero((places >= 0).all(axis=0))
        before = Outcomes.in_sequence([_trials(self.before, own[kept]) for own in places])
        return NewGoals(before, _trials(self.after, kept))


@dataclass(frozen=True)
class Evaluation:
    """The outcome of every episode of an evaluation."""

    protocol: EvaluationProtocol
    outcomes: Outcomes  # each trial's adaptation episodes, then its scored ones
    before: Outcomes | None  # played like a scored episode, but with nothing in memory
    circumstances: Circumstances
    replay: Outcomes | None = None  # of the unadapted agent's best episode
    new_goal: NewGoals | None = None
    by_gradient: bool = False
    gradient_steps: Sequence[int] = ()  # taken before each of the curve's episodes
    after_step: Outcomes | None = None  # a sampled episode after the last gradient step
    cut_by_guessed_horizon: int = 0  # scored episodes
    parameters: ByTask = dataclasses.field(default_factory=dict)

    @property
    def scored(self) -> Outcomes:
        return self.outcomes.episodes(self.protocol.unscored_episodes)

    def to_dict(self) -> dict[str, Any]:
        """The result as `metarl evaluate --json` prints it."""
        return {
            **_summary(self.scored, self.protocol.whole_trial),
            "before_adaptation": self.before and _summary(self.before),
            "gain": self.before and _gain(self.before, self.scored),
            "replay_control": self._replay_control(),
            "new_goal": self._new_goal(),
            "adaptation_curve": self._curve(),
            "cut_by_guessed_horizon": self.cut_by_guessed_horizon,
            "protocol": dataclasses.asdict(self.protocol),
        }

    def _replay_control(self) -> dict[str, Any] | None:
        if not (self.before and self.replay):
            return None
        return _summary(self.replay) | {
            "gain": _gain(self.before, self.replay),
            "agent_lead": _gain(self.replay, self.scored),
        }

    def _new_goal(self) -> dict[str, Any] | None:
        if self.new_goal is None:
            return None
        before, after = self.new_goal
        return _summary(after) | {
            "goals_a_trial": after.returns.shape[1],
            "before_adaptation": _summary(before),
            "gain": _gain(before, after),
        }

    def _curve(self) -> list[dict[str, Any]]:
        """The figures of each episode with sampled actions, in the order played."""
        protocol = self.protocol
        count = protocol.unscored_episodes + (protocol.episodes if protocol.whole_trial else 0)
        episodes = [self.outcomes.episodes(index, index + 1) for index in range(count)]
        episodes += [self.after_step] if self.after_step else []
        curve = [_figures(each.average(whole_trial=False)) for each in episodes]
        if self.by_gradient and protocol.adapts_before_scoring:
            for figures, steps in zip(curve, self.gradient_steps, strict=False):
                figures["gradient_steps"] = steps
        return curve


def _trials(outcomes: Outcomes, places: np.ndarray) -> Outcomes:
    return Outcomes(*(each[places] for each in vars(outcomes).values()))


def _figures(score: Score) -> dict[str, Any]:
    return {"success_rate": score.success_rate, "average_return": score.average_return}


def _gain(before: Outcomes, after: Outcomes) -> dict[str, Any]:
    """A difference of scores, paired by goal so that the goals' difficulty cancels out."""
    scores = after.by_family(whole_trial=False)
    rates = (after.successes > 0).mean(axis=1) - (before.successes > 0).mean(axis=1)
    returns = after.returns.mean(axis=1) - before.returns.mean(axis=1)
    by_rate = [rates[after.families == f] for f in scores if scores[f].success_rate is not None]
    by_return = [returns[after.families == family] for family in scores]
    return {
        "success_rate": float(np.mean([each.mean() for each in by_rate])) if by_rate else None,
        "average_return": float(np.mean([each.mean() for each in by_return])),
        "success_interval": of_gain(by_rate, in_success=True),
        "return_interval": of_gain(by_return, in_success=False),
    }


def _summary(outcomes: Outcomes, whole_trial: bool = False) -> dict[str, Any]:
    scores = outcomes.by_family(whole_trial)
    rates = (outcomes.successes > 0).mean(axis=1)
    returns = (np.sum if whole_trial else np.mean)(outcomes.returns, axis=1)

    def intervals(*families: str) -> dict[str, Any]:
        goals = {family: outcomes.families == family for family in families}
        defined = [family for family in families if scores[family].success_rate is not None]
        return {
            "success_interval": of_average([rates[goals[family]] for family in defined], wilson),
            "return_interval": of_average([returns[own] for own in goals.values()], student),
        }

    return {
        **_figures(outcomes.average(whole_trial)),
        **intervals(*scores),
        "per_task": {
            family: {**_figures(score), **intervals(family), "episodes": score.episodes}
            for family, score in scores.items()
        },
    }
