"""A run keeps the reading of its spaces that it was trained with."""

import json
import shutil
from pathlib import Path

import pytest
from gymnasium import spaces

import metarl
from metarl.runs.migrations.spaces import migrate_spaces
from metarl.runs.recorded_spaces import as_trained_on
from tests.release.odd_spaces import RUNS, ImageInDict, Offset
from tests.release.probes import command, rows, score
from tests.toys import smoke

RELEASE = Path(__file__).with_name("71e16d5-spaces")
EXPECTED = json.loads((RELEASE / "expected.json").read_text())


def as_then(name):
    """The run's score at its release, to within another processor's rounding."""
    return pytest.approx(EXPECTED[name]["score"], rel=1e-3, abs=1e-4)


def reading(run):
    return metarl.load(run, trust_code=True).benchmark.spec.record()["reading"]


@pytest.fixture
def run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(RELEASE / name, "run")


@pytest.mark.parametrize("name", RUNS)
def test_it_scores_as_it_did_and_trains_on_with_the_same_reading(name, run):
    assert score(run) == as_then(name)
    log, before = rows(run), reading(run)
    command(f"resume run --steps {int(log[-1]['TotalEnvSteps']) + 1} --sampler local --trust-code")
    assert rows(run)[:-1] == log
    assert reading(run) == before


@pytest.mark.parametrize("name", ["offset", "integers", "image-in-dict", "stacked"])
def test_fine_tuning_starts_from_the_same_actions_and_records_their_reading(name, run):
    tiny = "--preset smoke --steps 1 --threads 1 --lr 1e-12 --evaluation-goals 0"
    command(f"train --init-from run --trust-code {tiny} --log-dir child")
    assert score("child") == as_then(name)
    assert json.loads(Path("child/config.json").read_text())["spaces"]["reading"] == reading(run)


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
    with pytest.raises(metarl.InputError, match="init_from=run"):
        trainer = metarl.Trainer(metarl.ExperimentContext("child"))
        trainer.train(fresh, metarl.LocalSampler(shards=1), init_from=parent)


def old_config(version, benchmark, **observations):
    """As a format-1 run that recorded its spaces has it."""
    record = benchmark.spec.record()
    for name, kind in observations.items():
        record["observations"][name]["kind"] = kind
    declared = {side: record[side] for side in ("observations", "actions")}
    return {"benchmark": {}, "spaces": {"version": version, **declared}}


def test_a_recorded_version_decides_the_reading():
    benchmark = metarl.gymnasium_benchmark(ImageInDict)
    first = as_trained_on(Path("run"), old_config(1, benchmark, map="numbers"), benchmark)
    assert not first.spec.pictures
    assert as_trained_on(Path("run"), old_config(2, benchmark), benchmark) is benchmark
    with pytest.raises(metarl.InputError, match="was 7 x 7 numbers"):
        as_trained_on(Path("run"), old_config(2, benchmark, map="numbers"), benchmark)
    with pytest.raises(metarl.InputError, match="no version 3"):
        as_trained_on(Path("run"), old_config(3, benchmark), benchmark)


@pytest.mark.slow
def test_version_1_kept_a_given_horizon_and_missed_minigrids():
    minigrid = pytest.importorskip("minigrid.envs")

    def horizon(env, **options):
        benchmark = metarl.gymnasium_benchmark(env, **options)
        return migrate_spaces({"benchmark": options}, benchmark)[0]["reading"]["horizon"]

    assert horizon("OwnLimit-v0") == horizon(minigrid.EmptyEnv) == 1000
    assert horizon("OwnLimit-v0", horizon=5) == horizon(Offset) == 5
    assert horizon(minigrid.EmptyEnv, horizon=256) == 256


def test_an_old_pickle_keeps_its_teams_member_and_its_default_horizon():
    def as_pickled(space, **attributes):
        spec = object.__new__(metarl.EnvSpec)
        sizes = {"observation_space": space, "action_space": space, "max_episode_length": 1000}
        vars(spec).update(sizes, _version=2, **attributes)
        return spec

    own = spaces.Discrete(2)
    team = as_pickled(spaces.Tuple([own] * 2), _member=as_pickled(own), _horizon_source="fallback")
    benchmark = metarl.gymnasium_benchmark(Offset).same_tasks(spec=team)
    spec = as_trained_on(Path("run"), old_config(2, benchmark), benchmark).spec
    assert spec.member == metarl.EnvSpec(own, own, 1000) and spec.has_default_horizon
