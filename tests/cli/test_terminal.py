import contextlib
import os
import pty
import re
import subprocess
import termios

import pytest

from tests.commands import METARL, run_metarl

WORDS = ["train", "rl2", "navigation", "--preset", "smoke", "--shards", "1", "--threads", "1"]


@pytest.mark.slow
def test_a_terminal_gets_a_bar_and_a_file_gets_lines(tmp_path):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    shown = b""
    with subprocess.Popen([METARL, *WORDS], cwd=tmp_path, stdout=theirs):
        os.close(theirs)
        with contextlib.suppress(OSError):  # how Linux says that the other end has closed
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert re.search(
        r"100%\|.*ETA 00:00, success \d+%, return \S+, validation success", shown.decode()
    )
    assert shown.count(b"\n") < 8

    lines = run_metarl(*WORDS, cwd=tmp_path).splitlines()
    assert re.fullmatch(r"epoch 0, [\d,]+ steps, success \d+%, return \S+, valid.*", lines[3])
