"""An agent that plans each action in its ensemble, and its two planners."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from metarl.algos.pets.config import PETSConfig
from metarl.algos.pets.model import Ensemble, context_of
from metarl.envs.boundary.actions import Units
from metarl.envs.spec import EnvSpec
from metarl.learners.replay import Transitions
from metarl.nets.normaliser import RunningNormaliser
from metarl.sampling.agent import Agent, Memory

_MIN_STD = 1e-3


class PETSAgent(Agent):
    """A planner whose memory is the rest of the last "plan", and each member's "evidence".

    A step's outcome shows only at the next `act`, so until then the step is "pending".
    """

    def __init__(self, spec: EnvSpec, config: PETSConfig) -> None:
        super().__init__(spec)
        self._config = config
        self.adapts = self.acts_on_rewards = bool(config.latent_size)
        size = spec.observation_size
        low, high = spec.action_layout.low, spec.action_layout.high
        self._units = Units((low + high) / 2, np.where(high > low, (high - low) / 2, 1))
        self.model = Ensemble(
            size, spec.action_size, config.members, config.model_sizes, config.latent_size
        )
        self.observed = RunningNormaliser(size)
        self.outcomes = RunningNormaliser(size + 1)
        # Every member's predictions along every plan, and a layer's units for each candidate.
        step = config.members * (2 * size + 8) + 3 * spec.action_size
        layers = 2 * config.members * max(config.model_sizes, default=0)
        self.planning_bytes = 4 * config.candidates * (config.plan_horizon * step + layers)

    def initial_state(self, families: Sequence[str]) -> Memory:
        config = self._config
        spec = self.spec
        shapes = {
            "plan": (config.plan_horizon, spec.action_size),
            "evidence": (config.members, 2 * config.latent_size),
            "observation": (spec.observation_size,),
            "action": (spec.action_size,),
            "reward": (),
            "pending": (),
        }
        return {key: np.zeros((len(families), *shapes[key]), np.float32) for key in shapes}

    def begin_episode(
        self, memory: Memory, starting: np.ndarray, rng: np.random.Generator | None
    ) -> Memory:
        return memory | {
            "plan": memory["plan"] * ~starting[:, None, None],
            "pending": memory["pending"] * ~starting,
        }

    def act(
        self, memory: Memory, observations: np.ndarray, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, dict[str, np.ndarray], Memory]:
        evidence = self._evidence(memory, observations)
        if rng is not None and not self.observed.count:  # the model has seen nothing yet
            plan = rng.uniform(-1, 1, memory["plan"].shape).astype(np.float32)
        else:
            # The deterministic plan is the one that one fixed set of draws leads to.
            plan = self._plan(memory, observations, evidence, rng or np.random.default_rng(0))
        actions = self._units.from_unit(plan[:, 0])
        updated = {
            "plan": np.concatenate([plan[:, 1:], plan[:, -1:]], axis=1),
            "evidence": evidence,
            "observation": observations,
            "action": actions,
            "pending": np.ones_like(memory["pending"]),
        }
        return actions, {}, memory | updated

    def observe(
        self,
        memory: Memory,
        observations: np.ndarray,
        actions: np.ndarray,
        rewards: np.ndarray,
        done: np.ndarray,
    ) -> Memory:
        return memory | {"reward": rewards.astype(np.float32)}

    def update_normalisers(self, steps: Transitions) -> None:
        self.observed.update(torch.from_numpy(steps.observations))
        self.outcomes.update(_outcomes(steps))

    def standardised(self, steps: Transitions) -> tuple[Tensor, Tensor, Tensor]:
        """The steps' observations, actions and outcomes, standardised for the model.

        A rare outcome matters, so outcomes aren't clipped.
        """
        return (
            self.observed(torch.from_numpy(steps.observations)),
            torch.from_numpy(self._units.to_unit(steps.actions)),
            (_outcomes(steps) - self.outcomes.mean) / self._outcome_std(),
        )

    def imagined_returns(
        self, observations: Tensor, contexts: Tensor, plans: Tensor, noise: Tensor
    ) -> Tensor:
        """Each plan's [slot, candidate] return, as the mean over members that follow it out.

        `contexts` are [member, slot, _], `plans` [slot, candidate, time, action], and `noise`
        [time, member, 1, observation]. Plans that share their noise differ by their merit alone.
        """
        members = len(contexts)
        slots, candidates = plans.shape[:2]
        states = observations.repeat_interleave(candidates, 0).expand(members, -1, -1)
        contexts = contexts.repeat_interleave(candidates, 1)
        centre, scale = self.outcomes.mean, self._outcome_std()
        usual_change = centre[:-1]
        change_scale = scale[:-1]
        rewards = []
        endings = []
        for actions, draws in zip(plans.flatten(0, 1).unbind(1), noise, strict=True):
            mean, log_std, ending = self.model.forward(
                self.observed.forward(states), actions.expand(members, -1, -1), contexts
            )
            changes = mean[..., :-1].addcmul(log_std.exp()[..., :-1], draws)
            states = (states + usual_change).addcmul_(changes, change_scale)
            rewards.append(mean[..., -1])
            endings.append(ending)
        earned = centre[-1] + scale[-1] * torch.stack(rewards)
        earned[1:] *= (-torch.stack(endings)).sigmoid().cumprod(0)[:-1]
        return earned.sum(0).mean(0).view(slots, candidates)

    def _outcome_std(self) -> Tensor:
        return self.outcomes.variance.sqrt().clamp(min=_MIN_STD)

    def _evidence(self, memory: Memory, observations: np.ndarray) -> np.ndarray:
        if not self.adapts:
            return memory["evidence"]
        last = memory["observation"], memory["action"], memory["reward"], observations
        rows = self.standardised(Transitions(*last, terminated=np.zeros(len(observations))))
        news = self.model.evidence(*(x.expand(self._config.members, -1, -1) for x in rows))
        return memory["evidence"] + memory["pending"][:, None, None] * news.transpose(0, 1).numpy()

    def _plan(
        self,
        memory: Memory,
        observations: np.ndarray,
        evidence: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        config = self._config
        last = torch.from_numpy(memory["plan"])
        shape = config.plan_horizon, config.members, 1, self.spec.observation_size
        score: Score = functools.partial(
            self.imagined_returns,
            torch.from_numpy(observations),
            context_of(torch.from_numpy(evidence)).transpose(0, 1),
            noise=torch.from_numpy(rng.standard_normal(shape, np.float32)),
        )
        if config.planner == "shooting":
            return shooting(score, last.shape, config.candidates, rng).numpy()
        return cem(score, last, config.candidates, config.plan_iterations, rng).numpy()


def _outcomes(steps: Transitions) -> Tensor:
    changes = steps.next_observations - steps.observations
    return torch.from_numpy(np.concatenate([changes, steps.rewards[..., None]], axis=-1)).float()


Score = Callable[[Tensor], Tensor]  # from [slot, candidate, time, action] to [slot, candidate]

_ELITE_SHARE = 0.1
_FIRST_STD = 0.7
# Of the noise on consecutive actions. Independent noise cancels out over a plan, and goes nowhere.
# It fades from round to round, or the details of a plan would stop moving before they were right.
_CORRELATION = 0.8


def cem(
    score: Score, mean: Tensor, candidates: int, iterations: int, rng: np.random.Generator
) -> Tensor:
    """The cross-entropy method, from the [slot, time, action] plans `mean`.

    Slots share their draws, so no plan depends on what is planned beside it.
    """
    std = torch.full_like(mean, _FIRST_STD)
    slots = torch.arange(len(mean))[:, None]
    elites = max(round(_ELITE_SHARE * candidates), 2)
    for done in range(iterations):
        noise = _smooth_noise(rng, (candidates, *mean.shape[1:]), _CORRELATION ** (done + 1))
        noise[0] = 0  # the plan so far competes too
        plans = (mean[:, None] + std[:, None] * noise).clamp(-1, 1)
        std, mean = torch.std_mean(plans[slots, score(plans).topk(elites).indices], dim=1)
    return mean


def shooting(score: Score, shape: torch.Size, candidates: int, rng: np.random.Generator) -> Tensor:
    """The best of plans that are drawn evenly. `shape` is [slot, time, action]."""
    plans = torch.from_numpy(rng.uniform(-1, 1, (candidates, *shape[1:]))).float()
    return plans[score(plans.expand(shape[0], -1, -1, -1)).argmax(1)]


def _smooth_noise(rng: np.random.Generator, shape: tuple[int, ...], correlation: float) -> Tensor:
    noise = rng.standard_normal(shape, np.float32)
    noise[:, 1:] *= (1 - correlation**2) ** 0.5  # which keeps every step's variance at 1
    for time in range(1, shape[1]):
        noise[:, time] += correlation * noise[:, time - 1]
    return torch.from_numpy(noise)
