"""A user's methods, written as that release's docs/extending.md shows. Never edit them to pass."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

import metarl


@dataclass(frozen=True)
class ShrinkingConfig(metarl.RL2Config):
    shrink: float = 0.001
    passes: int = 2


class Shrinking(metarl.RL2):
    """RL2 whose weights decay once an epoch."""

    name, config_type = "shrinking", ShrinkingConfig

    def train_epoch(self, sampler, progress):
        with torch.no_grad():
            for weights in self.agent.parameters():
                weights *= 1 - self.config.shrink
        return super().train_epoch(sampler, progress)


class Recent(metarl.Core):
    """A core that remembers its last few inputs."""

    def __init__(self, inputs, size, window: int = 8):
        super().__init__()
        self.shape, self.mix = (window, inputs), nn.Linear(window * inputs, size)

    def initial_state(self, trials):
        return {"recent": torch.zeros(trials, *self.shape)}

    def step(self, inputs, state):
        recent = torch.cat([state["recent"][:, 1:], inputs[:, None]], dim=1)
        return self.mix(recent.flatten(1)).tanh(), {"recent": recent}


class PredictReward(metarl.AuxLoss):
    needs = ("rewards",)

    def __init__(self, features, weight: float = 0.1):
        super().__init__()
        self.weight, self.head = weight, nn.Linear(features, 1)

    def forward(self, features, part):
        errors = self.head(features)[..., 0] - part["rewards"]
        return {"Prediction": self.weight * errors.square()}


class Counter(metarl.Agent):
    """A bandit player that counts each arm's wins and losses."""

    def __init__(self, spec):
        super().__init__(spec)
        self.score = nn.Linear(2, 1)

    def initial_state(self, families):
        return {"counts": np.zeros((len(families), self.spec.action_size, 2), np.float32)}

    def act(self, memory, observations, rng):
        logits = self.score(torch.from_numpy(memory["counts"]))[..., 0].numpy()
        noise = 0 if rng is None else rng.gumbel(size=logits.shape)
        return (logits + noise).argmax(axis=1), memory, memory

    def observe(self, memory, observations, actions, rewards, done):
        counts = memory["counts"].copy()
        counts[np.arange(len(actions)), actions] += np.stack([rewards, 1 - rewards], axis=1)
        return {"counts": counts}


@dataclass(frozen=True)
class ReinforceConfig:
    trials: int = 20
    learning_rate: float = 0.05
    discount: float = 0.9


class Reinforce(metarl.Algorithm):
    """REINFORCE with a running baseline, which it adds to snapshots by hand."""

    name, config_type = "reinforce", ReinforceConfig

    def build(self):
        self.agent = Counter(self.benchmark.spec)
        self.learner = torch.optim.Adam(self.agent.parameters(), self.config.learning_rate)
        self.baseline, self.epochs = 0.0, 0

    def train_epoch(self, sampler, progress):
        tasks = self.benchmark.train.sample(self.config.trials)
        shards = sampler.start(self.agent, tasks, self.rng)
        batch, _ = sampler.collect(self.agent, shards, episodes=10)
        logits = self.agent.score(torch.from_numpy(batch.agent_infos["counts"]))[..., 0]
        policy = torch.distributions.Categorical(logits=logits)
        totals = torch.from_numpy(batch.rewards.sum(axis=1, keepdims=True))
        loss = -(policy.log_prob(torch.from_numpy(batch.actions)) * (totals - self.baseline)).mean()
        self.learner.zero_grad()
        loss.backward()
        self.learner.step()
        self.baseline += (1 - self.config.discount) * (totals.mean().item() - self.baseline)
        self.epochs += 1
        return metarl.EpochResult.of(batch, {"Loss": loss.item(), "EpochsSeen": self.epochs})

    def state_dict(self):
        return super().state_dict() | {"baseline": self.baseline, "epochs": self.epochs}

    def load_state_dict(self, state):
        super().load_state_dict(state)
        self.baseline, self.epochs = state["baseline"], state["epochs"]


class Linear(metarl.Agent):
    """A Gaussian policy whose mean is linear in the observation."""

    def __init__(self, spec):
        super().__init__(spec)
        self.mean = nn.Linear(spec.observation_size, spec.action_size)

    def initial_state(self, families):
        return {}

    def act(self, memory, observations, rng):
        means = self.mean(torch.from_numpy(observations).float()).numpy()
        noise = 0 if rng is None else 0.3 * rng.standard_normal(means.shape, np.float32)
        return means + noise, {}, memory


class Borrower(metarl.Algorithm):
    """An algorithm from scratch with RL2's config, whose aids were recorded and never applied."""

    name, config_type = "borrower", metarl.RL2Config

    def build(self):
        self.agent = Linear(self.benchmark.spec)
        self.learner = torch.optim.Adam(self.agent.parameters(), self.config.learning_rate)

    def train_epoch(self, sampler, progress):
        tasks = self.benchmark.train.sample(self.config.trials)
        shards = sampler.start(self.agent, tasks, self.rng)
        batch, _ = sampler.collect(self.agent, shards, episodes=1, episode_length=20)
        means = self.agent.mean(torch.from_numpy(batch.observations).float())
        policy = torch.distributions.Normal(means, 0.3)
        advantages = torch.from_numpy(batch.rewards - batch.rewards.mean())
        loss = -(policy.log_prob(torch.from_numpy(batch.actions)).sum(-1) * advantages).mean()
        self.learner.zero_grad()
        loss.backward()
        self.learner.step()
        return metarl.EpochResult.of(batch, {"Loss": loss.item()})
