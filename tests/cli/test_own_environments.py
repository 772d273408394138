"""Wrappers, keywords and recorded spaces, from the command line."""

import json
import sys

import numpy as np
import pytest
from gymnasium import spaces

import metarl
from metarl.cli.main import main
from metarl.tasks.options import parse_keywords

TINY = "--preset smoke --steps 1 --threads 1 --evaluation-goals 0 --horizon 4"
ROOMS = """
import gymnasium, numpy as np
from gymnasium import spaces
open("imported", "w").close()

class Room(gymnasium.Env):
    observation_space = spaces.Dict(at=spaces.Box(0, 1, (2,)), door=spaces.Discrete(2))
    action_space = spaces.Box(5, 10)

    def __init__(self, pay, note=None):
        self.pay = pay
        if note:
            self.observation_space = spaces.Dict(note=spaces.Text(9), **self.observation_space)

    def reset(self, *, seed=None, options=None):
        return {"at": np.zeros(2), "door": 1, "note": "hello"}, {}

    def step(self, action):
        return self.reset()[0], self.pay, False, False, {}

def doubled(env):
    return gymnasium.wrappers.TransformReward(env, lambda reward: 2 * reward)

def plus_one(env):
    return gymnasium.wrappers.TransformReward(env, lambda reward: reward + 1)

def forgetful(env):
    doubled(env)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "rooms.py").write_text(ROOMS)
    yield tmp_path
    sys.modules.pop("rooms", None)


@pytest.fixture
def command(capsys):
    def run(words, status=0):
        capsys.readouterr()
        words = f"{words} {TINY}" if words.startswith("train") else words
        assert main(words.split()) == status, capsys.readouterr().err
        return capsys.readouterr()[bool(status)]

    return run


def scored(command, flags=""):
    return json.loads(command(f"evaluate run --trust-code --json --sampler local {flags}"))[
        "average_return"
    ]


@pytest.mark.slow
def test_keywords_and_wrappers_make_the_environment_in_order_and_again_later(command):
    flags = (
        "--env-keywords pay=3 note=yes! --leave-out note --wrappers rooms:plus_one rooms:doubled"
    )
    command(f"train ppo rooms:Room {flags} --log-dir run")
    assert scored(command) == 4 * 2 * (3 + 1)
    assert scored(command, "--env-keywords pay=0.5 note=1") == 4 * 2 * (0.5 + 1)


def test_a_config_file_gives_keywords_as_a_mapping(command, folder):
    (folder / "room.yaml").write_text("env_keywords:\n  pay: 2e-1\nwrappers: [rooms:doubled]\n")
    command("train ppo rooms:Room --config room.yaml --log-dir run")
    assert scored(command) == pytest.approx(1.6)


@pytest.mark.slow
def test_wrappers_reach_workers(command, read_progress, folder):
    flags = "--wrappers rooms:doubled --workers 1 --env-keywords pay=3"
    command(f"train ppo rooms:Room {flags} --log-dir run")
    assert float(read_progress(folder / "run")[0]["Average/AverageReturn"]) == 24


@pytest.mark.parametrize("wrapper", ["rooms:doubled", " ./rooms.py:doubled", "ml10:doubled"])
def test_a_runs_wrapper_is_imported_only_with_trust(wrapper, command, folder):
    command("train ppo Pendulum-v1 --log-dir run")
    (folder / "ml10.py").write_text(ROOMS)
    config = json.loads((path := folder / "run/config.json").read_text())
    config["benchmark"]["wrappers"] = [wrapper]
    path.write_text(json.dumps(config))
    for words in (
        "evaluate run",
        "resume run --steps 99",
        "export run",
        "train --config run/config.json",
        "train --init-from run",
    ):
        assert ("rename" if "ml10" in wrapper else "--trust-code") in command(words, 2), words
    with pytest.raises(metarl.InputError):
        metarl.load("run")
    assert not (folder / "imported").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("rooms:Room", "needs the argument 'pay'"),
        ("rooms:Room --env-keywords pay=1 size=2", "unexpected keyword argument 'size'"),
        ("rooms:Room --env-keywords pay=1 note=1", "--leave-out note"),
        ("rooms:Room --env-keywords pay=1 --leave-out doors", "did you mean 'door'?"),
        ("rooms:Room --env-keywords pay=1 --leave-out at door", "would see nothing"),
        ("FrozenLake-v1 --env-keywords map_name=9x9", "with map_name=9x9: KeyError"),
        ("Pendulum-v1 --env-keywords g", "KEY=VALUE"),
        ("Pendulum-v1 --env-keywords g=1 g=2", "has g twice"),
        ("Pendulum-v1 --env-keywords g=9,8", "in two ways"),
        ("Pendulum-v1 --env-keywords g=010", "in two ways"),
        ("Pendulum-v1 --env-keywords g=no", "in two ways"),
        ("Pendulum-v1 --env-keywords g=[a,b]", "with text in quotes"),
        ("Pendulum-v1 --wrappers doubled", "expected MODULE:NAME"),
        ("Pendulum-v1 --wrappers rooms:double", "did you mean doubled?"),
        ("Pendulum-v1 --wrappers rooms:forgetful", "returned no environment"),
        ("Pendulum-v1 --wrappers gymnasium.wrappers:TimeLimit", "name a function of yours"),
        ("navigation --wrappers rooms:doubled", "doesn't apply to navigation"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_run(flags, message, command, folder):
    assert message in command(f"train ppo {flags} --log-dir run", 2)
    assert not (folder / "run").exists()


def test_keywords_are_literals_or_text_and_never_code():
    values = {"a": 3e-4, "b": False, "c": None, "d": [1, "x"], "e": "8x8", "f": "1", "g": "exit(1)"}
    pairs = ["a=3e-4", "b=FALSE", "c=null", "d=[1, 'x']", "e = 8x8", "f='1'", "g=exit(1)"]
    assert parse_keywords(pairs) == values
    benchmark = metarl.make_benchmark("Pendulum-v1", env_keywords={"g": 2.5})
    assert benchmark.train.sample(1)[0].make_env().unwrapped.g == 2.5
    with pytest.raises(metarl.InputError, match="can't record"):
        metarl.make_benchmark("Pendulum-v1", env_keywords={"g": np.ones(2)})


def seen_as(at=None, door=None, name="door"):
    at, door = at or spaces.Box(0, 1, (2,)), door or spaces.Discrete(2)
    return "observation_space", spaces.Dict({"at": at, name: door})


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (("action_space", spaces.Box(-50, 50)), "from 5 to 10, and are now 1 numbers, from -50"),
        (("action_space", spaces.Box(5, 10, dtype=np.int64)), "are now 1 integers"),
        (seen_as(name="arch"), "had the entries at, door, and now have the entries arch, at"),
        (seen_as(door=spaces.Discrete(2, start=1)), "entry door was 1 choices, from 0 to 1"),
        (seen_as(door=spaces.MultiBinary(2)), "is now 2 numbers"),
    ],
)
def test_a_run_whose_spaces_have_changed_is_refused(edit, message, command):
    command("train ppo rooms:Room --env-keywords pay=1 --log-dir run")
    setattr(sys.modules["rooms"].Room, *edit)
    for words in ("evaluate run", "resume run --steps 99", "train --init-from run"):
        assert message in command(f"{words} --trust-code", 2)


def test_a_change_that_the_policy_doesnt_feel_is_converted(command, caplog):
    command("train ppo rooms:Room --env-keywords pay=1 --log-dir run")
    seen, room = {"at": [0.5, 1], "door": 1}, sys.modules["rooms"].Room
    before = metarl.load("run", trust_code=True).act(seen)
    room.action_space = spaces.Box(5, 10, (1, 1), np.float64)
    room.observation_space = spaces.Dict(
        [("door", spaces.Discrete(2)), ("at", spaces.Box(0, 2, (2,)))]
    )
    after = metarl.load("run", trust_code=True).act(seen)
    assert after in room.action_space and after.item() == before.item()
    assert "entry at was 2 numbers, from 0 to 1, and is now" in caplog.text


def test_another_environment_with_as_many_inputs_is_refused(command):
    command("train ppo rooms:Room --env-keywords pay=1 --log-dir run")
    other = sys.modules["rooms"].Room(1)
    other.observation_space = spaces.Box(0, 1, (4,))
    with pytest.raises(metarl.InputError, match="had the entries at, door"):
        metarl.load("run", trust_code=True).play(other)
    sys.modules["rooms"].Other = lambda: other
    assert "doesn't fit Other" in command("evaluate run --trust-code --benchmark rooms:Other", 2)
