"""Command-line flags made from settings dataclasses, and one-line parse errors."""

import argparse
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from metarl.config.settings import REQUIRED, Setting, settings_of
from metarl.errors import InputError, nearest
from metarl.system.user_code import require_no_link_in_a_run

ALIASES = {"lr": "learning_rate"}
SWITCHES = dict.fromkeys(("true", "yes", "on", "1"), True)
SWITCHES |= dict.fromkeys(("false", "no", "off", "0"), False)


class Parser(argparse.ArgumentParser):
    def __init__(self, **arguments: Any) -> None:
        # An abbreviation that works today would break when a later release adds a flag.
        super().__init__(allow_abbrev=False, **arguments)
        # Before Python 3.14, argparse takes -1e3 and -1_000 for flags.
        self._negative_number_matcher = re.compile(r"-(\.?\d|inf(inity)?$)", re.IGNORECASE)
        # Raises a better error, if there is one, for the setting of a flag that the parser lacks.
        self.explain: Callable[[str], None] = lambda name: None

    def error(self, message: str) -> NoReturn:
        raise InputError(message)

    def parse(self, words: Sequence[str]) -> dict[str, Any]:
        for word in words:
            name = word.partition("=")[0]
            if name.startswith("--") and name != "--" and name not in self._option_string_actions:
                self.explain(name.removeprefix("--").removeprefix("no-").replace("-", "_"))
                suggestion = nearest(name, self._option_string_actions)
                self.error(f"unknown flag {name}; did you mean {suggestion}?")
        return vars(self.parse_intermixed_args(words))


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def number(text: str) -> float:
    """Reads 2e7 and 5_000_000 too. The setting decides whether it must be whole."""
    value = float(text.replace("\N{MINUS SIGN}", "-"))  # as a paper prints it
    return int(value) if value.is_integer() else value


def number_or_text(text: str) -> Any:
    try:
        return number(text)
    except ValueError:
        return text


def add_settings(
    parser: argparse.ArgumentParser,
    title: str | None,
    *classes: type,
    only: Sequence[str] | None = None,
    show_defaults: bool = True,
) -> None:
    settings = [own for kind in classes for own in settings_of(kind).values()]
    wanted = [own for own in settings if only is None or own.name in only]
    add_flags(parser, title, wanted, show_defaults=show_defaults)


def add_flags(
    parser: argparse.ArgumentParser,
    title: str | None,
    settings: Iterable[Setting],
    *,
    show_defaults: bool = True,
) -> None:
    """Flags that weren't typed stay out of the result, so that presets show through.

    A flag that the parser has already is skipped. With no title, flags stay out of the help.
    """
    group, taken = parser.add_argument_group(title), parser._option_string_actions
    for own in (own for own in settings if own.kind is not object and flag(own.name) not in taken):
        aliases = [flag(alias) for alias, name in ALIASES.items() if name == own.name]
        group.add_argument(
            flag(own.name),
            *(alias for alias in aliases if alias not in taken),
            default=argparse.SUPPRESS,
            help=help_of(own, show_defaults).replace("%", "%%") if title else argparse.SUPPRESS,
            **_reading(own),
        )


def help_of(own: Setting, show_default: bool = True) -> str:
    default = own.default
    if own.many and isinstance(default, tuple | list):
        default = " ".join(map(str, default)) or None
    shown = show_default and default is not None and default is not REQUIRED
    return f"{own.help} (default: {default})".strip() if shown else own.help


def _reading(own: Setting) -> dict[str, Any]:
    if own.kind is bool and not own.many:
        return {"action": argparse.BooleanOptionalAction}
    reading: dict[str, Any] = {"type": number, "metavar": "N"}
    if own.choices:
        reading = {"metavar": "|".join([*own.choices, *["MODULE:NAME"] * bool(own.seam)])}
    elif own.kind in (str, Path, Any, bool):
        word = "NAME" if own.many else own.name.rpartition("_")[2].upper()
        readers = {Any: number_or_text, bool: lambda text: SWITCHES.get(text.lower(), text)}
        reading = {"type": readers.get(own.kind, str), "metavar": word}
    return reading | ({"nargs": "*"} if own.many else {})


def add_run(parser: argparse.ArgumentParser, epochs: str) -> None:
    parser.add_argument("run", metavar="RUN", help="a run directory, or a shipped policy's name")
    parser.add_argument(
        "--from-epoch", default="last", metavar=epochs, help="which snapshot (default: last)"
    )
    parser.add_argument(
        "--trust-code",
        action="store_true",
        help="open a run that holds or names Python code, and run it",
    )


def output_path(text: str, *suffixes: str) -> Path:
    """A file to write, checked before the work that fills it."""
    path = Path(text).expanduser()
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path} must end in {' or '.join(suffixes)}")
    if path.is_dir():
        raise InputError(f"{path} is a folder")
    require_no_link_in_a_run(path)
    if not path.parent.is_dir():
        raise InputError(f"there is no folder {path.parent} to write {path.name} in")
    return path
