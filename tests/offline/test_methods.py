"""AD, DPT and FOCAL."""

import dataclasses
import math
from pathlib import Path

import numpy as np
import pytest
import torch

import metarl
from metarl import InputError, make_benchmark
from metarl.aids.config import aids_in_use
from metarl.algos.focal.learner import distance_loss, gaussian_divergence
from metarl.algos.in_context.learner import action_loss
from metarl.envs.discrete import BanditSimulator
from metarl.evaluation.ablations import MisledEvaluator
from metarl.evaluation.trained_agent import TrainedAgent
from metarl.offline.behaviour import Expert, expert_rule
from metarl.offline.collecting import Collection
from metarl.offline.config import CollectConfig
from metarl.offline.writer import writing
from metarl.runs.snapshots import Snapshots
from metarl.tasks.classic import TwoWays, drawn_benchmark
from metarl.training.export import exported
from tests.offline.data import QUICK, evaluated, foreign, refusal, run, walk
from tests.toys import OFFLINE, beside_benchmark, score, smoke, train
from tests.training.interrupting import plain

NAVIGATION = make_benchmark("navigation", horizon=4)
SAMPLER = metarl.LocalSampler(shards=1)


def built(name, benchmark=NAVIGATION, **settings):
    return smoke(name, benchmark, **{"dataset": None} | settings)


def on_walks(name, *walks, **settings):
    episodes = [walk(xs, options={"k": 0}) for xs in walks]
    dataset = foreign("walks-v0", NAVIGATION.spec, episodes)
    algorithm = built(name, dataset=dataset, task_key="options/k", **settings)
    algorithm.prepare()
    return algorithm


def test_the_action_loss_is_the_mean_surprise_of_the_valid_steps():
    policy = built("ad", make_benchmark("bandit", arms=2)).agent.policy
    torch.nn.init.zeros_(policy.actions.logits.weight)
    policy.actions.logits.bias.data = torch.tensor([1.0, 3.0]).log()
    valid = torch.tensor([[True, True, False]])
    loss = action_loss(policy, torch.ones(1, 3, 6), torch.tensor([[0, 1, 0]]), valid)
    assert loss.item() == pytest.approx((math.log(4) + math.log(4 / 3)) / 2)


def test_a_temperature_sharpens_choices_and_narrows_numbers():
    def drawn(benchmark, temperature):
        agent = built("ad", benchmark, action_temperature=temperature).agent
        if benchmark.spec.discrete:
            agent.policy.actions.logits.bias.data = torch.tensor([1.0, 3.0]).log()
        seen = np.zeros((4000, benchmark.spec.observation_size), np.float32)
        with torch.no_grad():
            return agent.act(agent.initial_state([""] * 4000), seen, np.random.default_rng(0))[0]

    assert drawn(make_benchmark("bandit", arms=2), 0.5).mean() == pytest.approx(0.9, abs=0.02)
    assert drawn(NAVIGATION, 0.25).std() == pytest.approx(drawn(NAVIGATION, 1).std() / 2, rel=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("changes", [False, True])
def test_acting_with_the_cache_gives_what_training_gives_on_the_same_trial(changes):
    algorithm = on_walks("ad", [1, 2, 4], [4, 5, 9], core_layers=2, reward_changes=changes)
    train(algorithm, 1)
    agent, windows = algorithm.agent, algorithm.draw_windows(1, 4)
    with torch.no_grad():
        means = agent.policy(algorithm.examples(windows)[0])[0, :, :2]
        memory = agent.initial_state([""])
        for time in range(1, 5):
            step = [
                x[:, time] for x in (windows[0], windows.actions, windows.rewards, windows.done)
            ]
            actions, _, memory = agent.act(memory, step[0], None)
            memory = agent.observe(memory, *step)
            np.testing.assert_allclose(actions[0], means[time - 1], atol=1e-6)


@pytest.mark.slow
def test_dpt_shuffles_whole_steps_and_its_transformer_cant_tell_their_order():
    labels = np.repeat(np.float32([[0.01], [0.02], [0.03], [0.04]]), 2, axis=1)
    episode = walk([1, 2, 3, 4, 5], options={"k": 0}, infos={"best_action": labels})
    dataset = foreign("walks-v0", NAVIGATION.spec, [episode])
    dpt = built("dpt", dataset=dataset, task_key="options/k", normalise_inputs=False)
    dpt.prepare()
    tokens, actions, valid = dpt.examples(dpt.draw_windows(60, 5))
    assert valid.all(0).tolist() == [True] * 4 + [False] and (tokens[:, 0, 0] == 1).all()
    assert len(tokens[..., 0].unique(dim=0)) == 6
    torch.testing.assert_close(actions[..., 0], tokens[..., 0] / 100)

    def order_matters(policy):
        one, other = (policy.core.from_the_start(tokens[:1, x]) for x in ([0, 1, 2], [1, 0, 2]))
        return not one[0, -1].allclose(other[0, -1], atol=1e-5)

    assert order_matters(built("ad").agent.policy) and not order_matters(dpt.agent.policy)


def test_with_no_context_an_action_follows_from_the_observation_alone():
    agent = built("ad", context_length=0).agent
    assert agent.input_size == 2 and not agent.adapts
    assert sum(rows.size for rows in agent.initial_state([""]).values()) == 0


def side_bandit():
    """One of two arms pays, and a trial has four pulls."""
    protocol = metarl.EvaluationProtocol(
        goals=60, adaptation_episodes=0, episodes=4, whole_trial=True
    )
    bandit = make_benchmark("bandit", arms=2)
    draw = TwoWays([1, 0], [0, 1])
    return drawn_benchmark("sides", 0, bandit.spec, BanditSimulator(), draw).same_tasks(
        protocol=protocol
    )


@pytest.mark.slow
@pytest.mark.parametrize(("name", "final_noise"), [("ad", 0), ("dpt", 1)])
def test_a_transformer_learns_to_use_its_own_tasks_context(name, final_noise):
    benchmark = side_bandit()
    expert = Expert(benchmark.spec, expert_rule(benchmark.train.sample(1)[0]))
    config = CollectConfig(trials=40, final_noise=final_noise, noise_episodes=1)
    with writing("d", benchmark.spec, {}, whole_trials=True) as writer:
        for wave in Collection(benchmark, [expert], config, seed=0).waves(SAMPLER):
            writer.add(wave)
    sizes = {"context_length": 4, "encoder_sizes": (16,), "batch_size": 16, "updates": 120}
    algorithm = built(name, benchmark, dataset="d", learning_rate=0.02, **sizes)
    train(algorithm, 1)
    curve = [each["average_return"] for each in score(algorithm)["adaptation_curve"]]
    assert curve[0] < 0.7 and min(curve[1:]) > 0.9
    protocol = dataclasses.replace(benchmark.protocol, adaptation_episodes=3, episodes=1)
    misled = MisledEvaluator(benchmark, protocol=protocol).evaluate(algorithm.agent, SAMPLER)
    assert misled.to_dict()["average_return"] < 0.1


def test_focals_losses_by_worked_numbers():
    z = torch.tensor([[[0.0, 0.0], [2.0, 0.0]], [[0.0, 2.0], [0.0, 2.0]]])
    within = (math.sqrt(2.001) + math.sqrt(0.001)) / 2
    assert distance_loss(z).item() == pytest.approx(within + (1 / 2.1 + 1 / 4.1) / 2)
    assert distance_loss(z[:1]).item() == pytest.approx(math.sqrt(2.001))

    one, other = torch.tensor([[1.0, math.log(2)]]), torch.tensor([[0.0, 0.0]])
    assert gaussian_divergence(one, other).item() == pytest.approx((1 + 4 - 1) / 2 - math.log(2))

    # This decoder predicts z's first entry for the reward, and rewards here are 0 and then 1.
    settings = {"latent_size": 2, "next_observation_in_context": False, "distance_weight": 0.5}
    learner = built("focal", context_loss="unicorn", **settings).learner
    learner.decoder = lambda inputs: inputs[..., 4:5]
    contexts = torch.zeros(2, 2, 3, 5)
    contexts[:, 1, :, 4] = 1
    expected = (2**2 + 1 + 0 + 1) / 4 + 0.5 * distance_loss(z).item()
    assert learner.context_loss(z, contexts).item() == pytest.approx(expected)


@pytest.mark.slow
def test_the_behaviour_weight_keeps_focal_near_the_datas_actions():
    def divergence(weight):
        settings = {"behaviour_weight": weight, "updates": 60, "learning_rate": 0.01}
        focal = built("focal", dataset="walks-v0", task_key="options/k", **settings)
        return train(focal, 2)[-1].statistics["BehaviourKL"]

    rng = np.random.default_rng(0)
    actions = rng.normal(0.05, 0.01, (4, 30, 2))
    episodes = [walk(rng.random(31), actions=a, options={"k": k}) for k, a in enumerate(actions)]
    foreign("walks-v0", NAVIGATION.spec, episodes)
    assert divergence(1.0) < divergence(0.0) / 10


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["focal", "unicorn"])
def test_focal_learns_from_random_play_and_needs_its_own_tasks_context(loss):
    small = "navigation --horizon 8 --goal-range 0.2"
    run(f"collect random --benchmark {small} --trials 60 --episodes-per-trial 3 --dataset d")
    sizes = "--policy-sizes 32 --critic-sizes 32 32 --encoder-sizes 32 --context-size 8"
    sizes += " --batch-size 128 --updates 350 --steps 1 --replay-size 4000 --lr 0.01 --discount 0.5"
    flags = f"--context-loss {loss} --policy-delay 1 --evaluation-goals 0 --log-dir r"
    run(f"train focal {small} --dataset d {sizes} {flags}")
    own = evaluated("r --no-controls")
    assert own["average_return"] > 0.65 * own["before_adaptation"]["average_return"]
    misled = evaluated("r --no-controls --without own-experience")["average_return"]
    assert own["average_return"] > 0.65 * misled

    run(f"collect random --benchmark {small} --split test --episodes-per-trial 2 --dataset t")
    told = evaluated("r --context-data t")
    assert told["average_return"] == pytest.approx(own["average_return"], rel=0.3)
    assert (told["protocol"]["context_data"], told["protocol"]["adaptation_episodes"]) == ("t", 0)
    assert "has no trial of navigation task" in refusal("evaluate r --context-data d")


def test_focal_explores_its_first_episodes_at_random_and_z_has_no_chance():
    agent = TrainedAgent(built("focal", random_episodes=1).agent, NAVIGATION)
    agent._agent.policy.readout.bias.data[2:] = -10  # the policy's own noise
    first, second = agent.adapt(agent.task(), 2)
    assert first.actions.std() > 0.03 > 10 * second.actions.std(0).max()
    agent.begin_episode(explore=True)
    memory = agent.memory
    np.testing.assert_allclose(memory["z"], memory["weighted_mean"] / memory["precision"])


@pytest.mark.slow
def test_a_recurrent_policy_reads_a_stored_trial_as_if_it_had_played_it():
    run("collect rl2-gridworld --split test --noise 0 --dataset t --trials 99")
    words = "rl2-gridworld --goals 20 --episodes 1"
    assert evaluated(f"{words} --context-data t")["average_return"] > 9
    assert evaluated(words)["average_return"] < 6


@pytest.mark.slow
@pytest.mark.parametrize("name", OFFLINE)
def test_a_resumed_or_repeated_run_ends_as_the_unbroken_one(name, read_progress):
    run("collect expert --benchmark navigation --horizon 4 --trials 4 --dataset d")
    flags = "--preset smoke --threads 1 --snapshot-mode all --final-learning-rate-scale 0.1"
    flags += " --context-loss unicorn" if name == "focal" else ""
    run(f"train {name} navigation --horizon 4 --dataset d {flags} --log-dir whole")
    rows, last = read_progress(Path("whole")), plain(Snapshots(Path("whole")).load("last"))
    assert len(rows) > 2
    run("train --config whole/config.json --log-dir again")
    run("resume whole --from-epoch 1")
    for each in map(Path, ("whole", "again")):
        assert read_progress(each) == rows
        np.testing.assert_equal(plain(Snapshots(each).load("last")), last)


@pytest.mark.slow
def test_a_transformer_is_exported_and_focal_says_why_it_cant_be():
    room = make_benchmark("gridworld")
    program = exported(built("ad", room, action_temperature=0.5).agent, room, sampled=True)
    assert program.example_inputs[0][3]["keys"].shape == (1, 2, 8, 4)
    with pytest.raises(InputError, match="it adapts to whole episodes"):
        exported(built("focal").agent, NAVIGATION, sampled=False)


@pytest.mark.slow
@pytest.mark.parametrize("name", OFFLINE)
def test_features_are_applied_to_the_data_and_other_aids_are_left_out(name):
    algorithm = smoke(name, beside_benchmark(4), aids="all")
    assert aids_in_use(algorithm.aids.record()) == {"offsets": True, "frame_differences": True}
    assert np.isfinite(list(train(algorithm, 1)[0].statistics.values())).all()
    assert algorithm.draw_windows(1, 1).observations.shape[2] > 39


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("ad bandit", "ad needs --dataset"),
        ("dpt bandit --action-repeat 2", "plays no episodes in training"),
        ("ad bandit --task-sampler level-replay", "can't take the aid task_sampler"),
        ("ad catch", "can't read images"),
        ("ad bandit --core-size 6", "a multiple of twice core_heads"),
        ("focal bandit", "try ad"),
    ],
)
def test_what_they_cant_do_is_refused(words, message):
    assert message in refusal(f"train {words} {QUICK}")
