import ctypes.util
import json
import os
import re
import shutil
import subprocess
from types import SimpleNamespace

import imageio.v3 as iio
import numpy as np
import pytest

from metarl import InputError, make_benchmark
from metarl.cli.main import main
from metarl.reporting.video import window
from tests.cli.test_own_algorithm import OURS
from tests.commands import METARL, require, run_metarl, run_python

pytestmark = pytest.mark.slow

QUICK = ["--preset=smoke", "--steps=1", "--threads=1", "--shards=1", "--evaluation-goals=0"]
HEADLESS = {
    k: v for k, v in os.environ.items() if k not in ("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL")
}


@pytest.fixture(autouse=True)
def osmesa():
    require(ctypes.util.find_library("OSMesa"), "libosmesa6")


def train(folder, words):
    assert main(["train", *words.split(), *QUICK, "--log-dir", str(folder / "run")]) == 0


def test_metaworld_is_filmed_as_it_is_scored_and_the_right_way_up(tmp_path, capsys):
    train(tmp_path, "rl2 ml1:door-open-v3 --trials 1")
    words = ["video", "run", "--task=door-open-v3", "--adaptation-episodes=1", "--size=128"]
    out = run_metarl(*words, "--steps=40", cwd=tmp_path, env=HEADLESS)
    frames = iio.imread(tmp_path / "door-open-v3.mp4", plugin="pyav").astype(int)
    assert frames.shape == (11, 144, 256, 3) and "after 1 episode" in out
    red, green, _ = frames[0, 16:, :128].transpose(2, 0, 1)
    assert (red > 3 * green + 30).nonzero()[0].mean() < 64  # the arm hangs from above

    capsys.readouterr()
    light = ["--goals=1", "--adaptation-episodes=0", "--episodes=1", "--json"]
    assert main(["evaluate", str(tmp_path / "run"), *light]) == 0
    scored = json.loads(capsys.readouterr().out)["average_return"]
    assert float(re.search(r"return (\S+)", out)[1]) == pytest.approx(scored, rel=1e-3)


def test_the_take_after_adapting_can_be_on_a_new_goal(tmp_path):
    train(tmp_path, "maml navigation --horizon 9")
    same, new = (
        run_metarl("video", "run", "--size=64", *words, cwd=tmp_path, env=HEADLESS).splitlines()
        for words in ([], ["--new-goal=1"])
    )
    assert same[0] == new[0] and "on a new goal" in new[1]
    assert same[1].partition(":")[2] != new[1].partition(":")[2]


def test_filming_a_then_b_then_a_gives_the_same_a(tmp_path):
    train(tmp_path, "ppo metaworld --train-families reach-v3 door-open-v3")
    script = """
import os
os.environ["MUJOCO_GL"] = "osmesa"
import numpy as np, metarl
from metarl.reporting.video import film
agent, takes = metarl.load("run"), []
for family in ("reach-v3", "door-open-v3", "reach-v3"):
    agent.reset(family)
    takes.append(film(agent, agent.task(family), 64, 4).frames)
print(np.array_equal(takes[0], takes[2]), np.array_equal(takes[0], takes[1]))
"""
    assert run_python("-c", script, cwd=tmp_path) == "True False\n"


@pytest.mark.parametrize(
    ("words", "takes"),
    [("maml navigation --horizon 9", 2), ("pearl cheetah-vel --horizon 9", 2), ("ppo catch", 1)],
)
def test_other_benchmarks_make_a_gif_that_moves(tmp_path, words, takes):
    train(tmp_path, words)
    run_metarl("video", "run", "--output=a.gif", "--size=96", cwd=tmp_path, env=HEADLESS)
    frames = iio.imread(tmp_path / "a.gif", index=None)
    assert frames.shape[1:3] == (108, 96 * takes) and not np.array_equal(frames[0], frames[-1])


def test_what_is_missing_is_named(tmp_path):
    train(tmp_path, "rl2 bandit")
    for flags, env, status, message in [
        (["--play"], HEADLESS, 2, "--play needs a display"),
        (["--play", "--new-goal=1"], HEADLESS, 2, "can't go with --new-goal"),
        (["--adaptation-episodes=0", "--new-goal=1"], HEADLESS, 2, "needs an agent that adapts"),
        ([], HEADLESS, 2, "bandit has nothing to show"),
    ]:
        assert message in run_metarl("video", "run", *flags, cwd=tmp_path, env=env, status=status)


@pytest.mark.parametrize("benchmark", ["navigation", "CartPole-v1", "InvertedPendulum-v5"])
def test_only_mujoco_needs_opengl(tmp_path, benchmark):
    train(tmp_path, f"ppo {benchmark} --horizon 3")
    command, env = [METARL, "video", "run", "--output=a.gif"], HEADLESS | {"MUJOCO_GL": "off"}
    result = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    if benchmark == "InvertedPendulum-v5":
        [line] = result.stderr.splitlines()
        assert result.returncode == 1 and "apt install libosmesa6" in line
    else:
        assert result.stderr == "" and (tmp_path / "a.gif").exists()


def test_an_environment_that_settles_how_to_draw_when_it_is_made_is_filmed(tmp_path):
    train(tmp_path, "ppo PointMaze_UMaze-v3 --horizon 3")
    run_metarl("video", "run", "--output=a.gif", "--size=64", cwd=tmp_path, env=HEADLESS)
    assert iio.imread(tmp_path / "a.gif", index=0)[12:].std() > 10


def test_macos_is_told_of_mjpython(monkeypatch):
    import mujoco.viewer

    task = make_benchmark("mt1:reach-v3").train.sample(1)[0]
    monkeypatch.setattr(mujoco.viewer, "sys", SimpleNamespace(platform="darwin"))
    with pytest.raises(InputError, match="mjpython -m metarl"), window(task):
        pass


@pytest.mark.parametrize(
    "words",
    ["ppo InvertedPendulum-v5 --horizon 5", "ppo mt1:reach-v3", "ppo ALE/Pong-v5 --horizon 3"],
)
def test_a_live_window_plays(tmp_path, words):
    xvfb = require(shutil.which("xvfb-run"), "xvfb")
    train(tmp_path, words)
    command = [xvfb, "--auto-servernum", METARL, "video", "run", "--play"]
    out = subprocess.check_output(command, cwd=tmp_path, env=HEADLESS, text=True)
    assert re.fullmatch(r"[\w/-]+: .*return \S+\n", out)
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_a_users_algorithm_is_filmed_with_trust(tmp_path):
    (tmp_path / "ours.py").write_text(OURS)
    words = (
        "train ours:Drift navigation --horizon 5 --speed 0.03 --steps 1 --shards 1 --log-dir run"
    )
    run_metarl(*words.split(), cwd=tmp_path)
    run_metarl("video", "run", "--trust-code", "--output=a.gif", cwd=tmp_path, env=HEADLESS)
    frames = iio.imread(tmp_path / "a.gif", index=None)
    assert not np.array_equal(frames[0], frames[-1])
