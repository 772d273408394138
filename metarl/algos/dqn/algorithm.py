"""Deep Q-learning (Mnih et al. 2015), with double targets (van Hasselt et al. 2016)."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from metarl.algos.base import require_discrete_actions
from metarl.algos.dqn.config import DQNConfig, DQNSettings
from metarl.algos.multi_task.agent import MultiTaskAgent
from metarl.algos.off_policy import OffPolicy
from metarl.envs.spec import EnvSpec
from metarl.learners.device import CPU
from metarl.learners.off_policy import OffPolicyLearner, ReplayBatch
from metarl.learners.replay import EvenDraws, PrioritisedReplay, Replay
from metarl.nets.config import FeedForwardSettings
from metarl.nets.distributions import FORBIDDEN, masked
from metarl.nets.feed_forward import FeedForward
from metarl.nets.trunks import UNCONDITIONED, Conditioning


class QNetwork(FeedForward):
    """Values each discrete action, and explores by taking a random one with chance `epsilon`."""

    epsilon: Tensor

    def __init__(
        self,
        inputs: int,
        spec: EnvSpec,
        config: FeedForwardSettings,
        conditioning: Conditioning = UNCONDITIONED,
        *,
        dueling: bool,
    ) -> None:
        super().__init__(inputs, spec.action_size + dueling, spec, config, conditioning)
        # With zero biases a ReLU network starts out worth nothing near the origin, and is slow to
        # learn the large constant that all values share. PyTorch's own first weights have biases.
        for layer in (*self.body.children(), self.readout):
            if isinstance(layer, nn.Linear):
                layer.reset_parameters()
        self._dueling = dueling
        self._mask = spec.action_mask
        self.register_buffer("epsilon", torch.ones(()))

    def forward(self, inputs: Tensor) -> Tensor:
        values = super().forward(inputs)
        if self._dueling:  # Wang et al. 2016, equation 9
            state_value, advantages = values[..., :1], values[..., 1:]
            values = state_value + advantages - advantages.mean(-1, keepdim=True)
        return values if self._mask is None else masked(values, inputs[..., self._mask])

    def choose(self, outputs: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        if rng is None:
            return outputs.argmax(-1)
        lots = np.where(outputs > FORBIDDEN, rng.random(outputs.shape), -1)
        exploring = rng.random(len(outputs)) < self.epsilon.numpy()
        return np.where(exploring, lots.argmax(-1), outputs.argmax(-1))

    def learner_actions(self, actions: np.ndarray) -> Tensor:
        return torch.from_numpy(actions).long()


def value_of(values: Tensor, actions: Tensor) -> Tensor:
    return values.gather(-1, actions[:, None])[:, 0]


class QLearner(OffPolicyLearner):
    def __init__(
        self, network: QNetwork, config: DQNSettings, families: int, device: torch.device = CPU
    ) -> None:
        super().__init__(network, config, families, device)
        self._network = network = self._policy
        self._config = config
        self.target = self._target_of(network, "target")
        self._optimiser = self._adam("critic", network, config.max_grad_norm)

    def update(self, batch: ReplayBatch, weights: Tensor | None = None) -> Tensor:
        """Take one step on the rows' weighted Huber losses, and return their absolute errors."""
        config = self._config
        batch = self._begin_update(batch)
        targets = self._targets(batch)
        values = value_of(self._network(batch.inputs), batch.actions)
        losses = functional.huber_loss(values, targets, reduction="none")
        if weights is not None:
            losses = losses * weights.to(self._device)
        self._minimise(self._optimiser, losses.mean())
        if self.updates % config.target_interval == 0:
            self._move_targets(1.0)
        self._record(CriticLoss=losses, QValue=values)
        return (values.detach() - targets).abs().cpu()

    def _prepared(self, batch: ReplayBatch) -> ReplayBatch:
        if self._config.clip_rewards:
            batch = batch._replace(rewards=batch.rewards.clamp(-1, 1))
        return super()._prepared(batch)

    @torch.no_grad()
    def _targets(self, batch: ReplayBatch) -> Tensor:
        next_values = self.target(batch.next_inputs)
        chooser = self._network(batch.next_inputs) if self._config.double else next_values
        return batch.targets(value_of(next_values, chooser.argmax(-1)), self._config.discount)

    def _errors(self, batch: ReplayBatch) -> Tensor:
        return self._targets(batch) - value_of(self._network(batch.inputs), batch.actions)


class DQN(OffPolicy[DQNConfig]):
    """Deep Q-learning (Mnih et al. 2015), with double targets, dueling heads and priorities."""

    name = "dqn"
    config_type = DQNConfig
    agent: MultiTaskAgent[QNetwork]
    learner: QLearner

    def make_agent(self) -> MultiTaskAgent[QNetwork]:
        config = self.config
        spec = self.benchmark.spec
        instead = "td3" if spec.action_layout.bounded else "ppo"
        require_discrete_actions(self.name, self.benchmark, instead)
        return MultiTaskAgent(
            self.benchmark,
            config,
            lambda inputs, told: QNetwork(inputs, spec, config, told, dueling=config.dueling),
        )

    def make_learner(self) -> QLearner:
        families = len(self.benchmark.train.families)
        return QLearner(self.agent.policy, self.config, families, self.device)

    def make_replay(self) -> Replay:
        if not (exponent := self.config.priority_exponent):
            return super().make_replay()
        families = len(self.benchmark.train.families)
        capacity = math.ceil(self.config.replay_size / families)
        return PrioritisedReplay(self.benchmark.spec, families, capacity, exponent)

    def set_exploration(self, progress: float) -> None:
        self._epsilon = self.config.epsilon_at(progress)
        self.agent.policy.epsilon.fill_(self._epsilon)

    def gradient_steps(self, draws: EvenDraws, progress: float) -> None:
        replay = self.replay
        if not isinstance(replay, PrioritisedReplay):
            for batch in self.minibatches(draws):
                self.learner.update(batch)
            return
        first = self.config.importance_exponent
        correction = first + (1 - first) * min(progress, 1)
        for _ in range(self.config.updates):
            families = draws.rings(self.rng)
            places, weights = replay.draw(families, draws.per_family, correction, self.rng)
            batch = self.minibatch(replay.at(families, places), families)
            errors = self.learner.update(batch, torch.from_numpy(weights.ravel()))
            replay.reprioritise(families, places, errors.numpy().reshape(places.shape))

    def take_statistics(self) -> dict[str, float]:
        return super().take_statistics() | {"Epsilon": self._epsilon}
