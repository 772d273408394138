"""The settings of plots and videos. Quick to import."""

from dataclasses import dataclass

from metarl.config.settings import Settings, setting


@dataclass(frozen=True, kw_only=True)
class PlotConfig(Settings):
    kind: str = setting(
        "learning",
        "which plot",
        choices=("learning", "adaptation", "families", "profiles", "tasks", "parameters"),
    )
    parameter: tuple[str, ...] = setting((), "the tasks' parameters to draw (default: up to six)")
    x: str = setting("steps", "what learning curves run against", choices=("steps", "time"))
    column: str | None = setting(None, "draw this column of the log, such as Learner/Entropy")
    smooth: int | None = setting(
        None, "points in a running mean (default: a 25th of a curve of over 50)", low=1
    )


@dataclass(frozen=True, kw_only=True)
class VideoConfig(Settings):
    goal: int = setting(0, "which of the family's evaluation goals", low=0)
    new_goal: int | None = setting(
        None, "the goal to play after adapting, if not the one adapted on", low=0
    )
    adaptation_episodes: int | None = setting(
        None, "episodes between before and after (default: the protocol's)", low=0, high=10_000
    )
    steps: int = setting(500, "most steps of each episode to show", low=1, high=10_000)
    size: int = setting(320, "height of the picture, in pixels", low=64, high=1080)
