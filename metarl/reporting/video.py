"""Filming episodes, for a file or in a window."""

import contextlib
import functools
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import imageio.v3 as iio
import mujoco
import numpy as np
from metaworld.env_dict import ALL_V3_ENVIRONMENTS
from PIL import Image, ImageDraw, ImageFont

from metarl.envs.adapters import as_gymnasium
from metarl.envs.continuous import NavigationSimulator
from metarl.envs.metaworld.simulator import MetaWorldSimulator
from metarl.envs.task import Simulator, Task
from metarl.errors import InputError
from metarl.evaluation.trained_agent import Episode, TrainedAgent

FRAME_RATE = 20


class Clip(NamedTuple):
    """A filmed episode."""

    frames: list[np.ndarray]  # in real time, at FRAME_RATE frames a second
    episode: Episode


def film(agent: TrainedAgent, task: Task, size: int, steps: int) -> Clip:
    """Play a whole episode, and film its first `steps` steps at a height of `size` pixels."""
    if isinstance(task.make_env, NavigationSimulator):
        episode = agent.play(task)
        ends = range(1, min(len(episode.observations), steps + 1) + 1)
        return Clip(
            [_draw_navigation(episode.observations[:end], task.params, size) for end in ends],
            episode,
        )
    frames: list[np.ndarray] = []
    with _renderable_env(task, "rgb_array") as env, _camera(env, task, size) as shoot:
        rate = env.metadata.get("render_fps") or FRAME_RATE

        def on_step(step: int) -> None:
            due = int(step * FRAME_RATE / rate) + 1 - len(frames)
            if step <= steps and due > 0:
                frames.extend([shoot()] * due)

        episode = agent.play(_StepCallback(env, on_step))
    return Clip(frames, episode)


def drawn_by_mujoco(task: Task) -> bool:
    """Whether filming the task needs MuJoCo's renderer, and so OpenGL."""
    if isinstance(task.make_env, Simulator):
        return isinstance(task.make_env, MetaWorldSimulator)
    with contextlib.closing(as_gymnasium(task.make_env())) as env:
        return isinstance(getattr(env.unwrapped, "model", None), mujoco.MjModel)


class _WindowClosed(Exception):
    pass


@contextlib.contextmanager
def window(task: Task) -> Iterator[gymnasium.Env]:
    """Open the task's environment in a live window. Closing the window ends the block."""
    if not isinstance(task.make_env, MetaWorldSimulator):
        with _renderable_env(task, "human") as env:
            yield env
        return
    from mujoco.viewer import launch_passive

    official: Any = _renderable_env(task, None)
    before = set(threading.enumerate())
    try:
        viewer = launch_passive(
            official.model, official.data, show_left_ui=False, show_right_ui=False
        )
    except RuntimeError as error:
        if "mjpython" not in str(error):
            raise
        raise InputError(
            "on macOS, MuJoCo opens a window only under its own Python; write `mjpython -m metarl` "
            "in place of `metarl`"
        ) from None
    _aim(viewer.cam)

    def show(step: int) -> None:
        if not viewer.is_running():
            raise _WindowClosed
        viewer.sync()
        time.sleep(official.dt)

    try:
        with official, viewer, contextlib.suppress(_WindowClosed):
            yield _StepCallback(official, show)
    finally:
        # The process crashes if it exits while the window's thread is still drawing.
        for thread in set(threading.enumerate()) - before:
            thread.join(timeout=10)


def _aim(camera: mujoco.MjvCamera) -> mujoco.MjvCamera:
    """Point a camera at the table, since Meta-World's own are upside down or far away."""
    camera.lookat[:] = 0, 0.68, 0.12
    camera.distance, camera.azimuth, camera.elevation = 1.3, 152, -25
    return camera


class _StepCallback(gymnasium.Wrapper):
    """Calls `on_step` with the episode's step count, after a reset and after each step."""

    def __init__(self, env: gymnasium.Env, on_step: Callable[[int], None]) -> None:
        super().__init__(env)
        self._on_step = on_step
        self._steps = 0

    def reset(self, **arguments: Any) -> Any:
        result = self.env.reset(**arguments)
        self._steps = 0
        self._on_step(0)
        return result

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self._steps += 1
        self._on_step(self._steps)
        return result


def _renderable_env(task: Task, mode: Any) -> gymnasium.Env:
    if isinstance(task.make_env, MetaWorldSimulator):
        official = ALL_V3_ENVIRONMENTS[task.family](
            render_mode=mode, reward_function_version=task.make_env.reward_version
        )
        official.set_task(task.params.to_official())
        return official
    if isinstance(task.make_env, Simulator):
        where = " in a window" if mode == "human" else ""
        raise InputError(f"{task.family} has nothing to show{where}")
    env = as_gymnasium(task.make_env())
    if mode not in env.metadata.get("render_modes", ()):
        raise InputError(f"{task.family} can't be shown: its render_modes have no {mode!r}")
    env = _with_render_mode(env, task.make_env, mode)
    if task.params is not None:
        env.get_wrapper_attr("set_task")(task.params)
    return env


def _with_render_mode(env: gymnasium.Env, make_env: Callable[..., Any], mode: str) -> gymnasium.Env:
    """Set the render mode, by making the environment again: many read it only when made."""
    if env.render_mode is None:  # or else its wrappers may depend on the one that it has
        with contextlib.suppress(TypeError):
            remade = as_gymnasium(make_env(render_mode=mode))
            env.close()
            env = remade
    env.unwrapped.render_mode = mode
    return env


@contextlib.contextmanager
def _camera(env: Any, task: Task, size: int) -> Iterator[Callable[[], np.ndarray]]:
    if not isinstance(task.make_env, MetaWorldSimulator):
        yield functools.partial(_resized, env, size)
        return
    model, data = env.unwrapped.model, env.unwrapped.data
    model.vis.global_.offwidth = model.vis.global_.offheight = size
    view = _aim(mujoco.MjvCamera())
    with mujoco.Renderer(model, size, size) as renderer:
        # With no GPU these take most of the time.
        renderer.scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = False
        renderer.scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = False

        def shoot() -> np.ndarray:
            renderer.update_scene(data, view)
            return renderer.render()

        yield shoot


def _resized(env: gymnasium.Env, height: int) -> np.ndarray:
    try:
        picture = Image.fromarray(np.asarray(env.render())).convert("RGB")
    except gymnasium.error.DependencyNotInstalled as error:
        raise InputError(str(error)) from None
    width = 2 * round(picture.width * height / picture.height / 2)  # H.264 needs even sides
    return np.asarray(picture.resize((width, height), Image.Resampling.LANCZOS))


def _draw_navigation(points: np.ndarray, goal: Any, size: int) -> np.ndarray:
    """Draw a navigation task from above: the path so far, and the hidden goal."""
    reach = max(0.7, 1.3 * float(np.abs(goal).max()))

    def place(point: Any) -> tuple[float, float]:
        return size * (0.5 + point[0] / reach / 2), size * (0.5 - point[1] / reach / 2)

    picture = Image.new("RGB", (size, size), "white")
    pen = ImageDraw.Draw(picture)
    pen.rectangle((0, 0, size - 1, size - 1), outline="#bbbbbb")
    pen.circle(place(goal), size / 32, outline="#009e73", width=max(size // 110, 1))
    pen.line([place(point) for point in points], fill="#56b4e9", width=max(size // 160, 1))
    pen.circle(place(points[-1]), size / 64, fill="#0072b2")
    return np.asarray(picture)


def outcome(episode: Episode) -> str:
    """An episode's success and return, as a caption."""
    verdict = {None: "", True: "success, ", False: "no success, "}[episode.success]
    return f"{verdict}return {episode.total_return:.4g}"


def write_video(path: Path, clips: Mapping[str, Clip]) -> None:
    """Write the clips side by side under their titles. A short clip holds its last frame."""
    height = len(next(iter(clips.values())).frames[0])
    captions = [
        _caption([title, outcome(clip.episode)], clip.frames[0].shape[1], 2 * (height // 16))
        for title, clip in clips.items()
    ]
    frames = [
        np.hstack(
            [
                np.vstack([caption, clip.frames[min(index, len(clip.frames) - 1)]])
                for caption, clip in zip(captions, clips.values(), strict=True)
            ]
        )
        for index in range(max(len(clip.frames) for clip in clips.values()))
    ]
    if path.suffix.lower() == ".gif":
        _write_gif(path, frames)
    else:
        iio.imwrite(path, frames, plugin="pyav", codec="libx264", fps=FRAME_RATE)


def _caption(lines: list[str], width: int, height: int) -> np.ndarray:
    strip = Image.new("RGB", (width, height), "white")
    font = ImageFont.load_default(0.36 * height)
    for index, line in enumerate(lines):
        centre = width / 2, (0.28 + 0.44 * index) * height
        ImageDraw.Draw(strip).text(centre, line, "#444444" if index else "black", font, anchor="mm")
    return np.asarray(strip)


def _write_gif(path: Path, frames: list[np.ndarray]) -> None:
    # One palette and no dithering, so that a frame stores only what moved.
    sample = Image.fromarray(np.vstack([frames[0], frames[len(frames) // 2], frames[-1]]))
    palette = sample.quantize(255, Image.Quantize.FASTOCTREE)
    first, *rest = (
        Image.fromarray(frame).quantize(palette=palette, dither=Image.Dither.NONE)
        for frame in frames
    )
    first.save(path, save_all=True, append_images=rest, duration=1000 / FRAME_RATE, loop=0)
