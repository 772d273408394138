"""Which of a benchmark's runs are seeds of one method, and a short name for each method."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path, PurePath
from typing import Any

from metarl.reporting.aids import ActiveAids, short_names
from metarl.reporting.run import Run, steps_text

_MOST_SETTINGS = 3  # in a name
_LONGEST_NAME = 40  # characters; beyond either limit, an algorithm's variants are numbered
# Patterns for the settings that a choice of aids brings with it, and for each, those aids.
_SET_BY_AIDS = {
    "discount|gae_lambda|slot_steps|trials": ("action_repeat", "episode_length"),
    "task_weights|task_sampler_.*": ("task_sampler",),
    "aux_loss_.*": ("aux_loss",),
}


def grouped(runs: Sequence[Run], key: Callable[..., str]) -> dict[str, list[Run]]:
    groups = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return dict(groups)


def by_method(runs: Sequence[Run]) -> dict[str, list[Run]]:
    """Group one benchmark's runs by method. Runs with different aids or tasks never share one."""
    names = {}
    for namesakes in grouped(runs, lambda run: run.label or run.algorithm).values():
        variants: list[ActiveAids] = []
        for run in namesakes:
            if run.aids not in variants:
                variants.append(run.aids)
        words = short_names(variants)
        by_settings = _names([run for run in namesakes if not run.label])
        for run in namesakes:
            name = run.label or by_settings[run.path]
            if len(variants) > 1:
                name += f" ({words[variants.index(run.aids)]})"
            names[run.path] = name
    methods = {}
    for name, own in grouped(runs, lambda run: names[run.path]).items():
        sets = _on_the_same_tasks(own)
        for number, seeds in enumerate(sets, 1):
            methods[f"{name} (tasks #{number})" if len(sets) > 1 else name] = seeds
    return methods


def varied_settings(runs: Sequence[Run]) -> list[str]:
    """The settings in which an algorithm's runs differ, other than because their aids do."""
    # A part's settings are recorded only where it is chosen, so absence is a value too.
    names = dict.fromkeys(name for run in runs for name in run.settings)
    return [
        name for name in names if len(_variants(runs, [name])) > 1 and not _follows_aids(name, runs)
    ]


def setting_text(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(str, value)) or "none"
    return "none" if value is None else str(value)


def _names(runs: Sequence[Run]) -> dict[Path, str]:
    """Name an algorithm's runs, by path, after the fewest settings that tell them apart."""
    # A choice of part comes before the settings that it brings or that a preset ties to it.
    varied = sorted(
        varied_settings(runs),
        key=lambda name: (
            any(name not in run.settings for run in runs),
            not any(isinstance(run.settings.get(name), str | bool) for run in runs),
        ),
    )
    telling: list[str] = []
    for name in varied:
        if len(_variants(runs, [*telling, name])) > len(_variants(runs, telling)):
            telling.append(name)
    variants = _variants(runs, telling)
    # Ablations each change one thing, so a value that most variants have goes without saying.
    words: dict[str, list[str]] = {key: [] for key in variants}
    for name in telling:
        own = {key: _word(name, run.settings.get(name)) for key, run in variants.items()}
        [(usual, count)] = Counter(own.values()).most_common(1)
        for key, word in own.items():
            if word != usual or 2 * count <= len(variants):
                words[key].append(word)
    names = {key: " ".join([run.algorithm, *words[key]]) for key, run in variants.items()}
    unfit = [
        key
        for key in sorted(variants)
        if len(words[key]) > _MOST_SETTINGS
        or len(names[key]) > _LONGEST_NAME
        or [*names.values()].count(names[key]) > 1
    ]
    names |= {key: f"{variants[key].algorithm} #{number}" for number, key in enumerate(unfit, 1)}
    return {run.path: names[_key(run, telling)] for run in runs}


def _word(name: str, value: Any) -> str:
    if value is True:
        return name
    if name == "steps" and isinstance(value, int) and value == float(f"{value:.3g}"):
        return f"steps={steps_text(value)}"
    if name == "init_from" and value:
        return f"init_from={PurePath(value).name}"
    return f"{name}={setting_text(value)}"


def _key(run: Run, settings: Sequence[str]) -> str:
    return repr([run.settings.get(name) for name in settings])


def _variants(runs: Sequence[Run], settings: Sequence[str]) -> dict[str, Run]:
    """A run for each combination of these settings' values."""
    return {_key(run, settings): run for run in runs}


def _follows_aids(setting: str, runs: Sequence[Run]) -> bool:
    """Whether a setting comes with some aids, and differs only between runs whose aids do."""
    for pattern, aids in _SET_BY_AIDS.items():
        if re.fullmatch(pattern, setting):
            groups = grouped(runs, lambda run, aids=aids: repr([*map((run.aids or {}).get, aids)]))
            return all(len(_variants(group, [setting])) == 1 for group in groups.values())
    return False


def _on_the_same_tasks(runs: Sequence[Run]) -> list[list[Run]]:
    """Split runs that contradict one another on what they were scored on."""
    groups: list[tuple[dict[Any, Any], list[Run]]] = []
    for run in runs:
        facts = run.facts_of_tasks()
        for known, group in groups:
            if all(known[key] == facts[key] for key in known.keys() & facts.keys()):
                known |= facts
                group.append(run)
                break
        else:
            groups.append((facts, [run]))
    return [group for _, group in groups]
