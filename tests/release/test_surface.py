"""A program that follows a release's documentation keeps working."""

import inspect
import json
import re
from pathlib import Path

import pytest

from tests.release.probes import command
from tests.release.surface import resolve

HERE = Path(__file__).parent
REMOVED_FLAGS = {
    "--backtracks",
    "--kfac-damping",
    "--kfac-decay",
    "--rmsprop-decay",
    "--schedule",
    "--target-noise-clip",
}
REMOVED_SETTINGS = {flag[2:].replace("-", "_") for flag in REMOVED_FLAGS}


def recorded(file):
    return [
        pytest.param(key, value, id=f"{path.parent.name}-{key}")
        for path in sorted(HERE.glob(f"*/{file}"))
        for key, value in json.loads(path.read_text()).items()
    ]


@pytest.mark.parametrize(("name", "then"), recorded("names.json"))
def test_a_documented_name_exists_and_takes_its_arguments(name, then):
    found = resolve(name)
    if then is None:
        return
    now = inspect.signature(found)
    if next(iter(now.parameters), None) == "self":
        now = now.replace(parameters=list(now.parameters.values())[1:])
    positional = then["positional"]
    keywords = [each for each in then["keywords"] if each not in REMOVED_SETTINGS]
    assert list(now.parameters)[: len(positional)] == positional
    now.bind(*positional, **dict.fromkeys(keywords))
    now.bind(
        *(each for each in positional if each in then["required"]),
        **{each: None for each in keywords if each in then["required"]},
    )


@pytest.mark.parametrize(("words", "flags"), recorded("flags.json"))
def test_a_command_still_offers_its_flags_or_the_changelog_names_them(words, flags):
    offered = set(re.findall(r"--[a-z-]+", command(f"{words} --help")))
    gone = set(flags.split()) - offered
    assert gone <= REMOVED_FLAGS
    for flag in gone:
        assert f"`{flag}`" in (HERE.parents[1] / "CHANGELOG.md").read_text()
