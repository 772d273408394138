"""Task samplers over users' own Gymnasium environments."""

import contextlib
import dataclasses
import functools
import random
from collections.abc import Callable, Iterator, Sequence

import cloudpickle
import gymnasium
import numpy as np

from metarl.envs.adapters import as_gymnasium
from metarl.envs.task import Task
from metarl.errors import InputError
from metarl.seeding import draw_seed
from metarl.tasks.sampler import ListSampler, TaskSampler

EnvConstructor = Callable[[], gymnasium.Env]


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
        copiers = [functools.partial(cloudpickle.loads, cloudpickle.dumps(env)) for env in envs]
        super().__init__(copiers, families=families, seed=seed)

    def grow_pool(self, new_size: int) -> None:
        """Add copies of the first environments, in turn, until there are `new_size` tasks."""
        for index in range(self.n_tasks, new_size):
            original = self._originals[index % len(self._originals)]
            self._by_family[original.family].append(dataclasses.replace(original, id=str(index)))


class SetTaskSampler(TaskSampler):
    """Tasks from an environment that has `sample_tasks(n)` and `set_task(task)`."""

    def __init__(
        self, env_constructor: EnvConstructor, *, family: str = "env", seed: int = 0
    ) -> None:
        _require_constructor(env_constructor)
        super().__init__([family], seed=seed)
        self._constructor = env_constructor
        with as_gymnasium(env_constructor()) as env:
            for method in ("sample_tasks", "set_task"):
                if not env.has_wrapper_attr(method):
                    raise InputError(f"{type(env.unwrapped).__name__} has no {method} method")

    def sample(self, n_tasks: int, with_replacement: bool = False) -> list[Task]:
        """Draw tasks. The environment decides whether they repeat, not `with_replacement`."""
        seed = draw_seed(self.rng)
        with _global_generators_seeded(seed), as_gymnasium(self._constructor()) as env:
            env.np_random = np.random.default_rng(seed)
            drawn = env.get_wrapper_attr("sample_tasks")(n_tasks)
        family = self.families[0]
        make_env = self._constructor
        return [
            Task(family=family, id=f"{seed:x}-{index}", make_env=make_env, params=params)
            for index, params in enumerate(drawn)
        ]


def _require_constructor(constructor: object) -> None:
    if not callable(constructor):
        raise InputError(
            f"expected a function that builds an environment, got {type(constructor).__name__}"
        )


@contextlib.contextmanager
def _global_generators_seeded(seed: int) -> Iterator[None]:
    """Seed the global generators for a while: garage's environments draw tasks from them."""
    numpy_state, python_state = np.random.get_state(), random.getstate()
    np.random.seed(seed % 2**32)
    random.seed(seed)
    try:
        yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)
