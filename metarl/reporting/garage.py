"""A garage run, from its progress.csv and the name of its folder."""

import re
from pathlib import Path

import numpy as np

from metarl.reporting.run import METRICS, Run

_SUITE = re.compile(r"(?<![a-z0-9])(m[lt](?:10|25|45|50|1))(?![0-9])", re.IGNORECASE)
# Meta-World's suites by their training and test families.
_SIZES = {(10, 5): "ml10", (45, 5): "ml45", (10, 0): "mt10", (50, 0): "mt50"}
_FAMILY = re.compile(r"(?P<split>\w+/)?(?P<name>[a-z-]+)-(?P<version>v[12])/(?P<figure>\w+)")


def garage_run(path: Path, curves: dict[str, np.ndarray], benchmark: str | None) -> Run:
    """garage numbers the folders of one experiment NAME, NAME_1 and so on: those are seeds."""
    named = path.resolve().parent.name if path.name == "progress.csv" else path.stem
    experiment = re.sub(r"_\d+$|_seed=\d+", "", named)
    columns = [match for name in curves if (match := _FAMILY.fullmatch(name))]
    versions = {match["version"] for match in columns}
    return Run(
        path=path,
        algorithm=f"garage {experiment}",
        benchmark=benchmark or _benchmark(experiment, columns),
        curves={_column(name): values for name, values in curves.items()},
        log_protocol="garage's own evaluation",
        # There, a family's suffix names its rewards.
        reward_version=versions.pop() if len(versions) == 1 else None,
    )


def _column(name: str) -> str:
    if match := _FAMILY.fullmatch(name):
        return f"{match['split'] or ''}{match['name']}-v3/{match['figure']}"
    prefix, slash, figure = name.rpartition("/")
    if figure in METRICS.values() and prefix in ("", "Evaluation", "MetaTest", "MetaTrain"):
        return f"{prefix}{slash}Average/{figure}"
    return name


def _benchmark(experiment: str, columns: list[re.Match[str]]) -> str:
    test = {match["name"] for match in columns if match["split"] == "MetaTest/"}
    train = {match["name"] for match in columns if match["split"] != "MetaTest/"}
    if len(train) == 1 and test <= train:
        return f"{'ml1' if test else 'mt1'}:{train.pop()}-v3"
    in_name = _SUITE.search(experiment)
    return in_name[1].lower() if in_name else _SIZES.get((len(train), len(test)), "unknown")
