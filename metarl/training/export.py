"""An acting agent, with its features and its action repeat, as one `torch.export` program."""

import copy
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from metarl.algos.ppo.team import SharedTeam
from metarl.envs.boundary.actions import ActionLayout
from metarl.envs.boundary.entries import Choices, Entry, nested
from metarl.envs.masks import forbidden
from metarl.errors import InputError
from metarl.evaluation.blinding import hides_tasks
from metarl.evaluation.trained_agent import TrainedAgent
from metarl.nets.cores import State
from metarl.sampling.agent import Agent, Memory
from metarl.tasks.benchmark import Benchmark
from metarl.training.tracing import TorchGenerator, traced

# The entries of a program's memory that aren't the agent's own start with one of these.
_LAST, _HISTORY = "last/", "history/"
_TOLERANCE = 1e-3
_LARGEST_OBSERVATION = 255  # in the check. Some spaces have float32's limits as their bounds


def told_families(agent: Agent, benchmark: Benchmark) -> tuple[str, ...]:
    """The names that a program's `family` indexes. There are none if the agent isn't told it."""
    agent = _acting(agent)
    if hides_tasks(benchmark, agent):
        return ()
    if agent.told_family:
        return tuple(getattr(agent, "known_families", benchmark.train.families))
    memory = agent.initial_state(benchmark.train.families)  # it may read them without saying so
    same = all(np.array_equal(x[1:], x[:-1], equal_nan=True) for x in memory.values())
    return () if same else tuple(benchmark.train.families)


def exported(agent: Agent, benchmark: Benchmark, *, sampled: bool) -> torch.export.ExportedProgram:
    """The agent's own code, traced and checked. The example inputs hold a new trial's memory."""
    agent = _acting(agent)
    refusal = f"{type(agent).__name__} can't be exported"
    if agent.adapts and type(agent).adapt is not Agent.adapt:
        raise InputError(
            f"{refusal}: it adapts to whole episodes, and a program sees one step at a time"
        )
    rng = TorchGenerator() if sampled else None
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        try:
            told = told_families(agent, benchmark)
            families = told or (
                [""] if hides_tasks(benchmark, agent) else benchmark.train.families[:1]
            )
            step = _Step(agent, families, rng, told=bool(told))
            program = traced(step.__call__, step.examples())
            same = _plays_the_same(program, _Reference(agent, benchmark, rng), families)
        except Exception as error:  # the tracer's errors have no common class
            raise InputError(f"{refusal}: {_reason(error)}") from error
    if not same:
        raise InputError(
            f"{refusal}: its trace acts otherwise than it does, as happens if it or a feature "
            "keeps state outside its memory, or draws from another generator than `rng`"
        )
    return program


def _acting(agent: Agent) -> Agent:
    """A team's program plays one member."""
    if type(agent) is not SharedTeam:
        return agent
    member = copy.copy(agent.member)
    member.action_repeat = agent.action_repeat
    return member


class _Step:
    """One environment's step, which runs the agent and the features on a batch of one.

    A program can't branch, so every method runs at every step, and `_where` keeps what was due.
    """

    def __init__(self, agent: Agent, families: Sequence[str], rng: Any, *, told: bool) -> None:
        self._agent, self._rng, self._told = agent, rng, told
        self._features, self._repeat = agent.spec.features, agent.action_repeat
        self._playable = _Playable(agent.spec.action_layout)
        self._spec = spec = agent.spec.environment
        self._blank = np.zeros((1, spec.observation_size), spec.observation_dtype)
        self._initial, self._remembers = self._new_trials(families)

    def examples(self) -> tuple[Any, ...]:
        memory = {name: x[0].clone() for name, x in self._initial.items() if self._remembers}
        inputs = torch.tensor(self._blank[0]), torch.tensor(0.0), torch.tensor(True), memory
        return (*inputs, torch.tensor(0)) if self._told else inputs

    def _new_trials(self, families: Sequence[str]) -> tuple[State, bool]:
        """A row of memory for each family, and whether a step leaves anything in it.

        One real step shows that, and the shapes and the types.
        """
        agent, rng, one = self._agent, self._rng, np.ones(1, bool)
        history = self._features.begin(self._blank)
        seen, before = self._features.of(self._blank, history), agent.initial_state(families[:1])
        actions, _, memory = agent.act(agent.begin_episode(dict(before), one, rng), seen, rng)
        memory = agent.observe(memory, seen, actions, np.zeros(1), ~one)
        later = self._features.extend(history, self._blank, np.zeros(1), np.ones(1, int))
        last = {
            "observation": seen,
            "action": actions,
            "earned": np.zeros(1),
            "steps": np.zeros(1, int),  # for which the action has been played; 0 in a new trial
        }
        own = _prefixed(_LAST, last) | _prefixed(_HISTORY, _typed_like(later, history))
        rows = _typed_like(memory, agent.initial_state(families))
        rows |= {name: x.repeat(len(families), axis=0) for name, x in own.items()}
        rows[f"{_LAST}family"] = np.arange(len(families))
        changes = any(memory[name] is not before[name] for name in before)
        remembers = changes or bool(history) or self._repeat > 1
        return {name: torch.tensor(x) for name, x in rows.items()}, remembers

    def __call__(
        self,
        observation: Tensor,
        reward: Tensor,
        first: Tensor,
        memory: State,
        family: Tensor | None = None,
    ) -> tuple[Any, State]:
        state = self._state(memory, family)
        earned, steps = state[f"{_LAST}earned"] + reward, state[f"{_LAST}steps"]
        decided = self._decide(observation[None], earned, first[None], state)
        if self._repeat > 1:
            held = state | {f"{_LAST}earned": earned, f"{_LAST}steps": steps + 1}
            due = first | (steps[0] % self._repeat == 0)
            if self._spec.action_mask:
                due = due | forbidden(self._spec, observation[None], state[f"{_LAST}action"])[0]
            decided = _where(due, decided, held)
        memory = {name: decided[name][0].to(x.dtype, copy=True) for name, x in memory.items()}
        return self._playable(decided[f"{_LAST}action"][0]), memory

    def _state(self, memory: State, family: Tensor | None) -> State:
        """The memory as a batch of one. Another family than the last begins a new trial."""
        state = {name: x[None] for name, x in memory.items()}
        if family is None:
            return state if self._remembers else self._initial
        new = {name: x.index_select(0, family[None]) for name, x in self._initial.items()}
        return _where(family == memory[f"{_LAST}family"], state, new) if self._remembers else new

    def _decide(self, observations: Tensor, earned: Tensor, first: Tensor, state: State) -> State:
        """Take in what the last action earned, and choose the next."""
        agent, features, last = self._agent, self._features, _under(_LAST, state)
        acted = last["steps"][0] > 0
        starting = first[0] | ~acted
        raw, rewards = observations.numpy(), earned.numpy()

        history = _arrays(_under(_HISTORY, state))
        extended = _tensors(features.extend(history, raw, rewards, last["steps"].numpy()))
        kept = _where(starting, _tensors(features.begin(raw)), extended)
        seen = features.of(raw, _arrays(kept))

        memory = {name: x for name, x in state.items() if not name.startswith((_LAST, _HISTORY))}
        step = last["observation"].numpy(), last["action"].numpy(), rewards, first.numpy()
        memory = _where(acted, _tensors(agent.observe(_arrays(memory), *step)), memory)
        begun = agent.begin_episode(_arrays(memory), torch.tensor([True]).numpy(), self._rng)
        memory = _where(starting, _tensors(begun), memory)
        actions, _, updated = agent.act(_arrays(memory), seen, self._rng)

        now = _tensors({"observation": seen, "action": actions})
        now |= {"earned": torch.zeros_like(earned), "steps": torch.ones_like(last["steps"])}
        return state | _tensors(updated) | _prefixed(_HISTORY, kept) | _prefixed(_LAST, now)


def _typed_like(later: Memory, initial: Memory) -> Memory:
    """The `initial` arrays, in types that also hold what they become."""
    for name in sorted(later.keys() | initial.keys()):
        kept = name in later and name in initial
        if not kept or later[name].shape[1:] != initial[name].shape[1:]:
            raise InputError(f"memory must keep its entries and their shapes, and {name!r} doesn't")
    return {name: x.astype(np.result_type(x, later[name])) for name, x in initial.items()}


def _where(condition: Tensor, chosen: State, otherwise: State) -> State:
    return {name: torch.where(condition, chosen[name], x) for name, x in otherwise.items()}


def _arrays(state: State) -> Memory:
    """Copies, since a method may write into what it is given."""
    return {name: tensor.clone().numpy() for name, tensor in state.items()}


def _tensors(memory: Memory) -> State:
    return {name: torch.from_numpy(array) for name, array in memory.items()}


def _prefixed(prefix: str, entries: dict[str, Any]) -> dict[str, Any]:
    return {prefix + name: x for name, x in entries.items()}


def _under(prefix: str, state: State) -> State:
    return {name[len(prefix) :]: x for name, x in state.items() if name.startswith(prefix)}


class _Playable:
    """A layout's `decode` for one action, as a tensor or as dicts and tuples of them."""

    def __init__(self, layout: ActionLayout) -> None:
        self._discrete = layout.discrete
        self._entries = [_PlayableEntry(layout, entry) for entry in layout.entries]
        places = {entry.path: place for place, entry in enumerate(layout.entries)}
        self._places = nested(layout.space, places)

    def __call__(self, action: Tensor) -> Any:
        if self._discrete:
            [entry] = self._entries
            return (action.long() + entry.first[0]).to(entry.dtype)
        values = [entry(action.flatten()) for entry in self._entries]
        return pytree.tree_map(lambda place: values[place], self._places)


class _PlayableEntry:
    """A leaf of the action, computed in 64 bits and converted to its space's type at the end."""

    def __init__(self, layout: ActionLayout, entry: Entry) -> None:
        self._columns, self._shape = layout.columns[entry], tuple(map(int, entry.space.shape))
        self.dtype = torch.from_numpy(np.empty(0, entry.space.dtype)).dtype
        self._options: list[int] = []
        if isinstance(entry, Choices):
            self._options, self.first = entry.options.tolist(), torch.tensor(entry.first)
            return
        origin = layout.origin[self._columns]
        self._origin, self._low, self._high = map(torch.tensor, (origin, *layout.limits[entry]))
        self._rounds = entry.whole and layout.rounds
        self._whole_bounds = [
            torch.tensor([min(int(x), np.iinfo(np.int64).max) for x in bound.flat])
            for bound in ((entry.space.low, entry.space.high) if entry.whole else ())
        ]

    def __call__(self, action: Tensor) -> Tensor:
        values = action[self._columns]
        if self._options:
            picks = torch.stack([each.argmax() for each in values.split(self._options)])
            values = picks + self.first
        else:
            values = (values + self._origin).clamp(self._low, self._high)
            if self._whole_bounds:  # again, as a float may have rounded a large bound outwards
                values = values.round() if self._rounds else values
                values = values.long().clamp(*self._whole_bounds)
        return values.view(self._shape).to(self.dtype)


class _Reference(TrainedAgent):
    """The agent as `metarl.load` plays it, but with a program's source of randomness."""

    def __init__(self, agent: Agent, benchmark: Benchmark, rng: Any) -> None:
        super().__init__(agent, benchmark)
        self.spec, self.action_repeat, self._rng = agent.spec.environment, agent.action_repeat, rng

    def step(self, observation: np.ndarray, reward: float, first: bool) -> Any:
        if self._episode:
            self._observe(observation, reward, False, first)
        if first:
            self.begin_episode(explore=True)
        else:  # a program makes an episode's first draws at every step
            memory = {name: x[None] for name, x in self.memory.items()}
            self._agent.begin_episode(memory, np.ones(1, bool), self._rng)
        return self.spec.action_layout.one_of(self.spec.playable(self._act(observation)), 0)


def _plays_the_same(
    program: torch.export.ExportedProgram, reference: _Reference, families: Sequence[str]
) -> bool:
    """Compare actions and memories over two episodes of random observations and rewards."""
    policy, (_, _, _, memory, *told) = program.module(), program.example_inputs[0]
    family = [torch.tensor(len(families) - 1)] if told else []
    reference.reset(families[-1])
    space, rng = copy.deepcopy(reference.spec.observation_space), np.random.default_rng(0)
    space.seed(0)
    length = 4 * reference.action_repeat + 1  # so it ends while an action is held
    for time in range(2 * length):
        observation = reference.spec.flatten(space.sample())
        observation = observation.clip(-_LARGEST_OBSERVATION, _LARGEST_OBSERVATION)
        reward, first = np.float32(rng.random()), time % length == 0
        torch.manual_seed(time)
        action, memory = policy(*map(torch.tensor, (observation, reward, first)), memory, *family)
        torch.manual_seed(time)
        expected = reference.step(observation, float(reward), first)
        pairs = [*zip(pytree.tree_leaves(action), pytree.tree_leaves(expected), strict=True)]
        pairs += [(memory[name], x) for name, x in reference.memory.items() if memory]
        if not all(_close(*pair) for pair in pairs):
            return False
    return True


def _close(ours: Tensor, theirs: Any) -> bool:
    return np.allclose(ours.numpy(), theirs, _TOLERANCE, _TOLERANCE, equal_nan=True)


def _reason(error: Exception) -> str:
    """One line for an error of the tracer's, which fills pages."""
    if isinstance(error, InputError):
        return str(error)
    summary = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
    frames = re.findall(r'File "(.+)", line (\d+), in .+\n +(.+)', str(error))
    frames = [frame for frame in frames if not frame[0].startswith(torch.__path__[0])]
    if not frames:
        return f"PyTorch can't trace it ({summary:.200})"
    file, line, code = frames[-1]
    return f"PyTorch can't trace `{code}` at {Path(file).name}:{line} ({summary:.200})"
