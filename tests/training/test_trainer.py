import dataclasses
import json
import math
from pathlib import Path

import dowel
import pytest
import torch

from metarl import (
    RL2,
    ExperimentContext,
    InputError,
    LocalSampler,
    MetaRLError,
    TrainConfig,
    Trainer,
    make_benchmark,
    wrap_experiment,
)
from metarl.learners.optimiser import ClippedAdam
from metarl.runs.loading import open_run
from metarl.runs.storage import tensors_in
from metarl.training.monitor import Monitor
from tests.toys import hidden_side_benchmark, tiny_config

STEPS_AN_EPOCH = 16


def train(run, epochs=3, algorithm=None, config=None, **context):
    algorithm = algorithm or RL2(make_benchmark("bandit"), tiny_config())
    settings = {"steps": epochs * STEPS_AN_EPOCH, "threads": 1, "evaluation_goals": 2}
    Trainer(ExperimentContext(run, **context)).train(
        algorithm, LocalSampler(shards=2), TrainConfig(**settings | (config or {}))
    )
    return algorithm


def saved_epochs(run):
    return sorted(int(path.stem[6:]) for path in run.glob("snapshots/*"))


def test_a_run_directory_has_its_files(tmp_path, read_progress):
    train(tmp_path)
    config, rows = json.loads((tmp_path / "config.json").read_text()), read_progress(tmp_path)
    assert config["format_version"] == 2 and config["sampler"] == {"shards": 2, "learners": 1}
    assert config["algorithm"]["trials"] == 8 and "mujoco" in config["versions"]
    assert [(row["Epoch"], row["TotalEnvSteps"]) for row in rows] == [
        ("0", "16"),
        ("1", "32"),
        ("2", "48"),
    ]
    assert "Average/AverageReturn" in (tmp_path / "debug.log").read_text()
    [events] = tmp_path.glob("events.out.tfevents.*")
    assert events.read_bytes().count(b"MetaValidation/bandit/AverageReturn") == 3


def test_late_columns_are_kept_and_unmeasured_values_are_blank(tmp_path, read_progress):
    class Chatty(RL2):
        def train_epoch(self, sampler, progress):
            if 0 < progress < 0.5:
                dowel.tabular.record("=Mine", 7)
            return super().train_epoch(sampler, progress)

    train(tmp_path, epochs=4, algorithm=Chatty(make_benchmark("bandit"), tiny_config()))
    rows = read_progress(tmp_path)
    assert [row["'=Mine"] for row in rows] == ["", "7", "", ""]
    assert [row["MetaValidation/Average/NumEpisodes"] for row in rows] == ["20", "20", "", "20"]


@pytest.mark.slow
def test_evaluations_during_training_do_not_change_it(tmp_path, read_progress):
    train(tmp_path / "with", epochs=60)
    train(tmp_path / "without", epochs=60, config={"evaluation_goals": 0})
    evaluated, plain = read_progress(tmp_path / "with"), read_progress(tmp_path / "without")
    assert sum(bool(row["MetaValidation/Average/AverageReturn"]) for row in evaluated) == 3
    assert [{name: row[name] for name in plain[0]} for row in evaluated] == plain


@pytest.mark.parametrize("steps", [1_800_000, 2_345_678, 5_000_000, 10**8])
def test_evaluations_are_evenly_spaced_and_cost_at_most_a_tenth(steps):
    config = TrainConfig(steps=steps, split="test")
    monitor = Monitor(RL2(make_benchmark("ml10"), tiny_config()), config)
    starts = range(0, steps, 40_000)
    due = [start for start in starts if monitor.is_due(start, start + 40_000)]
    cost = 15 * 4 * 2 * 500
    assert (due[0], due[-1]) == (0, starts[-1])
    assert min(steps / 10 - cost, 49 * cost) < len(due) * cost <= steps / 10


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mode", "kept"),
    [
        ("all", [0, 1, 2, 3, 4]),
        ("last", [3, 4]),
        ("gap", [0, 3, 4]),
        ("gap_and_last", [0, 3, 4]),
        ("none", []),
    ],
)
def test_snapshot_modes(tmp_path, mode, kept):
    train(tmp_path, epochs=5, snapshot_mode=mode, snapshot_gap=3)
    assert saved_epochs(tmp_path) == kept


def test_a_diverged_run_stops_and_keeps_its_last_good_snapshot(tmp_path):
    class Diverging(RL2):
        def train_epoch(self, sampler, progress):
            if progress > 0.5:
                self.learner.critic.heads.output.bias.data.fill_(math.nan)
            return super().train_epoch(sampler, progress)

    with pytest.raises(MetaRLError, match="diverged in epoch 2: the critic's loss is nan"):
        train(tmp_path, algorithm=Diverging(make_benchmark("bandit"), tiny_config()))
    assert saved_epochs(tmp_path) == [0, 1]


def test_a_held_module_can_diverge_and_its_masks_and_placeholders_are_no_sign_of_it(tmp_path):
    class Holding(RL2):
        def build(self):
            super().build()
            self.extra = torch.nn.Linear(1, 1)
            self.extra.register_buffer("mask", torch.tensor([0, -math.inf]))
            self.extra.register_buffer("unset", torch.tensor(math.nan))

        def train_epoch(self, sampler, progress):
            if progress > 0.5:
                self.extra.bias.data.fill_(math.nan)
            return super().train_epoch(sampler, progress)

    with pytest.raises(MetaRLError, match=r"diverged in epoch 2: a value of held.extra.bias is"):
        train(tmp_path, algorithm=Holding(make_benchmark("bandit"), tiny_config()))


@pytest.mark.parametrize("held", [False, True])
def test_an_infinite_moment_is_divergence(held, tmp_path):
    class Overflowing(RL2):
        def build(self):
            super().build()
            self.extra = torch.nn.Linear(1, 1)
            self.optimiser = ClippedAdam(self.extra, "the extra loss", None)

        def train_epoch(self, sampler, progress):
            result = super().train_epoch(sampler, progress)
            state = (self.optimiser if held else self.learner).state_dict()
            moments = [x for name, x in tensors_in(state) if "exp_avg_sqs" in name]
            moments[0].fill_(math.inf if progress else 3e38)  # whose sum alone overflows
            return result

    with pytest.raises(MetaRLError, match=r"in epoch 1: a value of .*exp_avg_sqs/0 is inf"):
        train(tmp_path, algorithm=Overflowing(make_benchmark("bandit"), tiny_config()))
    assert saved_epochs(tmp_path) == [0]


@pytest.mark.slow
def test_the_time_limit_stops_a_run_and_leaves_its_schedule_alone(tmp_path, read_progress):
    train(tmp_path / "cut", epochs=9, config={"minutes": 1e-9}, snapshot_mode="gap")
    train(tmp_path / "whole", epochs=9)
    [row] = read_progress(tmp_path / "cut")
    assert row.items() <= read_progress(tmp_path / "whole")[0].items()
    assert saved_epochs(tmp_path / "cut") == [0]


def test_a_run_is_never_overwritten(tmp_path):
    late = Trainer(ExperimentContext(tmp_path))  # made while the folder was still free
    algorithm = train(tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    with pytest.raises(InputError, match="already holds a run"):
        train(tmp_path)
    with pytest.raises(InputError, match="already holds a run"):
        late.train(algorithm, LocalSampler())
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


def test_wrap_experiment_gives_each_call_a_directory_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    @wrap_experiment
    def mine(context, seed):
        return str(context.log_dir), seed

    assert [mine(seed=1), mine(seed=2), mine(log_dir="here", seed=3)] == [
        ("data/local/mine", 1),
        ("data/local/mine_1", 2),
        ("here", 3),
    ]


def test_a_saved_run_opens_whole(tmp_path):
    trained = train(tmp_path).state_dict()
    opened = Trainer().restore(tmp_path).state_dict()
    assert (opened.pop("rng"), opened.pop("tasks")) == (trained.pop("rng"), trained.pop("tasks"))
    torch.testing.assert_close(opened, trained, rtol=0, atol=0)


@pytest.mark.parametrize(
    "make",
    [hidden_side_benchmark, lambda: dataclasses.replace(make_benchmark("bandit"), test=None)],
)
def test_a_users_benchmark_opens_only_with_trust(tmp_path, make):
    benchmark = make()
    train(tmp_path, algorithm=RL2(benchmark, tiny_config()))
    with pytest.raises(InputError, match="--trust-code"):
        open_run(tmp_path)
    opened = open_run(tmp_path, trust_code=True).algorithm.benchmark
    assert (opened.name, opened.test is None) == (benchmark.name, benchmark.test is None)


def test_a_snapshot_that_holds_code_is_not_run(tmp_path):
    class Payload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    train(tmp_path)
    torch.save({"algorithm": Payload()}, tmp_path / "snapshots/epoch-000009.pt")
    with pytest.raises(InputError, match=r"epoch-000009\.pt is damaged"):
        open_run(tmp_path)
    assert not (tmp_path / "ran").exists()
