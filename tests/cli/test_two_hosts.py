import pytest

from tests.hosts import sealed


@pytest.mark.slow
def test_learners_outlast_delay_and_resume_under_torchrun_after_a_cut(tmp_path, read_progress):
    said = sealed("tests.cli.two_hosts", tmp_path)
    assert said.count("metarl: a learner is gone, cut off") == 2
    assert read_progress(tmp_path / "run") == read_progress(tmp_path / "here")
