"""Tiny environments with known answers."""

import functools
import tempfile
import uuid
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary

from metarl import (
    Benchmark,
    ConstructEnvsSampler,
    EnvSpec,
    EvaluationProtocol,
    LocalSampler,
    MetaEvaluator,
    RL2Config,
    SetTaskSampler,
    preset,
)
from metarl.evaluation.episode_file import EpisodeRecorder
from metarl.offline.behaviour import Expert
from metarl.offline.collecting import Collection
from metarl.offline.config import CollectConfig
from metarl.offline.writer import writing
from metarl.registry import ALGORITHMS, algorithm_class, config_class

IMITATORS = [name for name in ALGORITHMS if "demonstrations" in config_class(name).names()]
OFFLINE = [name for name in ALGORITHMS if "dataset" in config_class(name).names()]
_FOLDER = tempfile.TemporaryDirectory()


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

    def __init__(self, discrete=False, same_sights=False):
        self.action_space = Discrete(2) if discrete else Box(-1, 1, (1,))
        self.same_sights = same_sights  # in every episode, whatever its seed

    def sample_tasks(self, count):
        return np.random.choice([-1, 1], count).tolist()

    def set_task(self, side):
        self.side = side

    def reset(self, *, seed=None, options=None):
        super().reset(seed=0 if self.same_sights else seed)
        return self.np_random.random(1, np.float32), {}

    def step(self, action):
        chosen = 1 if np.ravel(action)[0] > 0 else -1
        right = chosen == self.side
        return self.np_random.random(1, np.float32), float(right), False, False, {"success": right}


class Side(HiddenSide):
    def __init__(self, side):
        super().__init__(discrete=True)
        self.side = side


class Bits(gymnasium.Env):
    """Flip one bit a step until all match the goal (Andrychowicz et al. 2017, section 3.1)."""

    def __init__(self, bits=8):
        keys = ("achieved_goal", "desired_goal")
        self.observation_space = Dict(dict.fromkeys(keys, MultiBinary(bits)))
        self.action_space, self.max_episode_length = Discrete(bits), bits

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bits, self.goal = self.np_random.integers(2, size=(2, self.action_space.n))
        return {"achieved_goal": self.bits.copy(), "desired_goal": self.goal}, {}

    def step(self, action):
        self.bits[action] ^= 1
        seen = {"achieved_goal": self.bits.copy(), "desired_goal": self.goal}
        done = self.compute_terminated(self.bits, self.goal, {})
        reward = self.compute_reward(self.bits, self.goal, {})
        return seen, reward, done, False, {"is_success": done}

    def compute_terminated(self, achieved, desired, info):
        return bool((achieved == desired).all())

    def compute_reward(self, achieved, desired, info):
        return self.compute_terminated(achieved, desired, info) - 1.0


def counter_spec(horizon):
    return EnvSpec(Counter.observation_space, Counter.action_space, horizon)


def hidden_side_benchmark(discrete=False, horizon=1, same_sights=False):
    def make():
        return HiddenSide(discrete, same_sights)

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


def play_on(collector, sampler, agent):
    with collector.collect(sampler, agent) as played:
        return played.batch


def meta_batch_of(maml, batches):
    trials = maml.config.trials
    return maml.learner.meta_batch([maml.agent.as_sampled(batch, trials) for batch in batches])


def train(algorithm, epochs):
    sampler = LocalSampler(shards=1)
    return [algorithm.run_epoch(sampler, epoch / epochs) for epoch in range(epochs)]


def score(algorithm, **protocol):
    protocol = EvaluationProtocol(**protocol) if protocol else None
    evaluator = MetaEvaluator(algorithm.benchmark, protocol=protocol)
    return evaluator.evaluate(algorithm.agent, LocalSampler(shards=1)).to_dict()


def smoke(name, benchmark, seed=0, device="cpu", **overrides):
    """An algorithm with its smoke preset."""
    values = dict(overrides)
    if name in IMITATORS and "demonstrations" not in values:
        values["demonstrations"] = str(Path(_FOLDER.name, f"{uuid.uuid4()}.npz"))
        demonstrate(smoke("ppo", benchmark), values["demonstrations"])
    if name in OFFLINE and "dataset" not in values:
        values["dataset"] = random_play(benchmark, Path(_FOLDER.name, str(uuid.uuid4())))
        values |= {"label_key": "actions"} if name == "dpt" else {}
    recipe = preset(name, benchmark, "smoke", **values)
    return algorithm_class(name)(recipe.benchmark, recipe.config, seed=seed, device=device)


def random_play(benchmark, path):
    config = CollectConfig(trials=4, episodes_per_trial=2, noise=1, final_noise=1)
    collection = Collection(benchmark, [Expert(benchmark.spec, None)], config, seed=0)
    with writing(str(path), benchmark.spec, {}, whole_trials=False) as writer:
        for wave in collection.waves(LocalSampler(shards=1)):
            writer.add(wave)
    return str(path)


def demonstrate(algorithm, path, episodes=4):
    protocol = EvaluationProtocol(goals=1, adaptation_episodes=0, episodes=episodes)
    recorder = EpisodeRecorder(algorithm.benchmark.spec, episodes)
    MetaEvaluator(algorithm.benchmark, split="train", protocol=protocol).evaluate(
        algorithm.agent, LocalSampler(shards=1), listeners=[recorder]
    )
    with Path(path).open("wb") as file:
        recorder.write(file)
    return str(path)


def toy_for(name):
    """Two families if the algorithm takes as many, with actions of its kind."""
    if name == "dqn":
        return families_of(10, left=lambda: Side(-1), right=lambda: Side(1))
    if name == "scout":
        return beside_benchmark(10)
    others = {} if name in IMITATORS else {"right": lambda: Target(1)}
    return families_of(10, left=lambda: Target(-1), **others)


class Beside(gymnasium.Env):
    """Meta-World's observations and actions. It pays for a hand on one side of the object."""

    observation_space = Box(-np.inf, np.inf, (39,))
    action_space = Box(-1, 1, (4,))

    def __init__(self, side, place=(0, 0.7, 0.1)):
        self.place = np.array(place)
        self.target = self.place + 0.15 * np.array([*side, 0])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.hand = np.array([0, 0.6, 0.2])
        return self.seen(self.hand), {}

    def step(self, action):
        before, self.hand = self.hand, self.hand + 0.01 * np.clip(action[:3], -1, 1)
        miss = np.linalg.norm(self.hand - self.target)
        return self.seen(before), min(0.04 / miss, 1), False, False, {"success": miss < 0.04}

    def seen(self, before):
        frames = [np.r_[hand, 1, self.place, np.zeros(11)] for hand in (self.hand, before)]
        return np.r_[*frames, 0, 0, 0].astype(np.float32)


def beside_benchmark(horizon):
    """Training knows one side only."""

    def split(**sides):
        places = [(x, 0.7, 0.1) for x in (-0.06, -0.02, 0.02, 0.06)]
        makers = [functools.partial(Beside, s, place) for s in sides.values() for place in places]
        return ConstructEnvsSampler(makers, families=[name for name in sides for _ in places])

    spaces = Beside.observation_space, Beside.action_space
    return Benchmark(
        name="beside",
        spec=EnvSpec(*spaces, horizon, frame_size=18, positions=(0, 4)),
        train=split(right=(1, 0)),
        test=split(left=(-1, 0), behind=(0, 1)),
        protocol=EvaluationProtocol(goals=4, episodes=1),
    )
