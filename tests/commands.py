"""Running metarl as users do."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

METARL = Path(sys.executable).with_name("metarl")  # unlike `python -m`, it ignores its folder


def run_python(*words, cwd=None):
    command = [sys.executable, *map(str, words)]
    result = subprocess.run(command, capture_output=True, text=True, cwd=cwd, check=False)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def run_metarl(*words, cwd, status=0, env=None):
    """Standard output, or the error if `status` expects one."""
    command = [METARL, *map(str, words)]
    result = subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=env, check=False)
    assert result.returncode == status, result.stderr
    return result.stderr if status else result.stdout


def require(found, package):
    """A system package that `.ci/run` installs. Elsewhere, its tests are skipped without it."""
    if not found:
        (pytest.fail if os.environ.get("METARL_CI") else pytest.skip)(f"needs {package}")
    return found
