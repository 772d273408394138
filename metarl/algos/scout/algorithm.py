"""Scout trains as RL2 does. What it adds happens on the new task."""

from metarl.algos.rl2.agent import RL2Agent
from metarl.algos.rl2.algorithm import RL2
from metarl.algos.scout.agent import ScoutAgent
from metarl.algos.scout.config import ScoutConfig
from metarl.envs.metaworld.suites import FRAME_SIZE, HAND, OBJECT
from metarl.errors import InputError
from metarl.sampling.batch import EpisodeBatch


class Scout(RL2):
    """Trains RL2's policy, around which its agent searches on a new Meta-World task."""

    name = "scout"
    config_type = ScoutConfig
    config: ScoutConfig
    agent: ScoutAgent

    @property
    def actor(self) -> RL2Agent:
        return self.agent.actor

    def make_agent(self) -> ScoutAgent:
        spec = self.benchmark.spec
        if (spec.positions, spec.frame_size, spec.action_size) != ((HAND, OBJECT), FRAME_SIZE, 4):
            raise InputError(
                f"scout needs Meta-World's hand and object, with the goal hidden, and "
                f"{self.benchmark.name} doesn't have them; try rl2"
            )
        return ScoutAgent(spec, self.config)

    def update(self, batch: EpisodeBatch, progress: float) -> dict[str, float]:
        self.agent.note_training(batch)
        return super().update(batch, progress)
