"""Each context encoder's result, that workers and learner agree on it, and that it learns."""

import math

import numpy as np
import pytest
import torch
from torch import nn

import metarl
from metarl import Belief, InputError, LocalSampler, make_benchmark
from metarl.algos.pearl.encoders import Attention, Product, _try_out, encoded
from metarl.evaluation.trained_agent import TrainedAgent
from metarl.learners.replay import Transitions
from tests.toys import Counter, families_of, hidden_side_benchmark, score, smoke, train

SAMPLER = LocalSampler(shards=1)


class Pooled(metarl.ContextEncoder):
    def __init__(self, inputs, latent_size, width: int = 16):
        super().__init__()
        self.first, self.last = nn.Linear(inputs, width), nn.Linear(width, latent_size)

    def forward(self, context, valid):
        shares = valid / valid.sum(1, keepdim=True)
        mean = self.last((self.first(context).relu() * shares[..., None]).sum(1))
        return Belief.of(mean, torch.full_like(mean, 0.01))


class Averaged(Product):
    """A subclass that is no product, so that neither of the product's short cuts may serve it."""

    def forward(self, context, valid):
        return Belief(*(x / valid.sum(1, keepdim=True) for x in super().forward(context, valid)))


def test_attention_against_worked_numbers():
    encoder = Attention(1, 1, (), "plain-relu", heads=1)
    for name, weight in encoder.named_parameters():
        nn.init.constant_(weight, name.endswith("weight"))
    context, valid = torch.tensor([[[0.0], [1.0], [9.0]]]), torch.tensor([[True, True, False]])
    belief = encoder(context, valid)
    # The query is 0.5, so the scores are tanh(0.5) and tanh(1.5).
    pooled = 1 / (1 + math.exp(math.tanh(0.5) - math.tanh(1.5)))
    assert belief.mean.item() == pytest.approx(pooled)
    assert 1 / belief.precision.item() == pytest.approx(math.log1p(math.exp(pooled)) + 1e-4)


@pytest.mark.parametrize("encoder", ["product", "attention", Pooled, Averaged])
def test_a_trial_starts_from_the_prior_and_infers_what_the_learner_would(encoder):
    benchmark = families_of(6, long=Counter, short=lambda: Counter(2))
    algorithm = smoke("pearl", benchmark, context_encoder=encoder)
    before = [weight.clone() for weight in algorithm.agent.encoder.parameters()]
    train(algorithm, 1)
    agent, tasks = algorithm.agent, sorted(benchmark.train.sample(2), key=lambda task: task.id)
    assert not any(map(torch.equal, before, agent.encoder.parameters()))
    assert (algorithm.learner._encoder_network is not None) == (encoder == "product")
    start = SAMPLER.start(agent, tasks, np.random.default_rng(0))
    assert (start[0].memory["precision"] == 1).all() and not start[0].memory["weighted_mean"].any()

    first, middle = SAMPLER.collect(agent, start, adapt=True)
    second, [end] = SAMPLER.collect(agent, middle, adapt=True)
    for slot, length in enumerate([6, 2]):
        fields = zip(Transitions.of(first), Transitions.of(second), strict=True)
        own = [np.concatenate([a[slot, :length], b[slot, :length]])[None] for a, b in fields]
        expected = encoded(algorithm.learner.encoder, agent.context(Transitions(*own)))
        for name, tensor in expected.times_prior()._asdict().items():
            torch.testing.assert_close(torch.tensor(end.memory[name][slot]), tensor[0])


def test_a_loaded_agent_records_a_memory_that_grows():
    benchmark = make_benchmark("navigation", horizon=4)
    agent = smoke("pearl", benchmark, context_encoder="attention", context_encoder_heads=2).agent
    assert agent.encoder.scores.out_features == 2
    loaded = TrainedAgent(agent, benchmark)
    last = loaded.adapt(loaded.task(), 3, record_memory=True)[-1]
    assert last.memories["valid"].shape == (4, 8) and loaded.memory["valid"].shape == (12,)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("encoder", "discrete"), [("attention", False), (Pooled, False), ("product", True)]
)
def test_it_learns_which_side_pays(encoder, discrete):
    benchmark = hidden_side_benchmark(discrete, horizon=4)
    settings = {"tasks": 600, "trials": 200, "meta_batch": 8, "batch_size": 64, "updates": 100}
    settings |= {"discount": 0, "reward_scale": 1, "learning_rate": 0.01, "latent_size": 1}
    algorithm = smoke("pearl", benchmark, context_encoder=encoder, temperature=0.2, **settings)
    train(algorithm, 3)
    assert score(algorithm)["average_return"] > 3.8
    assert score(algorithm, goals=50, adaptation_episodes=0, episodes=1)["average_return"] < 3


def with_forward(forward):
    mine = type("Mine", (Pooled,), {"forward": forward})
    return smoke("pearl", hidden_side_benchmark(), context_encoder=mine, latent_size=2)


def of_mean(mean):
    return Belief.of(mean[..., :2], torch.ones_like(mean[..., :2]))


@pytest.mark.parametrize(
    ("forward", "message"),
    [
        (lambda _, x, valid: (x, x), "Mine.forward must return a metarl.Belief, got a tuple"),
        (lambda _, x, valid: of_mean(x), r"here \[3, 2\]; it gave \[3, 8, 2\]"),
        (lambda _, x, valid: Belief.of(x[:, 0, :2], x[:, 0, :2]), "variances above 0"),
    ],
)
def test_a_malformed_encoder_is_refused(forward, message):
    with pytest.raises(InputError, match=message):
        with_forward(forward)


@pytest.mark.parametrize(
    ("forward", "cause"),
    [
        (lambda _, x, valid: of_mean(x.mean(1)), "transitions that aren't valid"),
        (lambda _, x, valid: of_mean(x[:, 0]), "the order"),
        (lambda _, x, valid: of_mean(x.mean(1) - x.mean()), "chance, or on the other tasks"),
    ],
)
def test_an_encoder_that_would_adapt_otherwise_than_it_trains_is_named(forward, cause, caplog):
    with_forward(forward)
    assert f"Mine.forward depends on {cause}" in caplog.text


def test_sound_encoders_are_not_named(caplog):
    for encoder in (Product(4, 2, (8,), "relu"), Attention(4, 2, (8,), "relu", 3), Pooled(4, 2)):
        _try_out(encoder, 4, 2)
    assert not caplog.text
