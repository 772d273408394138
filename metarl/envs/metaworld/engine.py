"""Many Meta-World simulations side by side, on the fast or the reference path."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import isfinite
from typing import Any

import numpy as np

from metarl.envs.metaworld.fast import FamilyModel, FastSlot
from metarl.envs.metaworld.goals import Goal
from metarl.envs.metaworld.official import VERIFIED_VERSIONS, unverified_versions
from metarl.envs.metaworld.slot import Moment, ReferenceSlot, Slot
from metarl.envs.metaworld.suites import (
    ENGINES,
    HORIZON,
    OBSERVATION_SIZE,
    REWARD_VERSIONS,
    SUBSTEPS,
)
from metarl.errors import InputError, SimulationError, notices, require_choice

_METRES_PER_UNIT_ACTION = 0.01
_NEEDS_RESET = -1
_ROW = 8 * OBSERVATION_SIZE  # bytes


def choose_path(engine: str, reward_version: str) -> tuple[str, str]:
    """The path that these settings lead to, "fast" or "reference", and the reason."""
    engine = require_choice("engine", engine, ENGINES)
    reward_version = require_choice("reward version", reward_version, REWARD_VERSIONS)
    if engine == "reference":
        return "reference", "as requested"
    if reward_version != "v2":
        return "reference", "the fast path has only the v2 rewards"
    if installed := unverified_versions():
        verified = " and ".join(" ".join(release) for release in VERIFIED_VERSIONS.items())
        return "reference", f"the fast path was verified on {verified}, not on {installed}"
    return "fast", "official physics, metarl's observations and v2 rewards"


@dataclass(frozen=True)
class SlotState:
    """One slot's whole state, task included. It pickles, and fits any slot on either path."""

    goal: Goal
    moment: Moment
    observation: np.ndarray
    steps: int


class Engine:
    """Meta-World simulations side by side, one in each slot.

    MuJoCo answers a blow-up by putting the scene back in its model's pose, at time 0, and the
    official episode goes on. Here that is an error, or with `outlast_blow_ups` a notice.
    """

    def __init__(self, engine: str, reward_version: str, *, outlast_blow_ups: bool = False) -> None:
        self.path, self.reason = choose_path(engine, reward_version)
        self._asked_for = engine
        self._outlast_blow_ups = outlast_blow_ups
        self._reward_version = reward_version.lower()
        self._models: dict[str, FamilyModel] = {}
        self._slots: list[Slot] = []
        self._substeps = SUBSTEPS
        self.goals: list[Goal] = []
        self.set_goals([])

    def __getstate__(self) -> dict[str, Any]:
        """The slots' states. A plain copy would cut their views loose from the simulations."""
        started = (self.steps != _NEEDS_RESET).nonzero()[0].tolist()
        return {
            "engine": self._asked_for,
            "reward_version": self._reward_version,
            "outlast_blow_ups": self._outlast_blow_ups,
            "goals": self.goals,
            "states": {index: self.get_state(index) for index in started},
        }

    def __setstate__(self, saved: dict[str, Any]) -> None:
        names = "engine", "reward_version", "outlast_blow_ups"
        Engine.__init__(self, **{name: saved[name] for name in names})
        self.set_goals(saved["goals"])
        for index, state in saved["states"].items():
            self.set_state(index, state)

    def set_goals(self, goals: Sequence[Goal]) -> None:
        """Make one slot for each goal. All need a reset afterwards."""
        spare = defaultdict(list)
        for goal, slot in zip(self.goals, self._slots, strict=True):
            spare[goal.family].append(slot)
        reused = [spare[goal.family].pop() if spare[goal.family] else None for goal in goals]
        # Drop the rest before building more: a reference slot holds over 20 MB.
        spare.clear()
        self._slots.clear()
        self._slots = [
            slot or self._new_slot(goal.family) for slot, goal in zip(reused, goals, strict=True)
        ]
        self.goals = list(goals)
        self.observations = np.zeros((len(goals), OBSERVATION_SIZE))
        self._observation_rows = self.observations.reshape(-1).view(np.uint8).data
        self.targets = np.zeros((len(goals), 3))  # hidden or not
        self.steps = np.full(len(goals), _NEEDS_RESET)

    def divide_steps(self, substeps: int) -> None:
        """Take so many substeps from now on. Fewer than the official five are for training."""
        if substeps != self._substeps:
            self._substeps = substeps
            # An exact step starts from the last one's closing pass, which a coarse one leaves out.
            for index in (self.steps != _NEEDS_RESET).nonzero()[0].tolist():
                self.set_state(index, self.get_state(index))

    def reset(self, indices: Iterable[int]) -> None:
        for index in indices:
            self.observations[index] = self._slots[index].reset(self.goals[index])
            self.targets[index] = self._slots[index].target
            self.steps[index] = 0

    def step(self, actions: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Step each slot `counts` times, update `observations`, and give rewards and successes."""
        self._require_steppable(actions, counts > 0)
        # In the action's own dtype, as the official step does it.
        moves = (np.minimum(np.maximum(actions, -1), 1) * _METRES_PER_UNIT_ACTION).tolist()
        rewards = [0.0] * len(counts)
        successes = [False] * len(counts)
        rows = self._observation_rows
        substeps = self._substeps
        # A slot takes all its steps while its simulation is in the processor's caches.
        for index, count in enumerate(counts.tolist()):
            slot = self._slots[index]
            action = actions[index]
            move = moves[index]
            start = index * _ROW
            for _ in range(count):
                stable = slot.simulate(action, move, substeps)
                if not stable:
                    self._report_blow_up(index)
                rows[start : start + _ROW], reward, success = slot.result()
                rewards[index] += reward
                successes[index] |= bool(success)
                if not stable:
                    slot.after_blow_up()
        if not isfinite(self.observations.sum() + sum(rewards)):
            raise self._unstable(int(np.isfinite(self.observations.sum(1) + rewards).argmin()))
        self.steps += counts
        return np.array(rewards), np.array(successes)

    def get_state(self, index: int) -> SlotState:
        if self.steps[index] == _NEEDS_RESET:
            raise InputError(f"slot {index} has no state yet; call reset() first")
        moment = self._slots[index].save()
        observation = self.observations[index].copy()
        return SlotState(self.goals[index], moment, observation, int(self.steps[index]))

    def set_state(self, index: int, state: SlotState) -> None:
        if state.goal.family != self.goals[index].family:
            self._slots[index] = self._new_slot(state.goal.family)
        self.goals[index] = state.goal
        self.reset([index])
        self._slots[index].restore(state.moment, state.observation)
        self.observations[index] = state.observation
        self.steps[index] = state.steps

    def _new_slot(self, family: str) -> Slot:
        if self.path == "reference":
            return ReferenceSlot(family, self._reward_version)
        if family not in self._models:
            self._models[family] = FamilyModel(family)
        return FastSlot(self._models[family])

    def _require_steppable(self, actions: np.ndarray, active: np.ndarray) -> None:
        steps = self.steps[active].tolist()
        if _NEEDS_RESET in steps or HORIZON in steps:
            index = int((active & np.isin(self.steps, (_NEEDS_RESET, HORIZON))).argmax())
            raise InputError(f"slot {index} has no episode under way; call reset() first")
        if not np.isfinite(actions).all():
            broken = active & ~np.isfinite(actions).all(axis=1)
            if broken.any():
                index = int(broken.argmax())
                raise SimulationError(f"{self._where(index)}: action {actions[index]} isn't finite")

    def _report_blow_up(self, index: int) -> None:
        if not self._outlast_blow_ups:
            raise self._unstable(index)
        notices.warning(
            "%s: the simulation went unstable. As in Meta-World itself, the episode goes on from "
            "the scene's initial pose",
            self._where(index),
        )

    def _unstable(self, index: int) -> SimulationError:
        error = SimulationError(f"{self._where(index)}: the simulation went unstable")
        self.steps[:] = _NEEDS_RESET  # the others have moved without being observed
        return error

    def _where(self, index: int) -> str:
        return f"{self.goals[index]}, slot {index}, step {self.steps[index]}"
