"""A batch as an on-policy learner sees it."""

from dataclasses import dataclass

import torch
from torch import Tensor

from metarl.learners.device import moved
from metarl.nets.cores import State


@dataclass(frozen=True, kw_only=True)
class Situations:
    """What there is to know before acting, for any leading dimensions."""

    inputs: Tensor  # the policy's, normalised
    # For critics only:
    states: Tensor  # what is stored of the policy's state, end to end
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
    acted: Tensor  # the policy learns from the valid steps marked here, and the critic from all
    ends: Tensor  # no credit flows back past the end of these steps
    resets: Tensor  # the recurrent state was wiped before these steps
    cut_short: Tensor  # the ends where a time limit or the batch's end, not the task, stopped play
    after_cuts: Situations  # [cut, ...], in the order of `cut_short.nonzero()`
    # The policy's state before each step. If its core replays from the start, it is [slot, ...]
    # before the first step, or empty where that is the initial state.
    states: State
    needed: dict[str, Tensor]  # what the policy's update asked for

    def to(self, device: torch.device) -> "Experience":
        return Experience(**moved(vars(self), device))
