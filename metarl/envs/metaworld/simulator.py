"""The engine behind the rollout loop's interface."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from metarl.envs.metaworld.disguise import Disguised, Views
from metarl.envs.metaworld.engine import Engine, SlotState, choose_path
from metarl.envs.metaworld.slot import Moment
from metarl.envs.metaworld.suites import (
    FRAME_SIZE,
    GOAL,
    HAND,
    HORIZON,
    OBJECT,
    SECOND_OBJECT,
    SUBSTEPS,
)
from metarl.envs.metaworld.vector import action_space, observation_space
from metarl.envs.spec import EnvSpec
from metarl.envs.task import Simulator, Slots, Step, Task

_HIDDEN_GOALS = {
    "action_repeat": 2,
    "episode_length": 160,
    "success_bonus": 3.0,
    "disguise": 0.04,
    "reward_slope": True,
    "goal_weight": 0.1,
}
_VISIBLE_GOALS = {
    "action_repeat": 4,
    "episode_length": 120,
    "random_start_steps": 24,
    "success_bonus": 3.0,
}


def metaworld_spec(*, goal_visible: bool) -> EnvSpec:
    positions = (HAND, OBJECT, GOAL) if goal_visible else (HAND, OBJECT)
    return EnvSpec(
        observation_space(),
        action_space(),
        HORIZON,
        goal_size=3,
        frame_size=FRAME_SIZE,
        positions=positions,
        orientations=tuple(f + o + 3 for f in (0, FRAME_SIZE) for o in (OBJECT, SECOND_OBJECT)),
    )


@dataclass(frozen=True)
class MetaWorldSimulator(Simulator):
    engine: str
    reward_version: str
    slots_a_shard = 15
    has_coarse_physics = True

    def open(self, spec: EnvSpec) -> Slots:
        return MetaWorldSlots(Engine(self.engine, self.reward_version, outlast_blow_ups=True))

    @property
    def repeats_itself(self) -> bool:
        """Whether the path is the fast one. The reference path, a check, plays every episode."""
        return choose_path(self.engine, self.reward_version)[0] == "fast"

    @property
    def experts_overshoot(self) -> bool:
        return True

    def describe(self) -> dict[str, str]:
        path, reason = choose_path(self.engine, self.reward_version)
        return {"engine": path, "engine_reason": reason, "reward_version": self.reward_version}

    def bytes_needed(self, slots: int, families: int) -> int:
        if choose_path(self.engine, self.reward_version)[0] == "reference":
            return slots * 20_000_000
        return slots * 1_000_000 + families * 5_000_000

    def recommended_aids(
        self, families: int, *, held_out: bool, new_families: bool
    ) -> dict[str, Any]:
        aids = _HIDDEN_GOALS if held_out else _VISIBLE_GOALS
        if families > 10:  # among which some need a grasp that noise seldom finds
            aids = aids | {"object_bonus": 3.0, "success_bonus": 8.0 if held_out else 10.0}
        if new_families:  # whose objects lie and turn in ways that training never showed
            aids = aids | {"disguise": 0.08, "orientations": False}
        return aids | ({"task_sampler": "unsolved"} if families > 1 else {})

    def disguised(self, task: Task, spread: float, rng: np.random.Generator) -> Task:
        return replace(task, params=Disguised.draw(task.params, spread, rng))


class MetaWorldSlots(Slots):
    """The engine's slots. A task's `params` is a `Goal`, which may be `Disguised`."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def set_tasks(self, tasks: Sequence[Task]) -> None:
        self._views = Views([task.params for task in tasks])
        self._engine.set_goals(self._views.goals)

    def coarsen(self, substeps: int) -> None:
        self._engine.divide_steps(substeps or SUBSTEPS)

    def reset(self, mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        self._engine.reset(mask.nonzero()[0])
        self._update_views()
        return self._views.observations(self._engine.observations)

    def step(self, actions: np.ndarray, active: np.ndarray, rng: np.random.Generator) -> Step:
        return self.hold(actions, active, rng)[0]

    def hold(
        self, actions: np.ndarray, counts: np.ndarray, rng: np.random.Generator
    ) -> tuple[Step, np.ndarray]:
        engine = self._engine
        # A slot at its horizon still gets one step, which the engine refuses.
        counts = np.minimum(counts, np.maximum(HORIZON - engine.steps, 1))
        rewards, successes = engine.step(self._views.real_actions(actions), counts)
        step = Step(
            observations=self._views.observations(engine.observations),
            rewards=rewards,
            terminated=np.zeros(len(counts), bool),
            truncated=engine.steps == HORIZON,
            successes=successes,
            goals=self._targets.copy(),
        )
        return step, counts

    def save(self) -> list[dict[str, Any]]:
        states = map(self._engine.get_state, range(len(self._engine.goals)))
        return [{**vars(s.moment), "observation": s.observation, "steps": s.steps} for s in states]

    def restore(self, saved: list[dict[str, Any]]) -> np.ndarray:
        for index, (goal, slot) in enumerate(zip(self._engine.goals, saved, strict=True)):
            moment = Moment(slot["physics"], slot["latches"])
            self._engine.set_state(
                index, SlotState(goal, moment, slot["observation"], slot["steps"])
            )
        self._update_views()
        return np.ones(len(saved), bool)

    def _update_views(self) -> None:
        """Work out the disguises' offsets and the targets, which hold until the next reset."""
        self._views.find_points(self._engine.observations)
        self._targets = self._views.targets(self._engine.targets)
