"""Keeping matplotlib from obeying a file that came with someone else's runs. Quick to import."""

import contextlib
import importlib
from pathlib import Path


def ignore_matplotlibrc_here() -> None:
    """Import matplotlib from another folder, if this one has a matplotlibrc.

    matplotlib reads that file once, when it is imported, and the file can name a module to import
    or start LaTeX. Any folder may have come with runs, not only a run's own. The user's file, in
    matplotlib's config folder or named by MATPLOTLIBRC, still counts.
    """
    if Path("matplotlibrc").exists():
        with contextlib.chdir(Path(__file__).parent):
            importlib.import_module("matplotlib")
