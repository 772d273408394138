"""What can't fit is refused before it is allocated."""

import pytest
import torch

from metarl import PPO, InputError, make_benchmark, preset
from metarl.cli import train
from metarl.cli.main import main
from metarl.system.resources import limited_to


@pytest.fixture(autouse=True)
def nothing_large_is_filled(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    fill = torch.Tensor.uniform_

    def checked(tensor, *bounds, **keywords):
        assert tensor.nbytes < 1e8
        return fill(tensor, *bounds, **keywords)

    monkeypatch.setattr(torch.Tensor, "uniform_", checked)


@pytest.mark.parametrize(
    "words",
    [
        "td3 Pendulum-v1 --critic-sizes 8192 8192 8192 --critics 16",
        "td3 Pendulum-v1 --critic-sizes 4096 4096 --critics 16",
        "ppo Pendulum-v1 --critic-sizes 8192 8192 8192",
        "maml navigation --policy-sizes 8192 8192 8192 --sampler local",
        "rl2 bandit --core lstm --core-size 8192 --sampler local",
    ],
)
def test_large_networks_are_refused_unbuilt(words, capsys, tmp_path):
    assert main(["train", *words.split(), "--memory-gb", "2"]) == 2
    error = capsys.readouterr().err
    assert "GB of memory (networks" in error and "there is 2.0" in error
    assert not list(tmp_path.iterdir())


def test_a_users_layers_count_and_passing_tensors_do_not():
    def build(layers):
        class Own(PPO):
            def build(self):
                super().build()
                self.kept = [torch.empty((10**7,)) for _ in range(layers)]
                for _ in range(20):
                    torch.empty(size=(10**7,))

        benchmark = make_benchmark("navigation")
        with limited_to(1):
            return Own(benchmark, preset("ppo", benchmark, "smoke").config)

    assert len(build(3).kept) == 3
    with pytest.raises(InputError, match=r"at least 1\.1 GB"):
        build(5)


def test_too_many_workers_are_refused_unstarted(monkeypatch, capsys):
    monkeypatch.delattr(train, "make_sampler")
    assert main(["train", "rl2", "bandit", "--workers=100", "--shards=100", "--memory-gb=8"]) == 2
    assert "(processes 30.3)" in capsys.readouterr().err


def test_priorities_that_cannot_be_allocated_get_one_line(capsys):
    assert main(["train", "dqn", "CartPole-v1", "--replay-size", "1e15"]) == 2
    assert "more memory than there is" in capsys.readouterr().err
