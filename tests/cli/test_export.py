"""An exported agent plays as the loaded one does, in a process that can't import metarl."""

import numpy as np
import pytest
import torch

import metarl
from metarl.cli.main import main
from metarl.evaluation.trained_agent import TrainedAgent
from metarl.training.export import exported
from tests.commands import run_python
from tests.toys import smoke, toy_for

REPLAY = """
import json, sys
sys.modules["metarl"] = None
import torch
for name in sys.argv[1:]:
    extra = {"metarl.json": ""}
    program = torch.export.load(name + ".pt2", extra_files=extra)
    policy, memory = program.module(), program.example_inputs[0][3]
    families, tape = json.loads(extra["metarl.json"])["families"], torch.load(name + ".tape")
    family = [torch.tensor(families.index(tape["family"]))] if families else []
    for observation, reward, first, expected in tape["steps"]:
        action, memory = policy(observation, reward, first, memory, *family)
        torch.testing.assert_close(action, expected, atol=1e-3, rtol=0)
    print(name, len(tape["steps"]))
"""


def tape_of(agent, family, episodes, steps):
    """What it was shown and what it did, with its memory running on between episodes."""
    task, tape, reward = agent.task(family), [], 0.0
    inner, rng, one = agent._agent, np.random.default_rng(0), np.ones(1, bool)
    memory = inner.initial_state([task.family])
    with agent._slots(task) as slots, torch.no_grad():
        for _ in range(episodes):
            seen, memory = slots.reset(one, rng), inner.begin_episode(memory, one, None)
            for time in range(steps):
                if time % inner.action_repeat == 0:
                    (actions, _, memory), then, earned = inner.act(memory, seen, None), seen, 0
                row = seen[0], np.float32(reward), time == 0, inner.spec.playable(actions)[0]
                tape.append(list(map(torch.tensor, row)))
                step = slots.step(actions, one, rng)
                earned, last = earned + step.rewards, time == steps - 1
                if last or (time + 1) % inner.action_repeat == 0:
                    memory = inner.observe(memory, then, actions, earned, one & last)
                seen, reward = step.observations, step.rewards[0]
    return {"family": task.family, "steps": tape}


@pytest.mark.slow
def test_the_shipped_rl2_ppo_and_sac_play_the_same_without_metarl(tmp_path):
    names = ("rl2-ml10", "ppo-mt10", "sac-mt10")
    for name in names:
        assert main(["export", name, "--output", str(tmp_path / f"{name}.pt2")]) == 0
        torch.save(tape_of(metarl.load(name), "push-v3", 2, 24), tmp_path / f"{name}.tape")
    assert run_python("-c", REPLAY, *names, cwd=tmp_path) == "".join(f"{n} 48\n" for n in names)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "benchmark", "settings"),
    [
        (
            "rl2",
            "tabular-mdp",
            {"core": "transformer", "core_context": 4, "previous_observation": True},
        ),
        ("rl2", "gridworld", {"core": "associative"}),
        ("rl2", "ml1:reach-v3", {"action_repeat": 2, "reward_slope": True}),
        ("ppo", "catch", {"core": "lstm"}),
        ("ppo", "Pendulum-v1", {"core": "transformer", "core_size": 8}),
        ("td3", "Pendulum-v1", {}),
        ("dqn", "CartPole-v1", {}),
    ],
)
def test_other_agents_act_the_same(name, benchmark, settings):
    algorithm = smoke(name, metarl.make_benchmark(benchmark), **settings)
    torch.manual_seed(0)
    for weights in algorithm.agent.parameters():
        weights.data += 0.3 * torch.randn_like(weights)
    tape = tape_of(TrainedAgent(algorithm.agent, algorithm.benchmark), None, 3, 5)["steps"]
    program = exported(algorithm.agent, sampled=False)
    policy, memory = program.module(), program.example_inputs[0][3]
    for *shown, expected in tape:
        action, memory = policy(*shown, memory)
        torch.testing.assert_close(action, expected, atol=1e-3, rtol=0)
    assert len({str(step[-1]) for step in tape}) > 1 or name == "dqn"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "benchmark"), [("ppo", "Pendulum-v1"), ("ppo", "CartPole-v1"), ("sac", "Pendulum-v1")]
)
def test_sampled_actions_have_the_policys_spread(name, benchmark):
    agent = smoke(name, metarl.make_benchmark(benchmark)).agent
    program = exported(agent, sampled=True)
    policy, examples = program.module(), program.example_inputs[0]
    torch.manual_seed(0)
    drawn = np.array([policy(*examples)[0].item() for _ in range(1000)])
    seen = np.zeros((10_000, agent.spec.observation_size), np.float32)
    with torch.no_grad():
        actions = agent.act(agent.initial_state([""] * len(seen)), seen, np.random.default_rng(0))[
            0
        ]
    own = agent.spec.playable(actions)
    assert (drawn.mean(), drawn.std()) == pytest.approx((own.mean(), own.std()), abs=0.1)


def test_an_agent_that_adapts_between_episodes_is_refused():
    with pytest.raises(metarl.InputError, match="MAMLAgent can't be exported"):
        exported(smoke("maml", toy_for("maml")).agent, sampled=False)
