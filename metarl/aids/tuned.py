"""The aids that each built-in's presets were tuned with, which it takes unless told otherwise.

One that would have no effect, or that the algorithm can't use, is left out later. Quick to import.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from metarl.algos.presets import Traits

Flags = dict[str, Any]


def usual(traits: "Traits", preset: str) -> Flags:
    critic = {"critic_sees_goal": True, "critic_sees_family": True}
    return critic | {"frame_differences": preset != "paper"}


def rl2(traits: "Traits", preset: str) -> Flags:
    aids = recurrent(traits, preset)
    if preset == "paper" and traits.short_episodes:
        return aids | {"critic_sees_goal": False, "critic_sees_family": False}
    # Among ML45's families, it learns to pull handles in ways that fail on exact physics.
    if preset != "default" or "episode_length" not in aids or traits.families > 10:
        return aids
    no_bonus = {"success_bonus": 0.0} if traits.few_families else {}
    return aids | no_bonus | {"coarse_physics": 2, "coarse_physics_until": 1.0}


def recurrent(traits: "Traits", preset: str) -> Flags:
    """What RL2 shares with its TRPO form, Scout and VariBAD."""
    aids = usual(traits, preset)
    if traits.trial_episodes:
        if preset == "paper":
            return aids | {"critic_sees_goal": False}
        return aids | ({"aux_loss": ("goal",)} if traits.exact_trials and preset != "smoke" else {})
    if preset != "default" or not traits.manipulation:
        return aids
    aids |= _manipulation(traits) | {"orientations": not traits.new_families}
    if not traits.short_episodes:
        return aids
    aids |= {"action_repeat": 2, "episode_length": 160, "success_bonus": 3.0, "reward_slope": True}
    if traits.families > 10:
        aids |= {"object_bonus": 3.0, "success_bonus": 8.0}
    return aids | ({"disguise": 0.08} if traits.new_families else {})


def varibad(traits: "Traits", preset: str) -> Flags:
    aids = recurrent(traits, preset) | {"aux_loss": ()}
    return aids | ({"critic_sees_goal": False} if preset == "paper" else {})


def maml(traits: "Traits", preset: str) -> Flags:
    aids = usual(traits, preset)
    if preset != "default" or not traits.manipulation:
        return aids
    aids |= _manipulation(traits)
    if not traits.short_episodes:
        return aids
    return aids | {
        "action_repeat": 4,
        "episode_length": 160,
        "coarse_physics": 2,
        "coarse_physics_until": 1.0,
        "success_bonus": 3.0,
        "disguise": 0.04,
        "orientations": not traits.new_families,
    }


def pearl(traits: "Traits", preset: str) -> Flags:
    aids = usual(traits, preset)
    if preset != "default" or not traits.manipulation:
        return aids
    if not (traits.short_episodes and traits.held_out):
        return aids | {"offsets": True}
    return (
        aids
        | _manipulation(traits)
        | {
            "action_repeat": 4,
            "episode_length": 160,
            "success_bonus": 0.0 if traits.few_families else 3.0,
            "reward_slope": True,
            "goal_weight": 0.1,
            # With only 50 scenes, the encoder knows a goal by where the object lies.
            "disguise": 0.04,
            "orientations": not traits.new_families,
        }
    )


def pets(traits: "Traits", preset: str) -> Flags:
    """Short episodes, which show the context more tasks for their steps."""
    return {} if traits.one_task or preset == "smoke" else {"episode_length": 50}


def ppo(traits: "Traits", preset: str) -> Flags:
    aids = _multi_task(traits, preset)
    coarse = {"coarse_physics": 1, "coarse_physics_until": 0.9}
    return aids | (coarse if "episode_length" in aids else {})


def _multi_task(traits: "Traits", preset: str) -> Flags:
    aids = imitation(traits, preset)
    if preset != "default" or not traits.manipulation:
        return aids
    if traits.families == 1 or not traits.short_episodes:
        return aids | {"random_start_steps": 50}
    aids |= {"action_repeat": 4, "episode_length": 120, "random_start_steps": 24}
    return aids | ({"object_bonus": 3.0, "success_bonus": 10.0} if traits.families > 10 else {})


def trpo(traits: "Traits", preset: str) -> Flags:
    as_ppo = traits.short_episodes and traits.few_families
    return (_multi_task if as_ppo else usual)(traits, preset)


def imitation(traits: "Traits", preset: str) -> Flags:
    tuned = preset == "default" and traits.manipulation
    return usual(traits, preset) | (_manipulation(traits) if tuned else {})


def sac(traits: "Traits", preset: str) -> Flags:
    aids = usual(traits, preset)
    if preset != "default" or not traits.short_episodes or traits.families == 1:
        return aids
    short = {"action_repeat": 4, "episode_length": 160, "coarse_physics": 2}
    bonus = {"success_bonus": 3.0} if traits.families > 10 else {}
    # Without random starts, it seldom finds how to open a drawer.
    return aids | short | {"offsets": True, "random_start_steps": 24} | bonus


def _manipulation(traits: "Traits") -> Flags:
    return {"offsets": True} | ({"task_sampler": "unsolved"} if traits.families > 1 else {})
