"""Records what a release writes and offers, for the tests beside this file to hold later code to.

Copy tests/release into a checkout of the release, and run there:

    python -m tests.release.record tests/release/NAME

That trains a few tiny runs into the folder, and measures them and any newly shipped policy. With
--everything it trains the long list that suits only format 1, and measures the older runs too.
--runs-only leaves out the names and flags, for a format that is settled before its release is.
"""

import argparse
import contextlib
import json
import math
import platform
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import torch

from tests.release import surface, training
from tests.release.probes import actions, next_row, plausible_observations, score, weights

ROOT = Path(__file__).parents[2]
OLDER = ("tests/release/71e16d5", "tests/release/71e16d5-spaces", "tests/fixtures")
# Shipped policies that are also scored, on one goal of this family.
SCORED = dict.fromkeys(("pearl-ml10", "scout-ml10", "varibad-ml10", "maml-ml10"), "reach-v3")


def _runs_in(folder):
    return sorted(path.parent for path in folder.glob("*/config.json"))


def _rounded_otherwise(seed):
    """Load weights as if another processor had rounded them."""
    load, generator = torch.nn.Module.load_state_dict, torch.Generator().manual_seed(seed)

    def load_and_nudge(module, *arguments, **keywords):
        loaded = load(module, *arguments, **keywords)
        for weight in module.parameters():
            weight.data *= 1 + 3e-7 * torch.randn(weight.shape, generator=generator)
        return loaded

    return mock.patch.object(torch.nn.Module, "load_state_dict", load_and_nudge)


def steady_score(run, flags=""):
    """A light score that rounding leaves alone, with its flags.

    Contacts amplify rounding on some goals, by up to 6% of the score, so those are passed over.
    """

    def is_steady(own, found, trial):
        with _rounded_otherwise(trial):
            return math.isclose(score(run, own), found, rel_tol=2e-4, abs_tol=1e-5)

    for seed in range(100):
        own = f"{flags} --seed {seed}".strip() if seed else flags
        found = score(run, own)
        if all(is_steady(own, found, trial) for trial in range(5)):
            return {"score": found} | ({"flags": own} if own else {})
    raise AssertionError(f"no score of {run} is steady")


def _measure_run(run):
    """Its light score, and how far one more epoch moves its weights."""
    copy = shutil.copytree(run, f"{run.parent.name}-{run.name}")
    figures, before = steady_score(copy), weights(copy)
    next_row(copy)
    return figures | {"step": float(np.linalg.norm(weights(copy) - before))}


def _measure_shipped(run):
    if run.name not in SCORED:
        return {}
    return steady_score(run, f"--split train --families {SCORED[run.name]}")


def _arrays(run):
    observations = plausible_observations(run)
    found = actions(run, observations)
    settings = json.loads((run / "config.json").read_text())["algorithm"]
    # Loaded, the first releases' PEARL didn't divide a repeated action's reward in its slope.
    if settings["name"] == "pearl" and settings.get("reward_slope"):
        del found["adapted"]
    return found if observations is None else found | {"observations": observations}


def _write_json(path, contents):
    """One entry a line."""
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in contents.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def record(folder, everything):
    training.train(folder, everything)
    runs = _runs_in(folder)
    if everything:
        runs += [run for older in OLDER for run in _runs_in(ROOT / older)]
    shipped = sorted(path.parent for path in ROOT.glob("data/baselines/*/policy.pt"))
    for other in set(folder.parent.glob("*/measured.json")) - {folder / "measured.json"}:
        known = {ROOT / run for run in json.loads(other.read_text())}
        shipped = [run for run in shipped if everything or run not in known]
    measured, arrays = {}, {}
    for run in (*runs, *shipped):
        key = run.relative_to(ROOT).as_posix()
        measured[key] = _measure_shipped(run) if run in shipped else _measure_run(run)
        if any(run.glob("*.pkl")):  # a pickled function is bytecode
            measured[key]["python"] = ".".join(platform.python_version_tuple()[:2])
        arrays |= {f"{key}:{name}": array for name, array in _arrays(run).items()}
    _write_json(folder / "measured.json", measured)
    np.savez_compressed(folder / "actions.npz", **arrays)


def record_surface(folder):
    _write_json(folder / "names.json", surface.documented_names((ROOT / "docs/api.md").read_text()))
    _write_json(folder / "flags.json", surface.flags())
    _write_json(folder / "pickled.json", surface.pickled_names())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, help="a folder in tests/release")
    parser.add_argument("--everything", action="store_true")
    parser.add_argument("--runs-only", action="store_true")
    options = parser.parse_args()
    target = ROOT / "tests/release" / options.folder.name
    target.mkdir(exist_ok=True)
    torch.set_num_threads(1)
    sys.path.append(str(training.OWN_CODE))
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        record(target, options.everything)
        if not options.runs_only:
            record_surface(target)
