import csv
import json

import numpy as np
import pytest

from metarl import InputError
from metarl.cli.main import main
from metarl.cli.report import compare
from metarl.reporting import csv_rows, plots, tables
from metarl.reporting.config import PlotConfig
from metarl.reporting.markup import to_latex, to_markdown
from metarl.reporting.statistics import bootstrap_interval, interquartile_mean
from tests.reporting.runs import dicts, means, write_log, write_run


@pytest.fixture
def two_seeds(tmp_path):
    write_run(tmp_path / "a", 0, {"x": 0.0, "y": 0.4})
    write_run(tmp_path / "b", 1, {"x": 0.2, "y": 1.0})
    return tmp_path


def test_the_table_by_hand(two_seeds):
    comparison = compare([str(two_seeds), str(two_seeds / "a")])
    [table] = tables.score_tables(comparison, "ml10")
    assert (table.title, comparison.warnings()) == ("ml10: success in %", [])
    assert table.header == ["Split", "Method", "Steps", "Mean", "IQM", "Worst fifth"]
    # The middle two of 0, 0.2, 0.4 and 1. Resampled, they are x's larger and y's smaller draw.
    figures = ["40.0 ± 28.3 (n=2) †", "30.0 [20.0, 60.0] †", "10.0 ± 14.1 †"]
    assert table.rows == [["test", "rl2", "200", *figures]]
    [row] = dicts(csv_rows.score_rows(comparison))
    assert row["light"] and "† From the log" in to_markdown([table])
    assert [row[key] for key in ("mean", "std", "iqm", "worst_fifth")] == pytest.approx(
        [0.4, 0.08**0.5, 0.3, 0.1]
    )
    assert r"40.0 $\pm$ 28.3 (n=2) $\dagger$" in to_latex([table])


def test_the_family_table_by_hand(two_seeds):
    other = write_run(two_seeds / "c", 0, {"x": 0.5, "z": 0.7})
    comparison = compare([str(two_seeds), f"other={other}"])
    [table] = tables.family_tables(comparison, "ml10")
    assert [table.header, *table.rows] == [
        ["Family", "rl2 (n=2)", "other (n=1)"],
        ["x", "10.0 ± 14.1 †", "50.0 †"],
        ["y", "70.0 ± 42.4 †", "-"],
        ["z", "-", "70.0 †"],
        ["Average", "40.0 ± 28.3 †", "60.0 †"],
        ["Worst 1", "10.0 ± 14.1 †", "50.0 †"],
    ]
    rows = [(r["method"], r["family"], r["mean"]) for r in dicts(csv_rows.family_rows(comparison))]
    assert rows == [("rl2", "x", 0.1), ("rl2", "y", 0.7), ("other", "x", 0.5), ("other", "z", 0.7)]
    assert comparison.warnings() == [
        "ml10 test mixes sets of families: with y (rl2); with z (other)"
    ]
    # With no families in common, only the runs' averages are compared: 0.2 and 0.6 against 0.6.
    [pair] = dicts(csv_rows.pair_rows(comparison))
    assert (pair["families"], pair["probability_of_improvement"]) == (0, 0.25)


def test_the_worst_fifth_is_each_seeds_own_ten_of_fifty(tmp_path):
    rates = {f"family-{number}": number / 100 for number in range(50)}
    write_run(tmp_path / "a", 0, rates)
    write_run(tmp_path / "b", 1, dict(zip(reversed(rates), rates.values(), strict=True)))
    [table] = tables.family_tables(compare([str(tmp_path)]), "ml10")
    assert table.rows[-1] == ["Worst 10", "4.5 ± 0.0 †"]


def test_two_methods_are_compared_by_hand(two_seeds):
    for seed, rates in enumerate([{"x": 0.2, "y": 0.0}, {"x": 0.1, "y": 0.1}]):
        write_run(two_seeds / "lstm" / str(seed), seed, rates, core="lstm")
    comparison = compare([str(two_seeds)])
    [table] = tables.pair_tables(comparison, "ml10")
    [[split, first, second, mean, iqm, better]] = table.rows
    assert (split, first, second) == ("test", "rl2 core=gru", "rl2 core=lstm")
    # Only the first varies, so the standard error is 0.2, and Student's t at one degree is 12.706.
    # That reaches beyond any difference of two rates.
    assert mean == "+30.0 [-100.0, 100.0] †" and iqm.startswith("+20.0 [")
    # Of four pairs of seeds, x wins one and ties one, and y wins all.
    assert better == "0.69 [0.50, 1.00] †"
    [panel] = plots.profiles(comparison)["ml10"]
    levels, shares, *_ = panel.series[first]
    assert (list(levels), list(shares)) == ([0, 0.1, 0.2, 0.4, 1], [0.75, 0.75, 0.5, 0.25, 0])
    assert panel.marked == {"†": [first, second]}


@pytest.mark.parametrize(("methods", "count"), [(1, 0), (5, 10), (6, 5)])
def test_many_methods_are_compared_with_the_first_alone(tmp_path, methods, count):
    runs = [f"m{n}={write_run(tmp_path / str(n), 0, {'x': n / 10})}" for n in range(methods)]
    rows = dicts(csv_rows.pair_rows(compare(runs)))
    assert len(rows) == count and all(row["method"] == "m0" for row in rows[: methods - 1])


def test_custom_splits_get_short_names_that_differ(tmp_path):
    families = [f"{name}-v3" for name in ("reach", "push", "sweep", "soccer", "hammer")]
    for name, split in {
        "a": families,
        "b": families[::-1],
        "c": families[:1:-1] + families[:2],
    }.items():
        recipe = {"name": "metaworld", "train_families": split[:3], "test_families": split[3:]}
        write_run(tmp_path / name, ord(name), {"x": 0.5}, benchmark=recipe)
    comparison = compare([str(tmp_path)])
    sizes = {name: len(methods["rl2"]) for name, methods in comparison.groups.items()}
    assert sizes == {"metaworld (3 train, 2 test) #2": 1, "metaworld (3 train, 2 test) #1": 2}
    [table] = tables.score_tables(comparison, "metaworld (3 train, 2 test) #2")
    assert "test families: hammer-v3, soccer-v3" in table.notes[-1]


def test_the_bootstrap_ignores_order_narrows_with_seeds_and_brackets_the_estimate():
    rng = np.random.default_rng(0)
    few, many = rng.random((4, 5)), rng.random((40, 5))
    assert bootstrap_interval(few) == bootstrap_interval(few[::-1]) and not bootstrap_interval(
        few[:1]
    )
    assert np.ptp(bootstrap_interval(many)) < 0.6 * np.ptp(bootstrap_interval(few))
    low, high = bootstrap_interval(many)
    assert low < interquartile_mean(many) < high


def test_bands_by_hand(two_seeds):
    [panel] = plots.learning(compare([str(two_seeds)]), PlotConfig(x="time", smooth=2))["ml10"]
    xs, mean, std = plots.band(panel.series["rl2"])
    assert [*xs, *mean, *std] == pytest.approx([0.5, 1, 0, 0.2, 0, 0.02**0.5])
    uneven = [(np.array([0.0, 4]), np.array([0.0, 4])), (np.array([1.0, 2]), np.array([3.0, 4]))]
    assert [list(part) for part in plots.band(uneven)[:2]] == [[1, 2], [2, 3]]


def test_settings_tell_methods_apart_and_mismatches_are_warned_of(tmp_path):
    runs = [
        write_run(tmp_path / "a", 0, {"x": 0.1}),
        write_run(tmp_path / "b", 0, {"x": 0.2}, goals=8),
        write_run(tmp_path / "c", 0, {"x": 0.3}, reward_version="v1", core="lstm"),
    ]
    comparison = compare(runs)
    assert comparison.methods == ["rl2 reward_version=v2", "rl2 reward_version=v1"]
    [table] = tables.score_tables(comparison, "ml10")
    assert "rl2 reward_version=v1 has core=lstm." in table.notes
    protocols, rewards, seeds = comparison.warnings()
    assert "mixes protocols" in protocols and "8 goals a family" in protocols
    assert "mixes reward versions: v2" in rewards and "2 runs of seed 0" in seeds
    runs.append(write_run(tmp_path / "d", 1, {"x": 0.3}, core="lstm"))
    comparison = compare([f"all={run}" for run in runs[1:]])
    assert comparison.methods == ["all (tasks #1)", "all (tasks #2)"]
    assert "pools runs with different" in comparison.warnings()[-1]


@pytest.mark.parametrize(
    ("steps", "goals", "shown"),
    [(200, 1000, "90.0 (n=1)"), (200, 40, "90.0 (n=1) †"), (100, 1000, "10.0 (n=1) †")],
)
def test_a_saved_evaluation_counts_only_if_it_is_of_the_last_step(tmp_path, steps, goals, shown):
    run, figures = write_run(tmp_path, 0, {"x": 0.1}), {"success_rate": 0.9, "average_return": 1}
    protocol = {"goals": goals, "adaptation_episodes": 1, "episodes": 10, "whole_trial": False}
    result = {**figures, "per_task": {"x": figures}, "adaptation_curve": [figures]}
    (tmp_path / "evaluation-test.json").write_text(
        json.dumps(result | {"protocol": protocol | {"steps": steps}})
    )
    comparison = compare([run])
    assert means(comparison) == {("test", "rl2"): shown}
    assert bool(comparison.warnings()) != bool(plots.adaptation(comparison))
    (tmp_path / "evaluation-test.json").write_text("{}")
    with pytest.raises(InputError, match="is damaged"):
        compare([run])


def test_garage_runs_stand_beside_ours(tmp_path):
    for folder, rate in (("maml_trpo_metaworld_ml10", 0.2), ("maml_trpo_metaworld_ml10_1", 0.4)):
        columns = {
            "MetaTest/door-close-v1/SuccessRate": [0, rate, ""],
            "TotalEnvSteps": [1e5, 2e5, 3e5],
            "MetaTest/__unnamed_task__/Iteration": ["a", "b", "c"],
            "MetaTest/Average/SuccessRate": [0, rate, "nan"],
        }
        write_log(tmp_path / folder / "progress.csv", columns)
    write_run(tmp_path / "ours", 0, {"door-close-v3": 0.5})
    comparison = compare([str(tmp_path)])
    assert means(comparison)["test", "garage maml_trpo_metaworld_ml10"] == "30.0 ± 14.1 (n=2) †"
    [panel] = plots.families(comparison)["ml10"]
    assert [list(seeds[0]) for seeds in panel.series.values()] == [["door-close-v3"]] * 2
    protocols, rewards, guess = comparison.warnings()
    assert "mixes protocols" in protocols and "reward versions: v1" in rewards
    assert "as seeds, on a guess" in guess

    write_log(tmp_path / "old.csv", {"TotalEnvSteps": [5], "Evaluation/AverageReturn": [-7]})
    single = compare([str(tmp_path / "old.csv")], garage_benchmark="Pendulum-v1")
    assert means(single) == {("train", "garage old"): "-7.00 (n=1) †"}
    [table] = tables.score_tables(single, "Pendulum-v1")
    assert table.title == "Pendulum-v1: return" and "& $-$7.00 (n=1)" in to_latex([table])


@pytest.mark.slow
def test_names_stay_text_and_light_figures_are_marked_in_every_file(tmp_path):
    name = r"@SUM(1)|<b>_x_ & 5% \input{x} $a^$"
    runs = [f"{name}={write_run(tmp_path / 'a', 0, {'$^$': 0.5, '=1': 0})}"]
    runs.append(write_run(tmp_path / "b", 0, {"$^$": 0.5, "=1": 1}))
    assert main(["report", *runs, f"--output={tmp_path / 'out/paper.html'}"]) == 0
    for kind in ("", "-families", "-pairs"):
        md, tex, sheet = (
            (tmp_path / f"out/paper-table{kind}.{end}").read_text() for end in ("md", "tex", "csv")
        )
        first = next(csv.DictReader(sheet.splitlines()))
        assert (first["method"], first["light"]) == (f"'{name}", "True")
        assert r"@SUM(1)\|\<b\>\_x\_ \& 5% \\input{x} \$a^\$" in md and "† |" in md
        assert r"\_x\_ \& 5\% \textbackslash{}input\{x\} \$a\textasciicircum{}\$" in tex
        assert r"$\dagger$ \\" in tex and r"$\dagger$ From the log" in tex
    assert ",'=1," in (tmp_path / "out/paper-table-families.csv").read_text()
    for kind, text in (("families", "$^$"), ("profiles", "share of scores above")):
        assert main(["plot", *runs, f"--kind={kind}", f"--output={tmp_path / 'a.svg'}"]) == 0
        svg = (tmp_path / "a.svg").read_text()
        assert text in svg and "&lt;b&gt;" in svg and "† not the full protocol" in svg
