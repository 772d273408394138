"""A run's own progress.csv, which is read as any other log is."""

import pytest

from metarl import InputError
from metarl.runs.log_files import ProgressWriter, drop_rows_after, read_rows


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_a_run_adds_to_a_log_that_a_spreadsheet_saved(tmp_path, encoding):
    path = tmp_path / "progress.csv"
    saved = "Epoch;TotalEnvSteps;Time/Total;'=tür;Note\r\n0;1.000;0,5;;a,b\r\n1;2.000;1,25;-3\r\n"
    path.write_bytes(saved.encode(encoding))
    drop_rows_after(tmp_path, 1)
    ProgressWriter(tmp_path).append({"Epoch": 2, "TotalEnvSteps": 3000, "=tür": 0.5})
    assert path.read_text("utf-8").splitlines() == [
        "Epoch,TotalEnvSteps,Time/Total,'=tür,Note",
        '0,1000,0.5,,"a,b"',
        "1,2000,1.25,-3,",
        "2,3000,,0.5,",
    ]


def test_a_runs_own_log_is_read_as_it_was_written(tmp_path):
    values = {"Epoch": 0, "Time/Total": 0.1, "门;a|b/Ω": "1,350", "it's, 'x'": "5%", "y": "nan"}
    ProgressWriter(tmp_path).append(values)
    with (tmp_path / "progress.csv").open("ab") as file:
        file.write("1,0.2,门".encode()[:-1])  # as a kill leaves it
    assert read_rows(tmp_path) == (list(values), [[str(each) for each in values.values()]])


def test_a_run_refuses_an_ambiguous_log_too(tmp_path):
    (tmp_path / "progress.csv").write_text("Epoch;TotalEnvSteps;Loss\n0;20;1.350\n")
    with pytest.raises(InputError, match=r"Loss is 1.350, which may mean"):
        read_rows(tmp_path)
