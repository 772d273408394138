"""The small benchmarks against their definitions."""

import gymnasium
import numpy as np
import pytest

from metarl import InputError, LocalSampler, make_benchmark
from metarl.sampling.agent import Agent
from metarl.sampling.outcomes import Outcomes

RNG = np.random.default_rng


class Scripted(Agent):
    def __init__(self, spec, script):
        super().__init__(spec)
        self.script = script

    def initial_state(self, families):
        return {}

    def act(self, memory, observations, rng):
        return self.script(observations, rng), {}, memory


def play(benchmark, tasks, script, **request):
    agent, sampler = Scripted(benchmark.spec, script), LocalSampler(shards=1)
    return sampler.collect(agent, sampler.start(agent, tasks, RNG(0)), **request)[0]


@pytest.mark.slow
def test_random_play_on_tabular_mdps_scores_as_published():
    benchmark = make_benchmark("tabular-mdp")
    tasks = benchmark.test.sample(2000)
    batch = play(benchmark, tasks, lambda seen, rng: rng.integers(5, size=len(seen)), episodes=10)
    assert Outcomes.of(batch).returns.sum(axis=1).mean() == pytest.approx(100.1, abs=1.5)
    assert batch.valid.shape == (2000, 100) and batch.observations[:, ::10, 0].all()
    # Means from N(1, 1), and noise of unit variance.
    assert batch.rewards.var() == pytest.approx(2, abs=0.05)


def test_a_tabular_mdp_follows_its_tables():
    benchmark = make_benchmark("tabular-mdp", states=3, actions=2, horizon=20)
    [task] = benchmark.train.sample(1)
    batch = play(benchmark, [task] * 3000, lambda seen, rng: rng.integers(2, size=len(seen)))
    for state, action in np.ndindex(3, 2):
        rows = (batch.observations[..., state] == 1) & (batch.actions == action)
        frequencies, mean = batch.next_observations[rows].mean(0), batch.rewards[rows].mean()
        np.testing.assert_allclose(frequencies, task.params.transitions[state, action], atol=0.03)
        assert mean == pytest.approx(task.params.mean_rewards[state, action], abs=0.06)


def test_navigation_clips_moves_pays_minus_the_distance_and_ends_at_the_goal():
    benchmark = make_benchmark("navigation")
    tasks = benchmark.test.sample(2000)
    goals = np.array([task.params for task in tasks])
    assert 0.49 < abs(goals).max() <= 0.5
    still = play(benchmark, tasks, lambda seen, rng: 0 * seen)
    # The mean distance from a unit square's centre is (sqrt(2) + asinh(1)) / 6.
    assert Outcomes.of(still).returns.mean() == pytest.approx(-100 * 0.3826, abs=1)

    straight = play(benchmark, tasks, lambda seen, rng: goals - seen)
    assert straight.terminated.sum(axis=1).all() and straight.valid.shape[1] == 5
    left = np.maximum(abs(goals) - 0.1, 0)
    np.testing.assert_allclose(straight.rewards[:, 0], -np.hypot(*left.T), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "plain", "size", "reward"),
    [
        (
            "cheetah-vel",
            "HalfCheetah-v5",
            20,
            lambda v, a, goal, _: -abs(v[0] - goal[0]) - 0.05 * a @ a,
        ),
        ("cheetah-dir", "HalfCheetah-v5", 20, lambda v, a, goal, _: v[0] * goal[0] - 0.05 * a @ a),
        (
            "ant-dir",
            "Ant-v5",
            29,
            lambda v, a, goal, info: v @ goal + 1 - 0.5 * a @ a + info["reward_contact"],
        ),
    ],
)
def test_locomotion_rewards_follow_the_papers(name, plain, size, reward):
    benchmark = make_benchmark(name)
    assert (benchmark.spec.max_episode_length, benchmark.spec.observation_size) == (200, size)
    for task in benchmark.train.sample(3):
        with task.make_env() as ours, gymnasium.make(plain) as theirs:
            ours.set_task(task.params)
            ours.reset(seed=1), theirs.reset(seed=1)
            for action in RNG(0).uniform(-1, 1, (20, benchmark.spec.action_size)):
                info = theirs.step(action)[-1]
                velocity = np.array([info["x_velocity"], info.get("y_velocity", 0)])
                expected = reward(velocity, action, np.array(task.params), info)
                assert ours.step(action)[1] == pytest.approx(expected)


def test_locomotion_goals_cover_their_ranges():
    def goals(name, **options):
        return np.array([task.params for task in make_benchmark(name, **options).train.sample(500)])

    speeds, directions = goals("cheetah-vel", max_speed=2), goals("ant-dir")
    assert 0 <= speeds.min() < 0.05 and 1.95 < speeds.max() <= 2
    assert np.allclose(np.hypot(*directions.T), 1) and abs(directions.mean(0)).max() < 0.1
    assert np.unique(goals("cheetah-dir")).tolist() == [-1, 1]
    assert np.unique(goals("ant-dir", forward_backward=True), axis=0).tolist() == [[-1, 0], [1, 0]]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["bandit", "tabular-mdp", "navigation", "cheetah-vel", "ant-dir"])
def test_test_tasks_are_fresh_and_fixed_by_the_seed_and_hidden(name):
    def values(tasks):
        return {repr(task.params) for task in tasks}

    benchmark = make_benchmark(name, seed=1)
    tested = values(benchmark.test.evaluation_tasks(40, seed=0))
    assert len(tested) == 40 and not tested & values(benchmark.train.sample(200))
    assert tested == values(make_benchmark(name, seed=1).test.evaluation_tasks(40, seed=0))
    assert not tested & values(make_benchmark(name, seed=2).test.evaluation_tasks(40, seed=0))

    def first_sight(task):
        action = np.zeros(
            (1, *benchmark.spec.action_space.shape), benchmark.spec.action_space.dtype
        )
        return play(benchmark, [task], lambda seen, rng: action, steps=1).observations.tolist()

    assert first_sight(benchmark.test.sample(1)[0]) == first_sight(benchmark.test.sample(1)[0])


def test_a_gymnasium_id_keeps_its_time_limit_unless_given_another():
    assert make_benchmark("pendulum-V1").name == "Pendulum-v1"
    for options, steps in (({}, 200), ({"horizon": 300}, 300)):
        benchmark = make_benchmark("Pendulum-v1", **options)
        batch = play(benchmark, benchmark.train.sample(1), lambda seen, rng: 0 * seen[:, :1])
        assert batch.truncated.nonzero()[1].tolist() == [steps - 1]
    with pytest.raises(InputError, match="did you mean 'Pendulum-v1'"):
        make_benchmark("Pendulum")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options", "goals", "ceiling"),
    [
        ("gridworld", {}, 21, 11.07),
        ("dark-room", {"hold_out": False}, 81, 16.54),
        ("dark-room", {}, 8, 16.5),
    ],
)
def test_no_player_of_a_room_beats_the_published_ceiling(name, options, goals, ceiling):
    benchmark = make_benchmark(name, **options)
    tasks = list({task.params: task for task in benchmark.test.sample(2000)}.values())
    assert len(tasks) == goals
    # Random play shows what each move does and pays, and a search finds the best way through that.
    batch = play(benchmark, tasks, lambda seen, rng: rng.integers(5, size=len(seen)), episodes=300)
    side = benchmark.spec.observation_size // 2
    now, then = (
        seen[..., :side].argmax(-1) * side + seen[..., side:].argmax(-1)
        for seen in (batch.observations, batch.next_observations)
    )
    leads_to, pays = np.zeros((side**2, 5), int), np.full((goals, side**2), -np.inf)
    leads_to[now, batch.actions] = then
    pays[np.arange(goals)[:, None], then] = batch.rewards
    values = np.zeros_like(pays)
    for _ in range(benchmark.spec.max_episode_length):
        values = (pays + values)[:, leads_to].max(-1)
    assert values[:, now[0, 0]].mean() == pytest.approx(ceiling, abs=0.005)


@pytest.mark.parametrize(
    ("moves", "earned"),
    [
        ("rrrrc", [0, 0, 0, 0, 1]),
        ("rrrrw", [0, 0, 0, 0, 0]),
        ("rcrrc", [0, -0.25, -0.25, -0.25, 0]),
        ("rrrlr", [0, 0, 0, -0.25, 0]),
    ],
)
def test_the_t_maze_shows_its_cue_once_and_pays_only_a_straight_walk_and_that_turn(moves, earned):
    benchmark = make_benchmark("t-maze", corridor=4)
    tasks, letters = benchmark.test.sample(20), iter(moves)
    cues = np.array([task.params for task in tasks])
    cued, wrong = np.where(cues > 0, 2, 3), np.where(cues > 0, 3, 2)
    actions = {"r": 0 * cued, "l": 0 * cued + 1, "c": cued, "w": wrong}
    batch = play(benchmark, tasks, lambda seen, rng: actions[next(letters)])
    assert set(cues) == {-1, 1} and batch.rewards.tolist() == [earned] * 20
    assert (batch.observations[:, 0, 1] == cues).all() and not batch.observations[:, 1:, 1].any()
    assert (Outcomes.of(batch).successes == earned[-1]).all()
