"""Several learners against one."""

import contextlib
import functools
import json

import numpy as np
import pytest
import torch

import metarl
from metarl import ExperimentContext, LocalSampler, TrainConfig, Trainer, make_benchmark
from metarl.learners.replay import Transitions
from metarl.runs.snapshots import Snapshots
from metarl.runs.storage import tensors_in
from metarl.sampling.collectors import Played
from metarl.system import distributed
from metarl.tasks.catalog import with_task_sampler
from tests.toys import smoke, toy_for
from tests.training.interrupting import Killed, Mortal, plain, resume, start
from tests.training.ranks import Ranks

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def team():
    with contextlib.closing(Ranks(3)) as pool:
        yield pool


def with_curriculum(name):
    return with_task_sampler(toy_for(name), {"task_sampler": "learning-progress"})


def test_every_rank_hears_the_signals_of_all(team, tmp_path):
    def scores(folder):
        benchmark = make_benchmark("navigation", horizon=5, task_sampler="level-replay")
        algorithm = smoke("rl2", benchmark, trials=8)
        context = ExperimentContext(tmp_path / folder / str(distributed.index))
        config = TrainConfig(steps=1, threads=1, evaluation_goals=0)
        Trainer(context).train(algorithm, LocalSampler(shards=5), config)
        return algorithm.benchmark.train.scores

    alone = scores("alone")
    assert np.isfinite(alone).sum() > 5
    for own in team.run(3, functools.partial(scores, "three")):
        np.testing.assert_allclose(own, alone, rtol=1e-4)


def assert_close(ours, theirs):
    torch.testing.assert_close(
        dict(tensors_in(ours)), dict(tensors_in(theirs)), rtol=2e-3, atol=2e-4
    )
    torch.testing.assert_close(ours["learner"], theirs["learner"], rtol=2e-3, atol=2e-4)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("ppo", {}),
        ("ppo", {"minibatches": 30, "random_start_steps": 4}),  # so some ranks have no row in one
        ("ppo", {"gradient_rule": "pcgrad", "critic_gradient_rule": "fairgrad"}),
        ("ppo", {"core": "transformer", "core_size": 8, "slot_steps": 7, "overlap": True}),
        ("rl2", {"aux_loss": ["reward"], "credit_across_episodes": True, "chunk_length": 6}),
        ("rl2", {"critic": "linear", "gradient_rule": "pcgrad"}),
        ("scout", {"object_bonus": 1.0}),
    ],
)
def test_ranks_with_uneven_shares_train_as_one_learner_on_the_joined_batch(
    name, settings, team, tmp_path, read_progress
):
    def trained(folder):
        sizes = {"slots_per_family": 4} if name == "ppo" else {"trials": 8}
        algorithm = smoke(
            name, toy_for(name) if name == "scout" else with_curriculum(name), **sizes | settings
        )
        config = TrainConfig(steps=161 if name == "ppo" else 321, threads=1, evaluation_goals=1)
        context = ExperimentContext(tmp_path / folder / str(distributed.index))
        Trainer(context).train(algorithm, LocalSampler(shards=5), config)
        return algorithm.state_dict()

    alone = trained("alone")
    for count in (2, 3):
        folder = f"{count} ranks"
        first, *others = team.run(count, functools.partial(trained, folder))
        assert_close(first, alone)
        assert first["rng"] == alone["rng"]
        for other in others:
            shared = ("agent", "learner", "tasks", "rng")
            np.testing.assert_equal(*(plain([each[k] for k in shared]) for each in (other, first)))
        assert [path.name for path in (tmp_path / folder).iterdir()] == ["0"]
        logs = (read_progress(tmp_path / each / "0") for each in (folder, "alone"))
        for ours, theirs in zip(*logs, strict=True):
            ours, theirs = ({k: float(x) for k, x in row.items() if x} for row in (ours, theirs))
            assert ours == pytest.approx(theirs, rel=0.01, abs=0.01)


@pytest.mark.parametrize("settings", [{}, {"gradient_rule": "pcgrad", "batch_size": 4}])
@pytest.mark.parametrize("cuts", [(3,), (1, 6)])
def test_sac_on_ranks_replays_updates_as_on_the_joined_replay(cuts, settings, team):
    def trained():
        algorithm = smoke("sac", toy_for("sac"), slots_per_family=4, updates=5, **settings)
        sampler, rng = LocalSampler(shards=1), np.random.default_rng(0)
        with pytest.MonkeyPatch.context() as patch:  # each plays the whole batch, and keeps a part
            patch.setattr(distributed, "own", lambda items: items)
            shards = sampler.start(algorithm.agent, algorithm.benchmark.train.sample(2) * 4, rng)
        batch = sampler.collect(algorithm.agent, shards)[0]
        if distributed.count > 1:
            batch.valid[np.digitize(np.arange(8), cuts) != distributed.index] = False
            batch.rewards[~batch.valid] = 0
        algorithm.collector.steps = distributed.total(batch.n_steps)
        algorithm.update(Played(batch, None, []), 0)
        return algorithm.state_dict(), algorithm.take_statistics()

    alone, expected = trained()
    for state, statistics in team.run(len(cuts) + 1, trained):
        assert_close(state, alone)
        assert statistics == pytest.approx(expected, rel=1e-3)
        assert state["rng"] == alone["rng"]


RESUMED = [
    ("rl2", {}, 640),
    ("ppo", {"slots_per_family": 3, "slot_steps": 7, "overlap": True}, 200),
    ("sac", {"slots_per_family": 3, "slot_steps": 3, "collections": 2, "replay_size": 50}, 140),
]


def build(name, settings):
    return smoke(name, make_benchmark("navigation", horizon=10), **settings)


@pytest.mark.parametrize(("name", "settings", "steps"), RESUMED)
def test_a_resume_with_the_same_count_is_exact(
    name, settings, steps, team, tmp_path, read_progress
):
    def finished():
        whole, broken = (tmp_path / each for each in ("whole", "broken"))
        own = {run: run if distributed.writes() else tmp_path / "unused" for run in (whole, broken)}
        unbroken = start(own[whole], build(name, settings), steps, goals=0)
        with pytest.raises(Killed):
            start(own[broken], build(name, settings), steps, 7 if name == "sac" else 3, 0)
        distributed.meet()
        replays = (each.replays.values() for each in (unbroken, resume(broken)))
        return [[replay.news(None) for replay in each] for each in replays]

    for unbroken, resumed in team.run(2, finished):
        np.testing.assert_equal(resumed, unbroken)
    runs = tmp_path / "broken", tmp_path / "whole"
    assert "Resuming" in (runs[0] / "debug.log").read_text()
    assert read_progress(runs[0]) == read_progress(runs[1])
    np.testing.assert_equal(*(plain(Snapshots(run).load("last")) for run in runs))


@pytest.mark.parametrize(("before", "after"), [(2, 1), (1, 2), (2, 3)])
def test_another_count_carries_on_with_every_transition(before, after, team, tmp_path):
    def rewards_of(algorithm):
        replay = algorithm.replays["replay"]
        rows: Transitions = replay.at(np.zeros(1, int), np.arange(replay.sizes[0])[None])
        return rows.rewards.ravel().tolist()

    def begun():
        run = tmp_path / ("run" if distributed.writes() else "unused")
        algorithm = build("sac", {"slots_per_family": 3, "slot_steps": 3, "collections": 2})
        return rewards_of(start(run, algorithm, 36, goals=0))

    def carried_on():
        trainer, sampler = Trainer(), Mortal()
        loaded = rewards_of(trainer.restore(tmp_path / "run"))
        sampler.shards = max(after, 2)
        trainer.resume(sampler, steps=72)
        distributed.meet()
        return loaded, rewards_of(Trainer().restore(tmp_path / "run"))

    saved = np.concatenate(team.run(before, begun))
    loaded, finally_saved = map(np.concatenate, zip(*team.run(after, carried_on), strict=True))
    assert sorted(loaded) == sorted(saved) and len(finally_saved) == 72
    notice = f"the count of learners was {before} at an earlier launch and is {after} now"
    assert notice in (tmp_path / "run/debug.log").read_text()
    config = json.loads((tmp_path / "run/config.json").read_text())
    assert config["sampler"]["learners"] == after


def test_a_replay_that_has_wrapped_round_is_dealt_out_without_a_stray_row(team, tmp_path):
    def rows_of(algorithm):
        return {row.tobytes() for row in algorithm.replays["replay"].news(None)["rows"]}

    settings = {"slots_per_family": 3, "slot_steps": 3, "collections": 2, "replay_size": 11}
    saved = rows_of(start(tmp_path, build("sac", settings), 36, goals=0))
    shares = team.run(3, lambda: rows_of(Trainer().restore(tmp_path)))
    assert set.union(*shares) == saved and sum(map(len, shares)) == 11


def test_ranks_that_come_apart_end_the_run(team, tmp_path):
    class Partial(metarl.RL2):
        def train_epoch(self, sampler, progress):
            result = super().train_epoch(sampler, progress)
            self.agent.policy.actions.log_std.data += 1e-3 * float(result.outcomes.returns.mean())
            return result

    def trained():
        algorithm = Partial(toy_for("rl2"), smoke("rl2", toy_for("rl2")).config)
        start(tmp_path / str(distributed.index), algorithm, 1, goals=0)

    with pytest.raises(metarl.WorkerError, match=r"no longer agree on agent/.*log_std"):
        team.run(2, trained)
