"""TRPO against worked numbers."""

import math

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from torch.nn.utils import parameters_to_vector

from metarl import EnvSpec, RL2Config
from metarl.errors import DivergenceError
from metarl.learners.config import TRPOSettings
from metarl.learners.minibatches import PolicyBatch
from metarl.learners.trpo import TRPOUpdate, conjugate_gradient
from metarl.nets.policy import Policy


class Whole(PolicyBatch):
    def __init__(self, policy, inputs, actions, advantages, states=None):
        self.policy, self.steps = policy, advantages.numel()
        with torch.no_grad():
            sampled = policy(inputs, states)
        self.part = {
            "inputs": inputs,
            "states": states,
            "actions": actions,
            "advantages": advantages,
            "weights": torch.full_like(advantages, 1 / self.steps),
            "distributions": sampled,
            "log_probs": policy.actions.log_prob(sampled, actions),
        }

    def distributions(self, part, *, second_order=False):
        return self.policy.read(part["inputs"], part["states"], second_order=second_order)[0]

    def minibatches(self, count, parts, rng):
        yield [self.part]

    def sample(self, share, rng):
        return self.part


def bare_policy(actions, **settings):
    config = RL2Config(**{"core": "mlp", "encoder_sizes": (), "head_sizes": ()} | settings)
    return Policy(1, EnvSpec(Box(0, 1, (1,)), actions, 1), config)


def improve(policy, actions, advantages, **settings):
    batch = Whole(
        policy, torch.zeros(len(actions), 1), torch.tensor(actions), torch.tensor(advantages)
    )
    config = TRPOSettings(entropy_bonus=0, cg_damping=1e-9, **settings)
    return TRPOUpdate(policy, config).improve(batch, 0, np.random.default_rng(0))


@pytest.mark.parametrize("seed", range(5))
def test_conjugate_gradient_solves_n_unknowns_in_n_iterations(seed):
    torch.manual_seed(seed)
    root, target = torch.randn(6, 6).double(), torch.randn(6).double()
    matrix = root @ root.T + torch.eye(6)
    solution = conjugate_gradient(lambda vector: matrix @ vector, target, 6)
    torch.testing.assert_close(solution, torch.linalg.solve(matrix, target), rtol=0, atol=1e-4)
    assert not conjugate_gradient(lambda vector: matrix @ vector, 0 * target, 6).any()


def test_a_gaussians_mean_moves_by_its_deviation_times_the_root_of_twice_the_limit():
    # Actions one standard deviation either side of the mean say nothing about that deviation.
    policy = bare_policy(Box(-3, 3, (1,)), initial_std=2.0)
    statistics = improve(policy, [[2.0], [-2.0]], [1.0, -1.0], max_kl=0.02, backtrack_ratio=0.999)
    assert policy.actions.mean.bias.item() == pytest.approx(2 * math.sqrt(2 * 0.02), rel=2e-3)
    assert policy.actions.log_std.exp().item() == pytest.approx(2)
    assert statistics["KL"] == pytest.approx(0.02, rel=3e-3)
    assert statistics["Improvement"] == pytest.approx(math.exp(-0.02) * math.sinh(0.2), rel=3e-3)


def test_the_line_search_shortens_a_step_that_goes_too_far():
    # Shrinking a Gaussian costs more than the quadratic model says: with x = -log(std),
    # KL = (exp(2x) - 1) / 2 - x. A limit of 1 proposes x = 1, and first holds at x = 0.8^2.
    policy = bare_policy(Box(-9, 9, (1,)), initial_std=1.0)
    statistics = improve(policy, [[0.0]], [1.0], max_kl=1.0)
    assert statistics["StepFraction"] == pytest.approx(0.64)
    assert policy.actions.log_std.item() == pytest.approx(-0.64)


@pytest.mark.parametrize(("advantage", "tries"), [(1.0, 2), (0.0, 15)])
def test_weights_stay_as_they_were_when_no_step_is_acceptable(advantage, tries, monkeypatch):
    monkeypatch.setattr("metarl.learners.trpo._BACKTRACKS", tries)
    policy = bare_policy(Box(-9, 9, (1,)), initial_std=1.0)
    before = parameters_to_vector(policy.parameters()).clone()
    statistics = improve(policy, [[0.0]], [advantage], max_kl=1.0)
    assert parameters_to_vector(policy.parameters()).equal(before)
    assert statistics["StepFraction"] == 0


def test_a_loss_that_is_not_finite_is_not_mistaken_for_a_failed_line_search():
    with pytest.raises(DivergenceError, match="the policy's loss is nan"):
        improve(bare_policy(Box(-9, 9, (1,))), [[0.0]], [math.nan])


@pytest.mark.parametrize("core", ["mlp", "gru", "lstm"])
def test_the_fisher_product_is_the_expected_outer_product_of_scores(core):
    torch.manual_seed(0)
    policy = bare_policy(Discrete(3), core=core, core_size=2, encoder_sizes=(2,), activation="tanh")
    policy.actions.logits.weight.data.normal_()
    inputs, states = torch.randn(3, 2, 1), {"state": torch.randn(2, policy.state_size)}
    batch = Whole(policy, inputs, torch.zeros(3, 2, dtype=int), torch.zeros(3, 2), states)
    parameters, fisher = list(policy.parameters()), 0
    for log_prob in policy(inputs, states).ravel():
        score = parameters_to_vector(torch.autograd.grad(log_prob, parameters, retain_graph=True))
        fisher += log_prob.detach().exp() * score.outer(score) / 6
    vector = torch.randn(len(fisher))
    product = TRPOUpdate(policy, TRPOSettings(cg_damping=0.5)).fisher_product(batch, batch.part)
    torch.testing.assert_close(product(vector), fisher @ vector + 0.5 * vector)


def test_divergences_are_pytorchs():
    torch.manual_seed(0)
    old, new = torch.randn(2, 5, 4)
    kl, distributions = torch.distributions.kl_divergence, torch.distributions
    normals = [distributions.Normal(x[:, :2], x[:, 2:].exp()) for x in (old, new)]
    gaussian, categorical = bare_policy(Box(-1, 1, (2,))).actions, bare_policy(Discrete(4)).actions
    torch.testing.assert_close(gaussian.divergence(old, new), kl(*normals).sum(-1))
    torch.testing.assert_close(
        categorical.divergence(old.log_softmax(-1), new.log_softmax(-1)),
        kl(distributions.Categorical(logits=old), distributions.Categorical(logits=new)),
    )
