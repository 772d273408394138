"""The built-in benchmarks by name. Quick to import: builders load when they are called."""

import dataclasses
import pkgutil
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from metarl.envs.metaworld.suites import SUITES, parse_suite
from metarl.errors import InputError, require_choice
from metarl.settings import Settings
from metarl.tasks import options

if TYPE_CHECKING:
    from metarl.tasks.benchmark import Benchmark


@dataclass(frozen=True)
class Entry:
    summary: str
    kind: str  # benchmarks of one kind share their recipes
    options: type[Settings]
    builder: str  # called with the name, the seed and the options


BENCHMARKS = {
    **{
        suite: Entry(summary, "metaworld", options.MetaWorldOptions, "metarl.tasks.metaworld:build")
        for suite, summary in SUITES.items()
    },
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
GYMNASIUM = Entry(
    "any registered environment, such as Pendulum-v1",
    "gymnasium",
    options.GymnasiumOptions,
    "metarl.tasks.gymnasium_ids:build",
)


def find_benchmark(name: str) -> tuple[str, Entry]:
    """The name as metarl or Gymnasium spells it, and its entry."""
    kind, colon, family = name.strip().lower().partition(":")
    if kind not in BENCHMARKS:
        import gymnasium

        return require_choice("benchmark", name, [*BENCHMARKS, *gymnasium.registry]), GYMNASIUM
    if kind in SUITES:
        parse_suite(kind + colon + family)
    elif colon:
        raise InputError(f"{kind} takes no family; did you mean {kind!r}?")
    return kind + colon + family, BENCHMARKS[kind]


def make_benchmark(name: str, *, seed: int = 0, **options: Any) -> "Benchmark":
    """A built-in benchmark. `seed` fixes its goal sets and the order in which tasks come."""
    name, entry = find_benchmark(name)
    settings = entry.options.from_dict(options)
    benchmark = pkgutil.resolve_name(entry.builder)(name, seed, settings)
    recipe = {"name": name, "seed": int(seed), **dataclasses.asdict(settings)}
    object.__setattr__(benchmark, "_recipe", recipe)
    return benchmark
