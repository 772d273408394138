"""An exported agent plays as the loaded one does, in a process that can't import metarl."""

import json
import sys

import numpy as np
import pytest
import torch
from torch import nn

import metarl
from metarl.cli.main import main
from metarl.evaluation.trained_agent import TrainedAgent
from metarl.training.export import exported
from metarl.training.tracing import TorchGenerator
from tests.commands import run_python
from tests.toys import smoke, toy_for

REPLAY = """
import json, sys, warnings
warnings.filterwarnings("ignore", "The given buffer is not writable")  # from PyTorch 2.10 itself
sys.modules["metarl"] = sys.modules["scratch"] = None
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

SCRATCH = """
from dataclasses import dataclass

import numpy as np
import torch

import metarl


class Recurrent(metarl.Agent):
    def __init__(self, spec):
        super().__init__(spec)
        self.cell = torch.nn.GRUCell(spec.observation_size + 1, 8)
        self.head = torch.nn.Sequential(torch.nn.Tanh(), torch.nn.Linear(8, spec.action_size))

    def initial_state(self, families):
        return {"h": np.zeros((len(families), 8), np.float32), "paid": np.zeros(len(families))}

    def begin_episode(self, memory, starting, rng):
        return memory | {"paid": memory["paid"] * ~starting}

    def act(self, memory, observations, rng):
        inputs = np.column_stack([observations, memory["paid"]])
        with torch.no_grad():
            inputs = torch.as_tensor(inputs, dtype=torch.float32)
            h = self.cell(inputs, torch.from_numpy(memory["h"]))
            mean = self.head(h).detach().numpy()
        noise = 0 if rng is None else rng.normal(size=mean.shape)
        return np.clip(mean + noise, -1, 1), {"h": h.numpy()}, memory | {"h": h.numpy()}

    def observe(self, memory, observations, actions, rewards, done):
        return memory | {"paid": memory["paid"] + rewards / 10}


class Takings(metarl.Aid):
    weights = np.linspace(-1, 1, 3)

    def begin_history(self, observations):
        return {"total": np.zeros(len(observations)), "start": observations[:, :3].copy()}

    def extend_history(self, history, observations, rewards, steps):
        return history | {"total": history["total"] + rewards / steps}

    def features(self, observations, history):
        moved = (observations[:, :3] - history["start"]) @ self.weights
        return np.column_stack([observations, 50 * moved, history["total"]])


@dataclass(frozen=True)
class Config:
    rate: float = 0.01


class Greedy(metarl.Algorithm):
    name, config_type = "greedy", Config

    def build(self):
        self.agent = Recurrent(self.benchmark.spec)

    def train_epoch(self, sampler, progress):
        shards = sampler.start(self.agent, self.benchmark.train.sample(2), self.rng)
        batch, _ = sampler.collect(self.agent, shards, episodes=1)
        best = batch.actions[batch.rewards.sum(1).argmax()].mean(0)
        self.agent.head[1].bias.data += self.config.rate * torch.from_numpy(best).float()
        return metarl.EpochResult.of(batch, {})
"""


def tape_of(agent, family, episodes, steps):
    """What it was shown and what it did, with its memory running on between episodes."""
    task, tape, reward = agent.task(family), [], np.float32(0)
    rng, one = np.random.default_rng(0), np.ones(1, bool)
    agent._rng = None  # so exploring episodes, which leave their memory, take the mode
    agent.reset(task.family)
    with agent._slots(task) as slots:
        for _ in range(episodes):
            [seen] = slots.reset(one, rng)
            agent.begin_episode(explore=True)
            for time in range(steps):
                actions = agent._act(seen)
                row = seen, reward, time == 0, agent.benchmark.spec.playable(actions)[0]
                tape.append(list(map(torch.tensor, row)))
                step = slots.step(actions, one, rng)
                seen, reward = step.observations[0], np.float32(step.rewards[0])
                agent._observe(seen, reward, False, time == steps - 1)
    return {"family": task.family, "steps": tape}


@pytest.mark.slow
def test_shipped_policies_and_one_from_scratch_play_the_same_without_metarl(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    (tmp_path / "scratch.py").write_text(SCRATCH)
    train = "train scratch:Greedy ml1:push-v3 --aids all --aid scratch:Takings --steps 1"
    assert main([*train.split(), "--sampler=local", "--log-dir=own"]) == 0
    names = ("own", "rl2-ml10", "sac-mt10")
    for name in names:
        assert main(["export", name, "--output", f"{name}.pt2", "--trust-code"]) == 0
        agent = metarl.load(name, trust_code=True)
        torch.save(tape_of(agent, "push-v3", 2, 23), f"{name}.tape")
    assert run_python("-c", REPLAY, *names) == "".join(f"{name} 46\n" for name in names)

    extra = {"metarl.json": ""}
    torch.export.load("own.pt2", extra_files=extra)
    aids = json.loads(extra["metarl.json"])["aids"]
    assert aids == json.loads((tmp_path / "own/config.json").read_text())["aids"]
    assert aids["action_repeat"] > 1 and aids["reward_slope"] and aids["aid"]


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
        ("varibad", "navigation", {}),
        ("ppo", "catch", {"core": "lstm"}),
        ("td3", "Pendulum-v1", {"action_repeat": 3}),
    ],
)
def test_other_agents_act_the_same(name, benchmark, settings):
    algorithm = smoke(name, metarl.make_benchmark(benchmark), **settings)
    torch.manual_seed(0)
    for weights in algorithm.agent.parameters():
        weights.data += 0.3 * torch.randn_like(weights)
    benchmark = algorithm.benchmark.plain
    tape = tape_of(TrainedAgent(algorithm.agent, benchmark), None, 3, 5)["steps"]
    program = exported(algorithm.agent, benchmark, sampled=False)
    policy, memory = program.module(), program.example_inputs[0][3]
    for *shown, expected in tape:
        action, memory = policy(*shown, memory)
        torch.testing.assert_close(action, expected, atol=1e-3, rtol=0)
    assert len({str(step[-1]) for step in tape}) > 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "benchmark"), [("ppo", "CartPole-v1"), ("sac", "Pendulum-v1"), ("dqn", "CartPole-v1")]
)
def test_sampled_actions_have_the_policys_spread(name, benchmark):
    benchmark = metarl.make_benchmark(benchmark)
    agent = smoke(name, benchmark).agent
    program = exported(agent, benchmark, sampled=True)
    policy, examples = program.module(), program.example_inputs[0]
    torch.manual_seed(0)
    drawn = np.array([policy(*examples)[0].item() for _ in range(1000)])
    seen = np.zeros((10_000, agent.spec.observation_size), np.float32)
    with torch.no_grad():
        memory = agent.initial_state([""] * len(seen))
        own = agent.spec.playable(agent.act(memory, seen, np.random.default_rng(0))[0])
    assert (drawn.mean(), drawn.std()) == pytest.approx((own.mean(), own.std()), abs=0.1)


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, n: rng.random(n),
        lambda rng, n: rng.standard_normal((n, 2), np.float32),
        lambda rng, n: rng.uniform(-1, 2, size=n),
        lambda rng, n: rng.normal(np.ones(n), 2),
        lambda rng, n: rng.gumbel(size=(n,)),
        lambda rng, n: rng.integers(3, size=n),
        lambda rng, n: rng.integers(-2, 1, n),
        lambda rng, n: rng.choice(3, n),
        lambda rng, n: rng.choice([1, 5, 2], n, p=[0.2, 0.1, 0.7]),
    ],
)
def test_pytorchs_draws_are_distributed_as_numpys(draw):
    torch.manual_seed(0)
    ours, theirs = draw(TorchGenerator(), 50_000), draw(np.random.default_rng(0), 50_000)
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    assert (ours.mean(), ours.std()) == pytest.approx((theirs.mean(), theirs.std()), abs=0.04)


class Linear(metarl.Agent):
    def __init__(self, spec):
        super().__init__(spec)
        self.layer = nn.Linear(spec.observation_size, spec.action_size)

    def initial_state(self, families):
        return {}

    def act(self, memory, observations, rng):
        return self.layer(torch.from_numpy(observations)).tanh().numpy(), {}, memory


class Sided(Linear):
    """It reads its family's name, without saying that it does."""

    def initial_state(self, families):
        return {"side": np.array([[-1.0 if name == "left" else 1.0] for name in families])}

    def act(self, memory, observations, rng):
        return memory["side"], {}, memory


@pytest.mark.slow
def test_an_agent_with_nothing_to_remember_has_no_memory_and_is_told_its_family_each_time():
    benchmark = toy_for("ppo")
    program = exported(Sided(benchmark.spec), benchmark, sampled=False)
    policy, (*shown, memory, _) = program.module(), program.example_inputs[0]
    assert memory == {}
    assert [policy(*shown, {}, torch.tensor(index))[0].item() for index in (0, 1)] == [-1, 1]


class Branching(Linear):
    def act(self, memory, observations, rng):
        if observations[0, 0] > 0.5:
            observations = -observations
        return super().act(memory, observations, rng)


class Clocked(Linear):
    time = 0

    def act(self, memory, observations, rng):
        self.time += 1
        return np.sin(observations + self.time), {}, memory


class Growing(Linear):
    def act(self, memory, observations, rng):
        return observations, {}, {"last": observations}


@pytest.mark.parametrize(
    ("kind", "reason"),
    [
        pytest.param(
            Branching, r"can't trace `if obs.* at test_export.py:", marks=pytest.mark.slow
        ),
        pytest.param(Clocked, "state outside its memory", marks=pytest.mark.slow),
        (Growing, "must keep its entries and their shapes, and 'last' doesn't"),
    ],
)
def test_an_agent_that_cant_be_traced_is_refused_in_one_line(kind, reason, capfd):
    benchmark = toy_for("ppo")
    with pytest.raises(metarl.InputError, match=reason) as refusal:
        exported(kind(benchmark.spec), benchmark, sampled=False)
    assert str(refusal.value).startswith(f"{kind.__name__} can't be exported: ")
    assert "\n" not in str(refusal.value)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", ["maml", "pearl", "scout"])
def test_an_agent_that_adapts_between_episodes_is_refused(name):
    algorithm = smoke(name, toy_for(name))
    with pytest.raises(metarl.InputError, match="can't be exported: it adapts to whole episodes"):
        exported(algorithm.agent, algorithm.benchmark, sampled=False)
