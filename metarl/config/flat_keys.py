"""A config and its parts' settings as one flat mapping, as flags and config.json have them."""

import dataclasses
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from metarl.config.parts import SEAMS, PartSettings, Seam
from metarl.config.settings import REQUIRED, Setting, settings_of
from metarl.errors import InputError, nearest, require_choice
from metarl.system import user_code

_NESTED = "part_settings"


def own_settings(*kinds: type) -> dict[str, Setting]:
    return {k: own for kind in kinds for k, own in settings_of(kind).items() if k != _NESTED}


def parts_named(kind: type, values: Mapping[str, Any]) -> Iterator[tuple[Seam, Any]]:
    for name, own in settings_of(kind).items():
        if own.seam and (value := own.checked(values.get(name, own.default))):
            yield from ((SEAMS[own.seam], choice) for choice in (value if own.many else [value]))


def part_settings(parts: Iterable[tuple[Seam, Any]]) -> dict[str, Setting]:
    return {name: own for seam, part in parts for name, own in seam.settings_of(part).items()}


def seam_of(kind: type, name: str) -> Seam | None:
    """The one whose part would have the setting, if the config itself hasn't."""
    own = settings_of(kind)
    seams = {each.seam for each in own.values() if each.seam and name not in own}
    return next((SEAMS[seam] for seam in seams if name.startswith(f"{seam}_")), None)


def among(kind: type, values: Mapping[str, Any]) -> dict[str, Any]:
    own = own_settings(kind)
    return {name: values[name] for name in values if name in own or seam_of(kind, name)}


def without_replaced_parts(
    kind: type, values: Mapping[str, Any], overrides: Mapping[str, Any]
) -> dict[str, Any]:
    """A part's settings go with it when another is chosen."""
    if not any(own.seam and name in overrides for name, own in settings_of(kind).items()):
        return dict(values)
    known = part_settings(parts_named(kind, {**values, **overrides}))
    return {
        name: value for name, value in values.items() if name in known or not seam_of(kind, name)
    }


def from_flat(kind: type, values: Mapping[str, Any]) -> Any:
    """No part is imported, so `completed` checks their settings."""
    own = own_settings(kind)
    nested = {name: values[name] for name in values if seam_of(kind, name)}
    if not own and values:
        raise InputError(f"there is no setting {next(iter(values))!r}")
    given = {require_choice("setting", key, own): values[key] for key in values.keys() - nested}
    _require_given(own, given, kind.__name__)
    arguments = {name: own[name].checked(value) for name, value in given.items()}
    return kind(**arguments | ({_NESTED: nested} if nested else {}))


def to_flat(config: Any) -> dict[str, Any]:
    own = {name: getattr(config, name) for name in own_settings(type(config))}
    return own | dict(config.part_settings if isinstance(config, PartSettings) else {})


def completed(config: Any) -> Any:
    """With every setting of its parts, so that a run doesn't depend on their defaults."""
    if not isinstance(config, PartSettings):
        return config
    kind, given = type(config), config.part_settings
    parts = list(parts_named(kind, vars(config)))
    known = part_settings(parts)
    for name in known.keys() & settings_of(kind).keys():
        raise InputError(f"a part's setting {name} is one of {kind.__name__}'s too; rename it")
    for name in given.keys() - known.keys():
        raise stray_setting(name, parts)
    _require_given(known, given, "its part")
    values = {name: own.checked(given.get(name, own.default)) for name, own in known.items()}
    return config if values == given else dataclasses.replace(config, part_settings=values)


def stray_setting(name: str, parts: Sequence[tuple[Seam, Any]]) -> InputError:
    kin = [(seam, part) for seam, part in parts if name.startswith(f"{seam.name}_")]
    if not kin:
        return InputError(f"{name} belongs to a part that isn't chosen")
    known, owners = part_settings(kin), dict.fromkeys(user_code.name_of(part) for _, part in kin)
    hint = f"; did you mean {nearest(name, known)}?" if known else ""
    return InputError(f"{name} doesn't apply to {' or '.join(owners)}{hint}")


def _require_given(known: Mapping[str, Setting], given: Mapping[str, Any], owner: str) -> None:
    for name, own in known.items():
        if own.default is REQUIRED and name not in given:
            raise InputError(f"{name} has no default in {owner}, so it needs a value")


def described(config: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The flat settings as JSON has them, and those among them that it can't give back."""
    kind, texts, rest = type(config), {}, {}
    known = settings_of(kind) | part_settings(parts_named(kind, vars(config)))
    for name, value in to_flat(config).items():
        parts = (value if known[name].many else [value]) if known[name].seam else []
        if any(str(part).startswith("__main__:") for part in parts):  # no other process has it
            parts = [SEAMS[str(known[name].seam)].find(x) if ":" in str(x) else x for x in parts]
            value = tuple(parts) if known[name].many else parts[0]
        try:
            texts[name] = json.loads(json.dumps(value, default=_as_text))
        except TypeError:  # a dict whose keys JSON can't hold
            texts[name] = _as_text(value)
        if any(map(callable, parts)):
            if not all(isinstance(x, str) or user_code.is_importable(x) for x in parts):
                rest[name] = value
        elif not _comes_back(known[name], texts[name], value):
            rest[name] = value
    return texts, rest


def is_plain(config: Any) -> bool:
    return not described(config)[1] and not any(map(callable, to_flat(config).values()))


def _comes_back(own: Setting, text: Any, value: Any) -> bool:
    try:
        return bool(own.checked(text) == value)
    except ValueError:  # a plain dataclass holds anything, arrays too
        return False


def _as_text(value: Any) -> str:
    return user_code.name_of(value) if callable(value) else str(value)
