"""Converting between an agent's flat rows and Minari's batches, with an array in each leaf."""

from typing import Any

import numpy as np
from gymnasium import spaces

from metarl.envs.boundary.entries import nested
from metarl.envs.spec import EnvSpec


def stored_space(spec: EnvSpec) -> spaces.Space:
    """The environment's observation space, or a flat one if the agent sees only some of it."""
    if spec.leave_out:
        return spaces.Box(-np.inf, np.inf, (spec.observation_size,))
    return spec.observation_space


def stored_observations(spec: EnvSpec, rows: np.ndarray) -> Any:
    return rows if spec.leave_out else spec.observation_layout.unflatten(rows)


def stored_actions(spec: EnvSpec, actions: np.ndarray) -> Any:
    layout, played = spec.action_layout, spec.playable(actions)
    if played.dtype != object:
        return played
    leaves = {entry.path: np.stack(list(map(entry.pick, played))) for entry in layout.entries}
    return nested(layout.space, leaves)


def with_tuples(infos: Any) -> Any:
    """Minari stores a tuple as a dict, and among the infos it doesn't turn that back."""
    if not isinstance(infos, dict):
        return infos
    places = [f"_index_{place}" for place in range(len(infos))]
    if infos and infos.keys() == set(places):
        return tuple(with_tuples(infos[place]) for place in places)
    return {key: with_tuples(value) for key, value in infos.items()}


@np.errstate(over="ignore")
def read_observations(spec: EnvSpec, batch: Any) -> np.ndarray:
    if isinstance(batch, np.ndarray) and batch.shape[1:] == (spec.observation_size,):
        return batch.astype(np.float32)
    entries = spec.observation_layout.entries
    return np.concatenate([entry.encode(entry.pick(batch)) for entry in entries], axis=1)


@np.errstate(over="ignore")
def read_actions(spec: EnvSpec, batch: Any) -> np.ndarray:
    layout = spec.action_layout
    if layout.discrete:
        return layout.encode(batch)
    parts = [entry.encode(entry.pick(batch), float) for entry in layout.entries]
    return layout.as_played(np.concatenate(parts, axis=1) - layout.origin)
