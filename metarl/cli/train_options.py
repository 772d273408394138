"""The flags of `train` and `sweep`, most of which the named algorithm and its parts bring."""

import argparse
import contextlib
import dataclasses
import inspect
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from metarl.aids.config import AID_SETS, AidSettings, aids_among, offered_aids
from metarl.algos.presets import PRESETS
from metarl.cli.config_file import NOTHING, ConfigFile, items_of, spelling, without_aids
from metarl.cli.options import (
    Parser,
    add_flags,
    add_outputs,
    flag,
    show_defaults,
)
from metarl.config import flat_keys
from metarl.config.parts import SEAM_FLAGS, SEAMS
from metarl.config.settings import Setting
from metarl.errors import InputError, MetaRLError
from metarl.registry import ALGORITHMS, algorithm_class, algorithm_name, config_class
from metarl.runs.config import DeviceConfig, SeedConfig, SnapshotConfig
from metarl.runs.directory import read_config_file
from metarl.runs.kept_options import added_to, standing_alone
from metarl.runs.trust import references_in
from metarl.sampling.config import SamplerConfig
from metarl.system import user_code
from metarl.system.imports import loading
from metarl.tasks.catalog import BENCHMARK_OPTIONS
from metarl.tasks.options import TaskSamplerOptions
from metarl.training import plan as planning
from metarl.training.plan import RUN_SETTINGS, TEXT_FLAGS, Flags, checked_flags

_MAIN_SETTINGS = ("steps", "minutes", "seed", "workers", "device")


def add_main_flags(group: Any, log_dir_help: str) -> None:
    """Add the flags that lead the help of `train` and `sweep` to a parser or its group."""

    def add_text(name: str, metavar: str, text: str) -> None:
        group.add_argument(flag(name), default=argparse.SUPPRESS, metavar=metavar, help=text)

    add_text(
        "preset",
        "|".join(PRESETS),
        "settings sized for a CPU, the paper's, or tiny ones; other flags override them",
    )
    add_text(
        "aids",
        "|".join(AID_SETS),
        "the plain problem, or every aid that suits the benchmark and the algorithm; an aid's own "
        "flag overrides it (default: a built-in's tuned set, and otherwise none)",
    )
    settings = flat_keys.own_settings(*RUN_SETTINGS)
    add_flags(group, (settings[name] for name in _MAIN_SETTINGS), defaults=False)
    add_text("log_dir", "DIR", log_dir_help)
    group.add_argument(
        "--config", metavar="FILE", help="settings in YAML or JSON, such as a run's config.json"
    )
    add_text(
        "init_from",
        "RUN",
        "fine-tune this run or shipped policy, whose ALGO and BENCHMARK are the defaults",
    )
    add_text("from_epoch", "first|last|best|N", "which of its snapshots (default: last)")
    group.add_argument(
        "--trust-code", action="store_true", help="import the code that a run holds or names"
    )


class FlagReader:
    """Adds the flags that the named algorithms and parts bring, and reads them over a file's."""

    def __init__(self, parser: Parser, words: Sequence[str]) -> None:
        typed = _typed_names(words)
        self.trusted: bool = typed["trust_code"]
        self._file = self._opened(typed, words)
        named = self._named(typed)
        self.algorithms: list[Any] = named["algorithm"]
        # Every setting that a flag or a file may give.
        self.settings = flat_keys.own_settings(*BENCHMARK_OPTIONS, *RUN_SETTINGS)
        self.settings |= {name: Setting.of(name, str, "") for name in TEXT_FLAGS}
        # The defaults that no preset changes, and that help can show without a benchmark.
        self.fixed_defaults = vars(SeedConfig()) | vars(DeviceConfig()) | vars(SnapshotConfig())
        self.fixed_defaults |= {"preset": "default", "timeout": SamplerConfig.timeout}
        for name, metavar in (("algorithm", "ALGO"), ("benchmark", "BENCHMARK")):
            parser.add_argument(name, nargs="?", metavar=metavar, help="see `metarl list`")
        with self.distrusting():
            self._add_aids(parser)
            self._add_algorithms(parser)
            self._add_parts(parser, named)
        options = flat_keys.own_settings(*BENCHMARK_OPTIONS).values()
        add_flags(parser.add_argument_group("benchmarks"), options, defaults=False)
        rest = parser.add_argument_group("run")
        add_flags(rest, flat_keys.own_settings(*RUN_SETTINGS).values(), defaults=False)
        add_outputs(rest)
        show_defaults(parser, self.fixed_defaults)
        parser.explain = self._explain
        parser.set_defaults(reader=self)

    def distrusting(self) -> contextlib.AbstractContextManager[None]:
        """Inside it, the code that an untrusted file names is refused."""
        return self._file.distrusting() if self._file else contextlib.nullcontext()

    def read(self, arguments: dict[str, Any], extra: Sequence[Setting] = ()) -> Flags:
        """The flags that were typed, over the file's values. Call it while `distrusting`."""
        known = self.settings | {own.name: own for own in extra}
        typed = {name: arguments[name] for name in known if arguments.get(name) is not None}
        if not self._file:
            return typed
        values = self._file.under(typed, known, self._explain)
        kind = config_class(self.algorithms[0]) if self.algorithms else AidSettings
        file_aids = aids_among(kind, values)
        if "aids" in typed:
            values = without_aids(kind, values, all_wanted=typed["aids"].strip().lower() == "all")
        for each in (kind, TaskSamplerOptions):
            values = flat_keys.without_replaced_parts(each, values, typed)
        values = flat_keys.without_replaced_parts(AidSettings, values, aids_among(kind, typed))
        if "task_weights" in typed and not typed.keys() & {"task_sampler", "aids"}:
            values["task_weights"] = items_of(self._file.raw.get("task_weights"))
        flags = added_to(values, typed) | self._file.kept_preset(typed)
        if self._file.is_a_runs and flags.get("init_from"):
            flags = standing_alone(flags)
        if self._file.is_a_runs and not typed.keys() & {"init_from", "from_epoch"}:
            flags["recorded_parent"] = read_config_file(self._file.path).get("parent") or {}
        if "aids" in typed and self._file.is_a_runs:
            before = flat_keys.from_flat(AidSettings, file_aids)
            changes = planning.adjusted_to_aids(flags, before, trusted=self.trusted)
            flags |= {name: value for name, value in changes.items() if name not in typed}
        return flags

    def chosen(self, flags: Flags, arguments: dict[str, Any]) -> set[str]:
        """The settings that the user chose. A run's config.json lists all that there are."""
        source = arguments if self._file and self._file.is_a_runs else flags
        return {name for name in flags if source.get(name) is not None}

    def _opened(self, typed: dict[str, Any], words: Sequence[str]) -> ConfigFile | None:
        if not typed.get("config"):
            return None
        pieces = {piece.strip() for word in words for piece in (word, *re.split("[=,]", word))}
        file = ConfigFile(Path(typed["config"]).expanduser(), self.trusted, pieces)
        file.announce_code(overridden=typed)
        return file

    def _named(self, typed: dict[str, Any]) -> dict[str, list[Any]]:
        """The algorithms and parts that flags, a sweep's grid, the file or a parent name."""
        given = dict(self._file.raw) if self._file else {}
        if isinstance(grid := given.get("grid"), dict):
            given |= {spelling(key): values for key, values in grid.items()}
        given |= typed
        named = {name: _names(given.get(name)) for name in ("algorithm", *SEAM_FLAGS)}
        named["algorithm"] = list(map(algorithm_name, named["algorithm"]))
        if not named["algorithm"] and isinstance(run := given.get("init_from"), str):
            named["algorithm"] = [planning.parent_flags(run, self.trusted)["algorithm"]]
        return named

    def _add_aids(self, parser: Parser) -> None:
        """Add every aid's flag, unless an algorithm has a setting of its own by that name."""
        aids = flat_keys.own_settings(AidSettings)
        for algorithm in self.algorithms:
            offered = offered_aids(config_class(algorithm))
            aids = {name: own for name, own in aids.items() if name in offered}
        aids |= flat_keys.own_settings(TaskSamplerOptions)
        add_flags(parser.add_argument_group("training aids"), aids.values(), defaults=False)
        self.settings |= aids

    def _add_algorithms(self, parser: Parser) -> None:
        taken = {action.dest for action in parser._actions} - set(AidSettings.names())
        taken |= {*flat_keys.own_settings(*RUN_SETTINGS), *TEXT_FLAGS, "name", "dowel_output"}
        # With no algorithm, any flag may be meant, and the error is to be about the algorithm.
        for algorithm in self.algorithms or ALGORITHMS:
            title, kind = user_code.name_of(algorithm), config_class(algorithm)
            own = flat_keys.own_settings(kind)
            if clashes := own.keys() & taken:
                raise InputError(
                    f"{title} has a setting {min(clashes)}, which {parser.prog} has too; rename it"
                )
            group = parser.add_argument_group(title)
            add_flags(group, own.values(), defaults=False, hidden=not self.algorithms)
            self.settings |= own
            self.fixed_defaults |= {name: own[name].default for name in _users_fields(kind)}

    def _add_parts(self, parser: Parser, named: dict[str, list[Any]]) -> None:
        for name, choice in [pair for pair in self.settings.items() if pair[1].seam]:
            seam = SEAMS[str(choice.seam)]
            chosen = [choice.checked_item(part) for part in named.get(name, ())]
            # A preset or a parent may choose a built-in part too.
            for part in (*chosen, *seam.built_in):
                own = seam.settings_of(part)
                group = parser.add_argument_group(f"{flag(name)} {part}")
                add_flags(group, own.values(), defaults=False, hidden=part not in chosen)
                self.settings = own | self.settings
                if part not in seam.built_in:
                    self.fixed_defaults |= {key: each.default for key, each in own.items()}

    def _explain(self, name: str) -> None:
        """Raise if an unknown setting is another algorithm's."""
        if self.algorithms and any(name in config_class(each).names() for each in ALGORITHMS):
            owners = " or ".join(map(user_code.name_of, self.algorithms))
            raise InputError(f"{flag(name)} doesn't apply to {owners}")


def _users_fields(kind: type) -> set[str]:
    """The settings that a user's classes declare, unless a preset of theirs may change them."""
    bases = [base for base in kind.__mro__ if not base.__module__.startswith("metarl.")]
    if any("preset_for" in vars(base) for base in bases):
        return set()
    declared = {name for base in bases for name in inspect.get_annotations(base)}
    return declared & flat_keys.own_settings(kind).keys()


def _typed_names(words: Sequence[str]) -> dict[str, Any]:
    """What can be made out before the algorithm's own flags, and so their values, are known."""
    parser = Parser(add_help=False)
    add_main_flags(parser, "")
    add_flags(parser, flat_keys.own_settings(*RUN_SETTINGS).values())
    for name in ("aux_loss", "aid", "grid", "wrappers"):
        parser.add_argument(flag(name), nargs="*", action="extend")
    for name in {*SEAM_FLAGS, "dowel_output"} - {"aux_loss", "aid", "task_sampler"}:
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


def show_values_in_use(parser: Parser, reader: FlagReader, words: Sequence[str]) -> None:
    """Make each default in the help the value that the command `words` would use."""
    try:
        with reader.distrusting(), contextlib.redirect_stdout(sys.stderr):
            flags = reader.read(parser.parse(words))
            show_defaults(parser, {n: flags[n] for n in reader.fixed_defaults if n in flags})
            if not flags.get("benchmark") and not flags.get("init_from"):
                return
            flags = checked_flags(flags, trusted=reader.trusted)
            values = _values_in_use(flags, reader.trusted)
    except MetaRLError as error:
        parser.epilog = f"Most defaults are left out, since this command would be refused: {error}"
        return
    parser.epilog = "Each default is the value that this command would use."
    show_defaults(parser, values)
    others = flat_keys.own_settings(*BENCHMARK_OPTIONS).keys() - values.keys()
    for action in parser._actions:
        if action.dest in others:
            action.help = argparse.SUPPRESS


def _values_in_use(flags: Flags, trusted: bool) -> dict[str, Any]:
    """Every setting of the run, by its flag's name."""
    with loading():
        benchmark = planning.benchmark_of(flags)
        recipe = planning.preset_of(flags, benchmark, planning.parent_of(flags, trusted))
    sampling = planning.sampling_of(flags, lambda: benchmark)
    if sampling.shards is None:
        algorithm = algorithm_class(flags["algorithm"])(recipe.benchmark, recipe.config)
        sampling = dataclasses.replace(sampling, shards=planning.default_shards(algorithm))
    workers = sampling.local_workers()
    return {
        "preset": flags["preset"],
        "aids": flags.get("aids"),
        "task_sampler": "even",
        **(recipe.benchmark.aids or {}),
        **(recipe.benchmark._recipe or {}),
        "seed": flags.get("seed", SeedConfig.seed),  # the benchmark's may be its parent's
        **flat_keys.to_flat(recipe.config),
        **vars(recipe.train),
        **vars(sampling),
        "workers": workers or sampling.workers,
        "threads": planning.threads_of(recipe.train, recipe.config, sampling.learners),
    }
