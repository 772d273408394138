"""`--config` files: settings that a user wrote, or the config.json of a run to repeat.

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

from metarl.aids.config import aids_among
from metarl.cli.options import ALIASES, SWITCHES, number, number_or_text
from metarl.config import flat_keys
from metarl.config.parts import SEAM_FLAGS, TASK_SAMPLERS
from metarl.config.settings import Setting
from metarl.errors import InputError, notices, require_choice
from metarl.registry import config_class
from metarl.runs.config import SnapshotConfig, TrainConfig
from metarl.runs.description import recorded_algorithm
from metarl.runs.directory import read_config_file, reading_config
from metarl.runs.launch_history import LaunchHistory
from metarl.runs.trust import references_in, stored_code
from metarl.system import user_code
from metarl.system.user_code import run_holding, untrusted
from metarl.tasks.catalog import BENCHMARK_OPTIONS, find_benchmark
from metarl.tasks.options import TaskSamplerOptions, ValidationOptions
from metarl.training.plan import Flags

_MAX_BYTES = 1_000_000
# As config.json groups its settings. A section's "name" is the value of the section's own key.
_SECTIONS = ("algorithm", "aids", "benchmark", "train", "sampler", "snapshots")
_MAPPINGS = ("grid", "task_weights")  # the settings whose value is one
_MERGE = "tag:yaml.org,2002:merge"
NOTHING = (None, "", "~", "null", "none")
# These say where to write, and whose workers to believe.
_NOT_FROM_A_RUN = ("log_dir", "ray_address", "sampler")


class ConfigFile:
    """A file of settings. If it is a run's, or lies in one, it names code only if `trusted`.

    `typed` are the words of the command, whose references are the user's own.
    """

    def __init__(self, path: Path, trusted: bool, typed: Collection[str]) -> None:
        self.path = path
        self._typed = typed
        self._document = _parsed(path)
        self.is_a_runs = "format_version" in self._document
        foreign = self.is_a_runs or run_holding(path.parent)
        self._distrusted = path if foreign and not trusted else None
        self._config = read_config_file(path) if self.is_a_runs else {}
        with self._blamed(), self.distrusting():
            self.raw = self._recorded() if self.is_a_runs else _flattened(self._document)
        if self._distrusted and (names := [name for name in _NOT_FROM_A_RUN if name in self.raw]):
            raise InputError(
                f"{path} lies in a run, so it may set {names[0]} only with --trust-code"
            )

    def announce_code(self, overridden: Collection[str]) -> None:
        """Say what code the file names, or refuse it, before any is imported."""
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

    def distrusting(self) -> contextlib.AbstractContextManager[None]:
        return user_code.distrusting(self._distrusted, self._typed)

    def under(
        self, typed: Flags, known: Mapping[str, Setting], explain: Callable[[str], None]
    ) -> Flags:
        """The file's values, to go under `typed`. `explain` may raise for an unknown setting."""
        if self.is_a_runs:
            return self._repeated(typed)
        with self._blamed():
            pairs = []
            for key, value in self.raw.items():
                if key == "aux_loss" and value == [] and key not in known:
                    continue  # an "aids" section has it for any algorithm
                if key not in known and key not in ALIASES:
                    explain(key)
                names = [*known, *_SECTIONS] if isinstance(value, dict) else known
                pairs.append((setting_name(key, names), value))
            return {name: read_value(known[name], value) for name, value in _unique(pairs).items()}

    def kept_preset(self, typed: Flags) -> Flags:
        """A repeat keeps its run's preset, since config.json leaves another nothing to set."""
        if not self.is_a_runs or not self._keeps("algorithm", typed):
            return {}
        preset = self.raw["preset"]
        if typed.get("preset", preset) != preset:
            notices.warning("warning: --preset has no effect with a run's config.json")
        return {"preset": preset}

    def _keeps(self, name: str, typed: Flags) -> bool:
        """Whether `typed` leaves the run's algorithm or benchmark, as `name` says, in place."""
        return str(typed.get(name, self.raw[name])).lower() == str(self.raw[name]).lower()

    def _recorded(self) -> Flags:
        """A run's flags, as far as no code must be imported to read them.

        Each section gives only settings of its own kind.
        """
        directory, config = self.path.parent, self._config
        with reading_config(directory):
            scripted = stored_code(config) or ":" not in config.get("algorithm_subclass", ":")
        if scripted:
            raise InputError(
                f"{self.path} is of a run that a script built; run that script to repeat it"
            )
        algorithm, settings = recorded_algorithm(directory, config)
        with reading_config(directory):
            flags = {
                **{name: value for name, value in settings.items() if name in SEAM_FLAGS},
                "algorithm": algorithm,
                "benchmark": config["benchmark"]["name"],
                "seed": config["seed"],
                "device": config["device"],
                "preset": config["preset"],
                "task_sampler": None,
                "shards": config["sampler"]["shards"],
                "learners": config["sampler"]["learners"],
                **TrainConfig.among(config["train"]),
                **SnapshotConfig.among(config["snapshots"]),
            }
            for kind in (*BENCHMARK_OPTIONS, ValidationOptions, TaskSamplerOptions):
                flags |= flat_keys.among(kind, config["benchmark"])
            if parent := config.get("parent"):
                flags |= {"init_from": parent["run"], "from_epoch": str(parent["epoch"])}
            return self._as_its_aids_say(flags)

    def _as_its_aids_say(self, flags: Flags) -> Flags:
        """Let "aids" decide the curriculum and the goal loss, which other sections have too."""
        aids, changed = self._config["aids"], dict(flags)
        curriculum = str(aids["task_sampler"])
        # Any other name is that of a sampler which the benchmark itself brings.
        is_a_part = curriculum in TASK_SAMPLERS.built_in or ":" in curriculum
        if is_a_part and curriculum != (flags["task_sampler"] or "even"):
            changed = _without_curriculum(changed) | {"task_sampler": curriculum}
        if "aux_loss" in flags and ("goal" in aids["aux_loss"]) != ("goal" in flags["aux_loss"]):
            others = [loss for loss in flags["aux_loss"] if loss != "goal"]
            changed["aux_loss"] = [*others, "goal"] if "goal" in aids["aux_loss"] else others
        for name in ("task_sampler", "aux_loss"):
            if changed.get(name) != flags.get(name):
                notices.warning(
                    'warning: %s has two values of %s, and that under "aids" wins', self.path, name
                )
        return changed

    def _repeated(self, typed: Flags) -> Flags:
        """Every setting of a run, so that no preset has a say in its repeat."""
        directory, config = self.path.parent, self._config
        algorithm, settings = recorded_algorithm(directory, config)
        # A user's class that another was typed over is never imported.
        kind = config_class(typed.get("algorithm", algorithm) if ":" in algorithm else algorithm)
        with reading_config(directory):
            aids = aids_among(kind, settings)
            own = {name: value for name, value in settings.items() if name not in aids}
            flags = flat_keys.to_flat(flat_keys.from_flat(kind, own)) | aids | self.raw
            first_total = TrainConfig.from_dict(config["train"]).steps
            history = LaunchHistory.of(config).to_repeat(first_total).entries()
            benchmark_seed = config["benchmark"]["seed"]
        if "task_sampler" in typed or "task_weights" in typed:
            flags = _without_curriculum(flags)
        if "goal" not in flags.get("aux_loss", ["goal"]):
            flags = _without_goal_loss(flags)
        if "seed" not in typed:  # a launcher may seed its benchmark apart
            flags["benchmark_seed"] = benchmark_seed
        options = find_benchmark(self.raw["benchmark"])[1].options
        if self._keeps("benchmark", typed) and not options.among(typed):
            flags["repeats"] = self.path
        if "steps" in typed:
            return flags
        for name, outdated in (("minutes", "stopped_at"), ("target_return", "reached_target_at")):
            if name in typed:
                history.pop(outdated, None)
        if typed.keys() & {"minutes", "fit_schedules"}:
            history = {name: history[name] for name in history if not name.startswith("schedules_")}
        return flags | history

    @contextlib.contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(str(error) if self.is_a_runs else f"{self.path}: {error}") from None


def without_aids(kind: type, flags: Flags, *, all_wanted: bool) -> Flags:
    """A file's flags for the config class `kind`, less the aids that a typed `--aids` replaces."""
    aids = aids_among(kind, flags)
    flags = _without_curriculum({name: flags[name] for name in flags if name not in aids})
    if not all_wanted:
        return _without_goal_loss(flags)
    if not flags.get("aux_loss"):  # then the preset says whether the goal loss suits the benchmark
        flags.pop("aux_loss", None)
    return flags


def _without_curriculum(flags: Flags) -> Flags:
    curriculum = flat_keys.among(TaskSamplerOptions, flags)
    return {name: value for name, value in flags.items() if name not in curriculum}


def _without_goal_loss(flags: Flags) -> Flags:
    rest = {name: flags[name] for name in flags if not name.startswith("aux_loss_goal_")}
    if isinstance(rest.get("aux_loss"), list | tuple):
        rest["aux_loss"] = [loss for loss in rest["aux_loss"] if loss != "goal"]
    return rest


def spelling(key: str) -> str:
    return key.strip().lstrip("-").replace("-", "_").lower()


def setting_name(key: str, known: Collection[str]) -> str:
    name = spelling(key)
    return require_choice("setting", name if name in known else ALIASES.get(name, name), known)


def read_value(own: Setting, value: Any) -> Any:
    """Read a setting from text or JSON's own values, alone or in lists and mappings."""
    if own.kind is object:
        return value
    if own.optional and str(value).strip().lower() in NOTHING:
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

    merged: list[yaml.Node] = []

    class Loader(yaml.SafeLoader):
        """Reads every value as text, and resolves only `<<`."""

        def flatten_mapping(self, node: yaml.MappingNode) -> None:
            _unique((key.value, None) for key, _ in node.value)
            if not (sources := [value for key, value in node.value if key.tag == _MERGE]):
                return
            merged.extend(sources[0].value if sources[0].id == "sequence" else sources)
            # What is set here overrides what is merged in, in any of its spellings.
            _unique((_usual_name(key.value), None) for key, _ in node.value)
            super().flatten_mapping(node)
            node.value = [*{_usual_name(pair[0].value): pair for pair in node.value}.values()]

        def construct_document(self, node: yaml.Node) -> Any:
            document = super().construct_document(node)
            # A mapping that is merged elsewhere may stand under any name, to hold its anchor.
            for key, value in node.value if isinstance(document, dict) else ():
                if value in merged and spelling(key.value) not in (*_SECTIONS, *_MAPPINGS):
                    del document[key.value]
            return document

    Loader.yaml_constructors = {}
    Loader.yaml_implicit_resolvers = {"<": [(_MERGE, re.compile("<<$"))]}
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
    return document


def _usual_name(key: str) -> str:
    return ALIASES.get(spelling(key), spelling(key))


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
    pairs, aids = [], {}
    for key, value in document.items():
        if not isinstance(value, dict) or spelling(key) not in _SECTIONS:
            pairs.append((spelling(key), value))
            continue
        section = [(spelling(key if name == "name" else name), x) for name, x in value.items()]
        if spelling(key) == "aids":
            aids = _unique(section)
        else:
            pairs += section
    flat = _unique(pairs)
    # As in config.json, these two may stand among the aids and in another section as well.
    if "aux_loss" in aids and "aux_loss" in flat:
        losses = items_of(flat["aux_loss"])
        flat["aux_loss"] = losses + [x for x in items_of(aids.pop("aux_loss")) if x not in losses]
    if "task_sampler" in aids and aids["task_sampler"] == flat.get("task_sampler"):
        del aids["task_sampler"]
    return _unique([*flat.items(), *aids.items()])
