import copy

import numpy as np
import pytest
import torch

from metarl import LocalSampler, make_benchmark
from metarl.learners.config import VIMESettings
from metarl.learners.relabeller import Trajectories
from metarl.learners.replay import Transitions
from metarl.learners.vime import VIME, BayesianNetwork
from tests.toys import meta_batch_of, smoke, train

RNG = np.random.default_rng
SPEC = make_benchmark("navigation").spec


def belief(network):
    means, log_stds = (
        torch.cat([x.ravel() for x in xs]) for xs in (network.means, network.log_stds)
    )
    return torch.distributions.Normal(means, log_stds.exp())


def test_information_gain_is_the_divergence_after_a_newton_step_on_each_row():
    torch.manual_seed(0)
    network, inputs, targets = BayesianNetwork([3, 5, 2]), torch.randn(4, 3), torch.randn(4, 2)
    for log_stds in network.log_stds:
        log_stds.data += torch.randn_like(log_stds)
    found = network.information_gain(inputs, lambda outputs: (outputs - targets).square().sum(-1))
    for row in range(4):
        moved = copy.deepcopy(network)
        first, second = moved.means
        outputs = (inputs[row] @ first[:-1] + first[-1]).relu() @ second[:-1] + second[-1]
        (outputs - targets[row]).square().sum().backward()
        for mean, log_std in zip(moved.means, moved.log_stds, strict=True):
            mean.data -= (2 * log_std.data).exp() * mean.grad
        expected = torch.distributions.kl_divergence(belief(moved), belief(network)).sum()
        assert found[row].item() == pytest.approx(expected.item(), rel=1e-3)


def test_the_divergence_from_the_prior_and_the_deviation_of_sampled_outputs():
    torch.manual_seed(0)
    network = BayesianNetwork([2, 1])
    expected = torch.distributions.kl_divergence(
        belief(network), torch.distributions.Normal(0, 0.5)
    )
    assert network.divergence_from_prior().item() == pytest.approx(expected.sum().item())
    outputs = network.sample(torch.full((5000, 2), 2.0), RNG(0))
    assert outputs.std().item() == pytest.approx(0.05 * (4 + 4 + 1) ** 0.5, rel=0.05)


def walks(rng, centre=0.0, rewards=None):
    states = rng.normal(centre, 0.2, (400, 2)).astype(np.float32)
    actions = rng.uniform(-0.1, 0.1, (400, 2)).astype(np.float32)
    steps = Transitions(states, actions, np.zeros(400), states + actions, np.zeros(400, bool))
    return Trajectories(
        steps._replace(rewards=rewards(steps)) if rewards else steps, np.full(40, 10)
    )


@pytest.mark.slow
@pytest.mark.parametrize("model", ["forward", "inverse"])
def test_the_bonus_is_eta_where_the_model_has_been_and_more_elsewhere_until_it_goes(model):
    torch.manual_seed(0)
    rng, vime = RNG(0), VIME(SPEC, VIMESettings(vime=model, vime_eta=0.5, vime_updates=200), 0.9)
    home, away = walks(rng), walks(rng, centre=1)
    assert not vime.rewards(home.steps).any()
    vime.learn(home, rng)
    assert np.median(vime.rewards(home.steps)) == pytest.approx(0.5, rel=0.02)
    assert np.median(vime.rewards(away.steps)) > 2.5
    before = vime.curiosity.gains(away.steps).median()
    vime.learn(away, rng)
    assert vime.curiosity.gains(away.steps).median() < before / 5


@pytest.mark.slow
@pytest.mark.parametrize(("rate", "sign", "move"), [(1, 1, 1), (1, -1, -1), (1, 0, 0), (0, 1, 0)])
def test_a_learned_eta_rises_where_novelty_pays_and_falls_where_it_costs(rate, sign, move):
    torch.manual_seed(0)
    rng, vime = RNG(0), VIME(SPEC, VIMESettings(vime="forward", vime_eta_rate=rate), 0.9)
    vime.learn(walks(rng), rng)
    before = vime.curiosity.log_eta.item()
    vime.learn(walks(rng, rewards=lambda s: sign * vime.curiosity.novelty(s).numpy()), rng)
    assert vime.curiosity.log_eta.item() - before == pytest.approx(move, abs=1e-3)


def test_mamls_update_repeats_the_inner_step_that_the_bonus_drove():
    benchmark = make_benchmark("sparse-navigation", horizon=10)
    algorithm = smoke("maml", benchmark, vime="forward", vime_updates=5, inner_learning_rate=0.1)
    train(algorithm, 1)
    tasks = benchmark.train.sample(algorithm.config.trials)
    before, after = batches = algorithm.collect(LocalSampler(shards=1), tasks)
    assert not before.rewards.any()
    log_stds = [batch.agent_infos["distribution"][..., 2:] for batch in (before, after)]
    assert np.abs(log_stds[0] - log_stds[1]).max() > 1e-3
    meta_batch = meta_batch_of(algorithm, batches)
    [[part]] = meta_batch.minibatches(1, 1, RNG(0))
    torch.testing.assert_close(meta_batch.distributions(part), part["distributions"])


# With no reward, TRPO takes full steps on its critic's noise. These keep it from wandering off.
STEADY = {"slots_per_family": 48, "max_kl": 0.005, "fisher_share": 1, "cg_iterations": 10}


@pytest.mark.slow
@pytest.mark.parametrize(("name", "changes"), [("ppo", {}), ("trpo", STEADY | {"gae_lambda": 1})])
def test_the_bonus_takes_a_policy_further_and_stays_out_of_the_log(name, changes):
    def reach(vime):
        benchmark = make_benchmark("sparse-navigation", horizon=20, goal_distance=9)
        settings = {"slots_per_family": 16, "initial_std": 0.05, "vime_updates": 30} | changes
        algorithm, sampler = smoke(name, benchmark, vime=vime, **settings), LocalSampler(shards=1)
        distances = []
        for _ in range(20):
            assert not algorithm.run_epoch(sampler, 0).outcomes.returns.any()
            [shard] = algorithm.collector._turn.shards
            distances.append(np.linalg.norm(shard.underway.observations, axis=1).mean())
        return max(distances)

    assert reach("forward") > 1.5 * reach("off")


def test_sparse_navigation_pays_only_near_a_goal_on_its_half_circle():
    benchmark = make_benchmark("sparse-navigation", goal_distance=1, goal_radius=0.25, horizon=14)
    tasks = benchmark.train.sample(20)
    goals, everyone = np.array([task.params for task in tasks]), np.ones(20, bool)
    assert np.allclose(np.linalg.norm(goals, axis=1), 1) and (goals[:, 1] >= 0).all()
    slots = tasks[0].make_env.open(benchmark.spec)
    slots.set_tasks(tasks)
    slots.reset(everyone, RNG(0))
    steps = [slots.step(0.1 * goals, everyone, RNG(0)) for _ in range(14)]
    assert [step.rewards.mean() for step in steps] == [0] * 7 + [1] * 5 + [0] * 2
    assert not any(step.terminated.any() for step in steps) and steps[-1].truncated.all()
