"""The settings of the built-in curricula over single tasks. Quick to import."""

from dataclasses import dataclass

from metarl.config.settings import Settings, setting


@dataclass(frozen=True, kw_only=True)
class PoolSettings(Settings):
    pool: int = setting(1000, "most tasks to choose among, drawn once", low=1, high=100_000)


@dataclass(frozen=True, kw_only=True)
class LevelReplaySettings(PoolSettings):
    score: str = setting(
        "auto",
        "what ranks the tasks; auto is the first of value-error, td-error and return-change that "
        "the learner has",
        choices=("auto", "value-error", "positive-advantage", "td-error", "return-change"),
    )
    temperature: float = setting(1.0, "a lower one favours the top ranks more", above=0)
    staleness: float = setting(0.3, "the share of replays that go by time unplayed", low=0, high=1)


@dataclass(frozen=True, kw_only=True)
class LearnabilitySettings(PoolSettings, defaults={"pool": 5000}):
    top: int = setting(50, "how many of the most learnable tasks are favoured", low=1)
    even_share: float = setting(0.3, "the share of tasks that are drawn evenly", above=0, high=1)


@dataclass(frozen=True, kw_only=True)
class ALPGMMSettings(Settings):
    window: int = setting(250, "results to which each mixture is fitted", low=10, high=10_000)
    even_share: float = setting(0.2, "the share of tasks that are drawn evenly", above=0, high=1)
