"""Prioritised level replay (Jiang et al. 2021, arXiv 2010.03934)."""

from collections.abc import Sequence

import numpy as np

from metarl.envs.task import Task
from metarl.tasks.curriculum import PoolCurriculum
from metarl.tasks.curriculum_settings import LevelReplaySettings
from metarl.tasks.sampler import TaskResult, TaskSampler


class LevelReplaySampler(PoolCurriculum):
    """A curriculum that replays the tasks with the highest scores, and those long unplayed."""

    saved = ("scores", "returns", "drawn_at", "draws")

    def __init__(
        self,
        source: TaskSampler,
        *,
        pool: int = LevelReplaySettings.pool,
        score: str = LevelReplaySettings.score,
        temperature: float = LevelReplaySettings.temperature,
        staleness: float = LevelReplaySettings.staleness,
        seed: int = 0,
    ) -> None:
        self.settings = LevelReplaySettings(
            pool=pool, score=score, temperature=temperature, staleness=staleness
        )
        super().__init__(source, pool=pool, seed=seed)
        self.reads_signals = self.settings.score != "return-change"
        self.scores = np.full(len(self.tasks), np.nan)  # NaN until a task has been played
        self.returns = np.full(len(self.tasks), np.nan)
        self.drawn_at = np.zeros(len(self.tasks))
        self.draws = 0

    def chances(self) -> np.ndarray:
        """Replay is as likely as the share of tasks that have been seen, and follows equation 1."""
        seen = np.isfinite(self.scores)
        chances = np.ones(len(seen))
        if seen.any():
            scores = self.scores[seen]
            ranks = len(scores) - np.sort(scores).searchsorted(scores)  # a tie takes its last rank
            by_score = (ranks.min() / ranks) ** (1 / self.settings.temperature)
            ages = self.draws - self.drawn_at[seen]
            by_age = ages if ages.any() else np.ones(len(ages))
            stale = self.settings.staleness
            replay = (1 - stale) * by_score / by_score.sum() + stale * by_age / by_age.sum()
            chances[seen] = seen.sum() * replay
        return chances

    def sample(self, n_tasks: int, with_replacement: bool = False) -> list[Task]:
        tasks = super().sample(n_tasks)
        for task in tasks:
            self.draws += 1
            self.drawn_at[self.places[task.family, str(task.id)]] = self.draws
        return tasks

    def update(self, results: Sequence[TaskResult]) -> None:
        usual = np.mean([result.average_return for result in results] or 0)
        for place, result in self.placed(results):
            expected = usual if np.isnan(self.returns[place]) else self.returns[place]
            self.scores[place] = self._score(result, abs(result.average_return - expected))
            self.returns[place] = result.average_return

    def log_columns(self) -> dict[str, float]:
        scores = self.scores[np.isfinite(self.scores)]
        own = {"Seen": len(scores)} | ({"MeanScore": scores.mean()} if len(scores) else {})
        return super().log_columns() | own

    def _score(self, result: TaskResult, return_change: float) -> float:
        name = self.settings.score.replace("-", "_")
        if name == "auto":
            signals = result.signals
            return signals.get("value_error", signals.get("td_error", return_change))
        return return_change if name == "return_change" else result.signals[name]
