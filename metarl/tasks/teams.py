"""The spec of a PettingZoo environment, for either form of team."""

from collections.abc import Sequence

import gymnasium
from gymnasium import spaces

from metarl.envs.spec import ACTION_MASK, EnvSpec
from metarl.envs.team import MEMBERS, TeamEnv, view_of
from metarl.errors import InputError


def as_team(name: str, env: gymnasium.Env, team: str | None) -> TeamEnv | None:
    """The team inside `env`, if any. PettingZoo needs a form of `team`, and only it takes one."""
    found = env.unwrapped
    if not isinstance(found, TeamEnv):
        if team:
            raise InputError(
                f"--team needs a PettingZoo parallel environment, and {name} isn't one"
            )
        return None
    found.require_cooperative()
    if not team:
        raise InputError(
            f"{name} has {len(found.members)} members: give --team shared, for one policy that "
            "each plays on its own observation, or --team central, for one that plays them all"
        )
    return found


def left_out(env: TeamEnv, names: Sequence[str]) -> list[str]:
    """The team's entries to leave out, given the names of entries in a member's observation."""
    return [f"{MEMBERS}.{i}.observation.{name}" for i in range(len(env.members)) for name in names]


def shared(spec: EnvSpec, env: TeamEnv, leave_out: Sequence[str]) -> EnvSpec:
    """The team's spec, with that of one member, who also sees which one it is."""
    if (spec.observation_space, spec.action_space) != (env.observation_space, env.action_space):
        raise InputError(
            "with --team shared, a wrapper may not change the team's spaces; wrap the PettingZoo "
            "environment itself, in a function of your own"
        )
    assert isinstance(env.action_space, spaces.Tuple)
    (sight, actions), *others = zip(env.sights, env.action_space, strict=True)
    for member, own in zip(env.members[1:], others, strict=True):
        if own != (sight, actions):
            raise InputError(
                f"{env.members[0]} and {member} have different spaces, so they can't share a "
                "policy; try --team central"
            )
    count = len(env.members)
    mask = {}
    if spec.action_mask:
        mask = {ACTION_MASK: spaces.MultiBinary(spec.action_size // count)}
    member_spec = EnvSpec(
        spaces.Dict(mask | {"member": spaces.Discrete(count)} | view_of(sight)),
        actions,
        spec.max_episode_length,
        leave_out=[f"observation.{name}" for name in leave_out],
    )
    return spec.with_member(member_spec)
