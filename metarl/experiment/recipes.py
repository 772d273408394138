"""The built-in algorithms by name. Quick to import: no PyTorch."""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from metarl.algos import config
from metarl.experiment.config import DeviceConfig, SeedConfig, TrainConfig
from metarl.experiment.presets import Preset
from metarl.experiment.presets.imitation import over_ppo, over_sac
from metarl.experiment.presets.maml import maml
from metarl.experiment.presets.off_policy import dqn, sac, td3
from metarl.experiment.presets.on_policy import a2c, on_policy, ppo
from metarl.experiment.presets.pearl import pearl
from metarl.experiment.presets.rl2 import rl2
from metarl.settings import Settings
from metarl.tasks.catalog import kind_of, with_task_sampler
from metarl.tasks.options import TaskSamplerOptions

if TYPE_CHECKING:
    from metarl.algos.algorithm import Algorithm
    from metarl.tasks.benchmark import Benchmark

PRESETS = ("default", "paper", "smoke")


@dataclass(frozen=True)
class Entry:
    summary: str
    config: type[Settings]
    preset: Callable[["Benchmark", str, str], Preset]  # from a benchmark, its kind and a name
    path: str
    samples_in_process: bool = False  # its collections are too short to pay for a round trip

    def build(
        self, benchmark: "Benchmark", config: Settings, seed: int, device: str = "cpu"
    ) -> "Algorithm":
        return pkgutil.resolve_name(self.path)(benchmark, config, seed=seed, device=device)


ALGORITHMS = {
    "rl2": Entry(
        "a recurrent policy that adapts in its memory, trained by PPO",
        config.RL2Config,
        rl2,
        "metarl.algos.rl2:RL2",
    ),
    "rl2-trpo": Entry(
        "the same, trained by TRPO", config.RL2TRPOConfig, rl2, "metarl.algos.rl2:RL2TRPO"
    ),
    "maml": Entry(
        "weights that adapt by gradient steps, trained by TRPO",
        config.MAMLConfig,
        maml,
        "metarl.algos.maml:MAML",
    ),
    "maml-ppo": Entry(
        "the same, trained by PPO", config.MAMLPPOConfig, maml, "metarl.algos.maml:MAMLPPO"
    ),
    "pearl": Entry(
        "SAC with a belief about the task; continuous actions only",
        config.PEARLConfig,
        pearl,
        "metarl.algos.pearl:PEARL",
    ),
    "ppo": Entry(
        "proximal policy optimisation, on one task or many",
        config.PPOConfig,
        ppo,
        "metarl.algos.on_policy:PPO",
    ),
    "trpo": Entry(
        "trust region policy optimisation, on one task or many",
        config.TRPOConfig,
        on_policy,
        "metarl.algos.on_policy:TRPO",
    ),
    "a2c": Entry(
        "advantage actor-critic: one RMSprop step on each small batch",
        config.A2CConfig,
        a2c,
        "metarl.algos.on_policy:A2C",
        samples_in_process=True,
    ),
    "acktr": Entry(
        "the same, with K-FAC's natural gradient",
        config.ACKTRConfig,
        a2c,
        "metarl.algos.on_policy:ACKTR",
        samples_in_process=True,
    ),
    "sac": Entry(
        "soft actor-critic, on one task or many; continuous actions only",
        config.SACConfig,
        sac,
        "metarl.algos.sac:SAC",
        samples_in_process=True,
    ),
    "td3": Entry(
        "a deterministic policy with twin critics; continuous actions only",
        config.TD3Config,
        td3,
        "metarl.algos.td3:TD3",
        samples_in_process=True,
    ),
    "ddpg": Entry(
        "the same, with one critic and no delay",
        config.DDPGConfig,
        td3,
        "metarl.algos.td3:DDPG",
        samples_in_process=True,
    ),
    "dqn": Entry(
        "deep Q-learning; discrete actions only",
        config.DQNConfig,
        dqn,
        "metarl.algos.dqn:DQN",
        samples_in_process=True,
    ),
    "gail": Entry(
        "adversarial imitation of --demonstrations, over PPO",
        config.GAILConfig,
        over_ppo,
        "metarl.algos.imitation:GAIL",
    ),
    "gail-sac": Entry(
        "the same, over SAC",
        config.GAILSACConfig,
        over_sac,
        "metarl.algos.imitation:GAILSAC",
        samples_in_process=True,
    ),
    "airl": Entry(
        "adversarial inverse RL from --demonstrations, over PPO",
        config.AIRLConfig,
        over_ppo,
        "metarl.algos.imitation:AIRL",
    ),
    "airl-sac": Entry(
        "the same, over SAC",
        config.AIRLSACConfig,
        over_sac,
        "metarl.algos.imitation:AIRLSAC",
        samples_in_process=True,
    ),
    "f-irl": Entry(
        "inverse RL that matches the states of --demonstrations, over SAC",
        config.FIRLConfig,
        over_sac,
        "metarl.algos.imitation:FIRL",
        samples_in_process=True,
    ),
    "f-irl-ppo": Entry(
        "the same, over PPO", config.FIRLPPOConfig, over_ppo, "metarl.algos.imitation:FIRLPPO"
    ),
}


def build_recipe(
    name: str, benchmark: "Benchmark", given: Mapping[str, Any]
) -> tuple["Algorithm", TrainConfig]:
    """On a benchmark from `make_benchmark`. Settings that aren't `given` are the preset's."""
    entry = ALGORITHMS[name]
    preset = entry.preset(benchmark, kind_of(benchmark), given.get("preset", "default"))
    values = preset | dict(given)
    steering = TaskSamplerOptions.among(given) or TaskSamplerOptions.among(preset)
    algorithm = entry.build(
        with_task_sampler(benchmark, TaskSamplerOptions(**steering)),
        entry.config(**entry.config.among(values)),
        SeedConfig(**SeedConfig.among(values)).seed,
        DeviceConfig(**DeviceConfig.among(values)).device,
    )
    return algorithm, TrainConfig(**TrainConfig.among(values))
