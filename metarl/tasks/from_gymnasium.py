"""Benchmarks made of a user's environment, given in Python, as an id or as MODULE:NAME."""

import copy
import dataclasses
import functools
import inspect
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np

from metarl.envs.adapters import (
    ATARI_HORIZON,
    as_gymnasium,
    atari_keywords,
    is_atari,
    make_atari,
    make_masked,
    make_registered,
    minigrid_in_use,
    with_readable_mission,
)
from metarl.envs.spec import DEFAULT_HORIZON, EnvSpec
from metarl.envs.task import Task
from metarl.envs.team import as_team, left_out_entries, shared_spec
from metarl.errors import InputError
from metarl.seeding import draw_seed, generator
from metarl.system import user_code
from metarl.tasks import metaworld_ids
from metarl.tasks.benchmark import Benchmark
from metarl.tasks.catalog import find_id, names_a_module
from metarl.tasks.env_samplers import ConstructEnvsSampler, SetTaskSampler
from metarl.tasks.generators import all_seeded, generators_in, reseeded
from metarl.tasks.horizons import horizon_of
from metarl.tasks.identity import label
from metarl.tasks.options import GymnasiumOptions, parse_keywords
from metarl.tasks.protocol import (
    FEW_EPISODES,
    ONE_GRADIENT_STEP,
    SPLITS,
    EvaluationProtocol,
    require_new_split_name,
)
from metarl.tasks.ranges import Ranges
from metarl.tasks.reset_task import has_tasks
from metarl.tasks.sampler import ListSampler, TaskSampler

Keywords = Mapping[str, Any]
Split = Sequence[Keywords] | Callable[[np.random.Generator], Keywords]

Wrapper = Callable[[gymnasium.Env], Any]


def gymnasium_benchmark(
    env: str | Callable[..., Any],
    *,
    train: Split | None = None,
    test: Split | Mapping[str, Split] | None = None,
    validation: Split | None = None,
    name: str | None = None,
    horizon: int | None = None,
    action_masks: bool = False,
    env_keywords: Keywords | None = None,
    wrappers: Sequence[Wrapper | str] = (),
    leave_out: Sequence[str] = (),
    info_keys: Sequence[str] = (),
    team: str | None = None,
    seed: int = 0,
) -> Benchmark:
    """A benchmark made of one environment, given as a Gymnasium id or a constructor.

    A task is a set of keywords for `env`, and a split is a list of them, `Ranges` or a function
    that draws one. `test` may be several splits by name, one of which is "test".
    With no `train`, tasks come from the environment's `sample_tasks` and `set_task`, or else
    the environment is the one task.
    `action_masks` moves `info["action_mask"]` into the observation, where policies obey it.
    Every task gets `env_keywords` and `wrappers`. `leave_out` and `info_keys` go to the `EnvSpec`.
    A PettingZoo parallel environment needs a `team`, "shared" or "central".
    """
    checked = GymnasiumOptions(horizon=horizon, team=team)
    horizon = checked.horizon
    team = checked.team
    name = name or (env if isinstance(env, str) else str(getattr(env, "__name__", "env")))
    atari = False
    loaded = load_wrappers(wrappers)
    if isinstance(env, str):
        # The registration itself, because a worker's registry lacks what this process added.
        registration = gymnasium.spec(find_id("Gymnasium id", env))
        keywords = env_keywords or {}
        if registration.namespace == metaworld_ids.NAMESPACE:
            extras = (train, test, validation, action_masks, loaded, leave_out, info_keys, team)
            if built_in := metaworld_ids.as_built_in(
                registration.name, keywords, horizon=horizon, seed=seed, is_plain=not any(extras)
            ):
                return built_in
            env_keywords = {"seed": seed, **keywords}  # or each slot would draw other goals
        atari = is_atari(registration.id)
        horizon = horizon or keywords.get("max_episode_steps")
        limit = horizon or registration.max_episode_steps
        env = functools.partial(make_registered, registration, max_episode_steps=limit)
        if atari:
            horizon = limit or ATARI_HORIZON
            env = functools.partial(make_atari, registration, **atari_keywords(horizon))
    if env_keywords:
        env = functools.partial(env, **env_keywords)
    if minigrid_in_use():
        loaded.append(with_readable_mission)
    if loaded:
        env = functools.partial(make_wrapped, env, loaded)
    if action_masks and not team:
        env = functools.partial(make_masked, env)
    if validation is None and test is not None and callable(train):
        validation = train  # on a random stream of its own
    given = {"train": train, "validation": validation} | _named_tests(test)
    asked = {kind: split for kind, split in given.items() if split is not None}
    if asked and train is None:
        raise InputError(f"{list(asked)[-1]} tasks need train tasks too")

    splits = _splits(name, env, asked, seed) if asked else {}
    _require_disjoint(asked)
    first: Any = splits["train"].evaluation_tasks(1, 0)[0].make_env if splits else env
    with _made(name, first, env_keywords) as sample:
        if not asked and has_tasks(sample):
            splits = _splits(name, env, asked, seed)
        found = horizon_of(sample, splits, horizon)
        members = as_team(name, sample, team)
        spec = EnvSpec(
            sample.observation_space,
            sample.action_space,
            found.steps or DEFAULT_HORIZON,
            leave_out=left_out_entries(members, leave_out) if members else leave_out,
            info_keys=info_keys,
        )
        if not horizon:
            spec = (spec if found.steps else spec.with_default_horizon()).with_found_horizon()
        if members and team == "shared":
            spec = shared_spec(spec, members, leave_out)
    if found.wrapper:
        env = functools.partial(make_wrapped, env, [found.wrapper])
        splits = splits and _splits(name, env, asked, seed)
    if not splits:
        only = ConstructEnvsSampler([env], families=[name], seed=seed)
        protocol = EvaluationProtocol(goals=1, adaptation_episodes=0, episodes=10)
        # A deterministic Atari policy can wait for ever for a ball that it never serves.
        protocol = dataclasses.replace(protocol, sampled_actions=atari)
        return Benchmark(name=name, spec=spec, train=only, protocol=protocol)

    usual = FEW_EPISODES.goals
    goals = max((splits[kind].goal_counts(usual)[name] for kind in asked), default=usual)
    return Benchmark(
        name=name,
        spec=spec,
        train=splits["train"],
        validation=splits.get("validation"),
        test=splits.get("test"),
        other_tests={kind: splits[kind] for kind in splits if kind not in SPLITS} or None,
        protocol=dataclasses.replace(FEW_EPISODES, goals=goals),
        gradient_protocol=dataclasses.replace(ONE_GRADIENT_STEP, goals=goals),
    )


def _named_tests(test: Any) -> dict[str, Any]:
    if callable(test) or not isinstance(test, Mapping):
        return {"test": test}
    if "test" not in test:
        raise InputError(
            'a dict of test splits needs one named "test", as in {"test": near, "far": far}; '
            f"this has {', '.join(map(repr, test)) or 'none'}"
        )
    for name in test.keys() - {"test"}:
        require_new_split_name(name)
    return dict(test)


def _splits(
    family: str, env: Callable[..., Any], asked: Mapping[str, Split], seed: int
) -> dict[str, TaskSampler]:
    """The splits that were asked for, or else all three of the environment's own tasks."""
    seeds = {kind: draw_seed(generator(seed, kind)) for kind in (*SPLITS, *asked)}
    if asked:
        return {kind: _keyword_sampler(family, env, asked[kind], seeds[kind]) for kind in asked}
    own = SetTaskSampler(env, family=family)
    return {kind: own.with_seed(seeds[kind]) for kind in SPLITS}


class _DrawnKeywords(TaskSampler):
    def __init__(self, family: str, env: Callable[..., Any], draw: Any, seed: int) -> None:
        super().__init__([family], seed=seed)
        self._env = env
        self._draw = draw
        self.parameter_ranges = draw if isinstance(draw, Ranges) else None

    def task_at(self, parameters: Mapping[str, float]) -> Task:
        return _task(self.families[0], self._env, parameters)

    def sample(self, n_tasks: int, with_replacement: bool = False) -> list[Task]:
        # The function may draw from others than the generator that it gets, such as a space's.
        state = self.rng.bit_generator.state
        seed = draw_seed(copy.deepcopy(self.rng))
        with all_seeded(seed), reseeded(generators_in(self._draw).values(), seed):
            drawn = [self._draw(self.rng) for _ in range(n_tasks)]
        if self.rng.bit_generator.state == state:
            draw_seed(self.rng)  # so that the next draw differs
        return [_task(self.families[0], self._env, keywords) for keywords in drawn]


def _keyword_sampler(family: str, env: Callable[..., Any], split: Split, seed: int) -> TaskSampler:
    if callable(split):
        return _DrawnKeywords(family, env, split, seed)
    if isinstance(split, str | Mapping) or not isinstance(split, Iterable):
        raise InputError(
            "a split is a list of dicts of the environment's keywords, metarl.Ranges or a function "
            f"that draws one dict; got {split!r:.80}"
        )
    return ListSampler([_task(family, env, keywords) for keywords in split], seed=seed)


def _task(family: str, env: Callable[..., Any], keywords: Keywords) -> Task:
    name, make_env = label(keywords), functools.partial(env, **keywords)
    return Task(family=family, id=name, make_env=make_env, parameter_names=tuple(keywords))


def _require_disjoint(splits: Mapping[str, Split]) -> None:
    listed = {kind: {*map(label, each)} for kind, each in splits.items() if not callable(each)}
    for one, other in itertools.combinations(listed, 2):
        if shared := listed[one] & listed[other]:
            raise InputError(f"the task {min(shared)} is in both {one} and {other}")


def _made(name: str, make_env: Callable[[], Any], keywords: Keywords | None) -> gymnasium.Env:
    try:
        return as_gymnasium(make_env())
    except (gymnasium.error.Error, ImportError, TypeError) as error:
        raise InputError(f"Gymnasium can't make {name}: {error}") from None
    except InputError:
        raise
    except Exception as error:
        if keywords:
            shown = ", ".join(f"{key}={keywords[key]}" for key in sorted(keywords))
            raise InputError(f"can't make {name} with {shown}: {error!r}") from None
        error.add_note(f"while making {name}")
        raise


def load_wrappers(wrappers: Sequence[Wrapper | str]) -> list[Wrapper]:
    if isinstance(wrappers, str) or callable(wrappers):
        raise InputError(f"wrappers must be a list, got {wrappers!r}")
    return [_loaded(wrapper) for wrapper in wrappers]


def make_wrapped(
    make_env: Callable[..., Any], wrappers: Sequence[Wrapper], /, **keywords: Any
) -> gymnasium.Env:
    env = as_gymnasium(make_env(**keywords))
    for wrapper in wrappers:
        if (wrapped := wrapper(env)) is None:
            raise InputError(f"the wrapper {user_code.name_of(wrapper)} returned no environment")
        env = as_gymnasium(wrapped)
    return env


def _loaded(wrapper: Wrapper | str) -> Wrapper:
    name = user_code.name_of(wrapper)
    # What passes for a benchmark's name isn't counted among the code that a run names.
    if isinstance(wrapper, str) and ":" in wrapper and not names_a_module(wrapper):
        raise InputError(f"the wrapper {name} reads as a built-in benchmark; rename its module")
    found = user_code.load_object(wrapper) if isinstance(wrapper, str) else wrapper
    try:
        inspect.signature(found).bind("env")
    except TypeError as error:
        raise InputError(
            f"the wrapper {name} can't be called with an environment alone ({error}); name a "
            "function of yours that takes one and returns it wrapped"
        ) from None
    return found


def build(name: str, seed: int, options: GymnasiumOptions) -> Benchmark:
    """The benchmark that a Gymnasium id or a MODULE:NAME names."""
    keywords = parse_keywords(options.env_keywords)
    settings: dict[str, Any] = {**vars(options), "seed": seed, "env_keywords": keywords}
    if ":" not in name:
        return gymnasium_benchmark(name, **settings)
    module, member = user_code.import_module(name)
    if not hasattr(module, member) and (member in gymnasium.registry or not member.isidentifier()):
        return gymnasium_benchmark(member, **settings)

    found = user_code.member(module, member)
    # A copy, because training moves a benchmark's samplers on.
    made: Any = copy.deepcopy(found) if isinstance(found, Benchmark) else found
    if callable(found):
        made = _called(name, found, seed, keywords)
    if isinstance(made, Benchmark):
        if options != GymnasiumOptions(info_keys=options.info_keys):
            raise InputError(f"{name} is a Benchmark, which sets its own horizon and spaces")
        keys = (*made.spec.info_keys, *options.info_keys)
        return dataclasses.replace(made, spec=dataclasses.replace(made.spec, info_keys=keys))
    if callable(found) and hasattr(made, "step"):
        # PettingZoo names a game by its module.
        own = module.__name__.rpartition(".")[2] if member == "parallel_env" else member
        return gymnasium_benchmark(found, name=own, **settings)
    raise InputError(
        f"{name} must be a Benchmark, a function that returns one, or an environment's class; "
        f"it gave a {type(made).__name__}"
    )


def _called(name: str, function: Any, seed: int, keywords: dict[str, Any]) -> Any:
    try:
        inspect.signature(function).bind_partial(**keywords)
    except TypeError as error:
        raise InputError(f"can't make {name}: it {error}") from None
    given: Any = functools.partial(function, **keywords)
    given.__name__ = getattr(function, "__name__", name)
    return user_code.call(given, offered={"seed": seed} | keywords)
