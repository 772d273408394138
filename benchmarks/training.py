"""Whole epochs of RL2 on ML10, beside sb3-contrib's RecurrentPPO on the official environments."""

import contextlib
import functools
from collections.abc import Iterator

import torch

import metarl
from benchmarks.peers import official_env
from benchmarks.rounds import Row, compare, interleaved, seconds

HORIZON = 500


def rows(rounds: int) -> Iterator[Row]:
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
    yield compare(
        f"RL2 training, {weights(algorithm.agent, critic)}",
        rates["ours"],
        f"RecurrentPPO, {weights(peer.policy)}",
        rates["peer"],
        at_least=3,
    )
