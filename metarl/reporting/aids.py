"""A run's training aids in words: in full for a table, and in brief for a method's name."""

from collections.abc import Mapping, Sequence
from typing import Any

from metarl.aids.config import MODIFIERS, AidSettings, aids_in_use, as_flags

# The aids that a run had and their own settings, by flag. None if its log doesn't say.
ActiveAids = dict[str, Any] | None

_MOST_IN_A_NAME = 2
# The aids' own settings, with the values that go without saying.
_USUAL = {name: getattr(AidSettings, name) for name in MODIFIERS}


def active_aids(record: Mapping[str, Any]) -> dict[str, Any]:
    """The entries of a config's or an evaluation's "aids" that had an effect on the run."""
    active = {}
    for name, value in aids_in_use(record).items():
        active[name] = value
        active |= {key: record[key] for key in record if _is_setting(key) and key.startswith(name)}
    return active


def aids_text(aids: ActiveAids) -> str:
    """Every aid with its value, as its flag spells it: "action-repeat 2, offsets"."""
    if aids is None:
        return "unknown"
    said = (entry for entry in aids.items() if entry not in _USUAL.items())
    return ", ".join(_flag(*entry) for entry in said) or "none"


def short_names(variants: Sequence[ActiveAids]) -> list[str]:
    """A few words for each of these distinct sets of aids, which tell it from the others.

    Ablations differ from one set in an aid or two, so a long set is named by its size and by how
    it differs from the set that is nearest to all the others.
    """
    aided = [aids for aids in variants if aids]

    def remoteness(aids: dict[str, Any]) -> tuple[int, int, str]:
        # Beyond what a name can show, one distance is as bad as another.
        distance = sum(min(len(_changes(aids, other)), _MOST_IN_A_NAME + 1) for other in aided)
        return distance, -len(aids), aids_text(aids)

    base = min(aided, key=remoteness, default={})
    names = [_short_name(aids, base) for aids in variants]
    # Numbered in sorted order, so that the same runs get the same names in any order.
    keys = [(name, repr(aids)) for name, aids in zip(names, variants, strict=True)]

    def numbered(key: tuple[str, str]) -> str:
        namesakes = sorted(other for other in keys if other[0] == key[0])
        return f"{key[0]} #{namesakes.index(key) + 1}" if len(namesakes) > 1 else key[0]

    return [numbered(key) for key in keys]


def _short_name(aids: ActiveAids, base: dict[str, Any]) -> str:
    if aids is None:
        return "unknown aids"
    if not aids:
        return "no aids"
    if len(aids) <= _MOST_IN_A_NAME:
        return aids_text(aids)
    count = sum(len(own) if isinstance(own, list) else 1 for own in aids_in_use(aids).values())
    size = "1 aid" if count == 1 else f"{count} aids"
    changes = _changes(base, aids)
    return ", ".join([size, *changes]) if len(changes) <= _MOST_IN_A_NAME else size


def _changes(base: dict[str, Any], aids: dict[str, Any]) -> list[str]:
    """How `aids` differs from `base`, with a few words for each aid that does."""
    changes = [
        _flag(name, value)
        for name, value in aids.items()
        if (name, value) not in base.items() and (name in base or not _is_setting(name))
    ]
    for name, value in base.items():
        if name in aids or _is_setting(name):
            continue
        # Hiding the orientations is the aid, so a run without it has them.
        changes.append(_dashed(name) if value is False else f"no {_dashed(name)}")
    return changes


def _is_setting(name: str) -> bool:
    return name in MODIFIERS or name.startswith("aid_")


def _dashed(name: str) -> str:
    return name.replace("_", "-")


def _flag(name: str, value: Any) -> str:
    if not _is_setting(name):
        return as_flags({name: value})[0]
    values = value if isinstance(value, list) else [value]
    return " ".join([_dashed(name), *map(str, values)])
