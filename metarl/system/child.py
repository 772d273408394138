"""A child process that runs a metarl command, and can't outlive this one. Quick to import."""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import metarl


def start_child(words: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
    # Unless metarl itself is there, nothing may be imported from the current folder unasked.
    safe = [] if Path(metarl.__file__).parents[1] == Path.cwd() else ["-P"]
    command = [sys.executable, *safe, "-m", "metarl.cli.child", *words]
    return subprocess.Popen(command, stdin=subprocess.PIPE, **options)
