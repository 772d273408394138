"""`metarl`, with one part of Scout's search taken away by `--ablate`.

The part is replaced in this process alone, so pass `--sampler local`.
"""

import argparse
import sys
from typing import Any
from unittest import mock

import numpy as np

from metarl.algos.scout import agent, trail, views
from metarl.cli.main import main as metarl


def _plain_view(_: views.ViewList, attempts: np.ndarray, observations: np.ndarray) -> np.ndarray:
    return np.tile(views.PLAIN_VIEW, (len(attempts), 1))


def _lose_the_trail(*arguments: Any) -> tuple[np.ndarray, ...]:
    actions, waits, lost = trail.follow(*arguments)
    return actions, waits, np.ones_like(lost)


REPLACEMENTS: dict[str, tuple[Any, str, Any]] = {
    "views": (views.ViewList, "of", _plain_view),
    "trail": (agent, "follow", _lose_the_trail),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--ablate", required=True, choices=REPLACEMENTS)
    arguments, words = parser.parse_known_args()
    with mock.patch.object(*REPLACEMENTS[arguments.ablate]):
        return metarl(words)


if __name__ == "__main__":
    sys.exit(main())
