import importlib.util

import pytest

from metarl.cli.main import main
from tests.cli.two_hosts import RECIPE
from tests.commands import run_metarl
from tests.hosts import sealed

pytestmark = pytest.mark.slow


def test_learners_under_torchrun_outlast_delay_and_resume_after_a_cut(tmp_path, read_progress):
    sealed("tests.cli.two_hosts", "learners", tmp_path)
    run_metarl("train", *RECIPE.split(), "--learners", 2, "--log-dir", "here", cwd=tmp_path)
    assert read_progress(tmp_path / "run") == read_progress(tmp_path / "here")


def test_ray_outlasts_delay_and_a_cut_and_exits_with_143(tmp_path, read_progress):
    if importlib.util.find_spec("ray") is None:
        pytest.skip("Ray isn't installed")
    sealed("tests.cli.two_hosts", "ray", tmp_path)
    flags = ["--steps", "8000", "--sampler", "local", "--log-dir", f"{tmp_path}/here"]
    assert main(["train", *RECIPE.split(), *flags]) == 0
    expected = read_progress(tmp_path / "here")
    assert read_progress(tmp_path / "run")[: len(expected)] == expected
