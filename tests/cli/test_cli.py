import json
import shutil
from pathlib import Path

import pytest

import metarl
from metarl.cli.main import main
from tests.commands import run_python

ROOT = Path(__file__).parents[2]
FORMAT_1 = ROOT / "tests/fixtures/format-1"


def smoke(benchmark, run, *flags):
    words = ["train", "rl2", benchmark, "--preset", "smoke", "--threads", "1", "--shards", "2"]
    assert main([*words, "--log-dir", str(run), *flags]) == 0


@pytest.mark.slow
def test_a_seed_fixes_the_log_on_every_back_end(tmp_path, read_progress):
    smoke("ML10", tmp_path / "a", "--seed", "3", "--split", "test")
    smoke("ml10", tmp_path / "b", "--seed", "3", "--split", "test", "--sampler", "local")
    smoke(
        "ml10", tmp_path / "c", "--seed=4", "--sampler=local", "--evaluation-goals=0", "--steps=1"
    )
    a, b, c = (read_progress(tmp_path / name) for name in "abc")
    assert a == b
    assert a[0]["Average/AverageReturn"] != c[0]["Average/AverageReturn"]
    assert "engine: fast" in (tmp_path / "a/debug.log").read_text()

    # A fresh process reproduces the logged evaluation from the snapshot.
    reduced = ["--goals", "1", "--adaptation-episodes", "1", "--episodes", "1", "--sampler=local"]
    result = json.loads(run_python("-m", "metarl", "evaluate", tmp_path / "a", *reduced, "--json"))
    assert result["average_return"] == float(a[-1]["MetaTest/Average/AverageReturn"])
    assert result["protocol"]["reward_version"] == "v2" and "metaworld" in result["versions"]


@pytest.mark.slow
def test_the_reference_engine_trains_and_scores_like_the_fast_one(tmp_path, capsys):
    smoke("mt1:reach-v3", tmp_path, "--engine", "reference", "--sampler", "local", "--steps", "1")
    assert "engine: reference" in capsys.readouterr().out
    returns = {}
    for engine in ("fast", "reference"):
        main(
            [
                "evaluate",
                str(tmp_path),
                "--goals=2",
                "--sampler=local",
                "--json",
                "--engine",
                engine,
            ]
        )
        result = json.loads(capsys.readouterr().out)
        returns[result["protocol"]["engine"]] = result["average_return"]
    assert returns["fast"] == pytest.approx(returns["reference"], rel=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "protocol"),
    [
        ("rl2-trpo tabular-mdp --states 3 --episodes 2", "--goals 8"),
        ("maml navigation --inner-steps 2", "--goals 1 --episodes 1"),
        ("pearl ant-dir --horizon 20", "--goals 1 --adaptation-episodes 1 --episodes 1"),
        ("trpo FrozenLake-v1", ""),
        ("sac metaworld --train-families reach-v3 push-v3 --action-repeat 3", "--goals 1"),
    ],
)
def test_a_fresh_process_repeats_any_algorithms_logged_evaluation(
    words, protocol, tmp_path, read_progress
):
    quick = ["--preset", "smoke", "--threads", "1", "--sampler", "local", "--steps", "1"]
    assert main(["train", *words.split(), *quick, "--log-dir", str(tmp_path)]) == 0
    command = ["evaluate", tmp_path, *protocol.split(), "--sampler", "local", "--json"]
    [row], split, prefix = read_progress(tmp_path), "validation", "MetaValidation"
    if "Evaluation/Average/AverageReturn" in row:
        split, prefix = "train", "Evaluation"
    result = json.loads(run_python("-m", "metarl", *command, "--split", split))
    assert result["average_return"] == float(row[f"{prefix}/Average/AverageReturn"])
    recorded = {"goals", "adaptation_episodes", "adaptation_steps", "episodes", "benchmark", "seed"}
    assert recorded < result["protocol"].keys() and "mujoco" in result["versions"]


def test_help_shows_the_named_algorithms_flags_alone(capsys):
    with pytest.raises(SystemExit):
        main(["train", "maml", "--help"])
    out = capsys.readouterr().out
    assert "--inner-steps" in out and "--max-kl" in out and "--latent-size" not in out


@pytest.mark.slow
@pytest.mark.parametrize("benchmark", ["bandit", "ml1:reach-v3"])
def test_the_paper_preset_trains_and_flags_override_it(tmp_path, benchmark, read_progress):
    flags = ["--preset", "paper", "--trials", "1", "--passes", "1", "--steps", "1e0"]
    smoke(benchmark, tmp_path, *flags, "--sampler", "local", "--evaluation-goals", "0")
    config = json.loads((tmp_path / "config.json").read_text())["algorithm"]
    assert (config["core_size"], config["trials"]) == (256, 1)
    assert read_progress(tmp_path)[0]["Average/NumEpisodes"] == "10"


def test_a_format_1_run_still_opens_and_plays_well(capsys):
    assert main(["evaluate", str(FORMAT_1), "--sampler", "local", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["average_return"] > 6.2  # random play scores 5
    assert set(result) == {
        *("replay_control", "new_goal", "overlap", "cut_by_guessed_horizon"),
        "success_rate",
        "average_return",
        "per_task",
        "training_ranges",
        "adaptation_curve",
        "protocol",
        "versions",
        "success_interval",
        "return_interval",
        "before_adaptation",
        "gain",
        "aids",
    }


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("trian", "did you mean 'train'"),
        ("train rl2", "required: BENCHMARK"),
        ("train rl3 ml10", "did you mean 'rl2'"),
        ("train rl2 bandits", "did you mean 'bandit'"),
        ("train rl2 ml1", "'ml1:reach-v3'"),
        ("train rl2 ml1:raech-v3 --sampler local", "did you mean 'reach-v3'"),
        ("train rl2 ml10 --sead 1", "did you mean --seed"),
        ("train rl2 ml10 --preset smok", "did you mean 'smoke'"),
        ("train rl2 ml10 --core GRUU", "did you mean 'gru'"),
        ("train rl2 ml10 --steps many", "--steps: invalid number value: 'many'"),
        ("train rl2 ml10 --steps 0", "steps must be at least 1"),
        ("train rl2 ml10 --seed -1", "seed must be at least 0"),
        ("train rl2 ml10 --workers 1.5", "workers must be a whole number"),
        ("train rl2 ml10 --discount 1.1", "discount must be at most 1"),
        ("train rl2 ml10 --learning-rate nan", "learning_rate must be a finite number"),
        ("train rl2 ml10 --trials 99999 --sampler local", "limit of 5,000,000 steps a batch"),
        ("train rl2 ml10 --arms 3", "--arms doesn't apply to ml10"),
        ("train ppo Pendulum-v1 --engine fast", "--engine doesn't apply to Pendulum-v1"),
        ("train maml ml10 --clip-range 0.1", "--clip-range doesn't apply to maml"),
        ("train ppo CartPole-v9", "did you mean 'CartPole-v1'"),
        ("train ppo LunarLander-v3", "Gymnasium can't make LunarLander-v3"),
        ("train sac CartPole-v1", "sac needs continuous actions"),
        ("train maml t-maze --sampler local", "maml can't do; try rl2"),
        ("train rl2 ml10 --log-dir run", "already holds a run"),
        ("train rl2 ml10 --log-dir run/config.json", "is a file"),
        ("train rl2 ml10 --device gpu", "unknown device 'gpu'"),
        ("train rl2 ml10 --ray-address auto", "--ray-address needs --sampler ray"),
        (
            "train sac mt1:reach-v3 --replay-size 1e12",
            "336,000.3 GB of memory (replay",
        ),
        ("train rl2 ml10 --trials 9000 --memory-gb 8 --sampler local", "and there is 8.0"),
        ("resume rnu", "no such folder; did you mean run?"),
        ("resume run --from-epoch best", "must be first, last or an epoch"),
        ("resume run --from-epoch 3 --sampler local", "no snapshot of epoch 3; it has 39"),
        ("resume run --steps 0", "steps must be at least 1"),
        ("resume run --shards 3", "unknown flag --shards"),
        ("evaluate rnu", "no such folder; did you mean run?"),
        ("evaluate .", "has no config.json; did you mean run?"),
        ("evaluate run --split tset", "did you mean 'test'"),
        ("evaluate run --goals 0", "goals must be at least 1"),
        ("evaluate run --engine reference", "bandit has no engine"),
        ("evaluate run --benchmark navigation", "the policy takes 1 inputs and acts in Discrete"),
        ("evaluate run --families bandits", "did you mean 'bandit'"),
        ("evaluate run --save --pulls 20", "can't go with --pulls"),
        ("evaluate run --save-episodes e.pkl", "must end in .npz"),
        ("evaluate run --save-episodes no/e.npz", "there is no folder no"),
        ("evaluate run --save-episodes e.npz --episodes 9999 --goals 9999", "limit for saving"),
        ("evaluate run --without reward", "did you mean 'rewards'"),
        ("train rl2 nowhere:thing", "no module nowhere in the current folder"),
        ("train rl2 json:lods", "did you mean loads?"),
        ("train rl2 math:pi", "must be a Benchmark"),
        ("train rl2 ml10 --task-sampler learning", "did you mean 'learning-progress'"),
        ("train rl2 ml10 --task-sampler weighted", "task_weights go together"),
        ("train rl2 ml10 --task-weights reach-v3", "must be FAMILY=WEIGHT"),
        ("train rl2 bandit --task-sampler unsolved --sampler local", "there is only bandit"),
        ("train rl2 metaworld --sampler local", "needs train_families"),
        ("train --config run", "did you mean run/config.json?"),
        ("plot rnu", "did you mean run?"),
        ("plot run --output a.txt", "must end in .png or .svg or .pdf"),
        ("plot run --kind adaptation", "metarl evaluate RUN --save"),
        ("plot run --kind families --x time", "only to learning curves"),
        ("plot run --column Entropy", "did you mean 'Learner/Entropy'"),
        ("report run --metric success", "have logged no success"),
        ("report run --output run/config.json", "is a file"),
        ("video run --output a.avi", "must end in .mp4 or .gif"),
        ("video run --size 1000 --steps 1000", "must be at most 600,000,000"),
        ("sweep rl2 bandit --grid learnig_rate=1,2", "did you mean 'learning_rate'"),
        ("sweep rl2 bandit --grid lr=0.1,-1", "learning_rate must be above 0"),
        ("sweep rl2 bandit --grid lr=0.1 --lr 0.2", "learning_rate is given twice"),
        ("sweep rl2,maml navigation --core gru", "--core doesn't apply to maml"),
        (f"sweep rl2 bandit --grid trials={','.join(map(str, range(1, 400)))}", "limit is 1,000"),
    ],
)
def test_bad_input_gets_one_line(command, message, tmp_path, monkeypatch, capsys):
    shutil.copytree(FORMAT_1, tmp_path / "run")
    monkeypatch.chdir(tmp_path)
    assert main(command.split()) == 2
    out, err = capsys.readouterr()
    assert message in err and err.count("\n") == 1 and not out
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


@pytest.mark.parametrize(
    ("pattern", "damage", "message"),
    [
        ("config.json", lambda data: data[:50], "config.json is damaged"),
        ("config.json", lambda data: b"[]", "no format_version"),
        ("config.json", lambda data: b'{"format_version": 1}', "incomplete"),
        ("config.json", lambda data: b'{"format_version": 99}', "upgrade metarl"),
        ("config.json", lambda data: data.replace(b'"gru"', b'"lstm"'), "doesn't fit"),
        ("snapshots/*", lambda data: data[:999], ".pt is damaged"),
        ("snapshots/*", lambda data: data[:9000] + b"\xff\x01" + data[9002:], ".pt is damaged"),
        ("snapshots/*", lambda data: b"", ".pt is damaged"),
        ("snapshots/*", lambda data: b"hello\n", ".pt is damaged"),
    ],
)
def test_a_damaged_run_is_named(pattern, damage, message, tmp_path, capsys):
    [path] = shutil.copytree(FORMAT_1, tmp_path / "run").glob(pattern)
    path.write_bytes(damage(path.read_bytes()))
    assert main(["evaluate", str(tmp_path / "run")]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    "command",
    ["--help", "list", "train pearl --help", "train ppo --core transformer --trunk paco --help"]
    + [
        f"{name} --help"
        for name in ("resume", "evaluate", "plot", "report", "video", "export", "sweep", "collect")
    ],
)
def test_quick_commands_import_nothing_heavy(command):
    script = f"""
import contextlib, sys
from metarl.cli.main import main
with contextlib.suppress(SystemExit):
    main({command.split()})
print({{"torch", "dowel", "mujoco", "numpy"}} & set(sys.modules))
"""
    out = run_python("-c", script)
    assert out.count("\n") > 5 and out.endswith("set()\n")


@pytest.mark.slow
def test_workers_and_the_engine_stay_light():
    script = """
import sys, metarl
metarl.MetaWorldVectorEnv
assert "torch" not in sys.modules
import metarl.sampling.rollout, metarl.algos.rl2.agent, metarl.envs.metaworld.simulator
print("dowel" in sys.modules)
"""
    assert run_python("-c", script) == "False\n"


def test_every_public_name_loads_and_is_documented():
    reference = (ROOT / "docs/api.md").read_text()
    for name in metarl.__all__:
        assert getattr(metarl, name).__name__.endswith(name) and f"`{name}" in reference
