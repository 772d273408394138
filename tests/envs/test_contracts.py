"""Environments that keep Gymnasium's contract loosely, or would spoil a run."""

import random

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces

import metarl
from metarl import EnvSpec, InputError, LocalSampler, gymnasium_benchmark
from metarl.envs.goal_rules import GoalRules
from metarl.envs.task import ArraySlots, Simulator, Step
from metarl.evaluation.trained_agent import TrainedAgent
from metarl.tasks.sampler import ListSampler
from tests.toys import Counter, Target, score, smoke, train

SEEN = np.zeros(1, np.float32)


def env_with(**members):
    return type("Mine", (Counter,), members)


def collected(env, horizon=3, episodes=1, settings=None, **options):
    benchmark, sampler = (
        gymnasium_benchmark(env, horizon=horizon, **options),
        LocalSampler(shards=1),
    )
    agent = smoke("ppo", benchmark, **settings or {}).agent
    shards = sampler.start(agent, benchmark.train.sample(1), np.random.default_rng(0))
    return sampler.collect(agent, shards, episodes=episodes)[0]


def registered(env, monkeypatch, **facts):
    registration = gymnasium.envs.registration.EnvSpec("Mine-v0", env, **facts)
    monkeypatch.setitem(gymnasium.registry, "Mine-v0", registration)
    return "Mine-v0"


@pytest.mark.parametrize("by_id", [False, True])
@pytest.mark.parametrize(
    "result",
    [
        (SEEN, 2, False, {}),
        (SEEN, 2, False, False, None),
        [[0], np.array([2.0]), np.array([False]), np.False_, {"success": np.array([True])}],
        (torch.zeros(1), torch.tensor([[2.0]]), 0, None, {"is_success": None}),
    ],
)
def test_a_loose_step_is_read_rightly(result, by_id, monkeypatch):
    env = env_with(step=lambda self, action: result)
    batch = collected(registered(env, monkeypatch) if by_id else env)
    assert batch.rewards.tolist() == [[2, 2, 2]] and batch.truncated.tolist() == [[0, 0, 1]]


@pytest.mark.parametrize("by_id", [False, True])
@pytest.mark.parametrize(
    "reset",
    [
        lambda self: self.np_random.random(1),
        lambda self, seed=None: (self.np_random.random(1), None),
        lambda self, *, seed, options: (self.np_random.random(1), {}),
        lambda self, **keywords: self.np_random.random(1),
    ],
)
def test_a_loose_reset_is_read_rightly_and_seeded(reset, by_id, monkeypatch):
    env = env_with(reset=reset, steps=0)
    env = registered(env, monkeypatch) if by_id else env
    one, again = (collected(env, 1, episodes=2).observations.ravel().tolist() for _ in range(2))
    assert one == again and one[0] != one[1]


def test_a_wrapper_that_drops_the_seed_is_seeded_too():
    class Old(gymnasium.Wrapper):
        def reset(self):
            return self.env.reset()[0]

    one, again = (collected(lambda: Old(Target(0))).observations for _ in range(2))
    assert one.tolist() == again.tolist()


def test_the_old_done_is_a_termination_unless_a_time_limit_caused_it():
    for cut in (False, True):
        batch = collected(
            env_with(step=lambda *_, c=cut: (SEEN, 0, True, {"TimeLimit.truncated": c}))
        )
        assert (batch.terminated.item(), batch.truncated.item()) == (not cut, cut)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"step": lambda *_: None}, "step must return .* returned None"),
        ({"step": lambda *_: (SEEN, 0, False)}, "step must return"),
        ({"step": lambda *_: (SEEN, [1, 2], False, False, {})}, "reward must be one number"),
        ({"step": lambda *_: (SEEN, None, False, False, {})}, "reward must be one number"),
        ({"step": lambda *_: (SEEN, 0, False, {}, False)}, "the info, must be a dict"),
        ({"step": lambda *_: ("far", 0, False, False, {})}, "observation is 'far'"),
        ({"reset": lambda *_, **k: None}, "reset must return"),
        ({"action_space": None}, "has no action_space"),
        ({"action_space": spaces.Dict(say=spaces.Text(3))}, "entry say is Text.*--wrappers"),
        ({"observation_space": spaces.Dict(a=spaces.Text(3))}, "--leave-out a, or .*--wrappers"),
        ({"observation_space": spaces.Dict(a=spaces.Box(0, 1))}, "entry a is missing"),
        ({"observation_space": spaces.Discrete(2, start=1)}, "outside Discrete"),
        ({"observation_space": spaces.Discrete(10**9)}, "the limit for one-hots"),
        ({"observation_space": spaces.Tuple([spaces.Discrete(2)] * 2)}, "its space is Tuple"),
    ],
)
def test_what_cant_be_read_is_named(members, message):
    with pytest.raises(InputError, match=message):
        collected(env_with(**members))


def test_a_vector_of_environments_is_refused():
    with pytest.raises(InputError, match="give metarl one"):
        gymnasium_benchmark(lambda: gymnasium.make_vec("CartPole-v1", 2))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("members", "by_id", "horizon", "steps", "warned"),
    [
        ({}, False, None, 1000, True),
        ({}, True, None, 1000, True),
        ({}, True, 1000, 1000, False),
        ({"max_episode_length": 7}, True, None, 7, False),
        ({"__init__": lambda self: Counter.__init__(self, 9)}, False, None, 9, False),
    ],
)
def test_only_a_cut_by_the_fallback_horizon_gets_a_notice(
    members, by_id, horizon, steps, warned, monkeypatch, caplog
):
    env = env_with(**members)
    assert collected(registered(env, monkeypatch) if by_id else env, horizon).n_steps == steps
    assert ["--horizon" in message for message in caplog.messages] == [True] * warned


@pytest.mark.parametrize(
    ("draw", "named"),
    [
        (lambda env: np.random.rand(), ["NumPy's"]),
        (lambda env: random.random(), ["Python's"]),
        (lambda env: env.np_random.random(), []),
    ],
)
def test_a_global_generator_is_noticed_once(draw, named, caplog):
    collected(env_with(step=lambda self, action: (SEEN, draw(self), False, False, {})))
    assert [message.split()[3] for message in caplog.messages] == named


def telling(self, action):
    seen, *rest, _ = Counter.step(self, action)
    rare = {"rare": True} if self.steps == 2 else {}
    return seen, *rest, {"steps": self.steps, "arm": {"at": np.array([0, -self.steps])}, **rare}


def test_chosen_info_reaches_the_batch():
    env, keys = env_with(step=telling), ["steps", "arm.at.1", "rare"]
    infos = collected(env, info_keys=keys).env_infos
    assert infos["info/steps"].tolist() == [[1, 2, 3]] == (-infos["arm.at.1"]).tolist()
    np.testing.assert_equal(infos["rare"], [[np.nan, 1, np.nan]])
    held = collected(env, 5, settings={"action_repeat": 3}, info_keys=keys).env_infos
    np.testing.assert_equal([held["info/steps"], held["rare"]], [[[3, 5]], [[1, np.nan]]])


def test_info_that_is_missing_or_no_number_is_named(caplog):
    collected(env_with(step=telling), info_keys=["cost"], episodes=2)
    [message] = caplog.messages
    assert "had no cost in its info, which ended with: steps, arm" in message
    with pytest.raises(InputError, match=r"as in arm\.at\.0"):
        collected(env_with(step=telling), info_keys=["arm.at"])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ppo", "rl2"])
def test_chosen_info_reaches_the_log(name, tmp_path, read_progress):
    benchmark = gymnasium_benchmark(env_with(step=telling), horizon=5, info_keys=["steps", "rare"])
    config = metarl.TrainConfig(steps=1, threads=1, evaluation_goals=1)
    trainer = metarl.Trainer(metarl.ExperimentContext(tmp_path))
    trainer.train(smoke(name, benchmark), LocalSampler(shards=2), config)
    [row] = read_progress(tmp_path)
    expected = {"Info/steps/Mean": 3, "Info/steps/Final": 5, "Info/rare/Mean": 1}
    expected |= {f"Evaluation/{column}": value for column, value in expected.items()}
    assert {column: float(row[column]) for column in row if "Info/" in column} == expected


GOAL = spaces.Dict(at=spaces.Box(-9, 9, (2, 1), np.float64), door=spaces.Discrete(3, start=4))


def rules_of(desired=GOAL, **members):
    space = spaces.Dict(achieved_goal=GOAL, desired_goal=desired)
    env = env_with(observation_space=space, **members)
    return GoalRules(metarl.Task(family="mine", id="0", make_env=env))


def unimplemented(*arguments):
    raise NotImplementedError


@pytest.mark.parametrize(
    "rule",
    [
        lambda self, a, b, info: a["at"][1, 0].item() + float(b["door"]),
        lambda self, a, b, info: a["at"][:, 1, 0] + b["door"],
        lambda self, a, b, info: [[a["at"][n, 1, 0] + b["door"][n]] for n, _ in enumerate(info)],
    ],
)
def test_hindsight_hands_over_goals_as_the_environment_has_them(rule):
    rules = rules_of(compute_reward=rule, compute_terminated=unimplemented)
    goals, ended = np.float32([[0, 0.5, 1, 0, 0], [0, 2, 0, 0, 1]]), np.array([False, True])
    np.testing.assert_equal(rules.judge(goals, goals[::-1], ended), [[6.5, 6], ended])


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({}, "needs compute_reward"),
        ({"compute_reward": unimplemented}, "isn't implemented"),
        ({"compute_reward": lambda *_: "good"}, "failed on one step .* and on a batch"),
        ({"compute_reward": lambda *_: 0, "desired": spaces.Box(0, 1, (5,))}, "in a desired_goal"),
    ],
)
def test_goals_that_hindsight_cant_judge_are_refused_with_a_way_round(members, message):
    with pytest.raises(InputError, match=f"{message}.*--hindsight none"):
        rules_of(**members).judge(np.eye(5), np.eye(5), np.zeros(5))


class _Corner(ArraySlots):
    def set_tasks(self, tasks):
        self.states, self.steps = np.zeros((2, len(tasks)), int)

    def reset(self, mask, rng):
        return np.tile(np.float32([0, 1, 0, 0, 1]), (len(mask), 1))

    def step(self, actions, active, rng):
        ones, goals = np.ones(len(active)), np.zeros((len(active), 0), np.float32)
        return Step(self.reset(active, rng), ones, ones > 0, ones < 0, ones, goals)


class Corner(Simulator):
    def open(self, spec):
        return _Corner()


def test_a_simulator_gives_its_observations_flat_and_has_no_info():
    def build(**options):
        space = spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3)])
        task = metarl.Task(family="corner", id="0", make_env=Corner())
        spec = EnvSpec(space, spaces.Discrete(2), 1, **options)
        return metarl.Benchmark(name="c", spec=spec, train=ListSampler([task], seed=0))

    algorithm = smoke("rl2", benchmark := build())
    train(algorithm, 1)
    assert score(algorithm, goals=1)["average_return"] == 1
    episode = TrainedAgent(algorithm.agent, benchmark).play(benchmark.train.sample(1)[0])
    np.testing.assert_equal(episode.observations[0], benchmark.spec.flatten((1, 2)))
    with pytest.raises(InputError, match="has no info"):
        train(smoke("rl2", build(info_keys=["cost"])), 1)
