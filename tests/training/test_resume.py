import dataclasses

import numpy as np
import pytest
import torch

from metarl import (
    RL2,
    ExperimentContext,
    InputError,
    LocalSampler,
    TaskSampler,
    Trainer,
    make_benchmark,
)
from metarl.cli.main import main
from metarl.runs import storage
from metarl.runs.loading import open_run
from metarl.runs.snapshots import Snapshots
from tests.toys import Counter, families_of, smoke, tiny_config
from tests.training.interrupting import Killed, Mortal, curve, resume, start


def bandit():
    """16 steps an epoch, in one collection."""
    return RL2(make_benchmark("bandit"), tiny_config())


@pytest.mark.slow
def test_n_epochs_and_m_more_equal_n_plus_m(tmp_path, read_progress):
    def build():
        return smoke("sac", make_benchmark("Pendulum-v1", horizon=30), collections=7)

    start(tmp_path / "whole", build(), 210, goals=0)
    start(tmp_path / "parts", build(), 84, goals=0)
    resume(tmp_path / "parts", steps=210)
    assert read_progress(tmp_path / "parts") == read_progress(tmp_path / "whole")


@pytest.mark.slow
def test_a_new_total_is_remembered_and_schedules_keep_their_first_length(
    tmp_path, read_progress, capsys
):
    start(tmp_path, bandit(), 32)
    resume(tmp_path)
    assert "32 steps already" in capsys.readouterr().out
    with pytest.raises(Killed):
        resume(tmp_path, collections=1, steps=80)
    resume(tmp_path)
    rows = read_progress(tmp_path, with_time=True)
    rates = [float(row["Learner/LearningRate"]) for row in rows]
    assert rates == pytest.approx([5e-4, 3e-4, 1e-4, 1e-4, 1e-4])
    assert [bool(row["MetaValidation/Average/AverageReturn"]) for row in rows] == [1] * 5
    assert (np.diff([float(row["Time/Total"]) for row in rows]) > 0).all()


@pytest.mark.slow
@pytest.mark.parametrize("torn", [b"1", b"3,64,0.5", b"\0" * 40])
def test_rows_and_events_past_the_snapshot_or_half_written_are_replaced(
    torn, tmp_path, read_progress
):
    start(tmp_path / "whole", bandit(), 160)
    run = tmp_path / "broken"
    with pytest.raises(Killed):
        start(run, bandit(), 160, collections=7, snapshot_mode="gap", snapshot_gap=4)
    for path in (run / "progress.csv", *run.glob("events.*")):
        path.write_bytes(path.read_bytes() + torn)
    (run / "snapshots/.epoch-000008.pt.partial").write_bytes(b"half")
    resume(run)
    assert read_progress(run) == read_progress(tmp_path / "whole")
    assert curve(run) == curve(tmp_path / "whole") and len(curve(run)) == 10
    assert (run / "progress.csv").read_text().count("Epoch") == 1
    assert not list(run.rglob("*.partial")) and not (run / "superseded").exists()


@pytest.mark.slow
def test_a_run_killed_in_its_first_epoch_starts_again(tmp_path, read_progress):
    start(tmp_path / "whole", bandit(), 48)
    with pytest.raises(Killed):
        start(tmp_path / "broken", bandit(), 48, collections=0)
    resume(tmp_path / "broken")
    assert read_progress(tmp_path / "broken") == read_progress(tmp_path / "whole")


def test_a_run_with_rows_and_no_snapshot_is_left_alone(tmp_path, read_progress):
    start(tmp_path, bandit(), 48, snapshot_mode="none")
    with pytest.raises(InputError, match="has no snapshot"):
        resume(tmp_path, steps=96)
    assert len(read_progress(tmp_path)) == 3


@pytest.mark.slow
@pytest.mark.parametrize(("mode", "epoch"), [("all", 3), ("all", "first"), ("gap_and_last", 2)])
def test_going_back_to_an_earlier_epoch_keeps_the_run_as_it_stood(
    mode, epoch, tmp_path, read_progress
):
    algorithm = smoke("sac", make_benchmark("Pendulum-v1", horizon=10), replay_size=15)
    start(tmp_path, algorithm, 60, snapshot_mode=mode, snapshot_gap=2)
    rows = read_progress(tmp_path)
    resume(tmp_path, from_epoch=epoch, steps=50)
    assert [row["Learner/QValue"] for row in read_progress(tmp_path)] == [
        row["Learner/QValue"] for row in rows[:5]
    ]
    assert open_run(tmp_path).epoch == 4
    kept = tmp_path / "superseded/1"
    assert read_progress(kept) == rows and resume(kept, steps=70).collector.steps == 70


@pytest.mark.slow
def test_a_snapshot_writes_only_new_transitions_and_overwritten_ones_are_dropped(tmp_path):
    start(tmp_path, smoke("sac", make_benchmark("Pendulum-v1", horizon=10), replay_size=25), 100)
    assert Snapshots(tmp_path).epochs("replay") == [6, 7, 8, 9]  # of the last two snapshots
    for path in tmp_path.glob("snapshots/replay-*"):
        assert len(storage.read(path)["replay"]["rows"]) == 10


@pytest.mark.slow
@pytest.mark.parametrize("damaged", ["epoch-000003.pt", "replay-000003.pt"])
def test_a_damaged_snapshot_is_named_and_the_newest_whole_one_offered(
    damaged, tmp_path, read_progress, capsys
):
    start(
        tmp_path, smoke("sac", make_benchmark("Pendulum-v1", horizon=10)), 40, snapshot_mode="all"
    )
    rows, path = read_progress(tmp_path), tmp_path / "snapshots" / damaged
    data = bytearray(path.read_bytes())
    data[200] ^= 1
    path.write_bytes(data)
    command = ["resume", str(tmp_path), "--sampler", "local"]
    assert main(command) == 2
    message = capsys.readouterr().err
    assert f"{damaged} is damaged" in message and message.endswith("pass --from-epoch 2\n")
    assert main([*command, "--from-epoch", "2"]) == 0
    assert read_progress(tmp_path) == rows


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algorithm", "benchmark", "settings"),
    [
        ("sac", "Pendulum-v1", {}),
        ("dqn", "CartPole-v1", {"priority_exponent": 0.6}),
        ("pearl", "navigation", {"trials": 1, "tasks": 50}),
    ],
)
def test_a_run_trains_on_without_a_damaged_replay_file_that_its_snapshots_share(
    algorithm, benchmark, settings, tmp_path, read_progress
):
    built = smoke(algorithm, make_benchmark(benchmark, horizon=10), **settings)
    start(tmp_path, built, 120, goals=0)
    rows, oldest = read_progress(tmp_path), min(tmp_path.glob("snapshots/replay-*"))
    data = bytearray(oldest.read_bytes())
    data[200] ^= 1
    oldest.write_bytes(data)
    for steps in (160, 200):
        resume(tmp_path, steps=steps)
        assert (tmp_path / "debug.log").read_text().count(f"{oldest.name} is damaged") == 1
    after = read_progress(tmp_path)
    assert after[: len(rows)] == rows and int(after[-1]["TotalEnvSteps"]) >= 200


@pytest.mark.slow
@pytest.mark.parametrize("flags", ["--from-epoch 0", "--steps 64"])
def test_a_resume_sets_aside_the_results_of_weights_that_it_leaves_behind(flags, tmp_path):
    start(tmp_path, bandit(), 48, snapshot_mode="all")
    assert main(f"evaluate {tmp_path} --goals 2 --save --sampler local".split()) == 0
    for epoch in (0, 2):
        (tmp_path / f"planned-test-cem-epoch-{epoch}.json").write_text("{}")

    def results(folder):
        paths = [*folder.glob("*-*.json"), *folder.glob("*-*.csv")]
        return {path.name: path.read_bytes() for path in paths}

    before = results(tmp_path)
    assert main(f"resume {tmp_path} {flags} --sampler local".split()) == 0
    still_true = (0,) if "--from-epoch" in flags else (0, 2)
    assert results(tmp_path).keys() == {f"planned-test-cem-epoch-{n}.json" for n in still_true}
    assert results(tmp_path) | results(tmp_path / "superseded/results-1") == before
    assert len(before) == 4


@pytest.mark.slow
def test_a_run_that_has_moved_on_since_it_was_restored_is_left_alone(tmp_path, read_progress):
    start(tmp_path, bandit(), 16)
    late = Trainer()
    late.restore(tmp_path)
    resume(tmp_path, steps=48)
    with pytest.raises(InputError, match="restore it again"):
        late.resume(Mortal(), steps=32)
    assert len(read_progress(tmp_path)) == 3


@pytest.mark.slow
def test_a_log_saved_by_a_spreadsheet_resumes_or_is_refused_untouched(tmp_path, read_progress):
    start(tmp_path, bandit(), 32)
    path, rows = tmp_path / "progress.csv", read_progress(tmp_path)
    text = path.read_bytes()
    path.write_bytes(text.replace(b"Epoch", b"Row"))
    with pytest.raises(InputError, match=r"progress\.csv is damaged"):
        resume(tmp_path, steps=48)
    assert path.read_bytes() == text.replace(b"Epoch", b"Row")
    saved = text.decode().replace(",", ";").replace(".", ",").replace("\r\n", "\n").rstrip()
    path.write_bytes(saved.encode("utf-16"))
    resume(tmp_path, steps=48)
    assert read_progress(tmp_path)[:-1] == rows


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lines", "lost"),
    [(None, "3 epochs, from 0 to 2"), ([], "3 epochs, from 0 to 2"), ([0, 1, 3], "epoch 1,")],
)
def test_a_resume_says_which_rows_the_log_has_lost(lines, lost, tmp_path, read_progress, capsys):
    start(tmp_path, bandit(), 32)
    resume(tmp_path, steps=48)
    assert "warning" not in capsys.readouterr().out
    path = tmp_path / "progress.csv"
    whole = path.read_bytes().splitlines(keepends=True)
    path.unlink() if lines is None else path.write_bytes(b"".join(whole[n] for n in lines))
    resume(tmp_path, steps=64)
    for said in (capsys.readouterr().out, (tmp_path / "debug.log").read_text()):
        assert f"warning: progress.csv is missing {lost}" in said
    assert read_progress(tmp_path)[-1]["Epoch"] == "3"


def test_a_snapshot_of_a_newer_format_is_refused(tmp_path):
    start(tmp_path, bandit(), 16)
    [path] = tmp_path.glob("snapshots/*")
    storage.write(path, storage.read(path) | {"format_version": 99})
    with pytest.raises(InputError, match=r"has format 99.*upgrade metarl"):
        resume(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("goals", "column"), [(1, "MetaValidation/Average/AverageReturn"), (0, "Average/AverageReturn")]
)
def test_the_best_policy_is_chosen_on_validation_or_on_rollouts(
    goals, column, tmp_path, read_progress
):
    algorithm = smoke(
        "ppo", make_benchmark("navigation", horizon=2, goal_range=3), seed=1, learning_rate=0.3
    )
    with pytest.raises(Killed):
        start(tmp_path, algorithm, 100, collections=35, goals=goals, snapshot_mode="all")
    resume(tmp_path)
    rows = [row for row in read_progress(tmp_path) if row[column]]
    epoch = int(max(reversed(rows), key=lambda row: float(row[column]))["Epoch"])
    best, then = open_run(tmp_path, from_epoch="best"), open_run(tmp_path, from_epoch=epoch)
    assert best.epoch == epoch < 49
    torch.testing.assert_close(best.algorithm.agent.state_dict(), then.algorithm.agent.state_dict())


class Curriculum(TaskSampler):
    """Goals move further out with every draw."""

    def __init__(self):
        super().__init__(["navigation"])
        self.reach, self.example = np.zeros(2), make_benchmark("navigation").train.sample(1)[0]

    def sample(self, n_tasks, with_replacement=False):
        self.reach += 0.1
        goals = self.rng.uniform(-self.reach, self.reach, (n_tasks, 2))
        return [dataclasses.replace(self.example, params=goal) for goal in goals]

    def state_dict(self):
        return super().state_dict() | {"reach": self.reach}

    def load_state_dict(self, state):
        super().load_state_dict(state)
        self.reach = state["reach"]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "settings"), [("pearl", {}), ("ppo", {"slot_steps": 4})])
def test_a_users_task_sampler_resumes_with_its_state_but_only_with_trust(
    name, settings, tmp_path, read_progress, capsys
):
    def build():
        benchmark = dataclasses.replace(
            make_benchmark("navigation", horizon=10), train=Curriculum()
        )
        return smoke(name, benchmark, **settings)

    start(tmp_path / "whole", build(), 160)
    with pytest.raises(Killed):
        start(tmp_path / "broken", build(), 160, collections=5)
    assert capsys.readouterr().out.endswith(f"metarl resume {tmp_path}/broken --trust-code\n")
    with pytest.raises(InputError, match="--trust-code"):
        resume(tmp_path / "broken")
    resume(tmp_path / "broken", trust_code=True)
    assert read_progress(tmp_path / "broken") == read_progress(tmp_path / "whole")


@pytest.mark.slow
def test_an_environment_that_cannot_be_restored_restarts_and_the_log_says_so(tmp_path):
    class Unseeded(Counter):
        def step(self, action):
            return np.random.default_rng().random(1), *super().step(action)[1:]

    start(tmp_path, smoke("ppo", families_of(9, wild=Unseeded, tame=Counter), slot_steps=4), 8)
    assert "restart" not in (tmp_path / "debug.log").read_text()
    resume(tmp_path, steps=24, trust_code=True)
    assert (tmp_path / "debug.log").read_text().count("1 episodes of wild restart") == 1


@pytest.mark.slow
def test_restoring_into_a_context_carries_on_in_a_copy(tmp_path, read_progress):
    start(tmp_path / "first", bandit(), 32)
    trainer = Trainer(ExperimentContext(tmp_path / "second"))
    with pytest.raises(InputError, match="call restore"):
        trainer.resume()
    trainer.restore(tmp_path / "first")
    with pytest.raises(InputError, match="this run has 2 shards"):
        trainer.resume(LocalSampler(shards=3), steps=48)
    trainer.resume(steps=48)
    assert [len(read_progress(tmp_path / name)) for name in ("first", "second")] == [2, 3]
