"""Scout's agent, which decides when to try what.

An attempt is the policy at work under one view, with a fresh state. One that stalls gives way to
the next. The first episodes on a task, and all of training, are the policy's alone.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from metarl.aids.base import aided
from metarl.algos.rl2.agent import RL2Agent
from metarl.algos.scout import trail
from metarl.algos.scout.config import ScoutConfig
from metarl.algos.scout.views import (
    PLAIN_VIEW,
    ViewList,
    as_played,
    as_seen,
    recentred,
    seen_through,
)
from metarl.envs.metaworld.suites import HAND
from metarl.envs.spec import EnvSpec
from metarl.errors import InputError
from metarl.learners.statistics import pooled
from metarl.nets.policy import Policy
from metarl.sampling.agent import Agent, Memory
from metarl.sampling.batch import EpisodeBatch

# Phases. The first four last no time. They ask for an attempt to begin: under a new view, under
# the trail's view, along the trail itself, or by the policy alone for a whole episode.
_TO_TRY, _TO_RETRY, _TO_FOLLOW, _TO_PLAY, _TRYING, _FOLLOWING, _RETREATING, _PLAYING = range(8)
_FRESH_TRY = {"phase": _TRYING, "clock": 0, "stalled": 0, "shortfalls": 0, "attempt_peak": -np.inf}

_PATIENCE = 40  # simulated steps
_LONGEST_ATTEMPT = 140  # simulated steps
_LAST_PATIENCE = 10  # simulated steps
_PROGRESS = 1.03  # a reward this many times the attempt's best renews its patience
_SOLVED = 0.975  # of the highest reward in training
# A long trail owes more to luck, and is harder to follow.
_LONG_TRAIL = 200  # simulated steps
_STEP_COST, _FAILURE_COST = 2e-4, 0.05  # shares of a trail's reward
_PRACTICE = 3  # a solving trail that fails is followed again after so many episodes
_LONGEST_WAIT = 2  # actions at one waypoint; something may be in the way
_LONGEST_APPROACH = 60  # simulated steps on the way to a carried trail's start
_SHORTFALLS = 3  # actions in a row that earn less than the trail did, before it is left
_FOLLOWS = 2  # in an episode, before new views are tried
_IN_PLACE = 3  # one attempt in so many starts where the last one stalled

_COUNTS = ("episodes", "attempts", "phase", "clock", "stalled", "follows", "failures", "shortfalls")
_REWARDS = ("attempt_peak", "recent_peak", "trail_peak")
_VIEWS = ("view", "peak_view", "trail_view")


class _Actor(RL2Agent):
    def inputs(self, observations: np.ndarray, *extras: np.ndarray) -> Tensor:
        """RL2's inputs without those that never varied in training, whose weights are untrained."""
        inputs = super().inputs(observations, *extras)
        return inputs if self.normaliser is None else inputs * (self.normaliser.variance > 0)


class ScoutAgent(Agent):
    """A search around an RL2 `actor`, whose memory adds the best "trail" and the search's state.

    It is given the environment's own observations, since it turns the scene before it works out
    the actor's features.
    """

    acts_on_rewards = True
    top_reward: Tensor

    def __init__(self, spec: EnvSpec, config: ScoutConfig) -> None:
        super().__init__(aided(spec.environment, (), spec.action_repeat))
        self.actor = _Actor(spec, config)
        self._features = spec.features
        self.views = ViewList()
        self._policy_episodes = config.policy_episodes
        self._search_episodes = config.search_episodes
        self._carries_trail = config.carry_trail
        self.register_buffer("top_reward", torch.zeros(()))
        if taken := self._search_state(1).keys() & self.policy.state_names:
            raise InputError(f"scout's core can't have a state called {min(taken)!r}; rename it")

    @property
    def policy(self) -> Policy:
        return self.actor.policy

    def note_training(self, batch: EpisodeBatch) -> None:
        """Remember where objects lay in training, and the highest reward."""
        self.views.note_places(pooled(batch.observations[:, 0]))
        self.top_reward.clamp_(min=pooled(batch.raw_rewards.max(axis=1)).max())

    def initial_state(self, families: Sequence[str]) -> Memory:
        blank = np.zeros((len(families), self.spec.observation_size), np.float32)
        history = self._features.begin(blank)
        own = {"seen": self._features.of(blank, history), "last_reward": np.zeros(len(families))}
        return self._fresh_actor(len(families)) | self._search_state(len(families)) | history | own

    def _fresh_actor(self, trials: int) -> Memory:
        return self.actor.initial_state([""] * trials) | {"has_history": np.zeros(trials, bool)}

    def _search_state(self, trials: int) -> Memory:
        longest = math.ceil(self.spec.max_episode_length / self.action_repeat)
        return {
            **{name: np.zeros(trials, int) for name in _COUNTS},
            **{name: np.full(trials, -np.inf) for name in _REWARDS},
            **{name: np.tile(PLAIN_VIEW, (trials, 1)) for name in _VIEWS},
            "improved": np.zeros(trials, bool),
            "trail_length": np.zeros(trials, int),
            "home": np.zeros((trials, 3), np.float32),
            "displacement": np.zeros((trials, 3), np.float32),
            "trail": np.zeros((trials, longest, trail.ROW_SIZE), np.float32),
        }

    def begin_episode(
        self, memory: Memory, starting: np.ndarray, rng: np.random.Generator | None
    ) -> Memory:
        settled = self._settled(memory, rng)
        short = memory["trail_length"] * self.action_repeat < _LONG_TRAIL
        choices = {
            _TO_PLAY: (memory["episodes"] < self._policy_episodes) & ~settled,
            _TO_FOLLOW: settled | memory["improved"] & short,
            _TO_RETRY: memory["improved"] | (memory["failures"] == 1),
        }
        phases = np.select(list(choices.values()), list(choices), _TO_TRY)
        return _set(memory, starting, phase=phases, follows=0, has_history=False)

    def act(
        self, memory: Memory, observations: np.ndarray, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, dict[str, np.ndarray], Memory]:
        if not memory["episodes"].any():
            return self._actor_acts(memory, observations, rng)
        memory = self._begin_attempts(memory, observations)
        views = memory["view"]
        phases = memory["phase"]
        # The policy watches in every phase, so that it can take over where a trail ends.
        proposed, extras, memory = self._actor_acts(memory, seen_through(views, observations), None)
        means = as_played(views, proposed)

        if (following := phases == _FOLLOWING).any():
            steered, memory = self._follow(memory, following, observations)
            means[following] = steered[following]
        if (retreating := phases == _RETREATING).any():
            steps = memory["clock"] * self.action_repeat
            backwards, home = trail.retreat(memory["home"], steps, observations)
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
        memory = memory | {"last_reward": rewards}
        if not memory["episodes"].any():
            return self.actor.observe(memory, memory["seen"], actions, rewards, done)
        views = memory["view"]
        trying = memory["phase"] == _TRYING
        memory = self.actor.observe(memory, memory["seen"], as_seen(views, actions), rewards, done)
        memory = memory | {"clock": memory["clock"] + 1}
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
        """Keep the better trail. One that solves the task beats any that doesn't."""
        trails, lengths, peaks = trail.best_trails(batch, memory["trail"].shape[1])
        solved, was_solved = self._solves(peaks), self._solves(memory["trail_peak"])
        worth = self._worth(peaks, lengths, 0)
        known = self._worth(memory["trail_peak"], memory["trail_length"], memory["failures"])
        improved = np.where(solved == was_solved, worth > known, solved)
        found = {"trail_length": lengths, "trail_peak": peaks, "trail_view": memory["peak_view"]}
        return _set(memory, improved, trail=trails, **found) | {
            "episodes": memory["episodes"] + batch.done.sum(axis=1),
            "failures": (memory["failures"] + 1) * (was_solved & ~solved),
            "home": batch.observations[:, 0, HAND : HAND + 3],
            "improved": improved,
            "recent_peak": np.full_like(peaks, -np.inf),
        }

    def _follow(
        self, memory: Memory, following: np.ndarray, observations: np.ndarray
    ) -> tuple[np.ndarray, Memory]:
        """Steer along the trail, and hand over to the policy where it ends or stops paying."""
        trails, waited, due = memory["trail"], memory["stalled"], memory["clock"] * following
        observations = trail.moved_back(observations, memory["displacement"])
        steered, waits, lost = trail.follow(
            trails, due, waited < _LONGEST_WAIT, observations, self.action_repeat
        )
        if self._carries_trail:
            approaching = (due == 0) & (waited * self.action_repeat < _LONGEST_APPROACH)
            waits |= approaching & trail.is_far_from_start(trails, observations)
            falls_short = trail.falls_short(trails, due, memory["last_reward"])
            shortfalls = (memory["shortfalls"] + 1) * falls_short
            memory = _set(memory, following, shortfalls=shortfalls)
            lost |= shortfalls >= _SHORTFALLS
        memory = _set(memory, following, clock=due - waits, stalled=(waited + 1) * waits)
        ended = lost | (due - waits + 1 >= memory["trail_length"])
        return steered, _set(memory, following & ended, **_FRESH_TRY)

    def _actor_acts(
        self, memory: Memory, observations: np.ndarray, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, dict[str, np.ndarray], Memory]:
        """Let the actor act on these observations, with features that began with its attempt."""
        features = self._features
        begun = memory["has_history"]
        steps = np.full(len(begun), self.action_repeat)
        fresh = features.begin(observations)
        history = {name: memory[name] for name in fresh}
        history = features.extend(history, observations, memory["last_reward"], steps)
        history = _set(history, ~begun, **fresh)
        seen = features.of(observations, history)
        own = {"seen": seen, "has_history": np.ones_like(begun)}
        return self.actor.act(memory | history | own, seen, rng)

    def _worth(
        self, peaks: np.ndarray, lengths: np.ndarray, failures: np.ndarray | int
    ) -> np.ndarray:
        costs = _STEP_COST * self.action_repeat * lengths + _FAILURE_COST * failures
        return peaks * (1 - np.sign(peaks) * costs)

    def _solves(self, rewards: np.ndarray) -> np.ndarray:
        return rewards >= _SOLVED * self.top_reward.item()

    def _settled(self, memory: Memory, rng: np.random.Generator | None) -> np.ndarray:
        """The trials in which following the trail comes before searching."""
        searched = memory["episodes"] >= (1 if rng is None else self._search_episodes)
        return searched | self._solves(memory["trail_peak"]) & (memory["failures"] % _PRACTICE == 0)

    def _begin_attempts(self, memory: Memory, observations: np.ndarray) -> Memory:
        phases = memory["phase"]
        if not (beginning := (phases < _TRYING) & (memory["episodes"] > 0)).any():
            return memory
        fresh = self._fresh_actor(len(phases)) | _FRESH_TRY
        by = trail.displacements(memory["trail"], observations) * self._carries_trail
        view = recentred(memory["trail_view"], by)
        memory = _set(memory, beginning, view=view, displacement=by, **fresh)
        alone = beginning & (phases == _TO_PLAY)
        memory = _set(memory, alone, view=PLAIN_VIEW[None], phase=_PLAYING)
        views = self.views.of(memory["attempts"], observations)
        attempts = memory["attempts"] + 1
        memory = _set(memory, beginning & (phases == _TO_TRY), view=views, attempts=attempts)
        following = beginning & (phases == _TO_FOLLOW)
        return _set(memory, following, phase=_FOLLOWING, follows=memory["follows"] + 1)


def _set(memory: Memory, trials: np.ndarray, **values: np.ndarray | float) -> Memory:
    """A memory in which the marked `trials` have these values."""
    if not trials.any():
        return memory
    return memory | {
        name: np.where(trials, np.transpose(value), memory[name].T).T.astype(memory[name].dtype)
        for name, value in values.items()
    }
