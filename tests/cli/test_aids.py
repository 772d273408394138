"""Training aids on the command line, in config files and in sweeps."""

import json
import sys
from pathlib import Path

import pytest

from metarl.aids.config import as_flags
from metarl.cli import sweep
from metarl.cli.main import main

OURS = '''
import dataclasses

import numpy as np
import torch

import metarl


class Linear(metarl.Agent):
    def __init__(self, spec):
        super().__init__(spec)
        self.mean = torch.nn.Linear(spec.observation_size, spec.action_size)

    def initial_state(self, families):
        return {}

    def act(self, memory, observations, rng):
        means = self.mean(torch.as_tensor(observations).float()).detach().numpy()
        return means + (0 if rng is None else rng.normal(size=means.shape)), {}, memory


@dataclasses.dataclass(frozen=True)
class PlainConfig:
    learning_rate: float = 0.01


class Plain(metarl.Algorithm):
    """REINFORCE, with no word of any aid."""

    config_type = PlainConfig

    def build(self):
        self.agent = Linear(self.benchmark.spec)
        self.optimiser = torch.optim.Adam(self.agent.parameters(), self.config.learning_rate)

    def train_epoch(self, sampler, progress):
        shards = sampler.start(self.agent, self.benchmark.train.sample(2), self.rng)
        batch = sampler.collect(self.agent, shards)[0]
        means = self.agent.mean(torch.as_tensor(batch.observations).float())
        errors = (means[:, : batch.actions.shape[1]] - torch.as_tensor(batch.actions)).square()
        self.optimiser.zero_grad()
        (errors.sum(-1) * torch.as_tensor(batch.rewards)).mean().backward()
        self.optimiser.step()
        seen = {"Inputs": means.new_tensor(batch.observations.shape[-1]).item()}
        return metarl.EpochResult.of(batch, seen | {"Reward": float(batch.rewards.sum())})


class Namesake(Plain):
    @dataclasses.dataclass(frozen=True)
    class config_type(PlainConfig):
        disguise: str = "hat"


class Tip(metarl.Aid):
    def __init__(self, amount: float = 1.0):
        self.amount = amount

    def rewards(self, batch):
        return batch.rewards + self.amount
'''
REACH = "mt1:reach-v3"
QUICK = "--shards 1 --threads 1 --evaluation-goals 0"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "aided.py").write_text(OURS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("aided", None)


@pytest.fixture
def command(capsys):
    def run(words, status=0):
        capsys.readouterr()
        assert main(words.split()) == status, capsys.readouterr().err
        return capsys.readouterr()[bool(status)]

    return run


@pytest.fixture
def dry_run(command):
    def config_of(words, save_as=None):
        printed = command(f"train {words} --dry-run")
        if save_as:
            Path(save_as).write_text(printed)
        return json.loads(printed)

    return config_of


@pytest.fixture
def swept(monkeypatch, command):
    """The flags of a sweep's runs, by their combination's name. No run starts."""

    def flags_of(words):
        jobs = []
        monkeypatch.setattr(sweep, "run_jobs", lambda some, at_once: jobs.extend(some))
        command(f"sweep {words} --seeds 0")
        return {job.directory.parent.name: job.flags for job in jobs}

    return flags_of


def in_use(config):
    return as_flags(config["aids"])


def test_a_built_in_has_its_tuned_aids_and_an_algorithm_from_scratch_none(dry_run):
    assert "critic-sees-goal" in in_use(dry_run("rl2 navigation"))
    assert in_use(dry_run("rl2 navigation --aids NONE")) == []
    assert in_use(dry_run("aided:Plain navigation")) == []
    for algorithm in ("rl2", "aided:Plain"):
        config = dry_run(f"{algorithm} navigation --aids none --action-repeat 3")
        assert in_use(config) == ["action-repeat 3"]


@pytest.mark.parametrize(
    "text",
    [
        "aids: none\naction_repeat: 3",
        "aids: {name: none, action-repeat: 3}",
        "aids:\n  action_repeat: 3\n  critic_sees_goal: no\n  task_sampler: even\n  aux_loss: []",
    ],
)
@pytest.mark.parametrize("algorithm", ["rl2", "aided:Plain"])
def test_a_file_gives_aids_flat_or_in_a_section_and_a_typed_set_wins(algorithm, text, dry_run):
    Path("a.yaml").write_text(text)
    words = f"{algorithm} navigation --config a.yaml"
    assert in_use(dry_run(words)) == ["action-repeat 3"]
    assert in_use(dry_run(f"{words} --aids none")) == []


def test_the_sections_of_a_config_json_can_be_copied_into_a_file(dry_run):
    config = dry_run("rl2 navigation --aux-loss reward goal --action-repeat 2")
    sections = {name: config[name] for name in ("algorithm", "aids", "benchmark")}
    Path("a.json").write_text(json.dumps(sections))
    assert dry_run("--config a.json") == config


def test_a_set_typed_over_a_runs_config_wins_and_the_discount_follows(dry_run):
    words = "rl2 navigation --action-repeat 2 --discount 0.81 --aux-loss reward goal"
    recorded = dry_run(words, save_as="run.json")
    assert dry_run("--config run.json") == recorded
    plain = dry_run("--config run.json --aids none")
    assert in_use(plain) == [] and plain["algorithm"]["aux_loss"] == ["reward"]
    assert plain["algorithm"]["discount"] == pytest.approx(0.9)
    typed = dry_run("--config run.json --aids none --discount 0.5 --critic-sees-goal")
    assert in_use(typed) == ["critic-sees-goal"] and typed["algorithm"]["discount"] == 0.5


@pytest.mark.slow
@pytest.mark.parametrize("aids", ["none", "all"])
def test_a_set_over_a_tuned_runs_config_is_that_set_on_the_command(aids, dry_run):
    dry_run("rl2 ml10", save_as="run.json")
    assert dry_run(f"--config run.json --aids {aids}") == dry_run(f"rl2 ml10 --aids {aids}")


@pytest.mark.slow
def test_the_aids_section_of_a_printed_config_can_be_edited(dry_run, caplog):
    words = "rl2 metaworld --train-families reach-v3 push-v3 --test-families door-open-v3"
    config = dry_run(f"{words} --preset smoke --aids none --task-sampler unsolved --aux-loss goal")
    assert in_use(config) == ["task-sampler unsolved", "aux-loss goal"]
    config["aids"] |= {"task_sampler": "even", "aux_loss": [], "success_bonus": 2}
    Path("run.json").write_text(json.dumps(config))
    assert in_use(dry_run("--config run.json")) == ["success-bonus 2"]
    assert sum('that under "aids" wins' in message for message in caplog.messages) == 2


@pytest.mark.slow
def test_an_algorithm_from_scratch_takes_all_the_aids_to_resume_and_evaluate(
    command, read_progress
):
    words = f"train aided:Plain {REACH} {QUICK} --steps 900"
    assert "  aids: none\n" in command(f"{words} --log-dir plain")
    assert "  aids: action-repeat " in command(f"{words} --aids all --log-dir whole")
    command(f"{words} --aids all --log-dir broken --minutes 1e-9")
    assert "  aids: action-repeat " in command("resume broken --trust-code")
    command("train --config whole/config.json --trust-code --log-dir again")
    plain, whole, broken, again = (
        read_progress(Path(run)) for run in ("plain", "whole", "broken", "again")
    )
    assert whole == broken == again and len(whole) > 1
    assert float(whole[0]["Learner/Inputs"]) > float(plain[0]["Learner/Inputs"]) == 39

    recorded = json.loads(Path("whole/config.json").read_text())
    scored = json.loads(command("evaluate whole --trust-code --goals 1 --episodes 1 --json"))
    assert scored["aids"] == recorded["aids"] and "offsets" in in_use(recorded)
    command("train --config whole/config.json --trust-code --aids none --log-dir stripped")
    assert read_progress(Path("stripped")) == plain


@pytest.mark.parametrize("algorithm", ["aided:Plain", "rl2"])
def test_a_users_aid_brings_its_flags_and_needs_trust(algorithm, command, dry_run):
    config = dry_run(f"{algorithm} navigation --aid aided:Tip --aid-amount 2", save_as="run.json")
    assert config["aids"].items() >= {"aid": ["aided:Tip"], "aid_amount": 2}.items()
    assert "aided:Tip" in command("train --config run.json", status=2)
    assert dry_run("--config run.json --trust-code") == config
    assert dry_run("--config run.json --trust-code --aid-amount 3")["aids"]["aid_amount"] == 3
    for flags in ("--aid", "--aids none"):
        assert "aid_amount" not in dry_run(f"--config run.json --trust-code {flags}")["aids"]


def test_a_users_aid_changes_what_is_learned_from_and_not_the_logged_return(command, read_progress):
    Path("a.yaml").write_text("aid: aided:Tip\naid_amount: 10")
    words = f"train aided:Plain navigation --horizon 5 --steps 1 {QUICK}"
    command(f"{words} --log-dir plain")
    assert "  aids: aid aided:Tip\n" in command(f"{words} --config a.yaml --log-dir tipped")
    [plain], [tipped] = (read_progress(Path(run)) for run in ("plain", "tipped"))
    assert tipped["Average/AverageReturn"] == plain["Average/AverageReturn"]
    assert float(tipped["Learner/Reward"]) == pytest.approx(float(plain["Learner/Reward"]) + 100)
    for words in ("evaluate tipped", "resume tipped", "train --init-from tipped"):
        assert "aided:Tip" in command(words, status=2)


def test_a_users_setting_with_an_aids_name_stays_theirs(dry_run):
    config = dry_run("aided:Namesake navigation --disguise wig", save_as="run.json")
    assert config["algorithm"]["disguise"] == "wig" and "disguise" not in config["aids"]
    assert dry_run("--config run.json --trust-code --aids none") == config


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("rl2 navigation --aids some", "did you mean 'none'"),
        ("aided:Plain navigation --critic-sees-goal", "can't take the aid critic_sees_goal"),
        ("aided:Plain navigation --action-repeat 0", "action_repeat must be at least 1"),
        ("aided:Plain navigation --aid Tip", "aid takes MODULE:NAME"),
        ("aided:Plain navigation --aid aided:Tip --aid-amont 1", "did you mean --aid-amount"),
        ("aided:Plain navigation --aid aided:PlainConfig", "must give a metarl.Aid"),
        ("aided:Plain navigation --aux-loss goal", "--aux-loss doesn't apply to aided:Plain"),
    ],
)
def test_an_aid_that_cannot_be_had_is_refused_in_words(words, message, command):
    assert message in command(f"train {words} --shards 1", status=2)


@pytest.mark.parametrize("algorithm", ["aided:Plain", "rl2"])
def test_a_typed_aid_with_no_effect_is_warned_of_and_not_recorded(algorithm, dry_run, caplog):
    assert in_use(dry_run(f"{algorithm} navigation --aids none --frame-differences")) == []
    assert caplog.messages == [
        "warning: --frame-differences has no effect with observations that have no previous frame"
    ]


def test_a_sweep_compares_the_sets_for_any_algorithm(swept):
    runs = swept("rl2,aided:Plain navigation --grid aids=none,all --action-repeat 2")
    assert len(runs) == 4
    for name, flags in runs.items():
        assert name.endswith(f"_aids={flags['aids']}") and flags["action_repeat"] == 2


def test_a_sweeps_set_wins_over_a_runs_config(swept, dry_run):
    dry_run("rl2 navigation --action-repeat 2 --discount 0.81", save_as="run.json")
    runs = swept("--config run.json --grid aids=none,all") | swept("--config run.json --aids none")
    assert len(runs) == 3
    for flags in runs.values():
        assert "action_repeat" not in flags and flags["discount"] == pytest.approx(0.9)


@pytest.mark.slow
def test_a_sweeps_runs_record_their_sets(command):
    words = "rl2 navigation --horizon 5 --preset smoke --steps 1 --seeds 0 --log-dir out"
    command(f"sweep {words} --grid aids=none,all")
    used = {
        aids: in_use(json.loads(path.read_text()))
        for aids in ("none", "all")
        for path in Path("out").glob(f"*aids={aids}/seed-0/config.json")
    }
    assert used == {"none": [], "all": ["critic-sees-goal"]}


def test_the_list_names_the_aids(command):
    listed = command("list")
    assert all(word in listed for word in ("--aids none|all", "--no-orientations", "metarl.Aid"))
