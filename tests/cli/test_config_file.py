import json

import pytest

from metarl import InputError
from metarl.cli.main import main
from metarl.cli.options import Parser
from metarl.cli.train_options import FlagReader, add_main_flags

TYPED = """\
# As people type it.
algorithm: RL2
benchmark: bandit
lr: 3e-4
steps: 2e7
seed: 010
head-sizes: [64, 32]
encoder_sizes: 16 8
normalise_inputs: no
snapshot_mode: none
minutes: null
task_weights: {reach-v3: 2}
"""
READ = {
    "algorithm": "RL2",
    "benchmark": "bandit",
    "learning_rate": 0.0003,
    "steps": 20_000_000,
    "seed": 10,
    "head_sizes": [64, 32],
    "encoder_sizes": [16, 8],
    "normalise_inputs": False,
    "snapshot_mode": "none",
    "minutes": None,
    "task_weights": ["reach-v3=2"],
}


def read(tmp_path, contents, name="a.yaml", flags=""):
    (tmp_path / name).write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    parser, words = Parser(), ["--config", str(tmp_path / name), *flags.split()]
    add_main_flags(parser, log_dir_help="")
    return FlagReader(parser, words).read(parser.parse(words))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_values_are_read_as_meant_however_the_file_was_saved(tmp_path, encoding, newline):
    for name, text in (("a.yml", TYPED), ("a.JSON", json.dumps(READ, indent="\t"))):
        assert read(tmp_path, text.replace("\n", newline).encode(encoding), name) == READ


def test_flags_override_the_file_and_sections_are_optional(tmp_path):
    text = "algorithm: {name: ppo, lr: 0.1}\ntrain: {steps: 5}\nsampler: local"
    expected = {"algorithm": "ppo", "learning_rate": 0.2, "steps": 5, "sampler": "local"}
    assert read(tmp_path, text, flags="--lr 0.2") == expected


@pytest.mark.parametrize(
    "text",
    [
        "usual: &usual {lr: 0.2, steps: 5}\nalgorithm: ppo\n<<: *usual",
        "lr: 0.2\n<<: {algorithm: ppo, Learning-Rate: 0.1, steps: 5}",
        "a: &a {lr: 0.2}\nb: &b {lr: 0.1, steps: 5}\n<<: [*a, *b]\nalgorithm: ppo",
        "a: &a {lr: 0.1, steps: 5}\nb: &b {<<: *a, lr: 0.2}\nalgorithm: {<<: *b, name: ppo}",
    ],
)
def test_a_merge_gives_way_to_what_is_set_beside_it_or_merged_before(tmp_path, text):
    assert read(tmp_path, text) == {"algorithm": "ppo", "learning_rate": 0.2, "steps": 5}


@pytest.mark.parametrize("text", ["-1e3", "-1E+3", "-1_000", "-.1e4", "-1000.", "\u22121000"])
def test_a_negative_number_is_no_flag(tmp_path, text):
    expected = {"algorithm": "ppo", "target_return": -1000}
    assert read(tmp_path, "algorithm: ppo", flags=f"--target-return {text}") == expected
    assert read(tmp_path, f"algorithm: ppo\ntarget_return: {text}") == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<<: usual", "expected a mapping or list of mappings for merging"),
        ("<<: {lr: 1}\n<<: {steps: 1}", "<< is set twice"),
        ("<<: {steps: 1, steps: 2}", "steps is set twice"),
        ("<<: {steps: 1}\nlr: 1\nlearning-rate: 2", "learning_rate is set twice"),
        ("<<: *usual", "can't read .* undefined alias"),
        ("<<: {stpes: 1}", "did you mean 'steps'"),
        ("trian: &unused {steps: 1}", "did you mean 'train'"),
        ("learning_rte: 1", "a.yaml: unknown setting 'learning_rte'; did you mean 'learning_rate'"),
        ("trian: {steps: 1}", "did you mean 'train'"),
        ("steps: 1\nsteps: 2", "steps is set twice"),
        ("lr: 1\nlearning-rate: 2", "learning_rate is set twice"),
        ("steps: 2,000", "steps must be a number, .* got '2,000'"),
        ("lr: 0,001", "got '0,001'"),
        ("head_sizes: 1,024", "got '1,024'"),
        ("steps:", "steps has no value"),
        ("lr: [1, 2]", "takes one value"),
        ("task_heads: maybe", "true or false"),
        ("steps = 5", "must hold settings"),
        ("", "must hold settings"),
        ("a: 1\n\tb: 2", "can't read .* line 2"),
        ("steps: !!python/object/apply:os.getpid []", "takes one value"),
        ("a: " + "[" * 5000, "can't read"),
        pytest.param("#" * 1_000_001, "the limit for a config file", id="huge"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


@pytest.mark.slow
@pytest.mark.parametrize(
    "words", ["rl2 bandit --arms 3", "sac navigation --horizon 10 --slot-steps 15"]
)
def test_a_runs_config_reproduces_it_even_after_a_resume(
    tmp_path, monkeypatch, read_progress, words
):
    monkeypatch.chdir(tmp_path)
    first = "--preset smoke --seed 4 --lr 2e-3 --threads 1 --shards 2 --sampler local --steps 400"
    assert main(["train", *words.split(), *first.split(), "--log-dir", "a"]) == 0
    assert main(["resume", "a", "--steps", "1000", "--sampler", "local"]) == 0
    again = ["train", "--config", "a/config.json", "--sampler", "local", "--log-dir"]
    assert main([*again, "b"]) == main([*again, "c", "--seed", "5"]) == 0
    a, b, c = (read_progress(tmp_path / name) for name in "abc")
    assert a == b != c
    configs = [json.loads((tmp_path / name / "config.json").read_text()) for name in "abc"]
    assert configs[0] == configs[1] and configs[2]["benchmark"]["seed"] == 5
