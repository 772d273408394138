"""`--config` files.

Every value is read as text and then as its flag would read it. YAML's own guesses would make a
string of 3e-4 and an octal number of 010.
"""

import contextlib
import dataclasses
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from metarl.cli.flags import ALIASES, SWITCHES, number, number_or_text
from metarl.cli.recorded_run import recorded, repeated
from metarl.config.settings import Setting
from metarl.errors import InputError, require_choice
from metarl.runs.directory import read_config_file
from metarl.runs.trust import references_in
from metarl.system import user_code
from metarl.system.user_code import run_holding, untrusted

_MAX_BYTES = 1_000_000
# As config.json groups its settings. A section's "name" is the value of the section's own key.
_SECTIONS = ("algorithm", "benchmark", "train", "sampler", "snapshots")
_MAPPINGS = ("grid", "task_weights")  # the settings whose value is one
_MERGE = "<<"
NOTHING = (None, "", "~", "null", "none")
# They say where to write, and whose workers to believe.
_NOT_FROM_A_RUN = ("log_dir", "ray_address", "sampler")


class ConfigFile:
    """A file that is a run's, or lies in one, names code only if it is `trusted`."""

    def __init__(self, path: Path, trusted: bool, typed: Collection[str]) -> None:
        self.path, document = path, _parsed(path)
        self.is_a_runs = "format_version" in document
        foreign = self.is_a_runs or run_holding(path.parent)
        self._distrusted, self._typed = None if trusted or not foreign else path, typed
        self._config = read_config_file(path) if self.is_a_runs else {}
        with self._blamed(), self.in_use():
            self.raw = recorded(path, self._config) if self.is_a_runs else _flattened(document)
        self._document = document
        for name in (name for name in _NOT_FROM_A_RUN if name in self.raw and self._distrusted):
            raise InputError(f"{path} lies in a run, so it may set {name} only with --trust-code")

    def announce_code(self, overridden: Collection[str]) -> None:
        """Or refuse it, before any of it is imported."""
        unused = references_in([self.raw.get(name) for name in overridden])
        used = references_in({name: self.raw[name] for name in self.raw if name not in overridden})
        named = [
            each for each in references_in(self._document) if each in used or each not in unused
        ]
        if not (listed := " and ".join(each for each in named if each not in self._typed)):
            return
        if self._distrusted:
            raise untrusted(self.path, f"imports {listed}")
        print(f"{self.path} imports {listed}", flush=True)

    def in_use(self) -> contextlib.AbstractContextManager[None]:
        return user_code.distrusting(self._distrusted, self._typed)

    def values(
        self, known: Mapping[str, Setting], typed: Mapping[str, Any], explain: Callable[[str], None]
    ) -> dict[str, Any]:
        """Those that `typed` leaves in force. `explain` may raise for an unknown setting."""
        if self.is_a_runs:
            return repeated(self.path, self._config, self.raw, typed)
        with self._blamed():
            pairs = []
            for key, value in self.raw.items():
                if key not in known and key not in ALIASES:
                    explain(key)
                pairs.append(
                    (setting_name(key, [*known, *_SECTIONS * isinstance(value, dict)]), value)
                )
            return {name: read_value(known[name], value) for name, value in _unique(pairs).items()}

    @contextlib.contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(str(error) if self.is_a_runs else f"{self.path}: {error}") from None


def spelling(key: str) -> str:
    return key.strip().lstrip("-").replace("-", "_").lower()


def setting_name(key: str, known: Collection[str]) -> str:
    name = spelling(key)
    return require_choice("setting", name if name in known else ALIASES.get(name, name), known)


def read_value(own: Setting, value: Any) -> Any:
    """`value` is text or JSON's own values, alone or in lists and mappings."""
    if own.kind is object:
        return value
    if (
        own.optional
        and not isinstance(value, list | dict)
        and str(value).strip().lower() in NOTHING
    ):
        return None
    if own.many:
        one = dataclasses.replace(own, many=None, optional=False)
        return [read_value(one, item) for item in items_of(value)]
    if isinstance(value, list | dict):
        raise InputError(f"{own.name} takes one value, not a list or a mapping")
    if not (text := "" if value is None else str(value).strip()):
        raise InputError(f"{own.name} has no value")
    if own.kind in (str, Path, Any):
        return number_or_text(text) if own.kind is Any else text
    try:
        return SWITCHES[text.lower()] if own.kind is bool else number(text)
    except (KeyError, ValueError):
        wanted = (
            "true or false" if own.kind is bool else "a number, such as 0.001, 3e-4 or 2_000_000"
        )
        raise InputError(f"{own.name} must be {wanted}; got {text!r}") from None


def items_of(value: Any) -> list[Any]:
    if isinstance(value, dict) and not any(isinstance(x, list | dict) for x in value.values()):
        return [f"{key}={item}" for key, item in value.items()]
    if isinstance(value, list | dict):
        return value if isinstance(value, list) else [value]
    # A comma needs a space after it, because 1,024 may be one number.
    return [item for item in re.split(r",?\s+", "" if value is None else str(value)) if item]


def _parsed(path: Path) -> dict[str, Any]:
    import yaml

    merged: list[dict[str, Any]] = []

    class Loader(yaml.BaseLoader):
        def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
            pairs = self.construct_pairs(node, deep)
            mapping = _unique(pair for pair in pairs if pair[0] != _MERGE)
            for sources in (value for key, value in pairs if key == _MERGE):
                for source in sources if isinstance(sources, list) else [sources]:
                    mapping = _merged(mapping, source)
                    merged.append(source)
            return mapping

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
    # A mapping that is merged elsewhere may stand under any name, which only holds its anchor.
    anchored = set(map(id, merged))
    return {
        key: value
        for key, value in document.items()
        if id(value) not in anchored or spelling(key) in (*_SECTIONS, *_MAPPINGS)
    }


def _merged(mapping: dict[str, Any], source: Any) -> dict[str, Any]:
    """YAML's merge: a key that is there already wins, in any of its spellings."""
    if not isinstance(source, dict):
        raise InputError(f"{_MERGE} takes a mapping or a list of them, as in `{_MERGE}: *defaults`")

    def name(key: str) -> str:
        return ALIASES.get(spelling(key), spelling(key))

    taken = set(map(name, mapping))
    return {key: value for key, value in source.items() if name(key) not in taken} | mapping


def _unique(pairs: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
    mapping = {}
    for key, value in pairs:
        if not isinstance(key, str):
            raise InputError("a key must be a plain name")
        if key in mapping:
            raise InputError(f"{key} is set twice")
        mapping[key] = value
    return mapping


def _flattened(document: dict[str, Any]) -> dict[str, Any]:
    pairs = []
    for key, value in document.items():
        if isinstance(value, dict) and spelling(key) in _SECTIONS:
            pairs += [(key if inner == "name" else inner, item) for inner, item in value.items()]
        else:
            pairs.append((key, value))
    return _unique((spelling(key), value) for key, value in pairs)
