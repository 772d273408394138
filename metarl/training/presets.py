"""A preset with changes, as the objects that a run is made of."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from metarl.aids.choosing import configured, usable
from metarl.aids.config import AID_SETS, OFF, AidSettings, aids_among
from metarl.algos.base import Algorithm, ModularAlgorithm
from metarl.algos.presets import PRESETS, AlgorithmSettings
from metarl.config import flat_keys
from metarl.config.settings import settings_of
from metarl.errors import InputError, nearest, require_choice
from metarl.evaluation.transfer import as_policy_reads
from metarl.registry import algorithm_class, config_class
from metarl.runs.config import TrainConfig
from metarl.tasks.benchmark import Benchmark
from metarl.tasks.catalog import with_task_sampler
from metarl.tasks.options import TaskSamplerOptions
from metarl.training.fine_tuning import Parent, inherited_behaviour, inherited_settings, open_parent

_SMOKE_EPISODES = 16


class Recipe(NamedTuple):
    """What a run is made of. Pass on its benchmark, which has the curriculum and may carry aids."""

    benchmark: Benchmark
    config: Any
    train: TrainConfig


def preset(
    algorithm: str | type[Algorithm],
    benchmark: Benchmark,
    name: str = "default",
    /,
    *,
    aids: str | None = None,
    init_from: Parent | None = None,
    **settings: Any,
) -> Recipe:
    """Return what `metarl train` would use. `settings` are its flags, and override the preset.

    `aids` is "none" for the plain problem, or "all" for every aid that the benchmark recommends and
    the algorithm can use. By default an algorithm has those that its preset was tuned with.
    """
    if not isinstance(benchmark, Benchmark):
        raise InputError(f"expected a metarl.Benchmark, as make_benchmark gives; got {benchmark!r}")
    name = require_choice("preset", name, PRESETS)
    aids = None if aids is None else require_choice("set of aids", aids, AID_SETS)
    kind, benchmark = config_class(algorithm), benchmark.plain
    parent = None if init_from is None else open_parent(init_from)
    if parent:
        benchmark = as_policy_reads(parent.algorithm.benchmark, benchmark)
    tuned = _preset_of(kind, benchmark, name)
    _require_known(tuned | settings, kind)

    values = _with_aids(tuned, algorithm_class(algorithm), benchmark, aids)
    if parent:
        refusals = algorithm_class(algorithm).aid_refusals()
        inherited = usable(inherited_settings(kind, parent, benchmark), refusals)
        if aids:
            inherited = flat_keys.without_replaced_parts(AidSettings, inherited, OFF)
            inherited = {
                key: inherited[key] for key in inherited if key not in aids_among(kind, OFF)
            }
        values |= inherited
    for each in (kind, AidSettings):
        values = flat_keys.without_replaced_parts(each, values, settings)
    if issubclass(kind, AlgorithmSettings):
        before, after = _pace(kind, tuned), _pace(kind, values | settings)
        values |= kind.adjusted(values, before, after, benchmark)
        if parent:  # what it hands down suits its own action repeat, and not the preset's
            handed = inherited_behaviour(kind, parent)
            paced = kind.adjusted(handed, parent.algorithm.aids.settings, after, benchmark)
            values |= {key: paced.get(key, value) for key, value in handed.items()}

    curriculum = flat_keys.among(TaskSamplerOptions, settings)
    has_own = "task_sampler" in (benchmark._recipe or {}) or benchmark.train.takes_feedback
    if not curriculum and not has_own:
        curriculum = flat_keys.among(TaskSamplerOptions, values)
    values |= settings
    own = flat_keys.among(kind, values) | aids_among(kind, values)
    benchmark, config = configured(kind, with_task_sampler(benchmark, curriculum), own)
    return Recipe(benchmark, config, TrainConfig.of_preset(name, values))


def _preset_of(kind: Any, benchmark: Benchmark, name: str) -> dict[str, Any]:
    if hasattr(kind, "preset_for"):
        return dict(kind.preset_for(benchmark, name))
    if name == "paper":
        raise InputError(f"{kind.__name__} has no preset_for, so it has no paper preset")
    steps = _SMOKE_EPISODES * benchmark.spec.max_episode_length
    return {"steps": steps, "evaluation_goals": 1} if name == "smoke" else {}


def _require_known(values: Mapping[str, Any], kind: type) -> None:
    kinds = (kind, AidSettings, TrainConfig, TaskSamplerOptions)
    known = flat_keys.own_settings(*kinds)
    for key in values:
        if key not in known and not any(flat_keys.seam_of(each, key) for each in kinds):
            raise InputError(f"unknown setting {key!r}; did you mean {nearest(key, known)!r}?")


def _with_aids(
    tuned: Mapping[str, Any], algorithm: type[Algorithm], benchmark: Benchmark, aids: str | None
) -> dict[str, Any]:
    """A preset's settings, with the aids that `--aids` asks for and the algorithm can take."""
    kind = algorithm.config_type
    # A built-in's tuning comes with its config class, but isn't meant for another algorithm.
    borrowed = issubclass(kind, AlgorithmSettings) and not issubclass(algorithm, ModularAlgorithm)
    own_aids = aids_among(kind, tuned) | flat_keys.among(TaskSamplerOptions, tuned)
    values = {key: tuned[key] for key in tuned if key not in own_aids}
    chosen = {} if aids or borrowed else own_aids
    if aids == "all":
        recommended = benchmark.all_aids()
        chosen = aids_among(kind, recommended) | flat_keys.among(TaskSamplerOptions, recommended)
        if strays := recommended.keys() - chosen.keys() - OFF.keys():
            raise InputError(f"{benchmark.name} recommends {min(strays)!r}, which is not an aid")
    if "aux_loss" in values and (aids == "none" or borrowed):
        values["aux_loss"] = tuple(loss for loss in values["aux_loss"] if loss != "goal")
    # This also overrides a default that a user's config declares.
    off = aids_among(kind, OFF) if aids else {}
    return values | off | usable(chosen, algorithm.aid_refusals())


def _pace(kind: type, values: Mapping[str, Any]) -> AidSettings:
    """The action repeat and the episode length that a config with these values has."""
    defaults = settings_of(kind)
    names = ("action_repeat", "episode_length")
    return AidSettings(**{name: values.get(name, defaults[name].default) for name in names})
