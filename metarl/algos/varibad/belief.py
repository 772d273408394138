"""VariBAD's belief about the task, and the bound that trains it (equations 8 to 10)."""

import numpy as np
import torch
from torch import Tensor, nn

from metarl.algos.memory import update_bytes
from metarl.algos.varibad.config import VariBADConfig
from metarl.learners.device import CPU, DeviceCopy
from metarl.learners.optimiser import ClippedAdam
from metarl.nets.cores import GRU
from metarl.nets.trunks import hidden_layers, linear
from metarl.state import Stateful

# An update's share of the bound, which has a term for every pair of steps of every trial.
_TRIALS, _BELIEFS, _TARGETS = 32, 8, 32
_LEAST_STD = 1e-3


class BeliefEncoder(nn.Module):
    """A GRU that gives a belief: a diagonal Gaussian's means, then its standard deviations."""

    def __init__(self, inputs: int, config: VariBADConfig) -> None:
        super().__init__()
        self.body, width = hidden_layers(inputs, (config.encoder_size,), config.activation)
        self.core = GRU(width, config.encoder_size)
        self.output = linear(config.encoder_size, 2 * config.latent_size, gain=0.1)

    def step(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        hidden, _ = self.core.step(self.body(inputs), {"state": state})
        return self._beliefs(hidden), hidden

    def forward(self, inputs: Tensor) -> Tensor:
        """The beliefs along [time, trial, input] inputs, from the start of each trial."""
        first = inputs.new_zeros(inputs.shape[1], self.output.in_features)
        return self._beliefs(self.core(self.body(inputs), {"state": first}))

    def _beliefs(self, hidden: Tensor) -> Tensor:
        means, raw_stds = self.output(hidden).chunk(2, dim=-1)
        return torch.cat([means, nn.functional.softplus(raw_stds) + _LEAST_STD], dim=-1)


def divergences_from_last(beliefs: Tensor) -> Tensor:
    """KL of each [time, trial] belief from the one before, and of the first from N(0, I)."""
    mean, std = beliefs.chunk(2, dim=-1)
    last_mean = torch.cat([torch.zeros_like(mean[:1]), mean[:-1]])
    last_std = torch.cat([torch.ones_like(std[:1]), std[:-1]])
    ratio = std / last_std
    shift = (mean - last_mean) / last_std
    return (0.5 * (ratio.square() + shift.square() - 1) - ratio.log()).sum(-1)


class BeliefLearner(Stateful):
    """Trains the encoder, with a decoder that predicts a trial's rewards from any step's belief."""

    saved = ("decoder", "_optimiser")

    def __init__(
        self, encoder: BeliefEncoder, inputs: int, config: VariBADConfig, device: torch.device = CPU
    ) -> None:
        self._device = device
        self._device_copy = DeviceCopy(device)
        self._encoder = self._device_copy.of(encoder)
        self._config = config
        layers, width = hidden_layers(inputs + config.latent_size, config.decoder_sizes, "relu")
        self.decoder = layers.append(linear(width, 1, gain=0.1)).to(self._device)
        trained = nn.ModuleList([self._encoder, self.decoder])
        self._optimiser = ClippedAdam(trained, "the belief's loss", config.max_grad_norm)

    def update(
        self,
        inputs: Tensor,
        arrivals: Tensor,
        rewards: Tensor,
        valid: Tensor,
        rate: float,
        rng: np.random.Generator,
    ) -> dict[str, float]:
        """Learn from [trial, time, ...] tensors. `arrivals` show each action and where it led."""
        tensors = [each.to(self._device) for each in (inputs, arrivals, rewards, valid)]
        figures = []
        with self._device_copy.learning():
            for _ in range(self._config.belief_updates):
                trials = torch.from_numpy(rng.permutation(len(valid))[:_TRIALS]).to(self._device)
                loss, *terms = self._loss(*(x[trials].transpose(0, 1) for x in tensors), rng=rng)
                self._optimiser.step([self._optimiser.gradients(loss)], rate)
                figures.append([term.item() for term in terms])
        return dict(zip(("RewardLoss", "BeliefKL"), np.mean(figures, 0).tolist(), strict=True))

    def bytes_needed(self, trials: int, trial_steps: int) -> int:
        """The memory of an update, which runs the encoder along whole trials."""
        trials = min(trials, _TRIALS)
        encoding = update_bytes(self._encoder, trials * trial_steps)
        return encoding + update_bytes(self.decoder, trials * _BELIEFS * _TARGETS)

    def _loss(
        self,
        inputs: Tensor,
        arrivals: Tensor,
        rewards: Tensor,
        valid: Tensor,
        *,
        rng: np.random.Generator,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The bound, its reward error and its KL, from [time, trial, ...] tensors."""
        beliefs = self._encoder(inputs)
        lengths = valid.sum(0)
        trials = torch.arange(len(lengths), device=self._device)

        def some_steps(count: int) -> Tensor:
            shares = torch.from_numpy(rng.random((count, len(lengths)))).to(self._device)
            return (shares * lengths).long()

        mean, std = beliefs[some_steps(_BELIEFS), trials].chunk(2, dim=-1)
        noise = torch.from_numpy(rng.standard_normal(mean.shape, np.float32)).to(self._device)
        targets = some_steps(_TARGETS)
        pairs = [  # [belief, target, trial, _]
            (mean + std * noise)[:, None].expand(-1, _TARGETS, -1, -1),
            arrivals[targets, trials].expand(_BELIEFS, -1, -1, -1),
        ]
        predicted = self.decoder(torch.cat(pairs, dim=-1))[..., 0]
        # On a logarithmic scale, one kl_weight suits any rewards.
        errors = (predicted - rewards[targets, trials].asinh()).square().mean((0, 1))
        divergence = divergences_from_last(beliefs)[valid].mean()
        loss = (lengths * errors).mean() + self._config.kl_weight * divergence
        return loss, errors.mean(), divergence
