import functools
import json
import shutil
from pathlib import Path

import pytest

import metarl
from metarl.cli.main import main
from metarl.runs.directory import find_run
from metarl.runs.lineage import overlap
from metarl.tasks.sampler import ListSampler
from tests.toys import Target, smoke

pytestmark = pytest.mark.slow

SMALL = "--preset smoke --sampler local --shards 1 --threads 1 --steps 1 --evaluation-goals 0"
BRIEF = f"{SMALL} --episode-length 2"


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def train(words, directory):
    assert main(["train", *words.split(), "--log-dir", directory]) == 0
    return config_of(directory)


def config_of(run):
    return json.loads(Path(run, "config.json").read_text())


def marked(run, benchmark, split="test", goals=50):
    tasks = benchmark.splits[split].evaluation_tasks(goals, 0)
    families, ids = [task.family for task in tasks], [task.id for task in tasks]
    return overlap(find_run(run), benchmark, split, families, ids)


def train_on(benchmark, directory, parent=None):
    config = metarl.TrainConfig(steps=1, threads=1, evaluation_goals=0)
    parent = parent and metarl.load(parent, trust_code=True)
    trainer = metarl.Trainer(metarl.ExperimentContext(directory))
    trainer.train(smoke("rl2", benchmark), metarl.LocalSampler(shards=1), config, init_from=parent)
    return config_of(directory)


def test_a_run_knows_its_grandparents_families_and_goals_when_both_ancestors_are_gone():
    split = "rl2 metaworld --train-families {} --test-families {}"
    first = split.format("reach-v3 push-v3", "door-open-v3")
    assert "overlap" not in train(f"{first} --seed 1 --task-sampler unsolved {BRIEF}", "a")
    second = train(f"rl2 ml1:door-open-v3 --init-from a {BRIEF}", "b")
    assert second["benchmark"]["seed"] == 1 and "overlap" not in second
    shutil.rmtree("a")
    third = split.format("door-open-v3 push-v3", "reach-v3")
    config = train(f"{third} --validation-families push-v3 --init-from b {BRIEF}", "c")
    shutil.rmtree("b")
    assert config["overlap"] == {
        "validation": {"families": ["push-v3"], "tasks": 50, "of": 50},
        "test": {"families": ["reach-v3"], "tasks": 0, "of": 50},
    }
    assert "trained on the test families reach-v3" in Path("c/debug.log").read_text()
    # ML1's test goals are the next seed's training goals.
    neighbour = metarl.make_benchmark("ml1:reach-v3", seed=0)
    assert marked("c", neighbour, goals=7) == {"families": [], "tasks": 7, "of": 7}
    assert marked("c", neighbour, "train") is None
    assert marked("c", metarl.make_benchmark("ml1:reach-v3", seed=1)) is None


def test_a_shipped_policy_is_marked_on_another_benchmark():
    other = metarl.make_benchmark(
        "metaworld", train_families=["reach-v3"], test_families=["push-v3", "box-close-v3"]
    )
    assert marked("rl2-ml1-push-v3", other) == {"families": ["push-v3"], "tasks": 0, "of": 100}
    assert marked("rl2-ml1-reach-v3", other) is None


def test_an_old_run_knows_its_parent_while_that_lasts():
    for name in ("fine-tuned", "rl2-every-aid"):
        Path(name).mkdir()
        shutil.copy(Path(__file__).parents[1] / "release/fec64fd" / name / "config.json", name)
    families = sorted(config_of("rl2-every-aid")["benchmark"]["train_families"])
    other = metarl.make_benchmark(
        "metaworld", train_families=["box-close-v3"], test_families=families
    )
    assert marked("fine-tuned", other)["families"] == families != ["reach-v3"]
    shutil.rmtree("rl2-every-aid")
    assert marked("fine-tuned", other)["families"] == ["reach-v3"]
    config = config_of("fine-tuned")
    config["parent"]["benchmark"] = "ml1:push-v3"
    Path("fine-tuned/config.json").write_text(json.dumps(config))
    assert marked("fine-tuned", other)["families"] == ["push-v3", "reach-v3"]


def by_keywords(train, test):
    splits = ([{"target": each} for each in targets] for targets in (train, test))
    return metarl.gymnasium_benchmark(Target, train=next(splits), test=next(splits), horizon=4)


def by_place(train, test):
    """Both splits number their tasks from 0, so an id says nothing."""

    def task(place, target):
        return metarl.Task(family="env", id=str(place), make_env=functools.partial(Target, target))

    samplers = [
        ListSampler([task(*each) for each in enumerate(targets)], seed=0)
        for targets in (train, test)
    ]
    spec = by_keywords(train, test).spec
    return metarl.Benchmark(name="targets", spec=spec, train=samplers[0], test=samplers[1])


@pytest.mark.parametrize("make", [by_keywords, by_place])
def test_a_users_tasks_are_known_without_their_code(make):
    assert "overlap" not in train_on(make([0.1, 0.2, 0.3], [0.4, 0.5]), "a")
    child = make([0.4], [0.3, 0.5, 0.6])
    expected = {"families": [], "tasks": 1, "of": 3}
    assert train_on(child, "b", parent="a")["overlap"] == {"test": expected}
    Path("a/benchmark.pkl").unlink()
    assert marked("a", child, goals=3) == expected


def test_a_replaced_parent_is_refused_and_a_moved_one_can_be_named(capsys):
    parent = f"rl2 navigation --horizon 4 {SMALL}"
    train(parent, "parent")
    first = train(f"--init-from parent {SMALL}", "child")["parent"]
    shutil.move("parent", "moved")
    train(f"{parent} --lr 0.05", "parent")
    shutil.rmtree("child/snapshots")  # as if it were killed in its first epoch
    for words in ("train --config child/config.json --log-dir again", "resume child"):
        assert main([*words.split(), "--sampler", "local"]) == 2
        assert "parent has been replaced" in capsys.readouterr().err
    assert not Path("again").exists()
    again = train("--config child/config.json --init-from moved --sampler local", "again")
    assert again["parent"]["weights"] == first["weights"]
