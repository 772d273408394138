"""What the presets of the single-task and multi-task algorithms share."""

from typing import TYPE_CHECKING

from metarl.experiment.presets import Preset, convolutions, evaluation_goals

if TYPE_CHECKING:
    from metarl.tasks.benchmark import Benchmark

TINY_POLICY: Preset = {"policy_sizes": (16,), "slots_per_family": 1, "evaluation_goals": 1}
TINY: Preset = TINY_POLICY | {"critic_sizes": (16,)}
PAPERS: Preset = {"frame_differences": False, "normalise_inputs": False}
# One task and small layers leave a second thread nothing to do but wait.
GYMNASIUM: Preset = {"threads": 1, "slots_per_family": 1, "normalise_inputs": False}


def common_to_all(benchmark: "Benchmark") -> Preset:
    hidden = {"task_input": "none"} if benchmark.test is not None else {}
    return evaluation_goals(len(benchmark.train.families)) | hidden | convolutions(benchmark)
