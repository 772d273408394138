"""What policies are shown on Meta-World."""

import contextlib
import dataclasses

import numpy as np
import pytest

import metarl
from metarl.aids.features import RewardSlope, offsets, slope, with_move
from metarl.envs.metaworld.disguise import Disguised
from metarl.evaluation.ablations import Ablated
from metarl.evaluation.trained_agent import TrainedAgent
from tests import toys


@pytest.fixture(scope="module")
def benchmark():
    return metarl.make_benchmark("ml1:push-v3")


def test_offsets_by_hand_and_wherever_the_origin_is():
    points = [np.array([0.06, 0.08, 0]), np.zeros(3), np.zeros(3)]
    expected = np.arcsinh([3, 4, 0, 5, 3, 4, 0, 5, 0, 0, 0, 0])
    assert offsets(points) == pytest.approx(expected)
    assert offsets([point + 0.7 for point in points]) == pytest.approx(expected)


@pytest.mark.slow
def test_offsets_reach_the_critic_from_the_hidden_goal_and_never_the_policy(benchmark):
    algorithm = toys.smoke("rl2", benchmark, offsets=True, orientations=False, trials=1)
    sampler, agent = metarl.LocalSampler(shards=1), algorithm.agent
    shards = sampler.start(agent, benchmark.train.sample(1), np.random.default_rng(0))
    batch, _ = sampler.collect(agent, shards)
    moved = dataclasses.replace(batch, env_infos={"goal": batch.env_infos["goal"] + 0.1})
    here, there = (algorithm.experience(each).situations for each in (batch, moved))
    assert here.inputs.equal(there.inputs) and not here.goals[..., 3:].equal(there.goals[..., 3:])
    assert not here.inputs[..., 7:11].any()
    raw, _ = sampler.collect(agent, shards, every_step=True)
    assert raw.observations.shape[-1] == 39 and raw.observations[..., 7:11].any()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["maml", "pearl", "ppo", "sac"])
def test_offsets_enter_every_kind_of_policy(name, benchmark):
    sizes = {"trials": 1, "episodes_per_step": 1} if name == "maml" else {}
    algorithm = toys.smoke(name, benchmark, offsets=True, **sizes)
    toys.train(algorithm, 1)
    assert algorithm.agent.normaliser.mean[39:].ne(0).tolist() == [True] * 4


def test_compressed_rewards_by_hand(benchmark):
    agent = toys.smoke("rl2", benchmark, compress_rewards=True).agent
    memory, nothing = agent.initial_state([""]), (np.zeros((1, 39)), np.zeros((1, 4)))
    for reward in 0.05 * np.sinh([1, 1.01]):
        memory = agent.observe(memory, *nothing, np.array([reward]), np.zeros(1, bool))
    assert memory["feedback"][0, -3:-1] == pytest.approx([1.01, np.arcsinh(3)], rel=1e-5)


def test_a_disguise_changes_the_view_and_not_the_task(benchmark):
    [task], rng = benchmark.train.sample(1), np.random.default_rng(0)
    mirrored = dataclasses.replace(task, params=Disguised(task.params, True, (0.1, 0.2, 0.3)))
    with contextlib.closing(task.make_env.open(benchmark.spec)) as slots:
        slots.set_tasks([task, mirrored])
        slots.reset(both := np.ones(2, bool), rng)
        for action in rng.uniform(-1, 1, (20, 4)).astype(np.float32):
            step = slots.step(np.stack([action, action * np.float32([-1, 1, 1, 1])]), both, rng)
            assert step.rewards[0] == step.rewards[1]
    real, seen = np.hstack([step.observations, step.goals])
    for start in (0, 4, 18, 22, 39):
        real[start : start + 3] = real[start : start + 3] * [-1, 1, 1] + [0.1, 0.2, 0.3]
    assert seen == pytest.approx(real, abs=1e-6) and not seen[36:39].any()


@pytest.mark.parametrize(
    ("setting", "message"),
    [({"offsets": True}, "two positions"), ({"disguise": 0.1}, "only Meta-World")],
)
def test_other_benchmarks_refuse_them(setting, message):
    with pytest.raises(metarl.InputError, match=message):
        toys.smoke("rl2", metarl.make_benchmark("navigation"), **setting)


def play(algorithm, agent=None, **asked):
    agent, sampler = agent or algorithm.agent, metarl.LocalSampler(shards=1)
    tasks = algorithm.benchmark.train.evaluation_tasks(4, seed=0)
    return sampler.collect(agent, sampler.start(agent, tasks, np.random.default_rng(0)), **asked)[0]


def test_frames_become_changes_which_can_be_undone(benchmark):
    features = toys.smoke("ppo", benchmark, frame_differences=True).benchmark.spec.features
    raw = np.arange(39, dtype=np.float32)[None] ** 2
    seen = features.at_start(raw)
    assert seen[0, 18:21].tolist() == [0 - 18**2, 1 - 19**2, 4 - 20**2]
    assert (features.plain(seen) == raw).all() and raw[0, 18] == 18**2


def test_the_previous_observation_hides_what_the_current_one_does(benchmark):
    settings = {"previous_observation": True, "orientations": False}
    feedback = play(toys.smoke("rl2", benchmark, **settings), episode_length=3).agent_infos[
        "feedback"
    ]
    assert feedback[:, 1:, :3].all() and not feedback[..., 7:11].any()


def test_one_move_of_the_slope_matches_worked_numbers():
    # 8 mm counts as 10, so the direction is 0.8 and the slope 2 a metre: 1.6 / (0.64 + 0.02).
    sums = with_move(np.zeros((1, 3, 4)), np.array([[0, 0.008, 0]]), np.array([0.02]))
    size = 1.6 / 0.66
    assert slope(sums)[0] == pytest.approx([0, size / (size + 0.05), 0, np.arcsinh(size / 0.1)])


@pytest.mark.parametrize("fit", ["log", "sum", "mean"])
def test_a_walk_finds_the_slope_of_a_plane(fit, benchmark):
    places = np.random.default_rng(0).normal(0, 0.002, (20, 1, 39)).cumsum(0).astype(np.float32)
    aid, plane = RewardSlope(benchmark.spec, 1, fit), np.array([3.0, 0, 4])
    history = aid.begin_history(places[0])
    assert not aid.features(places[0], history)[0, 39:].any()
    for place in places[1:]:
        history = aid.extend_history(history, place, 1 + place[:, :3] @ plane, np.ones(1))
    assert aid.features(place, history)[0, 39:42] == pytest.approx(plane / 5, abs=0.05)


@pytest.mark.slow
def test_the_slope_points_at_a_hidden_goal_and_starts_afresh_with_each_episode():
    settings = {"reward_slope": True, "action_repeat": 2}
    algorithm = toys.smoke("rl2", metarl.make_benchmark("ml1:reach-v3"), **settings)
    batch = play(algorithm, episodes=2, episode_length=60)
    uphill, to_goal = (
        batch.observations[..., 39:42],
        batch.env_infos["goal"] - batch.observations[..., :3],
    )
    cosines = (uphill * to_goal).sum(-1) / np.linalg.norm(to_goal, axis=-1)
    assert cosines[batch.episode_steps > 8].mean() > 0.7 and not uphill[batch.episode_starts].any()

    # An episode that is cut is bootstrapped from the slope that its last reward gave.
    cut = play(algorithm, episode_length=58)
    assert (cut.final_observations == batch.observations[:, 29]).all()
    for without in ("rewards", "memory"):
        ablated = play(algorithm, Ablated(algorithm.agent, without), episode_length=20)
        assert not ablated.observations[..., 39:].any()
    with pytest.raises(metarl.InputError, match="spec has positions and frames"):
        toys.smoke("rl2", metarl.make_benchmark("navigation"), reward_slope=True)


def test_a_stream_has_the_same_features_however_it_is_cut(benchmark):
    agent = toys.smoke("ppo", benchmark, reward_slope=True, offsets=True).agent
    sampler, tasks = metarl.LocalSampler(shards=1), benchmark.train.sample(2)

    def observations(*cuts):
        shards, parts = sampler.start(agent, tasks, np.random.default_rng(0)), []
        for steps in cuts:
            batch, shards = sampler.collect(agent, shards, steps=steps, episode_length=7)
            parts.append(batch.observations)
        return np.concatenate(parts, axis=1)

    assert (observations(12) == observations(3, 4, 1, 4)).all()
    assert observations(12)[:, 4, 43:].any()


@pytest.mark.slow
def test_a_loaded_pearl_infers_what_the_evaluator_does(benchmark):
    """With a repeated action, whose reward the slope divides by its steps."""
    algorithm = toys.smoke("pearl", benchmark, reward_slope=True, action_repeat=4)
    agent, sampler = algorithm.agent, metarl.LocalSampler(shards=1)
    assert agent.input_size == 39 and not agent.acts_on_rewards  # only its encoder gets the slope
    loaded, [task] = TrainedAgent(agent, benchmark), benchmark.train.sample(1)
    [shard] = sampler.start(agent, [task], np.random.default_rng(0))
    shard = dataclasses.replace(shard, rng=loaded._rng)
    _, [after] = sampler.collect(agent, [shard], adapt=True)
    loaded.adapt(task, 1)
    assert loaded.memory["weighted_mean"] == pytest.approx(after.memory["weighted_mean"][0], 1e-5)
