import pytest

from tests.commands import run_python

LOGGING = """
import sys
import metarl.runs.outputs
import dowel

print([name for name in ("matplotlib.pyplot", "scipy.stats") if name in sys.modules])
import scipy.stats
from matplotlib.figure import Figure

table, output = dowel.TabularInput(), dowel.TensorBoardOutput("events")
table.record("a figure", Figure())
table.record("a distribution", scipy.stats.norm())
output.record(table)
output.dump(0)
output.close()
"""


@pytest.mark.slow
def test_dowel_loads_its_plotting_and_statistics_only_when_it_logs_them(tmp_path):
    assert run_python("-c", LOGGING, cwd=tmp_path) == "[]\n"
    [events] = (tmp_path / "events").iterdir()
    assert b"figure" in events.read_bytes() and b"distribution" in events.read_bytes()
