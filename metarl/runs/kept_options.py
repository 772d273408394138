"""The benchmark options that a run or a file keeps when others are given. Quick to import."""

from collections.abc import Mapping, Sequence
from typing import Any

from metarl.tasks.catalog import find_benchmark
from metarl.tasks.options import ValidationOptions

# A list that begins with this word stands alone, and adds to no earlier one.
_ALONE = "none"
_BENCHMARK_LISTS = ("env_keywords", "wrappers", "leave_out", "info_keys")
_LISTS = (*_BENCHMARK_LISTS, "task_weights")
# These make sense for one environment only, or choose among one benchmark's families.
_NOT_PORTABLE = ("env_keywords", "info_keys", "team", "train_families", "test_families")


def added_to(earlier: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Options over earlier ones. A list adds to the earlier list, and a key replaces its own."""
    options = {**earlier, **given}
    for name in _LISTS:
        old, new = earlier.get(name), given.get(name)
        if old and new and not _stands_alone(new):
            options[name] = _joined(old, new, by_key=name in ("env_keywords", "task_weights"))
    return options


def standing_alone(options: Mapping[str, Any]) -> dict[str, Any]:
    """Options whose lists are whole, so that no parent's adds to them."""
    lists = {name: options[name] for name in _BENCHMARK_LISTS if options.get(name)}
    return {**options, **{n: [_ALONE, *x] for n, x in lists.items() if not _stands_alone(x)}}


def settled(options: Mapping[str, Any]) -> dict[str, Any]:
    """Options as a benchmark takes them, once nothing more is to be added."""
    return {
        name: value[1:] if name in _LISTS and _stands_alone(value) else value
        for name, value in options.items()
    }


def kept_on(name: str, recipe: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a run's options that hold on a benchmark: on another, only what the run chose."""
    options = find_benchmark(name)[1].options
    if "seed" not in recipe:  # a script built it
        return {}
    if recipe["name"] == name:
        return options.among(recipe) | ValidationOptions.among(recipe)
    defaults = vars(find_benchmark(recipe["name"])[1].options())
    return {
        key: value
        for key, value in options.among(recipe).items()
        if key not in _NOT_PORTABLE and value not in (defaults.get(key), [])
    }


def _stands_alone(items: Any) -> bool:
    return isinstance(items, list | tuple) and [str(x).lower() for x in items[:1]] == [_ALONE]


def _joined(old: Sequence[str], new: Sequence[str], *, by_key: bool) -> list[str]:
    if by_key:
        keys = {_key(pair) for pair in new}
        order = {_key(pair): place for place, pair in enumerate(old)}
        pairs = [*(pair for pair in old if _key(pair) not in keys), *new]
        return sorted(pairs, key=lambda pair: order.get(_key(pair), len(old)))
    if set(old) <= set(new):  # all are given again, perhaps in another order
        return list(new)
    return [*old, *(item for item in new if item not in old)]


def _key(pair: str) -> str:
    return str(pair).partition("=")[0].strip()
