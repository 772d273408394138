"""A run's config.json repeats it, however its launches ended."""

import json

import pytest

from metarl.cli.main import main

# 32 steps an epoch.
TRAIN = "train rl2 bandit --preset smoke --pulls 2 --trials 16 --threads 1 --shards 1 --steps 128"
AT_ONCE = "--minutes 1e-9"


def run(words):
    assert main(words.split()) == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "resumes", "epochs"),
    [
        (AT_ONCE, [], 1),
        (AT_ONCE, [""], 4),
        (AT_ONCE, [AT_ONCE, AT_ONCE], 3),
        (AT_ONCE, ["--steps 60", "--steps 200"], 7),
        ("--minutes 60", [], 4),
        ("", ["--steps 150", "--steps 300"], 10),
        ("", [f"--steps 300 {AT_ONCE}"], 5),
        ("--target-return -1e3", [], 1),
        ("--target-return -1e3 --minutes 60", [], 1),
        ("--target-return -1e3", ["--steps 90"], 3),
        ("--target-return -1e3 --evaluation-goals 0", ["--steps 90", "--steps 200"], 7),
        (f"--target-return -1e3 {AT_ONCE}", [f"--steps 200 {AT_ONCE}"], 2),
        ("--snapshot-mode all", ["--steps 150", "--steps 200", "--from-epoch 1 --steps 300"], 10),
    ],
)
def test_one_launch_gives_the_log_of_many(
    first, resumes, epochs, tmp_path, monkeypatch, read_progress
):
    monkeypatch.chdir(tmp_path)
    run(f"{TRAIN} {first} --log-dir a")
    for flags in resumes:
        run(f"resume a {flags}")
    run("train --config a/config.json --log-dir b")
    rows = read_progress(tmp_path / "a")
    assert read_progress(tmp_path / "b") == rows and len(rows) == epochs
    configs = [json.loads((tmp_path / name / "config.json").read_text()) for name in "ab"]
    assert configs[0] == configs[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "change"),
    [
        ("--target-return -1e3", "--target-return 1e3"),
        ("--target-return -1e3 --minutes 60", "--target-return 1e3"),
        (AT_ONCE, "--minutes 60"),
    ],
)
def test_a_changed_run_is_not_cut_where_its_original_stopped(
    first, change, tmp_path, monkeypatch, read_progress
):
    monkeypatch.chdir(tmp_path)
    run(f"{TRAIN} {first} --log-dir a")
    run(f"train --config a/config.json {change} --log-dir b")
    assert [len(read_progress(tmp_path / name)) for name in "ab"] == [1, 4]
