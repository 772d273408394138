"""MAML's agent: a policy whose memory is a copy of the weights that it adapts."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from metarl.algos.agents import NormalisingAgent
from metarl.algos.maml.config import MAMLSettings
from metarl.algos.maml.inner_loop import InnerLoop, InnerRule, Weights
from metarl.algos.maml.rounds import Round
from metarl.config.parts import INNER_RULES
from metarl.envs.spec import EnvSpec
from metarl.evaluation.schedule import GradientSchedule
from metarl.learners.minibatches import Minibatch
from metarl.learners.replay import Transitions
from metarl.learners.vime import Curiosity
from metarl.nets.policy import Policy
from metarl.sampling.agent import Memory
from metarl.sampling.batch import EpisodeBatch


class MAMLAgent(NormalisingAgent):
    """A policy that adapts by gradient steps on its own copy of the weights."""

    adapts_by_gradient = True

    def __init__(self, spec: EnvSpec, config: MAMLSettings) -> None:
        super().__init__(spec, config)
        self._config = config
        self.policy = Policy(self.input_size, spec, config)
        self.inner_rule: InnerRule = INNER_RULES.make(
            config.inner_rule,
            config,
            InnerRule,
            weights={name: x.detach().clone() for name, x in self.policy.named_parameters()},
            learning_rate=config.inner_learning_rate,
            spec=spec,
        )
        self.curiosity: Curiosity | None = None  # its bonus counts in every gradient step
        self.gradient_schedule: GradientSchedule | None = None
        self._actions_learned_from: int | None = None  # of each episode
        if config.adapt_as_trained:
            self.gradient_schedule = GradientSchedule(config.inner_steps, config.episodes_per_step)
            self._actions_learned_from = config.episode_actions(spec)

    @property
    def inner_loop(self) -> InnerLoop:
        return InnerLoop(self.policy, self.inner_rule)

    def initial_state(self, families: Sequence[str]) -> Memory:
        return _as_memory(self.inner_loop.start(len(families)))

    def act(
        self, memory: Memory, observations: np.ndarray, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, dict[str, np.ndarray], Memory]:
        inputs = self.inputs(observations).unflatten(0, (_trials(memory), -1))
        by_trial = self.inner_loop.distributions(_as_weights(memory), inputs)
        distributions = by_trial.flatten(0, 1).numpy()
        return self.policy.choose(distributions, rng), {"distribution": distributions}, memory

    @torch.no_grad()
    def adapt(self, memory: Memory, batch: EpisodeBatch) -> Memory:
        steps = self.steps_by_task(batch, _trials(memory))
        return _as_memory(self.inner_loop.step(_as_weights(memory), steps))

    def as_sampled(
        self, batch: EpisodeBatch, trials: int, outer_advantages: Tensor | None = None
    ) -> Minibatch:
        """A batch's [task, row] steps, with the distributions that they were drawn from.

        The outer step's [slot, time] advantages are by default those of a linear baseline.
        """
        played = self._round(batch, trials)
        steps = self._inner_steps(played, batch)
        sampled = played.rows(batch.agent_infos["distribution"])
        return steps | {
            "distributions": sampled,
            "log_probs": self.policy.actions.log_prob(sampled, steps["actions"]),
            "outer_advantages": played.advantages(self.with_curiosity(batch, batch.rewards))
            if outer_advantages is None
            else played.rows(outer_advantages),
        }

    def steps_by_task(self, batch: EpisodeBatch, trials: int) -> Minibatch:
        return self._inner_steps(self._round(batch, trials), batch)

    def _inner_steps(self, played: Round, batch: EpisodeBatch) -> Minibatch:
        """What an inner step learns from. It gets no aid's bonus, as a new task will give none."""
        return played.inner_steps(self.with_curiosity(batch, batch.raw_rewards))

    def with_curiosity(self, batch: EpisodeBatch, rewards: np.ndarray) -> np.ndarray:
        if not self.curiosity:
            return rewards
        steps = Transitions.of(dataclasses.replace(batch, rewards=rewards))
        return self.curiosity.rewards(steps) * batch.valid

    def _round(self, batch: EpisodeBatch, trials: int) -> Round:
        inputs = self.inputs(batch.observations[:, : self._actions_learned_from])
        return Round(batch, inputs, trials, self._config)


def _trials(memory: Memory) -> int:
    return len(next(iter(memory.values())))


def _as_memory(weights: Weights) -> Memory:
    return {name: tensor.detach().numpy().copy() for name, tensor in weights.items()}


def _as_weights(memory: Memory) -> Weights:
    return {name: torch.from_numpy(array) for name, array in memory.items()}
