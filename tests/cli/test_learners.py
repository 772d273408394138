import json
import os
import signal
import subprocess

import psutil
import pytest

from metarl.cli.main import main
from tests.commands import METARL, run_metarl
from tests.hosts import wait_for

RECIPE = "train rl2 navigation --horizon 10 --preset smoke --learners 2 --evaluation-goals 0"
FRAIL = """
import os
import gymnasium

class Frail(gymnasium.Wrapper):
    steps = 0

    def step(self, action):
        self.steps += 1
        if self.steps > 30 and os.environ.get("RANK") == "2":
            raise ValueError("the arm fell off")
        return super().step(action)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("victim", "blow", "status", "cause"),
    [
        (1, signal.SIGKILL, 1, "learner 1 was killed by SIGKILL"),
        (1, signal.SIGSTOP, 1, "learner 1 hasn't answered within the timeout"),
        (0, signal.SIGKILL, -signal.SIGKILL, ""),
        (0, signal.SIGTERM, 143, ""),
    ],
)
def test_a_rank_that_dies_or_hangs_ends_the_run(
    victim, blow, status, cause, tmp_path, read_progress
):
    command = [METARL, *RECIPE.split(), "--steps", "1e9", "--timeout", "10", "--log-dir", "run"]
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as first:
        wait_for(lambda: any(tmp_path.glob("run/snapshots/epoch-*.pt")) or first.poll())
        [second] = psutil.Process(first.pid).children()
        os.kill((first, second)[victim].pid, blow)
        errors = first.communicate(timeout=60)[1]
    assert first.returncode == status and cause in errors, errors
    wait_for(lambda: not second.is_running() or second.status() == psutil.STATUS_ZOMBIE, 20)

    steps = int(read_progress(tmp_path / "run")[-1]["TotalEnvSteps"]) + 80
    assert main(["resume", f"{tmp_path}/run", "--steps", str(steps), "--learners", "1"]) == 0
    assert int(read_progress(tmp_path / "run")[-1]["TotalEnvSteps"]) == steps


@pytest.mark.slow
def test_another_ranks_error_comes_with_its_traceback(tmp_path):
    (tmp_path / "frail.py").write_text(FRAIL)
    words = "train sac Pendulum-v1 --preset smoke --slots-per-family 3 --wrappers frail:Frail"
    errors = run_metarl(*words.split(), "--learners", 3, cwd=tmp_path, status=1)
    assert "learner 2 failed" in errors and "ValueError: the arm fell off" in errors


@pytest.mark.slow
def test_a_run_of_one_learner_carries_on_with_two_and_their_workers(tmp_path, capsys):
    words = "train ppo navigation --horizon 10 --preset smoke --slots-per-family 4 --overlap"
    assert main([*words.split(), "--shards", "1", "--log-dir", f"{tmp_path}/run"]) == 0
    said = run_metarl(
        "resume", "run", "--learners", 2, "--workers", 1, "--steps", 200, cwd=tmp_path
    )
    assert "was 1 at an earlier launch and is 2 now" in said and "Finished 200 steps" in said
    config = json.loads((tmp_path / "run/config.json").read_text())
    assert config["sampler"] == {"shards": 2, "learners": 2}
    assert main(["evaluate", f"{tmp_path}/run", "--goals", "2", "--sampler", "local"]) == 0
    assert "after 200 steps" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("maml navigation", "maml trains on one learner; --learners takes ppo, rl2, scout and sac"),
        ("trpo navigation", "trpo trains on one learner"),
        ("varibad navigation", "varibad trains on one learner"),
        ("rl2-trpo navigation", "rl2-trpo trains on one learner"),
        ("ppo navigation --vime forward", "vime trains its model on one learner"),
        ("ppo Pendulum-v1", "2 learners need an environment each, and these settings play 1"),
        ("rl2 navigation --shards 1", "at least as many shards"),
        ("rl2 navigation --sampler ray", "not on Ray"),
        ("maml navigation --overlap", "--overlap"),
    ],
)
def test_what_cannot_be_shared_is_refused(words, message, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["sweep", *words.split(), "--learners", "2", "--seeds", "0"]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.slow
def test_train_refuses_at_once_and_leaves_nothing(tmp_path):
    errors = run_metarl("train", "pearl", "navigation", "--learners", 2, cwd=tmp_path, status=2)
    assert "pearl trains on one learner" in errors and not any(tmp_path.iterdir())


def test_torchruns_count_must_be_the_flags(monkeypatch, capsys):
    for name, value in {"RANK": 0, "LOCAL_RANK": 0, "WORLD_SIZE": 4, "LOCAL_WORLD_SIZE": 2}.items():
        monkeypatch.setenv(name, str(value))
    assert main(RECIPE.split()) == 2
    assert "torchrun started 4 ranks, so give --learners 4" in capsys.readouterr().err
