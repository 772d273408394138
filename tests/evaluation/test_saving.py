"""What `evaluate` may replace, and what it has room for."""

import json

import numpy as np
import pytest

import metarl
from metarl.cli.main import main
from metarl.evaluation import evaluator as evaluator_module
from tests.toys import Counter, counter_spec

SMALL = "--preset smoke --sampler local --shards 1 --threads 1 --steps 1 --evaluation-goals 0"


@pytest.fixture
def run(tmp_path):
    assert main(f"train rl2 navigation --horizon 2 {SMALL} --log-dir {tmp_path}/run".split()) == 0
    return tmp_path / "run"


def save(run, flags=""):
    return main(["evaluate", str(run), "--save", *flags.split()])


def test_a_saved_evaluation_gives_way_only_to_one_that_says_as_much(run, caplog):
    assert save(run, "--goals 3 --adaptation-episodes 1 --no-controls") == save(run) == 0
    files = [run / "evaluation-test.json", run / "episodes-test.csv"]
    full = [path.read_bytes() for path in files]
    assert json.loads(full[0])["replay_control"]["gain"]["return_interval"]
    reduced = run / "reduced-evaluation-test.json"
    assert not reduced.exists()
    for flags, loss in {
        "--goals 1": "40 goals",
        "--episodes 1": "3 episodes",
        "--adaptation-episodes 5": "the benchmark's own adaptation_episodes",
        "--sampled-actions": "the benchmark's own sampled_actions",
        "--no-controls": "the controls",
    }.items():
        assert save(run, flags) == 0
        assert f"is fuller, with {loss}" in caplog.messages[-1]
    assert json.loads(reduced.read_text())["replay_control"] is None
    agent = metarl.load(run)
    evaluator = metarl.MetaEvaluator(agent.benchmark, protocol=metarl.EvaluationProtocol(goals=1))
    assert metarl.save_evaluation(evaluator.evaluate(agent, metarl.LocalSampler()), run) == reduced
    assert [path.read_bytes() for path in files] == full
    assert save(run, "--goals 41") == 0 and files[0].read_bytes() != full[0]


class Hoarding(metarl.Agent):
    def initial_state(self, families):
        self.most = max(getattr(self, "most", 0), len(families))
        return {"cache": np.zeros((len(families), 1000), np.uint8)}

    def act(self, memory, observations, rng):
        return np.zeros((len(observations), 1)), {}, memory


def test_trials_with_large_memories_play_in_smaller_waves(monkeypatch):
    monkeypatch.setattr(evaluator_module, "_BYTES_A_SHARD", 15_000)
    benchmark = metarl.Benchmark(
        name="toy",
        spec=counter_spec(1),
        train=metarl.ConstructEnvsSampler([Counter] * 10),
        protocol=metarl.EvaluationProtocol(goals=10, adaptation_episodes=1),
    )
    agent = Hoarding(benchmark.spec)
    result = metarl.MetaEvaluator(benchmark).evaluate(agent, metarl.LocalSampler(shards=1))
    assert agent.most == 3 and len(set(result.outcomes.task_ids)) == 10


@pytest.mark.slow
def test_a_plan_that_cannot_fit_is_refused_before_it_is_made(tmp_path, capsys):
    run = tmp_path / "run"
    assert main(f"train pets pendulum-dynamics --horizon 5 {SMALL} --log-dir {run}".split()) == 0
    assert main(f"evaluate {run} --candidates 1e5 --plan-horizon 1000 --memory-gb 2".split()) == 2
    assert "GB of memory (planning" in capsys.readouterr().err


@pytest.mark.slow
def test_a_score_on_goals_that_a_parent_trained_on_says_so(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    brief = f"{SMALL} --episode-length 2"
    parent = "metaworld --train-families reach-v3 --test-families push-v3"
    child = "metaworld --train-families push-v3 --test-families reach-v3 --init-from a"
    assert main(f"train rl2 {parent} {brief} --log-dir a".split()) == 0
    assert main(f"train rl2 {child} {brief} --log-dir b".split()) == 0
    for name, marked in (("a", None), ("b", {"families": ["reach-v3"], "tasks": 0, "of": 1})):
        capsys.readouterr()
        assert save(name, "--goals 1 --adaptation-episodes 0") == 0
        assert ("not held out: " in capsys.readouterr().out) == bool(marked)
        path = tmp_path / name / "evaluation-test.json"
        assert json.loads(path.read_text())["overlap"] == marked
        path.unlink()
        agent, protocol = metarl.load(name), metarl.EvaluationProtocol(goals=1, adaptation_steps=0)
        result = metarl.MetaEvaluator(agent.benchmark, protocol=protocol).evaluate(
            agent, metarl.LocalSampler(shards=1)
        )
        assert json.loads(metarl.save_evaluation(result, name).read_text())["overlap"] == marked
