"""`--config` files.

Every value is read as text and then as its flag would read it. YAML's own guesses would make a
string of 3e-4 and an octal number of 010.
"""

import json
import re
import typing
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from metarl.cli.flags import ALIASES, number
from metarl.cli.request import TYPES, Request
from metarl.errors import InputError, require_choice
from metarl.experiment.recipes import ALGORITHMS
from metarl.experiment.run_directory import read_config_file, reading_config, require_trust

_MAX_BYTES = 1_000_000
# As config.json groups its settings. A section's "name" is the value of the section's own key.
_SECTIONS = ("algorithm", "benchmark", "train", "sampler", "snapshots")
_SWITCHES = dict.fromkeys(("true", "yes", "on", "1"), True)
_SWITCHES |= dict.fromkeys(("false", "no", "off", "0"), False)
_NOTHING = (None, "", "~", "null", "none")


def requested(arguments: dict[str, Any], extra_types: Mapping[str, Any] | None = None) -> Request:
    """The flags that were typed, over the file's values."""
    types = TYPES | dict(extra_types or {})
    typed = {name: arguments[name] for name in types if arguments.get(name) is not None}
    if not arguments["config"]:
        return typed
    path = Path(arguments["config"]).expanduser()
    document = _parsed(path)
    if "format_version" in document:
        return _recorded(path, typed, arguments["trust_code"]) | typed
    try:
        return _flattened(document, types) | typed
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def setting_name(key: str, known: Iterable[str]) -> str:
    spelling = key.strip().lstrip("-").replace("-", "_").lower()
    return require_choice("setting", ALIASES.get(spelling, spelling), known)


def read_value(name: str, value: Any, kind: Any) -> Any:
    """`value` is text or JSON's own values, alone or in lists and mappings."""
    if kind is dict:
        if not isinstance(value, dict):
            raise InputError(f"{name} must map settings to their values")
        return value
    options = typing.get_args(kind)
    if typing.get_origin(kind) is tuple:
        return [read_value(name, item, options[0]) for item in _items(value)]
    if isinstance(value, list | dict):
        raise InputError(f"{name} takes one value, not a list or a mapping")
    text = "" if value is None else str(value).strip()
    if type(None) in options:
        return None if text.lower() in _NOTHING else read_value(name, text, options[0])
    if not text:
        raise InputError(f"{name} has no value")
    if kind is str:
        return text
    try:
        return _SWITCHES[text.lower()] if kind is bool else number(text)
    except (KeyError, ValueError):
        wanted = "true or false" if kind is bool else "a number, such as 0.001, 3e-4 or 2_000_000"
        raise InputError(f"{name} must be {wanted}; got {text!r}") from None


def _items(value: Any) -> list[Any]:
    if isinstance(value, dict) and not any(isinstance(x, list | dict) for x in value.values()):
        return [f"{key}={item}" for key, item in value.items()]
    if isinstance(value, list | dict):
        return value if isinstance(value, list) else [value]
    # A comma needs a space after it, because 1,024 may be one number.
    return [item for item in re.split(r",?\s+", "" if value is None else str(value)) if item]


def _parsed(path: Path) -> dict[str, Any]:
    import yaml

    class Loader(yaml.BaseLoader):
        def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
            return _unique(self.construct_pairs(node, deep))

    if not path.is_file():
        hint = f"; did you mean {path / 'config.json'}?" if path.is_dir() else ""
        raise InputError(f"there is no file {path}{hint}")
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path} is larger than {_MAX_BYTES:,} bytes, the limit for a config file")
    try:
        if path.suffix.lower() == ".json":
            document = json.loads(path.read_bytes(), object_pairs_hook=_unique)
        else:
            with path.open("rb") as file:
                document = yaml.load(file, Loader)
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        raise InputError(f"can't read {path}: {' '.join(str(error).split())}") from None
    if not isinstance(document, dict):
        raise InputError(f"{path} must hold settings, written as in `steps: 2e7`")
    return document


def _unique(pairs: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
    mapping = {}
    for key, value in pairs:
        if not isinstance(key, str):
            raise InputError("a key must be a plain name")
        if key in mapping:
            raise InputError(f"{key} is set twice")
        mapping[key] = value
    return mapping


def _flattened(document: dict[str, Any], types: Mapping[str, Any]) -> Request:
    pairs = []
    for key, value in document.items():
        if isinstance(value, dict) and key.lower() in _SECTIONS:
            pairs += [(key if inner == "name" else inner, item) for inner, item in value.items()]
        elif isinstance(value, dict):
            pairs.append((setting_name(key, [*types, *_SECTIONS]), value))
        else:
            pairs.append((key, value))
    named = _unique((setting_name(key, types), value) for key, value in pairs)
    return {name: read_value(name, value, types[name]) for name, value in named.items()}


def _recorded(path: Path, typed: Request, trusted: bool) -> Request:
    """All that made a run what it was, so that no preset has a say."""
    config = read_config_file(path)
    with reading_config(path.parent):
        benchmark, settings = dict(config["benchmark"]), dict(config["algorithm"])
        algorithm = require_choice("algorithm", settings.pop("name"), ALGORITHMS)
        recorded = {
            "algorithm": algorithm,
            "benchmark": benchmark.pop("name"),
            "seed": config["seed"],
            "device": config.get("device", "cpu"),
            "task_sampler": None,
            **vars(ALGORITHMS[algorithm].config.from_dict(settings)),
            **config["train"],
            **config["sampler"],
            **config["snapshots"],
        }
    if benchmark.get("user_code") or "algorithm_subclass" in config:
        raise InputError(f"{path} is of a run that a script built; run that script to repeat it")
    if "task_sampler" in typed or "task_weights" in typed:
        benchmark = {key: value for key, value in benchmark.items() if not key.startswith("task_")}
    name = "typed" if "benchmark" in typed else recorded["benchmark"]
    require_trust(path, {"benchmark": benchmark | {"name": name}}, trusted)

    # A launcher may seed its benchmark apart, and a resume may have set another total.
    benchmark_seed = benchmark.pop("seed", config["seed"])
    if "seed" not in typed and benchmark_seed != config["seed"]:
        recorded["benchmark_seed"] = benchmark_seed
    if "steps" not in typed and "total_steps" in config:
        recorded["total_steps"] = config["total_steps"]
    return recorded | benchmark
