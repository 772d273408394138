"""Checks for your own task samplers and benchmarks. Each raises one error with all it found."""

import copy
import itertools
import pickle
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import cloudpickle
import numpy as np

from metarl.envs.gym_slots import simulator_of
from metarl.envs.spec import EnvSpec
from metarl.envs.task import Slots, Task
from metarl.errors import InputError, MetaRLError
from metarl.runs.storage import encoded
from metarl.sampling.feedback import own_columns
from metarl.system import user_code
from metarl.tasks.benchmark import Benchmark
from metarl.tasks.identity import fingerprint
from metarl.tasks.sampler import TaskResult, TaskSampler, draw_tasks
from metarl.tasks.soundness import require_sound

__all__ = ["check_benchmark", "check_task_sampler"]

_DRAWS = 20
_DRAWS_FOR_OVERLAP = 500
_MOST_LISTED = 10_000
_STEPS = 10


def check_task_sampler(sampler: TaskSampler | Callable[..., TaskSampler]) -> None:
    """Check a task sampler. Given a function of `seed` that builds one, check its seed too."""
    first, again, other = _three(sampler, TaskSampler)
    _report(type(first).__name__, _sampler_problems(first, again, other))


def check_benchmark(
    benchmark: Benchmark | Callable[..., Benchmark], *, allow_overlap: bool = False
) -> None:
    """Check each split as `check_task_sampler` does, then play a few steps of a few tasks."""
    first, again, other = _three(benchmark, Benchmark)
    problems = []
    for split in first.splits:
        samplers = [each and each.splits[split] for each in (first, again, other)]
        found = _sampler_problems(*samplers) or _split_problems(first, split)
        problems += [f"{split}: {problem}" for problem in found]
    if not problems and not allow_overlap:
        for pair in itertools.combinations(first.splits, 2):
            problems += _overlap(first, *pair)
    if not problems:
        try:
            require_sound(first)
        except InputError as error:
            problems.append(str(error))
    _report(first.name, problems)


def _three(subject: Any, kind: type) -> tuple[Any, Any, Any]:
    """Two instances from one seed and, if `subject` builds them, a third from another."""
    if callable(subject):
        first, again, other = (user_code.call(subject, offered={"seed": n}) for n in (0, 0, 1))
    else:
        first, again, other = subject, subject, None
    if not isinstance(first, kind):
        raise InputError(f"expected a metarl.{kind.__name__}, got {type(first).__name__}")
    return first, again, other


def _report(name: str, problems: Sequence[str]) -> None:
    if problems:
        raise InputError("\n- ".join([f"{name} has problems:", *problems]))


def _sampler_problems(
    first: TaskSampler, again: TaskSampler, other: TaskSampler | None
) -> list[str]:
    if not hasattr(first, "rng"):
        return ["its __init__ must call super().__init__(families, seed=seed)"]
    try:
        copies = [copy.deepcopy(each) for each in (first, first, again)]
    except (TypeError, pickle.PicklingError) as error:
        return [f"it holds something unpicklable, so evaluations can't copy it: {error}"]
    try:
        drawn = _draw(copies[0])
        first.family_indices(task.family for task in drawn)
        encoded(first.state_dict(), "state_dict()")
    except InputError as error:
        return [str(error)]
    if problems := list(_task_problems(first, drawn)):
        return problems

    prints = _fingerprints(drawn)
    if any(_fingerprints(_draw(each)) != prints for each in copies[1:]):
        return ["it ignores its seed: the same seed gave other tasks; draw from self.rng alone"]
    if other and len(set(prints)) > 2 and _fingerprints(_draw(copy.deepcopy(other))) == prints:
        problems.append("it ignores its seed: seeds 0 and 1 gave the same tasks in the same order")
    if not _resumes(copy.deepcopy(first), copy.deepcopy(again)):
        problems.append(
            "it gives other tasks after load_state_dict, so a resumed run would differ; add what "
            "sample and update change to state_dict"
        )
    return problems


def _draw(sampler: TaskSampler) -> list[Task]:
    return draw_tasks(sampler, min(sampler.n_tasks or _DRAWS, _DRAWS))


def _task_problems(sampler: TaskSampler, tasks: Sequence[Task]) -> Iterator[str]:
    for task in tasks:
        try:
            pickle.loads(cloudpickle.dumps(task))
        except Exception as error:  # a user's __reduce__ may raise anything
            yield f"{task} is unpicklable, so it can't reach a worker: {error}"
            return
    names = [str(task) for task in tasks]
    if len(set(zip(names, _fingerprints(tasks), strict=True))) > len(set(names)):
        yield "different tasks have the same id, so their results would be merged"
    elif sampler.n_tasks and len(set(names)) < len(names):
        yield "it repeats a task although with_replacement is False"


def _resumes(running: TaskSampler, fresh: TaskSampler) -> bool:
    for _ in range(3):
        running.update([_made_up_result(*each) for each in enumerate(_draw(running))])
        own_columns(running)
    fresh.load_state_dict(copy.deepcopy(running.state_dict()))
    return all(_fingerprints(_draw(fresh)) == _fingerprints(_draw(running)) for _ in range(3))


def _made_up_result(index: int, task: Task) -> TaskResult:
    successes = np.array([[index % 3 > 1, index % 3 > 0]])
    return TaskResult(
        *(task.family, task.id, float(successes.mean()), index**2, 2),
        parameters=task.parameters,
        returns=np.array([[index**2 - index, index**2 + index]], float),
        successes=successes,
        gain=2.0 * index,
        signals=dict.fromkeys(("value_error", "positive_advantage", "td_error"), index / 2),
    )


def _fingerprints(tasks: Sequence[Task]) -> list[str]:
    """A hash of each task, equal for those that build the same environment under any id."""
    return [fingerprint((task.make_env, task.params)) for task in tasks]


def _split_problems(benchmark: Benchmark, split: str) -> list[str]:
    sampler = benchmark.splits[split]
    goals = benchmark.protocol_for(by_gradient=False, split=split).goals
    try:
        tasks = sampler.evaluation_tasks(goals, 0)
    except InputError as error:
        return [f"the protocol can't be met: {error}"]
    counts = Counter(task.family for task in tasks)
    if counts != sampler.goal_counts(goals):
        return [
            f"evaluation needs {goals} tasks of each family, and got {dict(counts)}; override "
            "evaluation_tasks"
        ]
    groups = ([task for task in tasks if task.family == family] for family in sampler.families)
    return [problem for own in groups for problem in _env_problems(benchmark.spec, own[:3])]


def _env_problems(spec: EnvSpec, tasks: Sequence[Task]) -> Iterator[str]:
    slots = simulator_of(tasks[0]).open(spec)
    try:
        # Back to the first, in a slot that the others have used.
        first, *_, again = [_trajectory(slots, spec, task) for task in (*tasks, tasks[0])]
        if not np.array_equal(first, again):
            yield (
                f"{tasks[0]} ignores its seed: the same seed and actions gave another episode; "
                "draw from self.np_random, and start afresh in reset"
            )
    except MetaRLError as error:
        yield str(error)
    finally:
        slots.close()


def _trajectory(slots: Slots, spec: EnvSpec, task: Task) -> np.ndarray:
    rng = np.random.default_rng(0)
    playing = np.ones(1, bool)
    space = copy.deepcopy(spec.action_space)
    space.seed(0)
    slots.set_tasks([task])
    seen = [slots.reset(playing, rng)]
    for _ in range(_STEPS):
        step = slots.step(spec.action_layout.encode([space.sample()]), playing, rng)
        seen += [step.observations, step.rewards]
        if step.terminated[0] or step.truncated[0]:
            break
    return np.concatenate(seen, axis=None)


def _overlap(benchmark: Benchmark, one: str, other: str) -> list[str]:
    def many(sampler: TaskSampler) -> list[Task]:
        count = min(sampler.n_tasks or _DRAWS_FOR_OVERLAP, _MOST_LISTED)
        return draw_tasks(copy.deepcopy(sampler), count)

    trained = set(_fingerprints(many(benchmark.splits[one])))
    tested = many(benchmark.splits[other])
    shared = list(itertools.compress(tested, (p in trained for p in _fingerprints(tested))))
    if not shared:
        return []
    return [
        f"{one} and {other} overlap: {len(shared)} of {len(tested)} {other} tasks are in both, "
        f"such as {shared[0]}; give the splits different tasks, or different seeds"
    ]
