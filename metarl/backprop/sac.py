"""The gradients of SAC's losses, written out. `metarl.learners.sac` has the losses themselves."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from metarl.backprop.networks import Found, Network, critics_network, policy_network
from metarl.nets.distributions import HALF_LOG_TWO_PI
from metarl.nets.feed_forward import LOG_STD_RANGE


class Sample(NamedTuple):
    actions: Tensor
    log_probs: Tensor
    means: Tensor  # before the tanh
    offsets: Tensor  # from the means
    log_stds: Tensor  # before they are clipped


class SACBackprop(NamedTuple):
    """SAC's networks. A loss is the sum of its rows' terms, times a `weight`."""

    policy: Network
    critics: Network
    targets: Network

    @classmethod
    def of(cls, policy: nn.Module, critics: nn.Module, targets: nn.Module) -> "SACBackprop | None":
        """None unless all three are plain MLPs."""
        networks: Any = policy_network(policy), critics_network(critics), critics_network(targets)
        return cls(*networks) if all(networks) else None

    def next_values(self, inputs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """The [critic, row] targets' values of sampled actions, and their log-densities."""
        sample = _sample(self.policy(inputs), noise)
        return self.targets(_for_both(inputs, sample.actions)).squeeze(2), sample.log_probs

    def critic_gradients(
        self, inputs: Tensor, actions: Tensor, targets: Tensor, weight: float, found: Found
    ) -> tuple[float, Tensor]:
        """The loss, and the slopes that `input_slopes` takes. Its gradients go into `found`."""
        kept: list[Any] = []
        errors = self.critics(_for_both(inputs, actions), kept).sub_(targets.unsqueeze(1))
        loss = torch.linalg.vector_norm(errors).item() ** 2 * weight / 2
        return loss, self.critics.backward(kept, errors.mul_(weight), found)

    def input_slopes(self, slopes: Tensor, columns: slice) -> Tensor:
        """The [row, column] slopes of the critics' inputs and actions, from the first layer's."""
        return slopes.bmm(self.critics.first.weight[:, columns].mT).sum(0)

    def policy_gradients(
        self,
        inputs: Tensor,
        noise: Tensor,
        temperatures: Tensor,
        weight: float,
        found: Found,
        output_penalty: float = 0.0,
    ) -> tuple[Tensor, Tensor]:
        """Each row's value and log-density. The loss's gradients go into `found`."""
        policy_kept: list[Any] = []
        kept: list[Any] = []
        outputs = self.policy(inputs, policy_kept)
        actions, log_probs, means, offsets, log_stds = _sample(outputs, noise)
        both = self.critics(_for_both(inputs, actions), kept)
        values, lower = both.min(0, keepdim=True)
        slopes = self.critics.backward(kept, torch.zeros_like(both).scatter_(0, lower, -weight))
        slopes = self.input_slopes(slopes, slice(inputs.shape[1], None))
        # A log-density's slope is 2 tanh(x) in the action x before the tanh, and -1 in its log_std.
        costs = temperatures.unsqueeze(1)
        in_means = torch.ops.aten.tanh_backward.default(slopes, actions)
        in_means.addcmul_(costs, actions, value=2 * weight)
        in_log_stds = offsets.mul_(in_means).sub_(costs, alpha=weight)
        if pull := 2 * weight * output_penalty / noise.shape[1]:
            in_means.add_(means, alpha=pull)
            in_log_stds.add_(log_stds, alpha=pull)
        in_log_stds = torch.ops.aten.hardtanh_backward.default(
            in_log_stds, log_stds, *LOG_STD_RANGE
        )
        self.policy.backward(policy_kept, torch.cat([in_means, in_log_stds], 1), found)
        return values.ravel(), log_probs


def _for_both(inputs: Tensor, actions: Tensor) -> Tensor:
    return torch.cat([inputs, actions], 1).expand(2, -1, -1)


def _sample(outputs: Tensor, noise: Tensor) -> Sample:
    """`SquashedPolicy.sample`, in place."""
    means, log_stds = outputs.chunk(2, 1)
    clipped = log_stds.clamp(*LOG_STD_RANGE)
    offsets = clipped.exp().mul_(noise)
    raw = offsets + means
    # log(1 - tanh(x)^2) = log 4 + 2x - 4 softplus(x, beta=2)
    terms = clipped.addcmul_(noise, noise, value=0.5).add_(raw, alpha=2)
    terms.sub_(functional.softplus(raw, beta=2), alpha=4)
    constant = noise.shape[1] * (HALF_LOG_TWO_PI + math.log(4))
    return Sample(raw.tanh_(), torch.rsub(terms.sum(1), -constant), means, offsets, log_stds)
