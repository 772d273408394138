"""Meta-World's own Gymnasium ids."""

import gymnasium
import metaworld  # noqa: F401 (registers them)
import numpy as np
import pytest

import metarl
from metarl.envs.gym_slots import GymSlots
from metarl.tasks import metaworld_ids

REACH = {"env_name": "reach-v3"}
SAME = {
    "MT1": (REACH, "mt1:reach-v3", {}),
    "custom-mt-envs": ({"envs_list": ["reach-v3"]}, "metaworld", {"train_families": ["reach-v3"]}),
    "custom-ml-envs": (
        {"train_envs": ["reach-v3"], "test_envs": ["push-v3"], "vector_strategy": "sync"},
        "metaworld",
        {"train_families": ["reach-v3"], "test_families": ["push-v3"]},
    ),
    **{f"ML1-{split}": (REACH, "ml1:reach-v3", {}) for split in ("train", "test")},
    **{f"MT{size}": ({}, f"mt{size}", {}) for size in (10, 25, 50)},
    **{f"ML{n}-{split}": ({}, f"ml{n}", {}) for n in (10, 25, 45) for split in ("train", "test")},
}


def test_every_id_of_many_goals_is_the_built_in_with_those_goals(monkeypatch):
    registered = {
        each.name for each in gymnasium.registry.values() if each.namespace == "Meta-World"
    }
    assert registered == {*SAME, "goal_hidden", "goal_observable"}
    monkeypatch.setattr(metaworld_ids, "make_benchmark", lambda *name, **options: (*name, options))
    for kind, (keywords, name, options) in SAME.items():
        made = metarl.gymnasium_benchmark(f"Meta-World/{kind}", env_keywords=keywords, seed=3)
        assert made == (name, {"seed": 3, **options})


@pytest.mark.slow
def test_its_own_seed_picks_the_goals():
    by_id = metarl.make_benchmark("metaworld:meta-world/mt1", env_keywords=REACH | {"seed": 1})
    built_in = metarl.make_benchmark("mt1:reach-v3", seed=1)
    assert by_id.train.sample(50) == built_in.train.sample(50)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "sees_goal"), [("goal_hidden", False), ("MT1", True)])
def test_any_other_is_played_as_it_is_and_alike_in_every_slot(kind, sees_goal):
    benchmark = metarl.make_benchmark(f"Meta-World/{kind}", env_keywords=REACH, horizon=1)
    slots, playing = GymSlots(benchmark.spec), np.ones(2, bool)
    slots.set_tasks(benchmark.train.sample(1) * 2)
    one, other = (slots.reset(mask, np.random.default_rng(0))[mask][0] for mask in np.eye(2) > 0)
    assert one.tolist() == other.tolist() and one[-3:].any() == sees_goal
    assert slots.step(np.zeros((2, 4)), playing, np.random.default_rng(0)).truncated.all()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("MT1", {}, "needs env_name, as in --env-keywords env_name=reach-v3"),
        ("MT10", {"horizon": 5}, "built-in benchmark mt10, which takes no horizon but 500"),
        ("ML1-test", {"env_keywords": REACH | {"width": 9}}, "ml1:reach-v3, .* no keyword width"),
    ],
)
def test_what_a_built_in_cannot_do_is_named(name, options, message):
    with pytest.raises(metarl.InputError, match=message):
        metarl.make_benchmark(f"Meta-World/{name}", **options)
