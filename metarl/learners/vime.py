"""VIME (Houthooft et al. 2016): a bonus for what a step teaches a Bayesian dynamics model."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from metarl.envs.spec import EnvSpec
from metarl.learners.advantages import discounted_sums, linear_baseline
from metarl.learners.config import VIMESettings
from metarl.learners.optimiser import ClippedAdam
from metarl.learners.relabeller import Relabeller, Trajectories, action_vectors
from metarl.learners.replay import Replay, Transitions
from metarl.nets.bayesian import BayesianNetwork
from metarl.nets.normaliser import RunningNormaliser

_REPLAY_SIZE = 100_000
_BATCH_SIZE = 128
_LEARNING_RATE = 3e-3
_NOISE_STD = 0.1  # of a standardised target
_MOST_NOVELTY = 20.0  # times the median
_MEDIAN_SMOOTHING = 0.2
_ETA_RANGE = 100.0  # a learned eta stays within this factor of the first


class Curiosity(nn.Module):
    """The dynamics model, and all else that the bonus depends on.

    It models the environment's own observations, so only `rewards` takes steps with features.
    """

    log_eta: Tensor
    median_gain: Tensor

    def __init__(self, spec: EnvSpec, config: VIMESettings) -> None:
        super().__init__()
        self._spec = spec
        self._inverse = config.vime == "inverse"
        observed = spec.environment.observation_size
        sizes = [observed, spec.action_size, observed]
        self.normalisers = nn.ModuleList(map(RunningNormaliser, sizes))
        given, predicted = sizes[:0:-1] if self._inverse else sizes[1:]
        self.model = BayesianNetwork([observed + given, *config.vime_sizes, predicted])
        self.register_buffer("log_eta", torch.tensor(math.log(config.vime_eta)))
        self.register_buffer("median_gain", torch.tensor(0.0))  # 0 until the model has learned

    def rewards(self, steps: Transitions) -> np.ndarray:
        """The rewards with their bonuses (equation 3)."""
        bonuses = self.log_eta.exp() * self.novelty(steps.plain(self._spec))
        return (steps.rewards + bonuses.numpy()).astype(np.float32)

    def novelty(self, steps: Transitions) -> Tensor:
        if not self.median_gain:
            return torch.zeros(steps.rewards.shape)
        return (self.gains(steps) / self.median_gain).clamp(max=_MOST_NOVELTY)

    def gains(self, steps: Transitions) -> Tensor:
        return self.model.information_gain(*self.problem(steps))

    def problem(self, steps: Transitions) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        """The model's inputs, and each step's negative log-likelihood given its outputs."""
        raw = self.parts(steps)
        states, actions, changes = (n(x) for n, x in zip(self.normalisers, raw, strict=True))
        given, targets = (changes, actions) if self._inverse else (actions, changes)

        def losses(outputs: Tensor) -> Tensor:
            if self._inverse and self._spec.discrete:
                return -(outputs.log_softmax(-1) * raw[1]).sum(-1)
            return 0.5 * ((outputs - targets) / _NOISE_STD).square().sum(-1)

        return torch.cat([states, given], dim=-1), losses

    def parts(self, steps: Transitions) -> tuple[Tensor, Tensor, Tensor]:
        """The steps' states, actions and changes of state."""
        states, following = map(torch.tensor, (steps.observations, steps.next_observations))
        return states, action_vectors(self._spec, steps.actions), following - states


def agreement(played: Trajectories, bonuses: Tensor, discount: float) -> float:
    """The correlation between the advantages of the rewards and of the bonuses.

    For a policy that can express anything, this has the sign of the gradient of the return after
    a natural-gradient step with respect to the bonus's weight.
    """
    ends = np.zeros(len(bonuses), bool)
    ends[played.lengths.cumsum() - 1] = True
    ages = torch.from_numpy(np.concatenate([np.arange(length) for length in played.lengths]))
    states = torch.from_numpy(played.steps.observations)
    advantages = []
    for rewards in (torch.from_numpy(played.steps.rewards).float(), bonuses):
        returns = discounted_sums(rewards[None], torch.from_numpy(ends)[None], discount)[0]
        advantages.append(returns - linear_baseline(states, ages, returns, torch.ones_like(ages)))
    return nn.functional.cosine_similarity(advantages[0], advantages[1], dim=0).item()


class VIME(Relabeller):
    """Trains the dynamics model, and adds its bonus to the rewards."""

    saved = ("curiosity", "_optimiser")

    def __init__(self, spec: EnvSpec, config: VIMESettings, discount: float) -> None:
        self._config = config
        self._discount = discount
        self._spec = spec
        self.curiosity = Curiosity(spec, config)
        self.replay = Replay(spec.environment, 1, _REPLAY_SIZE)
        self._optimiser = ClippedAdam(self.curiosity, "the dynamics model's loss", None)

    def rewards(self, steps: Transitions) -> np.ndarray:
        return self.curiosity.rewards(steps)

    def learn(self, played: Trajectories, rng: np.random.Generator) -> dict[str, float]:
        config = self._config
        curiosity = self.curiosity
        played = played.plain(self._spec)
        novelty = curiosity.novelty(played.steps)
        eta = curiosity.log_eta.exp().item()
        if config.vime_eta_rate:
            curiosity.log_eta += config.vime_eta_rate * agreement(played, novelty, self._discount)
            first = math.log(config.vime_eta)
            reach = math.log(_ETA_RANGE)
            curiosity.log_eta.clamp_(first - reach, first + reach)

        self.replay.extend(0, played.steps)
        for normaliser, rows in zip(
            curiosity.normalisers, curiosity.parts(played.steps), strict=True
        ):
            assert isinstance(normaliser, RunningNormaliser)
            normaliser.update(rows)
        loss = np.mean([self._update(rng) for _ in range(config.vime_updates)])
        median = curiosity.gains(played.steps).median()
        curiosity.median_gain.lerp_(median, _MEDIAN_SMOOTHING if curiosity.median_gain else 1.0)
        return {"DynamicsLoss": float(loss), "Bonus": eta * novelty.mean().item(), "Eta": eta}

    def _update(self, rng: np.random.Generator) -> float:
        """A step on the variational bound of equation 6, for each transition in replay."""
        model = self.curiosity.model
        steps = self.replay.sample(np.zeros(1, int), _BATCH_SIZE, rng)
        inputs, losses = self.curiosity.problem(steps)
        fit = losses(model.sample(inputs, rng)).mean()
        loss = fit + model.divergence_from_prior() / int(self.replay.sizes[0])
        self._optimiser.step([self._optimiser.gradients(loss)], _LEARNING_RATE)
        return fit.item()
