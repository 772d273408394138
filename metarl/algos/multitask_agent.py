"""The agents that may be told their family, and never adapt."""

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from metarl.algos.config import MultiTaskSettings, TD3Config
from metarl.algos.observing import ObservingAgent
from metarl.errors import InputError
from metarl.nets.bounded import DeterministicPolicy
from metarl.nets.conditioning import UNCONDITIONED, Conditioning
from metarl.nets.feed_forward import FeedForward
from metarl.nets.policy import Policy
from metarl.sampling.agent import Memory
from metarl.tasks.benchmark import Benchmark

Network = TypeVar("Network", bound=Policy | FeedForward)


class MultiTaskAgent(ObservingAgent, Generic[Network]):
    """Memory is the trial's "family" as a one-hot, of no columns if the policy isn't told."""

    adapts = False

    def __init__(
        self,
        benchmark: Benchmark,
        config: MultiTaskSettings,
        make_policy: Callable[[int, Conditioning], Network],
    ) -> None:
        super().__init__(benchmark.spec, config)
        conditioning = _conditioning(benchmark, config)
        self._known = np.array(benchmark.train.families[: conditioning.families], str)
        self.told_family = bool(conditioning.families)
        self.policy_input_size = self.input_size + conditioning.families
        self.policy: Network = make_policy(self.policy_input_size, conditioning)

    def initial_state(self, families: Sequence[str]) -> Memory:
        one_hots = np.array(families)[:, None] == self._known
        if self._known.size and not one_hots.any(axis=1).all():
            unknown = families[int(one_hots.any(axis=1).argmin())]
            raise InputError(f"this policy is told its family, and wasn't trained on {unknown}")
        return {"family": one_hots.astype(np.float32)}

    def act(
        self, memory: Memory, observations: np.ndarray, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, dict[str, np.ndarray], Memory]:
        distributions = self.policy(self._told(memory, observations)).numpy()
        return self.policy.choose(distributions, rng), {"distribution": distributions}, memory

    def policy_inputs(self, observations: np.ndarray, families: Tensor) -> Tensor:
        """`families` are indices, in a shape that broadcasts to the observations'."""
        inputs = self.inputs(observations)
        if not self._known.size:
            return inputs
        one_hots = torch.eye(self._known.size)[families].expand(*inputs.shape[:-1], -1)
        return torch.cat([inputs, one_hots], dim=-1)

    def _told(self, memory: Memory, observations: np.ndarray) -> Tensor:
        inputs = self.inputs(observations)
        if not self._known.size:
            return inputs
        return torch.cat([inputs, torch.from_numpy(memory["family"])], dim=-1)


class _EpisodicAgent(MultiTaskAgent[Network]):
    """Memory also has a "state", which is zero when an episode begins."""

    state_size: int

    def initial_state(self, families: Sequence[str]) -> Memory:
        state = np.zeros((len(families), self.state_size), np.float32)
        return super().initial_state(families) | {"state": state}

    def begin_episode(
        self, memory: Memory, starting: np.ndarray, rng: np.random.Generator | None
    ) -> Memory:
        return memory | {"state": np.where(starting[:, None], 0, memory["state"])}


class RecurrentAgent(_EpisodicAgent[Policy]):
    def __init__(
        self,
        benchmark: Benchmark,
        config: MultiTaskSettings,
        make_policy: Callable[[int, Conditioning], Policy],
    ) -> None:
        super().__init__(benchmark, config, make_policy)
        self.state_size = self.policy.state_size

    def act(
        self, memory: Memory, observations: np.ndarray, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, dict[str, np.ndarray], Memory]:
        inputs = self._told(memory, observations)
        distributions, state = self.policy.step(inputs, torch.from_numpy(memory["state"]))
        extras = {"distribution": distributions.numpy(), "state": memory["state"]}
        actions = self.policy.choose(extras["distribution"], rng)
        return actions, extras, memory | {"state": state.numpy()}


class NoisyAgent(_EpisodicAgent[DeterministicPolicy]):
    """Its state is the exploration noise. The Gaussian kind is the one that fades at once."""

    acts_at_random = False  # when it explores, in place of adding noise

    def __init__(self, benchmark: Benchmark, config: TD3Config) -> None:
        spec = benchmark.spec
        super().__init__(
            benchmark, config, lambda inputs, told: DeterministicPolicy(inputs, spec, config, told)
        )
        self.state_size, self._std = spec.action_size, config.noise_std
        self._kept = 0.0 if config.noise == "gaussian" else 1 - config.noise_decay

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


def _conditioning(benchmark: Benchmark, config: MultiTaskSettings) -> Conditioning:
    families = len(benchmark.train.families)
    if config.task_heads and config.task_input == "none":
        raise InputError("task_heads needs the policy to know its family, but task_input is none")
    if config.task_input == "none" or families == 1:
        return UNCONDITIONED
    if benchmark.test is not None:
        raise InputError(
            f"{benchmark.name} tests on held-out tasks, so the policy may not be told its family; "
            "set task_input to none"
        )
    return Conditioning(
        families,
        embedding_size=config.embedding_size if config.task_input == "embedding" else 0,
        heads=families if config.task_heads else 1,
    )
