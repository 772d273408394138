import numpy as np
import pytest
from metaworld.policies import SawyerPickPlaceV3Policy

from metarl import EvaluationProtocol, InputError, LocalSampler, MetaEvaluator, make_benchmark
from tests.toys import smoke


@pytest.fixture(scope="module")
def benchmark():
    return make_benchmark("mt1:push-v3")


def opened(tasks, spec, substeps=0):
    slots = tasks[0].make_env.open(spec)
    slots.set_tasks(tasks)
    slots.coarsen(substeps)
    return slots, slots.reset(np.ones(len(tasks), bool), None)


def played(slots, count, steps=15):
    actions = np.tile(np.float32([0.3, 0.2, -1, 1]), (count, 1))
    return slots.hold(actions, np.full(count, steps), None)[0].observations


@pytest.mark.parametrize("substeps", [1, 2])
def test_a_coarse_episode_starts_exactly_and_moves_nearly_alike(benchmark, substeps):
    tasks = benchmark.train.evaluation_tasks(2, seed=0)
    exact, starts = opened(tasks, benchmark.spec)
    coarse, coarse_starts = opened(tasks, benchmark.spec, substeps)
    np.testing.assert_array_equal(coarse_starts, starts)
    expected, found = played(exact, 2), played(coarse, 2)
    assert np.linalg.norm(found[0, :3] - starts[0, :3]) > 0.05
    assert 1e-5 < np.linalg.norm(found[0, :3] - expected[0, :3]) < 0.01 / substeps

    coarse.coarsen(0)
    coarse.reset(np.ones(2, bool), None)
    np.testing.assert_array_equal(played(coarse, 2), expected)


@pytest.mark.parametrize(("before", "after"), [(2, 2), (2, 0), (0, 1)])
def test_an_episode_goes_on_alike_where_it_was_and_where_it_is_restored(benchmark, before, after):
    tasks = benchmark.train.evaluation_tasks(2, seed=0)
    slots, _ = opened(tasks, benchmark.spec, before)
    played(slots, 2)
    restored, _ = opened(tasks, benchmark.spec, after)
    restored.restore(slots.save())
    slots.coarsen(after)
    np.testing.assert_array_equal(played(restored, 2), played(slots, 2))


def test_a_run_finishes_on_exact_physics(benchmark):
    class Noting(LocalSampler):
        def _run(self, agent, shards, request):
            substeps.append(request.substeps)
            return super()._run(agent, shards, request)

    substeps = []
    settings = {"coarse_physics": 2, "coarse_physics_until": 0.5, "episode_length": 4}
    algorithm = smoke("rl2", make_benchmark(benchmark.name), **settings)
    for progress in (0, 0.49, 0.5, 1.2):
        algorithm.run_epoch(Noting(shards=1), progress)
    assert substeps == [2, 2, 0, 0]


@pytest.mark.slow
def test_training_is_coarse_and_recorded_and_a_score_never_is(benchmark):
    protocol = EvaluationProtocol(goals=1, adaptation_episodes=0, episodes=1)
    evaluator, scores, hands = MetaEvaluator(benchmark, protocol=protocol), [], []
    for substeps in (0, 2):
        tasks = make_benchmark(benchmark.name)
        algorithm = smoke("rl2", tasks, coarse_physics=substeps, episode_length=10, disguise=0.01)
        sampler = algorithm.aids.around(LocalSampler(shards=1))
        shards = sampler.start(algorithm.agent, tasks.train.sample(1), algorithm.rng)
        hands.append(sampler.collect(algorithm.agent, shards)[0].last_observations[0, :3])
        scores.append(evaluator.evaluate(algorithm.agent, sampler).to_dict())
        assert algorithm.aids.record()["coarse_physics"] == substeps
    assert scores[0] == scores[1]
    assert 1e-5 < np.linalg.norm(hands[0] - hands[1]) < 0.005


def test_the_reference_engine_is_coarse_in_the_same_way(benchmark):
    found = []
    for each in (benchmark, make_benchmark(benchmark.name, engine="reference")):
        [task] = each.train.evaluation_tasks(1, seed=0)
        slots, start = opened([task], each.spec, 1)
        found.append(played(slots, 1))
        np.testing.assert_array_equal(slots.reset(np.ones(1, bool), None), start)
    np.testing.assert_allclose(*found, atol=1e-6)


@pytest.mark.parametrize("substeps", [1, 2])
@pytest.mark.filterwarnings("ignore:Constant")
def test_an_object_stays_in_the_hand(substeps):
    benchmark = make_benchmark("mt1:pick-place-v3")
    tasks = benchmark.train.evaluation_tasks(4, seed=0)
    slots, seen = opened(tasks, benchmark.spec, substeps)
    expert = SawyerPickPlaceV3Policy()
    for _ in range(120):
        actions = np.float32([expert.get_action(row.astype(float)) for row in seen]).clip(-1, 1)
        step = slots.step(actions, np.ones(len(tasks), int), None)
        seen = step.observations
    assert step.successes.all()


def test_a_simulator_without_it_refuses():
    with pytest.raises(InputError, match="only Meta-World"):
        smoke("ppo", make_benchmark("navigation"), coarse_physics=2)
