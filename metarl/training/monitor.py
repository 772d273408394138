"""The evaluations during training, under a reduced protocol."""

import dataclasses

from metarl.algos.base import Algorithm
from metarl.evaluation.evaluator import MetaEvaluator, missing_split
from metarl.runs.config import TrainConfig
from metarl.sampling.batch import EpisodeBatch
from metarl.sampling.sampler import InfoTally, Sampler
from metarl.tasks.benchmark import Benchmark
from metarl.tasks.protocol import EvaluationProtocol, log_prefix

_TRAINING_STEPS_PER_EVALUATION_STEP = 10
_FEWEST_EVALUATIONS, _MOST_EVALUATIONS = 3, 50


class Monitor:
    """Evaluations at even intervals, which take about a tenth as many steps as training.

    The first follows the first epoch and the last falls on the run's end, so a run has a curve
    wherever it stops. A run that is too short to pay for three has them all the same.
    """

    def __init__(self, algorithm: Algorithm, config: TrainConfig) -> None:
        benchmark = algorithm.benchmark
        self._agent = algorithm.agent
        self._whole_trial = self._protocol(benchmark, "train", config).whole_trial
        self._evaluators = {
            prefix: MetaEvaluator(
                benchmark,
                split=split,
                protocol=self._protocol(benchmark, split, config),
                seed=algorithm.seed,
                before_adaptation=False,
            )
            for prefix, split in _logged_splits(benchmark, config.split).items()
            if config.evaluation_goals
        }
        episodes = sum(evaluator.n_episodes(self._agent) for evaluator in self._evaluators.values())
        cost = _TRAINING_STEPS_PER_EVALUATION_STEP * episodes * benchmark.spec.max_episode_length
        count = min(max(config.steps // max(cost, 1), _FEWEST_EVALUATIONS), _MOST_EVALUATIONS)
        self._intervals, self._steps = count - 1, config.steps

    def is_due(self, steps_before: int, steps_after: int) -> bool:
        before, after = (n * self._intervals // self._steps for n in (steps_before, steps_after))
        return steps_before == 0 or after > before

    def evaluations_between(self, steps: int, total_steps: int) -> int:
        """About how many evaluations are to come, with the one that ends the launch."""
        return max((total_steps - steps) * self._intervals // self._steps, 0) + 1

    def evaluate(self, sampler: Sampler) -> dict[str, float]:
        columns: dict[str, float] = {}
        infos = InfoTally()

        def tally(batch: EpisodeBatch, phase: str, trials: object) -> None:
            infos.add(batch, self._agent.spec.info_names if phase == "scored" else ())

        for prefix, evaluator in self._evaluators.items():
            scored = evaluator.evaluate(self._agent, sampler, listeners=[tally]).scored
            columns |= scored.columns(prefix, self._whole_trial) | infos.take(prefix)
        return columns

    def training_score(self, row: dict[str, float]) -> list[float] | None:
        """A row's score on training tasks: the evaluator's, or else the rollouts'."""
        return self._score(row, "train")

    def choosing_score(self, row: dict[str, float]) -> list[float] | None:
        """The score that chooses the best policy, which is never the test split's."""
        return self._score(row, "validation" if "MetaValidation/" in self._evaluators else "train")

    def _protocol(
        self, benchmark: Benchmark, split: str, config: TrainConfig
    ) -> EvaluationProtocol:
        by_gradient = self._agent.adapts_by_gradient
        full = benchmark.protocol_for(by_gradient=by_gradient, split=split)
        # A gradient needs its whole batch, and one goal needs several episodes.
        adapting = full.adaptation_episodes if by_gradient else min(full.adaptation_episodes, 1)
        return dataclasses.replace(
            full,
            goals=min(config.evaluation_goals, full.goals) or 1,
            adaptation_episodes=adapting,
            episodes=full.episodes if full.whole_trial or full.goals == 1 else 1,
        )

    def _score(self, row: dict[str, float], split: str) -> list[float] | None:
        """A split's success rate and return, in the order in which they count."""
        prefix = next((p for p, each in self._evaluators.items() if each.split == split), "")
        if f"{prefix}Average/AverageReturn" not in row:
            return None
        return [row.get(f"{prefix}Average/SuccessRate", 0.0), row[f"{prefix}Average/AverageReturn"]]


def _logged_splits(benchmark: Benchmark, asked: str | None) -> dict[str, str]:
    """The splits to evaluate, by the prefix of their columns."""
    splits = {"Evaluation/" if benchmark.test is None else "MetaTrain/": "train"}
    split = asked or next(s for s in ("validation", "test", "train") if s in benchmark.splits)
    if split not in benchmark.splits:
        raise missing_split(benchmark, split)
    return splits if split == "train" else splits | {log_prefix(split): split}
