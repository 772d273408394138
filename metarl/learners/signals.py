"""What a critic tells a task sampler of each step (Jiang et al. 2021, table 1)."""

import numpy as np
import torch
from torch import Tensor

from metarl.learners.advantages import generalised_advantages
from metarl.learners.config import PolicyGradientSettings
from metarl.learners.critics import Critic
from metarl.learners.minibatches import Experience


def value_signals(
    rewards: Tensor,
    values: Tensor,
    ends: Tensor,
    end_values: Tensor,
    config: PolicyGradientSettings,
) -> dict[str, np.ndarray]:
    """The [slot, time] signals. An advantage is also the error of a value against its target."""
    advantages, errors = (
        generalised_advantages(rewards, values, ends, end_values, config.discount, decay)
        for decay in (config.gae_lambda, 0.0)
    )
    return {
        "value_error": advantages.abs().cpu().numpy(),
        "positive_advantage": advantages.clamp(min=0).cpu().numpy(),
        "td_error": errors.abs().cpu().numpy(),
    }


def critic_signals(
    critic: Critic, experience: Experience, config: PolicyGradientSettings
) -> dict[str, np.ndarray]:
    values, after_cuts = critic.values(experience)
    end_values = torch.zeros_like(values).masked_scatter_(experience.cut_short, after_cuts)
    return value_signals(experience.rewards, values, experience.ends, end_values, config)
