import math
import os

import pytest

from metarl.cli.main import main
from metarl.system import resources
from metarl.system.resources import available_cores

GB = 10**9
NONE_IN_VERSION_1 = "9223372036854771712"


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Of 64 cores, with the given cgroup files."""

    def make(membership, files, **variables):
        for name, text in {"membership": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n" if text else "")
        for name in [name for name in os.environ if name.startswith("SLURM_")]:
            monkeypatch.delenv(name)
        for name, value in variables.items():
            monkeypatch.setenv(f"SLURM_{name}", value)

    monkeypatch.setattr(resources, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(resources, "_CGROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)
    return make


@pytest.mark.parametrize(
    ("membership", "files", "cores", "n_bytes"),
    [
        ("", {}, 64, math.inf),
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, 64, math.inf),
        ("0::/", {"cpu.max": "250000 100000", "memory.max": 2 * GB}, 3, 2 * GB),
        ("0::/", {"cpu.max": "10000 100000"}, 1, math.inf),
        ("0::/", {"cpu.max": "9000000 100000"}, 64, math.inf),
        (
            "0::/slurm/job:7/step",
            {
                "slurm/job:7/step/cpu.max": "800000 100000",
                "slurm/job:7/step/memory.max": "max",
                "slurm/job:7/memory.max": 3 * GB,
                "slurm/cpu.max": "200000 50000",
                "slurm/job:8/memory.max": GB,
            },
            4,
            3 * GB,
        ),
        (
            "5:cpuset:/other\n4:memory:/docker/unseen\n2:cpu,cpuacct:/docker/unseen\n0::/",
            {
                "cpu/cpu.cfs_quota_us": 200_000,
                "cpu/cpu.cfs_period_us": 100_000,
                "memory/memory.limit_in_bytes": 5 * GB,
                "memory/other/memory.limit_in_bytes": GB,
            },
            2,
            5 * GB,
        ),
        (
            "4:memory:/\n2:cpu:/",
            {
                "cpu/cpu.cfs_quota_us": -1,
                "cpu/cpu.cfs_period_us": 100_000,
                "memory/memory.limit_in_bytes": NONE_IN_VERSION_1,
            },
            64,
            int(NONE_IN_VERSION_1),
        ),
    ],
)
def test_the_tightest_cgroup_above_the_process_counts(machine, membership, files, cores, n_bytes):
    machine(membership, files)
    assert (available_cores(), resources.granted_bytes()) == (cores, n_bytes)


@pytest.mark.parametrize(
    ("variables", "cores", "megabytes"),
    [
        ({"CPUS_PER_TASK": "4", "MEM_PER_NODE": "2048"}, 4, 2048),
        ({"CPUS_PER_TASK": "128", "MEM_PER_CPU": "500", "CPUS_ON_NODE": "6"}, 64, 3000),
        ({"CPUS_PER_TASK": "", "MEM_PER_NODE": "0", "CPUS_ON_NODE": "6"}, 64, math.inf),
    ],
)
def test_slurms_grant_counts(machine, variables, cores, megabytes):
    machine("", {}, **variables)
    assert (available_cores(), resources.granted_bytes()) == (cores, megabytes * 2**20)


def test_a_run_is_held_to_its_containers_memory(machine, tmp_path, capsys):
    machine("0::/", {"memory.max": GB})
    words = ["train", "sac", "Pendulum-v1", "--replay-size=1e8", f"--log-dir={tmp_path}/run"]
    assert main(words) == 2
    assert "and there is 1.0;" in capsys.readouterr().err
