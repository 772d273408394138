"""Command-line flags made from settings dataclasses, and one-line parse errors."""

import argparse
import dataclasses
import typing
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from metarl.errors import InputError, nearest
from metarl.settings import Settings

ALIASES = {"lr": "learning_rate"}


class Parser(argparse.ArgumentParser):
    def __init__(self, **arguments: Any) -> None:
        # An abbreviation that works today would break when a later release adds a flag.
        super().__init__(allow_abbrev=False, **arguments)

    def error(self, message: str) -> NoReturn:
        raise InputError(message)

    def parse(self, words: Sequence[str]) -> dict[str, Any]:
        for word in words:
            name = word.partition("=")[0]
            if name.startswith("--") and name != "--" and name not in self._option_string_actions:
                suggestion = nearest(name, self._option_string_actions)
                self.error(f"unknown flag {name}; did you mean {suggestion}?")
        return vars(self.parse_intermixed_args(words))


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def number(text: str) -> float:
    """Reads 2e7 and 5_000_000 too. The setting decides whether it must be whole."""
    value = float(text)
    return int(value) if value.is_integer() else value


def add_settings(
    parser: argparse.ArgumentParser,
    title: str | None,
    *classes: type[Settings],
    only: Sequence[str] | None = None,
    show_defaults: bool = True,
) -> None:
    """Flags that weren't typed stay out of the result, so that presets show through.

    A flag that the parser has already is skipped. With no title, flags stay out of the help.
    """
    group = parser.add_argument_group(title)
    for field in (field for settings in classes for field in dataclasses.fields(settings)):
        taken = flag(field.name) in parser._option_string_actions
        if taken or (only is not None and field.name not in only):
            continue
        reading: dict[str, Any] = {"type": number, "metavar": "N"}
        default = field.default
        if field.type is bool:
            reading = {"action": argparse.BooleanOptionalAction}
        elif field.type is str:
            reading = {"metavar": "|".join(field.metadata["choices"])}
        elif field.type == str | None:
            reading = {"metavar": field.name.rpartition("_")[2].upper()}
        elif typing.get_origin(field.type) is tuple:
            words = {"type": str, "metavar": "NAME"} if field.type == tuple[str, ...] else {}
            reading |= {"nargs": "*", **words}
            default = " ".join(map(str, typing.cast(tuple, default))) or None
        shown = f" (default: {default})" if show_defaults and default is not None else ""
        group.add_argument(
            flag(field.name),
            *(flag(alias) for alias, name in ALIASES.items() if name == field.name),
            default=argparse.SUPPRESS,
            help=field.metadata["help"] + shown if title else argparse.SUPPRESS,
            **reading,
        )


def add_run(parser: argparse.ArgumentParser, epochs: str) -> None:
    parser.add_argument("run", metavar="RUN", help="a run directory")
    parser.add_argument(
        "--from-epoch", default="last", metavar=epochs, help="which snapshot (default: last)"
    )
    parser.add_argument(
        "--trust-code", action="store_true", help="open a run that stores Python code, and run it"
    )


def output_path(text: str, *suffixes: str) -> Path:
    """A file to write, checked before the work that fills it."""
    path = Path(text).expanduser()
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path} must end in {' or '.join(suffixes)}")
    if path.is_dir():
        raise InputError(f"{path} is a folder")
    if not path.parent.is_dir():
        raise InputError(f"there is no folder {path.parent} to write {path.name} in")
    return path
