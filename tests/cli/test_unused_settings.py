import pytest
import torch

from metarl import make_benchmark
from metarl.cli.main import main
from metarl.cli.options import unused_settings
from metarl.config import flat_keys, unused
from metarl.registry import ALGORITHMS, config_class
from metarl.training.plan import RUN_SETTINGS
from tests.toys import smoke, train

TOLD = ("task_input", "told_families")
EVERY = [*RUN_SETTINGS, *map(config_class, ALGORITHMS)]
QUICK = ["--preset", "smoke", "--steps", "1", "--threads", "1", "--horizon", "5"]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def warnings(caplog, words, *flags):
    caplog.clear()
    assert main([*words.split(), *flags]) == 0
    return sorted(message.removeprefix("warning: ") for message in caplog.messages)


@pytest.mark.slow
def test_unused_settings_are_warned_of_from_the_line_and_from_a_file(tmp_path, caplog):
    (tmp_path / "a.yaml").write_text("core_size: 8\nsnapshot_gap: 2\nlr: 0.1")
    words = "train ppo CartPole-v1 --config a.yaml --vime-eta 0.1 --sampler local --workers 2"
    assert warnings(caplog, words, "--initial-std=1", "--log-dir=run", *QUICK) == [
        "--core-size has no effect with --core mlp",
        "--initial-std has no effect with discrete actions",
        "--snapshot-gap has no effect with --snapshot-mode last",
        "--vime-eta has no effect with --vime off",
        "--workers has no effect with --sampler local",
    ]
    # A run's own file lists every setting, and nobody chose those.
    assert warnings(caplog, "train --config run/config.json --vime-updates 1") == [
        "--vime-updates has no effect with --vime off"
    ]
    for command in ("resume", "evaluate"):
        assert warnings(caplog, f"{command} run --sampler local --workers 2") == [
            "--workers has no effect with --sampler local"
        ]


@pytest.mark.slow
def test_flags_that_others_or_the_preset_put_to_work_get_none(caplog):
    words = "train ppo Pendulum-v1 --vime forward --vime-updates 1 --core gru --core-size 8"
    assert warnings(caplog, words, "--initial-std=1", *QUICK) == []
    words = "train dqn CartPole-v1 --importance-exponent 0.5 --steps 1 --collections 1 --horizon 5"
    assert warnings(caplog, words) == []


def test_every_case_names_real_settings_and_values():
    known = [own for kind in EVERY for own in flat_keys.own_settings(kind).values()]
    facts = {*unused.benchmark_facts(make_benchmark("bandit")), *unused.NO_IMAGE}
    for name, wanted in (x for own in known for case in own.no_effect_with for x in case.items()):
        if name not in facts:
            [other, *_] = (own for own in known if own.name == name)
            for value in wanted if isinstance(wanted, set) else [wanted]:
                assert other.checked(value) == value


def another(own, value):
    if own.choices:
        return next(choice for choice in reversed(own.choices) if choice != value)
    if own.many:
        return ("Pendulum-v1", "other") if own.kind is str else tuple(size + 1 for size in value)
    if own.kind is int:
        return (value or 0) + 1
    return not value if own.kind is bool else value / 2 + 0.125


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "benchmark", "settings"),
    [
        ("ppo", "CartPole-v1", {"final_learning_rate_scale": 1}),
        ("ppo", "Pendulum-v1", {"core": "transformer", "core_size": 8, "entropy_bonus": 0}),
        ("trpo", "Pendulum-v1", {}),
        ("rl2", "navigation", {"critic": "linear"}),
        ("maml", "navigation", {}),
        ("pearl", "navigation", {"posterior_episodes": 0, "learn_temperature": False}),
        ("td3", "Pendulum-v1", {"target_noise": 0, "warmup_steps": 0}),
        ("ddpg", "Pendulum-v1", {"noise_std": 0}),
        ("sac", "Pendulum-v1", {"task_input": "none", "task_heads": False}),
        ("dqn", "CartPole-v1", {"priority_exponent": 0}),
    ],
)
def test_what_is_said_to_have_no_effect_has_none(name, benchmark, settings):
    def trained(**changes):
        algorithm = smoke(name, make_benchmark(benchmark, horizon=10), **settings | changes)
        train(algorithm, 3)
        return algorithm

    usual, known = trained(), flat_keys.own_settings(config_class(name))
    # Not those that are themselves why another has none.
    causes = unused_settings(known.keys() - settings.keys(), algorithm=usual)
    changes = {key: another(known[key], getattr(usual.config, key)) for key in causes}
    # Apart, since some of their combinations are refused.
    apart = [{key: changes.pop(key)} for key in TOLD if key in changes]
    assert changes
    for each in (changes, *apart):
        weights = trained(**each).agent.state_dict()
        torch.testing.assert_close(weights, usual.agent.state_dict(), rtol=0, atol=0)
