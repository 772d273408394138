"""Listing all of a sampler's tasks."""

import copy

from metarl.envs.task import Task
from metarl.tasks.sampler import TaskSampler, draw_tasks

MOST_LISTED = 10_000  # which keeps a config.json small enough for --config


def listed_tasks(sampler: TaskSampler) -> list[Task]:
    """All of a sampler's tasks, or none if they are too many."""
    # A curriculum, or a filter of families, deals the tasks of others.
    held = vars(sampler)
    sources = held.get("_sources") or [held.get("_original") or held.get("_source")]
    if type(sampler).__module__.startswith("metarl.") and all(sources):
        every = (task for source in sources for task in listed_tasks(source))
        return [task for task in every if task.family in sampler.families]
    count = sampler.n_tasks or 0
    return draw_tasks(copy.deepcopy(sampler), count) if 0 < count <= MOST_LISTED else []
