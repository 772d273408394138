"""Task samplers over users' own Gymnasium environments."""

import bisect
import contextlib
import copy
import dataclasses
import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import cloudpickle
import gymnasium
import numpy as np

from metarl.envs.adapters import as_gymnasium
from metarl.envs.task import Task
from metarl.errors import InputError
from metarl.seeding import draw_seed, generator
from metarl.tasks.env_copies import pickled
from metarl.tasks.generators import all_seeded, generators_in, global_generators, reseeded, state_of
from metarl.tasks.identity import fingerprint
from metarl.tasks.reset_task import with_set_task
from metarl.tasks.sampler import ListSampler, TaskSampler

EnvConstructor = Callable[[], gymnasium.Env]

_TRIAL_TASKS = 32  # enough that two draws of two-way tasks differ
_MOST_FIXED_TASKS = 1000
_HELD_OUT_SHARES = {"test": 0.2, "validation": 0.1}


class ConstructEnvsSampler(ListSampler):
    """A sampler with one task for each constructor, in the `families` given or else in "env"."""

    def __init__(
        self,
        env_constructors: Sequence[EnvConstructor],
        *,
        families: Sequence[str] | None = None,
        seed: int = 0,
    ) -> None:
        families = families or ["env"] * len(env_constructors)
        if len(families) != len(env_constructors):
            raise InputError(
                f"got {len(families)} family names for {len(env_constructors)} environments"
            )
        for constructor in env_constructors:
            _require_constructor(constructor)
        self._originals = [
            Task(family=family, id=str(index), make_env=constructor)
            for index, (family, constructor) in enumerate(
                zip(families, env_constructors, strict=True)
            )
        ]
        super().__init__(self._originals, seed=seed)


class EnvPoolSampler(ConstructEnvsSampler):
    """A sampler with one task for each environment, as it is now. Slots run pickled copies."""

    def __init__(
        self,
        envs: Sequence[gymnasium.Env],
        *,
        families: Sequence[str] | None = None,
        seed: int = 0,
    ) -> None:
        for env in envs:
            kinds = type(getattr(env, "unwrapped", env)).mro()
            if any(kind.__module__.startswith("metaworld") for kind in kinds):
                raise InputError(
                    "a copy of a Meta-World environment comes back wrong; use MetaWorldTaskSampler"
                )
        copiers = [functools.partial(cloudpickle.loads, pickled(env)) for env in envs]
        super().__init__(copiers, families=families, seed=seed)

    def grow_pool(self, new_size: int) -> None:
        """Add copies of the first environments, in turn, until there are `new_size` tasks."""
        for index in range(self.n_tasks, new_size):
            original = self._originals[index % len(self._originals)]
            self._by_family[original.family].append(dataclasses.replace(original, id=str(index)))


class SetTaskSampler(TaskSampler):
    """Tasks from an environment that has `sample_tasks(n)` and `set_task(task)`, or `reset_task`.

    Every generator that it draws them from follows `seed`. If it gives the same tasks all the same,
    they are a fixed list, of which a `Benchmark` gives each split a part.
    """

    _unseeded: tuple[str, ...] = ()  # the ways to its generators that a seed doesn't reach
    _fixed: tuple[Task, ...] = ()

    def __init__(
        self, env_constructor: EnvConstructor, *, family: str = "env", seed: int = 0
    ) -> None:
        _require_constructor(env_constructor)
        super().__init__([family], seed=seed)
        with all_seeded(0), as_gymnasium(env_constructor()) as env:
            self._constructor = with_set_task(env_constructor, env)
            for method in ("sample_tasks", "set_task"):
                if self._constructor is env_constructor and not env.has_wrapper_attr(method):
                    raise InputError(f"{type(env.unwrapped).__name__} has no {method} method")
        count = self._most_at_once(_TRIAL_TASKS)
        self._unseeded = self._find_unseeded(count)
        one, other = ([task.id for task in self._draw(seed, count)] for seed in (0, 1))
        if one == other:
            every = self._draw(0, self._most_at_once(_MOST_FIXED_TASKS))
            self._fixed = tuple({task.id: task for task in every}.values())

    @property
    def n_tasks(self) -> int | None:
        return len(self._fixed) or None

    def sample(self, n_tasks: int, with_replacement: bool = False) -> list[Task]:
        """Draw tasks. The environment decides whether they repeat, not `with_replacement`."""
        if not self._fixed:
            return self._draw(draw_seed(self.rng), n_tasks)
        order = np.resize(self.rng.permutation(len(self._fixed)), n_tasks)
        return [self._fixed[index] for index in order]

    def with_seed(self, seed: int) -> "SetTaskSampler":
        """A sampler of the same environment, on another random stream."""
        other = copy.copy(self)
        TaskSampler.__init__(other, self.families, seed=seed)
        return other

    @contextlib.contextmanager
    def _seeded_env(self, seed: int) -> Iterator[gymnasium.Env]:
        with all_seeded(seed), as_gymnasium(self._constructor()) as env:
            env.np_random = np.random.default_rng(seed)
            yield env

    def _draw(self, seed: int, count: int) -> list[Task]:
        with self._seeded_env(seed) as env:
            found = global_generators() | generators_in(env) if self._unseeded else {}
            with reseeded([found[way] for way in self._unseeded if way in found], seed):
                drawn = list(env.get_wrapper_attr("sample_tasks")(count))
        family, make_env = self.families[0], self._constructor
        return [
            Task(family=family, id=fingerprint(params), make_env=make_env, params=params)
            for params in drawn
        ]

    def _find_unseeded(self, count: int) -> tuple[str, ...]:
        """The generators that a draw moves, and that start alike or are shared under two seeds."""
        own, states, used = [], [], set()
        for seed in (0, 1):
            with self._seeded_env(seed) as env:
                own.append(generators_in(env))
                found = global_generators() | own[-1]
                states.append(before := _states(found))
                list(env.get_wrapper_attr("sample_tasks")(count))
                used |= {way for way, state in _states(found).items() if state != before[way]}
        shared = {way for way in own[0] if own[0][way] is own[1].get(way)}
        alike = {way for way in states[0] if states[0][way] == states[1].get(way)}
        return tuple(sorted(used & (shared | alike)))

    def _most_at_once(self, wanted: int) -> int:
        """How many tasks it can be asked for, since one that has a list may refuse more."""
        with self._seeded_env(0) as env:

            def refuses(count: int) -> bool:
                try:
                    list(env.get_wrapper_attr("sample_tasks")(count))
                except (AssertionError, LookupError, ValueError):
                    return True
                return False

            if not refuses(wanted):
                return wanted
            return max(bisect.bisect(range(1, wanted), False, key=refuses), 1)


def held_apart(splits: Mapping[str, TaskSampler]) -> dict[str, TaskSampler]:
    """For the splits that have one environment's fixed list of tasks, samplers of parts of it.

    The parts don't depend on a seed, so that no run trains on what another holds out. Two tasks,
    such as forwards and backwards, are too few to part.
    """
    by_list: dict[tuple[str, ...], dict[str, SetTaskSampler]] = defaultdict(dict)
    for name, split in splits.items():
        if isinstance(split, SetTaskSampler) and len(split._fixed) > 2:
            by_list[fingerprint(split._constructor), *(t.id for t in split._fixed)][name] = split
    parts: dict[str, TaskSampler] = {}
    for sharing in (each for each in by_list.values() if len(each) > 1):
        tasks = next(iter(sharing.values()))._fixed
        order = generator(0, "held out").permutation(len(tasks)).tolist()
        for name in [name for name in (*_HELD_OUT_SHARES, "train") if name in sharing]:
            count = max(int(_HELD_OUT_SHARES.get(name, 1) * len(tasks)), 1)
            parts[name] = part = copy.copy(sharing[name])
            part._fixed = tuple(tasks[index] for index in sorted(order[:count]))
            part.rng = copy.deepcopy(part.rng)
            del order[:count]
    return parts


def _states(generators: Mapping[str, Any]) -> dict[str, str]:
    return {way: fingerprint(state_of(source)) for way, source in generators.items()}


def _require_constructor(constructor: object) -> None:
    if not callable(constructor):
        raise InputError(
            f"expected a function that builds an environment, got {type(constructor).__name__}"
        )
