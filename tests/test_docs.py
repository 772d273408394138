"""Each page's examples, in order, in one folder. A block that starts with `# NAME` is that file."""

import ctypes.util
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from metarl.cli.main import main
from tests.commands import require, run_metarl, run_python

ROOT = Path(__file__).parents[1]
PAGES = {page.stem: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
# Added to each command, so that it takes seconds.
SMALL = {
    "train": "--preset smoke --steps 1 --shards 1 --threads 1 --evaluation-goals 0",
    "sweep": "--preset smoke --steps 1 --seeds 0",
    "evaluate": "--goals 1 --adaptation-episodes 1 --episodes 1 --sampler local",
    "video": "--steps 8 --size 64 --adaptation-episodes 1",
}
NEEDS_A_CLUSTER = {"scaling"}


def blocks(page):
    return re.findall(r"(?s)```(python|yaml|sh)\n(.*?)```", page.read_text("utf-8"))


def run_command(line, folder):
    words = shlex.split(line.replace(" RUN", " data/baselines/rl2-ml1-reach-v3"), comments=True)[1:]
    words += SMALL.get(words[0], "").split()
    if words[0] == "video":  # it must pick its OpenGL before MuJoCo is imported
        require(ctypes.util.find_library("OSMesa"), "libosmesa6")
        run_metarl(*words, cwd=folder)
    else:
        assert main(words) == 0, line


@pytest.mark.parametrize(
    "name", [n for n in PAGES if blocks(PAGES[n]) and n not in NEEDS_A_CLUSTER]
)
def test_a_pages_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "data").mkdir()
    if name == "README":  # the page on reports plots every shipped run, which is slow
        shutil.copytree(ROOT / "data/baselines/rl2-ml10", tmp_path / "data/baselines/rl2-ml10")
    else:
        (tmp_path / "data/baselines").symlink_to(ROOT / "data/baselines")
    for language, code in blocks(PAGES[name]):
        if language == "sh":
            for line in re.findall(r"(?m)^metarl .*", code):
                run_command(line, tmp_path)
            continue
        named = re.match(r"# (\w+\.\w+)\n", code)
        file = tmp_path / (named[1] if named else "example.py")
        file.write_text(code)
        if language == "python":
            run_python("-W", "ignore", file, cwd=tmp_path)


@pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
