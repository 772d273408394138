"""What the commands share: the parser, flags made from settings, and common groups of flags."""

import argparse
import contextlib
import difflib
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from metarl.aids.config import offered_aids
from metarl.algos.pets.config import PlannerSettings
from metarl.config import flat_keys, unused
from metarl.config.settings import REQUIRED, Setting, settings_of
from metarl.errors import InputError, notices
from metarl.runs.config import parse_epoch
from metarl.runs.directory import find_run, read_config
from metarl.runs.kept_options import settled
from metarl.runs.trust import require_trust
from metarl.sampling.config import SamplerConfig
from metarl.system import user_code
from metarl.system.imports import loading
from metarl.system.watchdog import setting_up
from metarl.tasks.catalog import BENCHMARK_OPTIONS, find_benchmark
from metarl.tasks.options import MetaWorldOptions

if TYPE_CHECKING:
    from metarl.algos.base import Algorithm
    from metarl.runs.loading import SavedRun

_WANDB_OUTPUT = "metarl:WandbOutput"
_LEAST_LIKENESS = 0.7  # of a flag to the one that was typed, for a suggestion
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
        # The other commands that have a flag.
        self.commands_with: Callable[[str], list[str]] = lambda name: []

    def error(self, message: str) -> NoReturn:
        raise InputError(message)

    def parse(self, words: Sequence[str]) -> dict[str, Any]:
        for word in words:
            name = word.partition("=")[0]
            if name.startswith("--") and name != "--" and name not in self._option_string_actions:
                self.explain(name.removeprefix("--").removeprefix("no-").replace("-", "_"))
                self.error(self._unknown(name))
        return vars(self.parse_intermixed_args(words))

    def has(self, name: str) -> bool:
        return name in self._option_string_actions

    def _unknown(self, name: str) -> str:
        typed = name.removeprefix("--").lower().replace("_", "-")
        own = [each[2:] for each in self._option_string_actions if each.startswith("--")]
        close = difflib.get_close_matches(typed, own, n=1, cutoff=_LEAST_LIKENESS)
        message = f"unknown flag {name}"
        if others := self.commands_with(name):
            message += f": it belongs to {' and '.join(others)}"
            close = [each for each in close if each.rstrip("s") == typed.rstrip("s")]
        elif not close:  # it may be abbreviated
            close = sorted((each for each in own if f"-{typed}" in f"-{each}"), key=len)
        hint = f"did you mean --{close[0]}?" if close else f"see {self.prog} --help"
        return f"{message}; {hint}"


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def number(text: str) -> float:
    """Read a number, also as 2e7 or 5_000_000. The setting decides whether it must be whole."""
    value = float(text.replace("\N{MINUS SIGN}", "-"))  # as a paper prints it
    return int(value) if value.is_integer() else value


def number_or_text(text: str) -> Any:
    try:
        return number(text)
    except ValueError:
        return text


def add_settings(
    parser: argparse.ArgumentParser,
    title: str,
    *classes: type,
    only: Sequence[str] | None = None,
    show_defaults: bool = True,
) -> None:
    """Add a group with a flag for each field of the dataclasses."""
    settings = [own for kind in classes for own in settings_of(kind).values()]
    wanted = [own for own in settings if only is None or own.name in only]
    add_flags(parser.add_argument_group(title), wanted, defaults=show_defaults)


def add_flags(
    group: Any, settings: Iterable[Setting], *, defaults: bool = True, hidden: bool = False
) -> None:
    """Add each setting's flag to a parser or its group, unless the parser has it already.

    Flags that weren't typed stay out of the result, so that presets show through.
    """
    taken = group._option_string_actions
    for own in settings:
        if own.kind is object or flag(own.name) in taken:
            continue
        aliases = [flag(alias) for alias, name in ALIASES.items() if name == own.name]
        text = own.help.replace("%", "%%")
        if defaults:
            text = _with_default(text, own.default)
        group.add_argument(
            flag(own.name),
            *(alias for alias in aliases if alias not in taken),
            default=argparse.SUPPRESS,
            help=argparse.SUPPRESS if hidden else text,
            **_reading(own),
        )


def show_defaults(parser: argparse.ArgumentParser, values: Mapping[str, Any]) -> None:
    """Give these values as the defaults in the help of the parser's flags."""
    for action in parser._actions:
        if action.dest in values and action.option_strings and action.help != argparse.SUPPRESS:
            action.help = _with_default(action.help or "", values[action.dest])


def _with_default(text: str, value: Any) -> str:
    """A flag's help, with `value` in place of any default that it gives in words."""
    if isinstance(value, tuple | list):
        value = " ".join(map(str, value))
    if value is None or value is REQUIRED or value == "":
        return text
    text = re.sub(r" ?\(default: [^)]*\)", "", text)
    return f"{text} (default: {str(value).replace('%', '%%')})".strip()


def _reading(own: Setting) -> dict[str, Any]:
    if own.kind is bool and not own.many:
        return {"action": argparse.BooleanOptionalAction}
    reading: dict[str, Any] = {"type": number, "metavar": "N"}
    if own.seam:
        reading = {"metavar": "|".join([*(own.choices or ()), "MODULE:NAME"])}
    elif own.choices:
        reading = {"metavar": "|".join(own.choices)}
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
    """Check the path of a file to write, before the work that fills it."""
    path = Path(text).expanduser()
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path} must end in {' or '.join(suffixes)}")
    if path.is_dir():
        raise InputError(f"{path} is a folder")
    user_code.require_no_link_in_a_run(path)
    if not path.parent.is_dir():
        raise InputError(f"there is no folder {path.parent} to write {path.name} in")
    return path


def add_benchmark(parser: Parser) -> None:
    parser.add_argument(
        "--benchmark", metavar="NAME", help="another one with the same spaces (default: the run's)"
    )
    add_settings(parser, "benchmark (default: the run's)", *BENCHMARK_OPTIONS, show_defaults=False)


def add_planner(parser: Parser) -> None:
    add_settings(parser, "planner (default: the run's)", PlannerSettings, show_defaults=False)


def open_policy(arguments: dict[str, Any]) -> "SavedRun":
    """Open the snapshot that the flags pick. Bad values are refused before the slow imports."""
    directory = find_run(arguments["run"])
    options: dict[str, Any] = {}
    for settings in BENCHMARK_OPTIONS:
        settings.checked_among(settled(arguments))
        options |= settings.among(arguments)
    options |= MetaWorldOptions.checked_among(arguments)
    planning = PlannerSettings.checked_among(arguments)
    parse_epoch(arguments["from_epoch"], "best")
    require_trust(directory, read_config(directory), arguments["trust_code"])
    name = arguments.get("benchmark") and find_benchmark(arguments["benchmark"])[0]

    with loading():
        from metarl.runs.loading import open_run

    with setting_up(arguments.get("timeout", SamplerConfig.timeout)):
        saved = open_run(
            directory,
            from_epoch=arguments["from_epoch"],
            trust_code=arguments["trust_code"],
            benchmark=name,
            planning=planning,
            **options,
        )
    warn_of_unused(unused_settings(planning, saved.algorithm.config))
    return saved


def add_outputs(group: Any) -> None:
    """Add the flags for users' own destinations of a run's log to a parser or its group."""
    group.add_argument(
        "--dowel-output",
        action="append",
        default=[],
        metavar="MODULE:NAME",
        help="also log to this dowel output, such as dowel:StdOutput for the whole table",
    )
    group.add_argument(
        "--wandb",
        dest="dowel_output",
        action="append_const",
        const=_WANDB_OUTPUT,
        help="also log to Weights & Biases, as WANDB_PROJECT and its other variables say",
    )


def load_outputs(arguments: dict[str, Any]) -> list[Callable[..., Any]]:
    makers = [_maker(reference) for reference in dict.fromkeys(arguments["dowel_output"])]
    if not all(map(callable, makers)):
        raise InputError(
            "--dowel-output takes a dowel output's class, or a function that makes one"
        )
    return makers


def _maker(reference: str) -> Any:
    if reference != _WANDB_OUTPUT:
        return user_code.load_object(reference)
    from metarl.runs.outputs import WandbOutput, require_wandb

    require_wandb()
    return WandbOutput


@contextlib.contextmanager
def logging_to(makers: Sequence[Callable[..., Any]], directory: Path) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for make in makers:
            import dowel

            directory.mkdir(parents=True, exist_ok=True)
            output = user_code.call(make, offered={"log_dir": str(directory)})
            if not isinstance(output, dowel.LogOutput):
                raise InputError(f"--dowel-output gave a {type(output).__name__}, not a LogOutput")
            dowel.logger.add_output(output)
            stack.callback(output.close)
            stack.callback(dowel.logger.remove_output_type, type(output))
        yield


def unused_settings(
    chosen: Collection[str], *configs: Any, algorithm: "Algorithm | None" = None
) -> dict[str, str]:
    """The cause for each of the `chosen` settings that has no effect, given all the configs."""
    known = flat_keys.own_settings(*map(type, configs))
    values = {name: value for each in configs for name, value in flat_keys.to_flat(each).items()}
    if algorithm:
        kind = type(algorithm.config)
        known |= offered_aids(kind) | flat_keys.own_settings(kind)
        values |= algorithm.aids.carried | flat_keys.to_flat(algorithm.config) | _facts(algorithm)
    causes = {
        name: unused.cause_of_no_effect(known[name], values) for name in known if name in chosen
    }
    return {name: cause for name, cause in causes.items() if cause}


def warn_of_unused(causes: Mapping[str, str]) -> None:
    """Warn of flags with no effect. They aren't refused, since a file may serve many runs."""
    for name, cause in causes.items():
        notices.warning("warning: %s has no effect with %s", flag(name), cause)


def _facts(algorithm: "Algorithm") -> dict[str, bool]:
    from torch import nn

    convolves = any(isinstance(each, nn.Conv2d) for each in algorithm.agent.modules())
    no_image = dict.fromkeys(unused.NO_IMAGE, not convolves)
    return unused.benchmark_facts(algorithm.benchmark.plain) | no_image
