import numpy as np
import pytest
import torch
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from metarl import MAML, InputError, LocalSampler, make_benchmark, preset
from metarl.cli.main import main
from metarl.learners.minibatches import log_ratios_of
from metarl.learners.trpo import flat_gradient
from metarl.system.resources import torch_threads
from tests.release.probes import rows
from tests.toys import hidden_side_benchmark, meta_batch_of, score, smoke, train

RNG = np.random.default_rng


def warmed_up(horizon=6, **settings):
    """Goals are so close that some episodes end early, and leave padding."""
    benchmark = make_benchmark("navigation", horizon=horizon, goal_range=0.02)
    defaults = {"trials": 3, "episodes_per_step": 8, "initial_std": 0.02, "policy_sizes": (5,)}
    algorithm = smoke("maml", benchmark, **defaults | {"inner_learning_rate": 0.002} | settings)
    train(algorithm, 1)
    batches = algorithm.collect(LocalSampler(shards=2), benchmark.train.sample(3))
    assert not all(batch.valid.all() for batch in batches)
    return algorithm, batches


def in_double(part):
    return {
        name: [in_double(p) for p in value] if name == "rounds" else value.double()
        for name, value in part.items()
    }


def meta_objective(algorithm, batches):
    meta_batch = meta_batch_of(algorithm, batches)
    [[part]] = meta_batch.minibatches(1, 1, RNG(0))
    policy, part = algorithm.agent.policy.double(), in_double(part)

    def objective():
        ratios = log_ratios_of(policy.actions, meta_batch.distributions(part), part).exp()
        return (ratios * part["advantages"] * part["weights"]).sum()

    return objective, list(policy.parameters())


@torch.no_grad()
def finite_differences(objective, parameters, size=1e-7):
    start, slopes = parameters_to_vector(parameters), []
    for nudge in size * torch.eye(len(start), dtype=start.dtype):
        values = []
        for moved in (start + nudge, start - nudge):
            vector_to_parameters(moved, parameters)
            values.append(objective())
        slopes.append((values[0] - values[1]) / (2 * size))
    vector_to_parameters(start, parameters)
    return torch.stack(slopes)


@pytest.mark.slow
@pytest.mark.parametrize("inner_steps", [1, 2, 3])
def test_the_meta_gradient_matches_finite_differences(inner_steps):
    objective, parameters = meta_objective(*warmed_up(inner_steps=inner_steps))
    exact, estimated = (
        flat_gradient(objective(), parameters),
        finite_differences(objective, parameters),
    )
    assert (exact - estimated).norm() < 1e-5 * exact.norm()


def test_the_first_order_gradient_is_the_mean_gradient_at_the_adapted_weights():
    algorithm, batches = warmed_up(first_order=True)
    rounds = [in_double(steps) for steps in meta_batch_of(algorithm, batches)._rounds]
    objective, parameters = meta_objective(algorithm, batches)
    found, loop = flat_gradient(objective(), parameters), algorithm.agent.inner_loop

    adapted = loop.step(loop.start(3), rounds[0])
    further = loop.step(adapted, rounds[1])
    expected = torch.cat([(further[n] - adapted[n]).mean(0).ravel() / 0.002 for n in adapted])
    torch.testing.assert_close(found, expected)
    assert (found - finite_differences(objective, parameters)).norm() > 0.05 * found.norm()


@pytest.mark.parametrize("inner_steps", [1, 3])
def test_the_learner_recomputes_the_distributions_that_the_workers_sampled_from(inner_steps):
    algorithm, batches = warmed_up(inner_steps=inner_steps)
    meta_batch = meta_batch_of(algorithm, batches)
    for parts in meta_batch.minibatches(2, 2, RNG(0)):
        assert sum(part["weights"].sum().item() for part in parts) == pytest.approx(1)
        for part in parts:
            torch.testing.assert_close(meta_batch.distributions(part), part["distributions"])
            unadapted = algorithm.agent.policy(part["inputs"])
            assert (unadapted - part["distributions"]).abs().max() > 1e-3


def test_the_inner_step_is_the_plain_policy_gradient_of_one_task_whatever_runs_beside_it():
    algorithm, [batch, _] = warmed_up()
    agent, policy = algorithm.agent, algorithm.agent.policy
    adapted = agent.adapt(agent.initial_state(["navigation"] * 3), batch)
    for task in range(3):
        own = slice(8 * task, 8 * task + 8)
        alone = type(batch)(
            **{name: value[own] for name, value in vars(batch).items() if "infos" not in name},
            agent_infos={},
            env_infos={},
        )
        steps = agent.steps_by_task(alone, 1)
        real = steps["weights"] > 0
        log_probs = policy.actions.log_prob(policy(steps["inputs"][real]), steps["actions"][real])
        gain = (log_probs * steps["advantages"][real]).mean()
        for name, weight in policy.named_parameters():
            [slope] = torch.autograd.grad(gain, weight, retain_graph=True)
            torch.testing.assert_close(torch.tensor(adapted[name][task]), weight + 0.002 * slope)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("maml", {"cg_iterations": 5, "max_kl": 0.05}),
        ("maml-ppo", {"learning_rate": 3e-3, "passes": 3, "minibatches": 1}),
    ],
)
def test_maml_learns_to_navigate_after_one_gradient_step(name, settings):
    algorithm = smoke(
        name,
        make_benchmark("navigation", horizon=20),
        trials=20,
        episodes_per_step=10,
        policy_sizes=(32, 32),
        initial_std=0.1,
        inner_learning_rate=0.02,
        normalise_inputs=False,
        **settings,
    )
    protocol = {"goals": 40, "adaptation_episodes": 20, "episodes": 1}
    untrained = score(algorithm, **protocol)["average_return"]
    train(algorithm, 30)
    adapted = score(algorithm, **protocol)["average_return"]
    unadapted = score(algorithm, **protocol, adaptation_steps=0)["average_return"]
    assert unadapted < -7 and adapted > -4.2 and adapted > untrained + 1


@pytest.mark.slow
def test_maml_adapts_discrete_actions():
    algorithm = smoke("maml", hidden_side_benchmark(discrete=True), inner_learning_rate=1.0)
    protocol = {"goals": 40, "adaptation_episodes": 20, "episodes": 1}
    assert score(algorithm, **protocol, adaptation_steps=0)["success_rate"] < 0.7
    assert score(algorithm, **protocol)["success_rate"] > 0.95


def test_maml_gets_its_own_protocol_and_each_step_gets_fresh_episodes():
    benchmark = make_benchmark("navigation", horizon=5)
    assert len(score(smoke("maml", benchmark))["adaptation_curve"]) == 40 + 1  # after the step
    assert len(score(smoke("pearl", benchmark))["adaptation_curve"]) == 2
    algorithm = smoke("maml", benchmark, initial_std=0.1)
    with pytest.raises(InputError, match="at most 1000"):
        score(algorithm, adaptation_episodes=1001)
    result = score(algorithm, goals=30, adaptation_episodes=20, adaptation_steps=3)
    *curve, last = [episode["average_return"] for episode in result["adaptation_curve"]]
    rounds = np.reshape(curve, (3, 20)).mean(axis=1)
    assert last > rounds[0]
    assert rounds[0] < rounds[1] < rounds[2] and result["per_task"]["navigation"]["episodes"] == 90


@pytest.mark.slow
def test_two_threads_learn_the_same_as_one_and_exactly_the_same_each_time():
    def learned(threads):
        algorithm = smoke("maml-ppo", make_benchmark("navigation", horizon=30), trials=8)
        with torch_threads(threads):
            train(algorithm, 3)
        return algorithm.agent.state_dict()

    torch.testing.assert_close(learned(2), learned(2), rtol=0, atol=0)
    torch.testing.assert_close(learned(2), learned(1), rtol=0, atol=1e-3)


@pytest.mark.slow
def test_a_gradient_step_on_a_trials_pulls_finds_a_better_arm():
    recipe = preset("maml", make_benchmark("bandit"), "default")
    algorithm = MAML(recipe.benchmark, recipe.config)
    assert recipe.config.episodes_per_step == 10
    untrained = score(algorithm)["average_return"]
    train(algorithm, 15)
    result = score(algorithm)
    assert result["protocol"]["adaptation_episodes"] == 10
    # A blind pull pays 1/2, and the best of five arms 5/6.
    assert max(untrained + 0.03, 0.6) < result["average_return"] < 5 / 6


@pytest.mark.slow
def test_a_gradient_step_helps_on_a_tabular_mdp():
    recipe = preset("maml", make_benchmark("tabular-mdp"), "default")
    algorithm = MAML(recipe.benchmark, recipe.config)
    train(algorithm, 5)
    result = score(algorithm, goals=100, adaptation_episodes=10, sampled_actions=True)
    assert result["average_return"] > 12  # blind play earns 10


@pytest.mark.slow
def test_a_bandits_log_has_the_return_of_one_pull(tmp_path):
    flags = "--preset smoke --sampler local --shards 1 --threads 1 --episodes-per-step 20"
    assert main(["train", "maml", "bandit", *flags.split(), "--log-dir", str(tmp_path / "a")]) == 0
    returns = [float(x) for name, x in rows(tmp_path / "a")[-1].items() if "AverageReturn" in name]
    assert returns and max(returns) <= 1
