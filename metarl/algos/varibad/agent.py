"""VariBAD's agent: a policy with no memory but a belief about the task."""

from collections.abc import Sequence

import numpy as np
import torch

from metarl.algos.rl2.agent import RL2Agent
from metarl.algos.varibad.belief import BeliefEncoder
from metarl.algos.varibad.config import VariBADConfig
from metarl.envs.spec import EnvSpec
from metarl.nets.policy import Policy
from metarl.sampling.agent import Memory


class VariBADAgent(RL2Agent):
    """A policy on a belief. Memory is RL2's "feedback", the encoder's "state" and its "belief"."""

    def __init__(self, spec: EnvSpec, config: VariBADConfig) -> None:
        super().__init__(spec, config)
        self.encoder = BeliefEncoder(self.input_size, config)
        self._sizes = {"state": config.encoder_size, "belief": 2 * config.latent_size}

    def make_policy(self, config: VariBADConfig) -> Policy:
        return Policy(self.input_size + 2 * config.latent_size, self.spec, config)

    def initial_state(self, families: Sequence[str]) -> Memory:
        own = {name: np.zeros((len(families), n), np.float32) for name, n in self._sizes.items()}
        return super().initial_state(families) | own

    def act(
        self, memory: Memory, observations: np.ndarray, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, dict[str, np.ndarray], Memory]:
        inputs = self.inputs(observations, memory["feedback"])
        belief, state = self.encoder.step(inputs, torch.from_numpy(memory["state"]))
        distributions = self.policy(torch.cat([inputs, belief], dim=-1)).numpy()
        memory = memory | {"state": state.numpy(), "belief": belief.numpy()}
        extras = {name: memory[name] for name in ("feedback", "belief")}
        actions = self.policy.choose(distributions, rng)
        return actions, extras | {"distribution": distributions}, memory
