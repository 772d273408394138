"""Each inner rule's step, its meta-gradient, and that workers and learner take the same step."""

import math
import runpy

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box
from torch.nn.utils import parameters_to_vector

import metarl
from metarl import InputError, make_benchmark
from metarl.algos.maml.agent import MAMLAgent
from metarl.algos.maml.inner_rules import ANIL, ridge_regression
from metarl.learners.trpo import flat_gradient
from metarl.runs.snapshots import Snapshots
from tests.algos.test_maml import finite_differences, meta_objective, warmed_up
from tests.test_docs import PAGES, blocks
from tests.toys import Target, hidden_side_benchmark, meta_batch_of, score, smoke, train
from tests.training.interrupting import Killed, plain, resume, start

RNG = np.random.default_rng
RULES = ["gradient", "anil", "meta-sgd", "natural", "context"]
MATRIX, BIAS, LOG_STD = "actions.mean.weight", "actions.mean.bias", "actions.log_std"


class Momentum(metarl.InnerRule):
    """A user's rule with an entry of its own, from which its weights are made."""

    def __init__(self, learning_rate, decay: float = 0.5):
        super().__init__()
        self.rate, self.decay = learning_rate, torch.nn.Parameter(torch.tensor(decay))

    def start(self, weights):
        return {BIAS: weights[BIAS], "velocity": torch.zeros_like(weights[BIAS])}

    def step(self, weights, batch):
        slopes = batch.gradient(weights)
        assert not slopes["velocity"].any()
        velocity = self.decay * weights["velocity"] + slopes[BIAS]
        return {BIAS: weights[BIAS] + self.rate * velocity, "velocity": velocity}


def one_unit(rule, **settings):
    """A policy whose mean is 0.5 relu(x), with a deviation of 2, and two rows to learn from.

    The noises are 1 and -0.5 deviations, so the gain's slopes by the two means are 1/4 and 1/8.
    """
    spec = metarl.EnvSpec(Box(-9, 9, (1,)), Box(-1, 1, (1,)), 2)
    shape = {"policy_sizes": (1,), "activation": "plain-relu", "inner_learning_rate": 0.1}
    config = metarl.MAMLConfig(**shape, inner_rule=rule, part_settings=settings)
    agent = MAMLAgent(spec, config)
    first = {"head.0.weight": [[1.0]], "head.0.bias": [0.0], MATRIX: [[0.5]], BIAS: [0.0]}
    first[LOG_STD] = [math.log(2)]
    agent.policy.load_state_dict({name: torch.tensor(x) for name, x in first.items()})
    steps = {
        "inputs": torch.tensor([[[1.0], [3.0], [7.0]]]),
        "actions": torch.tensor([[[2.5], [0.5], [9.0]]]),
        "advantages": torch.tensor([[1.0, -1.0, 5.0]]),
        "weights": torch.tensor([[0.5, 0.5, 0.0]]),  # the last row is padding
    }
    return agent, steps


def changes(agent, steps):
    loop = agent.inner_loop
    before = loop.start(1)
    return {name: (x - before[name]).item() for name, x in loop.step(before, steps).items()}


# The slope by the log deviation is the mean of advantage x (noise squared - 1).
SLOPES = {
    "head.0.weight": 5 / 16,
    "head.0.bias": 3 / 16,
    MATRIX: 5 / 8,
    BIAS: 3 / 8,
    LOG_STD: 3 / 8,
}


def test_a_gradient_step_and_anils_by_hand():
    moved = {name: 0.1 * slope for name, slope in SLOPES.items()}
    assert changes(*one_unit("gradient")) == pytest.approx(moved, rel=1e-4)
    last = {name: moved[name] for name in (MATRIX, BIAS, LOG_STD)}
    assert changes(*one_unit("anil")) == pytest.approx(last, rel=1e-4)


def test_meta_sgd_starts_as_a_gradient_step_and_has_a_rate_for_each_weight():
    agent, steps = one_unit("meta-sgd")
    assert changes(agent, steps) == pytest.approx(changes(*one_unit("gradient")), rel=1e-4)
    rates = dict(zip(agent.inner_loop.start(1), [1, -2, 3, 0, 5], strict=True))
    for parameter, rate in zip(agent.inner_rule.rates, rates.values(), strict=True):
        torch.nn.init.constant_(parameter, rate)
    assert changes(agent, steps) == pytest.approx({n: rates[n] * SLOPES[n] for n in SLOPES})


def test_a_natural_step_by_hand():
    # [[5 + 1, 2], [2, 1 + 1]] x = [1.25, 0.75] gives x = [1/8, 1/4], which moves the two means by
    # 3/8 and 5/8 deviations: a KL of 17/128. Four times that KL takes twice the step.
    agent, steps = one_unit("natural", inner_rule_ridge=1.0, inner_rule_kl=17 / 32)
    assert changes(agent, steps) == pytest.approx({MATRIX: 2 * 2 / 8, BIAS: 2 * 2 / 4})


def test_a_natural_step_stays_put_where_no_action_was_better():
    agent, steps = one_unit("natural")
    assert changes(agent, steps | {"advantages": torch.zeros(1, 3)}) == {MATRIX: 0, BIAS: 0}


def test_a_context_step_by_hand():
    agent, steps = one_unit("context", inner_rule_size=1, inner_rule_rate=0.5)
    torch.nn.init.constant_(agent.inner_rule.columns, 2)
    # The unit is relu(x + 2 context), so the context's slope is twice the bias's.
    context = 0.5 * 2 * SLOPES["head.0.bias"]
    assert changes(agent, steps) == pytest.approx({"context": context, "head.0.bias": 2 * context})


def test_the_manuals_rule_by_hand(tmp_path):
    [code] = [code for _, code in blocks(PAGES["extending"]) if code.startswith("# signs.py")]
    (tmp_path / "signs.py").write_text(code)
    rule = runpy.run_path(str(tmp_path / "signs.py"))["Signs"]
    expected = {name: 0.1 * math.tanh(SLOPES[name] / 0.5) for name in ("head.0.bias", BIAS)}
    assert changes(*one_unit(rule, inner_rule_softness=0.5)) == pytest.approx(expected)


def test_ridge_regression_is_least_squares_on_rows_with_the_ridge_below_them():
    rng = RNG(0)
    features, targets, shares = rng.normal(size=(9, 4)), rng.normal(size=(9, 2)), rng.random((9, 1))
    rows = np.vstack([features * shares**0.5, 0.3**0.5 * np.eye(4)])
    expected = np.linalg.lstsq(rows, np.vstack([targets * shares**0.5, np.zeros((4, 2))]), None)[0]
    found = ridge_regression(*map(torch.from_numpy, (features, targets, shares)), 0.3)
    np.testing.assert_allclose(found, expected)


def adapting(rule, **settings):
    own = {"inner_rule_size": 2, "inner_rule_rate": 0.5} if rule == "context" else {}
    return warmed_up(inner_rule=rule, policy_sizes=(3,), **own, **settings)


@pytest.mark.slow
@pytest.mark.parametrize("inner_steps", [1, 3])
@pytest.mark.parametrize("rule", [*RULES[1:], Momentum])
def test_the_meta_gradient_matches_finite_differences(rule, inner_steps):
    algorithm, batches = adapting(rule, inner_steps=inner_steps)
    objective, parameters = meta_objective(algorithm, batches)
    own = list(algorithm.agent.inner_rule.double().parameters())
    # Apart, so that the policy's larger slopes can't hide an error in the rule's.
    for some in filter(None, [parameters, own if rule != Momentum or inner_steps > 1 else []]):
        exact = flat_gradient(objective(), some)
        assert (exact - finite_differences(objective, some)).norm() < 1e-5 * exact.norm()


@pytest.mark.parametrize("rule", RULES[1:])
def test_first_order_changes_the_meta_gradient_and_not_the_step(rule):
    algorithm, batches = adapting(rule)
    first_order, _ = adapting(rule, first_order=True)
    first_order.agent.load_state_dict(algorithm.agent.state_dict())
    values, slopes = [], []
    for each in (algorithm, first_order):
        each.agent.inner_rule.double()
        objective, parameters = meta_objective(each, batches)
        values.append(objective())
        slopes.append(flat_gradient(values[-1], parameters))
    assert values[0] == values[1]
    assert (slopes[0] - slopes[1]).norm() > 1e-3 * slopes[0].norm()


@pytest.mark.parametrize("rule", [*RULES, Momentum])
def test_the_learner_takes_the_steps_that_the_workers_took(rule, caplog):
    algorithm, batches = adapting(rule, inner_steps=2)
    meta_batch = meta_batch_of(algorithm, batches)
    for [part] in meta_batch.minibatches(3, 1, RNG(0)):
        torch.testing.assert_close(meta_batch.distributions(part), part["distributions"])
        assert (algorithm.agent.policy(part["inputs"]) - part["distributions"]).abs().max() > 1e-4
    assert "adapted otherwise" not in caplog.text


def targets():
    spec = metarl.EnvSpec(Target.observation_space, Target.action_space, 10)
    training, test = (metarl.SetTaskSampler(Target, seed=seed) for seed in (0, 1))
    protocol = metarl.EvaluationProtocol(goals=20, adaptation_episodes=4, episodes=1)
    return metarl.Benchmark(name="targets", spec=spec, train=training, test=test, protocol=protocol)


@pytest.mark.parametrize("name", ["maml", "maml-ppo"])
def test_the_log_has_the_inner_steps_kl_and_the_gains(name):
    settings = {"inner_rule": "natural", "inner_rule_kl": 0.3, "inner_steps": 2, "trials": 12}
    [result] = train(smoke(name, targets(), **settings), 1)
    logged, successes = result.statistics, result.outcomes.successes > 0
    assert logged["InnerKL"] == pytest.approx(0.3, rel=1e-3)
    returns = result.outcomes.returns
    assert logged["ReturnGain"] == pytest.approx(returns[:, 4:].mean() - returns[:, :2].mean())
    assert logged["SuccessGain"] == pytest.approx(successes[:, 4:].mean() - successes[:, :2].mean())


TRPO = "maml", {"max_kl": 0.05, "cg_iterations": 5, "fisher_share": 1.0}
PPO = "maml-ppo", {"learning_rate": 0.02, "passes": 3, "minibatches": 1}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rule", "name", "settings"),
    [
        ("anil", *TRPO),
        ("meta-sgd", *PPO),
        ("natural", "maml", TRPO[1] | {"inner_rule_kl": 0.6, "max_kl": 0.02}),
        ("context", *TRPO),
        ("context", *PPO),
    ],
)
def test_a_rule_learns_to_find_a_hidden_target(rule, name, settings):
    sizes = {"trials": 8, "inner_steps": 2, "adapt_as_trained": True, "policy_sizes": (8,)}
    algorithm = smoke(name, targets(), inner_rule=rule, **sizes, **settings)
    adapted = [each.statistics["PostAdaptationReturn"] for each in train(algorithm, 12)]
    assert np.mean(adapted[-3:]) > np.mean(adapted[:3]) + 1
    result = score(algorithm)
    assert result["before_adaptation"]["average_return"] < -8 and result["average_return"] > -4.5


@pytest.mark.slow
@pytest.mark.parametrize("rule", ["anil", "meta-sgd", "context"])
def test_a_rule_adapts_discrete_actions(rule):
    rate = {"inner_rule_rate": 100.0} if rule == "context" else {"inner_learning_rate": 1.0}
    algorithm = smoke("maml", hidden_side_benchmark(discrete=True), inner_rule=rule, **rate)
    result = score(algorithm, goals=20, adaptation_episodes=20, episodes=1)
    assert result["before_adaptation"]["success_rate"] < 0.8 and result["success_rate"] > 0.9


@pytest.mark.slow
@pytest.mark.parametrize(("name", "rule"), [("maml-ppo", "meta-sgd"), ("maml", "context")])
def test_a_rules_own_weights_are_trained_and_resume_exactly(name, rule, tmp_path):
    def build():
        return smoke(name, make_benchmark("navigation", horizon=10), inner_rule=rule)

    whole, broken = tmp_path / "whole", tmp_path / "broken"
    trained = start(whole, build(), 320, goals=0)
    with pytest.raises(Killed):
        start(broken, build(), 320, 5, 0)
    resume(broken)
    np.testing.assert_equal(*(plain(Snapshots(run).load("last")) for run in (broken, whole)))
    first, last, loaded = (
        parameters_to_vector(agent.inner_rule.parameters())
        for agent in (build().agent, trained.agent, metarl.load(broken)._agent)
    )
    assert loaded.equal(last) and not last.equal(first)


class HeadOnlyAgent(MAMLAgent):
    def adapt(self, memory, batch):
        adapted = super().adapt(memory, batch)
        return {name: (adapted if name == BIAS else memory)[name] for name in memory}


class HeadOnly(metarl.MAML):
    def make_agent(self):
        return HeadOnlyAgent(self.benchmark.spec, self.config)


class MixesTasks(ANIL):
    def step(self, weights, batch):
        slope = batch.gradient(weights)[BIAS]
        return {BIAS: weights[BIAS] + slope / slope.norm()}


def test_an_inner_step_that_the_meta_gradient_doesnt_repeat_is_named_once(caplog):
    recipe = metarl.preset("maml", targets(), "smoke", inner_learning_rate=0.5)
    for algorithm in (
        HeadOnly(recipe.benchmark, recipe.config),
        smoke("maml", targets(), inner_rule=MixesTasks),
    ):
        caplog.clear()
        train(algorithm, 2)
        assert caplog.text.count("the workers adapted otherwise than the meta-gradient") == 1


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"start": lambda *_: {}}, "Mine.start must return a dict with at least one"),
        ({"step": lambda *_: None}, "Mine.step must return a dict, got a NoneType"),
        ({"step": lambda *_: {"head.0.bias": 0}}, "'head.0.bias', which its start didn't"),
        ({"step": lambda _, x, batch: {BIAS: x[BIAS][0]}}, r"here \[2, 1\]; it gave \[1\]"),
    ],
)
def test_a_malformed_rule_is_refused(methods, message):
    with pytest.raises(metarl.MetaRLError, match=message):
        train(smoke("maml", targets(), inner_rule=type("Mine", (ANIL,), methods)), 1)


def test_the_natural_rule_refuses_discrete_actions():
    with pytest.raises(InputError, match="natural needs continuous actions"):
        smoke("maml", hidden_side_benchmark(discrete=True), inner_rule="natural")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["maml", "maml-ppo"])
def test_no_reward_reaches_the_policy_but_by_a_step_even_with_all_aids(name):
    benchmark = make_benchmark("ml1:reach-v3")
    assert smoke("rl2", benchmark, aids="all").agent.spec.features.reads_rewards
    agent = smoke(name, benchmark, aids="all").agent
    assert agent.spec.features and not agent.spec.features.reads_rewards
    with pytest.raises(InputError, match="can't take the aid reward_slope"):
        smoke(name, benchmark, aids="all", reward_slope=True)
