"""A preset with changes, as the objects that a run is made of."""

from typing import Any, NamedTuple

from metarl.algos.base import Algorithm
from metarl.algos.presets import PRESETS
from metarl.config import flat_keys
from metarl.errors import InputError, nearest, require_choice
from metarl.registry import config_class
from metarl.runs.config import TrainConfig
from metarl.tasks.benchmark import Benchmark
from metarl.tasks.catalog import with_task_sampler
from metarl.tasks.options import TaskSamplerOptions
from metarl.training.fine_tuning import Parent, inherited_settings, open_parent

_SMOKE_EPISODES = 16


class Recipe(NamedTuple):
    benchmark: Benchmark  # with the preset's task sampler, if it has one
    config: Any
    train: TrainConfig


def preset(
    algorithm: str | type[Algorithm],
    benchmark: Benchmark,
    name: str = "default",
    /,
    *,
    init_from: Parent | None = None,
    **settings: Any,
) -> Recipe:
    """What `metarl train` would use. `settings` are its flags, and override the preset."""
    if not isinstance(benchmark, Benchmark):
        raise InputError(f"expected a metarl.Benchmark, as make_benchmark gives; got {benchmark!r}")
    kind, parent = config_class(algorithm), None if init_from is None else open_parent(init_from)
    if parent:
        benchmark = benchmark.read_like(parent.algorithm.benchmark.spec)
    name = require_choice("preset", name, PRESETS)
    values = _preset_of(kind, benchmark, name)
    if parent:
        values |= inherited_settings(kind, parent, benchmark)
    kinds = (kind, TrainConfig, TaskSamplerOptions)
    known = flat_keys.own_settings(*kinds)
    for key in values | settings:
        if key not in known and not any(flat_keys.seam_of(each, key) for each in kinds):
            raise InputError(f"unknown setting {key!r}; did you mean {nearest(key, known)!r}?")
    kept = flat_keys.without_replaced_parts(kind, values, settings)
    steering = flat_keys.among(TaskSamplerOptions, settings)
    if (
        not steering
        and "task_sampler" not in (benchmark._recipe or {})
        and not benchmark.train.takes_feedback
    ):
        steering = flat_keys.among(TaskSamplerOptions, values)
    return Recipe(
        with_task_sampler(benchmark, steering),
        flat_keys.completed(flat_keys.from_flat(kind, flat_keys.among(kind, kept | settings))),
        TrainConfig.of_preset(name, kept | settings),
    )


def _preset_of(kind: Any, benchmark: Benchmark, name: str) -> dict[str, Any]:
    if hasattr(kind, "preset_for"):
        return dict(kind.preset_for(benchmark, name))
    if name == "paper":
        raise InputError(f"{kind.__name__} has no preset_for, so it has no paper preset")
    steps = _SMOKE_EPISODES * benchmark.spec.max_episode_length
    return {"steps": steps, "evaluation_goals": 1} if name == "smoke" else {}
