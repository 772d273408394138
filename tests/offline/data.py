"""Commands and data sets for the tests of offline learning."""

import contextlib
import io
import json
import warnings

import minari
import numpy as np
from minari.data_collector import EpisodeBuffer

from metarl.cli.main import main

QUICK = "--preset smoke --steps 1 --threads 1 --evaluation-goals 0"


def run(words):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert main(words.split()) == 0
    return printed.getvalue()


def refusal(words):
    with contextlib.redirect_stderr(io.StringIO()) as printed:
        assert main(words.split()) == 2
    return printed.getvalue()


def evaluated(words):
    return json.loads(run(f"evaluate {words} --json --sampler local"))


def walk(xs, **fields):
    """An episode of navigation along the x axis, paid its positions."""
    seen = np.stack([xs, np.zeros(len(xs))], 1).astype(np.float32)
    steps = len(xs) - 1
    usual = {
        "observations": seen,
        "actions": np.full((steps, 2), 0.05, np.float32),
        "rewards": seen[1:, 0],
        "terminations": np.zeros(steps, bool),
        "truncations": np.arange(steps) == steps - 1,
    }
    return EpisodeBuffer(**usual | fields)


def foreign(name, spec, episodes):
    """A data set as Minari's own function writes it."""
    spaces = {"observation_space": spec.observation_space, "action_space": spec.action_space}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it asks for an author
        minari.create_dataset_from_buffers(name, episodes, **spaces)
    return name
