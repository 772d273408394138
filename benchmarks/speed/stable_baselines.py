"""The single-task learners beside Stable-Baselines3, at equal settings."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import gymnasium
import numpy as np
import torch

import metarl
from benchmarks.speed.timing import Row, compare, comparisons, quick_algorithm, seconds
from benchmarks.tables import Table
from metarl.learners.off_policy import ReplayBatch
from metarl.system.resources import torch_threads

EPISODES = 20
UPDATES = 100  # that both sides take on the same batches
_BATCH_SIZE = 64

Act = Callable[[Any], np.ndarray]


@dataclass(frozen=True)
class Race:
    name: str
    env_id: str
    steps: int
    settings: dict[str, Any] = field(default_factory=dict)  # where they aren't the preset's
    threads: int | None = 1


# metarl's defaults for PPO and SAC are SB3's own.
DEFAULTS = (
    Race("ppo", "InvertedPendulum-v5", 40_960),
    Race("sac", "Pendulum-v1", 6000, threads=None),
)
# SB3 has no LayerNorm in these networks, and doesn't scale an off-policy learner's data.
_PLAIN = {"activation": "plain-relu", "normalise_inputs": False, "reward_scale": 1.0}
_PLAIN_ACTOR = _PLAIN | {"uniform_warmup": True}
# Nor has it these three parts. The sizes suit even replay better than the preset's do.
_PLAIN_DQN = {"double": False, "dueling": False, "priority_exponent": 0.0} | {
    "slots_per_family": 4,
    "updates": 10,
    "collections": 50,
    "replay_size": 100_000,
    "batch_size": 64,
    "target_interval": 128,
    "policy_sizes": (128, 128),
}
EQUAL_SETTINGS = (
    Race("a2c", "CartPole-v1", 128_000),
    Race("dqn", "CartPole-v1", 40_000, _PLAIN | _PLAIN_DQN),
    Race("ddpg", "Pendulum-v1", 8000, _PLAIN_ACTOR),
    Race("td3", "Pendulum-v1", 8000, _PLAIN_ACTOR),
    Race("td3", "FetchReach-v4", 10_000, _PLAIN_ACTOR),
)


def defaults_table(rounds: int) -> Table:
    return comparisons(
        row
        for race in DEFAULTS
        for row in _race_rows(race, lambda *_: {"policy": "MlpPolicy"}, rounds)
    )


def equal_settings_table(rounds: int) -> Table:
    return comparisons(_equal_settings_rows(rounds))


def _equal_settings_rows(rounds: int) -> Iterator[Row]:
    translations = {"a2c": _a2c, "dqn": _dqn, "ddpg": _deterministic, "td3": _deterministic}
    for race in EQUAL_SETTINGS:
        yield from _race_rows(race, translations[race.name], rounds)
        if race.name != "a2c" and race.env_id != "FetchReach-v4":
            yield _same_updates(race, translations[race.name])


def _race_rows(race: Race, translate: Callable[[Any, Race], Any], rounds: int) -> Iterator[Row]:
    """Time and score both sides, a seed a round. `translate` gives a config as SB3's keywords."""
    ours, theirs = [], []
    with torch_threads(race.threads or torch.get_num_threads()):
        for seed in range(rounds):
            algorithm = quick_algorithm(race.name, race.env_id, seed, **race.settings)
            ours.append(_ours(race, algorithm))
            theirs.append(_theirs(race, translate(algorithm.config, race), seed))
    what = f"`{race.name} {race.env_id}`, {race.steps:,} steps"
    times = [[taken for taken, _ in side] for side in (ours, theirs)]
    yield compare(f"{what}: time", times[0], "SB3", times[1], unit="{:.1f} s")
    returns = [[_average_return(race.env_id, act) for _, act in side] for side in (ours, theirs)]
    cells = [", ".join(f"{value:.4g}" for value in np.round(side, 1)) for side in returns]
    yield Row(f"{what}: each seed's return", cells[0], f"SB3: {cells[1]}")


def _ours(race: Race, algorithm: Any) -> tuple[float, Act]:
    agent, memory = algorithm.agent, algorithm.agent.initial_state([race.env_id])

    def train() -> None:
        with metarl.LocalSampler(shards=1) as sampler:
            taken = 0
            while taken < race.steps:
                taken += algorithm.train_epoch(sampler, taken / race.steps).steps
        assert taken == race.steps

    @torch.no_grad()
    def act(observation: Any) -> np.ndarray:
        actions = agent.act(memory, agent.spec.flatten(observation)[None], None)[0]
        return agent.spec.playable(actions)[0]

    return seconds(train), act


def _theirs(race: Race, keywords: dict[str, Any], seed: int) -> tuple[float, Act]:
    import stable_baselines3

    peer = getattr(stable_baselines3, race.name.upper())
    model = peer(**{"env": race.env_id} | keywords, seed=seed, device="cpu")
    taken = seconds(lambda: model.learn(race.steps))
    return taken, lambda observation: model.predict(observation, deterministic=True)[0]


def _average_return(env_id: str, act: Act) -> float:
    total = 0.0
    with gymnasium.make(env_id) as env:
        for episode in range(EPISODES):
            (observation, _), done = env.reset(seed=episode), False
            while not done:
                step = env.step(act(observation))
                observation, total, done = step[0], total + float(step[1]), step[2] or step[3]
    return total / EPISODES


def _shared(config: Any, race: Race) -> dict[str, Any]:
    from stable_baselines3.common.env_util import make_vec_env

    return {
        "policy": "MlpPolicy",
        "env": make_vec_env(race.env_id, config.slots_per_family),
        "learning_rate": _schedule(config),
        "gamma": config.discount,
        "policy_kwargs": {"net_arch": list(config.policy_sizes)},
    }


def _schedule(config: Any) -> Callable[[float], float]:
    return lambda remaining: config.learning_rate_at(1 - remaining)


def _a2c(config: Any, race: Race) -> dict[str, Any]:
    return _shared(config, race) | {
        "n_steps": config.slot_steps,
        "gae_lambda": config.gae_lambda,
        "ent_coef": config.entropy_bonus,
        "max_grad_norm": config.max_grad_norm,
        "normalize_advantage": True,
    }


def _from_replay(config: Any, race: Race) -> dict[str, Any]:
    return _shared(config, race) | {
        "buffer_size": config.replay_size,
        "learning_starts": config.warmup_steps,
        "batch_size": config.batch_size,
        "train_freq": config.slot_steps,
        "gradient_steps": config.updates,
    }


def _dqn(config: Any, race: Race) -> dict[str, Any]:
    steps_an_update = config.slots_per_family * config.slot_steps / config.updates
    return _from_replay(config, race) | {
        "target_update_interval": round(config.target_interval * steps_an_update),
        "exploration_fraction": config.exploration_share,
        "exploration_final_eps": config.final_epsilon,
    }


def _deterministic(config: Any, race: Race) -> dict[str, Any]:
    from stable_baselines3 import HerReplayBuffer
    from stable_baselines3.common import noise

    keywords = _from_replay(config, race) | {"tau": config.target_smoothing}
    zeros = np.zeros(keywords["env"].action_space.shape)
    keywords["action_noise"] = noise.NormalActionNoise(zeros, zeros + config.noise_std)
    if config.noise != "gaussian":
        keywords["action_noise"] = noise.OrnsteinUhlenbeckActionNoise(
            zeros, zeros + config.noise_std, theta=config.noise_decay, dt=1
        )
    if config.hindsight != "none":
        keywords |= {"policy": "MultiInputPolicy", "replay_buffer_class": HerReplayBuffer}
    return keywords


def _same_updates(race: Race, translate: Callable[[Any, Race], dict[str, Any]]) -> Row:
    import stable_baselines3

    noiseless: dict[str, Any] = {"target_noise": 0.0} if race.name == "td3" else {}
    algorithm = quick_algorithm(race.name, race.env_id, **race.settings, **noiseless)
    keywords = translate(algorithm.config, race)
    keywords |= {"target_policy_noise": 0.0} if race.name == "td3" else {}
    peer = getattr(stable_baselines3, race.name.upper())(**keywords, seed=0, device="cpu")
    drift, travel = _drift_and_travel(algorithm, peer)
    what = f"`{race.name}`, {UPDATES} updates on the same batches: largest gap in a weight"
    return Row(what, f"{drift:.0e}", f"moved: {travel:.2f}", f"{drift / travel:.0e}")


def _drift_and_travel(algorithm: Any, peer: Any) -> tuple[float, float]:
    """The largest gap between the acting networks' weights, and the furthest that one moved.

    Neither side may put noise on its targets.
    """
    from stable_baselines3.common.logger import Logger
    from stable_baselines3.common.type_aliases import ReplayBufferSamples

    spec, learner = algorithm.agent.spec, algorithm.learner
    ours = list(algorithm.agent.policy.parameters())
    theirs = list((peer.q_net if spec.discrete else peer.actor).parameters())
    first = [weight.clone() for weight in theirs]
    with torch.no_grad():
        torch._foreach_copy_(ours, theirs)
        if not spec.discrete:
            _copy_critics(learner.critics, peer.critic.q_networks)
    learner._move_targets(1.0)
    peer.set_logger(Logger(None, []))

    for _ in range(UPDATES):
        inputs, next_inputs = torch.randn(2, _BATCH_SIZE, spec.observation_size)
        rewards, ended = 3 * torch.randn(_BATCH_SIZE), (torch.rand(_BATCH_SIZE) < 0.1).float()
        actions = (
            torch.randint(spec.action_size, (_BATCH_SIZE,))
            if spec.discrete
            else 2 * torch.rand(_BATCH_SIZE, spec.action_size) - 1
        )
        samples = ReplayBufferSamples(
            inputs, actions.view(_BATCH_SIZE, -1), next_inputs, ended[:, None], rewards[:, None]
        )
        peer.replay_buffer.sample = lambda *_, samples=samples, **__: samples
        peer.train(gradient_steps=1)
        batch = ReplayBatch(
            inputs, actions, rewards, next_inputs, ended, torch.zeros(_BATCH_SIZE).long()
        )
        learner.update(*([batch] if spec.discrete else [batch, algorithm.rng]))
    return _largest_gap(ours, theirs), _largest_gap(first, theirs)


def _copy_critics(stacked: Any, networks: list[Any]) -> None:
    for index, network in enumerate(networks):
        for weight, bias, layer in zip(stacked.weights, stacked.biases, network[::2], strict=True):
            weight[index], bias[index] = layer.weight.T, layer.bias


def _largest_gap(some: list[torch.Tensor], others: list[torch.Tensor]) -> float:
    return max((a - b).abs().max().item() for a, b in zip(some, others, strict=True))
