"""Gymnasium ids that an optional package registers."""

import contextlib
import importlib
import io
import re

from metarl.errors import InputError

# For each extra in setup.cfg: how its ids begin, and what they import.
_EXTRAS = {
    "atari": (r"ale/|\w+noframeskip-", ("ale_py", "cv2")),
    "robotics": (
        r"fetch(reach|push|slide|pick)|hand(reach|manipulate)|adroithand|(point|ant)maze_|franka",
        ("gymnasium_robotics",),
    ),
}


def register_extra(env_id: str) -> None:
    for extra, (beginning, modules) in _EXTRAS.items():
        for module in modules if re.match(beginning, env_id.strip().lower()) else ():
            try:
                # gymnasium_robotics prints a notice about environments of its own.
                with contextlib.redirect_stderr(io.StringIO()):
                    importlib.import_module(module)
            except ModuleNotFoundError as error:
                raise InputError(
                    f"{env_id} needs {error.name}; in metarl's folder, run: "
                    f'pip install ".[{extra}]"'
                ) from None
