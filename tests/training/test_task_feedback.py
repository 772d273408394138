"""What a task sampler hears from training, and what the learners take from it."""

import dataclasses
from collections import Counter

import numpy as np
import pytest
import torch

import metarl
from metarl import InputError
from metarl.learners.config import PolicyGradientSettings
from metarl.learners.replay import EvenDraws, Replay, Transitions
from metarl.learners.signals import value_signals
from metarl.runs.snapshots import Snapshots
from metarl.sampling.outcomes import Outcomes
from metarl.tasks.catalog import with_task_sampler
from tests import toys
from tests.training.interrupting import Killed, plain, resume, start

BY_CRITIC = {"value_error", "positive_advantage", "td_error"}


class Listener(metarl.Curriculum):
    def __init__(self, source, reads_signals=True):
        super().__init__(source)
        self.reads_signals, self.heard = reads_signals, []

    def sample(self, n_tasks, with_replacement=False):
        return self.source.sample(n_tasks, with_replacement=True)

    def update(self, results):
        self.heard += results

    def log_columns(self):
        return {"Heard": len(self.heard), "Unknown": np.nan}


def navigation(**settings):
    return metarl.make_benchmark("navigation", horizon=5, **settings)


def epochs(algorithm, count):
    sampler, rows = metarl.LocalSampler(shards=1), []
    for _ in range(count):
        outcomes = algorithm.run_epoch(sampler, 0.0).outcomes
        rows.append(
            algorithm.aids.feedback.report(outcomes, algorithm.episodes_between_adaptations)
        )
    return rows


def test_results_by_hand():
    returns = np.array([[1.0, 3, 6, 8], [0, 0, 1, 1], [2, 2, 2, 4]])
    successes = np.where(returns > 3, 1, np.nan)
    outcomes = Outcomes(np.array(["f"] * 3), np.array(["a", "b", "a"]), returns, successes)
    a, b = outcomes.by_task({("f", "a"): {"g": 2.0}}, {("f", "b"): {"td_error": 0.5}}, at_once=2)
    assert (a, a.gain, a.parameters, a.signals) == (("f", "a", 3 / 8, 3.5, 8), 3, {"g": 2}, {})
    assert (b.gain, b.parameters, b.signals) == (1, {}, {"td_error": 0.5})
    assert a.returns.tolist() == returns[::2].tolist()
    assert a.successes.tolist() == [[0, 0, 1, 1], [0, 0, 0, 1]]
    assert [each.gain for each in outcomes.by_task()] == [4.5, 1]
    assert outcomes.by_task(at_once=4)[0].gain is None


def test_a_critics_signals_by_hand():
    rewards, values = torch.tensor([[1.0, 0.0]]), torch.tensor([[0.0, 4.0]])
    ends, config = (
        torch.tensor([[False, True]]),
        PolicyGradientSettings(discount=0.5, gae_lambda=0.5),
    )
    signals = value_signals(rewards, values, ends, torch.tensor([[0.0, 2.0]]), config)
    # The errors are 1 + 2 - 0 and 0 + 1 - 4, so the first advantage is 3 - 0.75.
    assert {name: own.tolist() for name, own in signals.items()} == {
        "value_error": [[2.25, 3]],
        "positive_advantage": [[2.25, 0]],
        "td_error": [[3, 3]],
    }


@pytest.mark.parametrize("name", ["sac", "td3", "dqn"])
def test_td_errors_by_hand_when_every_value_is_three(name):
    settings = {"discount": 0.5, "normalise_rewards": False, "reward_scale": 2.0}
    settings |= {"sac": {"temperature": 1e-9}, "dqn": {"dueling": False}}.get(name, {})
    algorithm = toys.smoke(name, toys.toy_for(name), slot_steps=10, **settings)
    learner = algorithm.learner
    networks = (
        (algorithm.agent, learner.target) if name == "dqn" else (learner.critics, learner.targets)
    )
    with torch.no_grad():
        for network in networks:
            *others, last_bias = network.parameters()
            for weights in others:
                weights.zero_()
            last_bias.fill_(3)
    batch = toys.play_on(algorithm.collector, metarl.LocalSampler(shards=1), algorithm.agent)
    expected = np.abs(2 * batch.rewards + 1.5 * ~batch.terminated - 3)
    assert algorithm.td_errors(batch) == pytest.approx(expected, abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings", "signals", "adapts"),
    [
        ("rl2", {}, BY_CRITIC, True),
        ("rl2-trpo", {"critic": "linear"}, BY_CRITIC, True),
        ("varibad", {}, BY_CRITIC, True),
        ("maml", {"critic": "linear"}, BY_CRITIC, True),
        ("maml-ppo", {"critic": "neural"}, BY_CRITIC, True),
        ("pearl", {"tasks": 4}, {"td_error"}, True),
        ("ppo", {"slot_steps": 2, "slots_per_family": 3, "overlap": True}, BY_CRITIC, False),
        ("a2c", {}, BY_CRITIC, False),
        ("sac", {"slot_steps": 5}, {"td_error"}, False),
        ("td3", {"slot_steps": 5}, {"td_error"}, False),
        ("pets", {}, set(), False),
    ],
)
def test_every_learner_reports_and_signals_change_nothing(name, settings, signals, adapts):
    def trained(reads_signals):
        benchmark = navigation()
        listener = Listener(benchmark.train, reads_signals)
        algorithm = toys.smoke(name, dataclasses.replace(benchmark, train=listener), **settings)
        return algorithm, listener.heard, epochs(algorithm, 3)

    algorithm, heard, rows = trained(True)
    assert heard and rows[-1]["TaskSampler/Heard"] == len(heard)
    assert "TaskSampler/Unknown" not in rows[-1]
    assert -0.5 <= rows[-1]["Tasks/x/Low"] <= rows[-1]["Tasks/x/High"] <= 0.5
    for result in heard:
        assert algorithm.benchmark.train.task_at(result.parameters).id == result.task_id
        assert result.signals.keys() == signals and (result.gain is not None) == adapts
        assert all(0 <= value < np.inf for value in result.signals.values())
        assert result.returns.mean() == result.average_return
    if name.startswith("maml"):
        before, after = np.split(heard[0].returns, 2, axis=1)
        assert heard[0].gain == pytest.approx(after.mean() - before.mean())

    deaf, unheard, _ = trained(False)
    assert unheard == heard and not any(result.signals for result in unheard)
    states = [plain(each.state_dict()) for each in (algorithm, deaf)]
    assert states[0]["held"].pop("_feedback")
    np.testing.assert_equal(*states)


def test_signals_are_means_over_a_tasks_steps_until_its_episode_ends():
    benchmark = navigation()
    listener = Listener(benchmark.train)

    class Reporting(metarl.PPO):
        def update(self, played, progress):
            self.report_signals(played.batch, step=played.batch.episode_steps)

        def take_statistics(self):
            return {}

    recipe = metarl.preset(
        "ppo", dataclasses.replace(benchmark, train=listener), "smoke", slot_steps=1
    )
    algorithm = Reporting(recipe.benchmark, recipe.config)
    epochs(algorithm, 10)
    assert [result.signals for result in listener.heard] == [{"step": 2.0}] * 2
    batch = toys.play_on(algorithm.collector, metarl.LocalSampler(shards=1), algorithm.agent)
    with pytest.raises(InputError, match=r"signal wrong must be \[slot, time\]"):
        algorithm.report_signals(batch, wrong=np.zeros(7))


def test_columns_must_be_numbers():
    listener = Listener(navigation().train)
    listener.log_columns = lambda: {"Name": "text"}
    with pytest.raises(InputError, match="log_columns must return a dict of numbers"):
        metarl.testing.check_task_sampler(listener)


def steps_paying(*rewards):
    zeros = np.zeros((len(rewards), 1))
    return Transitions(zeros, zeros, np.array(rewards), zeros, zeros[:, 0])


def test_a_batch_follows_the_weights_of_the_families_that_have_steps():
    replay, rng = Replay(toys.counter_spec(5), 4, 10), np.random.default_rng(0)
    for ring in range(3):
        replay.extend(ring, steps_paying(ring))
    draws = EvenDraws(replay, 6, np.array([0.3, 0, 0.1, 0.6]))
    batches = [draws.draw(rng) for _ in range(200)]
    assert all((steps.rewards == families[:, None]).all() for steps, families, _ in batches)
    counts = np.array([np.bincount(families, minlength=3) for _, families, _ in batches])
    assert set(counts[:, 0]) == {2, 3} and counts.mean(0) == pytest.approx([2.25, 0, 0.75], abs=0.1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings"), [("sac", {}), ("dqn", {"priority_exponent": 0.6}), ("pearl", {})]
)
@pytest.mark.parametrize(
    ("sampler", "share"),
    [({"task_weights": ["left=4"]}, 0.8), ({"task_sampler": "unsolved"}, 0.5)],
)
def test_off_policy_learners_replay_by_the_samplers_weights(name, settings, sampler, share):
    sizes = {"tasks": 10} if name == "pearl" else {"slots_per_family": 5, "warmup_steps": 0}
    benchmark = with_task_sampler(toys.toy_for(name), sampler)
    algorithm = toys.smoke(name, benchmark, updates=25, **sizes, **settings)
    rows, begin = Counter(), algorithm.learner._begin_update
    algorithm.learner._begin_update = lambda b: rows.update(b.families.tolist()) or begin(b)
    epochs(algorithm, 3 if name == "pearl" else 1)
    assert rows[0] / rows.total() == pytest.approx(share, abs=0.12)


def test_a_ring_gives_only_what_came_since():
    replay, rng = Replay(toys.counter_spec(5), 2, 4), np.random.default_rng(0)
    replay.extend(0, steps_paying(1, 2, 3))
    replay.extend(1, steps_paying(7, 8))
    since = replay.added * [1, 0]
    replay.extend(0, steps_paying(4, 5))
    rewards = replay.sample_since(np.arange(2), 50, since, rng).rewards
    assert list(map(set, rewards)) == [{4, 5}, {7, 8}]


@pytest.mark.slow
@pytest.mark.parametrize("overlap", [False, True])
def test_pearls_pool_follows_a_curriculum_and_no_replay_mixes_two_tasks(overlap):
    class Rightwards(Listener):
        def sample(self, n_tasks, with_replacement=False):
            xs = self.rng.uniform(*((0.3, 0.5) if self.heard else (-0.5, 0)), n_tasks)
            return [self.task_at({"x": x, "y": 0}) for x in xs]

    benchmark = navigation()
    steered = dataclasses.replace(benchmark, train=Rightwards(benchmark.train))
    algorithm = toys.smoke("pearl", steered, tasks=4, trials=4, updates=1, overlap=overlap)
    for epoch in range(8):
        epochs(algorithm, 1)
        if not epoch:
            assert all(task.params[0] < 0 for task in algorithm.pool.tasks)
        played = algorithm.replay.filled_rings
        for name in algorithm.replays:
            steps = algorithm._sample(name, played, 30, np.random.default_rng(0))
            offsets = steps.next_observations - algorithm.pool.goals[played, None]
            assert steps.rewards == pytest.approx(-np.linalg.norm(offsets, axis=2), abs=1e-5)
    assert all(task.params[0] > 0.3 for task in algorithm.pool.tasks)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "sampler", "settings", "steps", "collections"),
    [
        ("rl2", "alp-gmm", {"task_sampler_window": 10, "trials": 6, "overlap": True}, 480, 3),
        ("maml", "learnability", {"task_sampler_pool": 9}, 240, 5),
        ("ppo", "level-replay", {"task_sampler_pool": 9, "slot_steps": 2}, 24, 4),
        ("sac", "level-replay", {"task_sampler_pool": 3, "collections": 2, "slot_steps": 2}, 32, 5),
        ("pearl", "level-replay", {"task_sampler_pool": 9, "tasks": 5, "trials": 3}, 240, 7),
        ("pearl", "alp-gmm", {"task_sampler_window": 10, "tasks": 4, "overlap": True}, 360, 9),
    ],
)
def test_a_resume_is_exact(name, sampler, settings, steps, collections, tmp_path, read_progress):
    def build():
        return toys.smoke(name, navigation(), task_sampler=sampler, **settings)

    whole, broken = tmp_path / "whole", tmp_path / "broken"
    start(whole, build(), steps, goals=0)
    with pytest.raises(Killed):
        start(broken, build(), steps, collections, goals=0)
    with pytest.raises(Killed):
        resume(broken, collections)
    resume(broken)
    assert read_progress(broken) == read_progress(whole)
    np.testing.assert_equal(*(plain(Snapshots(run).load("last")) for run in (broken, whole)))


@pytest.mark.slow
def test_a_curriculum_learns_goals_that_even_draws_dont():
    def success(sampler):
        sizes = {"slots_per_family": 200, "policy_sizes": (32, 32), "critic_sizes": (32, 32)}
        rates = {"learning_rate": 2e-3, "passes": 4, "minibatches": 4}
        benchmark = metarl.make_benchmark("sparse-reach")
        recipe = metarl.preset("ppo", benchmark, task_sampler=sampler, **sizes, **rates)
        epochs(algorithm := metarl.PPO(recipe.benchmark, recipe.config), 25)
        return toys.score(algorithm)["success_rate"]

    assert success("level-replay") > max(3 * success("even"), 0.06)
