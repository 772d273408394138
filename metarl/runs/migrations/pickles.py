"""Pickles of earlier formats, which name modules that have moved and copy a config's fields."""

import dataclasses
import io
import pickle
import pkgutil
from typing import Any

# From an old MODULE, or MODULE:NAME, to the new one.
_RENAMES = {
    "metarl.envs.action_masks": "metarl.envs.adapters",
    "metarl.envs.atari": "metarl.envs.adapters",
    "metarl.envs.bandit": "metarl.envs.discrete",
    "metarl.envs.boundary.pictures": "metarl.envs.boundary.observations",
    "metarl.envs.catch": "metarl.envs.discrete",
    "metarl.envs.conduct": "metarl.envs.env_checks",
    "metarl.envs.grid": "metarl.envs.discrete",
    "metarl.envs.minigrid": "metarl.envs.adapters",
    "metarl.envs.navigation": "metarl.envs.continuous",
    "metarl.envs.old_gym": "metarl.envs.adapters",
    "metarl.envs.pendulum": "metarl.envs.continuous",
    "metarl.envs.spec:Image": "metarl.envs.boundary.observations:Image",
    "metarl.envs.t_maze": "metarl.envs.discrete",
    "metarl.envs.tabular_mdp": "metarl.envs.discrete",
    "metarl.experiment.config": "metarl.runs.config",
    "metarl.experiment.launch": "metarl.training.context",
    "metarl.experiment.recipe": "metarl.training.presets",
    "metarl.experiment.saved_evaluation": "metarl.runs.evaluations",
    "metarl.experiment.saved_run": "metarl.runs.loading",
    "metarl.experiment.trainer": "metarl.training.trainer",
    "metarl.experiment.wandb_output": "metarl.runs.outputs",
    "metarl.learners.on_policy.aux_losses": "metarl.learners.aux_losses",
    "metarl.parts": "metarl.config.parts",
    "metarl.settings": "metarl.config.settings",
    "metarl.tasks.drawn": "metarl.tasks.classic",
    "metarl.tasks.external": "metarl.tasks.from_gymnasium",
    "metarl.tasks.extras": "metarl.tasks.catalog",
    "metarl.tasks.keywords": "metarl.tasks.options",
    "metarl.tasks.steering": "metarl.tasks.curriculum",
    "metarl.tasks.steering:_Steered": "metarl.tasks.curriculum:_UserCurriculum",
    "metarl.tasks.teams": "metarl.envs.team",
    "metarl.tasks.weighted": "metarl.tasks.curriculum",
    "metarl.tasks.wrappers": "metarl.tasks.from_gymnasium",
}


def find_class(module: str, name: str) -> Any:
    """The class or function that a pickle of any format means by these names."""
    return pkgutil.resolve_name(":".join(_renamed(module, name)))


def loads(contents: bytes) -> Any:
    """Unpickle a stored benchmark, or a stored algorithm with its unnamed settings."""
    stored = _Unpickler(io.BytesIO(contents)).load()
    if isinstance(stored, tuple):
        stored[0].config_type = _with_inherited_fields(stored[0].config_type)
    return stored


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(*_renamed(module, name))


def _renamed(module: str, name: str) -> tuple[str, str]:
    owner, dot, member = name.partition(".")
    new = _RENAMES.get(f"{module}:{owner}") or f"{_RENAMES.get(module, module)}:{owner}"
    module, owner = new.split(":")
    return module, owner + dot + member


def _with_inherited_fields(kind: type) -> type:
    """A config class that was pickled by value, with any fields that its bases have gained."""
    inherited = (vars(base).get("__dataclass_fields__", {}) for base in kind.__mro__[1:])
    if set().union(*inherited) <= getattr(kind, "__dataclass_fields__", {}).keys():
        return kind
    for field in dataclasses.fields(kind):  # the pickle has copies of the marker for "no default"
        for name in ("default", "default_factory"):
            if type(getattr(field, name)) is type(dataclasses.MISSING):
                setattr(field, name, dataclasses.MISSING)
    namespace = {"__module__": kind.__module__, "__qualname__": kind.__qualname__}
    return dataclasses.dataclass(frozen=True)(type(kind.__name__, (kind,), namespace))
