"""A PettingZoo parallel environment as one Gymnasium environment, and the spec of its team."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from metarl.envs.boundary.actions import ActionLayout
from metarl.envs.boundary.entries import READABLE, Path, leaves, nested
from metarl.envs.env_checks import one_number
from metarl.envs.members import for_each, members_of, outcome, require_cooperative
from metarl.envs.spec import ACTION_MASK, EnvSpec
from metarl.errors import InputError

MEMBERS = "members"  # the entry of an observation that holds what each sees
_TRIAL_STEPS = 300


def is_pettingzoo(env: Any) -> bool:
    """Whether `env` is PettingZoo's, whose spaces are methods that take a member's name."""
    return callable(getattr(env, "observation_space", None))


class TeamEnv(gymnasium.Env):
    """A team's game, whose action is a tuple of the members' and whose reward is their mean.

    A member that is out of play is not "present", sees zeros, and may choose only first options.
    """

    def __init__(self, game: Any) -> None:
        self._game = game
        self.metadata = getattr(game, "metadata", {})
        self._name = self.metadata.get("name", type(game).__name__)
        if hasattr(game, "agent_iter"):
            raise self._turn_based("; if its members can act at once, name its parallel_env")
        self.members = list(getattr(game, "possible_agents", ()))
        if not self.members:
            raise InputError(f"{self._name} must list its members in possible_agents")
        self.action_space = spaces.Tuple(map(game.action_space, self.members))
        self._layouts = [ActionLayout(space) for space in self.action_space]
        self.sights = [_without_mask(game.observation_space(name)) for name in self.members]
        self._masks = not any(layout.numbers for layout in self._layouts)
        seen: dict[str, Any] = {
            MEMBERS: spaces.Tuple(spaces.Dict(view_of(each)) for each in self.sights)
        }
        mask: Any = {ACTION_MASK: spaces.MultiBinary(sum(layout.size for layout in self._layouts))}
        self.observation_space = spaces.Dict(mask | seen if self._masks else seen)
        self._blanks = [_blank(space) for space in self.sights]
        self._base = getattr(game, "unwrapped", game)
        self._own_limit: int | None = None

    @property
    def max_episode_length(self) -> int | None:
        """The game's time limit, which can be set."""
        return min((each.max_cycles for each in self._limit_keepers()), default=None)

    @max_episode_length.setter
    def max_episode_length(self, steps: int) -> None:
        self._own_limit = steps
        for each in self._limit_keepers():
            each.max_cycles = steps

    def _limit_keepers(self) -> list[Any]:
        """The objects with a `max_cycles`. Pursuit, Multiwalker and Pong keep it in an `env`."""
        layers = self._base, getattr(self._base, "env", None)
        return [each for each in layers if getattr(each, "max_cycles", None)]

    @property
    def render_mode(self) -> str | None:
        return getattr(self._base, "render_mode", None)

    @render_mode.setter
    def render_mode(self, mode: str | None) -> None:
        self._base.render_mode = mode

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._succeeded: dict[Any, bool] = {}
        observations, infos = self._game.reset(seed=seed, options=options)
        if self._own_limit:  # a reset may build the game anew, as Pong's does
            self.max_episode_length = self._own_limit
        return self._joint(observations, infos, self._game.agents), {}

    def step(self, action: Sequence[Any]) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        playing = self._game.agents
        actions = {name: a for name, a in zip(self.members, action, strict=True) if name in playing}
        observations, rewards, terminations, truncations, infos = self._game.step(actions)
        self._rewards = [one_number(f"{m}'s reward", rewards.get(m, 0)) for m in self.members]
        over = not self._game.agents
        # Nothing follows a termination, even one on the time limit's step.
        cut = [m for m in self.members if over and truncations.get(m) and not terminations.get(m)]
        # A critic estimates what would have followed a time limit, so it must see who was there.
        joint = self._joint(observations, infos, cut if over else self._game.agents)
        reward = sum(self._rewards) / len(self.members)
        return joint, reward, over and not cut, bool(cut), self._info(infos)

    def render(self) -> Any:
        return self._game.render()

    def close(self) -> None:
        self._game.close()

    def require_cooperative(self) -> None:
        """Refuse a competitive game. PettingZoo doesn't mark them, so this plays it at random."""
        rng = np.random.default_rng(0)
        rows = []
        over = True
        for seed in range(_TRIAL_STEPS):
            if over:
                self.reset(seed=seed)
            pairs = zip(self._layouts, self._allowed, strict=True)
            over = any(self.step([_random_action(*pair, rng) for pair in pairs])[2:4])
            rows.append(self._rewards)
        require_cooperative(self._name, self.members, rows)

    def _turn_based(self, hint: str = "") -> InputError:
        return InputError(
            f"{self._name} is turn-based, and metarl trains teams that act at once{hint}"
        )

    def _joint(self, observations: Any, infos: Any, present: Sequence[Any]) -> dict[str, Any]:
        if strays := [name for name in present if name not in self.members]:
            raise InputError(
                f"{strays[0]} plays, but isn't among the possible_agents of {self._name}"
            )
        views = []
        self._allowed = []
        for name, blank, layout in zip(self.members, self._blanks, self._layouts, strict=True):
            here = name in present and name in observations
            seen = observations[name] if here else blank
            info = infos.get(name) or {}
            if "active_agent" in info:  # as PettingZoo's turn_based_aec_to_parallel marks them
                raise self._turn_based()
            views.append({"observation": seen, "present": [here]})
            self._allowed.append(self._mask(name, layout, seen, info) if here else _idle(layout))
        return {ACTION_MASK: np.concatenate(self._allowed), MEMBERS: tuple(views)}

    def _mask(self, name: Any, layout: ActionLayout, seen: Any, info: Any) -> np.ndarray:
        own = seen if isinstance(seen, Mapping) and ACTION_MASK in seen else info
        if (given := own.get(ACTION_MASK)) is None:
            return np.ones(layout.size, np.int8)
        if not self._masks:
            raise InputError(
                f"{name} has an action mask, so every member's actions must be choices"
            )
        mask = np.hstack(given)
        if mask.size != layout.size:
            raise InputError(
                f"{name}'s action mask has {mask.size} values, but it has {layout.size} actions"
            )
        return (mask != 0).astype(np.int8)

    def _info(self, infos: Any) -> dict[str, Any]:
        """The members' infos by name, and a success once every member has succeeded."""
        for name in self.members:
            own = infos.get(name) or {}
            if (flag := own.get("success", own.get("is_success"))) is not None:
                done = one_number(f"{name}'s success", flag) > 0
                self._succeeded[name] = self._succeeded.get(name, False) or done
        success = sum(self._succeeded.values()) == len(self.members)
        flags = {"success": success} if self._succeeded else {}
        return {str(name): info for name, info in infos.items()} | flags


def view_of(sight: spaces.Space) -> dict[str, spaces.Space]:
    return {"observation": sight, "present": spaces.MultiBinary(1)}


def presence(spec: EnvSpec, action: Path) -> int | None:
    """The column that says if the member with this entry of a team's actions is in play."""
    return spec.observation_layout.first_column((MEMBERS, *action[:1], "present"))


def _without_mask(space: spaces.Space) -> spaces.Space:
    if not isinstance(space, spaces.Dict):
        return space
    return spaces.Dict([(key, own) for key, own in space.items() if key != ACTION_MASK])


def _blank(space: spaces.Space) -> Any:
    def first(leaf: Any) -> Any:
        return np.zeros(leaf.shape or (), leaf.dtype) + getattr(leaf, "start", 0)

    return nested(space, {p: first(x) if isinstance(x, READABLE) else x for p, x in leaves(space)})


def _idle(layout: ActionLayout) -> np.ndarray:
    mask = np.zeros(layout.size, np.int8)
    mask[layout.numbers + np.cumsum(layout.options) - layout.options] = 1
    return mask


def _random_action(layout: ActionLayout, allowed: np.ndarray, rng: np.random.Generator) -> Any:
    scores = rng.uniform(-1, 1, layout.size)
    scores[layout.numbers :] += 2 * allowed[layout.numbers :]
    action = scores.argmax() if layout.discrete else layout.units.from_unit(scores)
    return layout.one_of(layout.decode(np.array([action])), 0)


def as_team(name: str, env: gymnasium.Env, team: str | None) -> TeamEnv | None:
    """The team inside `env`, if any. PettingZoo needs a form of `team`, and only it takes one."""
    found = env.unwrapped
    if not isinstance(found, TeamEnv):
        if team:
            hint = "; without it, one policy plays all" if members_of(env.action_space) else ""
            raise InputError(
                f"--team needs a PettingZoo parallel environment, and {name} isn't one{hint}"
            )
        _require_no_rivals(name, env)
        return None
    found.require_cooperative()
    if not team:
        raise InputError(
            f"{name} has {len(found.members)} members: give --team shared, for one policy that "
            "each plays on its own observation, or --team central, for one that plays them all"
        )
    return found


def _require_no_rivals(name: str, env: gymnasium.Env) -> None:
    """Refuse a competitive Gymnasium game, which sees, acts and pays for each member."""
    members = members_of(env.action_space)
    if len(members) < 2 or members != members_of(env.observation_space):
        return
    layout = ActionLayout(env.action_space)
    rng = np.random.default_rng(0)
    rows = []
    over = True
    for seed in range(_TRIAL_STEPS):
        if over:
            _, info = env.reset(seed=seed)
        allowed = np.hstack(info.get(ACTION_MASK, np.ones(layout.size)))
        _, reward, terminated, truncated, info = env.step(_random_action(layout, allowed, rng))
        if (own := for_each(members, "reward", reward)) is None:
            return
        rows.append(own)
        over = any(outcome(members, reward, terminated, truncated)[1:])
    require_cooperative(name, [f"member {member}" for member in members], rows)


def left_out_entries(env: TeamEnv, names: Sequence[str]) -> list[str]:
    """The team's entries to leave out, given the names of entries in a member's observation."""
    return [f"{MEMBERS}.{i}.observation.{name}" for i in range(len(env.members)) for name in names]


def shared_spec(spec: EnvSpec, env: TeamEnv, leave_out: Sequence[str]) -> EnvSpec:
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
