"""Seams: the places where a config names a part, built in or a user's. Quick to import."""

import copy
import dataclasses
import inspect
import pkgutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from metarl.config.settings import REQUIRED, Setting, Settings, evaluated, setting, settings_of
from metarl.errors import InputError
from metarl.system import user_code


class BuiltIn(NamedTuple):
    path: str | None = None  # None if choosing it means having no part there
    settings: str | None = None  # a dataclass of its keywords, which imports nothing heavy


@dataclass(frozen=True)
class Seam:
    """A part's settings are the keywords that it takes: `window` of a core is `core_window`."""

    name: str
    built_in: Mapping[str, BuiltIn]  # the first is for configs that have no such setting
    given: tuple[str, ...] = ()  # the arguments that every part gets, under any names
    offered: tuple[str, ...] = ()  # and those that it gets if it names them

    def setting(self, default: Any, help: str, **facts: Any) -> Any:
        return setting(default, help, choices=tuple(self.built_in), seam=self.name, **facts)

    def find(self, choice: Any) -> Any:
        if not isinstance(choice, str):
            return choice
        if choice not in self.built_in:
            return user_code.load_object(choice)
        path = self.built_in[choice].path
        return path and pkgutil.resolve_name(path)

    def settings_of(self, choice: Any) -> dict[str, Setting]:
        if isinstance(choice, str) and choice in self.built_in:
            path = self.built_in[choice].settings
            own = list(settings_of(pkgutil.resolve_name(path)).values()) if path else []
        else:
            own = list(self._keywords(self.find(choice)))
        named = (dataclasses.replace(each, name=f"{self.name}_{each.name}") for each in own)
        return {each.name: each for each in named}

    def keywords(self, choice: Any, values: Mapping[str, Any]) -> dict[str, Any]:
        """Its own among the flat `values`, and the defaults of the rest."""
        return {
            name.removeprefix(f"{self.name}_"): values.get(name, own.default)
            for name, own in self.settings_of(choice).items()
        }

    def chosen(self, config: Any) -> Any:
        return getattr(config, self.name, next(iter(self.built_in)))

    def make(self, choice: Any, config: Any, kind: type, **arguments: Any) -> Any:
        """Call the part with those of `arguments` that it takes, and with its settings."""
        found = self.find(choice)
        if found is None:
            return None
        made = found
        if callable(found) and not isinstance(found, kind):
            named = inspect.signature(found).parameters
            unnamed = [arguments[name] for name in self.given if name not in named]
            keywords = self.keywords(choice, getattr(config, "part_settings", {}))
            made = user_code.call(found, *unnamed, offered=arguments | keywords)
        if not isinstance(made, kind):
            raise InputError(
                f"{user_code.name_of(choice)} must give a metarl.{kind.__name__}, not a "
                f"{type(made).__name__}"
            )
        return copy.deepcopy(made) if made is found else made

    def _keywords(self, part: Any) -> Iterator[Setting]:
        parameters = inspect.signature(part).parameters if callable(part) else {}
        unnamed = len(set(self.given) - set(parameters))
        for name, each in parameters.items():
            variadic = each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
            if variadic or name in self.given + self.offered:
                continue
            if each.default is each.empty and unnamed:
                unnamed -= 1
                continue
            default = REQUIRED if each.default is each.empty else each.default
            annotation = evaluated(each.annotation, getattr(part, "__module__", ""))
            own = Setting.of(name, annotation, default)
            if own.kind is not object:
                yield own


@dataclass(frozen=True, kw_only=True)
class PartSettings(Settings):
    """The base of configs that name parts. Flags and files give these flat, beside the others."""

    part_settings: Mapping[str, Any] = dataclasses.field(default_factory=dict, hash=False)


CORES = Seam(
    "core",
    {
        "mlp": BuiltIn(),
        "gru": BuiltIn("metarl.nets.cores:GRU"),
        "lstm": BuiltIn("metarl.nets.cores:LSTM"),
        "associative": BuiltIn("metarl.nets.cores:Associative"),
        "transformer": BuiltIn(
            "metarl.nets.transformer:Transformer", "metarl.nets.config:TransformerSettings"
        ),
    },
    given=("inputs", "size"),
    offered=("span",),
)
TRUNKS = Seam(
    "trunk",
    {
        "mlp": BuiltIn("metarl.nets.trunks:MLP"),
        "soft-modules": BuiltIn(
            "metarl.nets.mixtures:SoftModules", "metarl.nets.config:SoftModulesSettings"
        ),
        "paco": BuiltIn("metarl.nets.mixtures:PaCo", "metarl.nets.config:PaCoSettings"),
        "moore": BuiltIn("metarl.nets.mixtures:MOORE", "metarl.nets.config:MOORESettings"),
    },
    given=("inputs", "families", "sizes"),
    offered=("activation",),
)
AUX_LOSSES = Seam(
    "aux_loss",
    {
        "reward": BuiltIn(
            "metarl.learners.aux_losses:RewardPrediction",
            "metarl.learners.config:RewardPredictionSettings",
        ),
        "goal": BuiltIn(
            "metarl.learners.aux_losses:GoalPrediction",
            "metarl.learners.config:GoalPredictionSettings",
        ),
    },
    given=("features",),
    offered=("spec", "inputs", "families"),
)
GRADIENT_RULES = Seam(
    "gradient_rule",
    {
        "sum": BuiltIn(),
        "pcgrad": BuiltIn("metarl.learners.gradient_rules:pcgrad"),
        "fairgrad": BuiltIn("metarl.learners.gradient_rules:fairgrad"),
    },
    given=("gradients", "rng"),
)
INNER_RULES = Seam(
    "inner_rule",
    {
        "gradient": BuiltIn("metarl.algos.maml.inner_rules:Gradient"),
        "anil": BuiltIn("metarl.algos.maml.inner_rules:ANIL"),
        "meta-sgd": BuiltIn("metarl.algos.maml.inner_rules:MetaSGD"),
        "natural": BuiltIn(
            "metarl.algos.maml.inner_rules:Natural", "metarl.algos.maml.config:NaturalSettings"
        ),
        "context": BuiltIn(
            "metarl.algos.maml.inner_rules:Context", "metarl.algos.maml.config:ContextSettings"
        ),
    },
    offered=("weights", "learning_rate", "spec"),
)
CONTEXT_ENCODERS = Seam(
    "context_encoder",
    {
        "product": BuiltIn("metarl.algos.pearl.encoders:Product"),
        "attention": BuiltIn(
            "metarl.algos.pearl.encoders:Attention", "metarl.algos.pearl.config:AttentionSettings"
        ),
    },
    given=("inputs", "latent_size"),
    offered=("sizes", "activation", "spec"),
)
TASK_SAMPLERS = Seam(
    "task_sampler",
    {
        "even": BuiltIn(),
        "weighted": BuiltIn("metarl.tasks.curriculum:WeightedTaskSampler"),
        "learning-progress": BuiltIn("metarl.tasks.curriculum:LearningProgressSampler"),
        "unsolved": BuiltIn("metarl.tasks.curriculum:UnsolvedSampler"),
        "level-replay": BuiltIn(
            "metarl.tasks.level_replay:LevelReplaySampler",
            "metarl.tasks.curriculum_settings:LevelReplaySettings",
        ),
        "learnability": BuiltIn(
            "metarl.tasks.learnability:LearnabilitySampler",
            "metarl.tasks.curriculum_settings:LearnabilitySettings",
        ),
        "alp-gmm": BuiltIn(
            "metarl.tasks.alp_gmm:ALPGMMSampler", "metarl.tasks.curriculum_settings:ALPGMMSettings"
        ),
    },
    given=("source",),
    offered=("seed", "families"),
)
AIDS = Seam("aid", {}, offered=("spec", "families"))
SEAMS = {
    seam.name: seam
    for seam in (
        CORES,
        TRUNKS,
        AUX_LOSSES,
        GRADIENT_RULES,
        INNER_RULES,
        CONTEXT_ENCODERS,
        TASK_SAMPLERS,
        AIDS,
    )
}
# The settings that name parts.
SEAM_FLAGS = SEAMS | {"critic_gradient_rule": GRADIENT_RULES}
