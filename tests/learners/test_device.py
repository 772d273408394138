import contextlib
import json
import os
from unittest import mock

import pytest
import torch

from metarl import ExperimentContext, InputError, LocalSampler, TrainConfig, Trainer, make_benchmark
from metarl.algos import base as algorithm_module
from metarl.cli.main import main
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


@pytest.fixture
def with_gpus(monkeypatch):
    """Has PyTorch report so many GPUs, and undoes what choosing one sets."""

    def report(count):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: count > 0)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: count)

    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    torch.use_deterministic_algorithms(False)
    with mock.patch.dict(os.environ):
        os.environ.pop("CUBLAS_WORKSPACE_CONFIG", None)
        yield report
    torch.use_deterministic_algorithms(False)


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
    + [("maml-ppo", {"inner_rule": rule}) for rule in ("meta-sgd", "natural", "context")]
    + [("pearl", {"context_encoder": "attention", "output_penalty": 0.1})]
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


@pytest.mark.parametrize(
    ("gpus", "learners", "device"),
    [(0, 1, "cpu"), (1, 1, "cuda"), (1, 16, "cpu"), (2, 2, "cuda"), (2, 3, "cpu"), (4, 2, "cuda")],
)
def test_auto_takes_gpus_if_each_learner_has_one_and_cuda_insists(
    gpus, learners, device, with_gpus
):
    with_gpus(gpus)
    assert choose_device("auto", learners=learners).type == device
    assert choose_device("cpu", learners=learners).type == "cpu"
    if device == "cuda":
        assert choose_device("CUDA", learners=learners).type == "cuda"
    else:
        with pytest.raises(InputError, match="need a GPU each" if gpus else "finds no GPU"):
            choose_device("cuda", learners=learners)


def test_more_learners_than_gpus_take_the_cpu(with_gpus, capsys):
    with_gpus(1)
    assert main(["train", "rl2", "bandit", "--preset=smoke", "--learners=2", "--dry-run"]) == 0
    assert json.loads(capsys.readouterr().out)["device"] == "cpu"


def test_a_gpu_is_asked_for_deterministic_kernels(with_gpus):
    with_gpus(1)
    choose_device("cpu")
    assert not torch.are_deterministic_algorithms_enabled()
    choose_device("auto")
    assert torch.get_deterministic_debug_mode() == 2  # errors, and not warnings
    assert os.environ["CUBLAS_WORKSPACE_CONFIG"] == ":4096:8" and not torch.backends.cudnn.benchmark

    torch.use_deterministic_algorithms(True, warn_only=True)
    choose_device("cuda")
    assert torch.is_deterministic_algorithms_warn_only_enabled()


@pytest.mark.slow
@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize(
    ("name", "settings"),
    [(name, {}) for name in ALGORITHMS]
    + [("rl2", {"core": core}) for core in ("lstm", "transformer")],
)
def test_a_seed_repeats_exactly_on_cuda(name, settings):
    first, second = (smoke(name, toy_for(name), device="cuda", **settings) for _ in range(2))
    train(first, 3), train(second, 3)
    torch.testing.assert_close(first.agent.state_dict(), second.agent.state_dict(), rtol=0, atol=0)
