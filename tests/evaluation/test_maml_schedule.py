"""With `adapt_as_trained`, a protocol's episodes are spent as training spends them."""

import dataclasses

import numpy as np
import pytest

import metarl
from metarl.evaluation.ablations import Ablated
from metarl.evaluation.trained_agent import TrainedAgent
from tests.toys import Counter, counter_spec, meta_batch_of, score, smoke

HORIZON = 12


def counters():
    """An episode's return is the sum of its actions."""
    training, test = (metarl.ConstructEnvsSampler([Counter], families=[f]) for f in "ab")
    protocol = metarl.EvaluationProtocol(goals=1, adaptation_episodes=10, episodes=1)
    spec = counter_spec(HORIZON)
    return metarl.Benchmark(name="sums", spec=spec, train=training, test=test, protocol=protocol)


def three_by_three(**changes):
    settings = {"inner_steps": 3, "episodes_per_step": 3, "adapt_as_trained": True}
    return smoke("maml", counters(), inner_rule="natural", **settings | changes)


def watched(agent):
    """The episodes and the actions of each step that the agent goes on to take."""
    taken, step = [], agent.inner_rule.step

    def watching(weights, batch):
        episodes = int((batch.inputs[0, :, 0] == 0).sum())
        taken.append((episodes, batch.inputs.shape[1] // episodes))
        return step(weights, batch)

    agent.inner_rule.step = watching
    return taken


@pytest.mark.parametrize(
    ("protocol", "steps", "curve"),
    [
        ({}, [3, 3, 3], [0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 3]),
        ({"adaptation_episodes": 4}, [3, 1], [0, 0, 0, 1, 2]),
        (
            {"adaptation_episodes": 4, "adaptation_steps": 2},
            [3, 1] * 2,
            [0, 0, 0, 1, 2, 2, 2, 3, 4],
        ),
        ({"adaptation_steps": 0}, [], []),
    ],
)
def test_the_evaluator_takes_trainings_steps_and_its_curve_counts_them(protocol, steps, curve):
    algorithm = three_by_three(episode_length=8, action_repeat=2)
    taken = watched(algorithm.agent)
    result = score(algorithm, goals=1, **protocol)
    assert taken == [(episodes, 4) for episodes in steps]
    assert [each["gradient_steps"] for each in result["adaptation_curve"]] == curve


def test_without_the_setting_one_step_takes_all_of_every_episode():
    algorithm = three_by_three(episode_length=8, adapt_as_trained=False)
    taken = watched(algorithm.agent)
    curve = score(algorithm)["adaptation_curve"]
    assert taken == [(10, HORIZON)]
    assert [each["gradient_steps"] for each in curve] == [0] * 10 + [1]


def test_a_step_on_whole_episodes_is_trainings_step_on_their_starts():
    algorithm = three_by_three(episode_length=8, inner_steps=1, trials=1)
    agent, sampler = algorithm.agent, metarl.LocalSampler(shards=1)
    shards = sampler.start(agent, algorithm.benchmark.train.sample(1), algorithm.rng)
    short, [trained] = algorithm.aids.around(sampler).collect(agent, shards, width=3, adapt=True)
    whole, [scored] = sampler.collect(agent, shards, width=3, adapt=True)
    assert short.valid.shape == (3, 8) and whole.valid.shape == (3, HORIZON)
    np.testing.assert_equal(scored.memory, trained.memory)
    assert meta_batch_of(algorithm, [whole, short]).divergences()[0] == pytest.approx(0.3, 1e-3)


def test_episodes_are_whole_and_replay_gets_all_ten_from_the_unadapted_agent(monkeypatch):
    algorithm = three_by_three(episode_length=8, inner_rule_kl=2.0)
    sampler, evaluator = metarl.LocalSampler(shards=1), metarl.MetaEvaluator(algorithm.benchmark)
    played, counted, collect = [], [], sampler.collect
    unadapted = algorithm.agent.initial_state([""])

    def recording(agent, shards, **request):
        batch, after = collect(agent, shards, **request)
        memory = shards[0].memory
        is_fresh = all(np.array_equal(memory.get(name), x) for name, x in unadapted.items())
        played.extend(
            batch.rewards.sum(axis=1) if is_fresh and not request["deterministic"] else []
        )
        assert batch.valid.shape[1] == HORIZON
        return batch, after

    monkeypatch.setattr(sampler, "collect", recording)
    result = evaluator.evaluate(algorithm.agent, sampler, progress=counted.append).to_dict()
    assert sum(counted) == evaluator.n_episodes(algorithm.agent)
    assert len(played) == 10 and result["protocol"] == dataclasses.asdict(counters().protocol)
    assert result["average_return"] > result["replay_control"]["average_return"]
    assert min(abs(result["replay_control"]["average_return"] - x) for x in played) < 1e-5


def test_an_ablated_agent_keeps_its_schedule():
    algorithm = three_by_three()
    taken, evaluator = watched(algorithm.agent), metarl.MetaEvaluator(algorithm.benchmark)
    agent = Ablated(algorithm.agent, "rewards")
    result = evaluator.evaluate(agent, metarl.LocalSampler(shards=1)).to_dict()
    assert taken == [(3, HORIZON)] * 3 and result["gain"]["average_return"] == 0


def test_a_loaded_agent_takes_the_same_steps():
    algorithm = three_by_three(episode_length=8)
    taken, agent = watched(algorithm.agent), TrainedAgent(algorithm.agent, counters())
    assert len(agent.adapt(agent.task())) == 10
    assert taken == [(3, 8)] * 3
    agent.adapt(agent.task(), 4)
    assert taken[3:] == [(3, 8), (1, 8)]


def test_training_may_not_adapt_on_more_episodes_than_the_protocol_allows():
    with pytest.raises(metarl.InputError, match=r"4 x episodes_per_step 3 .* protocol allows 10"):
        three_by_three(inner_steps=4)
