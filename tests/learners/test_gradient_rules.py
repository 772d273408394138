import copy

import numpy as np
import pytest
import torch

import metarl
from metarl.learners.gradient_rules import FamilyOptimiser, fairgrad, pcgrad
from metarl.learners.optimiser import ClippedAdam
from tests.nets.test_trunks import QUICK, opposite_targets
from tests.toys import score, smoke, train

RNG = np.random.default_rng


def test_pcgrad_matches_worked_numbers():
    # (1, 0) loses its part along (-1, 1), leaving (0.5, 0.5), and (-1, 1) is left with (0, 1).
    assert pcgrad(torch.tensor([[1.0, 0], [-1, 1]]), RNG(0)).tolist() == [0.5, 1.5]
    assert pcgrad(torch.tensor([[1.0, 0], [1, 1]]), RNG(0)).tolist() == [2, 1]


@pytest.mark.parametrize("seed", range(5))
def test_pcgrad_is_the_papers_loop(seed):
    gradients = torch.from_numpy(RNG(seed).standard_normal((6, 4)))
    projected = gradients.clone()
    for own, order in enumerate(RNG(seed).permuted(np.tile(np.arange(6), (6, 1)), axis=1)):
        for other in gradients[order[order != own]]:
            projected[own] -= (projected[own] @ other).clamp(max=0) / (other @ other) * other
    torch.testing.assert_close(pcgrad(gradients, RNG(seed)), projected.sum(0))


def test_fairgrad_matches_worked_numbers():
    # At right angles, each weight is one over its gradient's length.
    found = fairgrad(torch.tensor([[100.0, 0], [0, 0.01]]), RNG(0))
    assert found.tolist() == pytest.approx([1, 1], abs=1e-4)
    # Unit vectors at 60 degrees: w + w / 2 = 1 / w.
    found = fairgrad(torch.tensor([[1, 0], [0.5, 0.75**0.5]]), RNG(0))
    assert found.tolist() == pytest.approx(np.sqrt(2 / 3) * np.array([1.5, 0.75**0.5]), abs=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_fairgrad_solves_its_equation_and_helps_every_family(seed):
    gradients = torch.from_numpy(
        RNG(seed).standard_normal((10, 14)) * 10 ** RNG(0).uniform(-3, 3, (10, 1))
    )
    direction = fairgrad(gradients, RNG(0))
    gains = gradients @ direction  # which are 1 / w
    assert (gains > 0).all()
    torch.testing.assert_close(1 / gains @ gradients, direction, rtol=1e-2, atol=1e-2)


def test_gradients_that_cancel_give_no_direction():
    for rule in (pcgrad, fairgrad):
        assert rule(torch.tensor([[1.0, 2], [-1, -2]]), RNG(0)).abs().max() < 1e-3


@pytest.mark.parametrize("batched", [False, True])
def test_each_family_gets_the_gradient_of_its_own_rows(batched):
    layer = torch.nn.Linear(1, 1)
    layer.weight.data[:], layer.bias.data[:] = 1, 0
    optimiser = FamilyOptimiser(ClippedAdam(layer, "loss", None), pcgrad, families=4)
    optimiser._batched = batched
    rows = {
        "inputs": torch.tensor([[1.0], [2], [3]]),
        "weights": torch.tensor([1, 0.5, 0.25]),
        "families": torch.tensor([3, 0, 3]),
    }
    [gradients], sums = optimiser.gradients(lambda r: {"loss": layer(r["inputs"])[:, 0] ** 2}, rows)
    assert gradients.tolist() == [[4, 2], [0, 0], [0, 0], [2 + 4.5, 2 + 1.5]]
    assert sums["loss"] == 1 + 2 + 2.25


def total(gradients, rng, scale=1.0):
    return scale * gradients.sum(0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("ppo", {"task_heads": True}),
        ("ppo", {"trunk": "soft-modules", "aux_loss": ["reward"], "steps_at_once": 3}),
        ("ppo", {"core": "gru", "chunk_length": 3}),
        ("rl2", {"core": "transformer", "minibatches": 1}),
        ("sac", {}),
        ("sac", {"trunk": "moore"}),
    ],
)
def test_a_rule_that_sums_is_the_plain_update(name, settings):
    plain, ruled = (
        smoke(name, opposite_targets(), gradient_rule=r, **settings) for r in ("sum", total)
    )
    statistics = [train(algorithm, 1)[0].statistics for algorithm in (plain, ruled)]
    assert statistics[1] == pytest.approx(statistics[0], rel=1e-2, abs=1e-4)
    torch.testing.assert_close(
        ruled.agent.state_dict(), plain.agent.state_dict(), atol=1e-4, rtol=0
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", QUICK)
def test_the_actor_and_the_critic_each_follow_their_own_rule(name):
    seen = {"actor": set(), "critic": set()}

    def actor(gradients, rng):
        seen["actor"].add(gradients.shape[1])
        return 0 * gradients[0]

    def critic(gradients, rng):
        seen["critic"].add(gradients.shape[1])
        return gradients.sum(0)

    algorithm = smoke(name, opposite_targets(), gradient_rule=actor, critic_gradient_rule=critic)
    before = copy.deepcopy(list(algorithm.agent.parameters()))
    train(algorithm, 1)
    torch.testing.assert_close(list(algorithm.agent.parameters()), before, rtol=0, atol=0)
    critics = algorithm.learner.critics if name == "sac" else algorithm.learner.critic.network
    sizes = ({sum(x.numel() for x in each.parameters())} for each in (algorithm.agent, critics))
    assert list(seen.values()) == list(sizes)


@pytest.mark.slow
@pytest.mark.parametrize("rule", ["pcgrad", "fairgrad"])
@pytest.mark.parametrize("name", QUICK)
def test_families_that_pull_apart_both_learn(name, rule):
    algorithm = smoke(name, opposite_targets(), gradient_rule=rule, **QUICK[name])
    train(algorithm, 20 if name == "ppo" else 10)
    assert score(algorithm)["average_return"] > -2.5  # -10 at first


def test_a_rule_of_the_wrong_shape_is_named():
    algorithm = smoke("ppo", opposite_targets(), gradient_rule=lambda gradients, rng: gradients)
    with pytest.raises(metarl.InputError, match=r"must turn \[family, weight\] into \[weight\]"):
        train(algorithm, 1)
