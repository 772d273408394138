"""Checking an action that was chosen earlier against the action mask of now."""

from typing import Any

from metarl.envs.spec import EnvSpec
from metarl.envs.team import presence


def forbidden(spec: EnvSpec, observations: Any, actions: Any) -> Any:
    """Whether each flat observation's mask forbids its row's action, in NumPy or PyTorch.

    As for a policy, a mask that allows nothing of a choice forbids nothing. Nor does that of a
    team's member who is out of play, whose action is never sent. The spec must have a mask.
    """
    allowed = observations[:, spec.action_mask] != 0
    layout = spec.action_layout
    if layout.discrete:
        return allowed.any(-1) & ~(allowed & (_indices(allowed) == actions[:, None])).any(-1)
    found = False
    for entry in layout.choices:
        present = presence(spec, entry.path)
        start = layout.columns[entry].start
        for options in entry.options.tolist():
            own, chosen = (rows[:, start : start + options] for rows in (allowed, actions))
            picked = _indices(own) == chosen.argmax(-1)[:, None]
            broken = own.any(-1) & ~(own & picked).any(-1)
            found = found | (broken if present is None else broken & (observations[:, present] > 0))
            start += options
    return found


def _indices(rows: Any) -> Any:
    """The index of each column, in the kind of array that `rows` are."""
    return (rows | True).cumsum(-1) - 1
