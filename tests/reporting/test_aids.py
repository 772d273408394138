"""Every table says which aids its runs had, and runs with different aids are never pooled."""

import csv
import json
from pathlib import Path

import pytest

from metarl.cli.main import main
from metarl.cli.report import compare, write
from metarl.reporting import tables
from tests.reporting.runs import write_log, write_run

RATES = {"x": 0.2, "y": 0.6}
TUNED = {
    "action_repeat": 2,
    "disguise": 0.08,
    "offsets": True,
    "orientations": False,
    "task_sampler": "unsolved",
}
TUNED_TEXT = "action-repeat 2, disguise 0.08, offsets, no-orientations, task-sampler unsolved"
OWN = {"aid": ["mine:Bonus"]}


def methods(folder, *variants, label=""):
    """Each variant's method, when it has two seeds. A variant is `write_run`'s keywords."""
    runs = [
        write_run(folder / f"{index}-{seed}", seed, RATES, **variant)
        for index, variant in enumerate(variants)
        for seed in (0, 1)
    ]
    comparison = compare([label + run for run in runs])
    assert [len(seeds) for seeds in comparison.groups["ml10"].values()] == [2] * len(variants)
    assert comparison.warnings() == []
    assert set(compare([label + run for run in runs[::-1]]).methods) == set(comparison.methods)
    return comparison.methods


@pytest.mark.parametrize(
    ("variants", "names"),
    [
        ([{}, TUNED], ["no aids", "5 aids"]),
        ([{}, {"offsets": True}, {"disguise": 0.1}], ["no aids", "offsets", "disguise 0.1"]),
        (
            [TUNED, TUNED | {"disguise": 0.0}, TUNED | {"orientations": True}],
            ["5 aids", "4 aids, no disguise", "4 aids, orientations"],
        ),
        (
            [TUNED, TUNED | {"disguise": 0.0}, {"success_bonus": 3}],
            ["5 aids", "4 aids, no disguise", "success-bonus 3"],
        ),
        ([TUNED, TUNED | {"action_repeat": 4}], ["5 aids", "5 aids, action-repeat 4"]),
        (
            [TUNED, TUNED | {"action_repeat": 4, "disguise": 0.1, "task_sampler": "weighted"}],
            ["5 aids #1", "5 aids #2"],
        ),
        (
            [{"reward_slope": True, "reward_slope_fit": fit} for fit in ("log", "sum")],
            ["reward-slope", "reward-slope, reward-slope-fit sum"],
        ),
        (
            [OWN | {"aid_scale": 1}, OWN | {"aid_scale": 2}],
            ["aid mine:Bonus, aid-scale 1", "aid mine:Bonus, aid-scale 2"],
        ),
        ([{"disguise": 0.1}, {"disguise": 0.10000001}], ["disguise 0.1 #2", "disguise 0.1 #1"]),
    ],
)
def test_runs_that_differ_only_in_their_aids_get_short_names_of_their_own(
    tmp_path, variants, names
):
    found = methods(tmp_path, *({"aids": aids} for aids in variants))
    assert found == [f"rl2 ({name})" for name in names]


def test_a_label_does_not_pool_different_aids(tmp_path):
    found = methods(tmp_path, {}, {"aids": TUNED}, label="mine=")
    assert found == ["mine (no aids)", "mine (5 aids)"]


def test_aids_that_all_runs_share_and_unused_settings_stay_out_of_the_name(tmp_path):
    write_run(tmp_path / "a", 0, RATES, aids=TUNED | {"reward_slope_fit": "log"})
    write_run(tmp_path / "b", 1, RATES, aids=TUNED | {"reward_slope_fit": "sum"})
    assert compare([str(tmp_path)]).methods == ["rl2"]


def test_settings_that_come_with_the_aids_are_not_named_again(tmp_path):
    plain = {"discount": 0.99, "trials": 8}
    aided = {
        "aids": TUNED | {"aux_loss": ["goal"]},
        "benchmark": {"task_sampler": "unsolved"},
        "aux_loss": ["goal"],
        "aux_loss_goal_weight": 1.0,
        "discount": 0.98,
        "trials": 4,
    }
    assert methods(tmp_path / "a", plain, aided) == ["rl2 (no aids)", "rl2 (6 aids)"]
    assert methods(tmp_path / "b", plain, aided | {"core": "lstm"}) == [
        "rl2 core=gru (no aids)",
        "rl2 core=lstm (6 aids)",
    ]
    # A discount that the action repeat doesn't account for is a choice of its own.
    assert methods(tmp_path / "c", plain, plain | {"discount": 0.9, "aids": {"offsets": True}}) == [
        "rl2 discount=0.99 (no aids)",
        "rl2 discount=0.9 (offsets)",
    ]


def test_methods_with_the_same_aids_share_a_note(tmp_path):
    runs = [f"{name}={write_run(tmp_path / name, 0, RATES, aids=TUNED)}" for name in "ab"]
    [table] = tables.score_tables(compare(runs), "ml10")
    assert table.aids == {TUNED_TEXT: ["every method"]}
    runs.append(write_run(tmp_path / "c", 0, RATES))
    [table] = tables.score_tables(compare(runs), "ml10")
    assert table.aids == {TUNED_TEXT: ["a", "b"], "none": ["rl2"]}


def save_planned(run):
    figures = {"success_rate": 0.5, "average_return": 1}
    protocol = json.loads(Path(run, "config.json").read_text())["protocol"]
    protocol |= {"steps": 200, "split": "test", "planner": "cem"}
    saved = figures | {"per_task": {"x": figures}, "adaptation_curve": [], "protocol": protocol}
    Path(run, "planned-cem.json").write_text(json.dumps(saved))


@pytest.mark.slow
def test_every_table_in_every_format_gives_the_aids(tmp_path):
    runs = {"plain": {}, "aided": TUNED}
    for name, aids in runs.items():
        save_planned(write_run(tmp_path / name, 0, RATES, aids=aids))
    columns = {f"MetaTest/{name}/SuccessRate": [0.1] for name in ("Average", *RATES)}
    write_log(tmp_path / "other/progress.csv", {"TotalEnvSteps": [200], **columns})
    arguments = [f"{name}={tmp_path / name}" for name in (*runs, "other")]
    write(compare(arguments, garage_benchmark="ml10"), out := tmp_path / "out")

    page = (out / "report.html").read_text()
    for kind in ("", "-families", "-pairs", "-planners"):
        wanted = {"plain": "none", "aided": TUNED_TEXT}
        if kind != "-planners":
            wanted["other"] = "unknown"
        md, tex, sheet = ((out / f"table{kind}.{end}").read_text() for end in ("md", "tex", "csv"))
        rows = list(csv.DictReader(sheet.splitlines()))
        found = {(row["method"], row["aids"]) for row in rows}
        found |= {(row["other"], row["other_aids"]) for row in rows if "other" in row}
        assert found == set(wanted.items())
        figure = page.partition(f'<figure class="{kind[1:] or "scores"}">')[2].split("</figure>")[0]
        for method, aids in wanted.items():
            assert f"- Aids of {method}: {aids}\n" in md
            assert rf"Aids of \emph{{{method}}}: {aids}.\par" in tex
            assert f"Aids of <b>{method}</b>: {aids}</li>" in figure


def test_a_shipped_run_gets_its_aids_from_its_config():
    aids = compare(["rl2-ml10"]).aids("ml10", "rl2").split(", ")
    assert {"disguise 0.08", "critic-sees-goal", "task-sampler unsolved"} <= set(aids)


@pytest.mark.slow
def test_trained_runs_are_named_by_their_aids_alone(tmp_path, capsys):
    quick = "rl2 navigation --horizon 6 --preset smoke --steps 1 --shards 1 --evaluation-goals 0"
    quick += " --aids none"
    for name, flags in {"a": "", "b": "--action-repeat 2"}.items():
        assert main(["train", *quick.split(), *flags.split(), f"--log-dir={tmp_path / name}"]) == 0
    comparison = compare([str(tmp_path)])
    assert comparison.methods == ["rl2 (no aids)", "rl2 (action-repeat 2)"]
    assert len({run.settings["discount"] for run in comparison.runs}) == 2
    assert main(["evaluate", str(tmp_path / "b"), "--goals=1", "--sampler=local"]) == 0
    assert "\naids: action-repeat 2\n" in capsys.readouterr().out
