"""An algorithm as a run directory describes it. Quick to import: no PyTorch."""

import dataclasses
import inspect
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from metarl.aids.config import AidSettings, aids_among
from metarl.errors import InputError, notices, require_choice
from metarl.registry import ALGORITHMS, is_built_in
from metarl.runs.directory import (
    CONFIG,
    USER_ALGORITHM,
    USER_BENCHMARK,
    claim,
    reading_config,
)
from metarl.runs.migrations import migrate
from metarl.system import user_code

if TYPE_CHECKING:
    from metarl.algos.base import Algorithm

from metarl.config import flat_keys

_USUAL_ARGUMENTS = {"benchmark", "config", "seed", "device"}


def describe(algorithm: "Algorithm") -> dict[str, Any]:
    """What a new run's config.json says of an algorithm and its benchmark."""
    benchmark, kind = algorithm.benchmark.plain, type(algorithm)
    config = {
        "seed": int(algorithm.seed),
        "algorithm": {"name": algorithm.name, **_own_settings(algorithm.config)},
        "aids": algorithm.aids.record(),
    }
    if not is_built_in(kind):
        config["algorithm_subclass"] = user_code.name_of(kind)
    protocol = benchmark.protocol_for(by_gradient=algorithm.agent.adapts_by_gradient)
    return config | {
        "benchmark": benchmark._recipe or {"name": benchmark.name, "user_code": True},
        "protocol": dataclasses.asdict(protocol),
        "environment": benchmark.describe(),
        "spaces": benchmark.spec.record(),
        "device": algorithm.device.type,
    }


def _own_settings(config: Any) -> dict[str, Any]:
    """A config's settings as JSON has them, without its aids."""
    values = flat_keys.described(config)[0]
    aids = aids_among(type(config), values)
    return {name: values[name] for name in values if name not in aids}


def create_run(directory: Path, algorithm: "Algorithm", settings: dict[str, Any]) -> None:
    """Write a new run's config.json, and as code whatever can't be imported by name."""
    import cloudpickle

    benchmark, kind, config = algorithm.benchmark.plain, type(algorithm), describe(algorithm)
    unnamed = flat_keys.described(algorithm.aids.settings)[1]
    unnamed |= flat_keys.described(algorithm.config)[1]
    code = {} if benchmark._recipe else {USER_BENCHMARK: cloudpickle.dumps(benchmark)}
    # The command line records the reference as it was typed.
    if unnamed or not ("algorithm_subclass" in settings or user_code.is_importable(kind)):
        config["stored_code"] = True
        try:
            code[USER_ALGORITHM] = cloudpickle.dumps((kind, unnamed))
        except Exception as error:  # a class may refer to anything
            notices.warning("only its script will open this run, since %s", error)
    claim(directory, config | settings, code)


def recorded_algorithm(directory: Path, config: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """A run's algorithm, as a name, reference or class, and its flat settings with the aids'.

    Call `require_trust` first.
    """
    with reading_config(directory):
        settings = flat_keys.among(AidSettings, config["aids"]) | config["algorithm"]
        name, subclass = str(settings.pop("name")), str(config.get("algorithm_subclass", ""))
        algorithm = subclass or require_choice("algorithm", name, ALGORITHMS)
    if config.get("stored_code") and (directory / USER_ALGORITHM).exists():
        algorithm, unnamed = load_code(directory, USER_ALGORITHM)
        return algorithm, settings | unnamed
    if config.get("stored_code") or (subclass and ":" not in subclass):
        own = subclass.rpartition(":")[2] or name
        raise InputError(
            f"{directory} was trained by {own}, and doesn't say where that is; write it as "
            f"MODULE:NAME under algorithm_subclass in its {CONFIG}, or open it from Python with "
            f"Trainer().restore(run, algorithm={own}(...))"
        )
    return algorithm, settings


def load_code(directory: Path, name: str) -> Any:
    """Unpickle a run's stored benchmark or algorithm."""
    user_code.require_followed(f"the code in {name}")
    try:
        return migrate(directory).unpickle((directory / name).read_bytes())
    except ImportError as error:
        raise InputError(f"{directory / name} needs {error.name} on the PYTHONPATH") from None


def require_buildable(kind: type) -> None:
    """Refuse a constructor with further arguments, which a run couldn't record."""
    for name, each in inspect.signature(kind).parameters.items():
        if name not in _USUAL_ARGUMENTS and each.kind not in (
            each.VAR_POSITIONAL,
            each.VAR_KEYWORD,
        ):
            raise InputError(
                f"{kind.__name__} takes the argument {name!r}, which a run can't record; make it a "
                "field of its config, or use Trainer().restore(run, algorithm=...)"
            )


def require_same_algorithm(directory: Path, config: dict[str, Any], algorithm: "Algorithm") -> None:
    """Refuse an algorithm that would carry on the run as something else than it records."""
    from metarl.aids.choosing import without_effect

    kind, recipe = type(algorithm), algorithm.benchmark._recipe
    now = {"name": algorithm.name, **_own_settings(algorithm.config)}
    now |= flat_keys.among(AidSettings, algorithm.aids.record())
    with reading_config(directory):
        # A run opens with the default of any setting that its config class has gained since.
        defaults = {
            name: own.default for name, own in flat_keys.own_settings(kind.config_type).items()
        }
        aids = flat_keys.among(AidSettings, config["aids"])
        then = defaults | aids | config["algorithm"] | {"seed": config["seed"]}
        then |= without_effect(then, algorithm.benchmark, kind.config_type)
        subclass = str(config.get("algorithm_subclass", "built in"))
        then["class"] = (
            kind.__qualname__ if user_code.names(subclass, kind) else subclass.rpartition(":")[2]
        )
        if recipe and not config["benchmark"].get("user_code"):
            for key in recipe.keys() & config["benchmark"].keys() | {
                "task_sampler",
                "validation_families",
            }:
                label = f"the benchmark's {key}"
                then[label], now[label] = config["benchmark"].get(key), recipe.get(key)
    now |= {"seed": algorithm.seed, "class": "built in" if is_built_in(kind) else kind.__qualname__}
    for name in sorted(now):
        before, after = (json.dumps(each.get(name), default=str) for each in (then, now))
        if json.loads(before) != json.loads(after):
            raise InputError(
                f"{directory} was trained with {name} {before}, and this algorithm has {after}"
            )


def label_of(config: Mapping[str, Any]) -> str:
    """A run's algorithm for tables, in which a subclass never passes for a built-in."""
    name, subclass = str(config["algorithm"]["name"]), config.get("algorithm_subclass")
    return re.split("[:.]", str(subclass))[-1] if subclass and name in ALGORITHMS else name
