"""Cores, which are a policy's memory over time: recurrent networks, and fast weights."""

from abc import ABC, abstractmethod
from typing import Any, Literal

import torch
from torch import Tensor, nn

State = dict[str, Tensor]  # each [trial, ...]


class Core(nn.Module, ABC):
    """A policy's memory: `Core(inputs, size)` turns `inputs` features a step into `size`."""

    # How a learner plays steps again. "state": in chunks, from the state that is stored with each
    # step. "start": from where the memory began, and no state is stored. Such a core's `step` may
    # write into its state, if stepping again from the same state then gives the same result.
    replays_from: Literal["state", "start"] = "state"

    @abstractmethod
    def initial_state(self, trials: int) -> State: ...

    @abstractmethod
    def step(self, inputs: Tensor, state: State) -> tuple[Tensor, State]:
        """Return the [trial, size] outputs for [trial, input] inputs, and the next state."""

    def forward(self, inputs: Tensor, state: State) -> Tensor:
        """Return the outputs of `step` along [time, trial, input], from the state before it."""
        outputs = []
        for now in inputs:
            output, state = self.step(now, state)
            outputs.append(output)
        return torch.stack(outputs)


class GRU(Core):
    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.cell = nn.GRUCell(inputs, size)
        _initialise(self.cell)

    def initial_state(self, trials: int) -> State:
        return {"state": torch.zeros(trials, self.cell.hidden_size)}

    def step(self, inputs: Tensor, state: State) -> tuple[Tensor, State]:
        hidden = self.cell(inputs, state["state"])
        return hidden, {"state": hidden}

    def forward(self, inputs: Tensor, state: State) -> Tensor:
        cell = self.cell
        driven = nn.functional.linear(inputs, cell.weight_ih, cell.bias_ih)
        return _GRUScan.apply(driven, state["state"], cell.weight_hh, cell.bias_hh)


class LSTM(Core):
    """An LSTM core, whose state is the hidden values and then the cells."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(inputs, size)
        _initialise(self.lstm)

    def initial_state(self, trials: int) -> State:
        return {"state": torch.zeros(trials, 2 * self.lstm.hidden_size)}

    def step(self, inputs: Tensor, state: State) -> tuple[Tensor, State]:
        outputs, (hidden, cell) = self.lstm(inputs[None], self._halves(state))
        return outputs[0], {"state": torch.cat([hidden[0], cell[0]], dim=-1)}

    def forward(self, inputs: Tensor, state: State) -> Tensor:
        return self.lstm(inputs, self._halves(state))[0]

    @staticmethod
    def _halves(state: State) -> tuple[Tensor, Tensor]:
        hidden, cell = state["state"][None].chunk(2, dim=-1)
        return hidden.contiguous(), cell.contiguous()


def _initialise(layer: nn.Module) -> None:
    for name, parameter in layer.named_parameters():
        if name.startswith("bias"):
            nn.init.zeros_(parameter)
        else:
            for gate in parameter.data.split(layer.hidden_size):
                nn.init.orthogonal_(gate)


class _GRUScan(torch.autograd.Function):
    """`nn.GRU`'s recurrence with its backward pass written out.

    On a CPU, autograd spends most of a GRU's time on small operations at every time step. Here
    only the recurrence itself is a loop; gate derivatives and weight gradients take one
    operation for the whole sequence.
    """

    @staticmethod
    def forward(ctx: Any, driven: Tensor, first: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        length, batch, size = len(driven), *first.shape
        states = driven.new_empty(length + 1, batch, size)
        states[0] = first
        recurrent = driven.new_empty(length, batch, 3 * size)
        gates = driven.new_empty(length, batch, 2 * size)  # reset, update
        candidates = driven.new_empty(length, batch, size)
        transposed = weight.t().contiguous()
        steps = zip(
            states[:-1],
            states[1:],
            recurrent,
            *recurrent.split(2 * size, dim=-1),
            *driven.split(2 * size, dim=-1),
            gates,
            *gates.chunk(2, dim=-1),
            candidates,
            strict=True,
        )
        for (
            old,
            new,
            from_state,
            h_gates,
            h_new,
            x_gates,
            x_new,
            gate,
            reset,
            update,
            cand,
        ) in steps:
            torch.addmm(bias, old, transposed, out=from_state)
            torch.add(x_gates, h_gates, out=gate).sigmoid_()
            torch.addcmul(x_new, reset, h_new, out=cand).tanh_()
            torch.lerp(cand, old, update, out=new)
        ctx.save_for_backward(states, recurrent[..., 2 * size :], gates, candidates, weight)
        return states[1:]

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad_outputs: Tensor) -> tuple[Tensor, ...]:
        states, h_new, gates, candidates, weight = ctx.saved_tensors
        length, batch, size = candidates.shape
        reset, update = gates.chunk(2, dim=-1)
        old = states[:-1]

        # How each new state responds to the three recurrent pre-activations.
        through_candidate = torch.ops.aten.tanh_backward(1 - update, candidates)
        slopes = candidates.new_empty(length, batch, 3, size)
        sigmoid_backward = torch.ops.aten.sigmoid_backward.grad_input
        sigmoid_backward(through_candidate * h_new, reset, grad_input=slopes[:, :, 0])
        sigmoid_backward(old - candidates, update, grad_input=slopes[:, :, 1])
        torch.mul(through_candidate, reset, out=slopes[:, :, 2])

        grad_states = states.new_empty(states.shape)
        grad_states[0], grad_states[1:] = 0, grad_outputs
        grad_recurrent = slopes.view(length, batch, 3 * size)
        steps = zip(grad_states[:-1], grad_states[1:], slopes, grad_recurrent, update, strict=True)
        for grad_old, grad_new, slope, flat, keep in reversed(list(steps)):
            slope.mul_(grad_new[:, None])
            grad_old.addcmul_(grad_new, keep).addmm_(flat, weight)

        rows = grad_recurrent.flatten(0, 1)
        grad_weight, grad_bias = rows.t() @ old.flatten(0, 1), rows.sum(0)
        # The inputs' gradient differs only in the candidate, which they reach past the reset gate.
        torch.mul(through_candidate, grad_states[1:], out=slopes[:, :, 2])
        return grad_recurrent, grad_states[0], grad_weight, grad_bias


_KEY_GAIN = 2.0  # keys that start out alike take long to part
_PRIOR_MATCHES = 0.3  # shrinks the mean of few matches towards 0


class Associative(Core):
    """Fast weights (Schlag et al. 2021, arXiv 2102.11174) that recall what followed such steps.

    A step's features are filed under the key of the step before. So what an action earned is found
    again wherever that action was chosen, and the network has only to learn which steps are alike.
    Its state is the "sums" and "counts" filed under each part of a key, and the last "key".
    """

    replays_from = "start"

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.keys = nn.Linear(inputs, size)
        self.factors = nn.Linear(inputs, 2 * size)
        nn.init.normal_(self.keys.weight, std=_KEY_GAIN / inputs**0.5)

    def initial_state(self, trials: int) -> State:
        size = self.keys.out_features
        vectors = {name: torch.zeros(trials, size) for name in ("counts", "key")}
        return vectors | {"sums": torch.zeros(trials, size, size)}

    def step(self, inputs: Tensor, state: State) -> tuple[Tensor, State]:
        keys, values = self._keys_and_values(inputs)
        sums = state["sums"] + state["key"][..., None] * values[:, None]
        counts = state["counts"] + state["key"]
        matches = (keys * counts).sum(-1, keepdim=True)
        recalled = (keys[:, None] @ sums)[:, 0] / (matches + _PRIOR_MATCHES)
        return recalled, {"counts": counts, "key": keys, "sums": sums}

    def forward(self, inputs: Tensor, state: State) -> Tensor:
        keys, values = self._keys_and_values(inputs.transpose(0, 1))  # [trial, time, _]
        filed_under = torch.cat([state["key"][:, None], keys[:, :-1]], dim=1)
        likeness = (keys @ filed_under.mT).tril()  # [trial, now, then]
        matches = likeness.sum(-1, keepdim=True) + keys @ state["counts"][..., None]
        sums = likeness @ values + keys @ state["sums"]
        return (sums / (matches + _PRIOR_MATCHES)).transpose(0, 1)

    def _keys_and_values(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The inputs' keys and values.

        A value is a product, so that it can hold a reward in its action's place.
        """
        first, second = self.factors(inputs).chunk(2, dim=-1)
        return self.keys(inputs).softmax(-1), first * second
