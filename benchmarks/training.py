"""Whole epochs, beside their bare physics and beside sb3-contrib's RecurrentPPO."""

import contextlib
import functools
from collections.abc import Iterator
from unittest import mock

import numpy as np
import torch

import metarl
from benchmarks.defaults import default_algorithm
from benchmarks.engine import Episode, cpu_seconds
from benchmarks.peers import official_env
from benchmarks.rounds import Row, compare, interleaved, seconds
from metarl.envs.metaworld.engine import Engine
from metarl.envs.metaworld.goals import Goal
from metarl.system.resources import torch_threads

HORIZON = 500
_WARM_UP_EPOCHS = 10


def rows(rounds: int) -> Iterator[Row]:
    yield _beside_bare_physics("rl2", "ml10", rounds)
    yield _beside_bare_physics("ppo", "mt50", rounds)
    yield _beside_recurrent_ppo(rounds)


def _beside_bare_physics(name: str, suite: str, rounds: int) -> Row:
    """In the default recipes, each slot plays one whole episode an epoch."""
    algorithm, ours, physics = default_algorithm(name, suite), [], []
    with (
        torch_threads(1),
        metarl.LocalSampler(shards=1) as sampler,
        mock.patch.object(Engine, "step", autospec=True, side_effect=Engine.step) as step,
    ):
        for epoch in range(_WARM_UP_EPOCHS + rounds):
            step.reset_mock()
            elapsed = cpu_seconds(lambda: algorithm.train_epoch(sampler, 0.0))
            if epoch >= _WARM_UP_EPOCHS:
                engines, actions, counts = zip(
                    *(call.args for call in step.mock_calls), strict=True
                )
                by_slot = zip(
                    engines[0].goals, np.stack(actions, 1), np.stack(counts, 1), strict=True
                )
                bare = sum(_physics_seconds(goal, own.repeat(n, 0)) for goal, own, n in by_slot)
                ours.append(np.sum(counts) / elapsed)
                physics.append(np.sum(counts) / bare)
    return compare(f"`{name} {suite}`, whole training", ours, "its bare physics", physics)


def _physics_seconds(goal: Goal, actions: np.ndarray) -> float:
    played = iter(actions)
    return Episode(goal.to_official(), lambda _: next(played), len(actions)).physics_seconds()


def _beside_recurrent_ppo(rounds: int) -> Row:
    from sb3_contrib import RecurrentPPO
    from stable_baselines3.common.vec_env import SubprocVecEnv

    config = metarl.RL2Config()
    batch = config.trials * config.episodes_per_trial * HORIZON
    tasks = metarl.metaworld_tasks("ml10", seed=0).train_tasks[::50]
    envs = SubprocVecEnv([functools.partial(official_env, task) for task in tasks])
    # It has LSTMs only, and no encoder before them; these sizes give it as many weights as ours.
    peer = RecurrentPPO(
        "MlpLstmPolicy",
        envs,
        n_steps=batch // len(tasks),
        batch_size=-(-batch // config.minibatches),
        n_epochs=config.passes,
        policy_kwargs={
            "lstm_hidden_size": config.core_size,
            "enable_critic_lstm": False,
            "net_arch": {"pi": [128, 128, 128], "vf": list(config.critic_sizes)},
            "activation_fn": torch.nn.ReLU,
        },
        device="cpu",
        seed=0,
    )
    algorithm = metarl.RL2(metarl.make_benchmark("ml10"), config)
    with contextlib.closing(envs), metarl.MultiprocessingSampler(workers=2) as sampler:
        algorithm.train_epoch(sampler, 0.0)  # workers load their models
        contenders = {
            "ours": lambda: batch / seconds(lambda: algorithm.train_epoch(sampler, 0.0)),
            "peer": lambda: batch / seconds(lambda: peer.learn(batch, reset_num_timesteps=False)),
        }
        rates = interleaved(contenders, rounds)

    def weights(*modules: torch.nn.Module) -> str:
        return f"{sum(p.numel() for m in modules for p in m.parameters()) / 1000:.0f}k weights"

    critic = algorithm.learner.critic.network  # type: ignore[attr-defined]
    return compare(
        f"RL2 training, {weights(algorithm.agent, critic)}",
        rates["ours"],
        f"RecurrentPPO, {weights(peer.policy)}",
        rates["peer"],
    )
