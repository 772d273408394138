"""A table's row of results, and the cells that several tables share."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from benchmarks.results.runs import CPU_SECONDS, Result, Run
from metarl.aids.config import aids_in_use

# The word for each aid, as docs/results.md explains them, in the order in which they are shown.
AID_WORDS = {
    "action_repeat": "repeat",
    "episode_length": "short",
    "random_start_steps": "starts",
    "disguise": "disguise",
    "coarse_physics": "coarse",
    "success_bonus": "success",
    "object_bonus": "object",
    "offsets": "features",
    "frame_differences": "features",
    "orientations": "features",
    "reward_slope": "features",
    "critic_sees_goal": "critic",
    "critic_sees_family": "critic",
    "aux_loss": "goal",
    "goal_weight": "goal",
    "task_sampler": "curriculum",
}
_DRAWS = 10_000


class Row(NamedTuple):
    """A finished run, with its results by seed."""

    run: Run
    results: list[Result]
    baseline: Result | None  # its first seed

    @property
    def command(self) -> str:
        return f"`{self.run.train}`"

    @property
    def aids(self) -> str:
        return aids(self.results)

    def evaluations(self, name: str | None = None) -> list[dict[str, Any]]:
        """Each seed's evaluation of that name, by default the first that the run lists."""
        return [each.evaluation(name or next(iter(self.run.scores))) for each in self.results]

    def successes(self, name: str | None = None) -> list[float]:
        return [each["success_rate"] for each in self.evaluations(name)]

    def returns(self, name: str | None = None) -> list[float]:
        return [each["average_return"] for each in self.evaluations(name)]


def aid_words(record: Mapping[str, Any]) -> str:
    """The aids in a config's record as short words. One that has none keeps its name."""
    used = aids_in_use(record)
    words = dict.fromkeys(word for name, word in AID_WORDS.items() if name in used)
    others = [name for name in used if name not in AID_WORDS]
    return ", ".join([*words, *others]) or "none"


def aids(results: Sequence[Result]) -> str:
    return " / ".join(dict.fromkeys(aid_words(each.config()["aids"]) for each in results))


def cpu_minutes(results: Sequence[Result], digits: int = 0) -> str:
    """The slowest seed's minutes. Where only the clock's are known, they are an upper bound."""
    if all((each.folder / CPU_SECONDS).exists() for each in results):
        return f"{max(each.cpu_seconds() for each in results) / 60:.{digits}f}"
    return f"≤ {max(each.clock_seconds() for each in results) / 60:.{digits}f}"


def mean_and_each(
    values: Sequence[float], *, scale: int = 1, digits: int = 1, interval: Sequence[str] = ()
) -> str:
    """The mean in bold, its interval if there is one, and each seed's value."""
    cell = f"**{scale * statistics.mean(values):.{digits}f}**"
    if interval:
        cell += f" [{', '.join(interval)}]"
    if len(values) > 1:
        cell += f" ({', '.join(f'{scale * value:.{digits}f}' for value in values)})"
    return cell


def percentages(rates: Sequence[float], interval: Sequence[float] = ()) -> str:
    return mean_and_each(rates, scale=100, interval=[f"{100 * end:.0f}" for end in interval])


def points(gain: Mapping[str, Any]) -> str:
    """An evaluation's paired difference in success, with its interval over goals."""
    low, high = (100 * limit for limit in gain["success_interval"])
    return f"{100 * gain['success_rate']:+z.1f} [{low:+z.0f}, {high:+z.0f}]"


def success_interval(evaluations: Sequence[dict[str, Any]]) -> tuple[float, float]:
    """A 95% interval of the mean success, by drawing the seeds again, then each family's rate."""
    rng, goals = np.random.default_rng(0), evaluations[0]["protocol"]["goals"]
    rates = np.array([family_rates(each) for each in evaluations])
    seeds = rng.integers(len(rates), size=(_DRAWS, len(rates)))
    # Jeffreys' prior, shared among the families, keeps a width where every goal succeeded.
    prior = 0.5 / rates.size
    solved = goals * rates[seeds]
    means = rng.beta(solved + prior, goals - solved + prior).mean(axis=(1, 2))
    low, high = np.quantile(means, [0.025, 0.975])
    return min(low, rates.mean()), max(high, rates.mean())


def family_rates(evaluation: dict[str, Any]) -> list[float]:
    return [family["success_rate"] for family in evaluation["per_task"].values()]
