"""The settings of collecting a data set, and of training on one. Quick to import: no PyTorch."""

from dataclasses import dataclass

from metarl.config.settings import Settings, setting

TASK_KEY = "task"
LABEL_KEY = "infos/best_action"


@dataclass(frozen=True, kw_only=True)
class CollectConfig(Settings):
    split: str = setting("train", "whose tasks to play; held-out ones are those of an evaluation")
    trials: int | None = setting(
        None,
        "trials to play, each on one task (default: 1000, or one for each held-out task)",
        low=1,
        high=100_000_000,
    )
    episodes_per_trial: int | None = setting(
        None,
        "episodes of a trial (default: as in an evaluation, or one for each snapshot)",
        low=1,
        high=10_000,
    )
    noise: float | None = setting(
        None,
        "the chance of a random action in a trial's first episode (default: 1; 0 for snapshots)",
        low=0,
        high=1,
    )
    final_noise: float = setting(0.0, "the chance to which that falls linearly", low=0, high=1)
    noise_episodes: int | None = setting(
        None, "episodes before the first that has the final noise (default: all but one)", low=0
    )
    stickiness: float = setting(
        0.0, "the chance that a random action is the same as the one before", low=0, high=1
    )
    disguise: float = setting(
        0.0,
        "on Meta-World, shift each training scene by about so many metres, and mirror half",
        low=0,
        high=1,
    )
    adaptation_episodes: int | None = setting(
        None,
        "unrecorded episodes in which a policy first adapts to a task (default: an evaluation's)",
        low=0,
        high=10_000,
    )


@dataclass(frozen=True, kw_only=True)
class DatasetSettings(Settings):
    dataset: str | None = setting(
        None, "a Minari data set's folder or local id, such as `metarl collect` writes"
    )
    task_key: str = setting(
        TASK_KEY,
        "where its episodes name their task: in their metadata, as options/NAME does, or under "
        "infos/ or observations/",
    )
