"""Meta-World's own Gymnasium ids, as the built-in benchmarks that have the same tasks."""

from collections.abc import Mapping
from typing import Any

from metarl.errors import InputError
from metarl.tasks.benchmark import Benchmark
from metarl.tasks.catalog import make_benchmark

NAMESPACE = "Meta-World"
_HORIZON = 500
_ONE_GOAL = ("goal_hidden", "goal_observable")
# For each id that needs keywords, the options of the built-in that they become.
_NEEDED = {
    "mt1": {"env_name": "family"},
    "ml1": {"env_name": "family"},
    "custom-mt-envs": {"envs_list": "train_families"},
    "custom-ml-envs": {"train_envs": "train_families", "test_envs": "test_families"},
}
_OPTIONAL = {"seed": "seed", "reward_function_version": "reward_version"}
# These shape a vector of environments, which metarl makes, and tells the family of, in its own way.
_OF_VECTORS = ("vector_strategy", "autoreset_mode", "num_envs", "meta_batch_size", "use_one_hot")


def as_built_in(
    kind: str, keywords: Mapping[str, Any], *, horizon: int | None, seed: int, is_plain: bool
) -> Benchmark | None:
    """The benchmark of the id Meta-World/KIND, or None if it must be made as any other id is.

    A -train id and its -test id are two splits of one benchmark. `is_plain` says that nothing else
    was asked for, such as wrappers, which a built-in benchmark doesn't take.
    """
    name = f"{NAMESPACE}/{kind}"
    suite = kind.lower().removesuffix("-train").removesuffix("-test")
    if not is_plain and (kind in _ONE_GOAL or suite == "mt1"):
        return None
    needed = _NEEDED["mt1"] if kind in _ONE_GOAL else _NEEDED.get(suite, {})
    if missing := [key for key in needed if key not in keywords]:
        example = "reach-v3" if missing[0] == "env_name" else "\"['reach-v3','push-v3']\""
        raise InputError(f"{name} needs {missing[0]}, as in --env-keywords {missing[0]}={example}")
    known = needed | _OPTIONAL
    taken = (*known, *_OF_VECTORS, "max_episode_steps")
    others = [f"keyword {key}" for key in sorted(keywords) if key not in taken]
    if (horizon or keywords.get("max_episode_steps") or _HORIZON) != _HORIZON:
        others.append(f"horizon but {_HORIZON}; --episode-length shortens its training episodes")
    if not is_plain:
        others.append("wrappers, splits or other options of a Gymnasium environment")
    if kind in _ONE_GOAL or (suite == "mt1" and others):
        return None
    options = {"seed": seed} | {known[key]: keywords[key] for key in keywords if key in known}
    family = options.pop("family", None)
    built_in = f"{suite}:{family}" if family else "metaworld" if needed else suite
    if others:
        raise InputError(f"{name} is the built-in benchmark {built_in}, which takes no {others[0]}")
    return make_benchmark(built_in, **options)
