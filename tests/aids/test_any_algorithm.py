"""Aids are the run's: any algorithm gets them by one flag, and loses them by another."""

import copy
import dataclasses
import json
from dataclasses import dataclass

import numpy as np
import pytest
import torch

import metarl
from metarl.aids.config import aids_in_use
from metarl.registry import ALGORITHMS
from tests.aids.scratch import Borrowing, Fading, LastReward, Linear, Nearer, Reinforce, Squares
from tests.toys import IMITATORS, OFFLINE

ML10 = {
    "action_repeat": 2,
    "episode_length": 160,
    "disguise": 0.08,
    "success_bonus": 3.0,
    "offsets": True,
    "frame_differences": True,
    "orientations": False,
    "reward_slope": True,
    "task_sampler": "unsolved",
}
CRITIC = {"critic_sees_goal": True, "critic_sees_family": True}


@pytest.fixture(scope="module")
def families():
    """As ML10, but quicker to build."""
    split = {"train_families": ["reach-v3", "drawer-close-v3"], "test_families": ["push-v3"]}
    return metarl.make_benchmark("metaworld", **split)


@pytest.fixture
def navigation():
    return metarl.make_benchmark("navigation", horizon=6)


def built(algorithm, benchmark, preset="default", **flags):
    recipe = metarl.preset(algorithm, benchmark, preset, **flags)
    return metarl.algorithm_class(algorithm)(recipe.benchmark, recipe.config)


def in_use(*arguments, **flags):
    return aids_in_use(built(*arguments, **flags).aids.record())


def epoch(algorithm):
    return algorithm.run_epoch(metarl.LocalSampler(shards=1), 0)


@pytest.mark.slow
def test_by_default_built_ins_and_their_subclasses_have_aids_and_no_others_do(families):
    class Mine(metarl.RL2):
        pass

    tuned = {name: value for name, value in ML10.items() if name != "success_bonus"}
    tuned |= CRITIC | {"coarse_physics": 2}
    assert in_use("rl2", families) == in_use(Mine, families) == tuned
    assert in_use(Reinforce, families) == in_use(Borrowing, families) == {}
    assert built(Borrowing, families).config.action_repeat == 1


def test_all_gives_each_algorithm_those_that_it_has_a_use_for(families):
    assert (
        in_use(Reinforce, families, aids="all") == in_use(Borrowing, families, aids="all") == ML10
    )
    assert in_use("rl2", families, aids="all") == ML10 | CRITIC
    assert in_use("pearl", families, aids="all") == ML10 | {"goal_weight": 0.1}
    assert in_use("maml", families, aids="all").keys() == (ML10 | CRITIC).keys() - {"reward_slope"}


def test_an_aids_own_flag_overrides_either_set(families):
    assert in_use(Reinforce, families, aids="none", offsets=True) == {"offsets": True}
    changed = in_use(Reinforce, families, aids="all", task_sampler="even", action_repeat=1)
    assert changed.keys() == ML10.keys() - {"task_sampler", "action_repeat"}


@pytest.mark.parametrize("name", ["rl2", "scout", "varibad", "maml", "pearl", "pets", "ppo", "sac"])
def test_none_gives_the_plain_problem(name, families):
    algorithm = built(name, families, aids="none")
    assert aids_in_use(algorithm.aids.record()) == algorithm.aids.parts == {}
    assert algorithm.agent.spec is families.spec and algorithm.agent.action_repeat == 1
    assert not algorithm.benchmark.train.takes_feedback


def test_none_takes_the_goal_loss_and_a_subclasss_declared_aids_too(families):
    @dataclass(frozen=True)
    class Config(metarl.RL2Config):
        action_repeat: int = 5

    class Mine(metarl.RL2):
        config_type = Config

    room = metarl.make_benchmark("dark-room")
    assert in_use("rl2", room) == {"critic_sees_goal": True, "aux_loss": ["goal"]}
    assert not built("rl2", room, aids="none").learner.policy_update.aux_losses
    assert in_use("rl2", room, aids="none", aux_loss=["goal", "reward"]) == {"aux_loss": ["goal"]}
    assert in_use(Mine, families)["action_repeat"] == 5 and not in_use(Mine, families, aids="none")


@pytest.mark.parametrize("aids", ["none", "all"])
def test_only_an_aided_critic_depends_on_the_goal_or_the_family(aids, families):
    algorithm, sampler = built("rl2", families, "smoke", aids=aids), metarl.LocalSampler(shards=1)
    shards = sampler.start(algorithm.agent, families.train.sample(2), algorithm.rng)
    batch, _ = sampler.collect(algorithm.agent, shards, episode_length=4)

    def values(**changes):
        experience = algorithm.experience(dataclasses.replace(batch, **changes))
        return algorithm.learner.critic.values(experience)[0]

    moved = values(env_infos={"goal": batch.env_infos["goal"] + 0.3})
    for other in (moved, values(families=batch.families[::-1])):
        assert values().equal(other) == (aids == "none")


def test_a_preset_covers_the_same_simulated_steps_at_any_action_repeat(families):
    tuned, plain = (metarl.preset("rl2", families, "quick", aids=a).config for a in (None, "none"))
    assert (tuned.discount, tuned.gae_lambda, tuned.trials) == (0.96, 0.75, 30)
    assert (plain.discount**2, plain.gae_lambda**2) == pytest.approx((0.96, 0.75), abs=2e-4)
    assert plain.trials == 10
    assert metarl.preset("rl2", families, aids="none", discount=0.9).config.discount == 0.9
    assert metarl.preset("sac", families, aids="none").config.slot_steps == 4 * 20
    assert metarl.preset("td3", families, aids="all").config.discount == pytest.approx(0.99**2)


def test_an_algorithm_from_scratch_trains_with_all_of_them(families):
    algorithm = built(Reinforce, families, aids="all", trials=6, object_bonus=1.0)
    result, spec, batch = epoch(algorithm), algorithm.benchmark.spec, algorithm.batch
    assert spec.observation_size == 39 + 4 + 4 and spec.observation_space.shape == (47,)
    assert batch.observations.shape == (6, 80, 47) and result.steps == 6 * 160
    assert (batch.agent_infos["seen"] == batch.observations).all()
    assert batch.observations[..., 39:].any(axis=(0, 1)).all()
    assert not batch.observations[..., 7:11].any()
    assert np.abs(batch.observations[..., 18:21]).max() < 0.05  # changes, and not places
    assert all(hasattr(task.params, "mirrored") for task in algorithm.shards[0].tasks)
    # The bonuses reach the learner, and neither the policy nor the log.
    assert (batch.rewards > batch.raw_rewards).all()
    assert (batch.agent_infos["earned"][:, 1:] == batch.raw_rewards[:, :-1]).all()
    assert result.outcomes.returns[:, 0] == pytest.approx(batch.raw_rewards.sum(axis=1))


def test_a_score_has_the_features_and_the_repeat_and_no_other_aid(navigation):
    aids = {"aid": [Squares, Fading, Nearer], "episode_length": 2, "random_start_steps": 3}
    algorithm, batches = built(Reinforce, navigation, action_repeat=2, **aids), []
    protocol = metarl.EvaluationProtocol(goals=3, adaptation_episodes=0, episodes=1)
    evaluator = metarl.MetaEvaluator(algorithm.benchmark, protocol=protocol)
    sampler = algorithm.aids.around(metarl.LocalSampler(shards=1))  # as in `train_epoch`
    evaluator.evaluate(
        algorithm.agent, sampler, listeners=[lambda batch, *_: batches.append(batch)]
    )
    [batch] = batches
    assert batch.observations.shape == (3, 3, 3) and not batch.observations[:, 0].any()
    assert (batch.rewards == batch.raw_rewards).all() and batch.n_steps == 3 * 6
    assert np.abs(batch.env_infos["goal"]).max() > 0.1


@pytest.mark.parametrize("name", [Reinforce, "rl2", "varibad", "pearl", "ppo", "sac", "td3"])
def test_users_aids_of_each_kind_apply_to_any_algorithm(name, navigation, monkeypatch):
    aids = [LastReward, Squares, Fading, Nearer]
    algorithm, batches = built(name, navigation, "smoke", aid=aids, aid_bonus=7.0), []
    rewarded = algorithm.aids.rewarded
    monkeypatch.setattr(
        algorithm.aids, "rewarded", lambda batch: batches.append(rewarded(batch)) or batches[-1]
    )
    epoch(algorithm)
    first = batches[0]
    assert first.rewards[first.valid] == pytest.approx(first.raw_rewards[first.valid] + 7)
    assert np.abs(first.env_infos["goal"]).max() <= 0.05
    # Columns that come from rewards go last, whatever the order of the aids.
    after = first.next_observations[first.valid]
    assert after[:, 2] == pytest.approx(after[:, 0] ** 2)
    assert after[:, 3] == pytest.approx(first.raw_rewards[first.valid])


def test_mamls_bonus_counts_after_the_inner_step_alone(navigation, monkeypatch):
    def advantages(**flags):
        algorithm, seen = built("maml", copy.deepcopy(navigation), "smoke", **flags), []
        monkeypatch.setattr(
            algorithm.learner, "update", lambda rounds, *_: seen.extend(rounds) or {}
        )
        epoch(algorithm)
        return seen[0]["advantages"], seen[1]["outer_advantages"]

    class Rightwards(metarl.Aid):
        def rewards(self, batch):
            return batch.rewards + 10 * batch.actions[..., 0]

    plain, aided = advantages(), advantages(aid=[Rightwards])
    assert plain[0].equal(aided[0]) and not plain[1].allclose(aided[1], atol=0.01)


@pytest.mark.parametrize(
    ("name", "flags", "message"),
    [
        (
            Reinforce,
            {"critic_sees_goal": True},
            "can't take the aid critic_sees_goal: only a learner",
        ),
        (Borrowing, {"goal_weight": 1.0}, "can't take the aid goal_weight"),
        ("rl2", {"goal_weight": 1.0}, "--aux-loss goal"),
        ("sac", {"critic_sees_goal": True}, "sac can't take the aid critic_sees_goal"),
        ("maml", {"aid": [LastReward]}, "can't take the aid LastReward: it adapts by its gradient"),
        ("pets", {"success_bonus": 1.0}, "can't take the aid success_bonus"),
        ("gail", {"action_repeat": 2}, "can't take the aid action_repeat"),
        (Reinforce, {"aid": [metarl.Aid]}, "must define tasks, explore, rewards or features"),
        (Reinforce, {"aid": [lambda: None]}, "must give a metarl.Aid"),
        (Reinforce, {"aid": ["offsets"]}, "aid takes MODULE:NAME"),
        (Reinforce, {"aids": "al"}, "did you mean 'all'"),
    ],
)
def test_an_aid_that_would_not_be_applied_is_refused(name, flags, message, navigation):
    with pytest.raises(metarl.InputError, match=message):
        built(name, navigation, "smoke", **flags)


@pytest.mark.parametrize(
    ("hook", "returned"),
    [("features", np.zeros((2, 1))), ("rewards", None), ("rewards", np.ones(2)), ("tasks", [])],
)
def test_a_hook_that_returns_the_wrong_thing_is_named(hook, returned, navigation):
    wrong = type("Wrong", (metarl.Aid,), {hook: lambda *arguments: returned})
    with pytest.raises(metarl.InputError, match=f"Wrong.{hook} must return"):
        epoch(built(Reinforce, navigation, aid=[wrong]))


def test_an_agent_that_is_built_on_another_spec_is_refused(navigation):
    class Deaf(Reinforce):
        def build(self):
            self.agent = Linear(navigation.spec)

    for flags in ({"aid": [Squares]}, {"action_repeat": 2}):
        with pytest.raises(metarl.InputError, match=r"on self\.benchmark\.spec"):
            built(Deaf, navigation, **flags)


def test_an_aid_with_no_effect_is_not_recorded(navigation):
    config = metarl.RL2Config(frame_differences=True, orientations=False, critic_sees_family=True)
    assert aids_in_use(metarl.RL2(navigation, config).aids.record()) == {}
    assert in_use("rl2", navigation, critic="linear", episode_length=6) == {}


def test_a_users_own_setting_keeps_its_name(families):
    @dataclass(frozen=True)
    class Config:
        trials: int = 2
        success_bonus: float = 0.5

    class Own(Reinforce):
        config_type = Config

    algorithm = built(Own, families, aids="all", success_bonus=9)
    assert algorithm.config.success_bonus == 9 and "success_bonus" not in algorithm.aids.parts
    assert "success_bonus" not in algorithm.aids.record()
    assert built(Own, families, aids="none").config.success_bonus == 0.5


def test_a_benchmark_can_recommend_its_own(navigation):
    mine = dataclasses.replace(navigation, recommended_aids={"episode_length": 3, "aid": [Squares]})
    assert built(Reinforce, mine, aids="all").aids.parts.keys() == {"Squares"}
    assert in_use("pearl", mine, aids="all")["episode_length"] == 3
    with pytest.raises(metarl.InputError, match="recommends 'discount', which is not an aid"):
        built("rl2", dataclasses.replace(mine, recommended_aids={"discount": 0.5}), aids="all")


@pytest.mark.parametrize("name", [Reinforce, "sac"])
def test_a_resume_is_exact_with_no_hand_written_state(name, tmp_path, read_progress):
    aids = [f"tests.aids.scratch:{aid}" for aid in ("LastReward", "Fading", "Nearer")]
    flags = {"aid": aids, "random_start_steps": 2, "evaluation_goals": 0, "threads": 1}
    flags |= {"slot_steps": 2, "collections": 4, "overlap": True} if name == "sac" else {}

    def train(folder, steps):
        recipe = metarl.preset(
            name, metarl.make_benchmark("navigation", horizon=6), "smoke", steps=steps, **flags
        )
        algorithm = metarl.algorithm_class(name)(recipe.benchmark, recipe.config)
        trainer = metarl.Trainer(metarl.ExperimentContext(tmp_path / folder))
        trainer.train(algorithm, metarl.LocalSampler(shards=1), recipe.train)
        torch.rand(3)  # the program's own draws are no part of a run

    train("whole", 48)
    train("halves", 20)
    trainer = metarl.Trainer()
    trainer.restore(tmp_path / "halves", trust_code=True)
    trainer.resume(steps=48)
    assert read_progress(tmp_path / "halves") == read_progress(tmp_path / "whole")
    assert len(read_progress(tmp_path / "whole")) >= 4
    config = json.loads((tmp_path / "halves/config.json").read_text())
    assert (config["aids"]["aid"], config["aids"]["aid_bonus"]) == (aids, 1.0)
    assert not config["algorithm"].keys() & {"aid", "aid_bonus", "random_start_steps"}


@pytest.mark.slow
@pytest.mark.parametrize("name", [n for n in ALGORITHMS if n not in ("dqn", *IMITATORS, *OFFLINE)])
def test_every_built_in_trains_with_all_the_aids_it_takes(name, families):
    algorithm = built(name, families, "smoke", aids="all", episode_length=8)
    assert algorithm.benchmark.spec.observation_size > 39
    assert np.isfinite(list(epoch(algorithm).statistics.values())).all()
