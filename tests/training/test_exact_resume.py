import numpy as np
import pytest

from metarl import make_benchmark
from metarl.runs.snapshots import Snapshots
from tests.toys import IMITATORS, smoke
from tests.training.interrupting import Killed, curve, plain, resume, start

PACE = {"action_repeat": 3, "episode_length": 8, "success_bonus": 1}
VIME = {"vime": "forward", "vime_updates": 3, "vime_eta_rate": 0.5}
AIDS = {"reward_slope": True, "goal_weight": 0.1, "disguise": 0.04}
METAWORLD = ("mt10", "ml1:reach-v3")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "benchmark", "settings", "steps", "collections"),
    [
        ("rl2", "navigation", {}, 640, 3),
        ("rl2-trpo", "cheetah-dir", {}, 400, 2),
        ("maml", "navigation", {}, 480, 5),
        ("maml-ppo", "ant-dir", {}, 400, 3),
        ("pearl", "cheetah-vel", {"replay_size": 100}, 320, 7),
        ("ppo", "CartPole-v1", {"slots_per_family": 3, "slot_steps": 7}, 200, 3),
        ("ppo", "navigation", {"slot_steps": 3, "random_start_steps": 8}, 60, 3),
        ("trpo", "navigation", {"slots_per_family": 3, "slot_steps": 7}, 200, 3),
        (
            "sac",
            "Pendulum-v1",
            {"slots_per_family": 2, "collections": 7, "replay_size": 30},
            150,
            25,
        ),
        ("sac", "mt10", {"slot_steps": 70, "collections": 2, "replay_size": 3000}, 7000, 3),
        ("a2c", "CartPole-v1", {"slots_per_family": 2, "slot_steps": 3}, 180, 11),
        ("acktr", "catch", {"slot_steps": 4, "kfac_interval": 3}, 140, 11),
        ("ppo", "catch", {"slots_per_family": 3, "slot_steps": 7, "core": "lstm"}, 200, 3),
        ("td3", "Pendulum-v1", {"collections": 7, "updates": 1}, 56, 17),
        ("ddpg", "Pendulum-v1", {"collections": 7}, 56, 17),
        ("td3", "FetchReach-v4", {"collections": 7, "replay_size": 90}, 56, 17),
        ("dqn", "catch", {"collections": 7, "replay_size": 20, "priority_exponent": 0.6}, 56, 17),
        ("dqn", "CartPole-v1", {"collections": 7, "target_interval": 5}, 56, 17),
        ("ppo", "navigation", VIME | {"slots_per_family": 3, "slot_steps": 7}, 200, 3),
        ("rl2", "navigation", {"core": "transformer", "aux_loss": ["reward", "goal"]}, 640, 3),
        ("ppo", "CartPole-v1", {"core": "transformer", "core_size": 8, "slot_steps": 7}, 70, 3),
        (
            "ppo",
            "mt10",
            PACE
            | {"slot_steps": 2, "trunk": "moore", "object_bonus": 1, "gradient_rule": "pcgrad"},
            400,
            3,
        ),
        ("ppo", "CartPole-v1", PACE | {"slots_per_family": 3, "slot_steps": 2}, 120, 3),
        ("sac", "mt10", PACE | {"slot_steps": 2, "collections": 2}, 800, 5),
        ("ppo", "navigation", {"slot_steps": 7, "trunk": "soft-modules"}, 70, 3),
        ("sac", "Pendulum-v1", {"trunk": "paco", "gradient_rule": "fairgrad"}, 60, 23),
        ("sac", "Pendulum-v1", {"collections": 7, "updates": 1, "policy_delay": 2}, 56, 8),
        ("pearl", "ml1:reach-v3", PACE | AIDS, 160, 5),
        ("pearl", "navigation", {"overlap": True, "tasks": 5}, 360, 7),
        ("scout", "ml1:reach-v3", PACE, 384, 2),
        ("pets", "pendulum-dynamics", {"replay_size": 50}, 160, 3),
        ("pets", "Pendulum-v1", {"action_repeat": 2}, 160, 3),
        (
            "rl2",
            "ml1:reach-v3",
            PACE
            | {"overlap": True, "disguise": 0.04, "object_bonus": 1}
            # The batch that waits at the first stop was drawn before the physics changed.
            | {"coarse_physics": 1, "coarse_physics_until": 0.3},
            384,
            2,
        ),
        ("ppo", "CartPole-v1", {"overlap": True, "slots_per_family": 3, "slot_steps": 7}, 200, 4),
        (
            "sac",
            "mt10",
            PACE | {"overlap": True, "slot_steps": 2, "collections": 2, "coarse_physics": 2},
            800,
            6,
        ),
        ("varibad", "navigation", {}, 640, 3),
        ("maml", "navigation", VIME | {"vime": "inverse"}, 480, 5),
        *[(name, "Pendulum-v1", {"collections": 7, "slot_steps": 1}, 56, 17) for name in IMITATORS],
    ],
)
def test_a_run_that_dies_again_and_again_ends_as_the_unbroken_one(
    name, benchmark, settings, steps, collections, tmp_path, read_progress
):
    def build():
        sizes = {} if benchmark in (*METAWORLD, "catch") else {"horizon": 10}
        return smoke(name, make_benchmark(benchmark, **sizes), **settings)

    whole, broken, goals = tmp_path / "whole", tmp_path / "broken", int(benchmark not in METAWORLD)
    unbroken = start(whole, build(), steps, goals=goals)
    with pytest.raises(Killed):
        start(broken, build(), steps, collections, goals)
    with pytest.raises(Killed):
        resume(broken, collections)
    assert 1 < len(read_progress(broken)) < len(read_progress(whole))
    moved = broken.rename(tmp_path / "moved and renamed")
    resumed = resume(moved)

    assert [list(row.items()) for row in read_progress(moved)] == [
        list(row.items()) for row in read_progress(whole)
    ]
    np.testing.assert_equal(*(plain(Snapshots(run).load("last")) for run in (moved, whole)))
    for key, replay in unbroken.replays.items():
        np.testing.assert_equal(resumed.replays[key].news(None), replay.news(None))
    assert curve(moved) == curve(whole) != []
