"""What must hold whichever the algorithm."""

import copy
import dataclasses
import itertools

import numpy as np
import pytest
import torch

import metarl
from metarl import InputError, LocalSampler, MetaEvaluator, MultiprocessingSampler, make_benchmark
from metarl.aids.choosing import without_effect
from metarl.aids.config import OFF
from metarl.algos.presets import PRESETS, Traits
from metarl.registry import ALGORITHMS, algorithm_class, config_class
from metarl.runs.config import TrainConfig
from metarl.tasks.options import TaskSamplerOptions
from tests.toys import IMITATORS, hidden_side_benchmark, score, smoke, toy_for, train
from tests.training.interrupting import plain

every_algorithm = pytest.mark.parametrize("name", ALGORITHMS)


def navigation(name=None):
    if name == "dqn":
        return hidden_side_benchmark(discrete=True, horizon=10, same_sights=True)
    return toy_for(name) if name == "scout" else make_benchmark("navigation", horizon=10)


def assert_same_state(a, b):
    np.testing.assert_equal(plain(a), plain(b))


def trainable(algorithm):
    learner = algorithm.learner
    modules = [algorithm.agent]
    if getattr(learner, "critic", None):
        modules.append(learner.critic.network)
    if hasattr(algorithm, "belief_learner"):
        modules.append(algorithm.belief_learner.decoder)
    relabeller = getattr(algorithm, "relabeller", None)
    modules += [each.networks for each in (learner, relabeller) if hasattr(each, "networks")]
    return dict(torch.nn.ModuleList(modules).named_parameters())


@pytest.mark.parametrize(
    ("name", "settings"),
    [(name, {"target_interval": 5} if name == "dqn" else {}) for name in ALGORITHMS]
    + [("ppo", {"core": "lstm"}), ("acktr", {"core": "gru", "task_heads": True})]
    + [("maml", {"critic": "neural", "critic_sizes": (8,)})]
    + [("maml", {"vime": "forward", "vime_updates": 2})]
    + [(name, {"task_input": "embedding", "task_heads": True}) for name in ("ppo", "trpo", "sac")]
    + [("maml", {"first_order": True}), ("pearl", {"kl_weight": 0, "updates": 1})],
)
def test_one_epoch_changes_every_trainable_tensor(name, settings):
    algorithm = smoke(name, toy_for(name), **settings)
    before = copy.deepcopy(trainable(algorithm))
    train(algorithm, 1)
    assert [key for key, tensor in trainable(algorithm).items() if tensor.equal(before[key])] == []


@pytest.mark.slow
@every_algorithm
def test_a_deterministic_action_is_deterministic_and_a_sampled_one_is_not(name):
    algorithm, sampler = smoke(name, navigation(name)), LocalSampler(shards=1)
    train(algorithm, 1)
    agent, tasks = algorithm.agent, algorithm.benchmark.test.sample(2)
    _, [adapted] = sampler.collect(
        agent, sampler.start(agent, tasks, np.random.default_rng(0)), adapt=True
    )

    def actions(seed, deterministic):
        shard = dataclasses.replace(adapted, rng=np.random.default_rng(seed))
        return sampler.collect(agent, [shard], deterministic=deterministic)[0].actions.tolist()

    assert actions(0, True) == actions(1, True)
    assert actions(0, False) != actions(1, False)


@pytest.mark.slow
@every_algorithm
def test_evaluating_changes_nothing_and_a_snapshot_scores_the_same(name):
    protocol = {"goals": 3, "adaptation_episodes": 2, "episodes": 1}
    algorithm, other = smoke(name, navigation(name)), smoke(name, navigation(name), seed=1)
    train(algorithm, 2)
    before = copy.deepcopy(algorithm.state_dict())
    result = score(algorithm, **protocol)
    assert_same_state(algorithm.state_dict(), before)
    assert score(other, **protocol) != result
    other.load_state_dict(before)
    assert_same_state(other.state_dict(), before)
    assert score(other, **protocol) == result


@pytest.fixture(scope="module")
def workers():
    with MultiprocessingSampler(workers=2, shards=3) as sampler:
        yield sampler


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("rl2-trpo", {}),
        ("maml", {"trials": 4, "inner_steps": 2}),
        ("pearl", {"trials": 4}),
        ("ppo", {"slots_per_family": 4, "slot_steps": 7}),
        ("ppo", {"slots_per_family": 4, "slot_steps": 7, "random_start_steps": 8}),
        ("sac", {"slots_per_family": 4, "slot_steps": 3}),
        ("ddpg", {"slots_per_family": 4, "slot_steps": 3}),
        ("ppo", {"slots_per_family": 4, "slot_steps": 2, "action_repeat": 3, "episode_length": 8}),
        ("ppo", {"slots_per_family": 4, "slot_steps": 7, "core": "transformer", "core_size": 8}),
        ("maml", {"trials": 4, "vime": "inverse", "vime_updates": 2}),
    ],
)
def test_workers_and_evaluations_in_between_leave_training_as_it_is(name, settings, workers):
    def trained(sampler, evaluate):
        algorithm = smoke(name, make_benchmark("cheetah-vel", horizon=10), **settings)
        protocol = metarl.EvaluationProtocol(goals=2, adaptation_episodes=1, episodes=1)
        for _ in range(3):
            algorithm.run_epoch(sampler, 0)
            if evaluate:
                MetaEvaluator(algorithm.benchmark, protocol=protocol).evaluate(
                    algorithm.agent, sampler
                )
        return algorithm.state_dict()

    assert_same_state(trained(workers, True), trained(LocalSampler(shards=3), False))


@pytest.mark.slow
@every_algorithm
def test_training_leaves_the_global_generators_alone(name):
    torch_state, numpy_state = torch.get_rng_state(), np.random.get_state()[1].copy()
    train(smoke(name, navigation(name)), 1)
    assert torch.get_rng_state().equal(torch_state)
    assert (np.random.get_state()[1] == numpy_state).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("benchmark_name", "names"),
    [
        *[
            (b, "rl2 rl2-trpo maml maml-ppo pearl varibad scout")
            for b in ("ml1:reach-v3", "ml10", "ml45")
        ],
        *[
            (b, "ppo trpo a2c acktr sac td3 ddpg")
            for b in ("mt1:reach-v3", "mt10", "mt50", "Pendulum-v1")
        ],
        *[
            (b, " ".join(name for name in ALGORITHMS if name not in ("dqn", "scout")))
            for b in ("navigation", "cheetah-dir", "pendulum-dynamics")
        ],
        *[(b, "ppo trpo a2c dqn rl2") for b in ("catch", "CartPole-v1", "ALE/Breakout-v5")],
        ("Pendulum-v1", " ".join(IMITATORS)),
        *[(b, "pearl") for b in ("bandit", "gridworld", "CartPole-v1")],
        ("FetchReach-v4", "sac td3 ddpg"),
        *[
            (b, "rl2 rl2-trpo varibad")
            for b in ("bandit", "tabular-mdp", "gridworld", "dark-room", "t-maze")
        ],
    ],
)
def test_every_preset_builds_and_names_only_real_settings(benchmark_name, names):
    benchmark = make_benchmark(benchmark_name)
    for name, preset in itertools.product(names.split(), PRESETS):
        # An algorithm's forms share a folder and a preset, and imitation takes PPO's.
        folders = {ALGORITHMS[name].folder, *["ppo"] * (name in IMITATORS)}
        folders |= {"rl2"} if name in ("scout", "varibad") else set()
        forms = [config_class(other) for other in ALGORITHMS if ALGORITHMS[other].folder in folders]
        real = {key for kind in (*forms, TrainConfig, TaskSamplerOptions) for key in kind.names()}
        kind, traits = config_class(name), Traits.of(benchmark)
        base, changes = ("default", kind.quicker(traits)) if preset == "quick" else (preset, {})
        values = kind.tuned_aids(traits, base) | kind.presets(traits, base) | changes
        assert values.keys() <= real
        recipe = metarl.preset(name, benchmark, preset)
        algorithm = algorithm_class(name)(recipe.benchmark, recipe.config)
        config = algorithm.config
        assert recipe.train.steps == values["steps"]
        # The only settings left out are aids that it refuses, or that would change nothing here.
        refused = {key: OFF[key] for key in OFF.keys() & algorithm.aid_refusals()}
        expected = values | refused | without_effect(vars(config), benchmark, kind)
        assert vars(config) | config.among(expected) == vars(config)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: metarl.SAC(make_benchmark("CartPole-v1")), "continuous actions.*try ppo"),
        (lambda: metarl.TD3(make_benchmark("CartPole-v1")), "continuous actions.*try ppo"),
        (lambda: metarl.DQN(make_benchmark("Pendulum-v1")), "discrete actions.*try td3"),
        (lambda: metarl.MAML(make_benchmark("catch")), "maml can't read images"),
        (lambda: metarl.GAIL(make_benchmark("catch")), "gail can't read images"),
        (lambda: metarl.GAIL(make_benchmark("mt10")), "one reward, but mt10 has 10 families"),
        (lambda: metarl.PPO(make_benchmark("catch")), "don't fit an image of 10 by 10"),
        (lambda: smoke("ppo", make_benchmark("catch"), vime="forward"), "vime can't read"),
        (lambda: smoke("ppo", make_benchmark("catch"), conv_strides=[1]), "but have 2, 2, 1"),
        (lambda: smoke("sac", navigation(), hindsight="final"), "achieved_goal and desired_goal"),
        (lambda: smoke("airl", navigation(), core="gru"), "core must be mlp"),
        (lambda: smoke("f-irl", navigation(), state_indices=[2]), "has 2, but .* are 0 to 1"),
        (lambda: metarl.PEARL(make_benchmark("t-maze")), "only between episodes; try rl2"),
        (lambda: metarl.MAML(make_benchmark("t-maze")), "maml can't do; try rl2"),
        (lambda: metarl.Scout(navigation()), "needs Meta-World's hand and object.*try rl2"),
        (lambda: metarl.Scout(make_benchmark("mt1:reach-v3")), "with the goal hidden"),
        (lambda: metarl.VariBAD(make_benchmark("catch")), "varibad can't read images"),
        (lambda: metarl.PPO(make_benchmark("bandit")), "ppo can't do; try rl2"),
        (lambda: metarl.TRPO(make_benchmark("ml10")), "may not be told its family"),
        (lambda: metarl.MAML(navigation(), metarl.MAMLPPOConfig()), "takes a MAMLConfig"),
        (lambda: smoke("ppo", navigation(), task_heads=True), "task_input is none"),
        (lambda: smoke("maml", navigation(), trials=99_999, inner_steps=9), "steps a batch"),
    ],
)
def test_an_algorithm_refuses_what_it_cannot_do(build, message):
    with pytest.raises(InputError, match=message):
        build()
