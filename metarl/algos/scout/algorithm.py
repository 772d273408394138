"""Scout trains as RL2 does. What it adds happens on the new task."""

from metarl.algos.rl2.algorithm import RL2
from metarl.algos.scout.agent import ScoutAgent
from metarl.algos.scout.config import ScoutConfig
from metarl.envs.metaworld.suites import FRAME_SIZE, HAND, OBJECT
from metarl.errors import InputError
from metarl.sampling.batch import EpisodeBatch


class Scout(RL2):
    name = "scout"
    config_type = ScoutConfig
    config: ScoutConfig
    agent: ScoutAgent

    def _make_agent(self) -> ScoutAgent:
        spec = self.benchmark.spec
        if (spec.positions, spec.frame_size, spec.action_size) != ((HAND, OBJECT), FRAME_SIZE, 4):
            raise InputError(
                f"scout needs Meta-World's hand and object, with the goal hidden, and "
                f"{self.benchmark.name} doesn't have them; try rl2"
            )
        return ScoutAgent(spec, self.config)

    def _learn(self, batch: EpisodeBatch, progress: float) -> dict[str, float]:
        self.agent.note_training(batch)
        return super()._learn(batch, progress)
