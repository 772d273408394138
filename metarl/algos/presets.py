"""What the algorithms' configs and presets share. Quick to import: no PyTorch."""

import inspect
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from metarl.aids import tuned as tuned_sets
from metarl.aids.config import AidSettings
from metarl.config.settings import setting, settings_of

if TYPE_CHECKING:
    from metarl.tasks.benchmark import Benchmark
    from metarl.tasks.sampler import TaskSampler

PRESETS = ("default", "quick", "paper", "smoke")

# What differs from the defaults of the algorithm's config, TrainConfig and TaskSamplerOptions.
Preset = dict[str, Any]

_LARGE_IMAGE = 36  # pixels each way
_LARGE_INPUT = 50  # which would saturate a first layer
_SMALL_ACTION = 0.25
_LONG_EPISODE = 100
_FEW_INPUTS = 10
_DRAWS = 16

# For tasks in units that nobody chose for a network. Meta-World keeps the usual floor, because some
# of its inputs barely vary in training and do on a new family.
ANY_UNITS: Preset = {"least_scale": 1e-9}


@dataclass(frozen=True, kw_only=True)
class Traits:
    """What a benchmark is like. Presets ask nothing else, so a user's benchmark gets one too."""

    families: int
    validation_families: int
    horizon: int
    observation_size: int
    action_size: int
    one_task: bool
    two_tasks: bool  # such as forwards and backwards
    held_out: bool  # whether some tasks are kept out of training
    new_families: bool  # whether whole families are
    trial_episodes: int  # 0, unless the score is that of a whole trial of so many
    gradient_episodes: int  # that an agent which adapts by gradient gets before it is scored
    exact_trials: bool  # such a trial has no chance in it but the agent's
    discrete_states: bool
    manipulation: bool  # long episodes of moving things in space
    short_episodes: bool  # it recommends training on them, as Meta-World does
    continuous: bool  # its actions are all numbers
    action_radius: float  # half of their range, in the policy's units; 1 where they have none
    goal_conditioned: bool
    image: bool
    large_images: bool
    atari: bool
    team: bool

    @classmethod
    def of(cls, benchmark: "Benchmark") -> "Traits":
        from gymnasium.spaces import Discrete

        from metarl.envs.adapters import is_atari
        from metarl.envs.team import MEMBERS

        spec = benchmark.spec.environment
        train = benchmark.train
        protocol = benchmark.protocol
        sides = [min(each.image[1:3]) for each in spec.pictures]
        actions = spec.action_layout
        widths = (actions.high - actions.low) / actions.units.scale
        in_space = len(spec.positions) > 1 and spec.max_episode_length >= _LONG_EPISODE
        return cls(
            families=len(train.families),
            validation_families=len(benchmark.validation.families) if benchmark.validation else 0,
            horizon=spec.max_episode_length,
            observation_size=spec.observation_size,
            action_size=spec.action_size,
            one_task=not benchmark.holds_out_tasks and train.n_tasks == 1,
            two_tasks=len(train.families) == 1 and _different_tasks(train) == 2,
            held_out=benchmark.holds_out_tasks,
            new_families=benchmark.holds_out_families,
            trial_episodes=protocol.episodes * protocol.whole_trial,
            gradient_episodes=(benchmark.gradient_protocol or protocol).unscored_episodes,
            exact_trials=protocol.whole_trial and benchmark._simulator().repeats_itself,
            discrete_states=isinstance(spec.observation_space, Discrete),
            manipulation=actions.bounded and in_space,
            short_episodes=bool(benchmark.all_aids().get("episode_length")),
            continuous=not actions.choices,
            action_radius=round(float(widths.max()) / 2, 4) if actions.bounded else 1.0,
            goal_conditioned=spec.goal_conditioned,
            image=bool(sides),
            large_images=max(sides, default=0) >= _LARGE_IMAGE,
            atari=is_atari(benchmark.name),
            team=bool(spec.columns(MEMBERS)),
        )

    @property
    def few_families(self) -> bool:
        """Whether it is a small suite, such as ML10 or MT10."""
        return 1 < self.families <= 10

    @property
    def small_actions(self) -> bool:
        """Whether they are bounded far inside the usual -1 to 1."""
        return self.action_radius <= _SMALL_ACTION

    @property
    def many_inputs(self) -> bool:
        """Whether it sees as much as a legged robot, and needs larger networks and more steps."""
        return self.observation_size > _FEW_INPUTS


def _different_tasks(source: "TaskSampler") -> int:
    """How many it lists, or else how many there are in a few draws."""
    return source.n_tasks or len({task.id for task in source.evaluation_tasks(_DRAWS, seed=0)})


@dataclass(frozen=True, kw_only=True)
class AlgorithmSettings(AidSettings):
    """The base of the built-in configs, whose keywords include the aids.

    A class's defaults are those of the standard algorithm, and tuning goes in its presets.
    """

    # For collections that are too short to pay for a round trip to a worker.
    samples_in_process: ClassVar[bool] = False

    @classmethod
    def preset_for(cls, benchmark: "Benchmark", name: str) -> Preset:
        """A preset's flags, with the aids that it was tuned with.

        A subclass's own defaults stay.
        """
        traits = Traits.of(benchmark)
        base, changes = ("default", cls.quicker(traits)) if name == "quick" else (name, {})
        preset = cls.tuned_aids(traits, base) | cls.presets(traits, base) | changes
        if base == "default" and benchmark.spec.observation_layout.farthest_bound > _LARGE_INPUT:
            preset["normalise_inputs"] = True
        # An algorithm's PPO and TRPO forms share a preset.
        known = {*cls.names(), "steps", "threads", "evaluation_goals", "task_sampler"}
        return {key: preset[key] for key in preset if key in known - cls._declared()}

    @classmethod
    def adjusted(
        cls, preset: Preset, tuned: AidSettings, chosen: AidSettings, benchmark: "Benchmark"
    ) -> Preset:
        """What changes in a preset that was `tuned` with other aids than those `chosen`.

        The discount, lambda and a collection cover as many simulated steps as they did. Where
        episodes are longer, an epoch has fewer trials.
        """
        values = {name: own.default for name, own in settings_of(cls).items()} | preset
        changes: Preset = {}
        if (ratio := chosen.action_repeat / tuned.action_repeat) != 1:
            for name in values.keys() & {"discount", "gae_lambda"}:
                changes[name] = round(values[name] ** ratio, 4)
            if "slot_steps" in values:
                changes["slot_steps"] = max(round(values["slot_steps"] / ratio), 1)
        share = tuned.episode_steps(benchmark.spec) / chosen.episode_steps(benchmark.spec)
        if share < 1 and "trials" in values:
            fewer = whole_rounds(round(share * values["trials"]), len(benchmark.train.families))
            changes["trials"] = min(fewer, values["trials"])
        return {name: changes[name] for name in changes if name not in cls._declared()}

    @staticmethod
    def presets(traits: Traits, preset: str) -> Preset:
        """The settings of the preset of that name, for a benchmark with these traits."""
        raise NotImplementedError

    @staticmethod
    def quicker(traits: Traits) -> Preset:
        """What the preset "quick" changes in "default", aids included."""
        return {}

    @staticmethod
    def tuned_aids(traits: Traits, preset: str) -> Preset:
        """The aids with which that preset was tuned."""
        return tuned_sets.usual(traits, preset)

    @classmethod
    def _declared(cls) -> set[str]:
        """The settings to which a user's subclass gives defaults."""
        theirs = (kind for kind in cls.__mro__ if not kind.__module__.startswith("metarl."))
        return {key for kind in theirs for key in inspect.get_annotations(kind)}


def trials(default: int) -> Any:
    """The setting of an algorithm that trains on whole trials."""
    return setting(default, "tasks played in each epoch", low=1, high=100_000)


def evaluation_goals(traits: Traits) -> Preset:
    """Fewer goals a family where the evaluations during training cover more families."""
    families = max(traits.families, traits.validation_families)
    return {"evaluation_goals": 20 if families == 1 else 4 if families <= 10 else 1}


def whole_rounds(trials: int, families: int) -> int:
    """A count of trials in whole rounds of the families, so that each is in every batch."""
    return max(trials // families, 1) * families


def trials_for(steps: int, traits: Traits, episodes: int, fewest: int) -> int:
    """The count of trials, of so many episodes, that gives an epoch about so many steps."""
    return whole_rounds(max(steps // (episodes * traits.horizon), fewest), traits.families)


def discount_over(steps: float) -> float:
    """The discount that looks about so many steps ahead."""
    return round(1 - 1 / max(steps, 2), 4)


def initial_std(traits: Traits) -> float:
    """A standard deviation that covers the actions' range."""
    return round(0.74 * traits.action_radius, 4)


def convolutions(traits: Traits) -> Preset:
    """Smaller convolutions for small images, since the defaults are for Atari's."""
    if not traits.image or traits.large_images:
        return {}
    return {"conv_channels": (8, 16), "conv_kernels": (3, 3), "conv_strides": (1, 1)}
