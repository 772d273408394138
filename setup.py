"""Installs the shipped policies of data/baselines inside the package. The rest is in setup.cfg."""

from pathlib import Path

from setuptools import find_packages, setup

BASELINES = "data/baselines"
# What `evaluate`, `plot` and `report` read of a run. Other seeds, and runs without weights, stay
# in the repository.
RUN_FILES = ("policy.pt", "config.json", "progress.csv", "evaluation-*.json")
policies = [path.parent.name for path in Path(BASELINES).glob("*/policy.pt")]

setup(
    packages=[*find_packages(include=["metarl*"]), "metarl.baselines"],
    package_dir={"metarl": "metarl", "metarl.baselines": BASELINES},
    package_data={
        "metarl": ["__init__.pyi", "py.typed"],
        "metarl.reporting": ["**/*.html"],
        "metarl.baselines": [f"{policy}/{name}" for policy in policies for name in RUN_FILES],
    },
)
