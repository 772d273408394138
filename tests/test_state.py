"""What an algorithm holds is found, wherever its author keeps it."""

import copy
import random
from types import SimpleNamespace

import numpy as np
import torch

from metarl.runs import storage
from metarl.state import held_state, load_held_state


class Helper:
    def __init__(self, owner, seed):
        self.owner, self.rng = owner, np.random.default_rng(seed)


class Owner:
    saved = ("count",)

    def __init__(self, seed):
        torch.manual_seed(seed)
        self.count, self.unnamed, self.late = seed, seed, None
        self.mixed = {"rate": 0.1, "nets": [None, torch.nn.Linear(1, 1)]}
        self.space = SimpleNamespace(scale=torch.rand(2, requires_grad=True))
        self.helper = Helper(self, seed)
        self.others = random.Random(seed), np.random.RandomState(seed)
        self.torchs = [torch.Generator().manual_seed(seed) for _ in range(150)]
        self.replay = [(np.zeros(1), 0.0)] * 1000

    def draws(self):
        return [
            self.count,
            self.mixed["nets"][1].weight.item(),
            self.space.scale.tolist(),
            self.helper.rng.random(),
            *(each.random() for each in self.others),
            torch.rand(1, generator=self.torchs[-1]).item(),
        ]


def test_modules_and_generators_come_back_from_a_file_in_place(tmp_path):
    first, second = Owner(1), Owner(2)
    assert all(a != b for a, b in zip(first.draws(), copy.deepcopy(second).draws(), strict=True))
    layer = second.mixed["nets"][1]
    storage.write(tmp_path / "state.pt", held_state(first))
    load_held_state(second, storage.read(tmp_path / "state.pt"))
    assert second.draws() == first.draws()
    assert second.mixed["nets"][1] is layer and second.unnamed == 2


def test_what_only_training_makes_is_said_to_start_afresh(caplog):
    first, second = Owner(1), Owner(2)
    first.late = torch.nn.Linear(1, 1)
    load_held_state(second, held_state(first))
    assert second.late is None and "Owner makes its late during training" in caplog.text
