"""A new run refuses a wrapper whose running statistics it couldn't save."""

import collections

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers

import metarl
from metarl.cli.main import main
from metarl.tasks.soundness import require_sound


class Peak(gymnasium.ObservationWrapper):
    peak = 1e-3

    def observation(self, observation):
        self.peak += 0.01 * (np.abs(observation).max() - self.peak)
        return observation / self.peak


class MeanReward(gymnasium.RewardWrapper):
    mean = 0.0

    def reward(self, reward):
        self.mean += 0.01 * (reward - self.mean)
        return reward - self.mean


class Novelty(gymnasium.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.visits = collections.Counter()

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        self.visits[observation] += 1
        return observation, reward + 1 / self.visits[observation], *rest


class Noise(gymnasium.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.rng = np.random.default_rng()

    def observation(self, observation):
        return observation + self.rng.normal() + np.random.normal()


class WithinAnEpisode(MeanReward):
    episodes = 0

    def reset(self, **keywords):
        self.mean, self.episodes = 0.0, self.episodes + 1
        return self.env.reset(**keywords)


def frozen(env):
    env = wrappers.NormalizeObservation(env)
    env.update_running_mean = False
    return env


@pytest.mark.parametrize(
    ("env", "wrapper"),
    [
        ("Pendulum-v1", wrappers.NormalizeObservation),
        ("Pendulum-v1", wrappers.NormalizeReward),
        ("Pendulum-v1", Peak),
        ("FrozenLake8x8-v1", MeanReward),
        ("FrozenLake-v1", Novelty),
    ],
)
def test_running_statistics_are_refused_however_the_benchmark_was_built(env, wrapper):
    named = metarl.gymnasium_benchmark(env, wrappers=[wrapper, WithinAnEpisode])
    pool = metarl.EnvPoolSampler([wrapper(gymnasium.make(env))])
    for benchmark in (named, metarl.Benchmark(name="mine", spec=named.spec, train=pool)):
        with pytest.raises(metarl.InputError, match=f"{wrapper.__name__} .*--normalise-inputs"):
            require_sound(benchmark)


@pytest.mark.parametrize(
    "wrapper", [Noise, WithinAnEpisode, frozen, lambda env: wrappers.FrameStackObservation(env, 2)]
)
def test_a_wrapper_that_starts_afresh_is_not_blamed_for_another(wrapper):
    require_sound(metarl.gymnasium_benchmark("Pendulum-v1", wrappers=[wrapper]))
    with pytest.raises(metarl.InputError, match="wrapper Peak"):
        require_sound(metarl.gymnasium_benchmark("Pendulum-v1", wrappers=[wrapper, Peak]))


def test_train_refuses_before_it_writes_anything(tmp_path, capsys):
    wrapper = "--wrappers gymnasium.wrappers:NormalizeReward"
    assert main(f"train ppo Pendulum-v1 {wrapper} --log-dir {tmp_path / 'run'}".split()) == 2
    assert "--normalise-rewards" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()
