"""Weights & Biases itself, offline: it contacts no host."""

import csv
import json
import os
import struct
import subprocess
import sys
from importlib import metadata

import pytest

from metarl.cli.main import main
from tests.reporting.runs import write_run

SMALL = [
    "rl2",
    "bandit",
    "--preset=smoke",
    "--sampler=local",
    "--shards=1",
    "--threads=1",
    "--wandb",
]
_BLOCK, _HEADER = 32768, 7


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("WANDB_")]:
        monkeypatch.delenv(name)
    settings = {"MODE": "offline", "ERROR_REPORTING": "false", "PROJECT": "paper"}
    settings |= dict.fromkeys(["X_DISABLE_STATS", "X_DISABLE_MACHINE_INFO"], "true")
    settings |= dict.fromkeys(["CACHE_DIR", "CONFIG_DIR", "DATA_DIR"], str(tmp_path / "home"))
    for name, value in settings.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    monkeypatch.chdir(tmp_path)


def launch(*words):
    """In a process of its own, with which W&B's service ends."""
    subprocess.run([sys.executable, "-m", "metarl", *words], check=True)


def records_in(path):
    """W&B's file is a LevelDB log: blocks of chunks, each a part of a record."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, at, record = path.read_bytes(), _HEADER, b""
    while at + _HEADER <= len(data):
        if -at % _BLOCK in range(1, _HEADER):
            at += -at % _BLOCK
            continue
        _, size, kind = struct.unpack_from("<IHB", data, at)
        record += data[at + _HEADER : (at := at + _HEADER + size)]
        if kind in (1, 4):  # a whole one, or a last part
            yield Record.FromString(record)
            record = b""


def launches(folder):
    """What each would send: its run, settings, rows and exit code."""

    def values(items):
        return {i.key or i.nested_key[0]: json.loads(i.value_json) for i in items}

    found = []
    for path in sorted(folder.glob("wandb/offline-run-*/*.wandb")):
        records = list(records_in(path))
        run = next(r.run for r in records if r.HasField("run"))
        config = values(item for r in records for item in r.config.update)
        rows = [values(r.history.item) for r in records if r.HasField("history")]
        [code] = (r.exit.exit_code for r in records if r.HasField("exit"))
        found.append((run, config, rows, code))
    return found


@pytest.mark.slow
def test_a_run_and_its_resume_send_every_row_under_one_id(tmp_path):
    launch("train", *SMALL, "--steps=640", "--log-dir=mine")
    launch("resume", "mine", "--steps=960", "--from-epoch=0", "--sampler=local", "--wandb")
    (run, config, rows, code), (again, _, more, _) = launches(tmp_path)
    assert (run.project, run.display_name, run.run_id, code) == ("paper", "mine", again.run_id, 0)
    assert (
        config["algorithm"] == json.loads((tmp_path / "mine/config.json").read_text())["algorithm"]
    )
    logged = csv.DictReader((tmp_path / "mine/progress.csv").read_text().splitlines())
    assert [row["_step"] for row in [*rows, *more]] == [0, 1, 2, 3]  # the second is sent again
    for sent, row in zip([rows[0], *more], logged, strict=True):
        expected = {name: float(value) for name, value in row.items() if value}
        assert {name: sent[name] for name in sent if name[0] != "_"} == pytest.approx(expected)


@pytest.mark.slow
def test_a_sweeps_run_is_grouped_by_its_combination(tmp_path):
    launch("sweep", *SMALL, "--steps=1", "--seeds", "3")
    runs = [(run.run_group, run.display_name, len(rows)) for run, _, rows, _ in launches(tmp_path)]
    assert runs == [("rl2-bandit", "rl2-bandit/seed-3", 1)]


@pytest.mark.slow
def test_a_run_that_fails_is_marked(tmp_path):
    (tmp_path / "broken.py").write_text(
        "import metarl\n"
        "class Broken(metarl.RL2):\n"
        "    def train_epoch(self, *arguments): raise metarl.MetaRLError('broken')\n"
    )
    with pytest.raises(subprocess.CalledProcessError):
        launch("train", "broken:Broken", *SMALL[1:])
    assert [code for *_, code in launches(tmp_path)] == [1]


def test_it_is_refused_without_the_package_and_inside_a_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(write_run(tmp_path / "theirs", 0, {"x": 1}))
    assert main(["train", *SMALL, f"--log-dir={tmp_path / 'mine'}"]) == 2
    assert "start from another folder" in capsys.readouterr().err

    def version(name, real=metadata.version):
        return real("no such package" if name == "wandb" else name)

    monkeypatch.setattr(metadata, "version", version)
    monkeypatch.chdir(tmp_path)
    for command in ("train", "sweep"):
        assert main([command, *SMALL]) == 2
        assert 'pip install ".[wandb]"' in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["theirs"]
