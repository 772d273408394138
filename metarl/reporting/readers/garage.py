"""garage's columns, whose names and meanings changed between its releases, under metarl's names."""

import re
from collections import defaultdict

import numpy as np

from metarl.reporting.run import METRICS

Curves = dict[str, np.ndarray]

_COLUMN = re.compile(r"(?P<split>Meta(?:Test|Train)/)?(?:(?P<of>[^/]+)/)?(?P<figure>[^/]+)")
_FAMILY = re.compile(r"(?P<name>[a-z-]+)-(?P<version>v[12])(?![a-z0-9])")
_RENAMED = {"door": "door-open", "ped-insert-side": "peg-insert-side"}  # by Meta-World, after v1
_AGGREGATES = ("Average", "Evaluation", "", "__unnamed_task__")  # these aren't families
_TASK = re.compile(r".+-v\d+|task[ _#]*\d+|\d+", re.IGNORECASE)
_INNER_STEP = re.compile(r"Update_(\d+)")  # of the first MAML
_SUITE = re.compile(r"(?<![a-z0-9])(m[lt](?:10|25|45|50|1))(?![0-9])")
# Meta-World's suites by their training and test families.
_SIZES = {(10, 5): "ml10", (45, 5): "ml45", (10, 0): "mt10", (50, 0): "mt50"}
# How a kind of algorithm shows: in its columns, or else in the experiment's name.
_OFF_POLICY = (r"qf\d?(/|unction|_loss)", r"(?<![a-z])(mt)?(sac|td3|ddpg|dqn)(?![a-z])")
_ON_POLICY = (r".*lossbefore$", r"(?<![a-z])(mt|rl2|maml)?(ppo|trpo|vpg|npo|tnpg)(?![a-z])")


def our_columns(logged: Curves, experiment: str) -> Curves:
    """Rename garage's columns: each split gets an Average/, and evaluations get a prefix."""
    curves: Curves = {}
    scores: dict[tuple[str, str], Curves] = defaultdict(dict)
    prefixes = _prefixes(logged, experiment)
    meanings = _meanings(logged)
    for name, values in logged.items():
        split, of, figure = _parts(name)
        if figure in METRICS.values() and (split, of) in meanings:
            of = meanings[split, of]
            prefix = split or prefixes.get(of, prefixes["family"])
            played = _played(logged, name.removesuffix(figure), len(values))
            scores[prefix, figure][of] = np.where(played, values, np.nan)
        elif name.rpartition("/")[2] in METRICS.values():
            curves[f"{name} (garage)"] = values  # so that it passes for no family's
        else:
            curves[f"{split}{_family(of)}/{figure}" if of else name] = values
    for (prefix, figure), own in scores.items():
        found = {_family(of): values for of, values in own.items() if of not in _AGGREGATES}
        aggregates = [own[of] for of in _AGGREGATES if of in own and np.isfinite(own[of]).any()]
        found["Average"] = aggregates[0] if aggregates else _average([*(found or own).values()])
        curves |= {f"{prefix}{family}/{figure}": values for family, values in found.items()}
    return curves


def benchmark_of(logged: Curves, experiment: str) -> str | None:
    """The Meta-World benchmark that the experiment's name or its logged families point to."""
    train, test = (_logged_families(logged, split) for split in ("", "MetaTest/"))
    suite = match[1] if (match := _SUITE.search(experiment.lower())) else None
    if suite in ("ml1", "mt1") or (len(train) == 1 and test <= train):
        named = {_family(match[0]) for match in _FAMILY.finditer(experiment)}
        if len(families := train or test or named) == 1:
            kind = suite if suite in ("ml1", "mt1") else "ml1" if test else "mt1"
            return f"{kind}:{families.pop()}"
    return suite or _SIZES.get((len(train), len(test)))


def reward_version_of(logged: Curves, experiment: str) -> str | None:
    """The version of Meta-World's rewards, which garage's family names end with."""
    found = [match for name in logged if (match := _FAMILY.fullmatch(_parts(name)[1]))]
    if not found and _SUITE.search(experiment.lower()) and "env_name=" in experiment:
        found = list(_FAMILY.finditer(experiment))
    versions = {match["version"] for match in found}
    return versions.pop() if len(versions) == 1 else None


def _parts(column: str) -> tuple[str, str, str]:
    """Split a column's name into its split, its family or aggregate, and its figure."""
    match = _COLUMN.fullmatch(column)
    return (match["split"] or "", match["of"] or "", match["figure"]) if match else ("", "", column)


def _meanings(logged: Curves) -> dict[tuple[str, str], str]:
    """Map each prefix of a score to its family or aggregate. Unknown prefixes are left out."""
    scored = {(s, of) for s, of, figure in map(_parts, logged) if figure in METRICS.values()}
    steps = {int(m[1]): (s, of) for s, of in scored if (m := _INNER_STEP.fullmatch(of))}
    meanings = {
        (split, of): of
        for split, of in scored - set(steps.values())
        if of in _AGGREGATES or _TASK.fullmatch(of) or (split, "Average") in scored
    }
    return meanings | {steps[last]: "" for last in sorted(steps)[-1:]}


def _prefixes(logged: Curves, experiment: str) -> dict[str, str]:
    """metarl's prefix for each aggregate, and for families, where garage logs no split.

    garage's on-policy algorithms log their training rollouts, under Evaluation/ or Average/. Its
    off-policy ones log an evaluation under the same names.
    """
    kinds = (_OFF_POLICY, _ON_POLICY)
    signs = [any(re.match(column, name.lower()) for name in logged) for column, _ in kinds]
    named = [bool(re.search(name, experiment.lower())) for _, name in kinds]
    off_policy, on_policy = signs if any(signs) else named
    average, evaluation = (
        any(f"{of}/{figure}" in logged for figure in METRICS.values()) for of in _AGGREGATES[:2]
    )
    rollouts = average or any(figure in logged for figure in METRICS.values())
    of_average = "Evaluation/" if off_policy and not evaluation else ""
    of_evaluation = "" if on_policy and not off_policy and not rollouts else "Evaluation/"
    of_families = of_evaluation if evaluation and not average else of_average
    return {"": "", "Average": of_average, "Evaluation": of_evaluation, "family": of_families}


def _played(logged: Curves, prefix: str, rows: int) -> np.ndarray:
    """Mask the rows in which a family was drawn. garage fills the others with -1 or NaN."""
    played = np.ones(rows, bool)
    for figure, least in (("NumTrajs", 1), ("NumEpisodes", 1), (METRICS["success"], 0)):
        played &= ~(logged.get(prefix + figure, np.ones(rows)) < least)
    return played


def _average(families: list[np.ndarray]) -> np.ndarray:
    """The mean of the families' latest scores, in each row that has a new score."""
    known = np.isfinite(scores := np.array(families))
    if not known.any():
        return scores[0]
    scores = scores[known.any(axis=1)]
    known = np.isfinite(scores)
    latest = np.maximum.accumulate(np.where(known, np.arange(known.shape[1]), 0), axis=1)
    return np.where(known.any(axis=0), np.take_along_axis(scores, latest, 1).mean(axis=0), np.nan)


def _family(name: str) -> str:
    match = _FAMILY.fullmatch(name)
    return f"{_RENAMED.get(match['name'], match['name'])}-v3" if match else name


def _logged_families(logged: Curves, split: str) -> set[str]:
    own = (of for found, of, _ in map(_parts, logged) if found.replace("MetaTrain/", "") == split)
    return {_family(of) for of in own if _FAMILY.fullmatch(of)}
