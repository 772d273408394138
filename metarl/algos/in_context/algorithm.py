"""Algorithm Distillation (Laskin et al. 2022), and DPT (Lee et al. 2023)."""

import statistics
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from metarl.algos.base import EpochResult, require_batch_fits
from metarl.algos.in_context.agent import InContextAgent
from metarl.algos.in_context.config import ADConfig, DPTConfig
from metarl.algos.in_context.learner import ActionLearner
from metarl.algos.memory import Footprint, batch_bytes, update_bytes
from metarl.algos.offline import OfflineAlgorithm
from metarl.errors import notices
from metarl.offline.dataset import Dataset, Steps
from metarl.sampling.sampler import Sampler

_WINDOW_WITHOUT_CONTEXT = 32
_BATCHES_FOR_STATISTICS = 8


class AD(OfflineAlgorithm[Any]):
    """Predicts each action of a learning history from the steps before it."""

    name = "ad"
    config_type: ClassVar[type] = ADConfig
    ordered: ClassVar[bool] = True
    agent: InContextAgent
    learner: ActionLearner

    def make_agent(self) -> InContextAgent:
        require_batch_fits(batch_size=self.config.batch_size, context_length=self._window)
        return InContextAgent(self.benchmark.spec, self.config, ordered=self.ordered)

    def make_learner(self) -> ActionLearner:
        return ActionLearner(self.agent.policy, self.config, self.device)

    def train_epoch(self, sampler: Sampler, progress: float) -> EpochResult:
        """Draw windows from the data set, and update on the action at each of their steps."""
        self.prepare()
        config, normaliser = self.config, self.agent.normaliser
        length = min(self._window, self.dataset.longest_trial)
        if not self.learner.updates and length < config.context_length:
            notices.warning(
                "warning: no trial in %s has more than %d steps, so no longer context is trained",
                config.dataset,
                length,
            )
        if normaliser is not None and not normaliser.count:
            for _ in range(_BATCHES_FOR_STATISTICS):
                windows = self.draw_windows(config.batch_size, length)
                parts = self.agent.token_parts(windows)
                self.agent.update_normaliser(*(part[windows.valid[:, 1:]] for part in parts))
        steps, losses = 0, []
        with self.learner.updating(progress):
            for _ in range(config.updates):
                tokens, actions, valid = self.examples(self.draw_windows(config.batch_size, length))
                losses.append(self.learner.update(tokens, actions, valid))
                steps += int(valid.sum())
        return EpochResult(steps, None, {"ActionLoss": statistics.fmean(losses)})

    def examples(self, windows: Steps) -> tuple[Tensor, Tensor, Tensor]:
        """The [window, time] tokens, the actions to predict, and which of those count."""
        actions, valid = (torch.from_numpy(x[:, 1:]) for x in (windows.labels, windows.valid))
        return self.agent.inputs(*self.agent.token_parts(windows)), actions, valid

    def footprint(self) -> Footprint:
        rows = self.config.batch_size * self._window
        batch = batch_bytes(self.agent.spec, rows, self.agent.input_size)
        return Footprint(1, batch, update_bytes(self.agent.policy, rows))

    @property
    def _window(self) -> int:
        return self.config.context_length or _WINDOW_WITHOUT_CONTEXT


class DPT(AD):
    """Predicts the best action from a context of steps in any order."""

    name = "dpt"
    config_type = DPTConfig
    ordered = False

    def open_dataset(self, name: str) -> Dataset:
        config = self.config
        return Dataset(name, self.benchmark, task_key=config.task_key, label_key=config.label_key)

    def examples(self, windows: Steps) -> tuple[Tensor, Tensor, Tensor]:
        """Shuffle each window, so that every position has a new context and a new query.

        Padding stays last, and a trial's first token first: attention counts steps against it.
        """
        lots = self.rng.random(windows.valid[:, 1:].shape) + ~windows.valid[:, 1:]
        lots[:, 0] -= ~windows.valid[:, 0]
        order = torch.arange(len(lots))[:, None], torch.from_numpy(np.argsort(lots, axis=1))
        tokens, actions, valid = super().examples(windows)
        return tokens[order], actions[order], valid[order]
