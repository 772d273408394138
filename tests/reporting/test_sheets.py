"""Logs that a spreadsheet has saved again."""

import csv

import numpy as np
import pytest

from metarl import InputError
from metarl.reporting.readers.logs import log_of, read_file


def read_log(path):
    return log_of(read_file(path))


def read(folder, contents, encoding="utf-8"):
    (folder / "a.csv").write_bytes(contents.encode(encoding))
    return {name: list(values) for name, values in read_log(folder / "a.csv").curves.items()}


@pytest.mark.parametrize(
    "contents",
    [
        "\ufeffTotalEnvSteps,AverageReturn\r\n1000,2.5\r\n\r\n2000,3\r\n,\r\n",
        "TotalEnvSteps;AverageReturn\n1000;2.5\n2000;3\n",
        "AverageReturn , TotalEnvSteps\n2.5,1E+03\n3,2000\n9",
        "TotalEnvSteps,AverageReturn\n1000,2.5\nTotalEnvSteps,AverageReturn\n2000,3",
        "sep=;\nTotalEnvSteps;AverageReturn\n1.000;2,5\n2.000;3\n",
        "My run\n\nTOTALENVSTEPS\taveragereturn\n1\u00a0000\t2,50\n2\u00a0000\t3,00\n",
        "Total Env Steps|average_return\r1'000|2.5\r2'000|3\r",
        'TotalEnvSteps,AverageReturn\n1000,"2,5"\n2000,3\n',
        'TotalEnvSteps,AverageReturn\n"1,000",2.5\n"2,000",3\n',
    ],
)
def test_a_log_reads_the_same_however_it_was_saved(tmp_path, contents):
    assert read(tmp_path, contents) == {"TotalEnvSteps": [1000, 2000], "AverageReturn": [2.5, 3]}


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("TotalEnvSteps;AverageReturn\n20.000;1.350", "line 2: .* is 20.000, .* 20 or 20000"),
        ("TotalEnvSteps;AverageReturn\n5;7\n9;1.350", "line 3: .* may mean 1.35 or 1350"),
        ('TotalEnvSteps,AverageReturn\n5,"1,350"', "may mean 1.35 or 1350"),
        ("TotalEnvSteps;AverageReturn\n20.000;2.5", "may mean 20 or 20000"),
        ("TotalEnvSteps;AverageReturn\n1;2,5\n2;2.5", "line 3: .* mixes decimal points and commas"),
        ("TotalEnvSteps;AverageReturn;KL\n1;11.053.588;0.25", "KL and an earlier column disagree"),
        ("TotalEnvSteps,AverageReturn\n1,2. Mai", "must hold plain numbers, and has '2. Mai'"),
        ("TotalEnvSteps,SuccessRate\n1,76", "is 76, but a rate runs from 0 to 1"),
        ("TotalEnvSteps,AverageReturn\n1,2,5", "a row of 3 values under 2 columns"),
        ("TotalEnvSteps,AverageReturn\n2,1\n1,1", "line 3: TotalEnvSteps goes down"),
        ("TotalEnvSteps,AverageReturn,averagereturn\n1,1,2", "two columns called AverageReturn"),
        ("Iteration,AverageReturn\n0,1", "counts Iteration but not environment steps"),
        ("name,age\nAda,36", "is not a log"),
        ("time/total_timesteps,train/loss\n5,1", "only if its environments are in a Monitor"),
    ],
)
def test_an_ambiguous_log_is_refused(tmp_path, contents, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, contents)


@pytest.mark.slow
def test_in_any_language_numbers_are_read_rightly_or_refused(tmp_path):
    rng, refused = np.random.default_rng(0), 0
    for _ in range(300):
        point, group = [(".", ""), (".", ","), (",", ""), (",", "."), (",", " ")][rng.integers(5)]
        digits, marks = rng.choice([0, 2, 3]), {ord("."): point, ord(","): group}
        steps = np.sort(rng.integers(1, 10 ** rng.integers(2, 8), 2))
        returns = rng.normal(0, 10 ** rng.integers(5), 2).round(digits)
        # With commas between columns, 1.350 is what any program would mean by it.
        separator = rng.choice([";", "\t", ","][: 3 - (group == ".")])
        with (tmp_path / "a.csv").open("w", newline="") as file:
            writer = csv.writer(file, delimiter=separator)
            writer.writerow(["TotalEnvSteps", "AverageReturn"])
            for step, value in zip(steps, returns, strict=True):
                writer.writerow(t.translate(marks) for t in (f"{step:,}", f"{value:,.{digits}f}"))
        try:
            curves = read_log(tmp_path / "a.csv").curves
        except InputError as error:
            assert "may mean" in str(error)
            refused += 1
        else:
            np.testing.assert_allclose([*curves.values()], [steps, returns])
    assert 0 < refused < 100


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_names_and_numbers_survive_every_encoding(tmp_path, encoding):
    contents = "TotalEnvSteps\ttür€/AverageReturn\r\n1\u00a0000\t2,5\r\n"
    assert read(tmp_path, contents, encoding) == {
        "TotalEnvSteps": [1000],
        "tür€/AverageReturn": [2.5],
    }
