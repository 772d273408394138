"""Problems that only the results use, and the return of random play, to set scores beside."""

import dataclasses
import pkgutil
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

import metarl

KEYS, LOCKS, STEP_COST = 6, {"near": 2, "far": 4}, 0.1
BEST_RETURN = 1 - STEP_COST * sum(LOCKS.values()) / len(LOCKS)


class Vault(ParallelEnv):
    """A small cooperative game with action masks, whose best return is known.

    Each member picks its way out through its locks, and earns 1 when it leaves. At each step it
    may try two of the keys, and sees whether the lower or the higher fits. The first locks open
    only together. Any other key jams the vault, which costs everyone 1.
    """

    metadata: ClassVar[dict[str, Any]] = {"name": "vault"}
    possible_agents: ClassVar[list[str]] = list(LOCKS)
    max_cycles = 8

    def observation_space(self, agent: str) -> spaces.Space:
        mask = spaces.MultiBinary(KEYS)
        return spaces.Dict({"action_mask": mask, "higher_fits": spaces.Discrete(2)})

    def action_space(self, agent: str) -> spaces.Space:
        return spaces.Discrete(KEYS)

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        self.rng, self.agents = np.random.default_rng(seed), list(LOCKS)
        self.opened, self.steps = dict.fromkeys(LOCKS, 0), 0
        return self.deal(), {name: {} for name in LOCKS}

    def step(self, actions: dict[str, int]) -> tuple[Any, ...]:
        jammed = any(key not in self.keys[name] for name, key in actions.items())
        fits = {name: key == self.keys[name][self.higher[name]] for name, key in actions.items()}
        for name in actions:
            self.opened[name] += fits[name] if self.opened[name] else all(fits.values())
        out = {name: self.opened[name] == LOCKS[name] and not jammed for name in actions}
        rewards = {name: out[name] - STEP_COST - jammed for name in actions}
        self.steps += 1
        ended = {name: out[name] or jammed for name in actions}
        cut = {name: self.steps == self.max_cycles and not ended[name] for name in actions}
        seen, self.agents = self.deal(), [n for n in actions if not (ended[n] or cut[n])]
        return seen, rewards, ended, cut, {n: {"success": out[n], "jammed": jammed} for n in out}

    def deal(self) -> dict[str, Any]:
        self.keys = {name: np.sort(self.rng.permutation(KEYS)[:2]) for name in self.agents}
        self.higher = {name: int(self.rng.integers(2)) for name in self.agents}
        return {
            name: {"action_mask": np.isin(range(KEYS), keys), "higher_fits": self.higher[name]}
            for name, keys in self.keys.items()
        }


def _environment_of(benchmark: str) -> Any:
    make_env: Any = metarl.make_benchmark(benchmark).train.sample(1)[0].make_env
    return make_env()


class ToldPendulum(gymnasium.ObservationWrapper):
    """A pendulum whose observations end with its mass, length and direction."""

    def __init__(self) -> None:
        super().__init__(_environment_of("pendulum-dynamics"))
        self.observation_space, self.dynamics = spaces.Box(-8, 8, (6,)), np.ones(3)

    def set_task(self, dynamics: Any) -> None:
        self.dynamics = dynamics
        self.env.get_wrapper_attr("set_task")(dynamics)

    def observation(self, observation: np.ndarray) -> np.ndarray:
        return np.append(observation, self.dynamics).astype(np.float32)


class ToldTasks(metarl.TaskSampler):
    """Another sampler's pendulums, as `ToldPendulum`s."""

    def __init__(self, source: Any) -> None:
        super().__init__(source.families)
        self.source = source

    def sample(self, n_tasks: int, with_replacement: bool = False) -> list[metarl.Task]:
        return self._told(self.source.sample(n_tasks, with_replacement))

    def evaluation_tasks(self, per_family: int, seed: int) -> list[metarl.Task]:
        return self._told(self.source.evaluation_tasks(per_family, seed))

    def state_dict(self) -> dict[str, Any]:
        return self.source.state_dict()

    def load_state_dict(self, state: Any) -> None:
        self.source.load_state_dict(state)

    def _told(self, tasks: list[metarl.Task]) -> list[metarl.Task]:
        return [dataclasses.replace(task, make_env=ToldPendulum) for task in tasks]


def told_pendulum(seed: int) -> metarl.Benchmark:
    """The tasks of `pendulum-dynamics`, with nothing hidden."""
    hidden = metarl.make_benchmark("pendulum-dynamics", seed=seed)
    return metarl.Benchmark(
        name=hidden.name,
        spec=dataclasses.replace(hidden.spec, observation_space=ToldPendulum().observation_space),
        train=ToldTasks(hidden.train),
        test=ToldTasks(hidden.test),
        protocol=hidden.protocol,
    )


def random_return(benchmark: str, episodes: int = 50) -> float:
    """The mean return of uniform random actions on a single task."""
    total = 0.0
    with _environment_of(benchmark) as env:
        env.action_space.seed(0)
        for episode in range(episodes):
            env.reset(seed=episode)
            done = False
            while not done:
                _, reward, terminated, truncated, _ = env.step(env.action_space.sample())
                total += reward
                done = terminated or truncated
    return total / episodes


def random_team_return(game: str, seed: int, episodes: int = 300) -> float:
    """The members' mean return in a PettingZoo game, when each picks an allowed action evenly."""
    env, rng = pkgutil.resolve_name(game)(), np.random.default_rng(seed)

    def action(member: str, observation: Any) -> int:
        if isinstance(observation, dict):
            return int(rng.choice(np.flatnonzero(observation["action_mask"])))
        return int(rng.integers(env.action_space(member).n))

    total = 0.0
    for _ in range(episodes):
        seen, _ = env.reset(seed=int(rng.integers(2**31)))
        while env.agents:
            seen, rewards, *_ = env.step({name: action(name, seen[name]) for name in env.agents})
            total += sum(rewards.values())
    return total / episodes / len(env.possible_agents)
