"""Each page's examples, in order, in one folder. A block that starts with `# NAME` is that file."""

import contextlib
import ctypes.util
import io
import json
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest
import yaml

import metarl
from docs.generate import PAGES as GENERATED
from metarl.cli.main import main
from tests.commands import require, run_metarl

ROOT = Path(__file__).parents[1]
PAGES = {
    page.relative_to(ROOT).as_posix().removeprefix("docs/").removesuffix(".md"): page
    for pattern in ("*.md", "docs/**/*.md", "benchmarks/*.md")
    for page in sorted(ROOT.glob(pattern))
}
# Added to each command, so that it takes seconds.
SMALL = {
    "train": "--preset smoke --steps 1 --shards 1 --threads 1 --evaluation-goals 0",
    "sweep": "--preset smoke --steps 1 --seeds 0",
    "evaluate": "--goals 1 --adaptation-episodes 1 --episodes 1 --sampler local",
    "video": "--steps 8 --size 64 --adaptation-episodes 1",
}
# What each command ends by saying. The others write a file.
DONE = {
    "list": "rl2-ml10",
    "train": r"(Finished|Reached .*) [\d,]+ steps",
    "resume": r"(Finished|Reached .*) [\d,]+ steps|steps already",
    "evaluate": r'Average +-?\d|"average_return": -?\d',
}
NOT_RUN = {"scaling", "CONTRIBUTING", "install"}  # they need a cluster, or run make or pip
MOST_WORDS = 26_000


def blocks(page):
    return re.findall(r"(?s)```(python|yaml|sh)\n(.*?)```", page.read_text("utf-8"))


def run_command(line, folder):
    words = shlex.split(line, comments=True)[1:]
    words += SMALL.get(words[0], "").split()
    if words[0] == "video":  # it must pick its OpenGL before MuJoCo is imported
        require(ctypes.util.find_library("OSMesa"), "libosmesa6")
        out = run_metarl(*words, cwd=folder)
    else:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            assert main(words) == 0, line
        out = printed.getvalue()
    assert re.search(DONE.get(words[0], "Wrote "), out) and not re.search(r"\bnan\b", out), line
    for name in re.findall(r"(?m)^Wrote ([^\s,]+)", out):
        assert (folder / name).stat().st_size > 500, line


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A reader's own, whose modules are forgotten afterwards."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    for file in tmp_path.glob("*.py"):
        sys.modules.pop(file.stem, None)


@pytest.mark.slow
@pytest.mark.parametrize("name", [n for n in PAGES if blocks(PAGES[n]) and n not in NOT_RUN])
def test_a_pages_examples_run(name, folder):
    (folder / "data").mkdir()
    if name == "README":  # the page on reports plots every shipped run, which is slow
        shutil.copytree(ROOT / "data/baselines/rl2-ml10", folder / "data/baselines/rl2-ml10")
    else:
        (folder / "data/baselines").symlink_to(ROOT / "data/baselines")
    for language, code in blocks(PAGES[name]):
        if language == "sh":
            for line in re.findall(r"(?m)^metarl .*", code):
                run_command(line, folder)
            continue
        named = re.match(r"# (\w+\.\w+)\n", code)
        file = folder / (named[1] if named else "example.py")
        file.write_text(code)
        if language == "python":
            runpy.run_path(str(file), run_name="__main__")


@pytest.mark.slow
def test_the_algorithm_from_scratch_scores_what_its_page_says(folder, capsys):
    [code] = [code for _, code in blocks(PAGES["extending"]) if code.startswith("# reinforce.py")]
    (folder / "reinforce.py").write_text(code)
    train = "train reinforce:Reinforce bandit --steps 50000 --shards 1 --evaluation-goals 0"
    assert main([*train.split(), "--threads", "1", "--log-dir", "run"]) == 0
    capsys.readouterr()
    assert main(["evaluate", "run", "--trust-code", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["average_return"] > 6


def test_examples_use_public_names_only():
    for name, page in PAGES.items():
        for code in (code for language, code in blocks(page) if language == "python"):
            assert not re.search(r"(import|from) metarl\.|\._[a-z]|def _[a-z]", code), name


@pytest.mark.slow
@pytest.mark.parametrize("page", GENERATED, ids=lambda page: page.stem)
def test_the_reference_is_current(page):
    assert page.read_text("utf-8") == GENERATED[page](), "run `python docs/generate.py`"


@pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)
def test_named_paths_exist(page):
    named = re.findall(r"`((?:metarl|benchmarks|docs|tests)/[\w./-]*)`", page.read_text("utf-8"))
    assert [path for path in named if not (ROOT / path).exists()] == []


def test_the_citation_is_of_this_version():
    assert yaml.safe_load((ROOT / "CITATION.cff").read_text())["version"] == metarl.__version__


def test_the_manual_stays_short():
    """Words as `wc -w` counts them, without the generated flags and presets."""
    left_out = ("reference/flags", "reference/presets", "benchmarks/")
    counted = [page for name, page in PAGES.items() if not name.startswith(left_out)]
    assert sum(len(page.read_text("utf-8").split()) for page in counted) < MOST_WORDS


def test_no_page_names_a_commit():
    commit = r"\b(?=\d*[a-f])(?=[a-f]*\d)[0-9a-f]{7,40}\b"
    named = {name: re.findall(commit, page.read_text("utf-8")) for name, page in PAGES.items()}
    assert {name: found for name, found in named.items() if found} == {}
