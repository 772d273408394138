"""GAIL, AIRL and f-IRL: PPO or SAC, on a reward that is learned from demonstrations."""

from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from metarl.algos.base import require_vectors
from metarl.algos.imitation import config as configs
from metarl.algos.imitation.rewards import AIRLReward, FIRLReward, GAILReward, LearnedReward
from metarl.algos.multi_task.algorithm import MultiTask
from metarl.algos.ppo.algorithm import MultiTaskActorCritic
from metarl.algos.sac.algorithm import SAC
from metarl.errors import InputError
from metarl.evaluation.demonstrations import read_demonstrations


class _Imitation(MultiTask[Any]):
    """Learns a reward from demonstrations.

    It goes before the inner algorithm in a class's bases.
    """

    relabeller: LearnedReward
    trains_shared_teams = data_parallel = False
    refuses_aids: ClassVar[Mapping[str, str]] = {
        **dict.fromkeys(("rewards", "reward_features"), "it never reads the environment's rewards"),
        **dict.fromkeys(
            ("action_repeat", "coarse_physics", "tasks"), "its steps must compare with the expert's"
        ),
    }

    def build(self) -> None:
        require_vectors(self.name, self.benchmark)
        if (families := len(self.benchmark.train.families)) > 1:
            raise InputError(
                f"{self.name} learns one reward, but {self.benchmark.name} has {families} families"
            )
        super().build()
        self.relabeller = self.make_reward()
        self.replays["history"] = self.relabeller.history

    @abstractmethod
    def make_reward(self) -> LearnedReward: ...

    def prepare(self) -> None:
        if self.relabeller.demonstrations:
            return
        if not self.config.demonstrations:
            raise InputError(
                f"{self.name} needs --demonstrations FILE.npz, from `metarl evaluate RUN "
                "--save-episodes FILE.npz`, or a Minari data set"
            )
        path = Path(self.config.demonstrations).expanduser()
        self.relabeller.demonstrations = read_demonstrations(path, self.benchmark.plain)


class _GAIL(_Imitation):
    def make_reward(self) -> LearnedReward:
        return GAILReward(self.benchmark.spec, self.config)


class _AIRL(_Imitation):
    def make_reward(self) -> LearnedReward:
        if getattr(self.config, "core", "mlp") != "mlp":
            raise InputError("airl needs the policy's density on single steps, so core must be mlp")
        return AIRLReward(self.benchmark.spec, self.config, self.config.discount, self._log_probs)

    def _log_probs(self, observations: np.ndarray, actions: np.ndarray) -> Tensor:
        policy = self.agent.policy
        seen = self.benchmark.spec.features.at_start(observations)
        return policy.log_prob(policy(self.agent.inputs(seen)), actions)


class _FIRL(_Imitation):
    def make_reward(self) -> LearnedReward:
        return FIRLReward(self.benchmark.spec, self.config)


class GAIL(_GAIL, MultiTaskActorCritic):
    """GAIL over PPO."""

    name = "gail"
    config_type = configs.GAILConfig


class GAILSAC(_GAIL, SAC):
    """GAIL over SAC."""

    name = "gail-sac"
    config_type = configs.GAILSACConfig


class AIRL(_AIRL, MultiTaskActorCritic):
    """AIRL over PPO."""

    name = "airl"
    config_type = configs.AIRLConfig


class AIRLSAC(_AIRL, SAC):
    """AIRL over SAC."""

    name = "airl-sac"
    config_type = configs.AIRLSACConfig


class FIRL(_FIRL, SAC):
    """f-IRL over SAC."""

    name = "f-irl"
    config_type = configs.FIRLConfig


class FIRLPPO(_FIRL, MultiTaskActorCritic):
    """f-IRL over PPO."""

    name = "f-irl-ppo"
    config_type = configs.FIRLPPOConfig
