"""Gymnasium ids, some of which an optional package registers."""

import contextlib
import difflib
import importlib
import io
import re
from collections.abc import Sequence

from metarl.errors import InputError, require_choice

# For each extra in setup.cfg: how its ids begin, and what they import.
_EXTRAS = {
    "atari": (r"ale/|\w+noframeskip-", ("ale_py", "cv2")),
    "robotics": (
        r"fetch(reach|push|slide|pick)|hand(reach|manipulate)|adroithand|(point|ant)maze_|franka",
        ("gymnasium_robotics",),
    ),
    "popgym": (r"popgym-", ("popgym",)),
    "minigrid": (r"minigrid-|babyai-", ("minigrid",)),
}
# Atari's older ids, such as Breakout-v4, look like any other.
_MAY_BE_ATARI = r"[a-z]+(-ram)?(deterministic)?-v[045]"
_LEAST_LIKENESS = 0.7  # any two ids have their "-v" in common


def find_id(kind: str, name: str, others: Sequence[str] = ()) -> str:
    """The Gymnasium id, or the name among `others`, that `name` spells in any letter case."""
    import gymnasium

    spelling = name.strip().lower()
    hint = ""
    for extra, (beginning, _) in _EXTRAS.items():
        if re.match(beginning, spelling):
            _register(name, extra)
    if re.fullmatch(_MAY_BE_ATARI, spelling) and spelling not in map(str.lower, gymnasium.registry):
        try:
            _register("An Atari game", "atari")
        except InputError as error:
            hint = f" {error}."
    known = {each.lower(): each for each in (*others, *gymnasium.registry)}
    if spelling in known or not re.search(r"-v\d+$", spelling):
        return require_choice(kind, name, known.values())
    close = [each for each in known if each == f"ale/{spelling}"]
    close += difflib.get_close_matches(spelling, known, cutoff=_LEAST_LIKENESS)
    guess = f"; did you mean {known[close[0]]!r}?" if close else "."
    raise InputError(
        f"unknown {kind} {name!r}{guess}{hint} Another package's id is written MODULE:{name}"
    )


def _register(wanting: str, extra: str) -> None:
    for module in _EXTRAS[extra][1]:
        try:
            # gymnasium_robotics prints a notice of its own, and pygame a greeting.
            with (
                contextlib.redirect_stderr(said := io.StringIO()),
                contextlib.redirect_stdout(said),
            ):
                importlib.import_module(module)
        except ModuleNotFoundError as error:
            raise InputError(
                f'{wanting} needs {error.name}; in metarl\'s folder, run: pip install ".[{extra}]"'
            ) from None
