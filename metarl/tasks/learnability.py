"""Sampling for learnability (Rutherford et al. 2024, arXiv 2408.15099)."""

from collections.abc import Sequence

import numpy as np

from metarl.errors import notices
from metarl.tasks.curriculum import PoolCurriculum
from metarl.tasks.curriculum_settings import LearnabilitySettings
from metarl.tasks.sampler import TaskResult, TaskSampler

_KEPT = 0.7  # of a task's counts each time it is played, since the policy has changed


class LearnabilitySampler(PoolCurriculum):
    """A curriculum that favours tasks by p(1 - p), where p is their recent rate of success.

    The paper measures p in rollouts that nothing learns from. Here it comes from training's own.
    """

    saved = ("successes", "episodes")

    def __init__(
        self,
        source: TaskSampler,
        *,
        pool: int = LearnabilitySettings.pool,
        top: int = LearnabilitySettings.top,
        even_share: float = LearnabilitySettings.even_share,
        seed: int = 0,
    ) -> None:
        self.settings = LearnabilitySettings(pool=pool, top=top, even_share=even_share)
        super().__init__(source, pool=pool, seed=seed)
        self.successes = np.zeros(len(self.tasks))
        self.episodes = np.zeros(len(self.tasks))

    def learnability(self) -> np.ndarray:
        """Each task's p(1 - p), after one imagined episode at the mean rate of all played tasks.

        One real episode would give a p of 0 or 1. This way, a rare success or failure stands out.
        """
        played = self.episodes > 0
        usual = np.mean(self.successes[played] / self.episodes[played]) if played.any() else 0
        rates = (self.successes + usual) / (self.episodes + 1)
        return rates * (1 - rates)

    def chances(self) -> np.ndarray:
        scores = self.learnability()
        scores[scores < np.sort(scores)[-self.settings.top :][0]] = 0
        if not scores.any():
            return np.ones(len(scores))
        even = self.settings.even_share
        return even / len(scores) + (1 - even) * scores / scores.sum()

    def update(self, results: Sequence[TaskResult]) -> None:
        if not self.episodes.any() and all(result.success_rate is None for result in results):
            notices.warning(
                'learnability draws evenly until the environment reports info["success"]'
            )
        for place, result in self.placed(results):
            solved = (result.success_rate or 0) * result.episodes
            self.successes[place] = _KEPT * self.successes[place] + solved
            self.episodes[place] = _KEPT * self.episodes[place] + result.episodes

    def log_columns(self) -> dict[str, float]:
        drawn = np.average(self.learnability(), weights=self.chances())
        return super().log_columns() | {"Learnability": float(drawn)}
