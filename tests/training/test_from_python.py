"""The research workflow without the command line."""

import dataclasses
import json

import numpy as np
import pytest

import metarl
from metarl.cli.main import main

REDUCED = metarl.EvaluationProtocol(goals=3, adaptation_episodes=1, episodes=1)


@pytest.fixture
def trained(tmp_path):
    recipe = metarl.preset(
        "rl2", metarl.make_benchmark("navigation", horizon=5), "smoke", threads=1
    )
    algorithm = metarl.RL2(recipe.benchmark, recipe.config)
    context = metarl.ExperimentContext(tmp_path / "run", snapshot_mode="all")
    metarl.Trainer(context).train(algorithm, metarl.LocalSampler(shards=1), recipe.train)
    return algorithm, context.log_dir


def evaluated(benchmark, agent, **more):
    return metarl.MetaEvaluator(benchmark, protocol=REDUCED, **more).evaluate(
        agent, metarl.LocalSampler(shards=1)
    )


def test_a_preset_is_what_the_command_trains(trained, tmp_path, read_progress):
    words = "train rl2 navigation --horizon 5 --preset smoke --threads 1 --shards 1 --log-dir"
    assert main([*words.split(), str(tmp_path / "typed")]) == 0
    assert read_progress(tmp_path / "typed") == read_progress(trained[1])
    with pytest.raises(metarl.InputError, match="did you mean 'discount'"):
        metarl.preset("rl2", trained[0].benchmark, discuont=1)


def test_a_users_benchmark_gets_the_recipe_of_one_like_it():
    for name in ("navigation", "bandit"):
        built_in = metarl.make_benchmark(name)
        own = dataclasses.replace(built_in, name="mine")
        assert metarl.preset("rl2", own)[1:] == metarl.preset("rl2", built_in)[1:]
        assert metarl.preset("rl2", own).config != metarl.RL2Config()


@pytest.mark.slow
def test_a_saved_evaluation_is_the_commands_and_the_report_shows_it(trained, tmp_path, capsys):
    algorithm, run = trained
    result = evaluated(algorithm.benchmark, metarl.load(run), before_adaptation=True)
    saved = json.loads(metarl.save_evaluation(result, run).read_text())
    capsys.readouterr()
    assert (
        main(
            [
                "evaluate",
                str(run),
                *["--goals", "3", "--adaptation-episodes", "1", "--episodes", "1", "--json"],
            ]
        )
        == 0
    )
    assert saved == json.loads(capsys.readouterr().out)
    assert main(["report", str(run), "--output", str(tmp_path)]) == 0
    assert f"{saved['average_return']:.2f} (n=1) †" in capsys.readouterr().out


def test_an_evaluation_of_something_else_is_not_saved_as_the_runs(trained):
    algorithm, run = trained
    with pytest.raises(metarl.InputError, match="isn't of the final policy"):
        metarl.save_evaluation(
            evaluated(algorithm.benchmark, metarl.load(run, from_epoch="first")), run
        )
    with pytest.raises(metarl.InputError, match="has the horizon 6"):
        metarl.save_evaluation(
            evaluated(metarl.make_benchmark("navigation", horizon=6), algorithm.agent), run
        )
    assert not list(run.glob("evaluation-*"))


def test_a_loaded_agents_memory_can_be_read_at_each_step(trained):
    agent = metarl.load(trained[1])
    [explored] = agent.adapt(agent.task(), 1, record_memory=True)
    np.testing.assert_array_equal(agent.memory["state"], explored.memories["state"][-1])
    episode = agent.play(agent.task(), record_memory=True)
    assert episode.memories["state"].shape == (5, 16) and agent.play(agent.task()).memories is None
    for step, reward in enumerate(episode.rewards):
        agent.act(episode.observations[step])
        np.testing.assert_array_equal(agent.memory["state"], episode.memories["state"][step])
        agent.observe(episode.observations[step + 1], reward, False, False)
    assert len(np.unique(episode.memories["state"], axis=0)) == 5


class Favouring(metarl.TaskSampler):
    def __init__(self, source):
        super().__init__(source.families)
        self.tasks = sorted(source.sample(source.n_tasks), key=str)

    def sample(self, n_tasks, with_replacement=False):
        odds = 1 / (10 + np.arange(len(self.tasks)))
        return list(self.rng.choice(self.tasks, n_tasks, p=odds / odds.sum()))


def test_a_benchmark_with_its_training_sampler_replaced_is_scored_and_described():
    benchmark = metarl.make_benchmark("metaworld", train_families=["reach-v3", "push-v3"])
    benchmark = dataclasses.replace(benchmark, train=Favouring(benchmark.train))
    tasks = benchmark.train.evaluation_tasks(50, seed=0)
    assert sorted(map(str, tasks)) == list(map(str, benchmark.train.tasks))
    assert benchmark.describe().items() >= {"engine": "fast", "reward_version": "v2"}.items()
