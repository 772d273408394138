import json

import pytest

from metarl import ExperimentContext, LocalSampler, TrainConfig, Trainer, gymnasium_benchmark
from metarl.cli.main import main
from tests.toys import Target, smoke

CARTPOLE = ["ppo", "CartPole-v1", "--horizon", "60", "--slot-steps", "256", "--passes", "3"]
CARTPOLE += ["--minibatches", "4", "--lr", "0.003", "--steps", "50000", "--target-return", "50"]


@pytest.mark.slow
def test_a_run_finishes_at_its_target_and_a_new_total_takes_it_past(
    tmp_path, capsys, read_progress
):
    run = tmp_path / "run"
    assert main(["train", *CARTPOLE, "--log-dir", str(run)]) == 0
    *earlier, last = read_progress(run)
    column, steps = "Evaluation/Average/AverageReturn", int(last["TotalEnvSteps"])
    assert float(last[column]) >= 50 and 256 < steps < 20_000
    assert all(float(row[column] or 0) < 50 for row in earlier)
    log = (run / "debug.log").read_text()
    assert "Reached the target return" in log and "Carry on" not in log

    assert main(["resume", str(run)]) == 0
    assert "steps already" in capsys.readouterr().out
    assert main(["train", "--config", str(run / "config.json"), "--log-dir", f"{run}2"]) == 0
    assert read_progress(tmp_path / "run2") == read_progress(run)
    assert main(["resume", str(run), "--steps", str(steps + 4 * 256)]) == 0
    assert len(read_progress(run)) == len(earlier) + 5


@pytest.mark.parametrize(("goals", "target", "epochs"), [(1, -5, 4), (0, -5, 4), (0, -99, 1)])
def test_held_out_tasks_have_no_say(goals, target, epochs, tmp_path, read_progress):
    splits = {"train": [{"target": 5}], "test": [{"target": 5, "scale": 0}]}
    algorithm = smoke("ppo", gymnasium_benchmark(Target, **splits, horizon=4))
    config = TrainConfig(steps=16, target_return=target, evaluation_goals=goals, threads=1)
    Trainer(ExperimentContext(tmp_path)).train(algorithm, LocalSampler(shards=1), config)
    assert len(read_progress(tmp_path)) == epochs
    assert json.loads((tmp_path / "config.json").read_text()).get("total_steps") == (
        4 if epochs == 1 else None
    )
