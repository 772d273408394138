import dataclasses
import json

import pytest
from metaworld.env_dict import ML10_V3, ML45_V3

import metarl
from metarl.cli.main import main
from metarl.runs.loading import open_run
from metarl.tasks.validation import _Filtered, with_validation_families
from tests.toys import Target, families_of, smoke

TWO = "metaworld --train-families reach-v3 push-v3"


def ids(sampler):
    return {task.id for task in sampler.sample(50)}


@pytest.mark.slow
def test_ml10_validates_on_the_thirty_families_that_no_test_split_has():
    benchmark = metarl.make_benchmark("ml10")
    families = set(benchmark.validation.families)
    assert families == set(ML45_V3["train"]) - {*ML10_V3["train"], *ML10_V3["test"]}
    assert len(families) == 30
    tasks = benchmark.validation.evaluation_tasks(40, seed=0)
    assert len({str(task) for task in tasks}) == 1200 and all(task.params.hidden for task in tasks)


def test_ml1_validates_on_goals_that_no_nearby_seed_trains_or_tests_on():
    benchmarks = [metarl.make_benchmark("ml1:reach-v3", seed=seed) for seed in (0, 1, 2, 0)]
    first, *_, again = [ids(benchmark.validation) for benchmark in benchmarks]
    assert first == again and len(first) == 50
    assert not first & set().union(*(ids(b.train) | ids(b.test) for b in benchmarks))


@pytest.mark.parametrize("name", ["bandit", "navigation"])
def test_drawn_tasks_have_a_third_disjoint_split(name):
    assert list(metarl.make_benchmark(name).splits) == ["train", "validation", "test"]
    metarl.testing.check_benchmark(lambda seed: metarl.make_benchmark(name, seed=seed))


@pytest.mark.slow
def test_named_families_leave_training_and_may_join_the_usual_ones():
    benchmark = metarl.make_benchmark(
        "ml10", validation_families=["Reach-v3", "hammer-v3"], task_sampler="unsolved"
    )
    assert {task.family for task in benchmark.train.sample(200)} == set(ML10_V3["train"]) - {
        "reach-v3"
    }
    chosen = benchmark.validation.evaluation_tasks(2, seed=0)
    assert sorted(task.family for task in chosen) == ["hammer-v3"] * 2 + ["reach-v3"] * 2
    assert benchmark.describe()["engine"] == "fast"
    with pytest.raises(metarl.InputError, match="test families, so it can't validate"):
        metarl.make_benchmark("ml10", validation_families=["door-close-v3"])


class Endless(metarl.TaskSampler):
    def sample(self, n_tasks, with_replacement=False):
        families = self.rng.choice(self.families, n_tasks, p=[0.6, 0.3, 0.1])
        return [
            metarl.Task(family=str(f), id=str(self.rng.random()), make_env=lambda: Target(0))
            for f in families
        ]


@pytest.mark.slow
def test_an_endless_uneven_sampler_is_split_and_scored_evenly():
    whole = dataclasses.replace(families_of(3, a=lambda: Target(0)), train=Endless(["a", "b", "c"]))
    benchmark = with_validation_families(whole, ["a"])
    assert {task.family for task in benchmark.train.sample(99)} == {"b", "c"}
    assert [task.family for task in benchmark.train.evaluation_tasks(3, 0)] == list("bbbccc")
    assert [task.family for task in benchmark.validation.evaluation_tasks(2, 0)] == ["a", "a"]
    metarl.testing.check_task_sampler(benchmark.train)


@pytest.mark.slow
def test_training_logs_it_in_place_of_the_test_split_and_chooses_the_best_by_it(
    tmp_path, read_progress, capsys
):
    """What helps on the training task harms on the validation one."""
    splits = {"train": [{"target": 1}], "validation": [{"target": -1}], "test": [{"target": 0.9}]}
    algorithm = smoke(
        "ppo",
        metarl.gymnasium_benchmark(Target, horizon=2, **splits),
        slot_steps=40,
        learning_rate=3e-3,
    )
    config = metarl.TrainConfig(steps=400, threads=1)
    metarl.Trainer(metarl.ExperimentContext(tmp_path)).train(
        algorithm, metarl.LocalSampler(shards=1), config
    )
    rows = [row for row in read_progress(tmp_path) if row["MetaValidation/Average/AverageReturn"]]
    assert not any("MetaTest" in column for column in rows[0])
    trained = [float(row["MetaTrain/Average/AverageReturn"]) for row in rows]
    assert trained[-1] > trained[0]
    assert open_run(tmp_path, from_epoch="best", trust_code=True).epoch == int(rows[0]["Epoch"])

    light = "--split validation --episodes 3 --save --trust-code"
    capsys.readouterr()
    assert main(["evaluate", str(tmp_path), *light.split()]) == 0
    result = json.loads((tmp_path / "evaluation-validation.json").read_text())
    logged = float(rows[-1]["MetaValidation/Average/AverageReturn"])
    assert result["average_return"] == pytest.approx(logged, abs=0.2) and logged < -2
    assert main(["report", str(tmp_path), "--output", str(tmp_path / "report")]) == 0
    printed = capsys.readouterr().out
    assert "Target: success" in printed and "| validation | ppo " in printed
    assert "validation tasks" in (tmp_path / "report/report.html").read_text()


@pytest.mark.slow
def test_a_multi_task_run_sets_families_aside(tmp_path, read_progress):
    words = f"train ppo {TWO} --validation-families push-v3 --preset smoke --shards 1 --steps 1"
    assert main([*words.split(), "--log-dir", str(tmp_path)]) == 0
    [row] = read_progress(tmp_path)
    assert {column for column in row if column.endswith("v3/NumEpisodes")} == {
        "reach-v3/NumEpisodes",
        "Evaluation/reach-v3/NumEpisodes",
        "MetaValidation/push-v3/NumEpisodes",
    }
    assert metarl.load(tmp_path).benchmark.validation.families == ("push-v3",)


def as_it_is(source):
    return source


def own_sampler():
    return metarl.make_benchmark("navigation", task_sampler=f"{__name__}:as_it_is").train


def filtered():
    source = metarl.make_benchmark("navigation").train
    return _Filtered(source.families, [source])


@pytest.mark.parametrize("make", [own_sampler, filtered])
def test_a_snapshot_keeps_the_generator_that_aids_change_tasks_with(make):
    trained, resumed = make(), make()
    trained.rng.random()
    resumed.load_state_dict(trained.state_dict())
    assert resumed.rng.random() == trained.rng.random()
