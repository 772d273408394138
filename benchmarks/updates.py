"""Each algorithm's gradient steps a second, and MAML's batch beside a loop over its tasks."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

import metarl
from benchmarks.defaults import default_algorithm
from benchmarks.rounds import Row, compare, interleaved, seconds
from metarl.algos.base import Algorithm
from metarl.algos.maml.config import MAMLSettings
from metarl.learners.config import PPOSettings, SACSettings
from metarl.learners.minibatches import Minibatch, log_ratios_of
from metarl.learners.trpo import flat_gradient
from metarl.nets.policy import Policy
from metarl.registry import config_class

SUITES = dict.fromkeys(("rl2", "rl2-trpo", "maml", "maml-ppo", "pearl"), "ml10")
SUITES |= dict.fromkeys(("ppo", "trpo", "sac"), "mt10")


def rows(rounds: int) -> Iterator[Row]:
    with metarl.MultiprocessingSampler() as workers, metarl.LocalSampler(shards=1) as local:
        for name, suite in SUITES.items():
            in_process = config_class(name).samples_in_process
            quick = {"warmup_steps": 0, "collections": 20} if name == "sac" else {}
            algorithm = default_algorithm(name, suite, **quick)
            yield _update_rate(algorithm, local if in_process else workers, rounds)
        for suite, sizes in (
            ("navigation", {"episodes_per_step": 2}),
            ("navigation", {}),
            ("ml10", {}),
        ):
            yield _batched_beside_looped(default_algorithm("maml", suite, **sizes), workers, rounds)


def _update_rate(algorithm: Algorithm, sampler: Any, rounds: int) -> Row:
    config, updates = algorithm.config, 1
    if isinstance(config, PPOSettings):
        updates = config.passes * config.minibatches
    elif isinstance(config, SACSettings):
        settings = dataclasses.asdict(config)
        updates = settings["updates"] * settings.get("collections", 1)
    learning, sampling = [], []
    for _ in range(rounds):
        sampled_before = sampler.seconds
        total = seconds(lambda: algorithm.train_epoch(sampler, 0.0))
        sampling.append(sampler.seconds - sampled_before)
        learning.append(total - sampling[-1])
    rate = updates / np.median(learning)
    what = f"`{algorithm.name} {algorithm.benchmark.name}`, {rate:.3g} updates/s"
    return compare(what, learning, "sampling for them", sampling, unit="{:.2f} s")


def _batched_beside_looped(algorithm: Any, sampler: Any, rounds: int) -> Row:
    config, policy = algorithm.config, algorithm.agent.policy
    meta_batch = algorithm._meta_batch(algorithm._collect(sampler))
    [[part]] = meta_batch.minibatches(1, 1, np.random.default_rng(0))

    def batched() -> torch.Tensor:
        gain = _gain(policy, meta_batch.distributions(part), part)
        return flat_gradient(gain, list(policy.parameters()))

    looped = functools.partial(_looped_meta_gradient, policy, part, config)
    torch.testing.assert_close(batched(), looped(), rtol=1e-2, atol=1e-4)
    contenders = {"batched": lambda: 1 / seconds(batched), "looped": lambda: 1 / seconds(looped)}
    rates = interleaved(contenders, 5 * rounds)
    tasks, steps = part["weights"].shape
    what = f"MAML's meta-gradient, {algorithm.benchmark.name}, {tasks} tasks of {steps:,} steps"
    return compare(what, rates["batched"], "a loop over tasks", rates["looped"], unit="{:.1f}/s")


def _looped_meta_gradient(policy: Policy, part: Minibatch, config: MAMLSettings) -> torch.Tensor:
    weights, gradients = dict(policy.named_parameters()), []
    for task in range(len(part["weights"])):
        before, after = (
            {name: tensor[task] for name, tensor in steps.items() if name != "inner"}
            for steps in (*part["inner"], part)
        )
        gain = _gain(policy, policy(before["inputs"]), before)
        slopes = torch.autograd.grad(gain, list(weights.values()), create_graph=True)
        adapted = {
            name: tensor + config.inner_learning_rate * slope
            for (name, tensor), slope in zip(weights.items(), slopes, strict=True)
        }
        distributions = torch.func.functional_call(policy, adapted, after["inputs"])
        gradients.append(flat_gradient(_gain(policy, distributions, after), list(weights.values())))
    return torch.stack(gradients).sum(0)


def _gain(policy: Policy, distributions: torch.Tensor, steps: Minibatch) -> torch.Tensor:
    ratios = log_ratios_of(policy.actions, distributions, steps).exp()
    return (ratios * steps["advantages"] * steps["weights"]).sum()
