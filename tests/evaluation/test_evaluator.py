import copy
import functools
from unittest import mock

import numpy as np
import pytest
import torch

from metarl import (
    RL2,
    Benchmark,
    ConstructEnvsSampler,
    EvaluationProtocol,
    InputError,
    LocalSampler,
    MetaEvaluator,
    make_benchmark,
)
from metarl.envs.metaworld.simulator import MetaWorldSimulator
from metarl.evaluation import evaluator as evaluator_module
from metarl.evaluation.ablations import MisledEvaluator
from metarl.reporting.evaluation_text import evaluation_text
from metarl.runs.evaluations import evaluation_record
from metarl.sampling.agent import Agent
from metarl.sampling.outcomes import Outcomes
from tests.toys import Counter, counter_spec, hidden_side_benchmark, tiny_config


class Tallying(Agent):
    """Earns a tenth for each episode it remembers, and half more when acting by its mode."""

    def initial_state(self, families):
        return {"episodes": np.zeros(len(families))}

    def act(self, memory, observations, rng):
        return memory["episodes"][:, None] / 10 + 0.5 * (rng is None), {}, memory

    def observe(self, memory, observations, actions, rewards, done):
        return {"episodes": memory["episodes"] + done}


def evaluate(constructors, horizon, families=None, **protocol):
    spec, tasks = counter_spec(horizon), ConstructEnvsSampler(constructors, families=families)
    benchmark = Benchmark(
        name="toy", spec=spec, train=tasks, protocol=EvaluationProtocol(**protocol)
    )
    return MetaEvaluator(benchmark).evaluate(Tallying(spec), LocalSampler(shards=2)).to_dict()


@pytest.mark.slow
@pytest.mark.parametrize(("sampled", "collections"), [(False, 2), (True, 4)])
def test_episodes_that_must_come_out_the_same_are_simulated_once(sampled, collections, monkeypatch):
    benchmark = make_benchmark("ml1:push-v3")
    protocol = EvaluationProtocol(goals=2, adaptation_episodes=1, sampled_actions=sampled)
    agent, sampler = RL2(benchmark, tiny_config()).agent, LocalSampler(shards=1)
    evaluator = MetaEvaluator(benchmark, protocol=protocol, before_adaptation=False)
    with mock.patch.object(sampler, "collect", wraps=sampler.collect) as collect:
        spared = evaluator.evaluate(agent, sampler).to_dict()
    assert collect.call_count == collections
    monkeypatch.setattr(MetaWorldSimulator, "repeats_itself", False)
    assert evaluator.evaluate(agent, sampler).to_dict() == spared


def test_one_instant_success_among_ten_goals_scores_a_tenth():
    instant = functools.partial(Counter, length=1, succeeds_at=[1])
    result = evaluate([instant] + [Counter] * 9, 20, goals=10, adaptation_episodes=0, episodes=3)
    assert result["success_rate"] == pytest.approx(0.1)
    assert result["per_task"]["env"]["episodes"] == 30


def test_success_at_any_step_counts_once():
    constructors = [functools.partial(Counter, succeeds_at=[2, 3]), Counter]
    result = evaluate(constructors, 5, ["twice", "never"], goals=1, episodes=1)
    rates = {family: score["success_rate"] for family, score in result["per_task"].items()}
    assert rates == {"twice": 1, "never": 0} and result["success_rate"] == 0.5


def test_every_scored_episode_starts_from_the_adapted_memory_and_uses_the_mode(monkeypatch):
    monkeypatch.setattr(evaluator_module, "_STEPS_A_SHARD", 2)  # several waves
    result = evaluate([Counter] * 9, 1, goals=9, adaptation_episodes=3, episodes=2)
    curve = [episode["average_return"] for episode in result["adaptation_curve"]]
    assert curve == pytest.approx([0, 0.1, 0.2])
    assert result["average_return"] == pytest.approx(0.3 + 0.5)
    assert result["per_task"]["env"]["episodes"] == 18


def test_a_whole_trial_keeps_its_memory_and_sums_sampled_episodes():
    result = evaluate([Counter], 1, goals=1, adaptation_episodes=0, episodes=4, whole_trial=True)
    assert result["average_return"] == pytest.approx(0 + 0.1 + 0.2 + 0.3)
    assert len(result["adaptation_curve"]) == 4


def test_families_count_equally_however_many_trials_they_had():
    outcomes = Outcomes(
        np.array(["a", "a", "a", "b"]),
        np.array(list("0123")),
        np.array([[1.0], [1], [1], [5]]),
        np.eye(4)[:, 3:],
    )
    score = outcomes.average(whole_trial=False)
    assert (score.success_rate, score.average_return, score.episodes) == (0.5, 3, 4)


def test_success_is_undefined_on_bandits():
    benchmark = make_benchmark("bandit")
    result = MetaEvaluator(benchmark).evaluate(RL2(benchmark).agent, LocalSampler()).to_dict()
    assert result["success_rate"] is result["per_task"]["bandit"]["success_rate"] is None


def test_evaluating_changes_nothing_and_repeats_itself():
    benchmark, sampler = hidden_side_benchmark(), LocalSampler(shards=2)
    algorithm = RL2(benchmark, tiny_config())
    algorithm.train_epoch(sampler, 0)
    before = copy.deepcopy(algorithm.state_dict())
    evaluator = MetaEvaluator(benchmark, split="train")
    results = [evaluator.evaluate(algorithm.agent, sampler).to_dict() for _ in range(2)]
    after = algorithm.state_dict()
    assert results[0] == results[1]
    assert (after["rng"], after["tasks"]) == (before["rng"], before["tasks"])
    torch.testing.assert_close(after["agent"], before["agent"], rtol=0, atol=0)


def test_impossible_requests_are_refused():
    benchmark = make_benchmark("mt1:reach-v3")
    with pytest.raises(InputError, match="no held-out tasks"):
        MetaEvaluator(benchmark, split="test")
    with pytest.raises(InputError, match="goals must be at most 50"):
        MetaEvaluator(benchmark, protocol=EvaluationProtocol(goals=51))


def test_the_gain_is_each_goals_own_and_is_printed():
    tasks = ConstructEnvsSampler([functools.partial(Counter, steps) for steps in (1, 2, 3)])
    protocol = EvaluationProtocol(goals=3, adaptation_episodes=3, episodes=2)
    benchmark = Benchmark(name="toy", spec=counter_spec(3), train=tasks, protocol=protocol)
    evaluator = MetaEvaluator(benchmark, before_adaptation=True)
    result = evaluator.evaluate(Tallying(benchmark.spec), LocalSampler(shards=2))
    gain = result.to_dict()["gain"]  # 0.3, 0.6 and 0.9
    assert gain["average_return"] == pytest.approx(0.6) and gain["success_rate"] == 0
    assert gain["return_interval"] == pytest.approx([0.6 - 0.7452, 0.6 + 0.7452], abs=1e-4)
    text = evaluation_text("toy", evaluation_record(result, aids={}, epoch=0, steps=0))
    assert "+0.0 [-86.1, +86.1] points of success, +0.60 [-0.15, +1.35] in return" in text


@pytest.mark.parametrize("families", ["aabbcc", "aaaaaa"])
def test_a_misled_agent_adapts_on_another_task_and_is_scored_on_its_own(families):
    tasks = ConstructEnvsSampler([Counter] * 6, families=list(families))
    protocol = EvaluationProtocol(goals=6 // len(set(families)), adaptation_episodes=1, episodes=1)
    benchmark = Benchmark(name="toy", spec=counter_spec(1), train=tasks, protocol=protocol)
    played = {}

    def listen(batch, phase, trials):
        played[phase] = batch

    agent, sampler = Tallying(benchmark.spec), LocalSampler(shards=4)
    result = MisledEvaluator(benchmark).evaluate(agent, sampler, listeners=[listen])
    explored, scored = played["adaptation"], played["scored"]
    assert sorted(explored.task_ids) == sorted(scored.task_ids)
    assert (explored.task_ids != scored.task_ids).all()
    assert (explored.families != scored.families).all() or families == "aaaaaa"
    assert (result.outcomes.task_ids == scored.task_ids).all()
    with pytest.raises(InputError, match="adaptation episodes before the scored"):
        MisledEvaluator(make_benchmark("bandit")).evaluate(agent, sampler)
