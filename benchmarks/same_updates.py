"""Whether a learner and Stable-Baselines3's, from the same weights and batches, stay the same."""

from typing import Any

import torch

from metarl.learners.off_policy import ReplayBatch

UPDATES = 100
_ROWS = 64


def drift_and_travel(algorithm: Any, peer: Any) -> tuple[float, float]:
    """The largest gap between the acting networks' weights, and the furthest that one moved.

    Neither side may put noise on its targets.
    """
    from stable_baselines3.common.logger import Logger
    from stable_baselines3.common.type_aliases import ReplayBufferSamples

    spec, learner = algorithm.agent.spec, algorithm.learner
    ours = list(algorithm.agent.policy.parameters())
    theirs = list((peer.q_net if spec.discrete else peer.actor).parameters())
    first = [weight.clone() for weight in theirs]
    with torch.no_grad():
        torch._foreach_copy_(ours, theirs)
        if not spec.discrete:
            _copy_critics(learner.critics, peer.critic.q_networks)
    learner._move_targets(1.0)
    peer.set_logger(Logger(None, []))

    for _ in range(UPDATES):
        inputs, next_inputs = torch.randn(2, _ROWS, spec.observation_size)
        rewards, ended = 3 * torch.randn(_ROWS), (torch.rand(_ROWS) < 0.1).float()
        actions = (
            torch.randint(spec.action_size, (_ROWS,))
            if spec.discrete
            else 2 * torch.rand(_ROWS, spec.action_size) - 1
        )
        samples = ReplayBufferSamples(
            inputs, actions.view(_ROWS, -1), next_inputs, ended[:, None], rewards[:, None]
        )
        peer.replay_buffer.sample = lambda *_, samples=samples, **__: samples
        peer.train(gradient_steps=1)
        batch = ReplayBatch(inputs, actions, rewards, next_inputs, ended, torch.zeros(_ROWS).long())
        learner.update(*([batch] if spec.discrete else [batch, algorithm.rng]))
    return _largest_gap(ours, theirs), _largest_gap(first, theirs)


def _copy_critics(stacked: Any, networks: list[Any]) -> None:
    for index, network in enumerate(networks):
        for weight, bias, layer in zip(stacked.weights, stacked.biases, network[::2], strict=True):
            weight[index], bias[index] = layer.weight.T, layer.bias


def _largest_gap(some: list[torch.Tensor], others: list[torch.Tensor]) -> float:
    return max((a - b).abs().max().item() for a, b in zip(some, others, strict=True))
