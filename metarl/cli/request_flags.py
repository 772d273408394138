"""The flags of `train` and `sweep`, most of which the algorithm and its parts bring."""

import argparse
import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from metarl.algos.presets import PRESETS
from metarl.cli.config_file import NOTHING, ConfigFile, spelling
from metarl.cli.flags import Parser, add_flags, add_settings, flag
from metarl.cli.recorded_run import parent_request
from metarl.cli.request import RUN_SETTINGS, WORDS, Request
from metarl.config import flat_keys
from metarl.config.parts import SEAM_FLAGS, SEAMS
from metarl.config.settings import Setting
from metarl.errors import InputError
from metarl.registry import ALGORITHMS, algorithm_name, config_class
from metarl.runs.trust import references_in
from metarl.system import user_code
from metarl.tasks.catalog import BENCHMARK_OPTIONS
from metarl.tasks.options import TaskSamplerOptions


@dataclass(frozen=True)
class Asked:
    """What the flags were made from."""

    file: ConfigFile | None
    trusted: bool
    algorithms: Sequence[Any]
    settings: dict[str, Setting]  # all that a request may hold

    def in_use(self) -> contextlib.AbstractContextManager[None]:
        return self.file.in_use() if self.file else contextlib.nullcontext()

    def request(self, arguments: dict[str, Any], extra: Sequence[Setting] = ()) -> Request:
        """The flags that were typed, over the file's values. Call it while `in_use`."""
        known = self.settings | {own.name: own for own in extra}
        typed = {name: arguments[name] for name in known if arguments.get(name) is not None}
        values = self.file.values(known, typed, self.explain) if self.file else {}
        for kind in (TaskSamplerOptions, *map(config_class, self.algorithms[:1])):
            values = flat_keys.without_replaced_parts(kind, values, typed)
        return values | typed

    def given(self, request: Request, arguments: dict[str, Any]) -> set[str]:
        """Those of its settings that the user chose. A run's config.json lists all there are."""
        if self.file and self.file.is_a_runs:
            return {name for name in request if arguments.get(name) is not None}
        return {name for name in request if request[name] is not None}

    def explain(self, name: str) -> None:
        """Raises if an unknown setting is another algorithm's or part's."""
        if self.algorithms and any(name in config_class(each).names() for each in ALGORITHMS):
            owners = " or ".join(map(user_code.name_of, self.algorithms))
            raise InputError(f"{flag(name)} doesn't apply to {owners}")


def add_request(parser: Parser, words: Sequence[str], *, log_dir_help: str) -> None:
    parser.epilog = (
        f"`{parser.prog} ALGO --help` adds that algorithm's flags, and those of the parts that you "
        "name, with the defaults that presets start from. A run's config.json has the settings "
        "that it used."
    )
    _add_common(parser, log_dir_help)
    named, file, trusted = _first_look(words)
    common = flat_keys.own_settings(*RUN_SETTINGS) | {
        name: Setting.of(name, str, "") for name in WORDS
    }
    taken = {*common, *(action.dest for action in parser._actions), "name"}
    for name, metavar in (("algorithm", "ALGO"), ("benchmark", "BENCHMARK")):
        parser.add_argument(name, nargs="?", metavar=metavar, help="see `metarl list`")
    own: dict[str, Setting] = {}
    with file.in_use() if file else contextlib.nullcontext():
        # With no algorithm, any flag may be meant, and the error is to be about the algorithm.
        for algorithm in named["algorithm"] or ALGORITHMS:
            title = user_code.name_of(algorithm) if named["algorithm"] else None
            theirs = flat_keys.own_settings(config_class(algorithm))
            for name in sorted(theirs.keys() & taken):
                raise InputError(
                    f"{title} has a setting {name}, which {parser.prog} has too; rename it"
                )
            add_flags(parser, title, theirs.values())
            own |= theirs
        for name, seam in ((name, SEAMS[s.seam]) for name, s in (common | own).items() if s.seam):
            chosen = [(common | own)[name].checked_item(part) for part in named.get(name, ())]
            # A preset or a parent may choose a built-in part too.
            for part in (*chosen, *seam.built_in):
                theirs = seam.settings_of(part)
                add_flags(
                    parser, f"{flag(name)} {part}" if part in chosen else None, theirs.values()
                )
                own = theirs | own
    add_settings(parser, "benchmarks", *BENCHMARK_OPTIONS, show_defaults=False)
    asked = Asked(
        file, trusted, named["algorithm"], flat_keys.own_settings(*BENCHMARK_OPTIONS) | common | own
    )
    parser.explain = asked.explain
    parser.set_defaults(asked=asked)


def _add_common(parser: Parser, log_dir_help: str) -> None:
    parser.add_argument(
        "--config", metavar="FILE", help="settings in YAML or JSON, such as a run's config.json"
    )
    parser.add_argument(
        "--trust-code", action="store_true", help="import the code that a run holds or names"
    )
    for name, metavar, text in (
        (
            "preset",
            "|".join(PRESETS),
            "settings sized for a CPU, the paper's, or tiny ones; other flags override them",
        ),
        ("log_dir", "DIR", log_dir_help),
        (
            "init_from",
            "RUN",
            "fine-tune this run or shipped policy, whose ALGO and BENCHMARK are the defaults",
        ),
        ("from_epoch", "first|last|best|N", "which of its snapshots (default: last)"),
    ):
        parser.add_argument(flag(name), default=argparse.SUPPRESS, metavar=metavar, help=text)
    add_settings(parser, "run", *RUN_SETTINGS)


def _first_look(words: Sequence[str]) -> tuple[dict[str, list[Any]], ConfigFile | None, bool]:
    """The algorithms and parts that are named, by flags, a sweep's grid, the file or a parent."""
    typed, file, given = _typed_names(words), None, {}
    trusted = typed["trust_code"]
    if path := typed.get("config"):
        spelled = {piece.strip() for word in words for piece in (word, *re.split("[=,]", word))}
        file = ConfigFile(Path(path).expanduser(), trusted, spelled)
        file.announce_code(overridden=typed)
        given = dict(file.raw)
        if isinstance(grid := given.get("grid"), dict):
            given |= {spelling(key): values for key, values in grid.items()}
    given |= typed
    named = {name: _names(given.get(name)) for name in ("algorithm", *SEAM_FLAGS)}
    named["algorithm"] = list(map(algorithm_name, named["algorithm"]))
    if not named["algorithm"] and isinstance(given.get("init_from"), str):
        named["algorithm"] = [parent_request(given["init_from"], trusted)["algorithm"]]
    return named, file, trusted


def _typed_names(words: Sequence[str]) -> dict[str, Any]:
    """What can be made out before the algorithm's own flags, and so their values, are known."""
    parser = Parser(add_help=False)
    _add_common(parser, "")
    for name in ("aux_loss", "grid"):
        parser.add_argument(flag(name), nargs="*", action="extend")
    for name in {*SEAM_FLAGS, "dowel_output"} - {"aux_loss", "task_sampler"}:
        parser.add_argument(flag(name), nargs="?")
    found, rest = parser.parse_known_args(words)
    typed = {name: value for name, value in vars(found).items() if value is not None}
    loose = [word for word in rest if not word.startswith("-")]
    for place, word in enumerate(loose):
        # The first word counts even if it is mistyped, so that the error is about it.
        if word == words[0] or word.split(",")[0].lower() in ALGORITHMS or references_in(word):
            typed |= dict(zip(("algorithm", "benchmark"), loose[place:], strict=False))
            break
    axes = (axis.partition("=") for axis in typed.pop("grid", ()))
    return typed | {spelling(key): values.split(",") for key, _, values in axes}


def _names(value: Any) -> list[str]:
    if isinstance(value, list):
        return [name for item in value for name in _names(item)]
    words = re.split(r"[,\s]+", value) if isinstance(value, str) else []
    return [word for word in words if word.lower() not in NOTHING]
