"""What a release offers to programs: its documented names, its flags, and what pickles name."""

import ast
import dataclasses
import functools
import inspect
import io
import re
import sys
from pathlib import Path

import cloudpickle
import gymnasium
from gymnasium.envs.classic_control import PendulumEnv

import metarl
from tests.release.probes import command

COMMANDS = ("list", "train", "resume", "evaluate", "plot", "report", "video", "export", "sweep")

# Members that docs/api.md gives in prose, and not as `Class.member`.
_IN_PROSE = {
    "EnvSpec": "observation_size action_size discrete",
    "Algorithm": "benchmark config seed rng agent learner config_type name",
    "Agent": "spec",
    "TaskSampler": "families n_tasks rng",
    "WeightedTaskSampler": "shares",
    "LearningProgressSampler": "shares",
    "UnsolvedSampler": "shares",
    "EpochResult": "steps statistics",
    "EpisodeBatch": "observations actions rewards valid terminated truncated episode_starts "
    "agent_infos env_infos families task_ids final_observations",
    "ExperimentContext": "log_dir",
    "LocalSampler": "close",
    "MultiprocessingSampler": "close",
    "RaySampler": "close",
    "preset()": "benchmark config train",
    "agent.play()": "observations actions rewards success total_return memories",
}


@functools.cache
def _examples():
    """An instance of each thing whose documented members a class alone doesn't show."""
    agent = metarl.load(Path(__file__).parents[1] / "fixtures/format-1")
    recipe = metarl.preset(metarl.RL2, agent.benchmark, "smoke")
    algorithm = metarl.RL2(recipe.benchmark, recipe.config)
    tasks, sampler = agent.benchmark.train, metarl.LocalSampler(shards=1)
    families = metarl.ConstructEnvsSampler([PendulumEnv] * 2, families=["one", "other"])
    with sampler:
        shards = sampler.start(algorithm.agent, tasks.sample(1), algorithm.rng)
        batch, _ = sampler.collect(algorithm.agent, shards)
    return {
        "agent": agent,
        "agent.play()": agent.play(agent.task()),
        "sampler": sampler,
        "preset()": recipe,
        "Algorithm": algorithm,
        "Agent": algorithm.agent,
        "EnvSpec": agent.benchmark.spec,
        "EpisodeBatch": batch,
        "EpochResult": metarl.EpochResult.of(batch, {}),
        "ExperimentContext": metarl.ExperimentContext("unused"),
        "TaskSampler": tasks,
        "WeightedTaskSampler": metarl.WeightedTaskSampler(families, {}),
        "LearningProgressSampler": metarl.LearningProgressSampler(families),
        "UnsolvedSampler": metarl.UnsolvedSampler(families),
    }


def resolve(name):
    """The object that docs/api.md calls `name`. Raises AttributeError if there is none."""
    owner, _, member = name.rpartition(".")
    if not owner:
        return getattr(metarl, name)
    if hasattr(getattr(metarl, owner, None), member):
        return getattr(getattr(metarl, owner), member)
    return getattr(_examples().get(owner), member)


def _arguments(signature):
    """The arguments of a signature such as "(a, b=1, *, c=2)", but for those with an underscore."""
    parsed = ast.parse(f"def call{signature}: ...").body[0].args
    positional = [each.arg for each in (*parsed.posonlyargs, *parsed.args)]
    keywords = dict(zip((each.arg for each in parsed.kwonlyargs), parsed.kw_defaults, strict=True))
    required = positional[: len(positional) - len(parsed.defaults)]
    return {
        "positional": positional,
        "keywords": [name for name in keywords if name[0] != "_"],
        "required": required + [name for name, default in keywords.items() if default is None],
    }


def documented_names(page):
    """Each name on the API page, with its arguments if the page gives them, or else None."""
    found = dict.fromkeys(name for name in metarl.__all__ if re.search(rf"`{name}\b", page))
    first_cells = " ".join(re.findall(r"(?m)^\| (`.*?) \| ", page))
    for name, signature in re.findall(r"`([\w.]+)(\([^`]*)?`", first_cells):
        found[name] = _arguments(signature) if signature else None
    # The page gives those of the built-in algorithms and their configs in words.
    for name in metarl.__all__:
        kind = getattr(metarl, name)
        if inspect.isclass(kind) and issubclass(kind, metarl.Algorithm) and name != "Algorithm":
            fields = [field.name for field in dataclasses.fields(kind.config_type)]
            found[name] = found["Algorithm"]
            found[f"{name}Config"] = {"positional": [], "keywords": fields, "required": []}
    for owner, members in _IN_PROSE.items():
        found |= dict.fromkeys(f"{owner}.{member}" for member in members.split())
    return found


def flags():
    """Those of each command, and those that each algorithm adds to `train`."""

    def offered(words):
        return set(re.findall(r"(?m)(?:^  |, )(--[a-z-]+)", command(f"{words} --help")))

    found = {name: offered(name) for name in COMMANDS}
    for name in re.findall(r"(?m)^  ([a-z]\S+)", command("list").partition("\n\n")[0]):
        found[f"train {name}"] = offered(f"train {name}") - found["train"]
    return {words: " ".join(sorted(names)) for words, names in found.items()}


class _NameCollector(cloudpickle.Pickler):
    def __init__(self, found):
        super().__init__(io.BytesIO())
        self.found = found

    def reducer_override(self, value):
        if inspect.isclass(value) or inspect.isfunction(value):
            self.found.add(value)
        return super().reducer_override(value)


def pickled_names():
    """By module, the classes and functions that a user's algorithm or benchmark may refer to."""
    public = [getattr(metarl, name) for name in metarl.__all__ if name != "testing"]
    public += [getattr(metarl.testing, name) for name in metarl.testing.__all__]
    found = {each for each in public if inspect.isclass(each) or inspect.isfunction(each)}
    # A class that is pickled by value names only its direct bases, but holds all their fields.
    fields = [dataclasses.fields(each) for each in found if dataclasses.is_dataclass(each)]
    for value in (*fields, *_benchmarks_of_every_kind()):
        _NameCollector(found).dump(value)
    names = {}
    for each in found:
        module, name = each.__module__ or "", each.__qualname__
        importable = module in sys.modules and "<" not in name
        if module.startswith("metarl") and importable:
            names.setdefault(module, set()).add(name)
    return {module: sorted(names[module]) for module in sorted(names)}


def _benchmarks_of_every_kind():
    listed = re.findall(r"(?m)^  ([a-z]\S+)", command("list").split("\n\n")[1])
    names = [name for name in listed if not re.match(r"m[lt]\d|metaworld", name)]
    for name in (*names, "ml1:reach-v3", "mt1:reach-v3", "Pendulum-v1", "FetchReach-v4"):
        yield metarl.make_benchmark(name)
    yield metarl.make_benchmark("ml1:reach-v3", engine="reference")
    yield metarl.metaworld_tasks("ml1:reach-v3", 0)
    two = {"train_families": ["reach-v3", "push-v3"], "test_families": ["reach-wall-v3"]}
    yield metarl.make_benchmark("metaworld", validation_families=["push-v3"], **two)
    for sampler in ("learning-progress", "unsolved"):
        yield metarl.make_benchmark("metaworld", task_sampler=sampler, **two)
    yield metarl.make_benchmark(
        "metaworld", task_sampler="weighted", task_weights=["push-v3=2"], **two
    )

    from mpe2.simple_spread_v4 import parallel_env

    for env in ("Pendulum-v1", PendulumEnv):
        splits = {"train": lambda rng: {"g": rng.uniform(2, 10)}, "test": [{"g": 11.0}]}
        yield metarl.gymnasium_benchmark(env, horizon=5, **splits)
    wrappers = [gymnasium.wrappers.TimeAwareObservation]
    yield metarl.gymnasium_benchmark("Taxi-v4", action_masks=True, info_keys=["prob"])
    yield metarl.gymnasium_benchmark("CartPole-v1", wrappers=wrappers)
    yield metarl.gymnasium_benchmark("FetchReach-v4", leave_out=["achieved_goal"])
    for team in ("shared", "central"):
        yield metarl.gymnasium_benchmark(parallel_env, team=team)

    class WithTasks(PendulumEnv):
        def sample_tasks(self, count):
            return list(range(count))

        def set_task(self, task):
            self.g = task

    yield metarl.gymnasium_benchmark(WithTasks, horizon=5)
    samplers = [
        metarl.SetTaskSampler(WithTasks),
        metarl.ConstructEnvsSampler([PendulumEnv]),
        metarl.EnvPoolSampler([PendulumEnv()]),
    ]
    yield [(sampler, sampler.sample(1)) for sampler in samplers]
    # A user's own sampler may hold the tasks that it drew from a built-in's.
    yield [metarl.make_benchmark(name).train.sample(1) for name in names]
