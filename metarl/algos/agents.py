"""What the built-in agents share: normalised inputs, and a policy's state as memory."""

import numpy as np
import torch
from torch import Tensor

from metarl.envs.spec import EnvSpec
from metarl.nets.config import NetworkSettings
from metarl.nets.images import convolved
from metarl.nets.normaliser import RunningNormaliser
from metarl.nets.policy import NEXT_OUTPUT, OUTPUT, Policy
from metarl.sampling.agent import Agent, Memory


class NormalisingAgent(Agent):
    """An agent whose networks read `input_size` numbers, standardised by running statistics."""

    def __init__(
        self, spec: EnvSpec, config: NetworkSettings, input_size: int | None = None
    ) -> None:
        super().__init__(spec)
        self.input_size = input_size or spec.observation_size
        # A network scales its own pixels.
        normalises = config.normalise_inputs and not spec.image
        self.normaliser = (
            RunningNormaliser(self.input_size, config.least_scale) if normalises else None
        )
        self._kept_raw = [picture.columns for picture in convolved(spec, config)]
        self._kept_raw += [spec.action_mask] if spec.action_mask else []

    def raw_inputs(self, observations: np.ndarray, *extras: np.ndarray) -> Tensor:
        """The [..., input] tensor before it is standardised."""
        return torch.from_numpy(np.concatenate([observations, *extras], axis=-1))

    def inputs(self, observations: np.ndarray, *extras: np.ndarray) -> Tensor:
        raw = self.raw_inputs(observations, *extras)
        if self.normaliser is None:
            return raw
        inputs = self.normaliser(raw)
        for columns in self._kept_raw:
            inputs[..., columns] = raw[..., columns]
        return inputs

    def update_normaliser(self, observations: np.ndarray, *extras: np.ndarray) -> None:
        """Add [row, ...] inputs to the running statistics.

        An on-policy learner must update first, so that it sees them as the policy saw them.
        """
        if self.normaliser is not None:
            self.normaliser.update(self.raw_inputs(observations, *extras))


def initial_memory(policy: Policy, trials: int) -> Memory:
    return {
        name: tensor.contiguous().numpy() for name, tensor in policy.initial_state(trials).items()
    }


def recurrent_act(
    policy: Policy, inputs: Tensor, memory: Memory, rng: np.random.Generator | None
) -> tuple[np.ndarray, dict[str, np.ndarray], Memory]:
    """Step a recurrent policy, and return what `Agent.act` does."""
    before = {name: torch.from_numpy(memory[name]) for name in policy.state_names}
    distributions, after = policy.step(inputs, before)
    extras = {name: memory[name] for name in policy.stored} | {
        "distribution": distributions.numpy()
    }
    # What was written in place stays the same array, which spares the rollout loop a copy.
    changed = {name: after[name].numpy() for name in before if after[name] is not before[name]}
    if policy.replays_from_start:
        extras[NEXT_OUTPUT] = changed[OUTPUT]
    return policy.choose(extras["distribution"], rng), extras, memory | changed
