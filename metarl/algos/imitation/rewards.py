"""Rewards learned from demonstrations. None of them reads the environment's."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from metarl.algos.imitation.config import AdversarialSettings, FIRLSettings, ImitationSettings
from metarl.envs.spec import EnvSpec
from metarl.errors import InputError
from metarl.learners.optimiser import ClippedAdam
from metarl.learners.relabeller import Relabeller, Trajectories, action_vectors
from metarl.learners.replay import Replay, Transitions
from metarl.nets.normaliser import RunningNormaliser
from metarl.nets.trunks import hidden_layers, linear

_TRAJECTORIES, _STEPS = 16, 16  # drawn from each side, and from each of those, for an update
_EPOCHS_KEPT = 1000  # one such draw from each
_MOST_LOG_RATIO = 5.0
_LEAST_LOG_PROB = -10.0  # an earlier policy's action can be all but impossible now

# Ni et al. 2020, table 2: h(u) = f(u) - u f'(u), from the log of the expert's density over ours.
DIVERGENCE_WEIGHTS: dict[str, Callable[[Tensor], Tensor]] = {
    "forward-kl": lambda log_ratios: -log_ratios.exp(),
    "reverse-kl": lambda log_ratios: 1 - log_ratios,
    "jensen-shannon": lambda log_ratios: -softplus(log_ratios),
}


def discriminator_loss(logits: Tensor) -> Tensor:
    """The cross-entropy loss. The first half of the logits are of the expert's steps."""
    expert, own = logits.chunk(2)
    return softplus(-expert).mean() + softplus(own).mean()


def covariance_loss(weights: Tensor, rewards: Tensor) -> Tensor:
    """f-IRL's loss (Ni et al. 2020, theorem 4.1), from [trajectory, step] tensors.

    It is in units of the weights' standard deviation.
    """
    weights = weights.mean(1) - weights.mean()
    return (weights * rewards.mean(1)).mean() / (weights.std(correction=0) + 1e-8)


class LearnedReward(Relabeller):
    """A network that scores steps by the environment's own observations, without any features.

    Snapshots keep its demonstrations too, so that a run doesn't depend on their file.
    """

    saved = ("networks", "_optimiser", "_demonstrations")

    def __init__(
        self, spec: EnvSpec, config: ImitationSettings, *, sees_actions: bool, helper: bool
    ) -> None:
        """A `helper` is a second network, which reads the state alone."""
        self._aided = spec
        spec = spec.environment
        if max(config.state_indices, default=0) >= spec.observation_size:
            raise InputError(
                f"state_indices has {max(config.state_indices)}, but an observation's are 0 to "
                f"{spec.observation_size - 1}"
            )
        self._spec = spec
        self._config = config
        self._sees_actions = sees_actions
        self._indices = list(config.state_indices or range(spec.observation_size))
        states = len(self._indices)
        self._normaliser = RunningNormaliser(states)
        self._reward = _scorer(states + spec.action_size * sees_actions, config)
        self._helper = _scorer(states, config) if helper else nn.Identity()
        self.networks = nn.ModuleList([self._normaliser, self._reward, self._helper])
        self._optimiser = ClippedAdam(self.networks, "the learned reward's loss", None)
        self.history = Replay(spec, 1, _EPOCHS_KEPT * _TRAJECTORIES * _STEPS)
        self.demonstrations: Trajectories | None = None

    @torch.no_grad()
    def rewards(self, steps: Transitions) -> np.ndarray:
        return self._rewards(steps.plain(self._aided)).numpy()

    def learn(self, played: Trajectories, rng: np.random.Generator) -> dict[str, float]:
        config = self._config
        losses = []
        assert self.demonstrations
        played = played.plain(self._aided)
        kept = played.draw(_TRAJECTORIES, _STEPS, rng)
        self.history.extend(0, Transitions(*map(np.concatenate, kept)))
        for update in range(config.reward_updates):
            shown = self.demonstrations.draw(_TRAJECTORIES, _STEPS, rng)
            # What is hidden of the policy's steps would give the expert's away.
            shown = shown.with_features(self._aided).plain(self._aided)
            steps = Transitions.joined([shown, *self._own_steps(played, rng)])
            if update == 0:
                self._normaliser.update(self._chosen(steps.observations).flatten(0, 1))
            loss, outputs = self._loss(self._blurred(steps, rng), steps)
            penalty = config.reward_penalty * outputs.square().mean()
            self._optimiser.step(
                [self._optimiser.gradients(loss + penalty)], config.reward_learning_rate
            )
            losses.append(loss.item())
        expert, own = self._rewards(steps).reshape(2, -1).mean(1).tolist()
        return {"ImitationLoss": float(np.mean(losses)), "ExpertReward": expert, "OwnReward": own}

    @property
    def _demonstrations(self) -> Any:
        """The demonstrations as plain lists."""
        shown = self.demonstrations
        return shown and [list(shown.steps), shown.lengths]

    @_demonstrations.setter
    def _demonstrations(self, shown: Any) -> None:
        self.demonstrations = shown and Trajectories(Transitions(*shown[0]), shown[1])

    @abstractmethod
    def _loss(self, steps: Transitions, sharp: Transitions) -> tuple[Tensor, Tensor]:
        """The loss on the expert's blurred steps and then ours, and outputs to keep small."""

    def _own_steps(self, played: Trajectories, rng: np.random.Generator) -> list[Transitions]:
        """The policy's steps, some from earlier epochs so that the reward keeps its lessons."""
        old = round(self._config.reward_history * _TRAJECTORIES)
        starts = _STEPS * rng.integers(self.history.sizes[0] // _STEPS, size=(old, 1))
        earlier = self.history.at(np.zeros(old, int), starts + np.arange(_STEPS))
        return [played.draw(_TRAJECTORIES - old, _STEPS, rng), earlier]

    def _blurred(self, steps: Transitions, rng: np.random.Generator) -> Transitions:
        """The steps with noise, since a reward on the expert's states alone guides no one."""

        def noise(values: np.ndarray) -> np.ndarray:
            std = self._config.reward_noise * values.std(axis=(0, 1), dtype=np.float32)
            return std * rng.standard_normal(values.shape, np.float32)

        shift = noise(steps.observations)
        return steps._replace(
            observations=steps.observations + shift,
            next_observations=steps.next_observations + shift,
            actions=steps.actions if self._spec.discrete else steps.actions + noise(steps.actions),
        )

    def _rewards(self, steps: Transitions) -> Tensor:
        return self._scores(steps)

    def _scores(self, steps: Transitions) -> Tensor:
        inputs = self._states(steps.observations)
        if self._sees_actions:
            inputs = torch.cat([inputs, action_vectors(self._spec, steps.actions)], dim=-1)
        return self._reward(inputs)

    def _states(self, observations: np.ndarray) -> Tensor:
        return self._normaliser(self._chosen(observations))

    def _chosen(self, observations: np.ndarray) -> Tensor:
        return torch.from_numpy(observations[..., self._indices])


class GAILReward(LearnedReward):
    """GAIL's reward (Ho and Ermon 2016).

    It is minus the log of the discriminator's belief that a step is the policy's.
    """

    def __init__(self, spec: EnvSpec, config: AdversarialSettings) -> None:
        super().__init__(spec, config, sees_actions=not config.state_only, helper=False)

    def _loss(self, steps: Transitions, sharp: Transitions) -> tuple[Tensor, Tensor]:
        logits = self._scores(steps)
        return discriminator_loss(logits), logits

    def _rewards(self, steps: Transitions) -> Tensor:
        return softplus(self._scores(steps))


class AIRLReward(LearnedReward):
    """AIRL's reward (Fu et al. 2018, equation 4). The helper is the potential that shapes it."""

    def __init__(
        self,
        spec: EnvSpec,
        config: AdversarialSettings,
        discount: float,
        log_probs: Callable[[np.ndarray, np.ndarray], Tensor],
    ) -> None:
        """`log_probs` are the policy's, of actions on observations."""
        super().__init__(spec, config, sees_actions=not config.state_only, helper=True)
        self._discount = discount
        self._log_probs = log_probs

    def _loss(self, steps: Transitions, sharp: Transitions) -> tuple[Tensor, Tensor]:
        played = self._spec.action_layout.as_played(sharp.actions)
        with torch.no_grad():
            log_probs = self._log_probs(sharp.observations, played)
        rewards = self._rewards(steps)
        return discriminator_loss(
            rewards - log_probs.clamp(min=_LEAST_LOG_PROB * self._spec.action_size)
        ), rewards

    def _rewards(self, steps: Transitions) -> Tensor:
        now, after = (
            self._helper(self._states(observations))
            for observations in (steps.observations, steps.next_observations)
        )
        going_on = torch.from_numpy(steps.terminated == 0)
        return self._scores(steps) + self._discount * going_on * after - now


class FIRLReward(LearnedReward):
    """f-IRL's reward (Ni et al. 2020).

    The helper is a discriminator, whose logit is the log density ratio.
    """

    def __init__(self, spec: EnvSpec, config: FIRLSettings) -> None:
        self._weights = DIVERGENCE_WEIGHTS.get(config.divergence)
        super().__init__(spec, config, sees_actions=False, helper=self._weights is not None)

    def _loss(self, steps: Transitions, sharp: Transitions) -> tuple[Tensor, Tensor]:
        rewards = self._scores(steps)
        if self._weights is None:  # MaxEnt IRL (Ziebart et al. 2008)
            expert, own = rewards.chunk(2)
            return own.mean() - expert.mean(), rewards
        logits = self._helper(self._states(steps.observations))
        weights = self._weights(logits.detach().clamp(-_MOST_LOG_RATIO, _MOST_LOG_RATIO))
        return discriminator_loss(logits) + covariance_loss(weights, rewards), rewards


def _scorer(inputs: int, config: ImitationSettings) -> nn.Module:
    layers, width = hidden_layers(inputs, config.reward_sizes, "tanh")
    return nn.Sequential(layers, linear(width, 1, gain=0.1), nn.Flatten(-2))
