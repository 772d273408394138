"""VIME (Houthooft et al. 2016): a bonus for what a step teaches a Bayesian dynamics model."""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from metarl.envs.spec import EnvSpec
from metarl.learners.advantages import discounted_sums, linear_baseline
from metarl.learners.config import VIMESettings
from metarl.learners.optimiser import ClippedAdam
from metarl.learners.relabeller import Relabeller, Trajectories, action_vectors
from metarl.learners.replay import Replay, Transitions
from metarl.nets.normaliser import RunningNormaliser

_PRIOR_STD = 0.5
_FIRST_STD = 0.05


class BayesianNetwork(nn.Module):
    """An MLP with a Gaussian belief over each weight (Blundell et al. 2015).

    A layer's weights are [input, output], and its last input is a 1 for the bias.
    """

    def __init__(self, sizes: Sequence[int]) -> None:
        super().__init__()
        self.means, self.log_stds = nn.ParameterList(), nn.ParameterList()
        for inputs, outputs in itertools.pairwise(sizes):
            self.means.append(torch.randn(inputs + 1, outputs) / math.sqrt(inputs + 1))
            self.log_stds.append(torch.full((inputs + 1, outputs), math.log(_FIRST_STD)))

    def sample(self, inputs: Tensor, rng: np.random.Generator) -> Tensor:
        """Outputs, with weights drawn afresh for each row (Kingma et al. 2015)."""
        for layer in range(len(self.means)):
            mean, variance = self._moments(layer, inputs)
            noise = torch.from_numpy(rng.standard_normal(mean.shape, np.float32))
            inputs = mean + variance.sqrt() * noise
        return inputs

    def divergence_from_prior(self) -> Tensor:
        means, log_stds = (torch.cat([x.ravel() for x in xs]) for xs in (self.means, self.log_stds))
        log_ratios = log_stds - math.log(_PRIOR_STD)
        return (0.5 * ((means / _PRIOR_STD).square() + (2 * log_ratios).expm1()) - log_ratios).sum()

    def information_gain(self, inputs: Tensor, losses: Callable[[Tensor], Tensor]) -> Tensor:
        """For each row, how far one Newton step on its loss would move the belief, in KL.

        Houthooft et al. 2016, equation 17, at the mean weights: half the sum of each weight's
        variance times its squared gradient. Such a gradient is an input times an output's gradient,
        so the sum needs no gradient for each row.
        """
        with torch.enable_grad():
            moments = []
            for layer in range(len(self.means)):
                moments.append(self._moments(layer, inputs))
                inputs = moments[-1][0]
            slopes = torch.autograd.grad(losses(inputs).sum(), [mean for mean, _ in moments])
        terms = [g.square() * v.detach() for g, (_, v) in zip(slopes, moments, strict=True)]
        return 0.5 * torch.cat(terms, dim=-1).sum(-1)

    def _moments(self, layer: int, inputs: Tensor) -> tuple[Tensor, Tensor]:
        inputs = functional.pad(inputs.relu() if layer else inputs, (0, 1), value=1)
        return inputs @ self.means[layer], inputs.square() @ (2 * self.log_stds[layer]).exp()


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
