"""`metarl`, with one part of Scout's search taken away by `--ablate`.

The part is replaced in this process alone, so pass `--sampler local`.
"""

import argparse
import sys
from typing import Any
from unittest import mock

import numpy as np

from metarl.algos.scout import agent, views
from metarl.cli.main import main as metarl
from metarl.sampling.agent import Memory
from metarl.sampling.batch import EpisodeBatch


def _plain_view(_: views.ViewList, attempts: np.ndarray, observations: np.ndarray) -> np.ndarray:
    return np.tile(views.PLAIN_VIEW, (len(attempts), 1))


def _only_retry(self: agent.ScoutAgent, memory: Memory, _: EpisodeBatch) -> Memory:
    """Keep nothing of an episode. The next starts with the plain policy, and then tries views."""
    fresh = self.initial_state([""] * len(memory["episodes"]))
    return fresh | {"episodes": fresh["episodes"] + 1000, "failures": fresh["failures"] + 1}


def _never(self: agent.ScoutAgent, memory: Memory, *_: Any) -> np.ndarray:
    return np.zeros(len(memory["episodes"]), bool)


_NOT_CARRIED = property(lambda self: False, lambda self, value: None)
REPLACEMENTS: dict[str, tuple[type, dict[str, Any]]] = {
    "views": (views.ViewList, {"of": _plain_view}),
    "carrying": (agent.ScoutAgent, {"_carries_trail": _NOT_CARRIED}),
    "memory": (agent.ScoutAgent, {"adapt": _only_retry, "_settled": _never}),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--ablate", required=True, choices=REPLACEMENTS)
    arguments, words = parser.parse_known_args()
    owner, members = REPLACEMENTS[arguments.ablate]
    with mock.patch.multiple(owner, create=True, **members):
        return metarl(words)


if __name__ == "__main__":
    sys.exit(main())
