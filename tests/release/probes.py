"""Measurements of a run, by public names alone, so that any release's code can take them."""

import contextlib
import copy
import csv
import io
import json
from pathlib import Path

import numpy as np
import torch
from gymnasium import spaces

import metarl
from metarl.cli.main import main

LIGHT = "--goals 1 --adaptation-episodes 1 --episodes 1 --sampler local --json --trust-code"
STEPS = 23  # a prime, so that an episode ends in the middle of a repeated action


def command(words):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        try:
            status = main(words.split())
        except SystemExit as stop:  # as --help ends
            status = stop.code
    assert not status, words
    return out.getvalue()


def rows(run):
    with Path(run, "progress.csv").open(encoding="utf-8") as file:
        return [
            {name: float(cell) for name, cell in row.items() if cell and name[:5] != "Time/"}
            for row in csv.DictReader(file)
        ]


def score(run, flags=""):
    return json.loads(command(f"evaluate {run} {LIGHT} {flags}"))["average_return"]


def next_row(run):
    """Resume the run for one epoch, and return that epoch's row."""
    steps = int(rows(run)[-1]["TotalEnvSteps"]) + 1
    command(f"resume {run} --steps {steps} --sampler local --trust-code")
    return rows(run)[-1]


def weights(run):
    """The last snapshot's policy as one vector, in an order that holds only within a release."""
    agent = metarl.Trainer().restore(run, trust_code=True).agent
    return torch.nn.utils.parameters_to_vector(agent.parameters()).detach().numpy()


def plausible_observations(run):
    """Observations from the run's own exploration, where they are plain vectors; otherwise None.

    They are recorded, since a draw from an unbounded space would be far from any in training.
    """
    agent = metarl.load(run, trust_code=True)
    space, task = agent.benchmark.spec.observation_space, agent.task()
    if _is_manipulation(task) or not isinstance(space, spaces.Box) or len(space.shape) > 1:
        return None
    seen = []
    while len(seen) <= STEPS:
        seen.extend(agent.adapt(task, 1)[0].observations)
    return np.array(seen[: STEPS + 1], space.dtype)


def actions(run, observations=None):
    """A loaded policy's actions on fixed inputs, by phase.

    "fresh" has its deterministic actions in two episodes. "adapted" has its first sampled actions
    while it explores, and then its deterministic ones in the first of those two episodes again.
    """
    agent = metarl.load(run, trust_code=True)
    benchmark, task = agent.benchmark, agent.task()
    if _is_manipulation(task):
        # MAML's linear baseline would fit a shorter episode exactly, and leave no gradient.
        by_gradient = json.loads(Path(run, "config.json").read_text())["algorithm"].get(
            "inner_steps"
        )
        lengths = STEPS, STEPS, 397 if by_gradient else STEPS
        inputs = [_manipulation(*each, benchmark.test is None) for each in enumerate(lengths)]
    else:
        inputs = [_any_task(seed, benchmark.spec, observations) for seed in range(3)]
    agent.reset(task.family)
    fresh = _play(agent, *inputs[0]) + _play(agent, *inputs[1])
    explored = _play(agent, *inputs[2], explore=True)
    agent.finish_exploring()
    adapted = explored[:STEPS] + _play(agent, *inputs[0])
    return {"fresh": np.array(fresh, np.float32), "adapted": np.array(adapted, np.float32)}


def _play(agent, observations, rewards, explore=False):
    """One episode, or several if the benchmark's are shorter than the inputs."""
    chosen, horizon = [], agent.benchmark.spec.max_episode_length
    for step, reward in enumerate(rewards):
        if step % horizon == 0:
            agent.begin_episode(explore=explore)
        chosen.append(_numbers(agent.act(observations[step])))
        truncated = (step + 1) % horizon == 0 or step + 1 == len(rewards)
        agent.observe(observations[step + 1], reward, False, truncated)
    return chosen


def _numbers(action):
    parts = tuple(action.values()) if isinstance(action, dict) else action
    if isinstance(parts, tuple):
        return np.concatenate([_numbers(part) for part in parts])
    return np.ravel(action)


def _is_manipulation(task):
    return task.family.endswith("-v3")


def _manipulation(seed, steps, goal_is_visible):
    """Meta-World's observations and rewards, while the hand and both objects move and turn.

    Random actions in the simulator would leave the objects' columns constant, and so untested.
    """
    rng = np.random.RandomState(seed)  # its stream is frozen, unlike a Generator's
    hand, goal = [0, 0.6, 0.19, 0.9], np.array([0.05, 0.85, 0.15])
    first = [0.03, 0.66, 0.03, 0.1, -0.1, 0.2, 0.95]
    second = [0.02, 0.05, 0.01, 0.1, 0.05, -0.1, 0.1]
    frames = np.hstack([hand, first, second]) + rng.normal(0, 0.006, (steps + 2, 18)).cumsum(axis=0)
    shown = np.tile(goal if goal_is_visible else np.zeros(3), (steps + 1, 1))
    rewards = 4 - 8 * np.linalg.norm(frames[2:, :3] - goal, axis=1) + rng.uniform(0, 0.05, steps)
    return np.hstack([frames[1:], frames[:-1], shown]), rewards


def _any_task(seed, spec, observations):
    """The recorded observations, each seed from another start, or else draws from the space."""
    rng = np.random.RandomState(seed)
    rewards = (rng.rand(STEPS) < 0.4) * (1.0 if spec.discrete else rng.uniform(-2, 1, STEPS))
    if observations is not None:
        return np.roll(observations, 7 * seed, axis=0), rewards
    space = copy.deepcopy(spec.observation_space)
    space.seed(seed)
    return [space.sample() for _ in range(STEPS + 1)], rewards
