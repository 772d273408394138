"""An acting agent as one traceable function, for `torch.export`."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from metarl.algos.multi_task.agent import MultiTaskAgent, RecurrentAgent
from metarl.algos.ppo.team import SharedTeam
from metarl.algos.rl2.agent import RL2Agent
from metarl.algos.td3.agent import NoisyAgent
from metarl.envs.boundary.entries import Choices, Entry, nested
from metarl.errors import InputError
from metarl.nets.bounded import DeterministicPolicy, SquashedPolicy, mean_and_log_std
from metarl.nets.cores import State
from metarl.nets.policy import Policy
from metarl.sampling.agent import Agent

_EXPORTABLE = (RL2Agent, MultiTaskAgent, RecurrentAgent, NoisyAgent)
_HELD = ("held_action", "held_steps", "earned")


def exported(agent: Agent, *, sampled: bool) -> torch.export.ExportedProgram:
    """Its example inputs hold the memory that a trial starts with."""
    agent = agent.member if type(agent) is SharedTeam else agent
    if type(agent) not in _EXPORTABLE:  # a subclass may act in any other way
        raise InputError(
            f"a {type(agent).__name__} can't be exported: that takes the agent of rl2 or of an "
            "algorithm that doesn't adapt, as it is built in"
        )
    acting, spec = _Acting(agent, sampled), agent.spec
    observation = torch.from_numpy(np.zeros(spec.observation_size, spec.observation_dtype))
    family = [torch.tensor(0)] * agent.told_family
    examples = observation, torch.tensor(0.0), torch.tensor(True), acting.first_memory(), *family
    with torch.no_grad():
        return torch.export.export(acting.requires_grad_(False), examples)


class _Acting(nn.Module):
    """One environment's step. The agent's own code runs on a batch of one."""

    def __init__(self, agent: Any, sampled: bool) -> None:
        super().__init__()
        self.agent, self._sampled, self._layout = agent, sampled, agent.spec.action_layout
        self._recurrent = isinstance(agent.policy, Policy) and agent.policy.core is not None
        if sampled and not isinstance(agent.policy, Policy | SquashedPolicy):
            raise InputError("this policy has no distribution to sample actions from")

    def first_memory(self) -> State:
        if self.agent.action_repeat == 1:
            return self._agents_memory()
        spec = self.agent.spec
        action = torch.tensor(0) if spec.discrete else torch.zeros(spec.action_size)
        held = {
            "held_action": action,
            "held_steps": torch.tensor(0),
            "earned": torch.zeros((), dtype=torch.float64),
        }
        return self._agents_memory() | held

    def _agents_memory(self) -> State:
        agent, spec = self.agent, self.agent.spec
        if not agent.acts_on_rewards:
            state = agent.policy.initial_state(1) if self._recurrent else {}
            return {name: rows[0] for name, rows in state.items()}
        return {
            name: torch.from_numpy(rows)[0] for name, rows in agent.initial_state([""]).items()
        } | {
            "last_observation": torch.zeros(spec.observation_size),
            "last_action": torch.tensor(0) if spec.discrete else torch.zeros(spec.action_size),
            "has_acted": torch.tensor(False),
        }

    def forward(
        self,
        observation: Tensor,
        reward: Tensor,
        first: Tensor,
        memory: State,
        family: Tensor | None = None,
    ) -> tuple[Any, State]:
        if (repeat := self.agent.action_repeat) == 1:
            action, memory = self._decide(observation, reward, first, memory, family)
            return self._playable(action), memory
        own, earned = {k: x for k, x in memory.items() if k not in _HELD}, memory["earned"] + reward
        action, own = self._decide(observation, earned, first, own, family)
        fresh = own | {
            "held_action": action,
            "held_steps": torch.tensor(repeat),
            "earned": 0 * earned,
        }
        due, kept = first | (memory["held_steps"] == 0), memory | {"earned": earned}
        memory = {name: torch.where(due, fresh[name], kept[name]) for name in memory}
        action = self._playable(memory["held_action"])
        return action, memory | {"held_steps": memory["held_steps"] - 1}

    def _decide(
        self,
        observation: Tensor,
        reward: Tensor,
        first: Tensor,
        memory: State,
        family: Tensor | None,
    ) -> tuple[Tensor, State]:
        agent, policy = self.agent, self.agent.policy
        observations, rows = (
            observation[None].float(),
            {k: x[None].clone() for k, x in memory.items()},
        )
        if agent.acts_on_rewards:
            last = rows["last_observation"], rows["last_action"], reward[None].double(), first[None]
            feedback = agent.observe(rows, *last)["feedback"]
            rows["feedback"] = torch.where(memory["has_acted"], feedback, rows["feedback"])
            rows = agent.with_slope(rows, observations)
            inputs = agent.inputs(observations, rows["feedback"])
        else:
            fresh = policy.initial_state(1) if self._recurrent else {}
            rows = {name: torch.where(first, fresh[name], rows[name]) for name in fresh}
            inputs = agent.inputs(observations)
        if family is not None:
            one_hot = functional.one_hot(family[None], len(agent.known_families))
            inputs = torch.cat([inputs, one_hot.float()], dim=-1)

        if self._recurrent:
            outputs, state = policy.step(inputs, {name: rows[name] for name in policy.state_names})
            rows |= state
        else:
            outputs = policy(inputs)
        actions = self._choose(outputs)
        if agent.acts_on_rewards:
            rows |= {"last_observation": observations, "last_action": actions}
            rows["has_acted"] = torch.ones_like(rows["has_acted"])
        return actions[0], {name: rows[name][0] for name in memory}

    def _choose(self, outputs: Tensor) -> Tensor:
        """As the policy's `choose`."""
        policy, layout = self.agent.policy, self._layout
        if layout.discrete:
            return self._with_gumbel(outputs).argmax(-1)
        if isinstance(policy, DeterministicPolicy):
            return self._from_unit(outputs)
        if isinstance(policy, SquashedPolicy):
            return self._from_unit(self._gaussian(*mean_and_log_std(outputs)).tanh())
        options = layout.options.tolist()
        mean, log_std, *choices = outputs.split([layout.numbers] * 2 + options, dim=-1)
        picks = (self._with_gumbel(each).argmax(-1) for each in choices)
        one_hots = (functional.one_hot(*pair).float() for pair in zip(picks, options, strict=True))
        numbers = layout.number_units.from_unit(self._gaussian(mean, log_std))
        return torch.cat([numbers, *one_hots], dim=-1)

    def _gaussian(self, mean: Tensor, log_std: Tensor) -> Tensor:
        return mean + log_std.exp() * torch.randn_like(mean) if self._sampled else mean

    def _with_gumbel(self, scores: Tensor) -> Tensor:
        return scores - (-torch.rand_like(scores).log()).log() if self._sampled else scores

    def _from_unit(self, actions: Tensor) -> Tensor:
        low, high = (torch.tensor(b.tolist()) for b in (self._layout.low, self._layout.high))
        return (high + low) / 2 + (high - low) / 2 * actions

    def _playable(self, action: Tensor) -> Any:
        """As the layout's `decode`: a tensor, or dicts and tuples of them."""
        layout = self._layout
        if layout.discrete:
            return action + int(layout.choices[0].first[0])
        values = {e.path: self._legal(e, action[own]) for e, own in layout.columns.items()}
        return nested(layout.space, values)

    def _legal(self, entry: Entry, values: Tensor) -> Tensor:
        layout, shape = self._layout, entry.space.shape
        if isinstance(entry, Choices):
            picks = torch.stack([each.argmax() for each in values.split(entry.options.tolist())])
            return (picks + torch.tensor(entry.first.tolist())).view(shape)
        origin = layout.origin[layout.columns[entry]]
        exact = origin, *layout.limits[entry]
        shift, low, high = (torch.tensor(each.tolist(), dtype=torch.float64) for each in exact)
        values = (values + shift).clamp(low, high).view(shape)
        if entry.whole:
            return (values.round() if layout.rounds else values).long()
        return values if origin.any() else values.float()
