import csv
import json
import math

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box

import metarl
from metarl import InputError, LocalSampler, gymnasium_benchmark, make_benchmark
from metarl.algos.pets.agent import cem, shooting
from metarl.algos.pets.learner import TrialReplay
from metarl.algos.pets.model import Prediction, context_of
from metarl.cli.main import main
from metarl.envs.continuous import HiddenPendulum
from tests.toys import score, smoke, train

OPTIMA = torch.tensor([[[0.5, -0.3], [0.2, 0.9]], [[-0.8, 0.0], [1.7, -0.4]]])


def closeness(plans):
    return -(plans - OPTIMA[:, None]).square().sum((2, 3))


def test_cem_finds_each_slots_optimum_within_the_bounds():
    found = cem(closeness, torch.zeros(2, 2, 2), 400, 20, np.random.default_rng(0))
    torch.testing.assert_close(found, OPTIMA.clamp(-1, 1), atol=0.01, rtol=0)


def test_cem_gets_past_a_nearer_local_optimum():
    def two_peaks(plans):
        near, far = ((plans - place).square().sum((2, 3)) for place in (0.1, -0.7))
        return torch.maximum(1 - 20 * near, 2 - 20 * far)

    found = cem(two_peaks, torch.zeros(1, 2, 1), 200, 10, np.random.default_rng(0))
    torch.testing.assert_close(found, torch.full((1, 2, 1), -0.7), atol=0.01, rtol=0)


def test_shooting_returns_the_best_of_its_candidates():
    tried = []
    best = shooting(
        lambda plans: tried.append(closeness(plans)) or tried[0],
        OPTIMA.shape,
        50,
        np.random.default_rng(0),
    )
    assert closeness(best[:, None])[:, 0].tolist() == tried[0].max(1).values.tolist()


def test_the_losses_match_worked_numbers():
    prediction = Prediction(
        torch.tensor([[1.0, 3.0]]), torch.tensor([[0.0, math.log(2)]]), torch.zeros(1)
    )
    errors = prediction.errors(torch.tensor([[0.0, 1.0]]), torch.ones(1))
    assert {name: error.item() for name, error in errors.items()} == pytest.approx(
        {
            "ObservationError": 1,
            "RewardError": 4,
            "SpreadLoss": (0.5 + 0.5 + math.log(2)) / 2,
            "EndingLoss": math.log(2),
        }
    )
    # Guesses of 2 and -1, with weights of 2 and 1, beside the guess of 0.
    assert context_of(torch.tensor([2.0 * 2 - 1, 2 + 1])).tolist() == [0.75]


def test_imagined_returns_follow_each_member_and_stop_at_termination(monkeypatch):
    agent = smoke("pets", gymnasium_benchmark(Slider, horizon=5), members=2).agent
    calls, speeds = [], torch.tensor([1.0, 2.0])[:, None, None]

    def known(observations, actions, contexts):
        calls.append(actions.shape)
        mean = torch.cat([speeds * actions, observations], -1)
        return Prediction(mean, torch.zeros_like(mean), 1e3 * (observations[..., 0] - 1.5))

    monkeypatch.setattr(agent.model, "forward", known)
    plans = torch.tensor([1.0, 0.0])[None, :, None, None].expand(2, 2, 3, 1)
    starts, contexts = torch.tensor([[0.0], [1.0]]), torch.zeros(2, 2, 0)
    returns = agent.imagined_returns(starts, contexts, plans, torch.zeros(3, 2, 1, 1))
    # A step earns the place that it starts from, and ends the episode if that is past 1.5.
    assert returns.tolist() == [[((0 + 1 + 2) + (0 + 2)) / 2, 0], [((1 + 2) + (1 + 3)) / 2, 3]]
    assert calls == [(2, 2 * 2, 1)] * 3  # one pass a step for all members, slots and candidates


class Slider(gymnasium.Env):
    """It pays for standing at 0. The motor's `direction` is hidden."""

    observation_space, action_space = Box(-9, 9, (1,)), Box(-1, 1, (1,))

    def __init__(self, direction=1.0):
        self.direction = direction

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.choice([-1.0, 1.0], 1)
        return self.place, {}

    def step(self, action):
        self.place = self.place + 0.5 * self.direction * action
        return self.place, -abs(self.place[0]), False, False, {}


def either_way():
    splits = [[{"direction": d} for d in pair] for pair in ((-0.9, -1.1, 0.9, 1.1), (-1, 1))]
    return gymnasium_benchmark(Slider, train=splits[0], test=splits[1], horizon=10)


def learned(benchmark, **settings):
    sizes = {"trials": 8, "updates": 300, "batch_size": 64, "model_sizes": (32, 32)}
    algorithm = smoke("pets", benchmark, candidates=100, **sizes | settings)
    train(algorithm, 3)
    return algorithm


@pytest.mark.slow
@pytest.mark.parametrize("planner", ["cem", "shooting"])
def test_it_learns_a_task_from_its_steps_alone(planner):
    algorithm = learned(gymnasium_benchmark(Slider, horizon=10), planner=planner)
    assert score(algorithm)["average_return"] > -2  # -0.5 at best, and -10 standing still


@pytest.mark.slow
def test_the_context_finds_out_which_way_a_held_out_motor_turns():
    protocol = {"goals": 2, "adaptation_episodes": 1, "episodes": 4}
    assert score(learned(either_way()), **protocol)["average_return"] > -2
    assert score(learned(either_way(), latent_size=0), **protocol)["average_return"] < -6


def test_the_step_across_a_reset_is_no_evidence():
    agent, seen = smoke("pets", either_way()).agent, np.ones((2, 1), np.float32)
    with torch.inference_mode():
        memory = agent.act(agent.initial_state(["", ""]), seen, None)[2]
        memory = agent.begin_episode(memory, np.array([True, False]), None)
        evidence = agent.act(memory, -seen, None)[2]["evidence"]
    assert evidence.any(axis=(1, 2)).tolist() == [False, True]


@pytest.mark.parametrize("capacity", [7, 25, 33, 1000])
def test_replay_pairs_each_stretch_with_steps_of_the_same_trial(capacity):
    benchmark, sampler, rng = either_way(), LocalSampler(shards=1), np.random.default_rng(0)
    agent, replay = smoke("pets", benchmark).agent, TrialReplay(benchmark.spec, capacity)
    for length in (10, 4, 9):
        shards = sampler.start(agent, benchmark.train.sample(3), rng)
        batch = sampler.collect(agent, shards, episode_length=length)[0]
        batch.rewards[:] = rng.random((3, 1))  # a mark of the trial
        replay.add(batch)
        stretches, targets = replay.sample(50, 6, rng)
        assert (np.hstack([stretches.rewards, targets.rewards]) == targets.rewards[:, :1]).all()
    assert len(np.unique(targets.rewards)) >= min(capacity // 10, 6)


def test_the_pendulums_task_sets_its_mass_its_length_and_its_motor():
    def speed(task):
        env = HiddenPendulum()
        env.set_task(task)
        env.reset(seed=0)
        env.state = np.zeros(2)
        return env.step(np.ones(1, np.float32))[0][2]

    assert speed([1.25, 0.8, -1]) == pytest.approx(-0.05 * 3 / (1.25 * 0.8**2))
    benchmark = make_benchmark("pendulum-dynamics")
    drawn = [{tuple(t.params) for t in split.sample(50)} for split in benchmark.splits.values()]
    assert len(set.union(*drawn)) == 150 and {task[2] for task in drawn[0]} == {-1, 1}


@pytest.mark.slow
def test_one_report_compares_planners_at_several_snapshots(tmp_path, monkeypatch, capsys):
    def returned(flags):
        capsys.readouterr()
        assert main(f"evaluate run --episodes 1 --sampler local --save --json {flags}".split()) == 0
        return json.loads(capsys.readouterr().out)["average_return"]

    monkeypatch.chdir(tmp_path)
    words = "train pets Pendulum-v1 --horizon 10 --preset smoke --sampler local --log-dir run"
    assert main([*words.split(), "--snapshot-mode", "all"]) == 0
    own = returned("")
    found = [
        returned(f"--from-epoch {epoch} {planner}")
        for planner in ("--candidates 20", "--planner shooting --plan-horizon 2")
        for epoch in (0, 1)
    ]
    assert len({own, *found}) == 5
    assert json.loads((tmp_path / "run/evaluation-train.json").read_text())["average_return"] == own
    assert main(["report", "run"]) == 0
    with (tmp_path / "report/table-planners.csv").open() as file:
        rows = [(r["planner"], r["steps"], float(r["mean"])) for r in csv.DictReader(file)]
    assert rows == [
        ("cem, horizon 3, 20 candidates, 2 iterations", "20", found[0]),
        ("cem, horizon 3, 20 candidates, 2 iterations", "40", found[1]),
        ("cem, horizon 3, 8 candidates, 2 iterations", "40", own),
        ("shooting, horizon 2, 8 candidates", "20", found[2]),
        ("shooting, horizon 2, 8 candidates", "40", found[3]),
    ]
    assert "shooting, horizon 2" in (tmp_path / "report/report.html").read_text()


def test_a_policy_that_does_not_plan_refuses_a_planner(capsys):
    assert main(["evaluate", "rl2-gridworld", "--planner", "shooting"]) == 2
    assert "rl2 doesn't plan" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "message"), [("CartPole-v1", "continuous actions.*try ppo"), ("bandit", "continuous")]
)
def test_it_refuses_actions_that_it_cannot_plan(name, message):
    with pytest.raises(InputError, match=message):
        metarl.PETS(make_benchmark(name))
