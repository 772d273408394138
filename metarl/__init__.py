"""Meta-RL and multi-task RL research on a laptop. `__init__.pyi` lists the public names."""

import os
import sys

# `python -m metarl` searches the current folder first, and that may be someone else's run.
if sys.argv[0] == "-m" and sys.orig_argv[-len(sys.argv)].endswith("metarl"):
    _home = os.path.dirname(__path__[0])  # noqa: PTH120 (pathlib isn't imported yet)
    sys.path[:] = [path for path in sys.path if path != os.getcwd() or path == _home]  # noqa: PTH109

import lazy_loader

__version__ = "0.2.0"

# Names are imported on first use, so that `metarl --help`, workers and users of the engine
# alone don't wait for what they never touch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
