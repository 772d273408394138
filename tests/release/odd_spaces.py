"""Runs on spaces that release 71e16d5 read otherwise than later ones do.

Recorded with its code: `PYTHONPATH=CHECKOUT:. python tests/release/odd_spaces.py FOLDER`.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces

_HERE = "tests.release.odd_spaces"
_TINY = "--preset smoke --threads 1 --shards 1 --evaluation-goals 0 --steps 14 --slot-steps 7"
_SMALL_NETS = "--policy-sizes 4 --critic-sizes 4 --conv-channels 1 1"
RUNS = {
    "offset": f"ppo {_HERE}:Offset",
    "integers": f"ppo {_HERE}:Integers",
    "integers-sac": f"sac {_HERE}:Integers --collections 1",
    "image-in-dict": f"ppo {_HERE}:ImageInDict",
    "stacked": f"ppo {_HERE}:Stacked",
    "limit-by-id": f"ppo {_HERE}:OwnLimit-v0",
}


class Offset(gymnasium.Env):
    observation_space = spaces.Box(0, 1, (2,))
    action_space = spaces.Box(-1, 9, (2, 1))
    max_episode_length = 5

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.see(), {}

    def see(self):
        return self.np_random.random(2, np.float32)

    def step(self, action):
        self.steps += 1
        return self.see(), float(action.sum()) + self.steps, self.steps == 8, False, {}


class Integers(Offset):
    action_space = spaces.Box(-3, 40, (2,), np.int64)


class Stacked(Offset):
    observation_space = spaces.Box(0, 255, (9, 9, 7), np.uint8)
    action_space = spaces.Box(-1, 1, (1,))

    def see(self):
        return self.np_random.integers(256, size=(9, 9, 7), dtype=np.uint8)


class ImageInDict(Stacked):
    observation_space = spaces.Dict(map=spaces.Box(0, 255, (7, 7), np.uint8))

    def see(self):
        return {"map": super().see()[:7, :7, 0]}


class OwnLimit(Offset):
    action_space = Stacked.action_space


if __name__ != "__main__":
    gymnasium.register("OwnLimit-v0", OwnLimit)
else:
    from probes import command, score

    folder, expected = Path(sys.argv[1]).resolve(), {}
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for name, words in RUNS.items():
            command(f"train {words} {_TINY} {_SMALL_NETS} --log-dir {name}")
            logs = shutil.ignore_patterns(".lock", "debug.log", "events.*")
            shutil.copytree(name, folder / name, ignore=logs)
            expected[name] = {"score": score(name)}
    (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
