"""Warnings of flags that have no effect. Earlier releases took them, so they aren't refused."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

from metarl.cli.flags import flag
from metarl.config import flat_keys, unused
from metarl.errors import notices

if TYPE_CHECKING:
    from metarl.algos.base import Algorithm


def idle_flags(
    given: Collection[str], *in_use: Any, algorithm: "Algorithm | None" = None
) -> dict[str, str]:
    """The cause for each of the settings `given` that has no effect among the configs `in_use`."""
    in_use += (algorithm.config,) if algorithm else ()
    known = flat_keys.own_settings(*map(type, in_use))
    values = {name: value for each in in_use for name, value in flat_keys.to_flat(each).items()}
    values |= _facts(algorithm) if algorithm else {}
    causes = {
        name: unused.cause_of_no_effect(known[name], values) for name in known if name in given
    }
    return {name: cause for name, cause in causes.items() if cause}


def warn_of(idle: Mapping[str, str]) -> None:
    for name, cause in idle.items():
        notices.warning("warning: %s has no effect with %s", flag(name), cause)


def _facts(algorithm: "Algorithm") -> dict[str, bool]:
    from torch import nn

    benchmark, spec = algorithm.benchmark, algorithm.benchmark.spec
    convolves = any(isinstance(each, nn.Conv2d) for each in algorithm.agent.modules())
    facts = (
        (unused.DISCRETE_ACTIONS, not spec.action_layout.numbers),
        (unused.NO_IMAGE, not convolves),
        (unused.NO_FRAMES, not spec.frame_size),
        (unused.NO_ORIENTATIONS, not spec.orientations),
        (unused.NO_HIDDEN_GOAL, not spec.goal_size),
        (unused.ONE_FAMILY, len(benchmark.train.families) == 1),
    )
    return {name: bool(holds) for fact, holds in facts for name in fact}
