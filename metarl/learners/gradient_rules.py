"""Gradient rules: from each family's gradient, one direction to descend."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np
import torch
from torch import Tensor, nn

from metarl.config.parts import GRADIENT_RULES
from metarl.errors import InputError
from metarl.learners.optimiser import Gradients, Optimiser, require_finite, trainable
from metarl.learners.threads import side_by_side
from metarl.nets.cores import Core
from metarl.system import distributed, user_code

_NEWTON_STEPS = 50
_TOLERANCE = 1e-6


@runtime_checkable
class GradientRule(Protocol):
    def __call__(self, gradients: Tensor, rng: np.random.Generator) -> Tensor:
        """Combine [family, weight] gradients into [weight].

        The rows sum to the usual gradient, and none is zero."""


def pcgrad(gradients: Tensor, rng: np.random.Generator) -> Tensor:
    """PCGrad (Yu et al. 2020, algorithm 1). Projections stay among the gradients' combinations."""
    gram = _gram(gradients)
    own = np.arange(len(gradients))
    shares = np.eye(len(gram))  # row i: family i's gradient so far, as a combination of all
    for others in rng.permuted(np.tile(own, (len(own), 1)), axis=1).T:
        overlaps = (shares * gram[others]).sum(1) * (others != own)
        shares[own, others] -= np.minimum(overlaps, 0) / gram[others, others]
    return torch.from_numpy(shares.sum(0)).to(gradients) @ gradients


def fairgrad(gradients: Tensor, rng: np.random.Generator) -> Tensor:
    """FairGrad (Ban and Ji 2024) with alpha 1: the weights w > 0 for which Gram @ w = 1 / w."""
    gram = _gram(gradients)
    lengths = np.sqrt(gram.diagonal())
    # The ridge keeps w finite where gradients cancel out.
    cosines = gram / np.outer(lengths, lengths) + _TOLERANCE * np.eye(len(gram))
    weights = np.full(len(gram), np.sqrt(len(gram) / cosines.sum()))
    # w minimises w.Gw / 2 - sum(log w). Damped Newton steps on that never leave w > 0.
    for _ in range(_NEWTON_STEPS):
        slope = cosines @ weights - 1 / weights
        step = np.linalg.solve(cosines + np.diag(weights**-2), slope)
        decrement = np.sqrt(abs(slope @ step))
        weights = weights - step / (1 + decrement)
        if decrement < _TOLERANCE:
            break
    return torch.from_numpy(weights / lengths).to(gradients) @ gradients


def rule_of(config: Any, *, critic: bool) -> GradientRule | None:
    """The config's gradient rule, or None for the plain sum."""
    choice = (critic and getattr(config, "critic_gradient_rule", None)) or GRADIENT_RULES.chosen(
        config
    )
    if (found := GRADIENT_RULES.find(choice)) is None:
        return None
    keywords = GRADIENT_RULES.keywords(choice, config.part_settings)
    if isinstance(found, type):
        found, keywords = found(**keywords), {}
    if not callable(found):
        raise InputError(f"{user_code.name_of(choice)} must be a function of (gradients, rng)")
    return functools.partial(found, **keywords) if keywords else found


def _gram(gradients: Tensor) -> np.ndarray:
    return (gradients @ gradients.T).cpu().double().numpy()


Rows = dict[str, Any]  # tensors with a row for each sample, and the "weights" of the samples
# For each sample, its "loss" and any other figures. It may read nothing but its argument.
Terms = Callable[[Rows], dict[str, Tensor]]

_LEAST_SQUARED_LENGTH = 1e-24


class FamilyOptimiser:
    """An optimiser that sums gradients over ranks, and may combine the families' by a `rule`.

    A rule doesn't see the last `unshared` weights. Samples lie along `axis`.
    """

    def __init__(
        self,
        optimiser: Optimiser,
        rule: GradientRule | None,
        families: int,
        *,
        axis: int = 0,
        unshared: int = 0,
    ) -> None:
        self.optimiser = optimiser
        self._rule = rule
        self._families = families
        self._axis = axis
        self._unshared = unshared
        self._batched = rule is not None and _can_batch(optimiser.module)
        self._weights = trainable(optimiser.module)
        self._sizes = [tensor.numel() for tensor in self._weights.values()]

    def minimise(
        self, terms: Terms, parts: Sequence[Rows], rate: float, rng: np.random.Generator
    ) -> Sequence[dict[str, Tensor]]:
        """Take one step on a minibatch, given in parts. Returns each part's sums of the terms."""
        works = [functools.partial(self.gradients, terms, part) for part in parts]
        # A batched pass swaps the module's weights while it runs.
        results = [work() for work in works] if self._batched else side_by_side(works)
        gradients, sums = zip(*results, strict=True)
        self.step(gradients, rate, rng)
        return sums

    def gradients(self, terms: Terms, rows: Rows) -> tuple[Gradients, dict[str, Tensor]]:
        """The gradients of the loss's weighted sum, and the weighted sum of each term.

        With a rule, `rows` has "families" too, and the gradients are one [family, weight] matrix.
        """
        if self._rule is None:
            sums = _sums(terms, rows)
            return self.optimiser.gradients(sums["loss"]), _detached(sums)
        families = rows["families"].select(0, 0) if self._axis else rows["families"]
        present, counts = families.unique(return_counts=True)
        members = families.argsort(stable=True).split(counts.tolist())
        by_family = self._in_one_pass if self._batched else self._in_a_loop
        gradients, sums = by_family(terms, rows, members)
        if len(present) < self._families:
            every = gradients.new_zeros(self._families, gradients.shape[1])
            gradients = every.index_copy_(0, present, gradients)
        return [gradients], sums

    def step(self, parts: Sequence[Gradients], rate: float, rng: np.random.Generator) -> None:
        """Take one step on the sum of every rank's gradients."""
        if self._rule is not None or distributed.count > 1:
            flat = (
                part[0] if self._rule is not None else torch.cat([x.ravel() for x in part])
                for part in parts
            )
            whole = distributed.all_reduce(functools.reduce(torch.add, flat))
            whole = whole if self._rule is None else self._combined(whole, rng)
            pieces = zip(whole.split(self._sizes), self._weights.values(), strict=True)
            parts = [[piece.view_as(weights) for piece, weights in pieces]]
        self.optimiser.step(parts, rate)

    def state_dict(self) -> dict[str, Any]:
        rule = {"rule": self._rule.state_dict()} if isinstance(self._rule, nn.Module) else {}
        return self.optimiser.state_dict() | rule

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.optimiser.load_state_dict(state)
        if isinstance(self._rule, nn.Module):
            self._rule.load_state_dict(state["rule"])

    @torch.no_grad()
    def _combined(self, by_family: Tensor, rng: np.random.Generator) -> Tensor:
        assert self._rule is not None
        shared, own = by_family.split([by_family.shape[1] - self._unshared, self._unshared], dim=1)
        squared_lengths = torch.linalg.vector_norm(shared, dim=1).square()
        require_finite(f"the gradient of {self.optimiser.loss_name}", squared_lengths.sum().item())
        moving = squared_lengths > _LEAST_SQUARED_LENGTH
        if not moving.any():
            return by_family.sum(0)
        direction = self._rule(shared if moving.all() else shared[moving], rng)
        if direction.shape != shared.shape[1:]:
            raise InputError(
                f"a gradient rule must turn [family, weight] into [weight], but gave "
                f"{list(direction.shape)} for {list(shared.shape)}"
            )
        return torch.cat([direction.to(own), own.sum(0)])

    def _in_a_loop(
        self, terms: Terms, rows: Rows, members: Sequence[Tensor]
    ) -> tuple[Tensor, dict[str, Tensor]]:
        gradients = []
        sums = []
        for own in members:
            sums.append(_sums(terms, {k: x.index_select(self._axis, own) for k, x in rows.items()}))
            gradients += [piece.ravel() for piece in self.optimiser.gradients(sums[-1]["loss"])]
        totals = {name: torch.stack([each[name] for each in sums]).sum() for name in sums[0]}
        return torch.cat(gradients).view(len(members), -1), _detached(totals)

    def _in_one_pass(
        self, terms: Terms, rows: Rows, members: Sequence[Tensor]
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Every family's gradient from one backward pass, through its own view of the weights."""
        places = nn.utils.rnn.pad_sequence(list(members), batch_first=True, padding_value=-1)
        padded = {
            name: x.index_select(self._axis, places.clamp(min=0).ravel()).unflatten(
                self._axis, places.shape
            )
            for name, x in rows.items()
        }
        padded["weights"] = padded["weights"] * (places >= 0)
        views = {f"module.{k}": x.expand(len(members), *x.shape) for k, x in self._weights.items()}
        call = functools.partial(torch.func.functional_call, _Sums(self.optimiser.module, terms))
        sums = torch.vmap(call, in_dims=(0, self._axis))(views, padded)
        totals = {name: each.sum() for name, each in sums.items()}
        require_finite(self.optimiser.loss_name, totals["loss"].item())
        gradients = torch.autograd.grad(
            totals["loss"], list(views.values()), materialize_grads=True
        )
        return torch.cat([x.reshape(len(members), -1) for x in gradients], dim=1), _detached(totals)


class _Sums(nn.Module):
    def __init__(self, module: nn.Module, terms: Terms) -> None:
        super().__init__()
        self.module = module
        self._terms = terms

    def forward(self, rows: Rows) -> dict[str, Tensor]:
        return _sums(self._terms, rows)


def _sums(terms: Terms, rows: Rows) -> dict[str, Tensor]:
    return {name: (values * rows["weights"]).sum() for name, values in terms(rows).items()}


def _detached(sums: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: each.detach() for name, each in sums.items()}


def _can_batch(module: nn.Module) -> bool:
    """Whether `torch.vmap` can run a module: not with a recurrence, nor with a user's layer."""
    return not any(
        isinstance(layer, Core) or not type(layer).__module__.startswith(("torch.", "metarl."))
        for layer in module.modules()
    )
