"""Setting up each of a sweep's combinations, so that none is launched that can't work."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from metarl.cli.idle_flags import warn_of
from metarl.cli.planned_run import PlannedRun, benchmark_of, benchmark_recipe, plan, sampling_of
from metarl.cli.request import Request, with_parent
from metarl.errors import InputError
from metarl.sampling.backends import require_startable
from metarl.training.sweep import Job

if TYPE_CHECKING:
    from metarl.tasks.benchmark import Benchmark

_MOST_NAMED = 5
_ON_THE_CPU: Request = {"device": "cpu"}


def rehearse(jobs: Collection[Job], given: Collection[str]) -> int:
    """One seed of each that has training left. Returns the most bytes that a run needs."""
    left = sorted((job for job in jobs if not job.is_trained()), key=lambda job: not job.has_begun)
    combinations = {job.directory.parent.name: job for job in left}
    benchmarks: dict[str, Benchmark] = {}
    refusals: dict[str, list[str]] = {}
    idle, n_bytes = [], 0
    for name, job in combinations.items():
        try:
            planned = _planned(job, benchmarks, given)
        except InputError as error:
            if not job.has_begun:  # a resume needs less, such as no demonstrations
                refusals.setdefault(str(error), []).append(name)
        else:
            idle.append(planned.idle)
            n_bytes = max(n_bytes, planned.n_bytes)
            del planned  # before the next one's networks are built
    if refusals:
        causes = [f"{_listed(names, ', ')}: {cause}" for cause, names in refusals.items()]
        raise InputError(f"nothing was started, because of {_listed(causes, '. And of ')}")
    # A flag may be meant for some of the combinations alone.
    if len(idle) == len({job.directory.parent for job in jobs}):
        warn_of({name: why for name, why in idle[0].items() if all(name in each for each in idle)})
    return n_bytes


def _planned(job: Job, benchmarks: dict[str, Any], given: Collection[str]) -> PlannedRun:
    from metarl.evaluation.evaluator import missing_split
    from metarl.learners.device import choose_device

    # Only looked for: a sweep that built on the GPU would hold it for as long as its runs last.
    choose_device(job.request.get("device", "cpu"))
    request = with_parent(job.request, job.trusted) | _ON_THE_CPU
    if (recipe := repr(benchmark_recipe(request))) not in benchmarks:
        benchmarks[recipe] = benchmark_of(request)
    benchmark = benchmarks[recipe]
    sampling = sampling_of(request, lambda: benchmark)
    require_startable(sampling, request.get("memory_gb"))
    planned = plan(request, benchmark, sampling, trusted=job.trusted, given=given)
    for split in (split for split in job.splits if split not in benchmark.splits):
        raise missing_split(benchmark, split)
    return planned


def _listed(items: list[str], joint: str) -> str:
    rest = len(items) - _MOST_NAMED
    return joint.join([*items[:_MOST_NAMED], *[f"{rest:,} more"] * (rest > 0)])
