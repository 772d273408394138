"""Seeing what will run: `train --dry-run`, and the defaults in `train --help`."""

import json
import re
from pathlib import Path

import pytest

import metarl
from metarl.cli.main import main
from tests.commands import run_metarl

SMALL = "rl2 bandit --preset smoke --pulls 2 --steps 1"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def dry_run(capsys):
    def config_of(words):
        capsys.readouterr()
        assert main(["train", *words.split(), "--dry-run"]) == 0
        return json.loads(capsys.readouterr().out)

    return config_of


@pytest.fixture
def help_of(capsys, monkeypatch):
    """Each flag's default as the help gives it, or None, in the help's order; and the text."""
    monkeypatch.setenv("COLUMNS", "1000")

    def read(words):
        with pytest.raises(SystemExit, match="0"):
            main(["train", *words.split(), "--help"])
        text = capsys.readouterr().out
        entries = re.findall(r"(?m)^  (--[\w-]+)(.*(?:\n {8}.*)?)", text)
        found = {name: re.search(r"\(default: (.*)\)$", rest) for name, rest in entries}
        return {name: default and default[1] for name, default in found.items()}, text

    return read


def recorded(run):
    return json.loads(Path(run, "config.json").read_text())


@pytest.mark.parametrize(
    "sampling", ["--sampler local", pytest.param("--workers 3", marks=pytest.mark.slow)]
)
def test_a_dry_run_prints_the_config_that_the_run_gets(sampling, dry_run, tmp_path):
    printed = dry_run(f"{SMALL} {sampling} --log-dir deep/run")
    assert not list(tmp_path.iterdir()) and printed["preset"] == "smoke"
    assert main(["train", *f"{SMALL} {sampling} --log-dir run".split()]) == 0
    assert printed == recorded("run")


def test_what_a_dry_run_prints_is_a_config_file_that_keeps_its_preset(dry_run, caplog):
    printed = dry_run(f"{SMALL} --seed 3 --lr 0.01")
    Path("plan.json").write_text(json.dumps(printed))
    assert dry_run("--config plan.json") == printed and not caplog.messages
    assert dry_run("--config plan.json --preset paper") == printed
    assert caplog.messages == ["warning: --preset has no effect with a run's config.json"]


def test_a_dry_run_starts_no_process_and_opens_no_output(dry_run, monkeypatch, tmp_path):
    for name in ("make_sampler", "learners", "logging_to"):
        monkeypatch.delattr(f"metarl.cli.train.{name}")
    config = dry_run(f"{SMALL} --learners 2 --workers 2 --dowel-output dowel:StdOutput")
    assert config["sampler"] == {"shards": 2, "learners": 2} and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "words",
    [
        "sac CartPole-v1",
        "rl2 bandit --log-dir taken",
        "rl2 bandit --workers 100 --shards 100 --memory-gb 8",
        "rl2 bandit --sampler local --dowel-output dowel:Nothing",
        "ppo CartPole-v1 --split validation",
        "gail Pendulum-v1 --demonstrations none.npz",
    ],
)
def test_a_dry_run_refuses_what_the_run_would(words, capsys):
    Path("taken/snapshots").mkdir(parents=True)
    assert main(["train", *words.split()]) == 2
    refusal = capsys.readouterr().err
    assert main(["train", *words.split(), "--dry-run"]) == 2
    assert capsys.readouterr() == ("", refusal)


@pytest.mark.slow
def test_a_users_module_leaves_the_json_and_the_folder_alone(tmp_path):
    Path("loud.py").write_text("import metarl\nprint('hello')\nclass Loud(metarl.RL2): pass")
    Path("a.yaml").write_text("algorithm: loud:Loud\nbenchmark: bandit")
    printed = json.loads(run_metarl("train", "--config", "a.yaml", "--dry-run", cwd=tmp_path))
    assert (printed["algorithm_subclass"], printed["preset"]) == ("loud:Loud", "default")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.yaml", "loud.py"]


def test_a_scripts_run_records_its_preset_if_it_had_one(dry_run):
    recipe = metarl.preset("rl2", metarl.make_benchmark("bandit", pulls=2), "Smoke", steps=1)
    for run, config in (("with", recipe.train), ("without", metarl.TrainConfig(steps=1))):
        trainer = metarl.Trainer(metarl.ExperimentContext(run))
        algorithm = metarl.RL2(recipe.benchmark, recipe.config)
        trainer.train(algorithm, metarl.LocalSampler(shards=1), config)
    assert [recorded(run)["preset"] for run in ("with", "without")] == ["smoke", None]
    assert dry_run("--config without/config.json")["preset"] is None


@pytest.mark.parametrize(
    "words", ["rl2 bandit", "ppo CartPole-v1 --preset smoke --seed 2", "--config a.yaml --arms 3"]
)
def test_the_help_of_a_whole_command_has_the_values_that_it_would_use(words, help_of, dry_run):
    Path("a.yaml").write_text("algorithm: rl2\nbenchmark: bandit\npreset: paper\nlr: 0.125")
    config, defaults = dry_run(words), help_of(words)[0]
    values = {"preset": config["preset"], "seed": config["seed"]}
    for section in ("aids", "algorithm", "train", "sampler", "snapshots"):
        values |= config[section]
    values |= {name: value for name, value in config["benchmark"].items() if name != "seed"}
    del values["name"]
    for name, value in values.items():
        if value not in (None, []):
            text = " ".join(map(str, value)) if isinstance(value, list) else str(value)
            assert defaults["--" + name.replace("_", "-")] == text
    assert "--reward-version" not in defaults  # another benchmark's


def test_help_without_a_benchmark_has_no_default_that_a_preset_may_change(help_of):
    defaults = help_of("rl2")[0]
    assert [defaults[name] for name in ("--steps", "--discount", "--action-repeat")] == [None] * 3
    assert (defaults["--seed"], help_of("rl2 --seed 4")[0]["--seed"]) == ("0", "4")
    assert {"--preset", "--aids", "--steps", "--config", "--dry-run"} <= set([*defaults][:13])
    assert [*defaults][13] == "--action-repeat"


def test_help_for_a_command_that_would_be_refused_says_why(help_of):
    defaults, text = help_of("rl2 metaworld")
    assert defaults["--discount"] is None and "needs train_families" in text


@pytest.mark.parametrize(
    ("words", "option", "value"), [("navigation", "horizon", 7), ("bandit", "arms", 3)]
)
def test_an_edited_option_wins_over_the_spaces_in_the_file(words, option, value, dry_run, caplog):
    config = dry_run(f"rl2 {words} --preset smoke")
    config["benchmark"][option] = value
    Path("plan.json").write_text(json.dumps(config))
    typed = dry_run(f"rl2 {words} --preset smoke --{option} {value}")
    assert dry_run("--config plan.json")["spaces"] == typed["spaces"] != config["spaces"]
    assert not caplog.messages
