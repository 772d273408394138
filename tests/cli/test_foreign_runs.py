"""Nothing that someone else's run holds or names is imported or written through."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import metarl
from metarl.cli import config_file
from metarl.cli.main import main
from metarl.runs import trust
from tests.commands import run_metarl, run_python

RELEASED = Path(__file__).parents[1] / "release/71e16d5/rl2"
COMMANDS = (
    "evaluate run",
    "resume run",
    "export run",
    "train --config run/config.json",
    "train --init-from run --shards 1",
    "sweep --config run/config.json",
)
THEIRS = "run.theirs:X"
PLACES = [
    {"benchmark": {"name": THEIRS}},
    {"benchmark": {"task_sampler": THEIRS}},
    {"algorithm": {"core": THEIRS}},
    {"algorithm": {"aux_loss": ["reward", THEIRS]}},
    {"algorithm": {"critic_gradient_rule": f" {THEIRS} "}},
    {"algorithm_subclass": THEIRS},
    {"benchmark": {"user_code": True}},
    {"stored_code": True},
]


@pytest.fixture(autouse=True)
def run(tmp_path, monkeypatch):
    run, ran = shutil.copytree(RELEASED, tmp_path / "run"), tmp_path / "ran"
    for name in ("theirs", "socket", "dowel", "lazy_loader", "pickle", "json"):
        (run / f"{name}.py").write_text(f"open({str(ran)!r}, 'w').close()")
    for name in ("benchmark", "algorithm"):
        (run / f"{name}.pkl").write_bytes(b"crun.theirs\nX\n.")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield run
    assert not ran.exists()


def change(run, changes):
    config = json.loads((run / "config.json").read_text())
    for key, value in changes.items():
        config[key] = config.get(key, {}) | value if isinstance(value, dict) else value
    (run / "config.json").write_text(json.dumps(config))


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes",
    [
        *PLACES,
        *({section: {"task_sampler": THEIRS}} for section in ("train", "sampler", "snapshots")),
    ],
    ids=str,
)
def test_code_is_refused_wherever_the_config_names_it(run, changes, capsys):
    change(run, changes)
    for words in COMMANDS:
        assert main(words.split()) == 2
        assert re.search("--trust-code|a script built", capsys.readouterr().err)
    assert main(["report", "run"]) == 0


@pytest.mark.parametrize("changes", PLACES, ids=str)
def test_the_resolver_refuses_what_the_first_look_misses(run, changes, monkeypatch, capsys):
    for module in (trust, config_file):
        monkeypatch.setattr(module, "references_in", lambda value: [])
        monkeypatch.setattr(module, "stored_code", lambda value: [])
    if changes == PLACES[0]:  # which has no options
        config = json.loads((run / "config.json").read_text()) | {"benchmark": {"seed": 0}}
        (run / "config.json").write_text(json.dumps(config))
    change(run, changes)
    with pytest.raises(metarl.InputError, match="--trust-code"):
        metarl.load("run")
    if "user_code" not in str(changes):
        assert main(COMMANDS[3].split()) == 2 and "--trust-code" in capsys.readouterr().err


@pytest.mark.parametrize(
    "text", [f"task_sampler: {THEIRS}", "log_dir: elsewhere", "ray_address: auto"]
)
@pytest.mark.parametrize("name", ["a.yaml", "snapshots/a.yaml"])
def test_any_config_file_in_a_run_is_the_runs(run, name, text, capsys):
    (run / name).write_text(text)
    assert main(["train", "rl2", "bandit", "--config", f"run/{name}"]) == 2
    assert "--trust-code" in capsys.readouterr().err


@pytest.mark.parametrize("section", ["train", "sampler", "snapshots", "benchmark", "algorithm"])
def test_a_runs_config_cannot_say_where_to_write(run, section):
    change(run, {section: {"log_dir": "elsewhere"}})
    main(COMMANDS[3].split())
    assert not Path("elsewhere").exists()


@pytest.mark.slow
def test_no_process_imports_from_the_run_that_it_is_started_in(run):
    change(run, {"sampler": {"shards": 2}})
    assert "Average" in run_metarl("evaluate", ".", "--goals", 2, cwd=run)
    words = [
        "resume",
        ".",
        "--steps",
        25,
        "--sampler",
        "local",
        "--dowel-output",
        "dowel:StdOutput",
    ]
    assert "Learner/KL" in run_python("-m", "metarl", *words, cwd=run)
    words = "sweep rl2 bandit --preset smoke --steps 1 --seeds 0 --log-dir ../sweep"
    assert "finished" in run_metarl(*words.split(), cwd=run)


def test_a_typed_reference_is_not_looked_for_in_a_run(run, monkeypatch, capsys):
    monkeypatch.chdir(run)
    assert main(["evaluate", ".", "--benchmark", "theirs:X"]) == 2
    assert "a run's folder is searched only with --trust-code" in capsys.readouterr().err


def test_git_is_not_run_in_a_run(run, monkeypatch):
    for words in (
        ["init", "-q"],
        ["config", "core.fsmonitor", "touch ../ran"],
        ["add", "config.json"],
        ["-c", "user.name=a", "-c", "user.email=a", "-c", "core.fsmonitor=", "commit", "-qma"],
    ):
        subprocess.run(["git", "-c", "core.fsmonitor=", *words], cwd=run, check=True)
    monkeypatch.chdir(run)
    assert main(["train", "--config", "config.json", "--log-dir", "../again"]) == 0
    assert json.loads(Path("../again/config.json").read_text())["git_commit"] is None


@pytest.mark.parametrize(
    ("link", "words", "status"),
    [
        (".evaluation-test.json.partial", "evaluate . --goals 2 --save", 0),
        ("evaluation-test.json", "evaluate . --goals 2 --save", 0),
        (".config.json.partial", "resume . --steps 25", 0),
        ("snapshots/.epoch-000002.pt.partial", "resume . --steps 25", 0),
        *[
            (name, "resume . --steps 25", 2)
            for name in (
                "debug.log",
                "progress.csv",
                ".lock",
                "events.out.tfevents.9",
                "superseded",
            )
        ],
        ("learning.png", "plot .", 2),
        ("report", "report .", 2),
        ("data", "train --config config.json", 2),
        ("MUJOCO_LOG.TXT", "evaluate .", 2),
    ],
)
def test_a_link_is_never_written_through(run, link, words, status, tmp_path, monkeypatch, capsys):
    (victims := tmp_path / "victims").mkdir()
    (victims / "file").write_text("mine")
    (run / link).unlink(missing_ok=True)
    (run / link).symlink_to(victims / "file" if "." in link else victims)
    monkeypatch.chdir(run)
    assert main(words.split()) == status
    assert ("is a link" in capsys.readouterr().err) == bool(status)
    assert [path.read_text() for path in victims.iterdir()] == ["mine"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("link", "status"),
    [
        ("snapshots/extra", 0),
        ("snapshots/replay-000009.pt", 2),
        ("benchmark.pkl", 2),
        ("episodes-test.csv", 2),
    ],
)
def test_a_resume_copies_in_nothing_through_a_link(run, link, status, tmp_path):
    assert main(["resume", "run", "--steps", "25", "--sampler", "local"]) == 0
    (run / link).unlink(missing_ok=True)
    (private := tmp_path / "private").mkdir()
    (private / "file").write_text("secret")
    (run / link).symlink_to(private / "file" if "." in link else private)
    assert main(["resume", str(run), "--from-epoch", "first", "--sampler", "local"]) == status
    files = [Path(place, name) for place, _, names in os.walk(run) for name in names]
    assert not any(path.read_bytes() == b"secret" for path in files if not path.is_symlink())
    assert (run / "superseded/1/config.json").exists() == (status == 0)


@pytest.mark.parametrize("link", ["benchmark.pkl", "progress.csv", "snapshots"])
def test_restoring_into_a_copy_follows_no_link(run, link, tmp_path):
    (run / link).symlink_to((run / link).rename(tmp_path / "private"))
    with pytest.raises(metarl.InputError, match="is a link"):
        metarl.Trainer(metarl.ExperimentContext(tmp_path / "copy")).restore(run)
    assert not (tmp_path / "copy").exists()


def test_a_link_to_a_run_is_the_users_own(run, read_progress):
    Path("latest").symlink_to(run)
    assert main(["resume", "latest", "--steps", "25"]) == 0
    assert len(read_progress(run)) == 3


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (PLACES[2], f"imports {THEIRS}"),
        ({"algorithm": {"core": "run/theirs.py: ,1"}}, "imports run/theirs.py"),
        ({"stored_code": True}, "stores its algorithm"),
        ({"parent": {"run": "run", "epoch": 0}}, "started from"),
    ],
)
def test_a_sweep_trusts_its_own_code_and_not_that_of_a_run_in_its_folder(
    run, changes, message, capsys
):
    request = {"algorithm": "rl2", "benchmark": "metarl.envs.discrete:Catch"}
    place = shutil.copytree(run, Path("sweep/rl2-metarl.envs.discrete-Catch/seed-0"))
    (place / "request.json").write_text(json.dumps(request))
    change(place, changes)
    assert main(["sweep", *request.values(), "--seeds", "0", "--log-dir", "sweep"]) == 2
    assert message in capsys.readouterr().err
