"""Rewards and ends that a game gives for each member of a team, and what they mean for the team."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from metarl.envs.env_checks import one_number
from metarl.errors import InputError

_OPPOSED = -0.5  # the cosine between two members' rewards, each less its median


def members_of(space: spaces.Space) -> list[Any]:
    """The indices of a Tuple or the keys of a Dict, each of which may be a member's part."""
    if isinstance(space, spaces.Tuple):
        return list(range(len(space)))
    return list(space.keys()) if isinstance(space, spaces.Dict) else []


def for_each(members: Sequence[Any], what: str, value: Any) -> list[float] | None:
    """Each member's number, if `value` has one for each."""
    if isinstance(value, Mapping):
        if value.keys() != set(members):
            return None
        values = [value[member] for member in members]
    elif isinstance(value, list | tuple) or np.ndim(value):
        values = list(value)
    else:
        return None
    if not members or len(values) != len(members):
        return None
    return [one_number(f"each member's {what}", own) for own in values]


def outcome(
    members: Sequence[Any], reward: Any, terminated: Any, truncated: Any
) -> tuple[float, bool, bool]:
    """A step's reward and ends, from one value of each, or from one for each of `members`.

    A team earns its members' mean, and its episode ends once that of every member has.
    """
    if not members and isinstance(reward, float) and type(terminated) is type(truncated) is bool:
        return reward, terminated, truncated  # the usual case, and quick

    def numbers(what: str, value: Any) -> list[float]:
        if members and (own := for_each(members, what, value)):
            return own
        try:
            return [one_number(f"step's {what}", value)] * max(len(members), 1)
        except InputError as error:
            raise InputError(
                f"{error}. A team may give one for each entry of a Tuple or Dict of actions; "
                "convert anything else with --wrappers"
            ) from None

    rewards = numbers("reward", reward)
    ended = numbers("terminated", terminated is not None and terminated)
    cut = numbers("truncated", truncated is not None and truncated)
    over = all(map(any, zip(ended, cut, strict=True)))
    # Equal rewards are their own mean, to the last bit.
    mean = rewards[0] if len(set(rewards)) == 1 else sum(rewards) / len(rewards)
    return mean, all(ended), over and any(cut)


def require_cooperative(name: str, members: Sequence[Any], rewards: Sequence[Any]) -> None:
    """Refuse a competitive game, given [step, member] rewards from random play."""
    changes = (np.array(rewards) - np.median(rewards, axis=0)).T
    for (one, a), (other, b) in itertools.combinations(zip(members, changes, strict=True), 2):
        foes = ("adversary" in str(one)) != ("adversary" in str(other)) and (a != b).any()
        if foes or a @ b < _OPPOSED * np.linalg.norm(a) * np.linalg.norm(b):
            raise InputError(
                f"{name} is competitive: {one} and {other} play against each other, and "
                "metarl trains one team for the mean of its members' rewards"
            )
