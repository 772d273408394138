"""K-FAC against Fisher matrices worked out in full, and RMSprop against PyTorch's."""

import copy

import pytest
import torch
from torch import nn

from metarl.learners.a2c import KFAC
from metarl.learners.config import KFACSettings
from metarl.learners.optimiser import ClippedRMSprop

DAMPING = 0.01


def flat(network):
    return nn.utils.parameters_to_vector(network.parameters()).detach()


def exact_fisher(network, inputs):
    """Of a unit Gaussian around the network's outputs: the mean of J'J."""
    outputs, weights = network(inputs), list(network.parameters())
    rows = [torch.autograd.grad(y, weights, retain_graph=True) for y in outputs.ravel()]
    jacobian = torch.stack([torch.cat([g.ravel() for g in row]) for row in rows])
    return jacobian.T @ jacobian / len(inputs)


def kfac_step(network, inputs, rate=0.1, max_kl=1e9):
    """Returns the gradient and the step. The noise has a second moment of exactly 1."""
    config = KFACSettings(max_kl=max_kl)
    kfac, size = KFAC(network, "the loss", None, config), network(inputs).shape[-1]
    noise = size**0.5 * torch.eye(size).repeat(len(inputs), 1)
    repeated = inputs.repeat_interleave(size, dim=0)
    kfac.measure_curvature(lambda: (network(repeated) * noise).sum(-1))
    before, gradients = flat(network), [torch.randn_like(p) for p in network.parameters()]
    kfac.step([gradients], rate)
    return torch.cat([g.ravel() for g in gradients]), flat(network) - before


def damped(fisher):
    return fisher + DAMPING * torch.eye(len(fisher))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("convolution", [False, True])
def test_on_one_layer_the_step_is_the_exact_natural_gradient(seed, convolution):
    torch.manual_seed(seed)
    network, inputs = nn.Linear(4, 3), torch.randn(20, 4) @ torch.randn(4, 4) + 1
    if convolution:
        network = nn.Sequential(nn.Conv2d(2, 3, 2, stride=2), nn.Flatten())
        inputs = torch.rand(5, 2, 4, 6)
    fisher = exact_fisher(network, inputs)
    gradient, step = kfac_step(network, inputs)
    expected = -0.1 * torch.linalg.solve(damped(fisher), gradient)
    torch.testing.assert_close(step, expected, rtol=2e-3, atol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_on_two_layers_and_one_input_it_is_that_of_the_exact_fishers_blocks(seed):
    torch.manual_seed(seed)
    network = nn.Sequential(nn.Linear(3, 6), nn.ReLU(inplace=True), nn.Linear(6, 2))
    inputs = torch.randn(1, 3)
    fisher = exact_fisher(network, inputs)
    blocks = torch.block_diag(fisher[:24, :24], fisher[24:, 24:])
    gradient, step = kfac_step(network, inputs)
    expected = -0.1 * torch.linalg.solve(damped(blocks), gradient)
    torch.testing.assert_close(step, expected, rtol=2e-3, atol=1e-4)


def test_the_trust_region_holds_a_step_to_max_kl():
    torch.manual_seed(0)
    network, inputs = nn.Linear(4, 3), torch.randn(20, 4)
    fisher = exact_fisher(network, inputs)
    _, step = kfac_step(network, inputs, rate=1, max_kl=0.003)
    assert 0.5 * step @ damped(fisher) @ step == pytest.approx(0.003, rel=1e-3)


def test_weights_outside_a_layer_get_the_fishers_diagonal(monkeypatch):
    """A Gaussian's log standard deviation has Fisher information 2."""
    monkeypatch.setattr("metarl.learners.a2c._DAMPING", 1e-6)
    monkeypatch.setattr("metarl.learners.a2c._DECAY", 1)  # a plain mean of all measurements
    torch.manual_seed(0)
    log_std = nn.ParameterList([torch.zeros(200)])
    kfac = KFAC(log_std, "the loss", None, KFACSettings(max_kl=1e9))
    for _ in range(200):
        draws = torch.randn(30, 200)
        kfac.measure_curvature(
            lambda draws=draws: -(0.5 * (draws / log_std[0].exp()).square() + log_std[0]).sum(-1)
        )
    kfac.step([[torch.ones(200)]], 1)
    assert log_std[0].mean().item() == pytest.approx(-0.5, rel=0.05)


@pytest.mark.slow
def test_rmsprop_is_pytorchs_on_clipped_gradients():
    torch.manual_seed(0)
    ours = nn.Linear(3, 2)
    theirs = copy.deepcopy(ours)
    optimiser = ClippedRMSprop(ours, "the loss", 0.5)
    reference = torch.optim.RMSprop(theirs.parameters(), lr=0.01, alpha=0.99, eps=1e-5)
    for inputs in torch.randn(5, 8, 3):
        optimiser.step([optimiser.gradients(ours(inputs).square().mean())], 0.01)
        reference.zero_grad()
        theirs(inputs).square().mean().backward()
        nn.utils.clip_grad_norm_(theirs.parameters(), 0.5)
        reference.step()
    torch.testing.assert_close(flat(ours), flat(theirs))
