"""The time limits of PettingZoo's own games."""

import itertools

import pytest

from metarl import make_benchmark

SPREAD = "mpe2.simple_spread_v4:parallel_env"
PURSUIT = "pettingzoo.sisl.pursuit_v6:parallel_env"  # keeps its limit in an inner object
PONG = "pettingzoo.butterfly.cooperative_pong_v6:parallel_env"  # whose reset makes that anew
SMALL = {PURSUIT: {"n_pursuers": 2, "n_evaders": 8}}

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


@pytest.fixture(autouse=True)
def short_search_for_rivals(monkeypatch):
    monkeypatch.setattr("metarl.envs.team._TRIAL_STEPS", 2)


def own_ending(benchmark):
    """The step on which the game itself ends an episode, and whether it is a truncation."""
    with benchmark.train.sample(1)[0].make_env() as env:
        env.reset(seed=0)
        for steps in itertools.count(1):
            _, _, terminated, truncated, _ = env.step([0] * len(env.action_space))
            if terminated or truncated:
                return steps, truncated


@pytest.mark.parametrize("game", [SPREAD, PURSUIT, PONG])
def test_a_games_limit_is_the_horizon_unless_a_longer_one_is_given(game):
    options = {"team": "shared", "env_keywords": SMALL.get(game, {}) | {"max_cycles": 3}}
    assert make_benchmark(game, **options).spec.max_episode_length == 3
    assert own_ending(make_benchmark(game, horizon=6, **options)) == (6, True)
