import contextlib
import json

import pytest
import torch

from metarl import ExperimentContext, InputError, LocalSampler, TrainConfig, Trainer, make_benchmark
from metarl.algos import base as algorithm_module
from metarl.learners.device import DeviceCopy, choose_device
from metarl.registry import ALGORITHMS
from metarl.runs.loading import open_run
from tests.commands import run_metarl
from tests.pretend_gpu import DEVICE, PretendGPU
from tests.toys import smoke, toy_for, train


@pytest.fixture(params=["pretend", "cuda"])
def gpu(request, monkeypatch):
    """A context in which the device "cuda" works."""
    if request.param == "cuda":
        if not torch.cuda.is_available():
            pytest.skip("there is no GPU")
        return contextlib.nullcontext
    devices = {"cuda": DEVICE, "cpu": torch.device("cpu"), "auto": torch.device("cpu")}
    monkeypatch.setattr(algorithm_module, "choose_device", devices.get)
    return PretendGPU


def twins_of(algorithm):
    """Each of the agent's weights that some learner holds a copy of, with that copy."""
    learners = [each for each in vars(algorithm).values() if hasattr(each, "_device_copy")]
    return {own: twin for learner in learners for own, twin in learner._device_copy._pairs}


def test_a_device_copy_starts_from_the_agents_weights_and_ends_in_them():
    network = torch.nn.Linear(1, 1, bias=False)
    with PretendGPU(), torch.no_grad():
        device_copy = DeviceCopy(DEVICE)
        twin = device_copy.of(network)
        network.weight.fill_(2)
        with device_copy.learning():
            twin.weight.mul_(3)
            assert network.weight.item() == 2
    assert (network.weight.item(), twin.weight.device) == (6, DEVICE)
    assert DeviceCopy(torch.device("cpu")).of(network) is network


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings"),
    [(name, {}) for name in ALGORITHMS]
    + [("rl2-trpo", {"core": "lstm", "critic": "linear"}), ("ppo", {"core": "gru"})]
    + [("dqn", {"priority_exponent": 0.6}), ("trpo", {"vime": "forward", "vime_updates": 2})]
    + [(name, {"task_input": "embedding", "task_heads": True}) for name in ("ppo", "sac")]
    + [("rl2", {"core": "transformer", "aux_loss": ["reward"], "gradient_rule": "pcgrad"})]
    + [("ppo", {"core": "transformer", "core_size": 8, "slot_steps": 7})]
    + [(name, {"overlap": True}) for name in ("rl2", "ppo", "sac")]
    + [("ppo", {"trunk": "moore"}), ("sac", {"trunk": "soft-modules"})],
)
def test_the_learner_works_on_the_device_and_the_agent_gets_its_weights(name, settings, gpu):
    def trained(device):
        algorithm = smoke(name, toy_for(name), device=device, **settings)
        # Other weights than the learner copied, as after a resume.
        algorithm.agent.load_state_dict(other_weights)
        statistics = train(algorithm, 2)[-1].statistics
        return algorithm, statistics

    other_weights = smoke(name, toy_for(name), seed=1, **settings).agent.state_dict()
    on_cpu, expected = trained("cpu")
    with gpu():
        on_gpu, statistics = trained("cuda")
        twins = twins_of(on_gpu)
        assert all(twin.cpu().equal(own) for own, twin in twins.items())
    assert twins.keys() == set(on_gpu.agent.parameters())
    assert {twin.device.type for twin in twins.values()} == {on_gpu.device.type} != {"cpu"}
    assert statistics == pytest.approx(expected, rel=0.02, abs=1e-3)
    torch.testing.assert_close(
        on_gpu.agent.state_dict(), on_cpu.agent.state_dict(), rtol=0, atol=5e-3
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["rl2", "pearl"])
def test_a_run_written_on_a_gpu_opens_and_resumes_on_a_cpu(name, gpu, tmp_path, read_progress):
    sampler, config = LocalSampler(shards=1), TrainConfig(steps=1, threads=1, evaluation_goals=0)
    with gpu():
        algorithm = smoke(name, make_benchmark("navigation", horizon=10), device="cuda")
        Trainer(ExperimentContext(tmp_path)).train(algorithm, sampler, config)
    assert json.loads((tmp_path / "config.json").read_text())["device"] == algorithm.device.type
    opened = open_run(tmp_path)
    torch.testing.assert_close(opened.algorithm.agent.state_dict(), algorithm.agent.state_dict())

    trainer = Trainer()
    trainer.restore(tmp_path, device="cpu")
    trainer.resume(steps=opened.steps + 1)
    assert len(read_progress(tmp_path)) == 2
    assert "is cpu now, so results may differ" in (tmp_path / "debug.log").read_text()


@pytest.mark.slow
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="NCCL needs a GPU for each learner")
@pytest.mark.parametrize("name", ["rl2", "ppo", "sac"])
def test_learners_on_cuda_log_what_those_on_the_cpu_do(name, tmp_path, read_progress):
    words = f"train {name} navigation --horizon 10 --preset smoke --learners 2".split()
    if name != "rl2":
        words += ["--slots-per-family", "4"]
    for device in ("cuda", "cpu"):
        run_metarl(*words, "--device", device, "--log-dir", device, cwd=tmp_path)
    ours, theirs = (read_progress(tmp_path / device)[0] for device in ("cuda", "cpu"))
    ours, theirs = ({k: float(x) for k, x in row.items() if x} for row in (ours, theirs))
    assert ours == pytest.approx(theirs, rel=0.05, abs=0.01)


def test_auto_takes_a_gpu_if_there_is_one_and_cuda_insists(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert [choose_device(name).type for name in ("auto", "cpu", "CUDA")] == ["cuda", "cpu", "cuda"]
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert choose_device("auto").type == "cpu"
    with pytest.raises(InputError, match="finds no GPU"):
        choose_device("cuda")
