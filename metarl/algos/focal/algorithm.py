"""FOCAL (Li et al. 2021), and UNICORN's loss for its encoder (Li et al. 2024)."""

import math

import numpy as np
import torch

from metarl.algos.base import EpochResult, require_batch_fits, require_bounded_actions
from metarl.algos.focal.agent import FOCALAgent
from metarl.algos.focal.config import FOCALConfig
from metarl.algos.focal.learner import FOCALLearner
from metarl.algos.memory import Footprint, batch_bytes, update_bytes
from metarl.algos.offline import OfflineAlgorithm
from metarl.learners.off_policy import ReplayBatch
from metarl.learners.replay import Transitions
from metarl.sampling.sampler import Sampler

_FEWEST_WINDOWS = 4  # of each task in an epoch


class FOCAL(OfflineAlgorithm[FOCALConfig]):
    """Trains an encoder to tell tasks apart, and a behaviour-regularised SAC on its encodings."""

    name = "focal"
    config_type = FOCALConfig
    agent: FOCALAgent
    learner: FOCALLearner

    def make_agent(self) -> FOCALAgent:
        config = self.config
        require_bounded_actions(self.name, self.benchmark, instead="ad")
        require_batch_fits(meta_batch=config.meta_batch, context_size=config.context_size)
        return FOCALAgent(self.benchmark.spec, config)

    def make_learner(self) -> FOCALLearner:
        return FOCALLearner(self.agent, self.config, self.device)

    def train_epoch(self, sampler: Sampler, progress: float) -> EpochResult:
        """Read windows of some tasks' trials, and update on rows of those.

        A context is drawn from one window, as a new task's comes from a few episodes.
        """
        self.prepare()
        config, agent, rng = self.config, self.agent, self.rng
        steps, counts = self._read_replay()
        contexts = agent.context(steps)
        fields = {
            "inputs": agent.inputs(steps.observations),
            "actions": agent.policy.learner_actions(steps.actions),
            "rewards": torch.from_numpy(steps.rewards),
            "next_inputs": agent.inputs(steps.next_observations),
            "terminated": torch.from_numpy(steps.terminated),
        }
        starts = (counts.cumsum() - counts.ravel()).reshape(counts.shape)
        meta_batch = min(config.meta_batch, len(counts))
        per_task = math.ceil(config.batch_size / meta_batch)
        families = torch.zeros(meta_batch * per_task, dtype=torch.int64)
        with self.learner.updating(progress):
            for _ in range(config.updates):
                tasks = rng.choice(len(counts), (meta_batch, 1), replace=False)
                two = tasks, rng.random((meta_batch, counts.shape[1])).argsort(1)[:, :2]
                within = rng.integers(
                    counts[two][..., None], size=(meta_batch, 2, config.context_size)
                )
                offsets = rng.integers(counts[tasks].sum(2), size=(meta_batch, per_task))
                rows = torch.from_numpy((starts[tasks, 0] + offsets).ravel())
                batch = ReplayBatch(**{k: x[rows] for k, x in fields.items()}, families=families)
                context = contexts[torch.from_numpy(starts[two][..., None] + within)]
                self.learner.update_tasks(batch, context, rng)
        return EpochResult(config.updates * len(families), None, self.learner.take_statistics())

    def _read_replay(self) -> tuple[Transitions, np.ndarray]:
        """Steps end to end, and the [task, window] count of them in each window."""
        config, dataset = self.config, self.dataset
        length = min(self.benchmark.spec.max_episode_length, dataset.longest_trial)
        room = max(config.replay_size // length, config.meta_batch * _FEWEST_WINDOWS)
        tasks = self.rng.permutation(len(dataset.tasks))[: room // _FEWEST_WINDOWS]
        windows = dataset.windows(tasks.repeat(room // len(tasks)), length, self.rng)
        valid = windows.valid
        steps = Transitions(*(getattr(windows, name)[valid] for name in Transitions._fields))
        self.agent.fit_normalisers(steps)
        if not (scales := self.learner.reward_scales).count.any():
            scales.update(np.zeros(len(valid), int), windows.rewards, valid)
        return steps, valid.sum(1).reshape(len(tasks), -1)

    def footprint(self) -> Footprint:
        config, agent = self.config, self.agent
        networks = torch.nn.ModuleList([agent.policy, self.learner.networks])
        update = update_bytes(networks, config.batch_size)
        update += update_bytes(agent.encoder, 2 * config.meta_batch * config.context_size)
        windows = config.meta_batch * _FEWEST_WINDOWS
        steps = max(config.replay_size, windows * agent.spec.max_episode_length)
        return Footprint(1, batch_bytes(agent.spec, steps, agent.spec.observation_size), update)
