"""A batch as an on-policy learner sees it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from metarl.learners.device import moved
from metarl.sampling.batch import EpisodeBatch


@dataclass(frozen=True, kw_only=True)
class Situations:
    """What there is to know before acting, for any leading dimensions."""

    inputs: Tensor  # the policy's, normalised
    states: Tensor  # the policy's recurrent state
    # For critics only:
    goals: Tensor
    families: Tensor  # indices
    steps: Tensor  # taken since the return being estimated began

    def __getitem__(self, index: Tensor) -> "Situations":
        return Situations(**{name: tensor[index] for name, tensor in vars(self).items()})

    def to(self, device: torch.device) -> "Situations":
        return Situations(**moved(vars(self), device))


@dataclass(frozen=True, kw_only=True)
class Experience:
    """Tensors of shape [slot, time, ...]."""

    situations: Situations
    actions: Tensor
    distributions: Tensor  # the parameters that the actions were drawn with
    rewards: Tensor
    valid: Tensor
    ends: Tensor  # no credit flows back past the end of these steps
    resets: Tensor  # the recurrent state was wiped before these steps
    cut_short: Tensor  # the ends where a time limit or the batch's end, not the task, stopped play
    after_cuts: Situations  # [cut, ...], in the order of `cut_short.nonzero()`

    @classmethod
    def of(
        cls,
        batch: EpisodeBatch,
        situations: Situations,
        ends: np.ndarray,
        after: Callable[[EpisodeBatch, np.ndarray, Situations], tuple[Tensor, Tensor]],
        *,
        episodes_reset: bool = False,
    ) -> "Experience":
        """`after(batch, cuts, before)` gives the policy's inputs and state had play gone on."""
        cuts = ends & ~batch.terminated
        before = situations[torch.from_numpy(cuts)]
        inputs, states = after(batch, cuts, before)
        return cls(
            situations=situations,
            actions=torch.from_numpy(batch.actions),
            distributions=torch.from_numpy(batch.agent_infos["distribution"]),
            rewards=torch.from_numpy(batch.rewards).float(),
            valid=torch.from_numpy(batch.valid),
            ends=torch.from_numpy(ends),
            resets=torch.from_numpy(batch.episode_starts & episodes_reset),
            cut_short=torch.from_numpy(cuts),
            after_cuts=replace(before, inputs=inputs, states=states, steps=before.steps + 1),
        )

    def to(self, device: torch.device) -> "Experience":
        return Experience(**moved(vars(self), device))
