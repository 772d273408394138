"""Context encoders, which turn a task's transitions into a belief about its latent z."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from metarl.config.parts import CONTEXT_ENCODERS
from metarl.envs.spec import EnvSpec
from metarl.errors import InputError, notices
from metarl.nets.distributions import masked
from metarl.nets.trunks import hidden_layers, linear

MIN_VARIANCE = 1e-4  # of one factor
# A variance near the prior's would drown z's means in noise before the critics could use them.
_FIRST_RAW_VARIANCE = -4.0


class Belief(NamedTuple):
    """Diagonal Gaussians in natural parameters, [task, latent], so that a product is a sum."""

    precision: Tensor
    weighted_mean: Tensor  # the mean times the precision

    @classmethod
    def of(cls, mean: Tensor, variance: Tensor) -> "Belief":
        return cls(1 / variance, mean / variance)

    @classmethod
    def prior(cls, tasks: int, size: int) -> "Belief":
        return cls(torch.ones(tasks, size), torch.zeros(tasks, size))

    @property
    def mean(self) -> Tensor:
        return self.weighted_mean / self.precision

    def times(self, other: "Belief") -> "Belief":
        return Belief(self.precision + other.precision, self.weighted_mean + other.weighted_mean)

    def times_prior(self) -> "Belief":
        return Belief(1 + self.precision, self.weighted_mean)

    def sample(self, noise: Tensor) -> Tensor:
        return self.mean + noise * self.precision.rsqrt()

    def surprise(self, values: Tensor) -> Tensor:
        """The negative log-density, up to a constant, of [task, n] values as z's first entries."""
        size = min(values.shape[-1], self.mean.shape[-1])
        precision = self.precision[:, :size]
        misses = self.mean[:, :size] - values[:, :size]
        return 0.5 * (precision * misses.square() - precision.log()).sum(-1)

    def divergence_from_prior(self) -> Tensor:
        terms = 1 / self.precision + self.mean.square() - 1 + self.precision.log()
        return 0.5 * terms.sum(-1)


class ContextEncoder(nn.Module, ABC):
    """How PEARL infers a task. The workers and the learner both call it.

    An update gives it `context_size` transitions in no order, and a trial all of its own so far.
    """

    @abstractmethod
    def forward(self, context: Tensor, valid: Tensor) -> Belief:
        """What the `valid` rows of [task, transition, input] say of z, before the prior is applied.

        A task's result must follow from its own rows alone, with no random numbers.
        """


class Product(ContextEncoder):
    """The product of a Gaussian factor for each transition (Rakelly et al. 2019, equation 2)."""

    def __init__(
        self, inputs: int, latent_size: int, sizes: Sequence[int], activation: str
    ) -> None:
        super().__init__()
        self.body, width = hidden_layers(inputs, sizes, activation)
        self.factors = linear(width, 2 * latent_size, gain=1.0)

    def forward(self, context: Tensor, valid: Tensor) -> Belief:
        means, raw_variances = self.factors(self.body(context)).chunk(2, dim=-1)
        precisions = 1 / (functional.softplus(raw_variances) + MIN_VARIANCE) * valid[..., None]
        return Belief(precisions.sum(1), (means * precisions).sum(1))


class Attention(ContextEncoder):
    """One Gaussian, from weighted means of the transitions' features.

    Each head weighs a transition by additive attention, whose query is the context's plain mean.
    So a transition's worth can depend on the others, at a cost that is linear in their number.
    """

    def __init__(
        self, inputs: int, latent_size: int, sizes: Sequence[int], activation: str, heads: int
    ) -> None:
        super().__init__()
        self.body, width = hidden_layers(inputs, sizes, activation)
        self.keys = linear(width, width, gain=1.0)
        self.query = linear(width, width, gain=1.0)
        self.scores = nn.Linear(width, heads, bias=False)  # a softmax would ignore one
        self.mixer, _ = hidden_layers(heads * width, [width], activation)
        self.gaussian = linear(width, 2 * latent_size, gain=1.0)
        nn.init.constant_(self.gaussian.bias[latent_size:], _FIRST_RAW_VARIANCE)

    def forward(self, context: Tensor, valid: Tensor) -> Belief:
        features = self.body(context)
        valid = valid.unsqueeze(1)
        average = valid.to(features) @ features / valid.sum(2, keepdim=True)
        scores = self.scores((self.keys(features) + self.query(average)).tanh())
        pooled = masked(scores.mT, valid).softmax(-1) @ features  # [task, head, feature]
        mean, raw_variance = self.gaussian(self.mixer(pooled.flatten(1))).chunk(2, dim=-1)
        return Belief.of(mean, functional.softplus(raw_variance) + MIN_VARIANCE)


def make_encoder(config: Any, inputs: int, spec: EnvSpec) -> ContextEncoder:
    """The encoder that a config names, for transitions of `inputs` numbers."""
    encoder: ContextEncoder = CONTEXT_ENCODERS.make(
        CONTEXT_ENCODERS.chosen(config),
        config,
        ContextEncoder,
        inputs=inputs,
        latent_size=config.latent_size,
        sizes=config.encoder_sizes,
        activation=config.activation,
        spec=spec,
    )
    if type(encoder) not in (Product, Attention):
        _try_out(copy.deepcopy(encoder), inputs, config.latent_size)
    return encoder


def encoded(encoder: ContextEncoder, context: Tensor) -> Belief:
    """What a context with no padding says of z."""
    return encoder(context, context.new_ones(context.shape[:2], dtype=torch.bool))


@torch.no_grad()
def _try_out(encoder: ContextEncoder, inputs: int, latent_size: int) -> None:
    """Refuse a malformed encoder, and name what would part its workers from its learner."""
    method = f"{type(encoder).__name__}.forward"
    context = torch.randn(3, 8, inputs, generator=torch.Generator().manual_seed(0))
    belief = encoded(encoder, context)
    if not isinstance(belief, Belief):
        raise InputError(f"{method} must return a metarl.Belief, got a {type(belief).__name__}")
    if wrong := [list(each.shape) for each in belief if each.shape != (3, latent_size)]:
        raise InputError(
            f"{method} must give a belief of [task, latent], here {[3, latent_size]}; it gave "
            f"{wrong[0]}"
        )
    if not (belief.precision.isfinite() & (belief.precision >= 0)).all():
        raise InputError(f"{method} must give variances above 0")
    padded = torch.cat([context, 3 * context], 1)
    variants = {
        "chance, or on the other tasks": encoded(encoder, context[:2]),
        "transitions that aren't valid": encoder(padded, (torch.arange(16) < 8).repeat(3, 1)),
        "the order of the transitions": encoded(encoder, context.flip(1)),
    }
    for cause, other in variants.items():
        if not torch.allclose(torch.stack(belief)[:, :2], torch.stack(other)[:, :2], 1e-3, 1e-4):
            notices.warning("%s depends on %s, so it won't adapt as it is trained", method, cause)
            break
