"""The agents that play a data set's episodes: experts that know the task, and noise over any."""

from collections.abc import Callable, Sequence

import numpy as np

from metarl.envs.continuous import NavigationSimulator
from metarl.envs.discrete import MOVES, BanditSimulator, Room
from metarl.envs.spec import EnvSpec
from metarl.envs.task import Task
from metarl.evaluation.blinding import AgentWrapper
from metarl.sampling.agent import Agent, Memory

# From [trial, ...] tasks' `params` and observations, the best actions.
Rule = Callable[[np.ndarray, np.ndarray], np.ndarray]

_OWN = "collect/"  # begins the names of the noise's entries in a memory
CHANCE, LABELS = f"{_OWN}chance", f"{_OWN}labels"
_LOTS, _TIME = f"{_OWN}lots", f"{_OWN}time"
_LOGISTIC_STD = np.pi / np.sqrt(3)


def _best_arm(chances: np.ndarray, observations: np.ndarray) -> np.ndarray:
    return chances.argmax(1)


def _best_move(goals: np.ndarray, observations: np.ndarray) -> np.ndarray:
    """Close the larger of the two gaps first, or stay on the goal."""
    places = observations.reshape(len(goals), 2, -1).argmax(2)
    return np.square((goals - places)[:, None] - MOVES).sum(2).argmin(1)


def _straight_to_the_goal(goals: np.ndarray, observations: np.ndarray) -> np.ndarray:
    return (goals - observations).astype(np.float32)


_RULES: dict[type, Rule] = {
    BanditSimulator: _best_arm,
    Room: _best_move,
    NavigationSimulator: _straight_to_the_goal,
}


def expert_rule(task: Task) -> Rule | None:
    return next((rule for kind, rule in _RULES.items() if isinstance(task.make_env, kind)), None)


class Expert(Agent):
    """An agent that is told its task's parameters. With no rule, it only holds noise's place."""

    adapts = False

    def __init__(self, spec: EnvSpec, rule: Rule | None) -> None:
        super().__init__(spec)
        self.rule = rule

    def initial_state(self, families: Sequence[str]) -> Memory:
        return {}

    def memory_of(self, tasks: Sequence[Task]) -> Memory:
        return {"params": np.array([task.params for task in tasks])} if self.rule else {}

    def act(
        self, memory: Memory, observations: np.ndarray, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, dict[str, np.ndarray], Memory]:
        if self.rule is None:
            return _no_actions(self.spec, len(observations)), {}, memory
        actions = self.rule(memory["params"], observations)
        return self.spec.action_layout.as_played(actions), {}, memory


class Noisy(AgentWrapper):
    """An agent whose actions are replaced by random ones, with the `CHANCE` in its memory.

    Its memory also gets the `LABELS` of an episode: what the agent would have done, at each step,
    with no noise and no sampling.
    """

    def __init__(self, agent: Agent, *, sampled: bool, stickiness: float) -> None:
        super().__init__(agent)
        self._sampled = sampled
        self._stickiness = stickiness

    def ready(self, adapted: Memory, last: Memory, chance: float, trials: int) -> Memory:
        """The memory for an episode: the agent's `adapted` one, and the noise's from the `last`."""
        horizon = -(-self.spec.max_episode_length // self.action_repeat)
        own = {
            CHANCE: np.full(trials, chance),
            LABELS: _no_actions(self.spec, trials, horizon + 1),  # one more, for a finished slot
            _TIME: np.zeros(trials, int),
            _LOTS: last.get(_LOTS, np.zeros((trials, self.spec.action_size))),
        }
        return adapted | own

    def begin_episode(
        self, memory: Memory, starting: np.ndarray, rng: np.random.Generator | None
    ) -> Memory:
        noise = rng if self._sampled else None
        return memory | self.agent.begin_episode(_agents(memory), starting, noise)

    def act(
        self, memory: Memory, observations: np.ndarray, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, dict[str, np.ndarray], Memory]:
        assert rng is not None
        count = len(observations)
        actions, _, after = self.agent.act(_agents(memory), observations, None)
        memory[LABELS][np.arange(count), memory[_TIME]] = actions
        if self._sampled:
            actions, _, after = self.agent.act(_agents(memory), observations, rng)
        lots = memory[_LOTS]
        is_random = rng.random(count) < memory[CHANCE]
        kept = lots.any(axis=1) & (~is_random | (rng.random(count) < self._stickiness))
        lots = np.where(kept[:, None], lots, rng.uniform(np.finfo(float).eps, 1, lots.shape))
        actions = np.where(is_random, self._drawn(lots, observations).T, actions.T).T
        return actions, {}, memory | after | {_LOTS: lots, _TIME: memory[_TIME] + 1}

    def observe(
        self,
        memory: Memory,
        observations: np.ndarray,
        actions: np.ndarray,
        rewards: np.ndarray,
        done: np.ndarray,
    ) -> Memory:
        return memory | self.agent.observe(_agents(memory), observations, actions, rewards, done)

    def _drawn(self, lots: np.ndarray, observations: np.ndarray) -> np.ndarray:
        """Legal actions from uniform `lots`. They are uniform too, wherever they have bounds."""
        layout, mask = self.spec.action_layout, self.spec.action_mask
        count = layout.numbers
        low, high, shares = layout.low[:count], layout.high[:count], lots[:, :count]
        bounded = np.isfinite(high - low)
        numbers = layout.number_units.from_unit(np.log(shares / (1 - shares)) / _LOGISTIC_STD)
        numbers[:, bounded] = low[bounded] + (high - low)[bounded] * shares[:, bounded]
        if not layout.choices:
            return numbers.astype(np.float32)
        options = layout.groups.best(lots[:, count:] + (observations[:, mask] > 0 if mask else 0))
        if layout.discrete:
            return options[:, 0]
        return np.concatenate([numbers, layout.groups.one_hots(options)], 1, dtype=np.float32)


def _agents(memory: Memory) -> Memory:
    return {name: rows for name, rows in memory.items() if not name.startswith(_OWN)}


def _no_actions(spec: EnvSpec, *shape: int) -> np.ndarray:
    if spec.discrete:
        return np.zeros(shape, np.int64)
    return np.zeros((*shape, spec.action_size), np.float32)
