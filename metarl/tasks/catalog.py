"""The built-in benchmarks by name. Quick to import: builders load when they are called."""

import dataclasses
import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from metarl.envs.metaworld.suites import SUITES, parse_suite
from metarl.errors import InputError, require_choice
from metarl.settings import Settings
from metarl.tasks import options
from metarl.tasks.extras import register_extra

if TYPE_CHECKING:
    from metarl.tasks.benchmark import Benchmark


@dataclass(frozen=True)
class Entry:
    summary: str
    kind: str
    options: type[Settings]
    builder: str  # called with the name, the seed and the options


BENCHMARKS = {
    **{
        suite: Entry(summary, "metaworld", options.MetaWorldOptions, "metarl.tasks.metaworld:build")
        for suite, summary in SUITES.items()
    },
    "metaworld": Entry(
        "Meta-World, your own split: --train-families and --test-families",
        "metaworld",
        options.MetaWorldSplitOptions,
        "metarl.tasks.metaworld:build_split",
    ),
    "bandit": Entry(
        "Bernoulli bandits, a quick test of learning to explore",
        "bandit",
        options.BanditOptions,
        "metarl.tasks.classic:bandit",
    ),
    "tabular-mdp": Entry(
        "small random MDPs, to be explored within ten episodes",
        "tabular-mdp",
        options.TabularMDPOptions,
        "metarl.tasks.classic:tabular_mdp",
    ),
    "navigation": Entry(
        "a point that must reach a hidden goal in the plane",
        "navigation",
        options.NavigationOptions,
        "metarl.tasks.classic:navigation",
    ),
    "sparse-navigation": Entry(
        "the same, with a distant goal and no reward until it is found",
        "navigation",
        options.SparseNavigationOptions,
        "metarl.tasks.classic:sparse_navigation",
    ),
    "catch": Entry(
        "one small task seen as pixels: catch a falling ball",
        "external",
        Settings,
        "metarl.tasks.classic:catch",
    ),
    "cheetah-vel": Entry(
        "a half-cheetah that must run at a hidden speed",
        "locomotion",
        options.CheetahVelOptions,
        "metarl.tasks.locomotion:cheetah_vel",
    ),
    "cheetah-dir": Entry(
        "a half-cheetah that must find out which way to run",
        "locomotion",
        options.LocomotionOptions,
        "metarl.tasks.locomotion:cheetah_dir",
    ),
    "ant-dir": Entry(
        "an ant that must run in a hidden direction",
        "locomotion",
        options.AntDirOptions,
        "metarl.tasks.locomotion:ant_dir",
    ),
}
EXTERNAL = Entry(
    "any registered environment, such as Pendulum-v1",
    "external",
    options.GymnasiumOptions,
    "metarl.tasks.external:build",
)
BENCHMARK_OPTIONS = [entry.options for entry in (*BENCHMARKS.values(), EXTERNAL)]


def find_benchmark(name: str) -> tuple[str, Entry]:
    """The name as metarl or Gymnasium spells it, and its entry. No user's code runs."""
    if _names_a_module(name):
        return name.strip(), EXTERNAL
    kind, colon, family = name.strip().lower().partition(":")
    if kind not in BENCHMARKS:
        import gymnasium

        register_extra(name)
        return require_choice("benchmark", name, [*BENCHMARKS, *gymnasium.registry]), EXTERNAL
    if kind in SUITES:
        parse_suite(kind + colon + family)
    elif colon:
        raise InputError(f"{kind} takes no family; did you mean {kind!r}?")
    return kind + colon + family, BENCHMARKS[kind]


def make_benchmark(name: str, *, seed: int = 0, **settings: Any) -> "Benchmark":
    """A benchmark by name. `seed` fixes its goal sets and the order in which tasks come."""
    name, entry = find_benchmark(name)
    steering = options.TaskSamplerOptions.among(settings)
    own = entry.options.from_dict({key: settings[key] for key in settings if key not in steering})
    benchmark = pkgutil.resolve_name(entry.builder)(name, seed, own)
    object.__setattr__(benchmark, "_recipe", {"name": name, "seed": int(seed), **vars(own)})
    return with_task_sampler(benchmark, options.TaskSamplerOptions(**steering))


def with_task_sampler(benchmark: "Benchmark", steering: options.TaskSamplerOptions) -> "Benchmark":
    """`benchmark` is from `make_benchmark`, and so is the result."""
    if steering.task_sampler in (None, "even"):
        return benchmark
    from metarl.tasks.steering import steered

    assert benchmark._recipe
    recipe = benchmark._recipe | {key: value for key, value in vars(steering).items() if value}
    result = dataclasses.replace(
        benchmark, train=steered(benchmark.train, steering, recipe["seed"])
    )
    object.__setattr__(result, "_recipe", recipe)
    return result


def kind_of(benchmark: "Benchmark") -> str:
    """Benchmarks of one kind share their recipes."""
    assert benchmark._recipe
    kind = find_benchmark(benchmark._recipe["name"])[1].kind
    one_task = benchmark.test is None and benchmark.train.n_tasks == 1
    return "gymnasium" if kind == "external" and one_task else kind


def imported_by(recipe: Mapping[str, Any]) -> list[str]:
    """The MODULE:NAME references that building this benchmark would follow."""
    name, sampler = str(recipe["name"]), str(recipe.get("task_sampler"))
    return [name] * _names_a_module(name) + [sampler] * (":" in sampler)


def _names_a_module(name: str) -> bool:
    kind, colon, family = name.strip().lower().partition(":")
    if kind in SUITES:
        return False
    # A user's bandit.py may share a built-in's name, but no Python name has a hyphen.
    return bool(colon) and (kind not in BENCHMARKS or family.isidentifier())
