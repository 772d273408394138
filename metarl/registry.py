"""Algorithms by name: a built-in's, or MODULE:NAME. Quick to import: no PyTorch."""

import dataclasses
import inspect
import pkgutil
from typing import Any, NamedTuple

import metarl
from metarl.errors import InputError, require_choice
from metarl.system import user_code


class AlgorithmEntry(NamedTuple):
    folder: str  # in metarl/algos: its algorithm.py has `kind`, and its config.py `kind`Config
    kind: str
    summary: str


ALGORITHMS = {
    name: AlgorithmEntry(*entry)
    for name, entry in {
        "rl2": ("rl2", "RL2", "a recurrent policy that adapts in its memory, trained by PPO"),
        "rl2-trpo": ("rl2", "RL2TRPO", "the same, trained by TRPO"),
        "scout": ("scout", "Scout", "RL2 that searches for a way to solve a new Meta-World task"),
        "maml": ("maml", "MAML", "weights that adapt by gradient steps, trained by TRPO"),
        "maml-ppo": ("maml", "MAMLPPO", "the same, trained by PPO"),
        "pearl": ("pearl", "PEARL", "SAC with a belief about the task; continuous actions only"),
        "varibad": ("varibad", "VariBAD", "PPO on a belief that learns by predicting rewards"),
        "pets": ("pets", "PETS", "planning in an ensemble of models; continuous actions only"),
        "ppo": ("ppo", "PPO", "proximal policy optimisation, on one task or many"),
        "trpo": ("ppo", "TRPO", "trust region policy optimisation, on one task or many"),
        "a2c": ("ppo", "A2C", "advantage actor-critic: one RMSprop step on each small batch"),
        "acktr": ("ppo", "ACKTR", "the same, with K-FAC's natural gradient"),
        "sac": ("sac", "SAC", "soft actor-critic, on one task or many; continuous actions only"),
        "td3": ("td3", "TD3", "a deterministic policy with twin critics; continuous actions only"),
        "ddpg": ("td3", "DDPG", "the same, with one critic and no delay"),
        "dqn": ("dqn", "DQN", "deep Q-learning; discrete actions only"),
        "gail": ("imitation", "GAIL", "adversarial imitation of --demonstrations, over PPO"),
        "gail-sac": ("imitation", "GAILSAC", "the same, over SAC"),
        "airl": ("imitation", "AIRL", "adversarial inverse RL from --demonstrations, over PPO"),
        "airl-sac": ("imitation", "AIRLSAC", "the same, over SAC"),
        "f-irl": ("imitation", "FIRL", "inverse RL that matches demonstrated states, over SAC"),
        "f-irl-ppo": ("imitation", "FIRLPPO", "the same, over PPO"),
        "ad": ("in_context", "AD", "a transformer that imitates the learning in a --dataset"),
        "dpt": ("in_context", "DPT", "a transformer that infers the best action from a context"),
        "focal": ("focal", "FOCAL", "offline SAC on a task's encoding; continuous actions only"),
    }.items()
}


def algorithm_name(name: str) -> str:
    """An algorithm's name as metarl spells it. No user's code runs."""
    return name.strip() if ":" in name else require_choice("algorithm", name, ALGORITHMS)


def algorithm_class(algorithm: Any) -> Any:
    """Return an algorithm's class, from the name that `metarl train` takes or from MODULE:NAME."""
    if isinstance(algorithm, str) and (entry := ALGORITHMS.get(algorithm_name(algorithm))):
        return pkgutil.resolve_name(f"metarl.algos.{entry.folder}.algorithm:{entry.kind}")
    found = user_code.load_object(algorithm) if isinstance(algorithm, str) else algorithm
    name = user_code.name_of(algorithm)
    if not (isinstance(found, type) and issubclass(found, metarl.Algorithm)):
        raise InputError(f"{name} must be a subclass of metarl.Algorithm")
    if inspect.isabstract(found):
        raise InputError(f"{name} must define {' and '.join(sorted(found.__abstractmethods__))}")
    return found


def config_class(algorithm: Any) -> Any:
    """An algorithm's config class. A built-in's is imported without PyTorch."""
    if isinstance(algorithm, str) and (entry := ALGORITHMS.get(algorithm_name(algorithm))):
        return pkgutil.resolve_name(f"metarl.algos.{entry.folder}.config:{entry.kind}Config")
    kind = algorithm_class(algorithm).config_type
    # A subclass inherits the mark of a dataclass, but its own fields need the decorator.
    for base in kind.__mro__:
        undecorated = "__dataclass_fields__" not in vars(base) and inspect.get_annotations(base)
        if not dataclasses.is_dataclass(kind) or (undecorated and dataclasses.is_dataclass(base)):
            raise InputError(f"{base.__name__} needs the decorator @dataclass(frozen=True)")
    return kind


def is_built_in(kind: Any) -> bool:
    return kind.name in ALGORITHMS and algorithm_class(kind.name) is kind
