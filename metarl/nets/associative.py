"""Fast weights (Schlag et al. 2021, arXiv 2102.11174) that recall what followed steps like this.

A step's features are filed under the key of the step before. So what an action earned is found
again wherever that action was chosen, and the network has only to learn which steps are alike.
"""

import torch
from torch import Tensor, nn

from metarl.nets.cores import Core, State

_KEY_GAIN = 2.0  # keys that start out alike take long to part
_PRIOR_MATCHES = 0.3  # shrinks the mean of few matches towards 0


class Associative(Core):
    """A core that files values under keys, and recalls their mean.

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
