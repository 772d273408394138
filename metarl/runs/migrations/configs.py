"""config.json from format 1, in which the aids were settings of some algorithms."""

import contextlib
import json
import zipfile
from pathlib import Path
from typing import Any

# Each aid as format 1 had it, in a run that doesn't mention it.
_AIDS: dict[str, Any] = {
    "action_repeat": 1,
    "episode_length": None,
    "random_start_steps": 0,
    "disguise": 0.0,
    "coarse_physics": 0,
    "coarse_physics_until": 0.85,
    "success_bonus": 0.0,
    "object_bonus": 0.0,
    "offsets": False,
    "frame_differences": False,
    "orientations": True,
    "reward_slope": False,
    "reward_slope_fit": "log",
    "critic_sees_goal": False,
    "critic_sees_family": False,
    "goal_weight": 0.0,
    "aid": [],
}
# What runs trained with before a setting existed, by a setting that only such runs have. These are
# fixed here so that today's defaults are free to change.
_CONVOLUTIONS = {
    "conv_channels": [16, 32],
    "conv_kernels": [8, 4],
    "conv_strides": [4, 2],
    "motion_gain": 0.0,
}
_NO_VIME = {
    "vime": "off",
    "vime_eta": 0.01,
    "vime_eta_rate": 0.0,
    "vime_sizes": [32, 32],
    "vime_updates": 100,
}
_PLAIN_MAML = {
    "inner_rule": "gradient",
    "inner_advantages": "returns",
    "adapt_as_trained": False,
    "every_round": False,
    "bounded_gaussian": False,
    "critic": "linear",
    # With that critic, only PPO's form reads any of these, and it has recorded those.
    "critic_sizes": [192, 192, 192],
    "critic_minibatches": None,
    "learning_rate": 5e-4,
    "final_learning_rate_scale": 0.2,
    "max_grad_norm": 1.0,
    "passes": 5,
    "minibatches": 24,
}
_RULES = {"gradient_rule": "sum", "critic_gradient_rule": None}
_LATER_SETTINGS: list[tuple[set[str], dict[str, Any]]] = [
    ({"gae_lambda"}, {"steps_at_once": None, "standardise_advantages": True}),
    ({"normalise_inputs"}, {"least_scale": 1e-3}),
    ({"passes"}, {"critic_minibatches": None}),
    ({"head_sizes"}, {"bounded_gaussian": False, "normalise_rewards": False}),
    ({"clip_range", "critic_sizes"}, _RULES | {"aux_loss": [], "overlap": False}),
    ({"head_sizes"}, _CONVOLUTIONS | {"previous_observation": False, "compress_rewards": False}),
    ({"inner_steps"}, _NO_VIME | _PLAIN_MAML),
    ({"slot_steps"}, _CONVOLUTIONS | {"told_families": [], "collections": 1}),
    (
        {"slot_steps", "gae_lambda"},
        {"core": "mlp", "core_size": 128, "chunk_length": 25, "critic_sees_memory": False},
    ),
    ({"temperature"}, {"final_learning_rate_scale": 1.0, "policy_delay": 1}),
    ({"noise_std"}, {"uniform_warmup": False}),
]
_LATER_BY_NAME: dict[str, dict[str, Any]] = {
    "pearl": {"overlap": False, "context_encoder": "product", "output_penalty": 0.0},
    "ppo": _NO_VIME | {"trunk": "mlp"},
    "scout": {"policy_episodes": 1, "carry_trail": False},
    "sac": _RULES | {"trunk": "mlp", "overlap": False, "hindsight": "none", "hindsight_goals": 4},
}
LATER_PROTOCOL = {"adaptation_steps": 1, "sampled_actions": False}
# Settings that have gone, with the value that every run now has.
_GONE = {
    "backtracks": 15,
    "kfac_damping": 0.01,
    "kfac_decay": 0.95,
    "rmsprop_decay": 0.99,
    "schedule": "linear",
    "target_noise_clip": 0.5,
}
_FAMILY_SUITES = ("ml10", "ml25", "ml45")
_WITH_GOALS = (
    "bandit",
    "tabular-mdp",
    "gridworld",
    "dark-room",
    "t-maze",
    "navigation",
    "sparse-navigation",
    "pendulum-dynamics",
    "cheetah-vel",
    "cheetah-dir",
    "ant-dir",
)
# The weights of every built-in agent have one of these in their names.
_BUILT_IN_WEIGHTS = (b"policy.actions.", b"policy.readout.", b"model.dynamics.")


def from_format_1(config: dict[str, Any], run: Path) -> dict[str, Any]:
    settings, benchmark = dict(config["algorithm"]), dict(config["benchmark"])
    if not benchmark.get("user_code"):
        benchmark.setdefault("seed", config["seed"])
        if benchmark["name"] == "dark-room":  # every split drew from all of its goals
            benchmark["hold_out"] = False
    aids, notes = dict(_AIDS), dict[str, Any]()
    if "frame_differences" in settings or "plan_horizon" in settings:  # a built-in's config class
        recorded = {name: settings.pop(name) for name in _AIDS if name in settings}
        notes = _update_settings(settings)
        if "algorithm_subclass" not in config or _has_built_in_agent(run):
            aids |= recorded
            aids |= _derived_aids(aids, settings, config)
        if settings.get("previous_observation") and not aids["orientations"]:
            # They were hidden in the observation, but not in the one before it.
            aids["orientations"] = notes["orientations_seen_late"] = True
    else:  # a user's own settings stay theirs, whatever they are called
        aids = {name: aids[name] for name in aids if name not in settings}
    if "context_size" in settings and "reward_slope_fit" in aids:
        aids["reward_slope_fit"] = "mean"
    aids["task_sampler"] = benchmark.get("task_sampler") or "even"
    aids["aux_loss"] = [loss for loss in settings.get("aux_loss", []) if loss == "goal"]
    return {
        "preset": None,
        "device": "cpu",
        "versions": {},
        **config,
        "format_version": 2,
        "algorithm": settings,
        "aids": aids,
        "benchmark": benchmark,
        "train": config["train"] | _logged_split(config, run),
        "protocol": LATER_PROTOCOL | config.get("protocol", {}),
        "sampler": {"learners": 1, **config["sampler"]},
        **({"migrated": notes} if notes else {}),
    }


def notes_of(run: Path) -> dict[str, Any]:
    """What the migration of a run's config left for that of its snapshots."""
    config = json.loads((run / "config.json").read_bytes())
    if config["format_version"] == 1:
        config = from_format_1(config, run)
    return config.get("migrated", {})


def _logged_split(config: dict[str, Any], run: Path) -> dict[str, str]:
    """The split that a run logged unasked, which was not the validation one, as it is now.

    Its columns tell, without building the benchmark.
    """
    if config["train"].get("split") or not (log := run / "progress.csv").is_file():
        return {}
    with log.open("rb") as file:
        columns = file.readline()
    if b"MetaTest/" in columns:
        return {"split": "test"}
    # Only a user's benchmark can have validation tasks and no test tasks.
    alone = b"Evaluation/Average" in columns and b"MetaValidation/" not in columns
    return {"split": "train"} if alone and _is_users(config) else {}


def _is_users(config: dict[str, Any]) -> bool:
    benchmark = config["benchmark"]
    metaworld = "reward_version" in config.get("environment", {})
    return bool(benchmark.get("user_code")) or (":" in str(benchmark["name"]) and not metaworld)


def _update_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Add the settings that a run predates, and drop those that have gone.

    Returns notes on that.
    """
    later = dict(_LATER_BY_NAME.get(settings["name"], {}))
    for signs, values in _LATER_SETTINGS:
        later |= values if signs <= settings.keys() else {}
    settings |= {name: later[name] for name in later if name not in settings}
    gone = {name: settings.pop(name) for name in _GONE if name in settings}
    changed = {name: gone[name] for name in gone if gone[name] != _GONE[name]}
    return {"dropped_settings": changed} if changed else {}


def _derived_aids(
    aids: dict[str, Any], settings: dict[str, Any], config: dict[str, Any]
) -> dict[str, Any]:
    """The aids that format 1 had no setting for, and those that it recorded to no effect."""
    benchmark, name = config["benchmark"], str(config["benchmark"]["name"])
    metaworld = "reward_version" in config.get("environment", {})
    # Nothing is known of a user's benchmark until it is built, and then aids without effect go.
    unknown = _is_users(config)
    has_critic = "gae_lambda" in settings and "critic_sizes" in settings
    has_critic &= settings.get("critic") != "linear"
    hides_families = name in _FAMILY_SUITES or any(
        benchmark.get(key) for key in ("test_families", "validation_families")
    )
    has_goal = unknown or metaworld or name in _WITH_GOALS
    return {
        "frame_differences": aids["frame_differences"] and (unknown or metaworld),
        "critic_sees_goal": aids["critic_sees_goal"] and has_critic and has_goal,
        "critic_sees_family": has_critic and (unknown or hides_families),
        "reward_slope_fit": "sum"
        if aids["reward_slope"] and not settings.get("compress_rewards")
        else "log",
    }


def _has_built_in_agent(run: Path) -> bool:
    """Whether a user's algorithm extends a built-in. If not, its aids were never applied.

    The names of the weights tell, without importing any code. A run with none counts as built in.
    """
    for path in [*sorted(run.glob("snapshots/epoch-*.pt")), *run.glob("policy.pt")]:
        with contextlib.suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            index = b"".join(archive.read(n) for n in archive.namelist() if n.endswith("data.pkl"))
            return any(name in index for name in _BUILT_IN_WEIGHTS)
    return True
