"""The agents that may be told their family, and never adapt."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from metarl.algos.agents import NormalisingAgent, initial_memory, recurrent_act
from metarl.algos.multi_task.config import MultiTaskSettings
from metarl.errors import InputError
from metarl.nets.feed_forward import FeedForward
from metarl.nets.policy import Policy
from metarl.nets.trunks import UNCONDITIONED, Conditioning
from metarl.sampling.agent import Memory
from metarl.tasks.benchmark import Benchmark

Network = TypeVar("Network", bound=Policy | FeedForward)


class MultiTaskAgent(NormalisingAgent, Generic[Network]):
    """A policy whose memory is its trial's "family": a one-hot, of no columns if it isn't told."""

    adapts = False

    def __init__(
        self,
        benchmark: Benchmark,
        config: MultiTaskSettings,
        make_policy: Callable[[int, Conditioning], Network],
    ) -> None:
        super().__init__(benchmark.spec, config)
        trained_on = benchmark.train.families
        known = config.told_families or trained_on
        if missing := [family for family in trained_on if family not in known]:
            raise InputError(f"told_families lacks the training family {missing[0]}")
        conditioning = _conditioning(benchmark, config, len(known))
        self._known = np.array(known[: conditioning.families], str)
        self._one_hots = torch.from_numpy(np.array(trained_on)[:, None] == self._known).float()
        self.told_family = bool(conditioning.families)
        self.policy: Network = make_policy(self.input_size + conditioning.families, conditioning)

    @property
    def known_families(self) -> tuple[str, ...]:
        return tuple(self._known.tolist())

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
        """The policy's inputs. `families` index the training ones, and broadcast to the rows."""
        inputs = self.inputs(observations)
        if not self.told_family:
            return inputs
        one_hots = self._one_hots[families].expand(*inputs.shape[:-1], -1)
        return torch.cat([inputs, one_hots], dim=-1)

    def _told(self, memory: Memory, observations: np.ndarray) -> Tensor:
        inputs = self.inputs(observations)
        if not self.told_family:
            return inputs
        return torch.cat([inputs, torch.from_numpy(memory["family"])], dim=-1)


class EpisodicAgent(MultiTaskAgent[Network]):
    """A multi-task agent with further memory, which starts afresh with each episode."""

    @abstractmethod
    def _episode_memory(self, trials: int) -> Memory: ...

    def initial_state(self, families: Sequence[str]) -> Memory:
        return super().initial_state(families) | self._episode_memory(len(families))

    def begin_episode(
        self, memory: Memory, starting: np.ndarray, rng: np.random.Generator | None
    ) -> Memory:
        fresh = self._episode_memory(1)
        begun = {name: memory[name].copy() for name in fresh}
        for name, row in fresh.items():
            begun[name][starting] = row
        return memory | begun


class RecurrentAgent(EpisodicAgent[Policy]):
    def _episode_memory(self, trials: int) -> Memory:
        return initial_memory(self.policy, trials)

    def act(
        self, memory: Memory, observations: np.ndarray, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, dict[str, np.ndarray], Memory]:
        return recurrent_act(self.policy, self._told(memory, observations), memory, rng)


def _conditioning(benchmark: Benchmark, config: MultiTaskSettings, families: int) -> Conditioning:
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
