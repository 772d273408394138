"""The agent of TD3 and DDPG."""

import numpy as np

from metarl.algos.multi_task.agent import EpisodicAgent
from metarl.algos.td3.config import TD3Config
from metarl.nets.bounded import DeterministicPolicy
from metarl.sampling.agent import Memory
from metarl.tasks.benchmark import Benchmark


class NoisyAgent(EpisodicAgent[DeterministicPolicy]):
    """A deterministic policy whose memory, "state", is its exploration noise.

    Gaussian noise fades at once.
    """

    acts_at_random = False  # when it explores, in place of adding noise

    def __init__(self, benchmark: Benchmark, config: TD3Config) -> None:
        spec = benchmark.spec
        super().__init__(
            benchmark, config, lambda inputs, told: DeterministicPolicy(inputs, spec, config, told)
        )
        self._std = config.noise_std
        self._kept = 0.0 if config.noise == "gaussian" else 1 - config.noise_decay

    def _episode_memory(self, trials: int) -> Memory:
        return {"state": np.zeros((trials, self.spec.action_size), np.float32)}

    def act(
        self, memory: Memory, observations: np.ndarray, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, dict[str, np.ndarray], Memory]:
        actions = self.policy(self._told(memory, observations)).numpy()
        if rng is not None and self.acts_at_random:
            actions = rng.uniform(-1, 1, actions.shape).astype(np.float32)
        elif rng is not None:
            fresh = self._std * rng.standard_normal(actions.shape, np.float32)
            memory = memory | {"state": self._kept * memory["state"] + fresh}
            actions = actions + memory["state"]
        return self.policy.choose(actions, rng), {}, memory
