"""Logs with the columns that garage, baselines and Stable-Baselines3 write."""

import json

import pytest

from metarl import InputError
from metarl.cli.report import compare
from metarl.reporting import plots
from metarl.reporting.config import PlotConfig
from tests.reporting.runs import means, write_log

ROLLOUTS, EVALUATION = "garage's last training rollouts", "garage's own evaluation"


def result_of(folder, columns, split="train"):
    write_log(folder / "progress.csv", {name: [0, value] for name, value in columns.items()})
    [(_, cells)] = (each for each in compare([str(folder)]).cells.items() if each[0].split == split)
    [[result]] = (cell.results for cell in cells.values())
    return result


@pytest.mark.parametrize(
    ("name", "columns", "protocol"),
    [
        ("first", {"AverageReturn": 7}, ROLLOUTS),
        ("on", {"Evaluation/AverageReturn": 7, "GaussianMLPPolicy/LossBefore": 1}, ROLLOUTS),
        ("trpo_pendulum", {"Evaluation/AverageReturn": 7}, ROLLOUTS),
        ("supported", {"Evaluation/AverageReturn": 7}, EVALUATION),
        ("off", {"Evaluation/AverageReturn": 7, "AverageReturn": 1, "QF/Qf1Loss": 1}, EVALUATION),
        ("tasks", {"Average/AverageReturn": 7, "QF/Qf1Loss": 1}, EVALUATION),
        ("mtsac", {"Average/AverageReturn": 7, "Average/TrainAverageReturn": 1}, EVALUATION),
        ("maml", {"Update_0/AverageReturn": 1, "Update_1/AverageReturn": 7}, ROLLOUTS),
        ("ids", {"Task #0/AverageReturn": 6, "Task #1/AverageReturn": 8}, ROLLOUTS),
        ("own", {"Evaluation/AverageReturn": 7, "Expert/AverageReturn": 90}, EVALUATION),
    ],
)
def test_garages_scores_are_found_and_called_what_they_are(tmp_path, name, columns, protocol):
    result = result_of(tmp_path / name, {"TotalEnvSteps": 9, **columns})
    assert (result.average, result.protocol) == (7, protocol)
    assert list(result.by_family) == (["Task #0", "Task #1"] if name == "ids" else [])


@pytest.mark.parametrize(("count", "blank"), [("NumTrajs", -1), ("NumEpisodes", "nan")])
def test_placeholders_are_no_scores_and_old_families_get_todays_names(tmp_path, count, blank):
    columns = {
        "TotalEnvSteps": [1, 2],
        "door-v1/SuccessRate": [0.1, 0.2],
        "door-v1/AverageReturn": [-1, -1],
        f"door-v1/{count}": [5, 5],
        "ped-insert-side-v1/SuccessRate": [0.6, blank],
        "ped-insert-side-v1/AverageReturn": [9, blank],
        f"ped-insert-side-v1/{count}": [5, -1 if blank == -1 else 0],
    }
    write_log(tmp_path / "run_MT10_0.csv", columns)
    [run] = compare([str(tmp_path)]).runs
    assert (run.benchmark, run.reward_version) == ("mt10", "v1")
    result = run.result("train", "success")
    assert result.by_family == {"door-open-v3": 0.2, "peg-insert-side-v3": 0.6}
    assert (result.average, run.result("train", "return").average) == pytest.approx((0.4, 4))


def test_scores_under_unknown_names_are_not_averaged(tmp_path):
    columns = {"TotalEnvSteps": 9, "Expert/AverageReturn": 9, "Mine/AverageReturn": 1}
    with pytest.raises(InputError, match=r"has Expert/AverageReturn, Mine/.* call the column"):
        result_of(tmp_path, columns)


@pytest.mark.parametrize(
    ("columns", "protocol"),
    [
        ({"time/total_timesteps": 9, "rollout/ep_rew_mean": 7}, "episodes, by Stable-Baselines3"),
        (
            {"time/total_timesteps": 9, "rollout/ep_rew_mean": 1, "eval/mean_reward": 7},
            "an evaluation by Stable-Baselines3",
        ),
        ({"total timesteps": 9, "ep_rew_mean": 7}, "episodes, by Stable-Baselines3"),
        ({"misc/total_timesteps": 9, "eprewmean": 7}, "episodes, by baselines"),
        ({"TimestepsSoFar": 9, "EpRewMean": 1, "EpTrueRewMean": 7}, "episodes, by baselines"),
        ({"total/steps": 9, "rollout/return": 1, "rollout/return_history": 7}, "by baselines"),
        ({"TotalEnvSteps": 9, "rollout/ep_rew_mean": 7}, "episodes, by Stable-Baselines3"),
        ({"time/total_timesteps": 9, "AverageReturn": 7}, "episodes, by Stable-Baselines3"),
        ({"Time/Total Timesteps": 9, "Rollout / Ep Rew Mean": 7}, "by Stable-Baselines3"),
        ({"steps": 9, "mean 100 episode reward": 7}, "episodes, by baselines"),
    ],
)
def test_baselines_and_stable_baselines3_are_read(tmp_path, columns, protocol):
    (tmp_path / "config.json").write_text('{"of": "the user"}')
    result = result_of(tmp_path, columns)
    assert result.average == 7 and result.protocol.endswith(protocol)


@pytest.mark.parametrize(
    "name", ["rollout/success_rate", "Eval/Success Rate", "test/success_rate", "success rate"]
)
@pytest.mark.parametrize("steps", ["total_timesteps", "TotalEnvSteps"])
def test_success_is_read_beside_the_returns(tmp_path, steps, name):
    assert result_of(tmp_path, {steps: 9, "eprewmean": 7, name: 0.25}).average == 0.25


def test_a_users_own_figure_is_no_family_but_a_retyped_one_is(tmp_path):
    columns = {"time/total_timesteps": 9, "rollout/success_rate": 0.5, "mine/success_rate": 1}
    assert result_of(tmp_path, columns)[:2] == (0.5, {})
    columns = {"Total Env Steps": 9, "Average/Success Rate": 0.5, "Reach/Success Rate": 0.5}
    assert result_of(tmp_path, columns)[:2] == (0.5, {"reach": 0.5})


def test_an_evaluation_with_no_time_lies_between_the_rows_around_it(tmp_path):
    columns = {
        "time/total_timesteps": [100, 150, 200],
        "time/time_elapsed": [60, "", 180],
        "eval/mean_reward": ["", 7, ""],
    }
    write_log(tmp_path / "progress.csv", columns)
    [panel] = plots.learning(compare([str(tmp_path)]), PlotConfig(x="time"))["unknown"]
    [[(minutes, returns)]] = panel.series.values()
    assert (list(minutes), list(returns)) == ([2], [7])


def test_a_runs_monitor_files_are_joined_in_the_order_of_time(tmp_path):
    for number, (start, rows) in enumerate([(100, "1,10,1\n9,10,6\n"), (102, "5,20,2\n")]):
        header = json.dumps({"t_start": start, "env_id": "CartPole-v1"})
        (tmp_path / f"{number}.monitor.csv").write_text(f"#{header}\nr,l,t\n{rows}")
    [run] = compare([str(tmp_path)]).runs
    assert run.benchmark == "CartPole-v1" and {k: list(v) for k, v in run.curves.items()} == {
        "TotalEnvSteps": [10, 30, 40],
        "Time/Total": [1, 4, 6],
        "Average/AverageReturn": [1, 3, 5],
    }
    (tmp_path / "1.monitor.csv").write_text('#{"t_start": 0, "env_id": "Ant-v5"}\nr,l,t\n1,1,1\n')
    with pytest.raises(InputError, match="of different environments"):
        compare([str(tmp_path)])


def test_a_folder_with_only_tensorboards_file_is_told_what_to_write(tmp_path):
    (tmp_path / "events.out.tfevents.1.host").touch()
    with pytest.raises(InputError, match="set_logger"):
        compare([str(tmp_path)])


def pooled(folder, steps_by_name, label=""):
    """How many runs each method has, and the warnings."""
    for name, steps in steps_by_name.items():
        write_log(folder / name / "progress.csv", {"TotalEnvSteps": [steps], "AverageReturn": [1]})
    comparison = compare([f"{label}{folder}"], garage_benchmark="toy")
    counts = {m.removeprefix("garage "): len(runs) for m, runs in comparison.groups["toy"].items()}
    assert len(means(comparison)) == len(counts)
    return counts, " ".join(comparison.warnings())


@pytest.mark.parametrize(
    ("runs", "counts", "warning"),
    [
        ({"ppo": 100, "ppo_1": 99, "ppo_2": 100}, {"ppo": 3}, "on a guess"),
        ({"PPO_1": 100, "PPO_2": 100}, {"PPO": 2}, "on a guess"),
        ({"run1/ppo": 100, "run2/ppo": 100}, {"ppo": 2}, "on a guess"),
        ({"2021-03-01/ppo": 100, "2021-03-02/ppo": 100}, {"ppo": 2}, "on a guess"),
        ({"sac/toy_1": 100, "td3/toy_1": 100}, {"toy_1 (sac)": 1, "toy_1 (td3)": 1}, ""),
        ({"sac/toy_seed=1": 100, "td3/toy_seed=2": 100}, {"toy (sac)": 1, "toy (td3)": 1}, ""),
        ({"a/x_1": 9, "a/x_2": 9, "b/x_1": 9, "b/x_2": 9}, {"x (a)": 2, "x (b)": 2}, "on a guess"),
        ({"ppo/0": 100, "ppo/1": 100}, {"ppo": 2}, "on a guess"),
        ({"ppo": 100, "ppo_1": 600}, {"ppo": 1, "ppo_1": 1}, "differ in their steps"),
        ({"1/ppo": 100, "2/ppo": 600}, {"ppo (1/ppo)": 1, "ppo (2/ppo)": 1}, "2 methods"),
        ({"ppo_hidden_64": 9, "ppo_hidden_256": 9}, {"ppo_hidden_64": 1, "ppo_hidden_256": 1}, ""),
        ({"ppo_seed=1": 100, "ppo_seed=22": 100}, {"ppo": 2}, ""),
        ({"ppo/seed1": 100, "ppo/seed2": 100, "td3/seed1": 100}, {"ppo": 2, "td3": 1}, ""),
        ({"ppo_seed=1": 100, "ppo_seed=2": 600}, {"ppo": 2}, "pools runs of 100 to 600 steps"),
    ],
)
def test_runs_are_never_pooled_on_a_guess_in_silence(tmp_path, runs, counts, warning):
    found, said = pooled(tmp_path, runs)
    assert found == counts and (warning in said if warning else not said)


def test_a_label_or_garages_variant_file_settles_which_runs_are_seeds(tmp_path):
    runs = {"ppo": 100, "ppo_1": 100, "ppo_2": 100}
    assert pooled(tmp_path, runs, label="mine=") == ({"mine": 3}, "")
    for seed, (name, rate) in enumerate(zip(runs, (1, 1, 2), strict=True)):
        (tmp_path / name / "variant.json").write_text(json.dumps({"seed": seed, "lr": rate}))
    assert pooled(tmp_path, runs) == ({"ppo lr=1": 2, "ppo lr=2": 1}, "")
