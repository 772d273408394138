import importlib.util
import os
import socket
import sys

import pytest

from metarl import InputError, LocalSampler, RaySampler
from metarl.cli.main import main
from tests.hosts import sealed
from tests.sampling.ray_cluster import RECIPE, train_sac


@pytest.mark.slow
def test_ray_gives_the_same_logs_and_survives_losing_an_actor_and_a_node(tmp_path, read_progress):
    if importlib.util.find_spec("ray") is None:
        pytest.skip("Ray isn't installed")
    assert "--sampler ray --ray-address" in sealed("tests.sampling.ray_cluster", tmp_path)
    assert (tmp_path / "sac/debug.log").read_text().count("a Ray actor was lost") >= 2

    assert (
        main(["train", *RECIPE.split(), "--sampler=local", "--log-dir", f"{tmp_path}/local"]) == 0
    )
    assert read_progress(tmp_path / "rl2") == read_progress(tmp_path / "local")
    train_sac(tmp_path / "here", LocalSampler(shards=4))
    assert read_progress(tmp_path / "sac") == read_progress(tmp_path / "here")


def test_an_address_with_no_cluster_is_refused_before_ray_is_touched(monkeypatch):
    class NoRay:
        is_initialized = staticmethod(lambda: False)

    monkeypatch.setitem(sys.modules, "ray", NoRay)
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        for address, message in [
            (None, "never starts a Ray cluster"),
            ("local", "HOST:PORT or auto"),
            ("head:port", "HOST:PORT or auto"),
            (f"127.0.0.1:{silent.getsockname()[1]}", "no Ray cluster answers"),
        ]:
            with pytest.raises(InputError, match=message):
                RaySampler(address=address)


def test_the_address_auto_is_not_overridden_by_the_variable(monkeypatch):
    seen = []

    class NoRay:
        __spec__ = importlib.util.find_spec("json")
        is_initialized = staticmethod(lambda: False)

        @staticmethod
        def init(address, **options):
            seen.append((address, os.environ.get("RAY_ADDRESS")))
            raise ConnectionError("no cluster")

    monkeypatch.setitem(sys.modules, "ray", NoRay)
    monkeypatch.setenv("RAY_ADDRESS", "local")  # with which Ray would start a cluster
    with pytest.raises(InputError, match="can't join"):
        RaySampler(address="auto")
    assert (seen, os.environ["RAY_ADDRESS"]) == ([("auto", None)], "local")
