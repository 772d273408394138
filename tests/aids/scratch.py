"""An algorithm and some aids as a user would write them, on public names alone."""

import dataclasses
from dataclasses import dataclass

import numpy as np
import torch

import metarl


class Linear(metarl.Agent):
    def __init__(self, spec):
        super().__init__(spec)
        self.mean = torch.nn.Linear(spec.observation_size, spec.action_size)

    def initial_state(self, families):
        return {"earned": np.zeros(len(families))}

    def act(self, memory, observations, rng):
        actions = self.mean(torch.from_numpy(observations)).numpy()
        noise = 0 if rng is None else 0.5 * rng.standard_normal(actions.shape, np.float32)
        return actions + noise, {"seen": observations, "earned": memory["earned"]}, memory

    def observe(self, memory, observations, actions, rewards, done):
        return {"earned": rewards}


@dataclass(frozen=True)
class Config:
    trials: int = 2


class Reinforce(metarl.Algorithm):
    """It holds a critic, two optimisers, a schedule, a generator and a count, and saves none."""

    config_type, saved = Config, ("epochs",)

    def build(self):
        self.agent = Linear(self.benchmark.spec)
        self.critic = torch.nn.Sequential(
            torch.nn.Dropout(0.1), torch.nn.Linear(self.benchmark.spec.observation_size, 1)
        )
        self.scale = torch.ones(1, requires_grad=True)
        self.optimisers = {
            "actor": torch.optim.Adam([*self.agent.parameters(), self.scale], 0.01),
            "critic": torch.optim.Adam(self.critic.parameters(), 0.01),
        }
        self.schedule = torch.optim.lr_scheduler.ExponentialLR(self.optimisers["actor"], 0.5)
        self.noise, self.epochs = np.random.default_rng(3), 0

    def train_epoch(self, sampler, progress):
        tasks = self.benchmark.train.sample(self.config.trials, with_replacement=True)
        self.batch, self.shards = sampler.collect(
            self.agent, sampler.start(self.agent, tasks, self.rng)
        )
        seen, actions = map(torch.from_numpy, (self.batch.observations, self.batch.actions))
        advantages = torch.from_numpy(self.batch.rewards) - self.critic(seen)[..., 0]
        surprise = (self.scale * (actions - self.agent.mean(seen))).square().sum(-1)
        loss = (surprise * advantages.detach() + advantages.square()).mean()
        loss.backward()
        for optimiser in self.optimisers.values():
            optimiser.step()
            optimiser.zero_grad()
        self.schedule.step()
        self.epochs += 1
        figures = {"Loss": loss.item(), "Noise": self.noise.random(), "Epochs": self.epochs}
        return metarl.EpochResult.of(self.batch, figures)


class Borrowing(Reinforce):
    config_type = metarl.RL2Config


class Squares(metarl.Aid):
    def features(self, observations, history):
        return np.concatenate([observations, observations[:, :1] ** 2], axis=1)


class LastReward(metarl.Aid):
    def begin_history(self, observations):
        return {"reward": np.zeros(len(observations))}

    def extend_history(self, history, observations, rewards, steps):
        return {"reward": rewards}

    def features(self, observations, history):
        return np.column_stack([observations, history["reward"]])


class Fading(metarl.Aid):
    saved = ("batches",)

    def __init__(self, bonus: float = 1.0):
        self.bonus, self.batches = bonus, 0

    def rewards(self, batch):
        self.batches += 1
        batch.rewards[:] += self.bonus / self.batches
        return batch.rewards


class Nearer(metarl.Aid):
    def tasks(self, tasks, rng):
        share = rng.uniform(0, 0.1)
        return [dataclasses.replace(task, params=share * np.array(task.params)) for task in tasks]
