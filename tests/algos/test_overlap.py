import itertools

import numpy as np
import pytest
import torch

from metarl import (
    EvaluationProtocol,
    LocalSampler,
    MetaEvaluator,
    MultiprocessingSampler,
    make_benchmark,
)
from tests.toys import score, smoke, toy_for, train
from tests.training.interrupting import plain

ONE_UPDATE = {"rl2": {}, "ppo": {}, "sac": {"collections": 1}}


def weights(agent):
    return torch.cat([tensor.ravel().float() for tensor in agent.state_dict().values()]).tolist()


class Recording(LocalSampler):
    def __init__(self):
        super().__init__(shards=1)
        self.players = []

    def _run(self, agent, *rest):
        self.players.append(weights(agent))
        return super()._run(agent, *rest)


@pytest.mark.parametrize("name", ONE_UPDATE)
def test_each_batch_is_played_exactly_one_update_behind(name):
    algorithm = smoke(name, toy_for(name), overlap=True, **ONE_UPDATE[name])
    sampler, before_update = Recording(), []
    for _ in range(4):
        before_update.append(weights(algorithm.agent))
        algorithm.run_epoch(sampler, 0)
    assert len(set(map(tuple, before_update))) == 4
    assert sampler.players == [before_update[0], *before_update[:-1]]


@pytest.mark.parametrize("name", ["rl2", "ppo"])
@pytest.mark.parametrize("overlap", [False, True])
def test_a_lagged_batch_is_clipped_around_todays_policy_and_weighted_back(name, overlap):
    algorithm = smoke(name, toy_for(name), overlap=overlap, learning_rate=0.03)
    update, sampler, seen = algorithm.learner.policy_update, LocalSampler(shards=1), {}
    algorithm.run_epoch(sampler, 0)

    def note(batch, *_):
        [[part]] = batch.minibatches(1, 1, np.random.default_rng(0))
        head, weighs = algorithm.agent.policy.actions, part["weights"] > 0
        now = head.log_prob(batch.distributions(part), part["actions"])
        then = head.log_prob(part["distributions"], part["actions"])
        seen.update(now=now, then=then, centre=part["log_probs"], weighted=part["advantages"])
        seen.update({key: values[weighs].detach() for key, values in seen.items()})
        return {}

    update.improve = note
    algorithm.run_epoch(sampler, 0)
    ratios = (seen["now"] - seen["then"]).exp()
    assert (ratios.std() > 0.05) == overlap
    torch.testing.assert_close(seen["centre"], seen["now"], atol=1e-4, rtol=0)
    standardised = seen["weighted"] / ratios.clamp(max=3)
    assert standardised.mean().item() == pytest.approx(0, abs=1e-4)
    assert standardised.square().mean().item() == pytest.approx(1, abs=0.02)


class Noting(LocalSampler):
    """Notes when each batch is started, and when it is waited for."""

    def __init__(self):
        super().__init__(shards=1)
        self.events, self.numbers = [], itertools.count()

    def in_background(self, playing):
        number = next(self.numbers)
        self.events.append(f"start {number}")
        return lambda: (self.events.append(f"wait {number}"), playing())[1]


AT_ONCE = ["start 0", "start 1", "wait 0", "learn", "start 2", "wait 1", "learn"]
IN_TURN = ["start 0", "wait 0", "start 1", "learn", "wait 1", "start 2", "learn"]


@pytest.mark.parametrize(
    ("name", "settings", "order"),
    [
        ("rl2", {}, AT_ONCE),
        ("ppo", {"slot_steps": 10}, AT_ONCE),
        ("ppo", {"slot_steps": 3}, IN_TURN),
    ],
)
def test_a_batch_is_queued_behind_the_last_unless_it_goes_on_from_there(name, settings, order):
    algorithm = smoke(name, make_benchmark("navigation", horizon=10), overlap=True, **settings)
    sampler = Noting()
    algorithm.learner.update = lambda *_: sampler.events.append("learn") or {}
    for _ in range(2):
        algorithm.run_epoch(sampler, 0)
    assert sampler.events == order


@pytest.mark.slow
def test_the_results_are_the_same_with_workers_and_without():
    def trained(name, sampler):
        slots = {} if name == "rl2" else {"slots_per_family": 3, "slot_steps": 7}
        algorithm = smoke(name, make_benchmark("cheetah-vel", horizon=10), overlap=True, **slots)
        evaluator = MetaEvaluator(algorithm.benchmark, protocol=EvaluationProtocol(goals=2))
        scores = []
        for _ in range(3):
            algorithm.run_epoch(sampler, 0)
            # While the next batch is under way.
            scores.append(evaluator.evaluate(algorithm.agent, sampler).to_dict()["average_return"])
        return plain(algorithm.state_dict()), scores

    with MultiprocessingSampler(workers=2, shards=3) as workers:
        for name in ONE_UPDATE:
            np.testing.assert_equal(trained(name, workers), trained(name, LocalSampler(shards=3)))


@pytest.mark.slow
def test_it_still_learns():
    def returned(epochs, overlap):
        sizes = {"slots_per_family": 8, "learning_rate": 5e-3, "minibatches": 4}
        algorithm = smoke("ppo", toy_for("ppo"), overlap=overlap, **sizes)
        train(algorithm, epochs)
        return score(algorithm, goals=1, adaptation_episodes=0, episodes=1)["average_return"]

    untrained, usual = returned(0, False), returned(30, False)
    assert returned(30, True) - untrained > 0.8 * (usual - untrained) > 0
