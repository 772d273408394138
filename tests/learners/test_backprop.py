"""The gradients that are written out, against autograd's."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box
from torch import nn

from metarl import EnvSpec, PEARLConfig, SACConfig
from metarl.algos.pearl.agent import PEARLAgent
from metarl.algos.pearl.learner import PEARLLearner
from metarl.errors import DivergenceError
from metarl.learners.off_policy import ReplayBatch
from metarl.learners.replay import Share, Transitions
from metarl.learners.sac import SoftActorCritic
from metarl.nets.feed_forward import SquashedPolicy
from metarl.nets.trunks import Conditioning

RNG = np.random.default_rng
SPEC = EnvSpec(Box(-9, 9, (5,)), Box(-1, 1, (3,)), 1)
SMALL = {
    "policy_sizes": (8, 7),
    "critic_sizes": (9, 6),
    "temperature": 0.3,
    "normalise_rewards": False,
    "reward_scale": 2.0,
}


def sac(conditioning=None, **settings):
    torch.manual_seed(0)
    config = SACConfig(**SMALL | settings)
    policy = SquashedPolicy(5, SPEC, config, conditioning or Conditioning())
    policy.readout.weight.data *= 100
    policy.readout.bias.data[-1] = 2  # so that some standard deviations are clipped
    return SoftActorCritic(policy, config, activation=config.activation, families=3)


def batch(share=None):
    torch.manual_seed(1)
    inputs, next_inputs = torch.randn(2, 12, 5)
    actions, rewards, ended = torch.randn(12, 3).tanh(), torch.randn(12), torch.rand(12).round()
    return ReplayBatch(inputs, actions, rewards, next_inputs, ended, torch.arange(12) % 2, share)


def assert_same_as_by_autograd(make, update):
    """Adam's averages are compared, since its steps hide a gradient's scale."""
    quick, slow = make(), make()
    slow._backprop = None
    for learner in (quick, slow):
        rng = RNG(0)
        for _ in range(2):
            update(learner, rng)
    assert quick._backprop
    torch.testing.assert_close(quick.state_dict(), slow.state_dict(), rtol=1e-3, atol=1e-5)
    assert quick.take_statistics() == pytest.approx(slow.take_statistics(), rel=1e-4, abs=1e-6)
    return quick


@pytest.mark.parametrize(
    ("settings", "share"),
    [
        ({}, None),
        ({"activation": "tanh", "policy_delay": 2}, None),
        ({"activation": "plain-relu", "learn_temperature": False, "policy_sizes": ()}, None),
        ({}, Share(np.arange(3, 15), 20)),
    ],
)
def test_sac_takes_autograds_steps(settings, share):
    assert_same_as_by_autograd(
        lambda: sac(**settings), lambda learner, rng: learner.update(batch(share), rng)
    )


@pytest.mark.parametrize(
    "settings",
    [{}, {"goal_weight": 0.4}, {"goal_weight": 0.4, "latent_size": 1}, {"output_penalty": 9}],
)
def test_pearl_takes_autograds_steps(settings):
    def make():
        torch.manual_seed(0)
        config = PEARLConfig(
            **SMALL | {"meta_batch": 2, "kl_weight": 0.2, "latent_size": 3} | settings
        )
        return PEARLLearner(PEARLAgent(SPEC, config), config, families=3)

    def update(learner, rng):
        def steps(rows):
            shapes = (5,), (3,), (), (5,)
            fields = (rng.standard_normal((4, rows, *shape), np.float32) for shape in shapes)
            return Transitions(*fields, np.zeros((4, rows), np.float32))

        goals = rng.standard_normal((4, 2), np.float32)
        learner.update_tasks(steps(6), steps(3), np.array([0, 2, 1, 0]), goals, rng)

    quick = assert_same_as_by_autograd(make, update)
    assert quick._encoder_network and quick.updates == 4


@pytest.mark.parametrize("by_autograd", [False, True])
def test_the_output_penalty_adds_the_slopes_of_the_mean_squares(by_autograd):
    def slopes(penalty):
        learner = sac()
        learner._output_penalty = penalty
        learner._policy.readout.weight.data.zero_()
        learner._policy.readout.bias.data[:] = torch.tensor([1, -2, 0, -1, 0.5, 3])
        learner._backprop = None if by_autograd else learner._backprop
        found = []
        learner._actor_adam.optimiser.step = lambda parts, *_: found.extend(parts[0])
        learner.update(batch(), RNG(0))
        return found[-2]  # the last bias's

    # The last log standard deviation is clipped.
    expected = 0.3 * 2 / 3 * torch.tensor([1, -2, 0, -1, 0.5, 0])
    torch.testing.assert_close(slopes(0.3) - slopes(0), expected)


def hooked():
    learner = sac()
    learner._policy.body[0].register_forward_hook(lambda _, inputs, outputs: 2 * outputs)
    return learner


def with_another_layer():
    learner = sac()
    learner._policy.body[2] = nn.GELU()
    return learner


@pytest.mark.parametrize(
    "make",
    [
        hooked,
        with_another_layer,
        lambda: sac(trunk="paco"),
        lambda: sac(critic_sizes=()),
        lambda: sac(critic_gradient_rule="pcgrad"),
        lambda: sac(Conditioning(2, heads=2)),
        lambda: sac(Conditioning(2, embedding_size=4)),
    ],
)
def test_any_other_network_or_a_gradient_rule_goes_through_autograd(make):
    learner = make()
    learner.update(batch(), RNG(0))
    assert learner._backprop is None and learner.updates == 1


def test_a_loss_that_is_not_finite_stops_the_update_before_any_step():
    learner = sac()
    with pytest.raises(DivergenceError, match="the critic's loss is nan"):
        learner.update(batch()._replace(rewards=torch.full((12,), torch.nan)), RNG(0))
    assert all(weight.isfinite().all() for weight in learner.critics.parameters())
