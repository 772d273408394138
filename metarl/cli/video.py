"""Film a run's policy on one task, before and after it adapts."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from metarl.cli.options import (
    Parser,
    add_benchmark,
    add_planner,
    add_run,
    add_settings,
    open_policy,
    output_path,
)
from metarl.errors import InputError, MetaRLError
from metarl.reporting.config import VideoConfig

if TYPE_CHECKING:
    from metarl.envs.task import Task
    from metarl.evaluation.trained_agent import TrainedAgent

_MOST_PIXELS = 600_000_000  # steps x size x size: frames are held in memory


def add_arguments(parser: Parser, words: Sequence[str]) -> None:
    parser.usage = "metarl video RUN [--task FAMILY] [flags]"
    add_run(parser, epochs="first|last|best|N")
    parser.add_argument("--task", metavar="FAMILY", help="(default: the first held-out one)")
    parser.add_argument("--output", metavar="FILE", help=".mp4 or .gif (default: FAMILY.mp4)")
    parser.add_argument("--play", action="store_true", help="show it in a window, and save nothing")
    add_settings(parser, "video", VideoConfig)
    add_planner(parser)
    add_benchmark(parser)


def run(arguments: dict[str, Any]) -> None:
    config = VideoConfig(**VideoConfig.among(arguments))
    live = arguments["play"]
    if config.steps * config.size**2 > _MOST_PIXELS:
        raise InputError(f"steps x size x size must be at most {_MOST_PIXELS:,}")
    if live and arguments["output"]:
        raise InputError("--play saves nothing, so it can't go with --output")
    if live and config.new_goal is not None:
        raise InputError("--play shows one goal, so it can't go with --new-goal")
    path = arguments["output"] and output_path(arguments["output"], ".mp4", ".gif")
    no_opengl = _prepare_graphics(live)
    saved = open_policy(arguments)

    from metarl.evaluation.trained_agent import TrainedAgent
    from metarl.reporting.video import drawn_by_mujoco, film, outcome, window, write_video

    agent = TrainedAgent(saved.agent, saved.benchmark, saved.algorithm.seed)
    task = agent.task(arguments["task"], config.goal)
    if no_opengl and drawn_by_mujoco(task):
        raise MetaRLError(no_opengl)
    later = task if config.new_goal is None else agent.task(task.family, config.new_goal)
    stages = _stages(agent, task, later, config.adaptation_episodes, saved.agent.adapts)
    if live:
        with window(task) as env:
            for title, _ in stages:
                print(f"{title}: {outcome(agent.play(env))}", flush=True)
        return
    takes = {}
    for title, shown in stages:
        takes[title] = film(agent, shown, config.size - config.size % 2, config.steps)
        print(f"{title}: {outcome(takes[title].episode)}", flush=True)
    path = path or output_path(re.sub(r"[^\w-]", "-", task.family) + ".mp4", ".mp4")
    write_video(path, takes)
    print(f"Wrote {path}")


def _stages(
    agent: "TrainedAgent", task: "Task", later: "Task", episodes: int | None, adapts: bool
) -> Iterator[tuple[str, "Task"]]:
    """Bring the agent to each stage of adaptation in turn, and yield its title and task."""
    agent.reset(task.family)
    if not adapts or episodes == 0 or not (episodes or agent.protocol.unscored_episodes):
        if later is not task:
            raise InputError("--new-goal needs an agent that adapts, and adaptation episodes")
        yield task.family, task
        return
    yield "before adaptation", task
    count = len(agent.adapt(task, episodes))
    after = "after 1 episode" if count == 1 else f"after {count} episodes"
    yield after if later.id == task.id else f"{after}, on a new goal", later


def _prepare_graphics(live: bool) -> str | None:
    """Pick MuJoCo's OpenGL before it is imported. Returns why it can't draw, if it can't."""
    if sys.platform != "linux":
        return None
    if live:
        if not os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}:
            raise InputError("--play needs a display; without --play, a file is saved")
        return None
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")  # or pygame complains of having no display
    backend = os.environ.setdefault("MUJOCO_GL", "osmesa")
    # In a process of its own, because a back end that fails leaves wreckage behind.
    trial = [sys.executable, "-P", "-c", "import mujoco; mujoco.GLContext(1, 1).free()"]
    if subprocess.run(trial, capture_output=True, check=False).returncode == 0:
        return None
    os.environ["MUJOCO_GL"] = "disable"
    return (
        f"can't render with MUJOCO_GL={backend}; install OSMesa, as in `sudo apt install "
        "libosmesa6`, or set MUJOCO_GL=egl on a machine with a GPU"
    )
