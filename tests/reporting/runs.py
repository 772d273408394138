"""Run directories with figures chosen by hand."""

import csv
import json
from pathlib import Path

FIXTURE = Path(__file__).parents[1] / "fixtures/format-1"


def write_log(path, columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])


def write_run(folder, seed, rates, reward_version="v2", goals=4, **settings):
    """An RL2 run on ML10 of two epochs, which ends with these test success rates by family."""
    columns = {"Epoch": [0, 1], "TotalEnvSteps": [100, 200], "Time/Total": [30, 60]}
    for family, rate in {"Average": sum(rates.values()) / len(rates), **rates}.items():
        columns[f"MetaTest/{family}/SuccessRate"] = [0, rate]
    write_log(folder / "progress.csv", columns)
    config = json.loads((FIXTURE / "config.json").read_text())
    config |= {"seed": seed, "benchmark": {"name": "ml10", "seed": seed}}
    config["environment"] = {"reward_version": reward_version}
    config["train"] |= {"steps": 200, "evaluation_goals": goals}
    config["algorithm"] |= settings
    (folder / "config.json").write_text(json.dumps(config))
    return str(folder)
