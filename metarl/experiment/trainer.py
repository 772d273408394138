"""The epoch loop."""

import contextlib
import dataclasses
import itertools
import math
import time

from metarl.algos.algorithm import Algorithm
from metarl.cores import available_cores, torch_threads
from metarl.errors import MetaRLError
from metarl.experiment.config import TrainConfig
from metarl.experiment.launch import ExperimentContext
from metarl.experiment.monitor import Monitor
from metarl.experiment.run_log import RunLog
from metarl.experiment.saved_run import create_run
from metarl.experiment.snapshots import save_snapshot
from metarl.sampling.sampler import Sampler


class Trainer:
    """Trains an algorithm, and writes its logs and snapshots to the context's run directory."""

    def __init__(self, context: ExperimentContext) -> None:
        self._directory, self._snapshots = context.log_dir, context._snapshots

    def train(
        self, algorithm: Algorithm, sampler: Sampler, config: TrainConfig | None = None
    ) -> None:
        config = config or TrainConfig()
        threads = config.threads or available_cores()
        monitor = Monitor(algorithm, config)
        settings = {
            "train": dataclasses.asdict(config) | {"threads": threads},
            "sampler": {"shards": sampler.shards},
            "snapshots": dataclasses.asdict(self._snapshots),
        }
        create_run(self._directory, algorithm, settings)

        log = RunLog(self._directory, config.steps, self._heading(algorithm))
        with contextlib.closing(log), torch_threads(threads):
            self._run_epochs(algorithm, sampler, config, monitor, log)

    def _heading(self, algorithm: Algorithm) -> str:
        benchmark = algorithm.benchmark
        facts = benchmark.train.describe().items()
        lines = [f"  {name.replace('_', ' ')}: {value}" for name, value in facts]
        return "\n".join(
            [f"Training {algorithm.name} on {benchmark.name} in {self._directory}", *lines]
        )

    def _run_epochs(
        self,
        algorithm: Algorithm,
        sampler: Sampler,
        config: TrainConfig,
        monitor: Monitor,
        log: RunLog,
    ) -> None:
        began, steps = time.perf_counter(), 0
        whole_trial = algorithm.benchmark.protocol.whole_trial
        for epoch in itertools.count():
            epoch_began, sampled_before = time.perf_counter(), sampler.seconds
            result = algorithm.train_epoch(sampler, steps / config.steps)
            trained, sampling = time.perf_counter(), sampler.seconds - sampled_before
            _require_finite(result.statistics, epoch)
            steps += result.steps

            evaluated = (
                monitor.evaluate(sampler) if monitor.is_due(steps - result.steps, steps) else {}
            )
            now = time.perf_counter()
            finished = steps >= config.steps
            stopping = finished or now - began >= 60 * (config.minutes or math.inf)

            log.outputs.row(
                {
                    "Epoch": epoch,
                    "TotalEnvSteps": steps,
                    **(result.outcomes.columns("", whole_trial) if result.outcomes else {}),
                    **{f"Learner/{name}": value for name, value in result.statistics.items()},
                    "Time/Sampling": sampling,
                    "Time/Learning": trained - epoch_began - sampling,
                    "Time/Evaluation": now - trained,
                    "Time/Total": now - began,
                    **evaluated,
                }
            )
            state = {"steps": steps, "algorithm": algorithm.state_dict()}
            save_snapshot(self._directory, self._snapshots, epoch, state, final=stopping)
            if stopping:
                verb = "Finished" if finished else "Reached the time limit after"
                log.outputs.text(f"{verb} {steps:,} steps in {(now - began) / 60:.1f} minutes")
                return


def _require_finite(statistics: dict[str, float], epoch: int) -> None:
    for name, value in statistics.items():
        if not math.isfinite(value):
            raise MetaRLError(
                f"training diverged in epoch {epoch}: Learner/{name} is {value}; "
                "earlier snapshots are kept"
            )
