"""A team whose members all play one policy."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from metarl.algos.multi_task.agent import MultiTaskAgent
from metarl.envs.spec import EnvSpec
from metarl.sampling.agent import Agent, Memory
from metarl.sampling.batch import EpisodeBatch


class SharedTeam(Agent):
    """A team's agent, which plays each team member as a trial of the one agent `member`.

    Its memory is [trial, member, ...].
    """

    adapts = False

    def __init__(self, spec: EnvSpec, member: MultiTaskAgent[Any]) -> None:
        super().__init__(spec)
        self.member = member
        self.told_family = member.told_family
        self.members = spec.action_size // member.spec.action_size

    def initial_state(self, families: Sequence[str]) -> Memory:
        return self._by_team(self.member.initial_state(np.repeat(families, self.members).tolist()))

    def begin_episode(
        self, memory: Memory, starting: np.ndarray, rng: np.random.Generator | None
    ) -> Memory:
        starting = starting.repeat(self.members)
        return self._by_team(self.member.begin_episode(by_member(memory), starting, rng))

    def act(
        self, memory: Memory, observations: np.ndarray, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, dict[str, np.ndarray], Memory]:
        views = _as_trials(self._views(observations))
        actions, extras, memory = self.member.act(by_member(memory), views, rng)
        extras = self._by_team(extras | {"own_action": actions})
        layout = self.member.spec.action_layout
        own = layout.vectors(extras["own_action"]) if layout.discrete else extras["own_action"]
        # A joint action has every member's numbers, and then every member's choices.
        parts = (part.reshape(len(own), -1) for part in np.split(own, [layout.numbers], axis=-1))
        return np.concatenate([*parts], axis=-1), extras, self._by_team(memory)

    def split(self, batch: EpisodeBatch) -> EpisodeBatch:
        """The batch with a slot for each member, with the team's rewards and ends.

        A member that has left goes on to the episode's end, so that it gets credit for what the
        others earn after it. The extra "present" marks the steps that it played.
        """

        def each(array: np.ndarray) -> np.ndarray:
            return array.repeat(self.members, axis=0)

        def own(array: np.ndarray) -> np.ndarray:
            return _as_trials(array.swapaxes(1, 2))

        same = (
            "families",
            "task_ids",
            "first_steps",
            "explored_steps",
            "rewards",
            "raw_rewards",
            "valid",
            "terminated",
            "truncated",
        )
        extras = {name: own(array) for name, array in batch.agent_infos.items()}
        observations = own(self._views(batch.observations))
        return dataclasses.replace(
            batch,
            **{name: each(getattr(batch, name)) for name in same},
            observations=observations,
            actions=extras.pop("own_action"),
            last_observations=_as_trials(self._views(batch.last_observations)),
            first_observations=_as_trials(self._views(batch.first_observations)),
            final_observations=own(self._views(batch.next_observations))[each(batch.done)],
            agent_infos=extras | {"present": observations[..., -1] > 0},
            env_infos={name: each(array) for name, array in batch.env_infos.items()},
        )

    def _views(self, observations: np.ndarray) -> np.ndarray:
        """Each member's [..., member, _] input: its mask, its one-hot, and what it sees."""
        shape = (*observations.shape[:-1], self.members)
        mask = self.spec.action_mask
        masks, seen = np.split(observations, [mask.stop if mask else 0], axis=-1)
        names = np.broadcast_to(np.eye(self.members, dtype=np.float32), (*shape, self.members))
        return np.concatenate([masks.reshape(*shape, -1), names, seen.reshape(*shape, -1)], axis=-1)

    def _by_team(self, arrays: Memory) -> Memory:
        size = self.members
        return {k: x.reshape(len(x) // size, size, *x.shape[1:]) for k, x in arrays.items()}


def by_member(memory: Memory) -> Memory:
    return {name: _as_trials(array) for name, array in memory.items()}


def _as_trials(array: np.ndarray) -> np.ndarray:
    return array.reshape(array.shape[0] * array.shape[1], *array.shape[2:])
