"""GAIL, AIRL and f-IRL: PPO or SAC, on a reward that is learned from demonstrations."""

from abc import abstractmethod
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from metarl.algos.base import require_vectors
from metarl.algos.imitation import config as configs
from metarl.algos.imitation.rewards import AIRLReward, FIRLReward, GAILReward, LearnedReward
from metarl.algos.ppo.algorithm import OnPolicy
from metarl.algos.sac.algorithm import SAC
from metarl.algos.streaming.algorithm import Streaming
from metarl.errors import InputError
from metarl.evaluation.demonstrations import read_demonstrations


class _Imitation(Streaming[Any]):
    """Goes before the inner algorithm in a class's bases."""

    _relabeller: LearnedReward
    _trains_shared_teams = False

    def build(self) -> None:
        require_vectors(self.name, self.benchmark)
        if (families := len(self.benchmark.train.families)) > 1:
            raise InputError(
                f"{self.name} learns one reward, but {self.benchmark.name} has {families} families"
            )
        super().build()
        self._relabeller = self._make_reward()
        self.replays["history"] = self._relabeller.history

    @abstractmethod
    def _make_reward(self) -> LearnedReward: ...

    def _prepare(self) -> None:
        if self._relabeller.demonstrations:
            return
        if not self.config.demonstrations:
            raise InputError(
                f"{self.name} needs --demonstrations FILE.npz, from `metarl evaluate RUN "
                "--save-episodes FILE.npz`, or a Minari data set"
            )
        path = Path(self.config.demonstrations).expanduser()
        self._relabeller.demonstrations = read_demonstrations(path, self.benchmark)


class _GAIL(_Imitation):
    def _make_reward(self) -> LearnedReward:
        return GAILReward(self.benchmark.spec, self.config)


class _AIRL(_Imitation):
    def _make_reward(self) -> LearnedReward:
        if getattr(self.config, "core", "mlp") != "mlp":
            raise InputError("airl needs the policy's density on single steps, so core must be mlp")
        return AIRLReward(self.benchmark.spec, self.config, self.config.discount, self._log_probs)

    def _log_probs(self, observations: np.ndarray, actions: np.ndarray) -> Tensor:
        policy = self.agent.policy
        return policy.log_prob(policy(self.agent.inputs(observations)), actions)


class _FIRL(_Imitation):
    def _make_reward(self) -> LearnedReward:
        return FIRLReward(self.benchmark.spec, self.config)


class GAIL(_GAIL, OnPolicy):
    name = "gail"
    config_type = configs.GAILConfig


class GAILSAC(_GAIL, SAC):
    name = "gail-sac"
    config_type = configs.GAILSACConfig


class AIRL(_AIRL, OnPolicy):
    name = "airl"
    config_type = configs.AIRLConfig


class AIRLSAC(_AIRL, SAC):
    name = "airl-sac"
    config_type = configs.AIRLSACConfig


class FIRL(_FIRL, SAC):
    name = "f-irl"
    config_type = configs.FIRLConfig


class FIRLPPO(_FIRL, OnPolicy):
    name = "f-irl-ppo"
    config_type = configs.FIRLPPOConfig
