"""A run's aids, and the sampler that applies them to its training episodes."""

import dataclasses
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from metarl.aids.base import Aid, aided
from metarl.aids.config import KINDS, AidSettings, aids_in_use
from metarl.aids.exploration import Disguise, RandomStarts
from metarl.aids.features import (
    FrameDifferences,
    HiddenOrientations,
    Offsets,
    RewardSlope,
    offsets,
    positions_in,
)
from metarl.aids.rewards import ObjectBonus, SuccessBonus
from metarl.config import flat_keys
from metarl.config.parts import AIDS
from metarl.envs.task import Task
from metarl.errors import InputError
from metarl.sampling.agent import Agent
from metarl.sampling.batch import EpisodeBatch
from metarl.sampling.feedback import TaskFeedback
from metarl.sampling.sampler import Sampler
from metarl.sampling.shard import Shard
from metarl.state import held_state, load_held_state
from metarl.system import user_code
from metarl.tasks.benchmark import Benchmark


class Aids:
    """The aids of one run. `spec` is what its agents are built on."""

    def __init__(
        self, settings: AidSettings, benchmark: Benchmark, unoffered: Collection[str] = ()
    ) -> None:
        """`unoffered` names the aids whose names an algorithm uses for settings of its own."""
        self.settings, self._benchmark = settings, benchmark
        self._unoffered = unoffered
        if settings.coarse_physics and not benchmark._simulator().has_coarse_physics:
            raise InputError(f"only Meta-World has coarse physics, and not {benchmark.name}")
        self.parts = dict(_parts(settings, benchmark))
        features = self.with_hook("features")
        if features and benchmark.spec.member:
            raise InputError("a team that shares a policy can't take features; try --team central")
        self.spec = aided(benchmark.spec, features, settings.action_repeat)
        self.privileged_losses: list[str] = []  # auxiliary losses that read what the policy can't
        self.episode_actions = settings.episode_actions(benchmark.spec)
        # Here because every training task passes through `tasks`, which may change it.
        self.feedback = TaskFeedback(benchmark.train)

    @property
    def carried(self) -> dict[str, Any]:
        """The settings as a benchmark carries them."""
        return flat_keys.to_flat(self.settings)

    def with_hook(self, hook: str) -> list[Aid]:
        return [part for part in self.parts.values() if part.has_hook(hook)]

    def around(self, sampler: Any, progress: float = 0.0) -> "AidedSampler":
        """The sampler for training: it varies tasks, cuts episodes short and adds bonuses."""
        if isinstance(sampler, AidedSampler):
            return sampler
        return AidedSampler(sampler, self, progress)

    def tasks(self, tasks: Sequence[Task], rng: np.random.Generator) -> list[Task]:
        """The tasks as the aids change them."""
        changed = list(tasks)
        for part in self.with_hook("tasks"):
            changed = list(part.tasks(changed, rng) or ())
            if len(changed) != len(tasks) or not all(isinstance(each, Task) for each in changed):
                raise InputError(f"{type(part).__name__}.tasks must return a Task for each task")
        self.feedback.expect(changed)
        return changed

    def rewarded(self, batch: EpisodeBatch) -> EpisodeBatch:
        """The batch with its bonuses. It keeps the environment's rewards as `raw_rewards`."""
        for part in self.with_hook("rewards"):
            # A copy, so that a hook which adds in place leaves the raw rewards alone.
            rewards = part.rewards(dataclasses.replace(batch, rewards=batch.rewards.copy()))
            if np.shape(rewards) != batch.valid.shape:
                raise InputError(
                    f"{type(part).__name__}.rewards must return [slot, time], here "
                    f"{list(batch.valid.shape)}; it gave {list(np.shape(rewards))}"
                )
            batch = dataclasses.replace(batch, rewards=np.where(batch.valid, rewards, 0.0))
        return batch

    def goal_features(self, observations: np.ndarray, goals: np.ndarray) -> np.ndarray:
        """Goals for an asymmetric critic.

        One in space gets offsets if the observations have them.
        """
        if not self.settings.offsets or goals.shape[-1] != 3:
            return goals
        positions = positions_in(observations, self.spec.positions)
        # Halved, to about the size of the standardised inputs beside them.
        return np.concatenate([goals, offsets([*positions, goals]) / 2], axis=-1)

    def record(self) -> dict[str, Any]:
        """Every aid by its flag's name, as config.json and evaluations give them."""
        values = flat_keys.described(self.settings)[0]
        return {name: values[name] for name in values if name not in self._unoffered} | {
            "task_sampler": _curriculum(self._benchmark),
            "aux_loss": self.privileged_losses,
        }

    def require_usable(self, algorithm: str, refusals: Mapping[str, str]) -> None:
        """Refuse an aid if `refusals` has a reason against its setting, or against its kind."""
        used = {name: name for name in aids_in_use(vars(self.settings))}
        for name, part in self.parts.items():
            used |= {kind: name for kind in KINDS if _is_of_kind(part, kind)}
        if refused := [key for key in used if key in refusals]:
            raise InputError(
                f"{algorithm} can't take the aid {used[refused[0]]}: {refusals[refused[0]]}"
            )

    def state_dict(self) -> dict[str, Any]:
        states = {name: held_state(part) for name, part in self.parts.items()}
        return {name: state for name, state in states.items() if state}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for name, saved in state.items():
            load_held_state(self.parts[name], saved)


class AidedSampler:
    """A sampler for training episodes.

    `plain` is the one inside, which applies no aid but features.
    """

    def __init__(self, sampler: Sampler, aids: Aids, progress: float) -> None:
        self.plain, self._aids = sampler, aids
        self.progress = progress  # the share of the run's steps that were taken before this epoch

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("plain"), name)

    def start(self, agent: Agent, tasks: Sequence[Task], rng: np.random.Generator) -> list[Shard]:
        return self.plain.start(agent, self._aids.tasks(tasks, rng), rng)

    def collect(
        self, agent: Agent, shards: Sequence[Shard], **request: Any
    ) -> tuple[EpisodeBatch, list[Shard]]:
        batch, shards = self.plain.collect(agent, shards, **self._aided(**request))
        return self._aids.rewarded(batch), shards

    def play(
        self, agent: Agent, shards: Sequence[Shard], **request: Any
    ) -> tuple[EpisodeBatch, list[Shard]]:
        """As `collect`, but without the bonuses or the log's figures, so it changes no state."""
        return self.plain.play(agent, shards, **self._aided(**request))

    def _aided(self, episode_length: int | None = None, **request: Any) -> dict[str, Any]:
        settings = self._aids.settings
        limits = [n for n in (episode_length, settings.episode_length) if n is not None]
        return request | {
            "episode_length": min(limits, default=None),
            "explore": [part.explore for part in self._aids.with_hook("explore")],
            "substeps": settings.substeps_at(self.progress),
        }


def _parts(settings: AidSettings, benchmark: Benchmark) -> Iterator[tuple[str, Aid]]:
    """By name.

    Features that change the environment's columns come last, so the rest read its own.
    """
    spec, families = benchmark.spec, benchmark.train.families
    if settings.disguise:
        yield "disguise", Disguise(benchmark, settings.disguise)
    if settings.random_start_steps:
        yield "random_start_steps", RandomStarts(benchmark, settings.random_start_steps)
    if settings.success_bonus:
        yield "success_bonus", SuccessBonus(settings.success_bonus)
    if settings.object_bonus:
        yield "object_bonus", ObjectBonus(spec, families, settings.object_bonus)
    for index, choice in enumerate(dict.fromkeys(settings.aid)):
        part = AIDS.make(choice, settings, Aid, spec=spec, families=families)
        if not any(_is_of_kind(part, kind) for kind in KINDS):
            raise InputError(
                f"{user_code.name_of(choice)} must define tasks, explore, rewards or features"
            )
        yield f"{type(part).__name__}{f' ({index + 1})' if index else ''}", part
    if settings.offsets:
        yield "offsets", Offsets(spec)
    if settings.reward_slope:
        yield "reward_slope", RewardSlope(spec, settings.action_repeat, settings.reward_slope_fit)
    if not settings.orientations:
        yield "orientations", HiddenOrientations(spec)
    if settings.frame_differences:
        yield "frame_differences", FrameDifferences(spec)


def _is_of_kind(part: Aid, kind: str) -> bool:
    return part.reads_rewards if kind == "reward_features" else part.has_hook(kind)


def _curriculum(benchmark: Benchmark) -> str:
    if chosen := (benchmark._recipe or {}).get("task_sampler"):
        return str(chosen)
    return type(benchmark.train).__name__.lstrip("_") if benchmark.train.takes_feedback else "even"
