"""Running metarl as users do."""

import subprocess
import sys


def run_python(*words, cwd=None):
    command = [sys.executable, *map(str, words)]
    result = subprocess.run(command, capture_output=True, text=True, cwd=cwd, check=False)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout
