"""ALP-GMM (Portelas et al. 2019, arXiv 1910.07224, algorithm 1)."""

from collections.abc import Mapping, Sequence

import numpy as np

from metarl.envs.task import Task
from metarl.errors import InputError
from metarl.tasks.curriculum import Curriculum
from metarl.tasks.curriculum_settings import ALPGMMSettings
from metarl.tasks.gaussian_mixture import Mixture, fitted
from metarl.tasks.sampler import TaskResult, TaskSampler

_COMPONENTS = range(2, 11)
_WINDOWS_REMEMBERED = 10  # the paper keeps every task, which would grow each snapshot


class ALPGMMSampler(Curriculum):
    """A curriculum that draws parameters where the return is changing fastest.

    A task's absolute learning progress (ALP) is how far its return is from that of the nearest
    earlier task. A mixture is fitted to the latest parameters and their ALP, and each of its
    components is drawn from in proportion to its mean ALP.
    """

    saved = ("points", "returns", "progress", "unfitted", "mixture")

    def __init__(
        self,
        source: TaskSampler,
        *,
        window: int = ALPGMMSettings.window,
        even_share: float = ALPGMMSettings.even_share,
        seed: int = 0,
    ) -> None:
        self.settings = ALPGMMSettings(window=window, even_share=even_share)
        super().__init__(source, seed=seed)
        if not source.parameter_ranges:
            raise InputError(
                "alp-gmm needs the ranges of the tasks' parameters, and this benchmark declares "
                "none; give gymnasium_benchmark train=metarl.Ranges(...), or try level-replay"
            )
        self.names = list(source.parameter_ranges)
        self.low, self.high = np.transpose(list(source.parameter_ranges.values()))
        self.points = np.zeros((0, len(self.names)))  # parameters, scaled to the unit cube
        self.returns = self.progress = np.zeros(0)
        self.unfitted = 0  # results since the last fit
        self.mixture: Sequence[np.ndarray] = ()  # over points and, on the last axis, their ALP

    def sample(self, n_tasks: int, with_replacement: bool = False) -> list[Task]:
        return [self._draw() for _ in range(n_tasks)]

    def update(self, results: Sequence[TaskResult]) -> None:
        points = self._scaled([result.parameters for result in results])
        returns = np.array([result.average_return for result in results])
        # Among earlier epochs alone: within one, returns differ by task and not by progress.
        if len(self.points):
            squares = np.square(self.points).sum(axis=1)
            nearest = [np.argmin(squares - 2 * (self.points @ point)) for point in points]
            self.progress = np.append(self.progress, np.abs(returns - self.returns[nearest]))
            self.unfitted += len(results)
        window = max(self.settings.window, len(results))
        self.points = np.vstack([self.points, points])[-_WINDOWS_REMEMBERED * window :]
        self.returns = np.append(self.returns, returns)[-len(self.points) :]
        self.progress = self.progress[-window:]
        if self.unfitted >= self.settings.window:
            self.mixture, self.unfitted = self._fit(), 0

    def replay_weights(self, tasks: Sequence[Task]) -> np.ndarray | None:
        """A task's weight follows the mean ALP of the components in which it lies."""
        if not self.mixture:
            return None
        weights, means, covariances = self.mixture
        places = Mixture(weights, means[:, :-1], covariances[:, :-1, :-1])
        progress = means[:, -1] @ places.memberships(self._scaled([t.parameters for t in tasks]))[0]
        even = self.settings.even_share
        return even * progress.mean() + (1 - even) * progress

    def log_columns(self) -> dict[str, float]:
        columns = {"Components": len(self.mixture[0]) if self.mixture else 0}
        return columns | ({"ALP": self.progress.mean()} if len(self.progress) else {})

    def _fit(self) -> Sequence[np.ndarray]:
        """The mixture with the best AIC, or none where nothing has changed."""
        if not self.progress.any():
            return ()
        points = self.points[-len(self.progress) :]
        points = np.column_stack([points, self.progress / self.progress.max()])
        mixtures = [fitted(points, count, self.rng) for count in _COMPONENTS]
        return tuple(min(mixtures, key=lambda mixture: mixture.aic(points)))

    def _draw(self) -> Task:
        if not self.mixture or self.rng.random() < self.settings.even_share:
            point = self.rng.random(len(self.names))
        else:
            _, means, covariances = self.mixture
            own = self.rng.choice(len(means), p=means[:, -1] / means[:, -1].sum())
            point = self.rng.multivariate_normal(means[own], covariances[own], method="cholesky")
        values = self.low + point[: len(self.names)] * (self.high - self.low)
        values = values.clip(self.low, self.high).tolist()
        return self.source.task_at(dict(zip(self.names, values, strict=True)))

    def _scaled(self, parameters: Sequence[Mapping[str, float]]) -> np.ndarray:
        try:
            values = np.array([[own[name] for name in self.names] for own in parameters])
        except KeyError as error:
            raise InputError(
                f"alp-gmm has a range for {error}, which isn't among a task's parameters; name "
                "them in its params, or in its parameter_names"
            ) from None
        return (values.reshape(-1, len(self.names)) - self.low) / (self.high - self.low)
