"""Snapshots and replay from format 1, in which agents made their own features."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from metarl.algos.base import Algorithm, ModularAlgorithm
from metarl.envs.spec import EnvSpec
from metarl.errors import notices
from metarl.learners.replay import Replay, Transitions
from metarl.runs.migrations.configs import notes_of

_HEADER: dict[str, Any] = {
    "seconds": 0.0,
    "best": None,
    "reached_target": False,
    "latest": {},
    "replay": [],
    "replay_ranks": 1,
}
_SCOUTS_OWN = ("views.", "top_reward")
_BOUNDLESS = 1e30  # as a variance, it standardises an input to nothing


def snapshot_from_format_1(
    snapshot: dict[str, Any], run: Path, algorithm: Algorithm[Any] | None
) -> dict[str, Any]:
    """With no `algorithm`, only the header and the names of the weights are brought up to date."""
    notes = notes_of(run) if algorithm else {}

    def agent(weights: dict[str, Any]) -> dict[str, Any]:
        if algorithm and notes.get("orientations_seen_late"):
            weights = _blind_to_orientations(weights, algorithm.benchmark.spec)
        return _scouts_weights(weights)

    if "agent" in snapshot:  # a policy alone
        return snapshot | {"agent": agent(snapshot["agent"])}
    snapshot, state = _HEADER | snapshot, snapshot["algorithm"]
    if best := snapshot["best"]:
        snapshot["best"] = best | {"agent": agent(best["agent"])}
    state = state | {"agent": agent(state["agent"]), "aids": {}, "held": {}}
    if isinstance(algorithm, ModularAlgorithm):
        state |= _built_in_state(state, algorithm, snapshot["steps"])
    for name, value in notes.get("dropped_settings", {}).items():
        notices.warning("%s trained with %s %s, which is no longer a setting", run, name, value)
    return snapshot | {"algorithm": state}


def replay_from_format_1(saved: dict[str, Any], replays: Mapping[str, Replay]) -> dict[str, Any]:
    """Replay held the environment's observations, and now holds them with their features."""
    news = dict(saved)
    for name, replay in replays.items():
        if replay.spec.features:
            steps = _with_features(saved[name]["rows"], replay.spec, name == "contexts")
            news[name] = saved[name] | {"rows": replay.packed(steps)}
    return news


def _with_features(rows: np.ndarray, spec: EnvSpec, is_context: bool) -> Transitions:
    """PEARL's contexts kept the reward's slope behind each reward."""
    slope = spec.features.from_rewards
    slope_size = slope.stop - slope.start if is_context else 0
    observation = np.float32, (spec.environment.observation_size,)
    action = np.int32 if spec.discrete else (np.float32, (spec.action_size,))
    formats = [observation, action, (np.float32, (1 + slope_size,)), observation, np.float32]
    layout = np.dtype(list(zip(Transitions._fields, formats, strict=True)), align=True)
    records = np.ascontiguousarray(rows).view(np.uint8).view(layout)[..., 0]
    steps = Transitions(*(records[name] for name in Transitions._fields)).with_features(spec)
    if slope_size:
        steps.next_observations[:, slope] = steps.rewards[:, 1:]
    return steps._replace(rewards=steps.rewards[:, 0])


def _scouts_weights(weights: dict[str, Any]) -> dict[str, Any]:
    """Scout's agent was RL2's, and now holds one as its `actor`."""
    if "views.turns" not in weights:
        return weights
    moved = ("policy.", "normaliser.")
    return {f"actor.{name}" if name.startswith(moved) else name: weights[name] for name in weights}


def _blind_to_orientations(weights: dict[str, Any], spec: EnvSpec) -> dict[str, Any]:
    """The weights of an agent that saw orientations in its previous observation alone.

    Observations now have them, so the normaliser is what hides the current ones.
    """
    if "normaliser.variance" not in weights:
        notices.warning(
            "this policy is now shown the current orientations, so it may act otherwise"
        )
        return weights
    variance = weights["normaliser.variance"].clone()
    for start in spec.orientations:
        variance[start : start + 4] = _BOUNDLESS
    return weights | {"normaliser.variance": variance}


def _built_in_state(state: dict[str, Any], algorithm: Any, steps: int) -> dict[str, Any]:
    """A built-in's parts, each of which had entries of its own, by the attribute that holds it."""
    held = {}
    if hasattr(algorithm, "collector"):
        held["collector"] = _collector(state, algorithm, steps)
    renamed = {"relabeller": "relabeller", "beliefs": "belief_learner", "underway": "hindsight"}
    held |= {new: state[old] for old, new in renamed.items() if getattr(algorithm, new, None)}
    if "priorities" in state:
        held["replay"] = {name: state[name] for name in ("priorities", "highest")}
    if "trial_bounds" in state:
        held["replay"] = {"bounds": state["trial_bounds"]}
    if "pool" in state and hasattr(algorithm, "pool"):
        goals = state.get("goals", algorithm.pool.goals)
        held["pool"] = {"origin": state["pool"], "trials": state["trials"], "goals": goals}
    aids = {"object_bonus": state["object_bonus"]} if "object_bonus" in state else {}
    learner = (
        _learner(state["learner"], algorithm) if algorithm.has_own_learner else state["learner"]
    )
    return {"held": held, "aids": aids, "learner": learner}


def _learner(state: dict[str, Any], algorithm: Any) -> dict[str, Any]:
    if "networks" in state:  # off-policy; the earliest didn't count their updates
        return {"updates": 0, **state}
    if "critic" in state:
        return {"policy_update": state["optimiser"], "critic": state["critic"]}
    # MAML's update and PETS's optimiser were the whole learner.
    first, *later = (name.lstrip("_") for name in algorithm.learner.saved)
    return {first: state} | dict.fromkeys(later)


def _collector(state: dict[str, Any], algorithm: Any, steps: int) -> dict[str, Any]:
    spec, origin = algorithm.benchmark.spec, state.get("overlap")
    if origin:
        weights = {k: x for k, x in origin["agent"].items() if not k.startswith(_SCOUTS_OWN)}
        position = _stream(origin["stream"], spec) if "stream" in origin else None
        origin = {"tasks": origin["tasks"], "rng": origin["rng"], "agent": weights}
        origin |= {"position": position, "progress": 0.0}
    # The earliest runs kept no episodes under way.
    position = algorithm.collector.state_dict()["position"]
    if "stream" in state:
        position = _stream(state["stream"], spec)
    return {"steps": steps, "origin": origin, "position": position}


def _stream(stream: dict[str, Any], spec: EnvSpec) -> dict[str, Any]:
    """Episodes under way, which had no features, and kept random starts in their memory."""
    shards = []
    for shard in stream["shards"]:
        memory = {
            k: x for k, x in shard["memory"].items() if k not in ("held_action", "held_steps")
        }
        if underway := shard["underway"]:
            seen = spec.features.at_start(underway["observations"])
            underway = underway | {"observations": seen, "first_observations": seen, "history": {}}
        shards.append(shard | {"memory": memory, "underway": underway})
    return stream | {"shards": shards, "rounds": {"ended": [], "passed_over": [], "over": False}}
