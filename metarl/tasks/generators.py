"""Making a user's draws of tasks follow a seed, whichever random generators they come from."""

import contextlib
import functools
import itertools
import random
import sys
import types
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import gymnasium
import numpy as np

from metarl.seeding import draw_seed, generator
from metarl.tasks.identity import referred_to

_DEEPEST = 12
_MOST_ITEMS = 200  # of one container: a long one holds data
_LIBRARIES = ("gymnasium", "gym", "metarl", "numpy", "scipy", "torch", *sys.stdlib_module_names)


def global_generators() -> dict[str, Any]:
    found = {"NumPy": np.random.random.__self__, "Python": random.random.__self__}  # type: ignore[attr-defined]
    torch = sys.modules.get("torch")
    return found | ({"PyTorch": torch.default_generator} if torch else {})


def generators_in(owner: Any) -> dict[str, Any]:
    """The generators that an object, its spaces and its code can reach, by the way to each.

    The global ones are left out.
    """
    found = {}
    met = {id(each): each for each in global_generators().values()}
    waiting = deque([("", owner, 0)])
    while waiting:
        path, value, depth = waiting.popleft()
        if id(value) in met or depth > _DEEPEST:
            continue
        met[id(value)] = value
        if _is_generator(value):
            found[path] = value
        else:
            waiting += ((f"{path}.{name}", part, depth + 1) for name, part in _reachable(value))
    return found


def state_of(source: Any) -> Any:
    if isinstance(source, np.random.Generator):
        return source.bit_generator.state
    if isinstance(source, np.random.RandomState):
        return source.get_state(legacy=False)
    return source.getstate() if isinstance(source, random.Random) else source.get_state()


@contextlib.contextmanager
def reseeded(sources: Iterable[Any], seed: int) -> Iterator[None]:
    """Give each of these generators a stream of its own for a while."""
    rng = generator(seed, "own generators")
    with _restored(sources := list(sources)):
        for source in sources:
            _seed(source, draw_seed(rng))
        yield


@contextlib.contextmanager
def all_seeded(seed: int) -> Iterator[None]:
    """Seed the global generators for a while, and every one of NumPy's that is made with no seed.

    garage's environments draw tasks from the first kind, and Gymnasium's spaces from the second.
    """
    entropy: Any = np.random.bit_generator
    fresh = entropy.randbits  # where a SeedSequence gets its entropy
    with _restored(sources := list(global_generators().values())):
        for source in sources:
            _seed(source, seed)
        entropy.randbits = random.Random(f"entropy {seed}").getrandbits
        try:
            yield
        finally:
            entropy.randbits = fresh


@contextlib.contextmanager
def _restored(sources: list[Any]) -> Iterator[None]:
    states = [state_of(source) for source in sources]
    try:
        yield
    finally:
        for source, state in zip(sources, states, strict=True):
            if isinstance(source, np.random.Generator):
                source.bit_generator.state = state
            else:
                (source.setstate if isinstance(source, random.Random) else source.set_state)(state)


def _seed(source: Any, seed: int) -> None:
    if isinstance(source, np.random.Generator):
        source.bit_generator.state = type(source.bit_generator)(seed).state
    elif isinstance(source, np.random.RandomState):
        source.seed(seed % 2**32)
    elif isinstance(source, random.Random):
        source.seed(seed)
    else:
        source.manual_seed(seed)


def _is_generator(value: Any) -> bool:
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Generator):
        return True
    has_state = not isinstance(value, random.SystemRandom)
    return has_state and isinstance(
        value, np.random.Generator | np.random.RandomState | random.Random
    )


def _reachable(value: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(value, dict):
        return enumerate(itertools.islice(value.values(), _MOST_ITEMS))
    if isinstance(value, list | tuple):
        return enumerate(value[:_MOST_ITEMS])
    if isinstance(value, functools.partial):
        return enumerate([value.func, value.args, value.keywords])
    if isinstance(value, types.MethodType | types.BuiltinMethodType):
        return enumerate([value.__self__, getattr(value, "__func__", None)])
    if isinstance(value, staticmethod | classmethod):
        return enumerate([value.__func__])
    if isinstance(value, types.ModuleType):
        return ()
    if isinstance(value, type | types.FunctionType):
        if str(value.__module__).partition(".")[0] in _LIBRARIES:
            return ()
        if isinstance(value, type):
            return [*vars(value).items(), ("bases", value.__bases__)]
        return [*referred_to(value).items(), ("defaults", value.__defaults__)]
    if isinstance(value, gymnasium.Space | gymnasium.Env):
        getattr(value, "np_random", None)  # which is made on first use
    return [*getattr(value, "__dict__", {}).items(), ("class", type(value))]
