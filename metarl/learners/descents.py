"""Choosing the optimiser that a config has the settings of."""

from torch import nn

from metarl.learners.config import DescentSettings, KFACSettings, RMSpropSettings
from metarl.learners.kfac import KFAC
from metarl.learners.optimiser import ClippedAdam, ClippedRMSprop, Descent


def descent_for(module: nn.Module, loss_name: str, config: DescentSettings) -> Descent:
    if isinstance(config, KFACSettings):
        return KFAC(module, loss_name, config.max_grad_norm, config)
    if isinstance(config, RMSpropSettings):
        return ClippedRMSprop(module, loss_name, config.max_grad_norm, config.rmsprop_decay)
    return ClippedAdam(module, loss_name, config.max_grad_norm)
