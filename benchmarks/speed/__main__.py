"""Measure speed and memory, and write the tables."""

import argparse
import pkgutil
import warnings

from benchmarks.tables import publish
from metarl.errors import InputError, require_choice

# By name, so that a table loads only its own libraries.
TABLES = {
    "engine": "engine:engine_table",
    "sampler": "engine:sampler_table",
    "training": "epochs:training_table",
    "scaling": "epochs:scaling_table",
    "cores": "training:cores_table",
    "startup": "overheads:startup_table",
    "memory": "overheads:memory_table",
    "sbx": "sbx:sbx_table",
    "sb3-defaults": "stable_baselines:defaults_table",
    "sb3-equal": "stable_baselines:equal_settings_table",
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"of {', '.join(TABLES)}")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each contender takes")
    arguments = parser.parse_args()
    try:
        names = [require_choice("table", name, TABLES) for name in arguments.tables]
    except InputError as error:
        parser.error(str(error))
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    warnings.simplefilter("ignore", UserWarning)  # the scripted experts' and Gymnasium's checks
    for name in names or TABLES:
        publish(name, pkgutil.resolve_name(f"benchmarks.speed.{TABLES[name]}")(arguments.rounds))


if __name__ == "__main__":
    main()
