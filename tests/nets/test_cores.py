import math

import gymnasium
import numpy as np
import pytest
import torch

import metarl
from metarl.nets.cores import Associative
from metarl.nets.transformer import Transformer
from tests.toys import hidden_side_benchmark, score, smoke, train


def transformer(context, layers=2, size=8, heads=2):
    torch.manual_seed(0)
    return Transformer(3, size, 99, layers=layers, heads=heads, context=context)


def stepped(core, inputs, state):
    outputs = []
    for now in inputs:
        output, state = core.step(now, state)
        outputs.append(output)
    return torch.stack(outputs), state


def test_attention_matches_worked_numbers():
    """One head of two dimensions, whose positions turn by a radian a step."""
    core = Transformer(2, 2, 9, layers=1, heads=1, context=2)
    [block] = core.blocks
    core.embedding = core.norm = block.mixing = torch.nn.Identity()
    block.projection, block.branch = (torch.nn.Linear(2, n, bias=False) for n in (6, 2))
    block.projection.weight.data, block.branch.weight.data = (
        torch.eye(2).repeat(3, 1),
        torch.zeros(2, 2),
    )
    inputs = torch.tensor([[5.0, 5], [1, 0], [0, 2]])[:, None]
    # The last query is (0, 2), a radian past the key (1, 0). The first step has left the window.
    odds = math.exp((-2 * math.sin(1) - 4) / math.sqrt(2))
    expected = torch.tensor([0, 2]) + torch.tensor([odds, 2]) / (odds + 1)
    torch.testing.assert_close(core(inputs, core.initial_state(1))[-1, 0], expected)


@pytest.mark.parametrize("context", [1, 4, 30])
@torch.no_grad()
def test_the_cache_gives_what_a_whole_pass_gives_from_any_point(context):
    core, inputs = transformer(context), torch.randn(12, 2, 3)
    whole = core(inputs, core.initial_state(2))
    torch.testing.assert_close(stepped(core, inputs, core.initial_state(2))[0], whole)
    for cuts in ((1, 2), (3, 7), (9, 4)):
        states = [
            stepped(core, inputs[:n, [i]], core.initial_state(1))[1] for i, n in enumerate(cuts)
        ]
        state = {name: torch.cat([each[name] for each in states]) for name in states[0]}
        rest, expected = (
            torch.stack([x[n : n + 3, i] for i, n in enumerate(cuts)], dim=1)
            for x in (inputs, whole)
        )
        torch.testing.assert_close(core(rest, state), expected)
        torch.testing.assert_close(stepped(core, rest, state)[0], expected)


@torch.no_grad()
def test_a_step_that_is_thrown_away_leaves_the_state_usable():
    core, inputs = transformer(3), torch.randn(8, 2, 3)
    _, state = stepped(core, inputs[:7], core.initial_state(2))
    core.step(torch.randn(2, 3), state)
    torch.testing.assert_close(
        core.step(inputs[7], state)[0], core(inputs, core.initial_state(2))[7]
    )


@torch.no_grad()
def test_only_the_window_matters_however_late_it_comes():
    core, inputs = transformer(4, layers=1), torch.randn(500, 1, 3)
    late, early = (core(x, core.initial_state(1))[-1] for x in (inputs, inputs[-4:]))
    torch.testing.assert_close(late, early, atol=1e-4, rtol=0)


@pytest.mark.parametrize("core", ["mlp", "gru", "lstm", "transformer", "associative"])
@pytest.mark.parametrize("name", ["rl2", "ppo"])
def test_replayed_steps_have_the_distributions_that_they_were_played_with(name, core):
    """PPO's collections begin and end in mid-episode, and episodes end at different times."""
    benchmark = metarl.make_benchmark("catch" if (name, core) == ("ppo", "lstm") else "CartPole-v1")
    stream = {"slots_per_family": 4, "slot_steps": 17} if name == "ppo" else {}
    algorithm = smoke(
        name, benchmark, core=core, core_size=8, chunk_length=5, critic_sees_memory=True, **stream
    )
    algorithm.agent.policy.actions.logits.weight.data *= 100
    checked = []

    def check(batch, progress, rng):
        [[part]] = batch.minibatches(1, 1, rng)
        real = part["weights"] > 0
        assert (part["inputs"].dtype == torch.uint8) == (benchmark.name == "catch")
        torch.testing.assert_close(batch.distributions(part)[real], part["distributions"][real])
        checked.append(real.sum() == batch.steps)
        return {}

    algorithm.learner.policy_update.improve = check
    algorithm.agent.normaliser = None
    train(algorithm, 3)
    assert checked == [True] * 3


def test_a_transformer_stores_no_cache_with_its_steps_and_spares_the_callers_memory():
    algorithm, sampler = (
        smoke("rl2", metarl.make_benchmark("bandit"), core="transformer"),
        metarl.LocalSampler(shards=1),
    )
    shards = sampler.start(algorithm.agent, algorithm.benchmark.train.sample(2), algorithm.rng)
    batch, [after] = sampler.collect(algorithm.agent, shards, episodes=3)
    assert max(each[0, 0].size for each in batch.agent_infos.values()) == algorithm.config.core_size
    assert after.memory["keys"].any() and not shards[0].memory["keys"].any()


def test_the_associative_core_recalls_the_mean_of_what_followed_like_steps():
    core = Associative(4, 2)  # an input is one of two places, a reward, and 1
    with torch.no_grad():
        core.keys.weight.copy_(100 * torch.eye(2, 4))
        core.factors.weight.copy_(torch.eye(4)[[2, 2, 3, 3]])
        core.factors.bias.zero_()
    places, rewards = torch.eye(2)[[0, 1, 0, 0, 1]], torch.tensor([9.0, 2, 5, 4, 7])
    inputs = torch.cat([places, rewards[:, None], torch.ones(5, 1)], dim=1)[:, None]
    recalled = core(inputs, core.initial_state(1))[:, 0, 0]
    assert recalled.tolist() == pytest.approx([0, 0, 2 / 1.3, (2 + 4) / 2.3, 5 / 1.3], abs=1e-5)


class Trace(metarl.Core):
    """A user's: a fading sum of what it has seen."""

    def __init__(self, width, size, decay=0.5):
        super().__init__()
        self.layer, self.decay = torch.nn.Linear(width, size), decay

    def initial_state(self, trials):
        return {"trace": torch.zeros(trials, self.layer.out_features)}

    def step(self, inputs, state):
        trace = self.decay * state["trace"] + self.layer(inputs).tanh()
        return trace, {"trace": trace}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "core"), [("rl2", "transformer"), ("rl2", Trace), ("rl2-trpo", "transformer")]
)
def test_rl2_learns_which_side_pays(name, core):
    sizes = {"trials": 64, "episodes_per_trial": 3, "credit_across_episodes": True}
    sizes |= {"learning_rate": 5e-3} if name == "rl2" else {"max_kl": 0.05, "fisher_share": 1.0}
    algorithm = smoke(name, hidden_side_benchmark(discrete=True), core=core, **sizes)
    train(algorithm, 30)
    assert score(algorithm)["success_rate"] > 0.95


class Cue(gymnasium.Env):
    """Shows a side at its first step alone, and pays for choosing it at the fifth."""

    observation_space, action_space = (
        gymnasium.spaces.Box(-1, 1, (1,)),
        gymnasium.spaces.Discrete(2),
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side, self.steps = self.np_random.integers(2), 0
        return np.float32([2 * self.side - 1]), {}

    def step(self, action):
        self.steps += 1
        return (
            np.zeros(1, np.float32),
            float(self.steps == 5 and action == self.side),
            self.steps == 5,
            False,
            {},
        )


@pytest.mark.slow
@pytest.mark.parametrize(("context", "low", "high"), [(5, 0.95, 1), (2, 0.3, 0.7)])
def test_ppo_recalls_a_cue_that_lies_within_the_transformers_reach(context, low, high):
    settings = {"core_size": 16, "core_layers": 1, "core_context": context, "learning_rate": 5e-3}
    algorithm = smoke(
        "ppo",
        metarl.gymnasium_benchmark(Cue),
        core="transformer",
        slots_per_family=16,
        slot_steps=18,
        **settings,
    )
    train(algorithm, 30)
    assert (
        low
        <= score(algorithm, goals=1, adaptation_episodes=0, episodes=60)["average_return"]
        <= high
    )


class Peeking(Trace):
    def forward(self, inputs, state):
        return super().forward(inputs, state).flip(0)


class Narrow(Trace):
    def __init__(self, inputs, size):
        super().__init__(inputs, 3)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"core": Peeking}, "Peeking.forward doesn't give what its steps give"),
        ({"core": Narrow}, r"Narrow.step must give \[trial, 16\]"),
        ({"core": torch.nn.GRUCell}, "must give a metarl.Core, not a GRUCell"),
        ({"core": "transformer", "core_heads": 3}, "multiple of twice core_heads"),
        ({"core": "transformer", "core_layer": 3}, "did you mean core_layers"),
        ({"core": "gru", "core_layers": 3}, "core_layers doesn't apply to gru"),
        ({"core": Trace, "core_decay": "slow"}, "core_decay must be a finite number"),
    ],
)
def test_a_mistake_in_a_core_is_named(settings, message):
    with pytest.raises(metarl.InputError, match=message):
        smoke("rl2", metarl.make_benchmark("bandit"), **settings)
