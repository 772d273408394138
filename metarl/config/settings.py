"""Dataclass fields as settings: they check their values, and double as command-line flags."""

import collections.abc
import contextlib
import dataclasses
import functools
import inspect
import math
import numbers
import sys
import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Self

from metarl.errors import InputError, require_choice

_SEQUENCES = (tuple, list, collections.abc.Sequence)
REQUIRED: Any = object()


def setting(default: Any, help: str, **facts: Any) -> Any:
    """A dataclass field. `facts` are further fields of its `Setting`."""
    return dataclasses.field(default=default, metadata={"help": help, **facts})


architecture = functools.partial(setting, architecture=True)


@dataclass(frozen=True, kw_only=True)
class Setting:
    name: str
    default: Any
    kind: Any  # of one item: bool, str, Path, int, float, Real, Any, or `object` for any other
    many: type | None = None  # tuple or list
    optional: bool = False
    help: str = ""
    low: float | None = None
    above: float | None = None
    high: float | None = None
    choices: Sequence[str] | None = None
    architecture: bool = False  # trained weights make sense with their own value alone
    seam: str | None = None  # it names a part: one of `choices`, MODULE:NAME or the part itself
    no_effect_with: Sequence[Mapping[str, Any]] = ()  # see `metarl.config.unused`

    @classmethod
    def of(cls, name: str, annotation: Any, default: Any, **facts: Any) -> Self:
        """An annotation that is missing or vague is made up from the default."""
        options = typing.get_args(annotation)
        if typing.get_origin(annotation) in (typing.Union, UnionType):
            rest = set(options) - {NoneType}
            facts["optional"] = NoneType in options
            several = numbers.Real if rest == {int, float} else object
            annotation = rest.pop() if len(rest) == 1 else several
        sample, vague = default, annotation in (Any, inspect.Parameter.empty)
        outer = type(default) if vague else typing.get_origin(annotation) or annotation
        if outer in _SEQUENCES:
            facts["many"] = list if outer is list else tuple
            annotation, sample = (*typing.get_args(annotation), Any)[0], None
            if isinstance(default, tuple | list) and default:
                sample = default[0]
        if typing.get_origin(annotation) is Literal:
            sample, choices = typing.get_args(annotation)[0], typing.get_args(annotation)
            annotation = type(sample)
            facts |= {"choices": choices} if annotation is str else {}
        if annotation in (Any, inspect.Parameter.empty):
            guesses = {int: numbers.Real, NoneType: Any, object: Any}
            annotation = guesses.get(type(sample), type(sample))
        known = annotation in (bool, str, Path, int, float, numbers.Real, Any)
        facts["optional"] = facts.get("optional") or default is None
        return cls(name=name, default=default, kind=annotation if known else object, **facts)

    def checked(self, value: Any) -> Any:
        """The value in the setting's own type and spelling."""
        if (value is None and self.optional) or self.kind is object:
            return value
        if not self.many:
            return self.checked_item(value)
        if isinstance(value, str) or not isinstance(value, Sequence):
            items = {str: "names", int: "whole numbers"}.get(self.kind, "values")
            raise InputError(f"{self.name} must be a list of {items}, got {value!r}")
        return self.many(map(self.checked_item, value))

    def checked_item(self, value: Any) -> Any:
        if self.kind is Any:
            return value
        if self.kind is bool:
            if not isinstance(value, bool):
                raise InputError(f"{self.name} must be true or false, got {value!r}")
            return value
        if self.kind not in (str, Path):
            return self._number(value)
        if self.seam and callable(value):
            return value
        if self.choices is None or (self.seam and ":" in str(value)):
            return self.kind(str(value).strip())
        if not self.choices:
            raise InputError(f"{self.name} takes MODULE:NAME, got {value!r}")
        return require_choice(self.name, value, self.choices)

    def _number(self, value: Any) -> float:
        def refuse(requirement: str) -> InputError:
            return InputError(f"{self.name} must be {requirement}, got {value!r}")

        if isinstance(value, bool) or not isinstance(value, numbers.Real):
            raise refuse("a finite number")
        number = float(value)
        if not math.isfinite(number) and number != self.default:
            raise refuse("a finite number")
        if self.kind is int and not number.is_integer():
            raise refuse("a whole number")
        if self.low is not None and number < self.low:
            raise refuse(f"at least {self.low}")
        if self.above is not None and number <= self.above:
            raise refuse(f"above {self.above}")
        if self.high is not None and number > self.high:
            raise refuse(f"at most {self.high}")
        whole = self.kind is int or (self.kind is numbers.Real and number.is_integer())
        return int(number) if whole else number


_FACTS = {field.name for field in dataclasses.fields(Setting)} - {"name", "default", "kind"}


def settings_of(kind: type) -> dict[str, Setting]:
    """The fields of any dataclass. One that is declared again keeps its help and limits."""
    return _settings_of(kind)


@functools.cache
def _settings_of(kind: Any) -> dict[str, Setting]:
    found = {}
    for field in (field for field in dataclasses.fields(kind) if field.init):
        lineage = (vars(base).get("__dataclass_fields__", {}) for base in kind.__mro__)
        metadata = (own[field.name].metadata for own in lineage if field.name in own)
        facts = {k: v for k, v in next(filter(None, metadata), {}).items() if k in _FACTS}
        # A field that metarl knows nothing of may well shape the agent.
        facts = facts or {"architecture": True}
        # By type, because a class that was pickled has a copy of the marker.
        default: Any = (
            REQUIRED if type(field.default) is type(dataclasses.MISSING) else field.default
        )
        default = field.default_factory() if callable(field.default_factory) else default
        annotation = evaluated(field.type, kind.__module__)
        found[field.name] = Setting.of(field.name, annotation, default, **facts)
    return found


def evaluated(annotation: Any, module: str) -> Any:
    """`from __future__ import annotations` leaves them as text."""
    if not isinstance(annotation, str):
        return annotation
    with contextlib.suppress(NameError, AttributeError):
        return eval(annotation, dict(getattr(sys.modules.get(module), "__dict__", {})))
    return Any


@dataclass(frozen=True, kw_only=True)
class Settings:
    def __init_subclass__(cls, defaults: Mapping[str, Any] | None = None) -> None:
        """`defaults` gives inherited settings other defaults, and keeps their help and limits."""
        for name, default in (defaults or {}).items():
            fields = (field for base in cls.__bases__ for field in dataclasses.fields(base))
            cls.__annotations__[name] = next(f.type for f in fields if f.name == name)
            setattr(cls, name, default)

    def __post_init__(self) -> None:
        for name, own in settings_of(type(self)).items():
            object.__setattr__(self, name, own.checked(getattr(self, name)))

    @classmethod
    def names(cls) -> list[str]:
        return list(settings_of(cls))

    @classmethod
    def among(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: values[name] for name in cls.names() if name in values}

    @classmethod
    def checked_among(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """Those that are given, as the settings spell them."""
        given = cls.among(values)
        return {name: value for name, value in vars(cls(**given)).items() if name in given}

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        names = cls.names()
        return cls(**{require_choice("setting", key, names): values[key] for key in values})
