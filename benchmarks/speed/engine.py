"""The engine and the sampler, beside bare physics, the official environments and EnvPool."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium
import metaworld
import mujoco
import numpy as np
from metaworld.env_dict import ALL_V3_ENVIRONMENTS
from metaworld.policies import ENV_POLICY_MAP

import metarl
from benchmarks.speed.timing import Row, compare, comparisons, cpu_seconds, interleaved, seconds
from benchmarks.tables import Table
from metarl.envs.metaworld.suites import GOALS_PER_FAMILY

HORIZON = 500
EXPERT_NOISE = 0.3
POOL_SIZE = 4  # EnvPool needs a batch to hide its hand-over between threads
TWO_THREAD_POOL_SIZE = 8

Driver = Callable[[np.ndarray], np.ndarray]


def official_env(task: metaworld.Task) -> Any:
    env = ALL_V3_ENVIRONMENTS[task.env_name]()
    env.set_task(task)
    return env


def env_pool(family: str, **settings: int) -> Any:
    import envpool
    from envpool.mujoco.metaworld.registration import metaworld_task_id

    return envpool.make_gymnasium(
        metaworld_task_id(family), seed=0, partially_observable=False, **settings
    )


def whole_episode_rl2() -> metarl.RL2:
    """RL2 on ML10 with whole episodes of single steps, as its peers play them."""
    config = metarl.RL2Config(
        frame_differences=True, critic_sees_goal=True, critic_sees_family=True
    )
    return metarl.RL2(metarl.make_benchmark("ml10"), config)


def driver(kind: str, family: str) -> Driver:
    rng, expert = np.random.default_rng(0), ENV_POLICY_MAP[family]()  # type: ignore[abstract]

    def act(observation: np.ndarray) -> np.ndarray:
        if kind == "random":
            return rng.uniform(-1, 1, 4).astype(np.float32)
        action = expert.get_action(observation.copy()).clip(-1, 1)
        return (action + rng.normal(0, EXPERT_NOISE, 4)).astype(np.float32)

    return act


class Episode:
    """One official episode, recorded so that every contender can replay it."""

    def __init__(self, task: metaworld.Task, act: Driver, steps: int = HORIZON) -> None:
        self.env = official_env(task)
        observation, _ = self.env.reset()
        self.actions, self._controls = [], []
        for _ in range(steps):
            self.actions.append(act(observation))
            observation, *_ = self.env.step(self.actions[-1])
            self._controls.append((self.env.data.mocap_pos.copy(), self.env.data.ctrl.copy()))
        self._final = self.env.data.qpos.copy()

    def official_seconds(self) -> float:
        self.env.reset()
        return seconds(lambda: [self.env.step(action) for action in self.actions])

    def physics_seconds(self) -> float:
        self.env.reset()
        model, data = self.env.model, self.env.data
        mocap, ctrl, began = data.mocap_pos, data.ctrl, time.process_time()
        for mocap[:], ctrl[:] in self._controls:
            mujoco.mj_step(model, data, 5)
            mujoco.mj_forward(model, data)
        elapsed = time.process_time() - began
        assert (data.qpos == self._final).all(), "bare physics replayed another episode"
        return elapsed


class PoolEpisodes:
    """EnvPool's episodes. It draws its own goals, so its driver acts live, outside the clock."""

    def __init__(self, family: str, kind: str) -> None:
        self._pool: Any = env_pool(family, num_envs=POOL_SIZE, num_threads=1)
        self._act = driver(kind, family)

    def seconds_an_episode(self) -> float:
        (observations, _), elapsed = self._pool.reset(), 0.0
        for _ in range(HORIZON):
            actions = np.array([self._act(observation) for observation in observations])
            began = time.perf_counter()
            observations = self._pool.step(actions)[0]
            elapsed += time.perf_counter() - began
        return elapsed / POOL_SIZE


def _suite_rows(
    suite: str, families: list[str], goals: int, kind: str, rounds: int
) -> Iterator[Row]:
    tasks = [
        task
        for family in families
        for task in metarl.metaworld_tasks(f"mt1:{family}", seed=0).train_tasks[:goals]
    ]
    episodes = [Episode(task, driver(kind, task.env_name)) for task in tasks]
    actions = np.stack([episode.actions for episode in episodes], axis=1)
    env = metarl.MetaWorldVectorEnv(tasks)
    env.reset()
    steps = HORIZON * len(tasks)

    def our_rate(clock: Callable[[Callable[[], object]], float] = seconds) -> float:
        return steps / clock(lambda: [env.reset(), *map(env.step, actions)])

    # Peers play one episode after another, with warm caches; the engine plays all side by side.
    # This closest race is also the quickest, so it gets more rounds.
    contenders = {
        "physics": lambda: steps / sum(episode.physics_seconds() for episode in episodes),
        "ours": lambda: our_rate(cpu_seconds),
    }
    rates = interleaved(contenders, 2 * rounds + 1)
    what = f"Engine, {suite}, {kind} actions"
    yield compare(what, rates["ours"], "bare physics", rates["physics"])

    # By the wall clock from here on, since EnvPool works on a thread of its own.
    pools = [PoolEpisodes(family, kind) for family in families]
    contenders = {
        "envpool": lambda: steps / goals / sum(pool.seconds_an_episode() for pool in pools),
        "ours": our_rate,
    }
    if suite == "ML10":
        contenders["official"] = lambda: steps / sum(e.official_seconds() for e in episodes)
    rates = interleaved(contenders, rounds)
    ours = rates["ours"]
    if "official" in rates:
        yield compare(what, ours, "official `step`", rates["official"])
    yield compare(what, ours, "EnvPool, 1 thread", rates["envpool"])


def _first_resets_row(rounds: int) -> Row:
    tasks = metarl.metaworld_tasks("mt50", seed=0).train_tasks
    env = metarl.MetaWorldVectorEnv(tasks[::GOALS_PER_FAMILY])
    peers = [official_env(task) for task in tasks[::GOALS_PER_FAMILY]]
    env.reset()
    unseen = (tasks[goal::GOALS_PER_FAMILY] for goal in range(1, GOALS_PER_FAMILY))

    def our_rate() -> float:
        env.set_tasks(next(unseen))
        return len(peers) / cpu_seconds(env.reset)

    contenders = {
        "ours": our_rate,
        "official": lambda: len(peers) / cpu_seconds(lambda: [peer.reset() for peer in peers]),
    }
    rates = interleaved(contenders, min(rounds, GOALS_PER_FAMILY - 1))
    what, unit = "A goal's first reset, all 50", "{:,.0f} resets/s"
    return compare(what, rates["ours"], "official `reset`", rates["official"], unit=unit)


def engine_table(rounds: int) -> Table:
    return comparisons(_engine_rows(rounds))


def _engine_rows(rounds: int) -> Iterator[Row]:
    for kind in ("random", "expert"):
        yield from _suite_rows("ML10", list(metaworld.env_dict.ML10_V3["train"]), 2, kind, rounds)
    for kind in ("random", "expert"):
        yield from _suite_rows("all 50", list(metaworld.env_dict.MT50_V3), 1, kind, rounds)
    yield _first_resets_row(rounds)


def _pool_rate(pools: list[Any], *, asynchronous: bool) -> float:
    rng, size = np.random.default_rng(0), TWO_THREAD_POOL_SIZE

    def play(pool: Any) -> None:
        # In asynchronous mode, half the environments are stepped while the others are handed over.
        batch = size // 2 if asynchronous else size
        for actions in rng.uniform(-1, 1, (HORIZON * size // batch, batch, 4)):
            pool.send(actions.astype(np.float32), pool.recv()[-1]["env_id"])

    return len(pools) * size * HORIZON / seconds(lambda: list(map(play, pools)))


def sampler_table(rounds: int) -> Table:
    """Two workers that run RL2's policy on ML10, beside peers that run no policy."""
    # Gymnasium forks its workers, so they come before anything starts a thread.
    official: Any = gymnasium.make_vec(
        "Meta-World/ML10-train", vector_strategy="async", meta_batch_size=10, seed=0
    )
    official.call("sample_tasks")
    official.reset()
    algorithm = whole_episode_rl2()
    benchmark, config, agent = algorithm.benchmark, algorithm.config, algorithm.agent
    tasks = benchmark.train.sample(config.trials)
    pools = {
        asynchronous: [
            env_pool(family, num_envs=TWO_THREAD_POOL_SIZE, batch_size=batch, num_threads=2)
            for family in benchmark.train.families
        ]
        for asynchronous, batch in (
            (False, TWO_THREAD_POOL_SIZE),
            (True, TWO_THREAD_POOL_SIZE // 2),
        )
    }
    for pool in (*pools[False], *pools[True]):
        pool.async_reset()

    def our_rate(sampler: metarl.MultiprocessingSampler) -> float:
        shards = sampler.start(agent, tasks, np.random.default_rng(0))
        episodes = config.episodes_per_trial
        elapsed = seconds(lambda: sampler.collect(agent, shards, episodes=episodes))
        return len(tasks) * episodes * HORIZON / elapsed

    def official_rate() -> float:
        actions = np.random.default_rng(0).uniform(-1, 1, (HORIZON, 10, 4)).astype(np.float32)
        return 10 * HORIZON / seconds(lambda: list(map(official.step, actions)))

    with (
        contextlib.closing(official),
        metarl.MultiprocessingSampler(workers=2, shards=2) as two,
        metarl.MultiprocessingSampler(workers=1, shards=2) as one,
    ):
        our_rate(two), our_rate(one)  # workers load their models and simulate each goal's reset
        contenders = {
            "one": lambda: our_rate(one),
            "two": lambda: our_rate(two),
            "official": official_rate,
            "envpool": lambda: max(_pool_rate(pools[a], asynchronous=a) for a in pools),
        }
        rates = interleaved(contenders, rounds)

    peers = {
        "envpool": "EnvPool, 2 threads, no policy",
        "official": "`gym.make_vec`, async, no policy",
        "one": "itself with 1 worker",
    }
    what = "Sampler, 2 workers, with the policy"
    return comparisons(compare(what, rates["two"], peers[name], rates[name]) for name in peers)
