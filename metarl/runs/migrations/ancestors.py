"""The ancestors of a run of format 1, which records only its parent's folder and benchmark."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from metarl.envs.metaworld.suites import SUITES

Config = Mapping[str, Any]


def ancestors_of(
    run: Path, config: Config, read: Callable[[str], tuple[Path, Config] | None]
) -> Iterator[Config]:
    """The config of each ancestor, nearest first. `read` finds a run by name, if it is there.

    Of one that has gone, there is only its benchmark's name, which gives a suite's families.
    """
    visited = {run.resolve()}
    while "training_tasks" not in config and (parent := config.get("parent")):
        name = str(parent["benchmark"])
        # The second is where it lies if the two were moved together.
        places = (parent["run"], str(run.resolve().parent / Path(parent["run"]).name))
        found = (each for each in map(read, places) if each and each[0].resolve() not in visited)
        match = next((each for each in found if _is_named(each[1]["benchmark"], name)), None)
        if match is None:
            # On its parent's benchmark a run kept that one's tasks, so those are known already.
            if name.partition(":")[0] in SUITES and name != config["benchmark"]["name"]:
                yield {"benchmark": {"name": name}}
            return
        run, config = match
        visited.add(run.resolve())
        yield config


def _is_named(recipe: Config, name: str) -> bool:
    """Whether a recorded benchmark may have had this name once it was built."""
    return recipe["name"] == name or str(recipe["name"]).endswith(f":{name}")
