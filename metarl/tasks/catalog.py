"""Benchmarks and Gymnasium ids by name. Quick to import: builders load when they are called."""

import contextlib
import dataclasses
import difflib
import importlib
import io
import pkgutil
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from metarl.config import flat_keys
from metarl.config.settings import Settings
from metarl.envs.metaworld.suites import SUITES, parse_suite
from metarl.errors import InputError, require_choice
from metarl.tasks import options

if TYPE_CHECKING:
    from metarl.tasks.benchmark import Benchmark

# For each extra in setup.cfg: how its ids begin, and what they import.
_EXTRAS = {
    "atari": (r"ale/|\w+noframeskip-", ("ale_py", "cv2")),
    "robotics": (
        r"fetch(reach|push|slide|pick)|hand(reach|manipulate)|adroithand|(point|ant)maze_|franka",
        ("gymnasium_robotics",),
    ),
    "popgym": (r"popgym-", ("popgym",)),
    "minigrid": (r"minigrid-|babyai-", ("minigrid",)),
}
_METAWORLD_IDS = "meta-world/"
# Atari's older ids, such as Breakout-v4, look like any other.
_MAY_BE_ATARI = r"[a-z]+(-ram)?(deterministic)?-v[045]"
_LEAST_LIKENESS = 0.7  # any two ids have their "-v" in common


@dataclass(frozen=True)
class Entry:
    summary: str
    options: type[Settings]
    builder: str  # called with the name, the seed and the options


BENCHMARKS = {
    **{
        suite: Entry(summary, options.MetaWorldOptions, "metarl.tasks.metaworld:build")
        for suite, summary in SUITES.items()
    },
    "metaworld": Entry(
        "Meta-World, your own split: --train-families and --test-families",
        options.MetaWorldSplitOptions,
        "metarl.tasks.metaworld:build_split",
    ),
    "bandit": Entry(
        "Bernoulli bandits, a quick test of learning to explore",
        options.BanditOptions,
        "metarl.tasks.classic:bandit",
    ),
    "tabular-mdp": Entry(
        "small random MDPs, to be explored within ten episodes",
        options.TabularMDPOptions,
        "metarl.tasks.classic:tabular_mdp",
    ),
    "gridworld": Entry(
        "a hidden goal in a 5 by 5 grid, to be found and then visited over four episodes",
        Settings,
        "metarl.tasks.classic:gridworld",
    ),
    "dark-room": Entry(
        "the same in a 9 by 9 room, over twenty episodes",
        options.DarkRoomOptions,
        "metarl.tasks.classic:dark_room",
    ),
    "t-maze": Entry(
        "a cue, a long corridor, and the turn that the cue asked for",
        options.TMazeOptions,
        "metarl.tasks.classic:t_maze",
    ),
    "navigation": Entry(
        "a point that must reach a hidden goal in the plane",
        options.NavigationOptions,
        "metarl.tasks.classic:navigation",
    ),
    "sparse-navigation": Entry(
        "the same, with a distant goal and no reward until it is found",
        options.SparseNavigationOptions,
        "metarl.tasks.classic:sparse_navigation",
    ),
    "sparse-reach": Entry(
        "a goal in sight but mostly out of reach, a quick test of task samplers",
        options.SparseReachOptions,
        "metarl.tasks.classic:sparse_reach",
    ),
    "pendulum-dynamics": Entry(
        "a pendulum of hidden mass and length, whose motor may be reversed",
        options.PendulumOptions,
        "metarl.tasks.classic:pendulum_dynamics",
    ),
    "catch": Entry(
        "one small task seen as pixels: catch a falling ball",
        Settings,
        "metarl.tasks.classic:catch",
    ),
    "cheetah-vel": Entry(
        "a half-cheetah that must run at a hidden speed",
        options.CheetahVelOptions,
        "metarl.tasks.locomotion:cheetah_vel",
    ),
    "cheetah-dir": Entry(
        "a half-cheetah that must find out which way to run",
        options.LocomotionOptions,
        "metarl.tasks.locomotion:cheetah_dir",
    ),
    "ant-dir": Entry(
        "an ant that must run in a hidden direction",
        options.AntDirOptions,
        "metarl.tasks.locomotion:ant_dir",
    ),
    "ant-goal": Entry(
        "an ant that must walk to a hidden goal",
        options.LocomotionOptions,
        "metarl.tasks.locomotion:ant_goal",
    ),
    "hopper-params": Entry(
        "a hopper of hidden masses, inertias, damping and friction",
        options.LocomotionOptions,
        "metarl.tasks.locomotion:hopper_params",
    ),
    "walker-params": Entry(
        "the same for a walker on two legs",
        options.LocomotionOptions,
        "metarl.tasks.locomotion:walker_params",
    ),
}
EXTERNAL = Entry(
    "any registered environment, such as Pendulum-v1",
    options.GymnasiumOptions,
    "metarl.tasks.from_gymnasium:build",
)
BENCHMARK_OPTIONS = [entry.options for entry in (*BENCHMARKS.values(), EXTERNAL)]


def find_benchmark(name: str) -> tuple[str, Entry]:
    """A benchmark's name as metarl or Gymnasium spells it, and its entry. No user's code runs."""
    if names_a_module(name):
        return name.strip(), EXTERNAL
    kind, colon, family = name.strip().lower().partition(":")
    if kind == "metaworld" and family.startswith(_METAWORLD_IDS):
        return find_id("benchmark", name.partition(":")[2]), EXTERNAL
    if kind not in BENCHMARKS:
        return find_id("benchmark", name, list(BENCHMARKS)), EXTERNAL
    if kind in SUITES:
        parse_suite(kind + colon + family)
    elif colon:
        raise InputError(f"{kind} takes no family; did you mean {kind!r}?")
    return kind + colon + family, BENCHMARKS[kind]


def make_benchmark(name: str, *, seed: int = 0, **settings: Any) -> "Benchmark":
    """A benchmark by name. `seed` fixes its goal sets and the order in which tasks come."""
    name, entry = find_benchmark(name)
    curriculum = flat_keys.among(options.TaskSamplerOptions, settings)
    validation = options.ValidationOptions.checked_among(settings)
    own = entry.options.from_dict(
        {k: settings[k] for k in settings if k not in curriculum | validation}
    )
    benchmark = pkgutil.resolve_name(entry.builder)(name, seed, own)
    recipe = {"name": name, "seed": int(seed), **vars(own)}
    if families := validation.get("validation_families"):
        from metarl.tasks.validation import with_validation_families

        benchmark = with_validation_families(benchmark, families)
        recipe = recipe | validation
    object.__setattr__(benchmark, "_recipe", recipe)
    return with_task_sampler(benchmark, curriculum)


def with_task_sampler(benchmark: "Benchmark", settings: Mapping[str, Any]) -> "Benchmark":
    """The benchmark with the curriculum that flat `TaskSamplerOptions` ask for."""
    curriculum = flat_keys.completed(flat_keys.from_flat(options.TaskSamplerOptions, settings))
    if curriculum.task_sampler in (None, "even"):
        return benchmark
    from metarl.tasks.curriculum import with_curriculum

    recipe = benchmark._recipe
    seed = recipe["seed"] if recipe else benchmark.train._seed
    result = dataclasses.replace(
        benchmark, train=with_curriculum(benchmark.train, curriculum, seed)
    )
    flat = {key: value for key, value in flat_keys.to_flat(curriculum).items() if value != ()}
    # Any other benchmark is stored as code.
    if recipe and "task_sampler" not in recipe and flat_keys.is_plain(curriculum):
        object.__setattr__(result, "_recipe", recipe | flat)
    return result


def names_a_module(name: str) -> bool:
    kind, colon, family = name.strip().lower().partition(":")
    if kind in SUITES:
        return False
    # A user's bandit.py may share a built-in's name, but no Python name has a hyphen.
    return bool(colon) and (kind not in BENCHMARKS or family.isidentifier())


def find_id(kind: str, name: str, others: Sequence[str] = ()) -> str:
    """The Gymnasium id, or the name among `others`, that `name` spells in any letter case."""
    import gymnasium

    spelling = name.strip().lower()
    hint = ""
    if spelling.startswith(_METAWORLD_IDS):
        importlib.import_module("metaworld")
    for extra, (beginning, _) in _EXTRAS.items():
        if re.match(beginning, spelling):
            _register(name, extra)
    if re.fullmatch(_MAY_BE_ATARI, spelling) and spelling not in map(str.lower, gymnasium.registry):
        try:
            _register("An Atari game", "atari")
        except InputError as error:
            hint = f" {error}."
    known = {each.lower(): each for each in (*others, *gymnasium.registry)}
    if spelling in known or not re.search(r"-v\d+$", spelling):
        return require_choice(kind, name, known.values())
    close = [each for each in known if each == f"ale/{spelling}"]
    close += difflib.get_close_matches(spelling, known, cutoff=_LEAST_LIKENESS)
    guess = f"; did you mean {known[close[0]]!r}?" if close else "."
    raise InputError(
        f"unknown {kind} {name!r}{guess}{hint} Another package's id is written MODULE:{name}"
    )


def _register(wanting: str, extra: str) -> None:
    for module in _EXTRAS[extra][1]:
        try:
            # gymnasium_robotics prints a notice of its own, and pygame a greeting.
            with (
                contextlib.redirect_stderr(said := io.StringIO()),
                contextlib.redirect_stdout(said),
            ):
                importlib.import_module(module)
        except ModuleNotFoundError as error:
            raise InputError(
                f'{wanting} needs {error.name}; in metarl\'s folder, run: pip install ".[{extra}]"'
            ) from None
