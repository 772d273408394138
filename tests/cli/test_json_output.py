import json
import subprocess
import sys

import pytest

from metarl.cli.main import main

NOISY = """
import ctypes

import gymnasium


class Noisy(gymnasium.Wrapper):
    def reset(self, **keywords):
        print("from Python")
        ctypes.CDLL(None).puts(b"from C")
        return super().reset(**keywords)
"""


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["local", "multiprocessing"])
def test_what_an_environment_prints_stays_out_of_the_json(sampler, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "noisy_wrapper.py").write_text(NOISY)
    words = "train ppo CartPole-v1 --preset smoke --wrappers noisy_wrapper:Noisy --log-dir run"
    assert main(words.split()) == 0
    words = f"-m metarl evaluate run --trust-code --json --episodes 1 --sampler {sampler}"
    done = subprocess.run([sys.executable, *words.split()], capture_output=True, text=True)
    assert json.loads(done.stdout)["average_return"] > 0
    assert "from Python" in done.stderr
