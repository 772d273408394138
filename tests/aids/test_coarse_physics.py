import numpy as np
import pytest
from metaworld.policies import SawyerPickPlaceV3Policy

from metarl import EvaluationProtocol, InputError, LocalSampler, MetaEvaluator, make_benchmark
from tests.toys import smoke


@pytest.fixture(scope="module")
def benchmark():
    return make_benchmark("mt1:push-v3")


def opened(tasks, spec):
    slots = tasks[0].make_env.open(spec)
    slots.set_tasks(tasks)
    return slots, slots.reset(np.ones(len(tasks), bool), None)


def played(slots, count, steps=15):
    actions = np.tile(np.float32([0.3, 0.2, -1, 1]), (count, 1))
    return slots.hold(actions, np.full(count, steps), None)[0].observations


@pytest.mark.parametrize("substeps", [1, 2])
def test_a_coarse_slot_starts_exactly_moves_nearly_alike_and_leaves_the_others_exact(
    benchmark, substeps
):
    first, second = benchmark.train.evaluation_tasks(2, seed=0)
    coarse = first.make_env.coarsened(first, substeps)
    exact, starts = opened([first, second], benchmark.spec)
    mixed, mixed_starts = opened([coarse, second], benchmark.spec)
    np.testing.assert_array_equal(mixed_starts, starts)
    expected, found = played(exact, 2), played(mixed, 2)
    np.testing.assert_array_equal(found[1], expected[1])
    assert np.linalg.norm(found[0, :3] - starts[0, :3]) > 0.05
    assert 1e-5 < np.linalg.norm(found[0, :3] - expected[0, :3]) < 0.01 / substeps

    restored, _ = opened([coarse, second], benchmark.spec)
    restored.restore(mixed.save())
    np.testing.assert_array_equal(played(restored, 2), played(mixed, 2))


@pytest.mark.slow
def test_training_is_coarse_and_recorded_and_a_score_never_is(benchmark):
    protocol = EvaluationProtocol(goals=1, adaptation_episodes=0, episodes=1)
    evaluator, scores, returns = MetaEvaluator(benchmark, protocol=protocol), [], []
    for substeps in (0, 2):
        tasks = make_benchmark(benchmark.name)
        algorithm = smoke("rl2", tasks, coarse_physics=substeps, episode_length=10, disguise=0.01)
        sampler = algorithm.aids.around(LocalSampler(shards=1))
        shards = sampler.start(algorithm.agent, tasks.train.sample(1), algorithm.rng)
        returns.append(sampler.collect(algorithm.agent, shards)[0].rewards.sum())
        scores.append(evaluator.evaluate(algorithm.agent, sampler).to_dict())
        assert algorithm.aids.record()["coarse_physics"] == substeps
    assert scores[0] == scores[1]
    assert returns[0] != returns[1] == pytest.approx(returns[0], rel=0.1)


def test_the_reference_engine_is_coarse_in_the_same_way(benchmark):
    found = []
    for each in (benchmark, make_benchmark(benchmark.name, engine="reference")):
        [task] = each.train.evaluation_tasks(1, seed=0)
        slots, start = opened([task.make_env.coarsened(task, 1)], each.spec)
        found.append(played(slots, 1))
        np.testing.assert_array_equal(slots.reset(np.ones(1, bool), None), start)
    np.testing.assert_allclose(*found, atol=1e-6)


@pytest.mark.parametrize("substeps", [1, 2])
@pytest.mark.filterwarnings("ignore:Constant")
def test_an_object_stays_in_the_hand(substeps):
    benchmark = make_benchmark("mt1:pick-place-v3")
    tasks = benchmark.train.evaluation_tasks(4, seed=0)
    slots, seen = opened([t.make_env.coarsened(t, substeps) for t in tasks], benchmark.spec)
    expert = SawyerPickPlaceV3Policy()
    for _ in range(120):
        actions = np.float32([expert.get_action(row.astype(float)) for row in seen]).clip(-1, 1)
        step = slots.step(actions, np.ones(len(tasks), int), None)
        seen = step.observations
    assert step.successes.all()


def test_a_simulator_without_it_refuses():
    with pytest.raises(InputError, match="only Meta-World"):
        smoke("ppo", make_benchmark("navigation"), coarse_physics=2)
