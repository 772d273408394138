"""Tiny environments with known answers."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

from metarl import (
    Benchmark,
    ConstructEnvsSampler,
    EnvSpec,
    EvaluationProtocol,
    LocalSampler,
    MetaEvaluator,
    RL2Config,
    SetTaskSampler,
)
from metarl.experiment.recipes import ALGORITHMS


class Counter(gymnasium.Env):
    """Observes its step count and pays its action. It ends after `length` steps, if it has one."""

    observation_space = Box(0, np.inf, (1,))
    action_space = Box(-1, 1, (1,))

    def __init__(self, length=None, succeeds_at=None):
        self.length, self.succeeds_at = length, succeeds_at

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        info = {"success": self.steps in (self.succeeds_at or ())}
        observation = np.array([self.steps], np.float32)
        return observation, float(action[0]), self.steps == self.length, False, info


class HiddenSide(gymnasium.Env):
    """One of two sides pays 1, and only the reward says which."""

    observation_space = Box(0, 1, (1,))

    def __init__(self, discrete=False):
        self.action_space = Discrete(2) if discrete else Box(-1, 1, (1,))

    def sample_tasks(self, count):
        return np.random.choice([-1, 1], count).tolist()

    def set_task(self, side):
        self.side = side

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.random(1, np.float32), {}

    def step(self, action):
        chosen = 1 if np.ravel(action)[0] > 0 else -1
        right = chosen == self.side
        return self.np_random.random(1, np.float32), float(right), False, False, {"success": right}


def counter_spec(horizon):
    return EnvSpec(Counter.observation_space, Counter.action_space, horizon)


def hidden_side_benchmark(discrete=False, horizon=1):
    def make():
        return HiddenSide(discrete)

    return Benchmark(
        name="hidden-side",
        spec=EnvSpec(HiddenSide.observation_space, make().action_space, horizon),
        train=SetTaskSampler(make, seed=0),
        test=SetTaskSampler(make, seed=1),
        protocol=EvaluationProtocol(goals=50, adaptation_episodes=1, episodes=1),
    )


def tiny_config(**overrides):
    sizes = {"encoder_sizes": (16,), "core_size": 16, "head_sizes": (16,), "critic_sizes": (16,)}
    return RL2Config(**sizes | {"trials": 8, "passes": 2, "minibatches": 2} | overrides)


class Target(gymnasium.Env):
    """Pays for an action near its hidden target, which only the reward gives away."""

    observation_space = Box(0, 1, (1,))
    action_space = Box(-2, 2, (1,))

    def __init__(self, target=None, scale=1):
        self.target, self.scale = target, scale

    def sample_tasks(self, count):
        return np.random.uniform(-1.5, 1.5, count).tolist()

    def set_task(self, target):
        self.target = target

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.random(1, np.float32), {}

    def step(self, action):
        miss = abs(float(action[0]) - self.target)
        info = {"success": miss < 0.3}
        return self.np_random.random(1, np.float32), -self.scale * miss, False, False, info


class Constant(Counter):
    def step(self, action):
        _, _, terminated, truncated, info = super().step(action)
        return np.zeros(1, np.float32), 1.0, terminated, truncated, info


def families_of(horizon, **constructors):
    """A multi-task benchmark with one task in each named family."""
    env = next(iter(constructors.values()))()
    return Benchmark(
        name="toys",
        spec=EnvSpec(env.observation_space, env.action_space, horizon),
        train=ConstructEnvsSampler(list(constructors.values()), families=list(constructors)),
        protocol=EvaluationProtocol(goals=1, adaptation_episodes=0, episodes=5),
    )


def train(algorithm, epochs):
    sampler = LocalSampler(shards=1)
    return [algorithm.train_epoch(sampler, epoch / epochs) for epoch in range(epochs)]


def score(algorithm, **protocol):
    protocol = EvaluationProtocol(**protocol) if protocol else None
    evaluator = MetaEvaluator(algorithm.benchmark, protocol=protocol)
    return evaluator.evaluate(algorithm.agent, LocalSampler(shards=1)).to_dict()


def smoke(name, benchmark, seed=0, device="cpu", **overrides):
    """An algorithm with its smoke preset."""
    entry = ALGORITHMS[name]
    values = entry.preset(benchmark, "toy", "smoke")
    values = {key: values[key] for key in values if key in entry.config.names()}
    return entry.build(benchmark, entry.config(**values | overrides), seed, device)
