"""VariBAD (Zintgraf et al. 2020, arXiv 1910.08348): PPO on a belief, over RL2's trials."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from metarl.algos.base import require_vectors
from metarl.algos.memory import Footprint
from metarl.algos.on_policy import OnPolicy
from metarl.algos.rl2.agent import RL2Agent
from metarl.algos.rl2.algorithm import RL2
from metarl.algos.varibad.belief import BeliefEncoder, BeliefLearner
from metarl.algos.varibad.config import VariBADConfig
from metarl.envs.spec import EnvSpec
from metarl.learners.actor_critic import ActorCritic
from metarl.learners.critics import Critic
from metarl.nets.policy import Policy
from metarl.sampling.agent import Memory
from metarl.sampling.batch import EpisodeBatch


class VariBADAgent(RL2Agent):
    """A policy on a belief. Memory is RL2's "feedback", the encoder's "state" and its "belief"."""

    def __init__(self, spec: EnvSpec, config: VariBADConfig) -> None:
        super().__init__(spec, config)
        self.encoder = BeliefEncoder(self.input_size, config)
        self._sizes = {"state": config.encoder_size, "belief": 2 * config.latent_size}

    def make_policy(self, config: VariBADConfig) -> Policy:
        return Policy(self.input_size + 2 * config.latent_size, self.spec, config)

    def initial_state(self, families: Sequence[str]) -> Memory:
        own = {name: np.zeros((len(families), n), np.float32) for name, n in self._sizes.items()}
        return super().initial_state(families) | own

    def act(
        self, memory: Memory, observations: np.ndarray, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, dict[str, np.ndarray], Memory]:
        inputs = self.inputs(observations, memory["feedback"])
        belief, state = self.encoder.step(inputs, torch.from_numpy(memory["state"]))
        distributions = self.policy(torch.cat([inputs, belief], dim=-1)).numpy()
        memory = memory | {"state": state.numpy(), "belief": belief.numpy()}
        extras = {name: memory[name] for name in ("feedback", "belief")}
        actions = self.policy.choose(distributions, rng)
        return actions, extras | {"distribution": distributions}, memory


class VariBAD(RL2):
    """Trains PPO on a belief about the task, and the belief to predict a trial's rewards.

    PPO takes the beliefs as it takes observations, so its gradient never reaches the encoder.
    """

    name = "varibad"
    config_type = VariBADConfig
    data_parallel = False
    agent: VariBADAgent

    def make_agent(self) -> VariBADAgent:
        require_vectors(self.name, self.benchmark)
        return VariBADAgent(self.benchmark.spec, self.config)

    def make_learner(self) -> ActorCritic:
        encoder = self.agent.encoder
        inputs = self.agent.input_size
        self.belief_learner = BeliefLearner(encoder, inputs, self.config, self.device)
        return super().make_learner()

    def make_critic(self, policy: Policy) -> Critic:
        return OnPolicy.make_critic(self, policy)

    def update(self, batch: EpisodeBatch, progress: float) -> dict[str, float]:
        return super().update(batch, progress) | self.belief_learner.update(
            self.agent.inputs(batch.observations, batch.agent_infos["feedback"]),
            self._arrivals(batch),
            torch.from_numpy(batch.raw_rewards).float(),
            torch.from_numpy(batch.valid),
            self.config.learning_rate_at(progress),
            self.rng,
        )

    def policy_inputs(self, batch: EpisodeBatch, families: Tensor) -> Tensor:
        beliefs = torch.from_numpy(batch.agent_infos["belief"])
        return torch.cat([super().policy_inputs(batch, families), beliefs], dim=-1)

    def next_inputs(self, batch: EpisodeBatch, steps: np.ndarray, families: Tensor) -> Tensor:
        """The inputs with a belief that is a step old. Only the critic reads them, at a cut."""
        beliefs = torch.from_numpy(batch.agent_infos["belief"][steps])
        return torch.cat([super().next_inputs(batch, steps, families), beliefs], dim=-1)

    def footprint(self) -> Footprint:
        config = self.config
        footprint = super().footprint()
        steps = config.episodes_per_trial * self.aids.episode_actions
        beliefs = self.belief_learner.bytes_needed(config.trials, steps)
        return footprint._replace(update_bytes=max(footprint.update_bytes, beliefs))

    def _arrivals(self, batch: EpisodeBatch) -> Tensor:
        """The inputs after each step, with its action and no trace of any reward."""
        every = np.ones_like(batch.valid)
        agent = self.agent
        blank = np.zeros_like(batch.agent_infos["feedback"][every])
        zeros = np.zeros(every.size)
        step = batch.observations[every], batch.actions[every], zeros, zeros
        feedback = agent.observe({"feedback": blank}, *step)["feedback"]
        arrivals = batch.next_observations[every]
        arrivals[:, agent.spec.features.from_rewards] = 0
        return agent.inputs(arrivals, feedback).unflatten(0, every.shape)
