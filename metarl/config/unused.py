"""Settings that others, or the benchmark, leave with nothing to do. Quick to import.

A setting lists the cases as `no_effect_with`. A case maps names to a value, or to a set of values,
and holds if all of them do. A name is another setting's, or one of the facts below.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from metarl.config.settings import Setting

if TYPE_CHECKING:
    from metarl.tasks.benchmark import Benchmark

DISCRETE_ACTIONS = {"discrete actions": True}
NO_IMAGE = {"observations that have no image": True}
NO_FRAMES = {"observations that have no previous frame": True}
NO_ORIENTATIONS = {"observations that have no orientations": True}
NO_HIDDEN_GOAL = {"tasks that have no hidden goal": True}
NO_HIDDEN_FAMILY = {"tasks whose family isn't hidden": True}
ONE_FAMILY = {"one family of tasks": True}


def benchmark_facts(benchmark: "Benchmark") -> dict[str, bool]:
    """Whether each of the facts that depend on the benchmark alone holds."""
    spec, families = benchmark.spec, len(benchmark.train.families)
    facts = (
        (DISCRETE_ACTIONS, not spec.action_layout.numbers),
        (NO_FRAMES, not spec.frame_size),
        (NO_ORIENTATIONS, not spec.orientations),
        (NO_HIDDEN_GOAL, not spec.goal_size),
        (NO_HIDDEN_FAMILY, families == 1 or not benchmark.holds_out_tasks),
        (ONE_FAMILY, families == 1),
    )
    return {name: holds for fact, holds in facts for name in fact}


def cause_of_no_effect(own: Setting, values: Mapping[str, Any]) -> str | None:
    """Why a setting has no effect, in words that follow "with", or None if it has one."""
    for case in own.no_effect_with:
        if all(name in values and _is_among(values[name], case[name]) for name in case):
            return spelled({name: values[name] for name in case})
    return None


def spelled(case: Mapping[str, Any]) -> str:
    return " and ".join(_spelled(name, value) for name, value in case.items())


def _is_among(value: Any, wanted: Any) -> bool:
    return any(value == each for each in (wanted if isinstance(wanted, set) else [wanted]))


def _spelled(name: str, value: Any) -> str:
    if not name.isidentifier():
        return name
    words = name.replace("_", "-")
    if isinstance(value, bool):
        return f"--{words}" if value else f"--no-{words}"
    if value is None or value == ():
        return f"no --{words}"
    options = sorted(value) if isinstance(value, set) else [value]
    return f"--{words} " + "|".join(f"{x:g}" if isinstance(x, float) else str(x) for x in options)
