import csv
import shutil
import signal
import subprocess

import psutil
import pytest

from metarl.cli import sweep as sweep_command
from metarl.cli.main import main
from tests.commands import METARL

SWEEP = """
algorithm: rl2
benchmark: bandit
preset: smoke
seeds: [0]
grid:
  lr: [1e-3, 3e-4]
evaluate: test
log_dir: out
"""


@pytest.mark.slow
def test_a_sweep_skips_what_is_finished_resumes_the_rest_and_reports(
    tmp_path, monkeypatch, capsys, read_progress
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sweep.yaml").write_text(SWEEP)
    sweep = ["sweep", "--config", "sweep.yaml", "--dowel-output", "dowel:StdOutput"]
    slow, fast = (tmp_path / f"out/rl2-bandit_learning_rate={lr}/seed-0" for lr in (0.0003, 0.001))
    assert main([*sweep, "--grid", "lr=3e-4", "--minutes", "1e-9"]) == 0
    assert "stopped by its time limit" in capsys.readouterr().out and not fast.exists()

    assert main(sweep) == 0
    out = capsys.readouterr().out
    assert f"resume {slow.relative_to(tmp_path)}" in out and "rl2 learning_rate=0.001" in out
    assert (
        main(
            [
                "train",
                "rl2",
                "bandit",
                "--preset=smoke",
                "--lr=3e-4",
                "--threads=1",
                "--shards=1",
                "--log-dir=alone",
            ]
        )
        == 0
    )
    assert read_progress(slow) == read_progress(tmp_path / "alone") != read_progress(fast)
    for run in (slow, fast):  # resumed, and not
        assert (run / "output.log").read_text().count("TotalEnvSteps") == len(read_progress(run))
    with (tmp_path / "out/report/table.csv").open() as file:
        tested = [row for row in csv.DictReader(file) if row["split"] == "test"]
    assert [row["protocol"][:10] for row in tested] == ["1000 goals"] * 2

    capsys.readouterr()
    assert main(sweep) == 0
    assert capsys.readouterr().out.count("finished already") == 2
    assert main([*sweep, "--trials", "8"]) == 2
    assert "trained with trials unset, and this sweep has it 8" in capsys.readouterr().err
    (slow / "progress.csv").rename(tmp_path / "aside")
    assert main(sweep) == 1
    assert "failed: progress.csv stops short" in capsys.readouterr().out
    (tmp_path / "aside").rename(slow / "progress.csv")
    shutil.rmtree(fast / "snapshots")
    assert main(sweep) == 1
    out, err = capsys.readouterr()
    assert "failed: " in out and "has no snapshot" in out and "1 of 2 runs failed" in err


@pytest.mark.slow
@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_a_sweeps_runs_end_with_it(number, status, tmp_path):
    command = [METARL, "sweep", "rl2", "bandit", "--jobs", "2", "--steps", "1e12"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as sweep:
        assert [sweep.stdout.readline()[:5] for _ in range(2)] == ["train"] * 2
        children = psutil.Process(sweep.pid).children()
        sweep.send_signal(number)
    assert sweep.returncode == status and children
    left = psutil.wait_procs(children, timeout=20 * (number == signal.SIGKILL))[1]
    left = [child for child in left if child.status() != psutil.STATUS_ZOMBIE]
    for child in left:
        child.kill()
    assert not left


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("sac,dqn CartPole-v1", "of sac-CartPole-v1: sac needs continuous actions"),
        ("sac,dqn CartPole-v1,Pendulum-v1", "And of dqn-Pendulum-v1: dqn needs discrete"),
        ("rl2,maml t-maze", "of maml-t-maze: t-maze scores"),
        ("sac Pendulum-v1 --grid replay_size=10,1e12", "size=1000000000000: these settings need"),
        ("gail Pendulum-v1 --demonstrations none.npz", "none.npz"),
        ("ppo CartPole-v1 --evaluate test", "no held-out tasks"),
        ("ppo CartPole-v1 --split validation", "no validation tasks"),
        ("ppo CartPole-v1 --dowel-output dowel:StdOutptu", "did you mean StdOutput"),
        ("sac CartPole-v1 --grid updates=1,2,3,4,5,6,7", "updates=5, 2 more: sac needs"),
    ],
)
def test_nothing_starts_unless_every_combination_can(words, message, tmp_path, capsys):
    assert main(["sweep", *words.split(), "--preset=smoke", f"--log-dir={tmp_path}"]) == 2
    out, error = capsys.readouterr()
    assert message in error and error.count("\n") == 1
    assert not out and not list(tmp_path.iterdir())


def test_a_sweep_warns_of_flags_that_no_combination_uses_and_shares_the_memory(
    tmp_path, monkeypatch, caplog
):
    at_once = []
    monkeypatch.setattr(sweep_command, "run_jobs", lambda jobs, count: at_once.append(count))
    monkeypatch.setattr(sweep_command, "available_cores", lambda: 16)
    monkeypatch.setattr(sweep_command, "available_bytes", lambda: 1e9)
    words = "sweep ppo CartPole-v1 --preset smoke --core-size 8 --grid core=mlp,gru vime_eta=1,2"
    assert main([*words.split(), f"--log-dir={tmp_path}"]) == 0
    assert caplog.messages == ["warning: --vime-eta has no effect with --vime off"]
    assert at_once == [3]  # of 0.3 GB each
