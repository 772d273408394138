"""RL2 (Duan et al. 2016; Wang et al. 2016), with PPO or TRPO inside."""

from typing import ClassVar

import numpy as np
import torch

from metarl.algos.algorithm import Algorithm, EpochResult
from metarl.algos.config import RL2Config, RL2Settings, RL2TRPOConfig
from metarl.algos.footprint import Footprint, batch_bytes, rows_at_once, update_bytes
from metarl.algos.requirements import require_batch_fits, require_vectors
from metarl.algos.rl2_agent import RL2Agent
from metarl.envs.gym_slots import simulator_of
from metarl.learners.actor_critic import ActorCritic
from metarl.learners.critics import Critic, LinearFeatureBaseline, NeuralCritic
from metarl.learners.experience import Experience, Situations
from metarl.nets.offsets import offsets
from metarl.sampling.batch import EpisodeBatch
from metarl.sampling.sampler import Sampler
from metarl.tasks.sampler import draw_tasks


class RL2(Algorithm[RL2Settings]):
    """Trains a recurrent policy on whole trials, so that its memory learns to adapt."""

    name = "rl2"
    config_type: ClassVar[type] = RL2Config
    agent: RL2Agent
    learner: ActorCritic

    def build(self) -> None:
        config, spec = self.config, self.benchmark.spec
        require_batch_fits(
            trials=config.trials,
            episodes_per_trial=config.episodes_per_trial,
            horizon=spec.max_episode_length,
        )
        if config.disguise:  # refused now if it can't be done
            [task, *_] = self.benchmark.train.evaluation_tasks(1, seed=0)
            simulator_of(task).disguised(task, config.disguise, np.random.default_rng(0))
        self.agent = RL2Agent(spec, config)
        policy = self._mirror.of(self.agent.policy)
        self.learner = ActorCritic(policy, self._critic(), config, config.chunk_length)

    def train_epoch(self, sampler: Sampler, progress: float) -> EpochResult:
        agent, tasks = self.agent, draw_tasks(self.benchmark.train, self.config.trials)
        if spread := self.config.disguise:
            tasks = [simulator_of(task).disguised(task, spread, self.rng) for task in tasks]
        shards = sampler.start(agent, tasks, self.rng)
        batch, _ = sampler.collect(agent, shards, episodes=self.config.episodes_per_trial)

        with self._mirror.learning():
            statistics = self.learner.update(self._experience(batch), progress, self.rng)
        feedback = batch.agent_infos["feedback"]
        agent.update_normaliser(batch.observations[batch.valid], feedback[batch.valid])
        return EpochResult.of(batch, statistics)

    def footprint(self) -> Footprint:
        config, agent = self.config, self.agent
        steps = config.trials * config.episodes_per_trial * agent.spec.max_episode_length
        stored = agent.policy.state_size + agent.input_size - agent.spec.observation_size
        stored += agent.input_size * bool(agent.spec.image)  # joined to feedback, pixels are floats
        update = update_bytes(agent, rows_at_once(config, steps))
        return Footprint(config.trials, batch_bytes(agent.spec, steps, stored), update)

    def _critic(self) -> Critic:
        config, spec = self.config, self.benchmark.spec
        if config.critic == "linear":
            require_vectors("the linear critic", self.benchmark)
            return LinearFeatureBaseline(config.discount)
        episodes = config.episodes_per_trial if config.credit_across_episodes else 1
        return NeuralCritic(
            config,
            inputs=self.agent.input_size,
            images=self.agent.policy.images,
            states=self.agent.policy.state_size * config.critic_sees_memory,
            goals=self._goals(np.zeros(spec.observation_size), np.zeros(spec.goal_size)).size,
            families=len(self.benchmark.train.families),
            span=episodes * spec.max_episode_length,
            device=self.device,
        )

    def _experience(self, batch: EpisodeBatch) -> Experience:
        ends, steps = batch.done, batch.episode_steps
        if self.config.credit_across_episodes:
            time = np.arange(batch.valid.shape[1])
            ends = time == batch.valid.sum(axis=1, keepdims=True) - 1
            steps = np.tile(time, (len(ends), 1))
        families = torch.tensor(self.benchmark.train.family_indices(batch.families))
        situations = Situations(
            inputs=self.agent.inputs(batch.observations, batch.agent_infos["feedback"]),
            states=torch.from_numpy(batch.agent_infos["state"]),
            goals=torch.from_numpy(self._goals(batch.observations, batch.env_infos["goal"])),
            families=families[:, None].expand(ends.shape),
            steps=torch.from_numpy(steps),
        )
        return Experience.of(batch, situations, ends, self._after)

    def _goals(self, observations: np.ndarray, goals: np.ndarray) -> np.ndarray:
        """For the critic. A goal in space comes with its offsets, as the policy's positions do."""
        if not self.config.offsets or goals.shape[-1] != 3:
            return goals
        # Halved, to about the spread of the standardised inputs beside them.
        return np.concatenate(
            [goals, offsets([*self.agent.positions(observations), goals]) / 2], -1
        )

    @torch.no_grad()
    def _after(
        self, batch: EpisodeBatch, cuts: np.ndarray, before: Situations
    ) -> tuple[torch.Tensor, torch.Tensor]:
        agent = self.agent
        feedback = agent.observe(
            {"feedback": batch.agent_infos["feedback"][cuts]},
            batch.observations[cuts],
            batch.actions[cuts],
            batch.rewards[cuts],
            done=np.zeros(cuts.sum(), bool),
        )["feedback"]
        inputs = agent.inputs(batch.final_observations[cuts[batch.done]], feedback)
        return inputs, agent.policy.step(before.inputs, before.states)[1]


class RL2TRPO(RL2):
    name = "rl2-trpo"
    config_type = RL2TRPOConfig
