"""A causal transformer over a sliding window, which caches keys and values as it acts.

Positions are rotary (Su et al. 2021, equation 34). Attention then depends on how long ago a step
was and not on when, so a trial may go on for longer than any in training.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from metarl.errors import InputError
from metarl.nets.cores import Core, State
from metarl.nets.trunks import linear

_USUAL_CONTEXT = 1000
_LONGEST_WAVE = 10_000


class Transformer(Core):
    """A causal transformer core.

    Its state is the "steps" taken, and a ring of the last `context` "keys" and "values".
    Without `ordered` it has no positions.
    """

    replays_from = "start"
    frequencies: Tensor

    def __init__(
        self,
        inputs: int,
        size: int,
        span: int,
        *,
        layers: int,
        heads: int,
        context: int | None,
        ordered: bool = True,
    ) -> None:
        super().__init__()
        if size % (2 * heads):
            raise InputError(f"core_size must be a multiple of twice core_heads, {2 * heads}")
        self.context = context or min(span, _USUAL_CONTEXT)
        self._ordered = ordered
        pairs = size // heads // 2
        self._cache_shape = layers, heads, self.context, 2 * pairs
        self.embedding = linear(inputs, size, gain=1.0)
        self.blocks: Any = nn.ModuleList(_Block(size, heads) for _ in range(layers))
        self.norm = nn.LayerNorm(size)
        frequencies = _LONGEST_WAVE ** (-torch.arange(pairs, dtype=torch.float64) / pairs)
        self.register_buffer("frequencies", frequencies, persistent=False)

    def initial_state(self, trials: int) -> State:
        keys, values = (torch.zeros(trials, *self._cache_shape) for _ in range(2))
        return {"steps": torch.zeros(trials, dtype=torch.int64), "keys": keys, "values": values}

    def step(self, inputs: Tensor, state: State) -> tuple[Tensor, State]:
        """Take one step, and write its keys and values into the cache in place.

        The entry that it overwrites has left the window, so the old state stays usable.
        """
        steps = state["steps"]
        device = inputs.device
        trials = torch.arange(len(steps), device=device)
        place = steps % self.context
        filled = self.context
        if not torch.compiler.is_exporting():  # an exported program's shapes are fixed
            filled = min(int(steps.max()) + 1, filled)
        visible = (torch.arange(filled, device=device) <= steps[:, None])[:, None, None]
        features = self.embedding(inputs)[:, None]
        turns = self._turns(steps[:, None])
        for layer, block in enumerate(self.blocks):
            query, key, value = block.project(features, turns)
            state["keys"][trials, layer, :, place] = key[:, :, 0]
            state["values"][trials, layer, :, place] = value[:, :, 0]
            keys, values = (state[name][:, layer, :, :filled] for name in ("keys", "values"))
            features = block(features, _attend(query, keys, values, visible))
        return self.norm(features[:, 0]), state | {"steps": steps + 1}

    def forward(self, inputs: Tensor, state: State) -> Tensor:
        steps = state["steps"][:, None]
        times = steps + torch.arange(len(inputs), device=inputs.device)  # [trial, time]
        cached = min(int(steps.max()), self.context)
        visible = None
        if cached or len(inputs) > self.context:
            places = torch.arange(cached, device=inputs.device)
            earlier = steps - 1 - (steps - 1 - places) % self.context  # below 0 if it is empty
            then, now = torch.cat([earlier, times], dim=1)[:, None], times[..., None]
            visible = ((then >= 0) & (then <= now) & (then > now - self.context))[:, None]
        features = self.embedding(inputs.transpose(0, 1))
        turns = self._turns(times)
        for layer, block in enumerate(self.blocks):
            queries, keys, values = block.project(features, turns)
            if cached:
                keys = torch.cat([state["keys"][:, layer, :, :cached], keys], dim=2)
                values = torch.cat([state["values"][:, layer, :, :cached], values], dim=2)
            features = block(features, _attend(queries, keys, values, visible))
        return self.norm(features).transpose(0, 1)

    def from_the_start(self, inputs: Tensor) -> Tensor:
        """The outputs for [trial, time, input] inputs that fit in the window, with no cache."""
        features = self.embedding(inputs)
        turns = self._turns(torch.arange(inputs.shape[1], device=inputs.device)[None])
        for block in self.blocks:
            queries, keys, values = block.project(features, turns)
            features = block(features, _attend(queries, keys, values, None))
        return self.norm(features)

    def _turns(self, times: Tensor) -> tuple[Tensor, Tensor] | None:
        """The rotary cosines and sines of [trial, time] positions, as [trial, 1, time, pair]."""
        if not self._ordered:
            return None
        angles = times[:, None, :, None] * self.frequencies
        return angles.cos().float(), angles.sin().float()


class _Block(nn.Module):
    """A block that is normalised before each branch, which starts small to keep RL stable."""

    def __init__(self, size: int, heads: int) -> None:
        super().__init__()
        self._heads = heads
        self.projection = nn.Sequential(nn.LayerNorm(size), linear(size, 3 * size, gain=1.0))
        self.mixing = linear(size, size, gain=0.5)
        self.branch = nn.Sequential(
            nn.LayerNorm(size),
            linear(size, 2 * size, gain=1.0),
            nn.ReLU(),
            linear(2 * size, size, gain=0.5),
        )

    def project(self, features: Tensor, turns: tuple[Tensor, Tensor] | None) -> tuple[Tensor, ...]:
        """The [trial, head, time, _] queries, keys and values of [trial, time, size] features."""
        projected = self.projection(features).unflatten(-1, (3, self._heads, -1))
        projected = projected.permute(2, 0, 3, 1, 4)
        if turns is None:
            return projected.unbind()
        (x, y), (cos, sin) = projected[:2].chunk(2, dim=-1), turns
        return *torch.cat([x * cos - y * sin, x * sin + y * cos], dim=-1), projected[2]

    def forward(self, features: Tensor, attended: Tensor) -> Tensor:
        features = features + self.mixing(attended.transpose(1, 2).flatten(2))
        return features + self.branch(features)


def _attend(queries: Tensor, keys: Tensor, values: Tensor, visible: Tensor | None) -> Tensor:
    return functional.scaled_dot_product_attention(
        queries, keys, values, visible, is_causal=visible is None
    )
