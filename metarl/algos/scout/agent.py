"""Scout's agent, which decides when to try what.

An attempt is the policy at work under one view, with a fresh state. One that stalls gives way to
the next. The first episode on a task, and so all of training, is the policy's alone.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from metarl.algos.rl2.agent import RL2Agent
from metarl.algos.scout.config import ScoutConfig
from metarl.algos.scout.retreat import retreat
from metarl.algos.scout.trail import ROW_SIZE, follow, trail_of
from metarl.algos.scout.views import PLAIN_VIEW, ViewList, as_played, as_seen, seen_through
from metarl.envs.metaworld.suites import HAND
from metarl.envs.spec import EnvSpec
from metarl.sampling.agent import Memory
from metarl.sampling.batch import EpisodeBatch

# Phases. The first two last no time: they ask for an attempt to begin, off the trail or on it.
_TO_TRY, _TO_FOLLOW, _TRYING, _FOLLOWING, _RETREATING = range(5)

_PATIENCE, _LONGEST_ATTEMPT, _LAST_PATIENCE = 40, 140, 10  # simulated steps
_PROGRESS = 1.03  # a reward this many times the attempt's best renews its patience
_SOLVED = 0.975  # of the highest reward in training
_DOUBT = 0.95  # scales a solving trail's reward when it fails, so that the search goes on
_LONGEST_WAIT = 2  # actions at one waypoint; something may be in the way
_FOLLOWS = 3  # in an episode, before new views are tried
_IN_PLACE = 3  # one attempt in so many starts where the last one stalled

_COUNTS = ("episodes", "attempts", "phase", "clock", "stalled", "follows", "trail_length")
_REWARDS = ("attempt_peak", "recent_peak", "trail_peak")
_VIEWS = ("view", "peak_view", "trail_view")


class ScoutAgent(RL2Agent):
    """Beside RL2's, memory holds the "trail", and how far the search has come."""

    top_reward: Tensor

    def __init__(self, spec: EnvSpec, config: ScoutConfig) -> None:
        super().__init__(spec, config)
        self.views, self._search_episodes = ViewList(), config.search_episodes
        self.register_buffer("top_reward", torch.zeros(()))

    def note_training(self, batch: EpisodeBatch) -> None:
        self.views.note_places(batch.observations[:, 0])
        self.top_reward.clamp_(min=batch.rewards.max())

    def inputs(self, observations: np.ndarray, *extras: np.ndarray) -> Tensor:
        """What never varied in training, such as a second object, would meet untrained weights."""
        inputs = super().inputs(observations, *extras)
        return inputs if self.normaliser is None else inputs * (self.normaliser.variance > 0)

    def initial_state(self, families: Sequence[str]) -> Memory:
        trials, longest = len(families), -(-self.spec.max_episode_length // self.action_repeat)
        return {
            **super().initial_state(families),
            **{name: np.zeros(trials, int) for name in _COUNTS},
            **{name: np.full(trials, -np.inf) for name in _REWARDS},
            **{name: np.tile(PLAIN_VIEW, (trials, 1)) for name in _VIEWS},
            "improved": np.zeros(trials, bool),
            "home": np.zeros((trials, 3), np.float32),
            "trail": np.zeros((trials, longest, ROW_SIZE), np.float32),
        }

    def begin_episode(
        self, memory: Memory, starting: np.ndarray, rng: np.random.Generator | None
    ) -> Memory:
        follows = memory["improved"] | self._settled(memory, rng)
        phases = np.where(follows, _TO_FOLLOW, _TO_TRY)
        return _set(memory, starting, phase=phases, follows=0)

    def act(
        self, memory: Memory, observations: np.ndarray, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, dict[str, np.ndarray], Memory]:
        if not memory["episodes"].any():
            return super().act(memory, observations, rng)
        memory = self._begin_attempts(memory, observations)
        views, phases, clocks = memory["view"], memory["phase"], memory["clock"]
        # The policy watches in every phase, so that it can take over where a trail ends.
        proposed, extras, memory = super().act(memory, seen_through(views, observations), None)
        means = as_played(views, proposed)

        if (following := phases == _FOLLOWING).any():
            waited, due = memory["stalled"], clocks * following
            steered, waits, lost = follow(
                memory["trail"], due, waited < _LONGEST_WAIT, observations, self.action_repeat
            )
            means[following] = steered[following]
            memory = _set(memory, following, clock=due - waits, stalled=(waited + 1) * waits)
            ended = lost | (due - waits + 1 >= memory["trail_length"])
            memory = _set(memory, following & ended, **_FRESH_TRY)
        if (retreating := phases == _RETREATING).any():
            backwards, home = retreat(memory["home"], clocks * self.action_repeat, observations)
            means[retreating] = backwards[retreating]
            again = self._settled(memory, rng) & (memory["follows"] < _FOLLOWS)
            memory = _set(memory, retreating & home, phase=np.where(again, _TO_FOLLOW, _TO_TRY))

        # Whoever steers, a sampled action has all of the policy's noise.
        distributions = np.hstack([means, extras["distribution"][:, means.shape[1] :]])
        actions = self.policy.choose(distributions, rng)
        return actions, extras | {"distribution": distributions}, memory

    def observe(
        self,
        memory: Memory,
        observations: np.ndarray,
        actions: np.ndarray,
        rewards: np.ndarray,
        done: np.ndarray,
    ) -> Memory:
        # The learner asks with the feedback alone.
        if "episodes" not in memory or not memory["episodes"].any():
            return super().observe(memory, observations, actions, rewards, done)
        views, trying = memory["view"], memory["phase"] == _TRYING
        seen = seen_through(views, observations), as_seen(views, actions)
        memory = super().observe(memory, *seen, rewards, done) | {"clock": memory["clock"] + 1}
        higher = rewards > memory["recent_peak"]
        memory = _set(memory, higher, recent_peak=rewards, peak_view=views)

        memory = _set(memory, trying, stalled=memory["stalled"] + 1)
        progressed = trying & (rewards > _PROGRESS * memory["attempt_peak"] + 0.01)
        memory = _set(memory, progressed, attempt_peak=rewards, stalled=0)
        age, stalled = (memory[name] * self.action_repeat for name in ("clock", "stalled"))
        over = stalled > np.where(age > _LONGEST_ATTEMPT, _LAST_PATIENCE, _PATIENCE)
        over &= trying & ~self._solves(rewards) & (memory["episodes"] > 0)
        in_place = (memory["attempts"] % _IN_PLACE == _IN_PLACE - 1) & (memory["follows"] == 0)
        return _set(memory, over, phase=np.where(in_place, _TO_TRY, _RETREATING), clock=0)

    def adapt(self, memory: Memory, batch: EpisodeBatch) -> Memory:
        """Keep the way to a higher reward than any before."""
        rewards = np.where(batch.valid, batch.rewards, -np.inf)
        peaks, known = rewards.max(axis=1), memory["trail_peak"]
        known = np.where(self._solves(known) & ~self._solves(peaks), _DOUBT * known, known)
        improved, ages = peaks > known, batch.episode_steps
        trails, lengths = memory["trail"].copy(), memory["trail_length"].copy()
        for trial in improved.nonzero()[0]:
            peak = rewards[trial].argmax()
            episode = slice(peak - ages[trial, peak], peak + 1 + batch.done[trial, peak:].argmax())
            played = batch.observations[trial, episode], batch.actions[trial, episode]
            trail = trail_of(*played, ages[trial, peak])
            trails[trial, : len(trail)], lengths[trial] = trail, len(trail)
        return _set(memory, improved, trail_view=memory["peak_view"]) | {
            "episodes": memory["episodes"] + batch.done.sum(axis=1),
            "home": batch.observations[:, 0, HAND : HAND + 3],
            "improved": improved,
            "recent_peak": np.full_like(peaks, -np.inf),
            "trail": trails,
            "trail_length": lengths,
            "trail_peak": np.maximum(peaks, known),
        }

    def _solves(self, rewards: np.ndarray) -> np.ndarray:
        return rewards >= _SOLVED * self.top_reward.item()

    def _settled(self, memory: Memory, rng: np.random.Generator | None) -> np.ndarray:
        """Where the trail comes before the search."""
        searched = memory["episodes"] >= (1 if rng is None else self._search_episodes)
        return searched | self._solves(memory["trail_peak"])

    def _begin_attempts(self, memory: Memory, observations: np.ndarray) -> Memory:
        phases, experienced = memory["phase"], memory["episodes"] > 0
        trying, following = experienced & (phases == _TO_TRY), experienced & (phases == _TO_FOLLOW)
        if not (trying | following).any():
            return memory
        memory = _set(memory, trying | following, **super().initial_state([""] * len(phases)))
        memory = _set(memory, trying | following, **_FRESH_TRY)
        views = self.views.of(memory["attempts"], observations)
        memory = _set(memory, trying, view=views, attempts=memory["attempts"] + 1)
        on_trail = {"view": memory["trail_view"], "follows": memory["follows"] + 1}
        return _set(memory, following, phase=_FOLLOWING, **on_trail)


_FRESH_TRY = {"phase": _TRYING, "clock": 0, "stalled": 0, "attempt_peak": -np.inf}


def _set(memory: Memory, trials: np.ndarray, **values: np.ndarray | float) -> Memory:
    """A memory in which the marked `trials` have these values."""
    if not trials.any():
        return memory
    return memory | {
        name: np.where(trials, np.transpose(value), memory[name].T).T.astype(memory[name].dtype)
        for name, value in values.items()
    }
