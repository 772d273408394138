"""The learners' parts against worked numbers."""

import copy

import numpy as np
import pytest
import torch

from metarl.learners.advantages import generalised_advantages
from metarl.learners.config import annealed
from metarl.learners.critics import PopArtHeads
from metarl.learners.minibatches import Chunks
from metarl.learners.optimiser import ClippedAdam
from metarl.learners.ppo import clipped_surrogate_loss
from metarl.learners.statistics import standardised_by_group


def test_advantages_bootstrap_after_truncation_and_stop_at_every_end():
    # Two episodes of two steps: the first is cut short where the value is 10, the second ends.
    advantages = generalised_advantages(
        rewards=torch.tensor([[1.0, 2, 3, 4]]),
        values=torch.tensor([[0.5, 1, 2, 3]]),
        ends=torch.tensor([[False, True, False, True]]),
        end_values=torch.tensor([[0.0, 10, 0, 0]]),
        discount=0.5,
        gae_lambda=0.8,
    )
    # Errors: 1 + 0.5 - 0.5, 2 + 5 - 1, 3 + 1.5 - 2, 4 - 3. Each carries back 0.4 of the next.
    assert advantages[0].tolist() == pytest.approx([1 + 0.4 * 6, 6, 2.5 + 0.4 * 1, 1])


@pytest.mark.parametrize("seed", range(5))
def test_at_lambda_one_returns_do_not_depend_on_the_values(seed):
    torch.manual_seed(seed)
    rewards, values, ends = torch.randn(3, 12), torch.randn(3, 12), torch.rand(3, 12) < 0.3
    ends[:, -1] = True
    zeros = torch.zeros_like(values)
    torch.testing.assert_close(
        generalised_advantages(rewards, values, ends, zeros, 0.9, 1.0) + values,
        generalised_advantages(rewards, zeros, ends, zeros, 0.9, 1.0),
    )


def test_each_family_is_standardised_on_its_own_scale():
    values, groups = torch.tensor([1.0, 1000, 3, 3000, 7]), torch.tensor([0, 4, 0, 4, 2])
    assert standardised_by_group(values, groups).tolist() == pytest.approx([-1, -1, 1, 1, 0])


def test_the_surrogate_clips_only_where_that_is_pessimistic():
    log_ratios = torch.tensor([1.5, 1.5, 0.5, 0.5, 1.1]).log().requires_grad_()
    losses = clipped_surrogate_loss(log_ratios, torch.tensor([2.0, -2, 2, -2, 1]), 0.2)
    assert losses.tolist() == pytest.approx([-2.4, 3, -1, 1.6, -1.1])
    losses.sum().backward()
    assert log_ratios.grad.tolist() == pytest.approx([0, 3, -1, 0, -1.1])


def test_an_annealed_value_moves_in_a_line_and_then_stays_level():
    linear = [annealed(10, 0.2, progress) for progress in (0, 0.25, 1, 2)]
    assert linear == pytest.approx([10, 8, 2, 2])


@pytest.mark.parametrize("max_norm", [0.05, 100.0])
def test_the_optimiser_is_adam_after_clipping(max_norm):
    torch.manual_seed(0)
    ours = torch.nn.Linear(3, 2)
    theirs = copy.deepcopy(ours)
    optimiser, oracle = (
        ClippedAdam(ours, "the loss", max_norm),
        torch.optim.Adam(theirs.parameters(), 0.1, eps=1e-5),
    )
    for scale in (1, 5, 0.1, 3):
        inputs = scale * torch.randn(4, 3)
        halves = [ours(half).square().mean() / 2 for half in inputs.chunk(2)]
        optimiser.step([optimiser.gradients(loss) for loss in halves], 0.1)
        oracle.zero_grad()
        theirs(inputs).square().mean().backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), max_norm)
        oracle.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_rescaling_a_familys_returns_keeps_its_predictions():
    torch.manual_seed(0)
    heads, features, families = PopArtHeads(3, 2), torch.randn(4, 3), torch.tensor([0, 0, 1, 1])

    def predictions():
        mean, std = heads.scale()
        return heads(features, families) * std[families] + mean[families]

    heads.rescale(torch.tensor([1.0, 3, 100, 300]), families)
    assert [part.tolist() for part in heads.scale()] == [[2, 200], [1, 100]]
    before = predictions()
    heads.rescale(torch.tensor([5.0, 7]), families[:2])
    assert heads.scale()[0].tolist() == [4, 200]
    torch.testing.assert_close(predictions(), before)


@pytest.mark.parametrize("seed", range(10))
def test_a_pass_holds_every_valid_step_once_with_its_chunks_start(seed):
    rng = np.random.default_rng(seed)
    slots, time, length, count = rng.integers(1, 12, 4).tolist()
    valid = torch.arange(time) < torch.from_numpy(rng.integers(1, time + 1, (slots, 1)))
    if seed % 3 == 0:
        valid = valid.flip(1)  # as after random starts
    labels = torch.arange(slots * time).view(slots, time)
    seen = []
    chunks = Chunks(valid, length, staggered=seed > 4, labels=labels)
    for parts in chunks.minibatches(count, 1 + seed % 2, rng):
        assert sum(part["weights"].sum().item() for part in parts) == pytest.approx(1)
        for part in parts:
            assert part["starts"][0].equal(part["labels"][0])
            assert (part["labels"].diff(dim=0)[part["weights"][1:] > 0] == 1).all()
            seen += part["labels"][part["weights"] > 0].tolist()
    assert sorted(seen) == labels[valid].tolist()


@pytest.mark.parametrize("staggered", [False, True])
def test_only_staggered_chunks_cross_every_end_of_an_episode(staggered):
    times = torch.arange(30).repeat(4, 1)  # three episodes of 10 steps
    chunks = Chunks(times >= 0, 5, staggered=staggered, times=times)
    [[part]] = chunks.minibatches(1, 1, np.random.default_rng(0))
    continued = set(part["times"][1:][part["weights"][1:] > 0].tolist())
    assert continued & {10, 20} == ({10, 20} if staggered else set())
