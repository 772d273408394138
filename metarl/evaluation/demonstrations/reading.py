"""Demonstrations as an agent would have seen and played them."""

from pathlib import Path

import numpy as np
from gymnasium import spaces

from metarl.envs.spec import EnvSpec
from metarl.errors import InputError, notices
from metarl.evaluation.demonstrations.archives import read_archive
from metarl.evaluation.demonstrations.minari_sets import find_data, read_data_set
from metarl.evaluation.demonstrations.shown import Shown, require_room
from metarl.learners.relabeller import Trajectories, as_played
from metarl.learners.replay import Transitions
from metarl.tasks.benchmark import Benchmark

# How far past its bounds an action lies, in widths of its range.
_ROUNDING, _FAR, _FAR_UNCLIPPED = 0.01, 1, 10


def read_demonstrations(path: Path, benchmark: Benchmark) -> Trajectories:
    """The scored episodes, with no rewards."""
    spec = benchmark.spec
    shown = _shown(path, spec)
    if not shown.scored.any():
        raise InputError(f"{path} has no scored episode")
    _require_shapes(path, shown, benchmark)
    require_room(path, 4 * len(shown.actions) * spec.observation_size)
    kept = shown.scored.repeat(shown.lengths)
    try:
        observations, finals = (
            _flat(spec, o) for o in (shown.observations, shown.final_observations)
        )
        actions = _agents_actions(spec, shown)
    except (AssertionError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} doesn't fit {benchmark.name}'s spaces: {error}") from None
    for name, array in (
        ("observations", observations),
        ("observations", finals),
        ("actions", actions),
    ):
        if not np.isfinite(array).all():
            raise InputError(f"the {name} in {path} aren't all finite numbers, in float32")
    if not spec.discrete:
        _require_bounds(path, benchmark, actions[kept], shown.ours)
        actions = actions if shown.ours else as_played(spec, actions)
    following = np.roll(observations, -1, axis=0)
    following[shown.lengths.cumsum() - 1] = finals
    steps = Transitions(observations, actions, np.zeros(len(actions)), following, shown.terminated)
    return Trajectories(steps.at(kept), shown.lengths[shown.scored])


def _shown(path: Path, spec: EnvSpec) -> Shown:
    if folder := find_data(path):
        return read_data_set(folder, spec)
    if (path / "dataset_info.json").is_file():
        raise InputError(
            f"{path} is a Hugging Face data set, as newer releases of the imitation library save "
            "them; docs/algorithms/imitation.md says how to write its episodes as an .npz"
        )
    if not path.is_file():
        what = "Minari data set in" if path.is_dir() else "file of demonstrations at"
        raise InputError(f"there is no {what} {path}")
    return read_archive(path)


def _require_shapes(path: Path, shown: Shown, benchmark: Benchmark) -> None:
    """Each is flat or as its space has it, give or take axes of one value."""
    spec = benchmark.spec
    wanted = (spec.observation_size,), () if spec.discrete else (spec.action_size,)

    def fits(array: np.ndarray, flat: tuple[int, ...], space: spaces.Space) -> bool:
        if array.dtype == object:
            return space.shape is None
        shapes = (array.shape[1:], flat, flat if space.shape is None else space.shape)
        found, *allowed = ([side for side in shape if side != 1] for shape in shapes)
        return found in allowed

    for seen in (shown.observations, shown.final_observations):
        if not (
            fits(seen, wanted[0], spec.observation_space)
            and fits(shown.actions, wanted[1], spec.action_space)
        ):
            raise InputError(
                f"{path} has observations of shape {seen.shape[1:]} and actions of shape "
                f"{shown.actions.shape[1:]}, but {benchmark.name} has {wanted[0]} and {wanted[1]}"
            )


@np.errstate(over="ignore")
def _flat(spec: EnvSpec, seen: np.ndarray) -> np.ndarray:
    if seen.dtype != object and seen[0].size == spec.observation_size:
        return seen.reshape(len(seen), -1).astype(np.float32)
    return np.array([spec.flatten(each) for each in seen], np.float32).reshape(
        len(seen), spec.observation_size
    )


@np.errstate(over="ignore")
def _agents_actions(spec: EnvSpec, shown: Shown) -> np.ndarray:
    """metarl's own files have them so already. Others have the environment's, or flat vectors."""
    layout, actions = spec.action_layout, shown.actions
    if layout.discrete:
        return layout.encode(actions + layout.choices[0].first[0] * shown.ours)
    if actions.dtype == object or actions[0].size != layout.size:
        return layout.encode(actions)
    actions = actions.reshape(len(actions), -1) - layout.origin * (not shown.ours)
    choices = actions[:, layout.numbers :]
    if layout.choices and (layout.groups.one_hots(layout.groups.best(choices)) != choices).any():
        raise ValueError(f"its flat actions lack a one-hot for each choice in {layout.space}")
    return actions.astype(np.float32)


def _require_bounds(path: Path, benchmark: Benchmark, actions: np.ndarray, ours: bool) -> None:
    """Actions in other units would all be clipped to a bound, and teach nothing."""
    layout = benchmark.spec.action_layout
    space, low, high = layout.space, layout.low, layout.high
    widths = np.where(np.isfinite(high - low) & (high > low), high - low, 1)
    past = (np.maximum(low - actions, actions - high) / widths).max(axis=1)
    # metarl saves what a policy asked for, and one that keeps to a bound asks for much more.
    odd, wrong = (_FAR, _FAR_UNCLIPPED) if ours else (_ROUNDING, _ROUNDING)
    if past.max() <= odd:
        return
    example = np.array2string(actions[past.argmax()] + layout.origin, precision=3, threshold=8)
    problem = (
        f"{path} has actions outside {benchmark.name}'s {space} in {(past > odd).sum():,} of its "
        f"{len(past):,} steps, such as {example}"
    )
    if (past > wrong).mean() > 0.5 or (past.max() > _FAR and not ours):
        raise InputError(
            f"{problem}; convert them to its units, or clip them if that is how they were played"
        )
    notices.warning("%s; they count as clipped", problem)
