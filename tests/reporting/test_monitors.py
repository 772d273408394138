"""Stable-Baselines3's monitor files, as jobs and spreadsheets leave them."""

import pytest

from metarl import InputError
from metarl.cli.report import compare

FIRST = '#{"t_start": 1700000000.5, "env_id": "Toy-v0"}\n'


def curves_of(folder, *contents, name="{}.monitor.csv"):
    folder.mkdir(parents=True, exist_ok=True)
    for number, text in enumerate(contents):
        (folder / name.format(number)).write_text(text)
    [run] = compare([str(folder)]).runs
    return {name: list(values) for name, values in run.curves.items()} | {"of": run.benchmark}


@pytest.mark.parametrize("between", ["", f"{FIRST}r,l,t\n"])
def test_a_second_job_follows_the_first(tmp_path, between):
    curves = curves_of(tmp_path, f"{FIRST}r,l,t\n0,1,5\n0,2,9\n{between}3,4,1\n5,8,6\n")
    assert curves["TotalEnvSteps"] == [1, 3, 7, 15] and curves["Time/Total"] == [5, 9, 10, 15]
    assert curves["Average/AverageReturn"] == [0, 0, 1, 2]


def test_a_second_job_follows_the_first_in_all_of_a_runs_files(tmp_path):
    curves = curves_of(tmp_path, f"{FIRST}r,l,t\n0,1,3\n0,4,1\n", f"{FIRST}r,l,t\n0,2,9\n0,8,2\n")
    assert curves["TotalEnvSteps"] == [1, 3, 7, 15] and curves["Time/Total"] == [3, 9, 10, 11]


def test_shuffled_rows_are_no_jobs(tmp_path):
    with pytest.raises(InputError, match="sort them by t"):
        curves_of(tmp_path, f"{FIRST}r,l,t\n0,1,3\n0,1,2\n0,1,1\n")


@pytest.mark.parametrize(
    "contents",
    [
        f"{FIRST}r,l,t,is_success,cost\n1.5,2,1,True,4\n2.5,2,2,False,6\n",
        f"{FIRST}Reward,Length,Time,Success,cost\n1.5,2,1,1.0,4\n2.5,2,2,0.0,6\n",
        '"#{""t_start"": 1700000000.5";" ""env_id"": ""Toy-v0""}";;;\n'
        "R;L;T;IS_SUCCESS;cost\n1,5;2;1;TRUE;4\n2,5;2;2;FALSE;6\n",
    ],
)
@pytest.mark.parametrize("name", ["monitor.csv", "renamed.csv"])
def test_all_that_a_monitor_holds_is_read(tmp_path, contents, name):
    assert curves_of(tmp_path, contents, name=name) == {
        "TotalEnvSteps": [2, 4],
        "Time/Total": [1, 2],
        "Average/AverageReturn": [1.5, 2],
        "Average/SuccessRate": [1, 0.5],
        "cost": [4, 5],
        "of": "Toy-v0",
    }


@pytest.mark.parametrize("log", ["0.monitor.csv", "progress.csv"])
@pytest.mark.parametrize("layout", ["{algorithm}/{env}_{run}", "{env}/{algorithm}_{run}"])
def test_folders_of_algorithms_and_environments_pool_only_their_repeats(tmp_path, layout, log):
    expected = {}
    for score, (algorithm, env) in enumerate(
        (algorithm, env) for algorithm in ("sac", "td3") for env in ("Toy-v0", "Other-v1")
    ):
        for run in (1, 2):
            folder = tmp_path / layout.format(algorithm=algorithm, env=env, run=run)
            folder.mkdir(parents=True)
            monitor = f"{FIRST.replace('Toy-v0', env)}r,l,t\n{score},9,1\n"
            progress = f"time/total_timesteps,rollout/ep_rew_mean\n9,{score}\n"
            (folder / log).write_text(progress if log == "progress.csv" else monitor)
        expected[env, algorithm] = (2, score)
    assert expected == {
        (column.benchmark, method.split()[1]): cell.average[:2]
        for column, cells in compare([str(tmp_path)]).cells.items()
        for method, cell in cells.items()
    }
