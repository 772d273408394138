"""The result of an evaluation, and its summary with confidence intervals."""

import dataclasses
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from metarl.evaluation.intervals import of_average, of_gain, student, wilson
from metarl.sampling.outcomes import Outcomes, Score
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


@dataclass(frozen=True)
class Evaluation:
    """The outcome of every episode of an evaluation."""

    protocol: EvaluationProtocol
    outcomes: Outcomes  # each trial's adaptation episodes, then its scored ones
    before: Outcomes | None  # played like a scored episode, but with nothing in memory
    circumstances: Circumstances

    @property
    def scored(self) -> Outcomes:
        return self.outcomes.episodes(self.protocol.unscored_episodes)

    def to_dict(self) -> dict[str, Any]:
        """The result as `metarl evaluate --json` prints it."""
        protocol = self.protocol
        adapting = protocol.unscored_episodes + (protocol.episodes if protocol.whole_trial else 0)
        return {
            **_summary(self.scored, protocol.whole_trial),
            "before_adaptation": self.before and _summary(self.before, whole_trial=False),
            "gain": self.before and _gain(self.before, self.scored),
            "adaptation_curve": [
                _figures(self.outcomes.episodes(index, index + 1).average(whole_trial=False))
                for index in range(adapting)
            ],
            "protocol": dataclasses.asdict(protocol),
        }


def _figures(score: Score) -> dict[str, Any]:
    return {"success_rate": score.success_rate, "average_return": score.average_return}


def _gain(before: Outcomes, after: Outcomes) -> dict[str, Any]:
    """The gain from adapting, paired by goal so that the goals' difficulty cancels out."""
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


def _summary(outcomes: Outcomes, whole_trial: bool) -> dict[str, Any]:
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
