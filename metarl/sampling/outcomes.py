"""How episodes went, and the figures made of that."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from metarl.sampling.batch import EpisodeBatch
from metarl.system import distributed
from metarl.tasks.sampler import TaskResult

ByTask = Mapping[tuple[str, str], Mapping[str, float]]  # by family and id


@dataclass(frozen=True)
class Score:
    success_rate: float | None  # None where the environment has no notion of success
    average_return: float
    std_return: float
    episodes: int

    def columns(self, prefix: str) -> dict[str, float]:
        values = {
            "SuccessRate": self.success_rate,
            "AverageReturn": self.average_return,
            "StdReturn": self.std_return,
            "NumEpisodes": self.episodes,
        }
        return {prefix + name: value for name, value in values.items() if value is not None}


@dataclass(frozen=True)
class Outcomes:
    """The returns and successes of trials of equally many episodes, as [trial, episode]."""

    families: np.ndarray  # [trial]
    task_ids: np.ndarray  # [trial]
    returns: np.ndarray
    successes: np.ndarray  # 1 if any step succeeded; NaN if no step said

    @classmethod
    def of(cls, batch: EpisodeBatch, width: int = 1) -> "Outcomes":
        """The outcomes of a batch of whole episodes, played in `width` slots a trial."""
        starts = batch.episode_starts[batch.valid].nonzero()[0]
        families = batch.families[::width]
        returns = np.add.reduceat(batch.raw_rewards[batch.valid], starts)
        flags = batch.env_infos["success"][batch.valid].astype(float)
        successes = np.fmax.reduceat(flags, starts)
        shape = len(families), -1
        return cls(
            families, batch.task_ids[::width], returns.reshape(shape), successes.reshape(shape)
        )

    @classmethod
    def in_sequence(cls, parts: Sequence["Outcomes"]) -> "Outcomes":
        """Join the episodes that the same trials played one after another."""
        returns, successes = [p.returns for p in parts], [p.successes for p in parts]
        last = parts[-1]  # a trial is named after the task that it is scored on
        return cls(last.families, last.task_ids, np.hstack(returns), np.hstack(successes))

    @classmethod
    def side_by_side(cls, parts: Sequence["Outcomes"]) -> "Outcomes":
        """Join the outcomes of different trials."""
        fields = zip(*(vars(p).values() for p in parts), strict=True)
        return cls(*map(np.concatenate, fields))

    @classmethod
    def of_all_ranks(cls, own: "Outcomes | None") -> Any:
        """Join every rank's outcomes, or give None if no rank has any."""
        parts = [each for each in distributed.all_gather(own) if each]
        return cls.side_by_side(parts) if parts else None

    def episodes(self, start: int, stop: int | None = None) -> "Outcomes":
        returns, successes = self.returns[:, start:stop], self.successes[:, start:stop]
        return Outcomes(self.families, self.task_ids, returns, successes)

    def by_task(
        self, parameters: ByTask | None = None, signals: ByTask | None = None, at_once: int = 1
    ) -> list[TaskResult]:
        """Each task's result. A trial plays `at_once` episodes between two adaptations."""
        trials = defaultdict(list)
        for trial, (family, task_id) in enumerate(zip(self.families, self.task_ids, strict=True)):
            trials[str(family), str(task_id)].append(trial)
        defined = set(self.families[~np.isnan(self.successes).all(axis=1)])
        gains = self.returns[:, -at_once:].mean(axis=1) - self.returns[:, :at_once].mean(axis=1)
        adapts = self.returns.shape[1] > at_once
        results = []
        for key, own in trials.items():
            returns = self.returns[own]
            successes = self.successes[own] > 0 if key[0] in defined else None
            result = TaskResult(
                *key,
                success_rate=None if successes is None else float(successes.mean()),
                average_return=float(returns.mean()),
                episodes=returns.size,
                parameters=(parameters or {}).get(key),
                returns=returns,
                successes=successes,
                gain=float(gains[own].mean()) if adapts else None,
                signals=(signals or {}).get(key),
            )
            results.append(result)
        return results

    def by_family(self, whole_trial: bool) -> dict[str, Score]:
        """Each family's score. With `whole_trial`, a return is the sum over a trial's episodes."""
        scores = {}
        for family in np.unique(self.families).tolist():
            own = self.families == family
            returns, successes = self._returns(whole_trial)[own], self.successes[own]
            # Some environments mention success only when it happens.
            rate = None if np.isnan(successes).all() else float((successes > 0).mean())
            scores[family] = Score(
                rate, float(returns.mean()), float(returns.std()), successes.size
            )
        return scores

    def average(self, whole_trial: bool) -> Score:
        """The mean score, in which every family counts the same however many trials it had."""
        scores = self.by_family(whole_trial).values()
        rates = [score.success_rate for score in scores if score.success_rate is not None]
        return Score(
            success_rate=float(np.mean(rates)) if rates else None,
            average_return=float(np.mean([score.average_return for score in scores])),
            std_return=float(self._returns(whole_trial).std()),
            episodes=self.returns.size,
        )

    def columns(self, prefix: str, whole_trial: bool) -> dict[str, float]:
        columns: dict[str, float] = {}
        for name, score in {
            "Average": self.average(whole_trial),
            **self.by_family(whole_trial),
        }.items():
            columns |= score.columns(f"{prefix}{name}/")
        return columns

    def _returns(self, whole_trial: bool) -> np.ndarray:
        return self.returns.sum(axis=1) if whole_trial else self.returns
