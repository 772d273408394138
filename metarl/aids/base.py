"""What an aid is, and the spec of an environment as an aided agent meets it."""

import copy
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from metarl.envs.features import Feature, Features
from metarl.envs.spec import EnvSpec
from metarl.envs.task import Task
from metarl.sampling.batch import EpisodeBatch


class Aid(Feature):
    """A change to the training problem that any algorithm can take. Define any of its hooks.

    `tasks`, `explore` and `rewards` apply in training alone. `features` stay with the weights, so
    they also apply wherever the policy is scored, filmed or exported.
    """

    saved: ClassVar[tuple[str, ...]] = ()  # plain attributes that snapshots keep

    def tasks(self, tasks: list[Task], rng: np.random.Generator) -> list[Task]:
        """Return the tasks to train on, one for each of those that were drawn."""
        return tasks

    def explore(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return `count` actions, and the steps for which each is held before an episode begins."""
        raise NotImplementedError

    def rewards(self, batch: EpisodeBatch) -> np.ndarray:
        """Return the [slot, time] rewards to learn from, in place of `batch.rewards`."""
        return batch.rewards

    def has_hook(self, hook: str) -> bool:
        return getattr(type(self), hook) is not getattr(Aid, hook)


class AidedSpec(EnvSpec):
    """An environment's spec, with a run's features in its observations and its action repeat."""

    def __init__(self, environment: EnvSpec, features: Features, action_repeat: int) -> None:
        own: dict[str, Any] = {
            "_environment": environment,
            "_features": features,
            "_action_repeat": action_repeat,
            "observation_size": features.size,
        }
        if features:
            own["observation_space"] = spaces.Box(-np.inf, np.inf, (features.size,), np.float32)
        vars(self).update(vars(environment) | own)

    _environment: EnvSpec
    _features: Features
    _action_repeat: int

    @property
    def environment(self) -> EnvSpec:
        return self._environment

    @property
    def features(self) -> Features:
        return self._features

    @property
    def action_repeat(self) -> int:
        return self._action_repeat

    @property
    def observation_layout(self) -> Any:
        """The environment's, whose columns keep their places."""
        return self._environment.observation_layout

    @property
    def observation_dtype(self) -> type[np.number]:
        return np.float32 if self._features else self._environment.observation_dtype


def aided(environment: EnvSpec, features: Sequence[Feature], action_repeat: int) -> EnvSpec:
    if not features and action_repeat == 1:
        return environment
    return AidedSpec(environment, Features(environment.observation_size, features), action_repeat)


def aided_like(spec: EnvSpec, environment: EnvSpec, *, told_rewards: bool = True) -> EnvSpec:
    """Another environment's spec, with the features and the action repeat of `spec`."""
    if spec.environment is spec:
        return environment
    features = copy.copy(spec.features)
    features.told_rewards = told_rewards
    return AidedSpec(environment, features, spec.action_repeat)
