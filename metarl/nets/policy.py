"""The policy network of the on-policy learners."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from metarl.config.parts import CORES
from metarl.envs.spec import EnvSpec
from metarl.errors import InputError
from metarl.nets.config import RecurrentSettings
from metarl.nets.cores import Core, State
from metarl.nets.distributions import action_head
from metarl.nets.images import ImageEncoder
from metarl.nets.trunks import MLP, UNCONDITIONED, Conditioning, FamilyInput, Trunk, TrunkMaker

OUTPUT = "output"  # the entry of the state that holds the last output of a "start" core
NEXT_OUTPUT = "next_output"  # and that of an agent's extras which holds the one after it
_AGENTS_OWN = {
    OUTPUT,
    NEXT_OUTPUT,
    "family",
    "feedback",
    "distribution",
    "own_action",
    "present",
}


class Policy(nn.Module):
    """An encoder, a core if there is one, and a head on the two joined.

    `span` is the most steps that its memory lasts in training.
    """

    def __init__(
        self,
        inputs: int,
        spec: EnvSpec,
        config: Any,
        conditioning: Conditioning = UNCONDITIONED,
        span: int | None = None,
    ) -> None:
        super().__init__()
        self.input_size = inputs
        self.conditioning = conditioning
        self._mask = spec.action_mask
        self.images = ImageEncoder(spec, config)
        trunk = TrunkMaker(config)
        self.family_input = FamilyInput(
            self.images.size_after(inputs), conditioning, trunk.family_in_inputs
        )
        before, after = _sizes_around_core(config)
        width = self.family_input.size
        told = conditioning.families
        activation = config.activation
        self.encoder: Trunk | None = None
        self.core: Any = None
        self._core_size = 0
        if before or CORES.chosen(config) != "mlp":
            self.encoder, width = trunk(width, told, before, activation)
            if isinstance(config, RecurrentSettings) and config.core != "mlp":
                self._core_size = config.core_size
                span = span or spec.max_episode_length
                sizes = {"inputs": width, "size": config.core_size, "span": span}
                self.core = CORES.make(config.core, config, Core, **sizes)
            joined = width + self._core_size
            self.head: Trunk = MLP(joined, told, after, activation)
            width = (joined, *after)[-1]
        else:
            self.head, width = trunk(width, told, after, activation)
        self.feature_size = width if self.core is None else joined
        self.actions = action_head(
            width,
            spec.action_layout,
            config.initial_std,
            conditioning.heads,
            bounded=getattr(config, "bounded_gaussian", False),
        )
        self.replays_from_start = self.core is not None and self.core.replays_from == "start"
        state = self.initial_state(1)
        self.state_names = tuple(state)
        self.state_bytes = sum(tensor.nbytes for tensor in state.values())
        # The entries that are stored with each step, which a critic may see.
        self.stored = (OUTPUT,) if self.replays_from_start else self.state_names
        self.state_size = sum(state[name].numel() for name in self.stored)
        if self.core is not None:
            self._check_core()

    def initial_state(self, trials: int) -> State:
        if self.core is None:
            return {}
        state = {name: x.detach().cpu() for name, x in self.core.initial_state(trials).items()}
        last = {OUTPUT: torch.zeros(trials, self._core_size)} if self.replays_from_start else {}
        return state | last

    def step(self, inputs: Tensor, state: State) -> tuple[Tensor, State]:
        """One time step: the action distribution's parameters, and the next state."""
        features, family, head = self._encoded(inputs)
        if self.core is not None:
            recalled, state = self.core.step(features, _cores_own(state))
            state = state | {OUTPUT: recalled} if self.replays_from_start else state
            features = torch.cat([features, recalled], dim=-1)
        return self._distributions(self.head(features, family), head, inputs), state

    def forward(self, inputs: Tensor, state: State | None = None) -> Tensor:
        return self.read(inputs, state)[0]

    def read(
        self, inputs: Tensor, state: State | None, *, second_order: bool = False
    ) -> tuple[Tensor, Tensor]:
        """Run the policy along [time, batch, input], from the state before the first step.

        Returns the distributions, and features: the encoder's and the core's, or else the last
        layer's. With no core, inputs have any leading dimensions.
        """
        features, family, head = self._encoded(inputs)
        if self.core is not None:
            replay = self._twice_differentiable if second_order else self.core
            features = torch.cat([features, replay(features, _cores_own(state or {}))], dim=-1)
        last = self.head(features, family)
        return self._distributions(last, head, inputs), last if self.core is None else features

    def choose(self, distributions: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        return self.actions.choose(distributions, rng)

    def log_prob(self, distributions: Tensor, actions: np.ndarray) -> Tensor:
        return self.actions.log_prob(distributions, torch.from_numpy(actions))

    def _encoded(self, inputs: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        features, family, head = self.family_input.forward(self.images.forward(inputs))
        return features if self.encoder is None else self.encoder(features, family), family, head

    def _distributions(self, features: Tensor, head: Tensor | None, inputs: Tensor) -> Tensor:
        distributions = self.actions(features, head)
        if self._mask is None:
            return distributions
        return self.actions.restricted(distributions, inputs[..., self._mask])

    def _twice_differentiable(self, features: Tensor, state: State) -> Tensor:
        """Run the core without fused kernels, none of which has a second derivative."""
        with torch.backends.cudnn.flags(enabled=False), sdpa_kernel(SDPBackend.MATH):
            if self.replays_from_start:
                return self.core(features, state)
            return Core.forward(self.core, features, state)

    @torch.no_grad()
    def _check_core(self) -> None:
        """Refuse a core that would learn from other outputs than it acts on."""
        core = self.core
        name = type(self.core).__name__
        if taken := _AGENTS_OWN & core.initial_state(1).keys():
            raise InputError(f"{name}'s state can't have an entry called {min(taken)!r}; rename it")
        inputs = torch.arange(6.0 * (self.feature_size - self._core_size)).sin().view(3, 2, -1)
        stepped = Core.forward(core, inputs, core.initial_state(2))
        if stepped.shape != (3, 2, self._core_size):
            raise InputError(
                f"{name}.step must give [trial, {self._core_size}], the size that it was built "
                f"with; got {list(stepped.shape[1:])} for 2 trials"
            )
        replayed = core(inputs, core.initial_state(2))
        if replayed.shape != stepped.shape or not replayed.allclose(stepped, 1e-3, 1e-3):
            raise InputError(
                f"{name}.forward doesn't give what its steps give; it may not see later steps, "
                "nor draw random numbers, as dropout does"
            )


def _sizes_around_core(config: Any) -> tuple[Sequence[int], Sequence[int]]:
    """The layers before the core, and those after it."""
    if hasattr(config, "head_sizes"):
        return config.encoder_sizes, config.head_sizes
    sizes = config.policy_sizes
    return ((), sizes) if CORES.chosen(config) == "mlp" else (sizes, ())


def _cores_own(state: State) -> State:
    return {name: tensor for name, tensor in state.items() if name != OUTPUT}
