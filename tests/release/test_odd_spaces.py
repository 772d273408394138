"""A run keeps the reading of its spaces that it was trained with."""

import json
import shutil
from pathlib import Path

import pytest

import metarl
from tests.release.odd_spaces import RUNS, Offset
from tests.release.record import command, next_row, rows, score
from tests.release.test_runs import as_then
from tests.toys import smoke

RELEASE = Path(__file__).with_name("71e16d5-spaces")
EXPECTED = json.loads((RELEASE / "expected.json").read_text())


@pytest.fixture
def run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(RELEASE / name, "run")


@pytest.mark.parametrize("name", RUNS)
def test_it_repeats_scores_and_resumes_as_it_did(name, run, caplog):
    command("train --config run/config.json --trust-code --log-dir again")
    assert rows("again") == list(map(as_then, rows(run)))
    assert "as metarl first read it" in caplog.text
    assert score(run) == as_then(EXPECTED[name]["score"]) == score("again")
    assert next_row(run) == as_then(EXPECTED[name]["next_row"])


@pytest.mark.parametrize("name", ["offset", "stacked"])
def test_fine_tuning_starts_from_the_same_actions(name, run):
    tiny = "--preset smoke --steps 1 --threads 1 --lr 1e-12 --evaluation-goals 0"
    command(f"train --init-from run --trust-code {tiny} --log-dir child")
    assert score("child") == as_then(EXPECTED[name]["score"])


@pytest.mark.parametrize("name", ["offset"])
def test_an_algorithm_that_reads_them_otherwise_is_refused(name, run):
    parent = metarl.load(run, trust_code=True)
    config = metarl.Trainer().restore(run, trust_code=True).config
    with pytest.raises(metarl.InputError, match=r"on metarl.load\(run\).benchmark"):
        metarl.Trainer().restore(
            run, algorithm=metarl.PPO(metarl.gymnasium_benchmark(Offset), config)
        )
    metarl.Trainer().restore(run, algorithm=metarl.PPO(parent.benchmark, config))

    fresh = smoke("ppo", metarl.gymnasium_benchmark(Offset), policy_sizes=(4,))
    with pytest.raises(metarl.InputError, match="as another version of metarl did"):
        trainer = metarl.Trainer(metarl.ExperimentContext("child"))
        trainer.train(fresh, metarl.LocalSampler(shards=1), init_from=parent)
