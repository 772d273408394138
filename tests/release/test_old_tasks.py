"""A run of format 1 keeps the tasks and time limits that its environment had there."""

import pytest

import metarl
from metarl.runs.migrations.tasks import as_built_then
from tests.tasks.test_own_draws import ENDLESS, FIXED, VariBad, targets
from tests.tasks.test_time_limits import Declares, Enforces, steps_played, wrapped

OLD = {"benchmark": {}, "spaces": {"version": 2}}


def then(env, **options):
    return as_built_then(OLD, metarl.gymnasium_benchmark(env, **options))


def test_a_limit_is_neither_newly_found_nor_lifted():
    assert then(wrapped).spec.has_default_horizon
    longer = then(Enforces, horizon=12)
    assert steps_played(longer, longer.train.sample(1)[0]) == 7
    new = metarl.gymnasium_benchmark(wrapped)
    assert as_built_then({"spaces": new.spec.record()}, new).spec.max_episode_length == 7


def test_one_tasks_limit_stands_for_all():
    benchmark = then(Declares, train=[{"limit": 5}], test=[{"limit": 3}, {"limit": 9}])
    assert [steps_played(benchmark, task) for task in benchmark.test.sample(2)] == [5, 5]


def test_reset_task_gives_one_task():
    benchmark = then(VariBad)
    assert (benchmark.train.n_tasks, benchmark.holds_out_tasks) == (1, False)


@pytest.mark.parametrize(("name", "held_out"), [("generator", True), ("grid", False)])
def test_training_keeps_the_tasks_that_its_environment_seeded(name, held_out, caplog):
    env = (ENDLESS | FIXED)[name]
    benchmark = then(env)
    assert targets(benchmark.train) == targets(benchmark.train) == list(env().sample_tasks(6))
    assert (targets(benchmark.test) != targets(benchmark.train)) == held_out
    assert ("same tasks in every split" in caplog.text) != held_out
