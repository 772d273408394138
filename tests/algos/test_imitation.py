import json
import math
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box

from metarl import AIRLConfig, EnvSpec, InputError, gymnasium_benchmark, make_benchmark
from metarl.algos.imitation.rewards import (
    DIVERGENCE_WEIGHTS,
    AIRLReward,
    covariance_loss,
    discriminator_loss,
)
from metarl.cli.main import main
from metarl.evaluation.demonstrations import read_demonstrations
from metarl.learners.relabeller import Trajectories
from metarl.learners.replay import Transitions
from tests.toys import IMITATORS, demonstrate, score, smoke, train

RNG = np.random.default_rng


class Walk(gymnasium.Env):
    """The first entry of an observation is a place on a line, and 1 is the one to be at."""

    observation_space, action_space, max_episode_length = Box(-9, 9, (2,)), Box(-1, 1, (1,)), 8

    def __init__(self, pay=1):
        self.pay = pay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.uniform(-1, 0)
        return np.float32([self.place, self.np_random.random()]), {}

    def step(self, action):
        self.place += 0.5 * action[0]
        seen = np.float32([self.place, self.np_random.random()])
        return seen, -self.pay * abs(self.place - 1), False, False, {}


@pytest.fixture(scope="module")
def expert(tmp_path_factory):
    """A policy set by hand: a linear one that steps straight to 1. Its return is about -1.7."""
    algorithm = smoke("ppo", gymnasium_benchmark(Walk), policy_sizes=(), normalise_inputs=False)
    mean = algorithm.agent.policy.actions.mean
    mean.weight.data, mean.bias.data = torch.tensor([[-2.0, 0]]), torch.tensor([2.0])
    return demonstrate(algorithm, tmp_path_factory.mktemp("expert") / "walk.npz", episodes=10)


def learner(name, expert, pay=1, **settings):
    inner = {"learning_rate": 0.005, "discount": 0.8, "slots_per_family": 8}
    if name in ("gail", "airl", "f-irl-ppo"):
        # The first rewards only say "go right", and the policy must come back from its bound.
        inner |= {"slots_per_family": 24, "passes": 4, "overshoot_penalty": 1}
        inner |= {"learning_rate": 0.015, "final_learning_rate_scale": 1}
    else:
        inner |= {"collections": 8, "updates": 4, "reward_scale": 1}
    if name == "airl-sac":  # its discriminator needs a density that covers the expert's actions
        inner |= {"temperature": 1, "target_entropy": 0}
    reward = {"reward_updates": 10, "reward_learning_rate": 0.03, "reward_noise": 0.3}
    benchmark = gymnasium_benchmark(lambda: Walk(pay))
    return smoke(name, benchmark, demonstrations=expert, **inner | reward | settings)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings"),
    [(name, {}) for name in IMITATORS]
    + [("f-irl-ppo", {"divergence": d}) for d in ("reverse-kl", "jensen-shannon", "maxent")]
    + [("gail", {"state_only": True, "state_indices": [0]})],
)
def test_an_imitator_closes_most_of_the_gap_to_the_expert(name, settings, expert):
    algorithm = learner(name, expert, **settings)
    assert score(algorithm)["average_return"] < -10
    train(algorithm, 25 if hasattr(algorithm.config, "temperature") else 45)
    assert score(algorithm)["average_return"] > -3.7


@pytest.mark.slow
@pytest.mark.parametrize("name", IMITATORS)
def test_the_environments_reward_has_no_say(name, expert):
    honest, perverse = learner(name, expert), learner(name, expert, pay=-50)
    for algorithm in (honest, perverse):
        train(algorithm, 2)
    torch.testing.assert_close(
        honest.agent.state_dict(), perverse.agent.state_dict(), rtol=0, atol=0
    )


@pytest.mark.parametrize("name", ["gail", "airl", "f-irl"])
def test_the_reward_reads_only_the_chosen_state_indices(name, expert):
    steps = read_demonstrations(Path(expert), gymnasium_benchmark(Walk)).steps
    shifted = steps._replace(
        observations=steps.observations + np.float32([0, 1]),
        next_observations=steps.next_observations + np.float32([0, 1]),
    )
    for indices, same in (([0], True), ([1], False), ([], False)):
        reward = learner(name, expert, state_indices=indices).relabeller
        assert np.array_equal(reward.rewards(steps), reward.rewards(shifted)) == same


def test_the_discriminators_loss_is_the_cross_entropy_of_both_sides():
    beliefs = torch.tensor([0.9, 0.5, 0.2, 0.6])
    expected = -(math.log(0.9 * 0.5) + math.log(0.8 * 0.4)) / 2
    assert discriminator_loss(beliefs.logit()).item() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("divergence", "f"),
    [
        ("forward-kl", lambda u: u * u.log()),
        ("reverse-kl", lambda u: -u.log()),
        ("jensen-shannon", lambda u: u * u.log() - (1 + u) * ((1 + u) / 2).log()),
    ],
)
def test_f_irls_gradient_points_along_that_of_its_divergence(divergence, f):
    """With one step from a fixed start, the soft-optimal policy visits softmax(rewards)."""
    visits, expert = torch.tensor([1.0, 2, 3, 4]), torch.tensor([0.4, 0.1, 0.3, 0.2])
    rewards = visits.log().requires_grad_()
    own = rewards.softmax(0)
    [exact] = torch.autograd.grad((own * f(expert / own)).sum(), rewards)
    states = torch.arange(4).repeat_interleave(visits.long())[:, None]
    weights = DIVERGENCE_WEIGHTS[divergence]((expert / own).log().detach())
    [found] = torch.autograd.grad(covariance_loss(weights[states], rewards[states]), rewards)
    torch.testing.assert_close(found / found.norm(), exact / exact.norm())


def test_airls_logit_is_the_shaped_reward_less_the_policys_log_density():
    spec, config = EnvSpec(Box(-9, 9, (1,)), Box(-1, 1, (1,)), 1), AIRLConfig(reward_sizes=())
    reward = AIRLReward(spec, config, 0.5, lambda _, actions: torch.from_numpy(actions[:, 0]))
    reward._reward[1].weight.data = torch.tensor([[1.0, 10]])
    reward._helper[1].weight.data = torch.tensor([[2.0]])
    states, actions, following = np.float32([[1, 2], [0.5, -3], [4, 4]])[..., None]
    steps = Transitions(states, actions, np.zeros(2), following, np.array([False, True]))
    shaped = [1 + 5 + 0.5 * 8 - 2, 2 - 10 + 0 - 4]  # the second action is played as -1
    assert reward.rewards(steps).tolist() == shaped
    expected = discriminator_loss(torch.tensor([shaped[0] - 0.5, shaped[1] + 1]))
    assert reward._loss(steps, steps)[0].item() == pytest.approx(expected.item())


def test_sacs_density_of_a_given_action_is_the_one_that_it_was_sampled_with():
    policy, inputs = smoke("sac", make_benchmark("Pendulum-v1")).agent.policy, torch.randn(20, 3)
    actions, log_probs = policy.sample(inputs, policy.noise(inputs, RNG(0)))
    found = policy.log_prob(policy(inputs), policy.from_unit(actions.detach().numpy()))
    torch.testing.assert_close(found, log_probs, rtol=0, atol=1e-3)


def test_drawn_steps_share_a_trajectory_and_all_have_the_same_chance():
    labels = np.array([0, 10, 11, 12, 20, 21])
    drawn = Trajectories(Transitions(*[labels] * 5), np.array([1, 3, 2])).draw(6000, 3, RNG(0))
    assert (np.ptp(drawn.rewards // 10, axis=1) == 0).all()
    assert np.bincount(drawn.rewards.ravel())[labels] / 18_000 == pytest.approx(1 / 6, abs=0.015)


def test_demonstrations_are_the_scored_episodes_with_their_true_next_observations(expert, tmp_path):
    arrays = dict(np.load(expert))
    arrays["phases"] = np.array(["adaptation"] * 9 + ["scored"])
    np.savez(tmp_path / "last.npz", **arrays)
    steps, lengths = read_demonstrations(tmp_path / "last.npz", gymnasium_benchmark(Walk))
    assert lengths.tolist() == [8]
    np.testing.assert_equal(steps.observations, arrays["observations"][-8:])
    following = np.vstack([arrays["observations"][-7:], arrays["final_observations"][-1:]])
    np.testing.assert_equal(steps.next_observations, following)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda a: a.pop("lengths"), "isn't a file from `metarl evaluate.*lengths"),
        (lambda a: a.update(lengths=a["lengths"] + 1), "don't agree with its lengths"),
        (lambda a: a.update(actions=a["actions"] * np.nan), "actions in .* aren't all finite"),
        (lambda a: a.update(actions=a["actions"].astype(object)), "isn't a file from"),
        (lambda a: a.update(phases=np.full(10, "before")), "no scored episode"),
        (lambda a: a.update(padding=np.zeros(13_000_000)), "limit for demonstrations is 100 MB"),
    ],
)
def test_damaged_demonstrations_are_refused(damage, message, expert, tmp_path):
    arrays = dict(np.load(expert))
    damage(arrays)
    np.savez_compressed(tmp_path / "bad.npz", **arrays)
    with pytest.raises(InputError, match=message):
        read_demonstrations(tmp_path / "bad.npz", gymnasium_benchmark(Walk))


def test_a_file_that_doesnt_fit_is_refused_and_leaves_no_run(expert, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.npz").write_text("hello")
    for flags, message in [
        (
            ["--demonstrations", expert],
            "(2,) and actions of shape (1,), but CartPole-v1 has (4,) and ()",
        ),
        (["--demonstrations", "notes.npz"], "isn't a file from"),
        (["--demonstrations", "lost.npz", "--log-dir", "run"], "no file of demonstrations at lost"),
        ([], "gail needs --demonstrations"),
    ]:
        assert main(["train", "gail", "CartPole-v1", *flags]) != 0
        assert message in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [tmp_path / "notes.npz"]


@pytest.mark.slow
def test_a_run_resumes_and_is_scored_after_its_demonstrations_are_gone(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    small = ["CartPole-v1", "--preset", "smoke", "--horizon", "20"]
    assert main(["train", "ppo", *small, "--log-dir", "expert"]) == 0
    assert main(["evaluate", "expert", "--save-episodes", "shown.npz"]) == 0
    assert main(["train", "airl", *small, "--demonstrations", "shown.npz", "--log-dir", "run"]) == 0
    Path("shown.npz").unlink()
    assert main(["resume", "run", "--steps", "60"]) == 0
    capsys.readouterr()
    assert main(["evaluate", "run", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["protocol"]["steps"] == 60
