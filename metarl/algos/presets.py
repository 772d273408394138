"""What the algorithms' configs and presets share. Quick to import: no PyTorch."""

import inspect
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, cast

from metarl.config.settings import Settings, architecture, setting

if TYPE_CHECKING:
    from metarl.envs.spec import EnvSpec
    from metarl.tasks.benchmark import Benchmark

PRESETS = ("default", "paper", "smoke")

# What differs from the defaults of the algorithm's config, TrainConfig and TaskSamplerOptions.
Preset = dict[str, Any]

_LARGE_IMAGE = 36  # pixels each way
_LARGE_INPUT = 50  # which would saturate a first layer
_SMALL_ACTION = 0.25
_LONG_EPISODE = 100


@dataclass(frozen=True, kw_only=True)
class Traits:
    """What a benchmark is like. Presets ask nothing else, so a user's benchmark gets one too."""

    families: int
    horizon: int
    action_size: int
    one_task: bool
    held_out: bool  # some tasks are
    new_families: bool  # whole families are
    trial_episodes: int  # 0, unless the score is that of a whole trial of so many
    exact_trials: bool  # such a trial has no chance in it but the agent's
    discrete_states: bool
    manipulation: bool  # long episodes of moving things in space
    metaworld: bool
    small_actions: bool  # bounded far inside the usual -1 to 1
    goal_conditioned: bool
    image: bool
    large_images: bool
    atari: bool
    team: bool

    @classmethod
    def of(cls, benchmark: "Benchmark") -> "Traits":
        from gymnasium.spaces import Discrete

        from metarl.envs.atari import is_atari
        from metarl.envs.gym_slots import simulator_of
        from metarl.envs.team import MEMBERS

        spec, train, protocol = benchmark.spec, benchmark.train, benchmark.protocol
        actions, sides = spec.action_layout, [min(each.image[1:3]) for each in spec.pictures]
        bounded, widths = actions.bounded, (actions.high - actions.low) / actions.units.scale
        in_space = len(spec.positions) > 1 and spec.max_episode_length >= _LONG_EPISODE
        held_out = [split for split in (benchmark.test, benchmark.validation) if split]
        return cls(
            families=len(train.families),
            horizon=spec.max_episode_length,
            action_size=spec.action_size,
            one_task=not held_out and train.n_tasks == 1,
            held_out=bool(held_out),
            new_families=any(set(split.families) - set(train.families) for split in held_out),
            trial_episodes=protocol.episodes * protocol.whole_trial,
            exact_trials=protocol.whole_trial
            and simulator_of(train.evaluation_tasks(1, seed=0)[0]).repeats_itself,
            discrete_states=isinstance(spec.observation_space, Discrete),
            manipulation=bounded and in_space,
            metaworld="reward_version" in benchmark.describe(),
            small_actions=bounded and widths.max() <= 2 * _SMALL_ACTION,
            goal_conditioned=spec.goal_conditioned,
            image=bool(sides),
            large_images=max(sides, default=0) >= _LARGE_IMAGE,
            atari=is_atari(benchmark.name),
            team=bool(spec.columns(MEMBERS)),
        )


@dataclass(frozen=True, kw_only=True)
class AlgorithmSettings(Settings):
    """A setting that is added defaults to what was done before, since older runs don't have it."""

    # For collections that are too short to pay for a round trip to a worker.
    samples_in_process: ClassVar[bool] = False
    # For the configs that don't have these settings.
    action_repeat, success_bonus, object_bonus, overlap = 1, 0.0, 0.0, False
    episode_length = cast(int | None, None)

    def episode_actions(self, spec: "EnvSpec") -> int:
        """The most actions in a training episode."""
        steps = min(self.episode_length or spec.max_episode_length, spec.max_episode_length)
        return math.ceil(steps / self.action_repeat)

    @classmethod
    def preset_for(cls, benchmark: "Benchmark", name: str) -> Preset:
        """A default that a user's subclass declares isn't overridden."""
        theirs = (kind for kind in cls.__mro__ if not kind.__module__.startswith("metarl."))
        declared = {key for kind in theirs for key in inspect.get_annotations(kind)}
        # An algorithm's PPO and TRPO forms share a preset.
        known = {*cls.names(), "steps", "threads", "evaluation_goals", "task_sampler"} - declared
        preset = cls._preset(Traits.of(benchmark), name)
        if name == "default" and benchmark.spec.observation_layout.farthest_bound > _LARGE_INPUT:
            preset = preset | {"normalise_inputs": True}
        return {key: value for key, value in preset.items() if key in known}

    @staticmethod
    def _preset(traits: Traits, name: str) -> Preset:
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class PaceSettings(AlgorithmSettings):
    action_repeat: int = architecture(
        1,
        "simulated steps for which each action is held; the discount and slot_steps count actions",
        low=1,
        high=1000,
    )
    episode_length: int | None = setting(
        None, "cut training episodes short after this many simulated steps", low=1
    )


@dataclass(frozen=True, kw_only=True)
class BonusSettings(PaceSettings):
    success_bonus: float = setting(
        0.0, "the learner adds this to a successful step's reward; no policy sees it", low=0
    )


@dataclass(frozen=True, kw_only=True)
class ObjectBonusSettings(AlgorithmSettings):
    object_bonus: float = setting(
        0.0,
        "the learner adds about this to a step that takes the object somewhere new, and a sixth "
        "of it for being near; no policy sees it",
        low=0,
    )


@dataclass(frozen=True, kw_only=True)
class OverlapSettings(AlgorithmSettings):
    overlap: bool = setting(
        False, "have workers collect the next batch while the learner works, one update behind"
    )


@dataclass(frozen=True, kw_only=True)
class TrialSettings(PaceSettings):
    trials: int = setting(40, "tasks played in each epoch", low=1, high=100_000)


@dataclass(frozen=True, kw_only=True)
class DisguiseSettings(AlgorithmSettings):
    disguise: float = setting(
        0.0,
        "mirror half of the training trials, and shift all by about this many metres; 0 is off",
        low=0,
    )


def evaluation_goals(families: int) -> Preset:
    return {"evaluation_goals": 20 if families == 1 else 4 if families <= 10 else 1}


def curriculum(families: int) -> Preset:
    return {"task_sampler": "unsolved"} if families > 1 else {}


def whole_rounds(trials: int, families: int) -> int:
    """Whole rounds of the families, so that each is in every batch."""
    return max(trials // families, 1) * families


def convolutions(traits: Traits) -> Preset:
    """The defaults are for large images (Mnih et al. 2013)."""
    if not traits.image or traits.large_images:
        return {}
    return {"conv_channels": (8, 16), "conv_kernels": (3, 3), "conv_strides": (1, 1)}
