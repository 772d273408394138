"""Starting a run from another's weights."""

import operator
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor

from metarl.aids.config import PRIVILEGED, AidSettings, aids_among
from metarl.algos.base import Algorithm, ModularAlgorithm
from metarl.algos.pets.config import PlannerSettings
from metarl.config import flat_keys
from metarl.config.parts import CORES
from metarl.config.settings import settings_of
from metarl.errors import InputError
from metarl.evaluation.result import weights_checksum
from metarl.evaluation.trained_agent import TrainedAgent
from metarl.evaluation.transfer import require_same_spaces
from metarl.learners.off_policy import OffPolicyLearner
from metarl.nets.transformer import Transformer
from metarl.runs.directory import find_run, shipped_runs
from metarl.runs.lineage import lineage_entries, trained_on
from metarl.runs.loading import LoadedAgent, SavedRun, open_run
from metarl.runs.snapshots import Snapshots
from metarl.tasks.benchmark import Benchmark

Parent = str | Path | TrainedAgent

# No weight's shape depends on these, but they say what a policy is after, how it plans, searches or
# adapts, and in what units its critics count.
_BEHAVIOUR = (
    "discount",
    "inner_steps",
    "search_episodes",
    "normalise_rewards",
    "reward_scale",
    "clip_rewards",
    *PlannerSettings.names(),
)
_INNER_STEP = ("gae_lambda", "vime_eta", "vime_eta_rate")


def open_parent(parent: Parent) -> SavedRun:
    if isinstance(parent, str | Path):
        return open_run(find_run(parent))
    if not isinstance(parent, LoadedAgent):
        raise InputError("init_from takes a run, or what metarl.load gives")
    return parent._saved


def inherited_settings(kind: type, parent: SavedRun, benchmark: Benchmark) -> dict[str, Any]:
    """The settings of `kind`, and the aids, that give the parent's architecture."""
    require_same_spaces(parent.algorithm.benchmark, benchmark)
    theirs = parent.algorithm
    settings = _architecture(kind, flat_keys.among(kind, flat_keys.to_flat(theirs.config)))
    settings |= _architecture(AidSettings, aids_among(kind, theirs.aids.carried))
    settings |= _memory_span(kind, theirs)
    known, families = _families_told(parent.algorithm), benchmark.train.families
    if known and "told_families" in settings:
        # New families go last, so that the parent's keep their places among the weights.
        settings["told_families"] = (
            () if known == families else tuple(dict.fromkeys(known + families))
        )
    elif len(benchmark.splits) > 1:  # it was told nothing, and nor may this one be
        settings.pop("task_input", None)
    return settings


def inherited_behaviour(kind: type, parent: SavedRun) -> dict[str, Any]:
    """The settings of `kind` that make the parent's weights mean what they meant."""
    theirs = parent.algorithm
    values = flat_keys.among(kind, flat_keys.to_flat(theirs.config))
    names = _BEHAVIOUR + (_INNER_STEP if theirs.agent.adapts_by_gradient else ())
    return {name: values[name] for name in names if name in values}


def _memory_span(kind: type, theirs: Algorithm) -> dict[str, Any]:
    """The settings that keep what a core derived from the length of the parent's trials."""
    values = flat_keys.to_flat(theirs.config)
    core = values.get("core")
    if core is None or "core" not in settings_of(kind):
        return {}
    if core not in CORES.built_in:  # a user's has no setting for its span
        names = values.keys() & settings_of(kind).keys() & {"episodes_per_trial", "episode_length"}
        return {name: values[name] for name in names}
    contexts = [each.context for each in theirs.agent.modules() if isinstance(each, Transformer)]
    return {"core_context": contexts[0]} if core == "transformer" and contexts else {}


def _architecture(kind: type, values: dict[str, Any]) -> dict[str, Any]:
    """Those of a config's flat values that trained weights depend on."""
    own = settings_of(kind)

    def shapes_weights(name: str) -> bool:
        seam = flat_keys.seam_of(kind, name)
        return own[seam.name if seam else name].architecture

    return {name: value for name, value in values.items() if shapes_weights(name)}


def inherit(algorithm: Algorithm, parent: Parent | None) -> tuple[dict[str, Any], list[str]]:
    """Start a new run from any parent, and return what its config.json and its log should say."""
    if parent is None:
        return lineage_entries(algorithm.benchmark, algorithm.seed, None), []
    saved = open_parent(parent)
    note = start_from(algorithm, saved)
    earlier = trained_on(saved.directory, saved.algorithm.benchmark, saved.config)
    entries = lineage_entries(algorithm.benchmark, algorithm.seed, earlier)
    return {"parent": _record(saved), **entries}, [note]


def require_same_parent(record: Mapping[str, Any], parent: SavedRun) -> None:
    """Refuse a parent that isn't the one which a run's config.json records."""
    now = _record(parent)
    for name in ("weights", "steps", "algorithm", "benchmark"):
        if record.get(name, now[name]) != now[name]:
            raise InputError(
                f"{parent.directory} has been replaced: at epoch {parent.epoch} it holds other "
                "weights than the run started from. Put the first back, or start a new run with "
                "--init-from"
            )


def start_from(algorithm: Algorithm, parent: SavedRun) -> str:
    """Give it the parent's agent, and its critics if they fit. Returns what the log should say."""
    theirs, benchmark = parent.algorithm, algorithm.benchmark
    require_same_spaces(theirs.benchmark, benchmark)
    known, told = _families_told(theirs), _families_told(algorithm)
    if told[: len(known)] != known:
        raise InputError(
            f"{parent.directory} is told its family, so this one must be told these first: "
            f"{', '.join(known)}"
        )
    grows = len(told) > len(known) and _input_size(theirs) == _input_size(algorithm)
    weights, trained = algorithm.agent.state_dict(), theirs.agent.state_dict()
    for name in weights.keys() & trained.keys() if grows else ():
        trained[name] = _grown(trained[name], weights[name])
    # A subclass may add layers, which start afresh.
    if _shapes(trained) != _shapes({name: weights.get(name) for name in trained}):
        raise InputError(
            f"the weights of {parent.directory} don't fit: {_difference(algorithm, theirs)}"
        )
    algorithm.agent.load_state_dict(weights | trained)
    if isinstance(algorithm.learner, OffPolicyLearner):
        algorithm.learner.reset_targets()
    critics = "and critics" if _take_learner(algorithm, parent) else "with new critics"
    return f"from {parent.directory} at epoch {parent.epoch}: its agent, {critics}"


def _record(parent: SavedRun) -> dict[str, Any]:
    shipped = parent.directory in shipped_runs().values()
    return {
        "run": parent.directory.name if shipped else str(parent.directory.absolute()),
        "epoch": parent.epoch,
        "steps": parent.steps,
        "algorithm": parent.label,
        "benchmark": parent.algorithm.benchmark.name,
        "weights": weights_checksum(parent.algorithm.agent.state_dict()),
    }


def _families_told(algorithm: Algorithm) -> tuple[str, ...]:
    return getattr(algorithm.agent, "known_families", ())


def _input_size(algorithm: Algorithm) -> int | None:
    return getattr(algorithm.agent, "input_size", None)


def _grown(trained: Tensor, fresh: Tensor) -> Tensor:
    if trained.ndim != fresh.ndim or any(map(operator.gt, trained.shape, fresh.shape)):
        return trained
    grown = fresh.clone()
    grown[tuple(map(slice, trained.shape))] = trained
    return grown


def _take_learner(algorithm: Algorithm, parent: SavedRun) -> bool:
    """Take over a built-in learner's state if it fits. A user's may hold its old settings."""
    theirs, snapshots = parent.algorithm, Snapshots(parent.directory, algorithm=parent.algorithm)
    if (
        not (isinstance(algorithm, ModularAlgorithm) and algorithm.has_own_learner)
        or theirs.name != algorithm.name
        or theirs.benchmark.train.families != algorithm.benchmark.train.families
        or parent.epoch not in snapshots.epochs()
    ):
        return False
    state = snapshots.load(parent.epoch)["algorithm"]["learner"]
    if fits := _shapes(state) == _shapes(algorithm.learner.state_dict()):
        algorithm.learner.load_state_dict(state)
    return fits


def _shapes(state: Any) -> Any:
    if isinstance(state, dict):
        return {key: shape for key, value in state.items() if (shape := _shapes(value)) != ()}
    if isinstance(state, list):
        return list(map(_shapes, state))
    return [tuple(state.shape)] if isinstance(state, Tensor) else ()


def _difference(algorithm: Algorithm, theirs: Algorithm) -> str:
    then, now = (each.aids.carried | flat_keys.to_flat(each.config) for each in (theirs, algorithm))
    own = settings_of(AidSettings) | settings_of(type(algorithm.config))
    for name in (name for name in now if name not in own or own[name].architecture):
        if name in then and then[name] != now[name] and name not in ("told_families", *PRIVILEGED):
            return f"its {name} is {then[name]}, and this run's is {now[name]}"
    if theirs.benchmark.spec.positions != algorithm.benchmark.spec.positions:
        return f"its offsets are between other positions than those of {algorithm.benchmark.name}"
    return f"{theirs.name} has another kind of agent than {algorithm.name}"
