"""Frozen dataclasses whose fields check themselves and double as command-line flags."""

import dataclasses
import math
import numbers
import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from metarl.errors import InputError, require_choice


def setting(
    default: Any,
    help: str,
    *,
    low: float | None = None,
    above: float | None = None,
    high: float | None = None,
    choices: Sequence[str] | None = None,
) -> Any:
    limits = {"low": low, "above": above, "high": high, "choices": choices}
    return dataclasses.field(default=default, metadata={"help": help, **limits})


@dataclass(frozen=True, kw_only=True)
class Settings:
    def __init_subclass__(cls, defaults: Mapping[str, Any] | None = None) -> None:
        """`defaults` gives inherited settings other defaults, and keeps their help and limits."""
        inherited = {
            field.name: field for base in cls.__bases__ for field in dataclasses.fields(base)
        }
        for name, default in (defaults or {}).items():
            cls.__annotations__[name] = inherited[name].type
            setattr(
                cls, name, dataclasses.field(default=default, metadata=inherited[name].metadata)
            )

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            object.__setattr__(self, field.name, _checked(field, getattr(self, field.name)))

    @classmethod
    def names(cls) -> list[str]:
        return [field.name for field in dataclasses.fields(cls)]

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


def _checked(field: dataclasses.Field, value: Any) -> Any:
    kind, arguments = field.type, typing.get_args(field.type)
    if type(None) in arguments:
        if value is None:
            return None
        kind = arguments[0]
    if typing.get_origin(kind) is tuple:
        words = typing.get_args(kind)[0] is str
        if isinstance(value, str) or not isinstance(value, Sequence):
            items = "names" if words else "whole numbers"
            raise InputError(f"{field.name} must be a list of {items}, got {value!r}")
        if words:
            return tuple(str(item).strip() for item in value)
        return tuple(_number(field, item, whole=True) for item in value)
    if kind is bool:
        if not isinstance(value, bool):
            raise InputError(f"{field.name} must be true or false, got {value!r}")
        return value
    if kind is str and field.metadata["choices"] is None:
        return str(value).strip()
    if kind is str:
        return require_choice(field.name, value, field.metadata["choices"])
    return _number(field, value, whole=kind is int)


def _number(field: dataclasses.Field, value: Any, *, whole: bool) -> float:
    def refuse(requirement: str) -> InputError:
        return InputError(f"{field.name} must be {requirement}, got {value!r}")

    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise refuse("a finite number")
    number = float(value)
    if whole and not number.is_integer():
        raise refuse("a whole number")
    low, above, high = (field.metadata[limit] for limit in ("low", "above", "high"))
    if low is not None and number < low:
        raise refuse(f"at least {low}")
    if above is not None and number <= above:
        raise refuse(f"above {above}")
    if high is not None and number > high:
        raise refuse(f"at most {high}")
    return int(number) if whole else number
