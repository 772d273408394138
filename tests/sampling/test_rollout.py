import copy
import functools

import numpy as np
import pytest

from metarl import InputError, LocalSampler, SimulationError, Task, make_benchmark
from metarl.algos.rl2.agent import RL2Agent
from tests.toys import Counter, HiddenSide, counter_spec, tiny_config


def counter_tasks(*lengths):
    return [
        Task(family="counter", id=str(index), make_env=functools.partial(Counter, length))
        for index, length in enumerate(lengths)
    ]


def collect(tasks, spec, shards=1, **request):
    agent, sampler = RL2Agent(spec, tiny_config(initial_std=2.0)), LocalSampler(shards=shards)
    return sampler.collect(agent, sampler.start(agent, tasks, np.random.default_rng(0)), **request)


@pytest.mark.parametrize("shards", [1, 2])
def test_episodes_of_different_lengths_line_up(shards):
    batch, _ = collect(counter_tasks(None, 2), counter_spec(horizon=3), shards, episodes=2)
    assert batch.task_ids.tolist() == ["0", "1"]
    assert batch.valid.tolist() == [[1, 1, 1, 1, 1, 1], [1, 1, 1, 1, 0, 0]]
    assert batch.truncated.tolist() == [[0, 0, 1, 0, 0, 1], [0, 0, 0, 0, 0, 0]]
    assert batch.terminated.tolist() == [[0, 0, 0, 0, 0, 0], [0, 1, 0, 1, 0, 0]]
    assert batch.episode_starts.tolist() == [[1, 0, 0, 1, 0, 0], [1, 0, 1, 0, 0, 0]]
    assert batch.observations[batch.valid, 0].tolist() == [0, 1, 2, 0, 1, 2, 0, 1, 0, 1]
    assert batch.final_observations[:, 0].tolist() == [3, 3, 2, 2]
    assert batch.n_steps == 10 and not batch.rewards[~batch.valid].any()


def test_the_environment_gets_a_clipped_action_and_the_batch_keeps_the_chosen_one():
    batch, _ = collect(counter_tasks(None), counter_spec(horizon=50))
    assert np.abs(batch.actions).max() > 1
    np.testing.assert_array_equal(batch.rewards, batch.actions[..., 0].clip(-1, 1))


def test_memory_outlives_an_episode_and_stops_with_the_trial():
    batch, [shard] = collect(counter_tasks(None, 2), counter_spec(horizon=3), episodes=2)
    states, feedback = batch.agent_infos["state"], batch.agent_infos["feedback"]
    assert not states[:, 0].any() and states[0, 3].any()
    assert feedback[0, :, -1].tolist() == [1, 0, 0, 1, 0, 0]
    np.testing.assert_array_equal(feedback[0, 1:, 0], batch.actions[0, :-1, 0])
    np.testing.assert_allclose(feedback[0, 1:, 1], batch.rewards[0, :-1])
    # The short trial's memory is that of its own last step, not of the padding.
    assert shard.memory["feedback"][1, 0] == batch.actions[1, 3, 0]
    np.testing.assert_array_equal(shard.memory["state"][1], states[1, 4])


def test_a_shard_can_be_run_again_or_carried_on():
    spec, sampler = counter_spec(horizon=4), LocalSampler(shards=1)
    agent = RL2Agent(spec, tiny_config())
    start = sampler.start(agent, counter_tasks(None, None), np.random.default_rng(0))
    weights = copy.deepcopy(agent.state_dict())
    whole, _ = sampler.collect(agent, start, episodes=2)
    first, middle = sampler.collect(agent, start)
    second, _ = sampler.collect(agent, middle)
    np.testing.assert_array_equal(whole.actions, np.hstack([first.actions, second.actions]))
    assert all(value.equal(weights[name]) for name, value in agent.state_dict().items())


def test_a_deterministic_action_ignores_the_generator():
    spec, sampler = counter_spec(horizon=4), LocalSampler(shards=1)
    agent = RL2Agent(spec, tiny_config())

    def actions(seed, deterministic):
        shards = sampler.start(agent, counter_tasks(None), np.random.default_rng(seed))
        return sampler.collect(agent, shards, deterministic=deterministic)[0].actions.tolist()

    assert actions(0, True) == actions(1, True)
    assert actions(0, False) != actions(1, False)


@pytest.mark.slow
def test_on_ml_benchmarks_only_the_critic_is_told_the_goal_and_it_stays_put():
    benchmark = make_benchmark("ml1:reach-v3")
    tasks = benchmark.train.sample(2)
    batch, _ = collect(tasks, benchmark.spec, episodes=2)
    assert not batch.observations[..., 36:].any()
    for goals, task in zip(batch.env_infos["goal"], tasks, strict=True):
        assert (goals == np.float32(task.params.vector[3:])).all()
    assert batch.truncated.nonzero()[1].tolist() == [499, 999, 499, 999]
    assert not batch.terminated.any()


def test_bandits_pay_at_their_arms_rates():
    benchmark = make_benchmark("bandit", arms=3)
    [task] = benchmark.train.sample(1)
    batch, _ = collect([task] * 300, benchmark.spec, episodes=30)
    rates = [batch.rewards[batch.actions == arm].mean() for arm in range(3)]
    np.testing.assert_allclose(rates, task.params, atol=0.03)


def test_an_environment_that_misbehaves_is_named():
    class Broken(Counter):
        def step(self, action):
            return np.zeros(1), np.nan, False, False, {}

    with pytest.raises(SimulationError, match=r"odd task 7: .* isn't finite"):
        collect([Task(family="odd", id="7", make_env=Broken)], counter_spec(3))
    discrete = Task(family="odd", id="8", make_env=lambda: HiddenSide(discrete=True))
    with pytest.raises(InputError, match="odd task 8 has spaces"):
        collect([discrete], counter_spec(3))


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    ["bandit", "tabular-mdp", "navigation", "cheetah-vel", "CartPole-v1", "mt1:door-open-v3"],
)
@pytest.mark.parametrize("moves", [False, True], ids=["in place", "restored each time"])
def test_collecting_in_pieces_gives_the_steps_of_one_collection(name, moves):
    benchmark, sampler = make_benchmark(name), LocalSampler(shards=2)
    agent, tasks = RL2Agent(benchmark.spec, tiny_config()), benchmark.train.sample(3, True)
    shards = sampler.start(agent, tasks, np.random.default_rng(0))
    pieces = [1, 9, 30, benchmark.spec.max_episode_length]
    whole, _ = sampler.collect(agent, shards, steps=sum(pieces))
    batches = []
    for steps in pieces:
        batch, shards = (LocalSampler() if moves else sampler).collect(agent, shards, steps=steps)
        batches.append(batch)
    for field in ("observations", "next_observations", "rewards", "done", "episode_steps"):
        joined = np.concatenate([getattr(batch, field) for batch in batches], axis=1)
        np.testing.assert_array_equal(joined, getattr(whole, field))
    assert whole.done.any() and whole.valid.all()


def test_an_episode_that_cannot_be_played_again_restarts():
    class Unseeded(Counter):
        def step(self, action):
            _, *rest = super().step(action)
            return np.random.default_rng().random(1), *rest

    tasks = [*counter_tasks(None), Task(family="counter", id="1", make_env=Unseeded)]
    agent, sampler = RL2Agent(counter_spec(9), tiny_config()), LocalSampler(shards=1)
    _, shards = sampler.collect(
        agent, sampler.start(agent, tasks, np.random.default_rng(0)), steps=3
    )
    assert sampler.collect(agent, shards, steps=1)[0].first_steps.tolist() == [3, 3]
    assert LocalSampler().collect(agent, shards, steps=1)[0].first_steps.tolist() == [3, 0]
