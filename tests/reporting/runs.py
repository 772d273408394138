"""Run directories with known figures."""

import csv
import json
from pathlib import Path

from metarl.aids.config import AidSettings
from metarl.config import flat_keys
from metarl.reporting.tables import score_tables
from metarl.runs.directory import read_config

FIXTURE = Path(__file__).parents[1] / "fixtures/format-1"
NO_AIDS = flat_keys.to_flat(AidSettings()) | {"task_sampler": "even", "aux_loss": []}


def write_log(path, columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])


def write_run(
    folder, seed, rates, reward_version="v2", goals=4, benchmark=None, aids=None, **settings
):
    """An RL2 run on ML10 of two epochs, which ends with these test success rates by family."""
    columns = {"Epoch": [0, 1], "TotalEnvSteps": [100, 200], "Time/Total": [30, 60]}
    for family, rate in {"Average": sum(rates.values()) / len(rates), **rates}.items():
        columns[f"MetaTest/{family}/SuccessRate"] = [0, rate]
    write_log(folder / "progress.csv", columns)
    config = read_config(FIXTURE)
    config |= {"seed": seed, "benchmark": {"name": "ml10", "seed": seed} | (benchmark or {})}
    config["environment"] = {"reward_version": reward_version}
    config["train"] |= {"steps": 200, "evaluation_goals": goals}
    config["algorithm"] |= settings
    config["aids"] = NO_AIDS | (aids or {})
    (folder / "config.json").write_text(json.dumps(config))
    return str(folder)


def dicts(rows):
    header, *body = rows
    return [dict(zip(header, row, strict=True)) for row in body]


def means(comparison):
    """As the one benchmark's table shows them, by split and method."""
    [[table]] = (score_tables(comparison, benchmark) for benchmark in comparison.groups)
    return {(split, method): mean for split, method, _, mean, *_ in table.rows}
