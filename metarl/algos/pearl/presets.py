"""PEARL's presets. Their aids are in `metarl.aids.tuned`."""

import math

from metarl.algos.presets import (
    ANY_UNITS,
    Preset,
    Traits,
    discount_over,
    evaluation_goals,
    trials_for,
    whole_rounds,
)

_TINY: Preset = {
    "trials": 2,
    "tasks": 4,
    "updates": 10,
    "meta_batch": 2,
    "batch_size": 32,
    "context_size": 16,
    "policy_sizes": (16,),
    "critic_sizes": (16,),
    "encoder_sizes": (16,),
    "evaluation_goals": 1,
}
_PAPERS: Preset = {
    "policy_sizes": (300, 300, 300),
    "critic_sizes": (300, 300, 300),
    "encoder_sizes": (200, 200, 200),
    "activation": "plain-relu",
    "learning_rate": 3e-4,
    "target_smoothing": 0.005,
    "temperature": 1.0,
    "learn_temperature": False,
    "normalise_rewards": False,
    "normalise_inputs": False,
    "posterior_context": False,
    "next_observation_in_context": False,
    "output_penalty": 1e-3,
}
# Meta-World's presets were tuned and published so. Its goals change rewards, and not dynamics.
_META_WORLD: Preset = {"next_observation_in_context": False}
_MANIPULATION: Preset = {
    "discount": 0.97,
    "updates": 1000,
    "final_learning_rate_scale": 0.3,
}
_SHORT_EPISODES: Preset = {
    "steps": 500_000,
    "discount": 0.88,
    "policy_delay": 2,
    "target_smoothing": 0.02,
    "updates": 500,
    "posterior_episodes": 2,
    "context_episodes": 3,
    "context_size": 32,
    "latent_size": 3,
    "tasks": 1000,
}
# For a few families. The longer contexts are nearer to the ten episodes that are scored.
_THOROUGH: Preset = {
    "steps": 2_000_000,
    "posterior_episodes": 3,
    "context_episodes": 4,
    "updates": 1000,
    "final_learning_rate_scale": 0.1,
    "policy_sizes": (128, 128, 128),
    "discount": 0.9,
}
_FEW_NUMBERS: Preset = {
    "updates": 200,
    "meta_batch": 32,
    "latent_size": 3,
    "kl_weight": 3e-4,
    "policy_sizes": (64, 64),
    "critic_sizes": (64, 64, 64),
    "encoder_sizes": (64, 64, 64),
    "activation": "plain-relu",
    "reward_scale": 0.5,
    "temperature": 0.1,
    "target_entropy": 0.0,
    "target_smoothing": 0.02,
    "learning_rate": 2e-3,
    "final_learning_rate_scale": 0.1,
    "policy_delay": 2,
}
# With a shorter horizon and less entropy, the cheetah often settles for sliding on its back.
_LOCOMOTION: Preset = {
    "steps": 1_200_000,
    "tasks": 400,
    "trials": 20,
    "updates": 1000,
    "latent_size": 3,
    "kl_weight": 3e-5,
    "activation": "plain-relu",
    "discount": 0.98,
    "reward_scale": 0.3,
    "target_entropy": 0.0,
    "target_smoothing": 0.02,
    "final_learning_rate_scale": 0.1,
}
_TWO_WAYS: Preset = {
    "steps": 2_000_000,
    # In a large pool of copies, z would tell each copy by the few episodes in its replay.
    "tasks": 20,
    "trials": 10,
    "posterior_episodes": 3,
    # Posterior episodes run the right way, so from them the encoder would learn to ignore rewards.
    "posterior_context": False,
    "context_episodes": 5,
    "kl_weight": 1e-4,
    # It starts at random. Otherwise a cheetah learns to tip over forwards, and never runs that way.
    "temperature": 1.0,
    "target_entropy": -0.4,
}
_WHOLE_TRIALS: Preset = {
    "steps": 300_000,
    "updates": 300,
    "context_size": 32,
    "policy_sizes": (64, 64),
    "critic_sizes": (64, 64, 64),
    "discount": 0.9,
    "target_smoothing": 0.05,
}
_STEPS_AN_EPOCH = 6000


def preset_of(traits: Traits, preset: str) -> Preset:
    families = traits.families
    horizon = traits.horizon
    if preset == "smoke":
        return _TINY | {"steps": 8 * horizon}
    if preset == "paper":
        return evaluation_goals(traits) | _PAPERS | _paper(traits)
    sizes: Preset = {
        "steps": 1_200_000 if families <= 10 else 8_000_000,
        "trials": whole_rounds(10, families),
        "tasks": max(100, 10 * families),
    }
    sizes |= evaluation_goals(traits)
    if traits.trial_episodes:
        return sizes | _whole_trials(traits)
    if traits.short_episodes and traits.held_out:
        return sizes | _short_episodes(traits) | (_THOROUGH if _has_few_families(traits) else {})
    if traits.manipulation:
        return sizes | _MANIPULATION
    own = _locomotion(traits) if traits.many_inputs else _any_tasks(traits)
    if not traits.continuous:  # there the target is on another scale
        del own["target_entropy"]
    return sizes | own


def _locomotion(traits: Traits) -> Preset:
    return ANY_UNITS | _LOCOMOTION | (_TWO_WAYS if traits.two_tasks else {})


def _any_tasks(traits: Traits) -> Preset:
    """Trials as long as the usual protocol's, in a batch and a budget that follow the horizon."""
    horizon, episodes = traits.horizon, 3
    trials = trials_for(_STEPS_AN_EPOCH, traits, episodes, fewest=10)
    return (
        ANY_UNITS
        | _FEW_NUMBERS
        | {
            "steps": 100 * trials * episodes * horizon,
            "trials": trials,
            "tasks": 10 * trials,  # enough that the encoder can't learn their contexts by heart
            "posterior_episodes": episodes - 1,
            "context_episodes": episodes,
            "context_size": min(2 * horizon, 48),
            "discount": discount_over(min(horizon / 2, 20)),
        }
    )


def quicker(traits: Traits) -> Preset:
    """Shorter trials and fewer updates, which leave the hardest families unsolved."""
    if not _has_few_families(traits):
        return {}
    return _short_episodes(traits) | {"policy_sizes": (128, 128)}


def _has_few_families(traits: Traits) -> bool:
    by_episode = traits.short_episodes and traits.held_out and not traits.trial_episodes
    return by_episode and traits.few_families


def _short_episodes(traits: Traits) -> Preset:
    families = traits.families
    tuned = _META_WORLD | _MANIPULATION | _SHORT_EPISODES
    tuned |= {"trials": whole_rounds(30, families)}
    if families > 1:
        tuned |= {"steps": 900_000 if families <= 10 else 5_000_000, "latent_size": 6}
    return tuned


def _whole_trials(traits: Traits) -> Preset:
    """Trials as long as the scored ones, in which each episode but the first has a posterior."""
    episodes = traits.trial_episodes
    trials = math.ceil(_STEPS_AN_EPOCH / (episodes * traits.horizon))
    return _WHOLE_TRIALS | {
        "trials": trials,
        "tasks": 10 * trials,
        "posterior_episodes": episodes - 1,
        "context_episodes": episodes,
    }


def _paper(traits: Traits) -> Preset:
    """The sizes of oyster's defaults, or on Meta-World those of garage's launchers."""
    if not traits.manipulation:
        return _batches(16, 256) | {
            "steps": 2_000_000,
            "trials": 5,
            "prior_episodes": 2,
            "posterior_episodes": 2,
            "updates": 2000,
            "reward_scale": 5.0,
        }
    families = traits.families
    if families == 1:
        tasks, meta_batch, updates = 15, 16, 40
    else:  # 60 for ML10 and 14 for ML45, so that an epoch learns from about as many rows
        tasks, meta_batch, updates = families, families, math.ceil(600 / families)
    return _batches(meta_batch, 1000) | {
        "steps": 1000 * tasks * 10 * traits.horizon,
        "tasks": tasks,
        "trials": tasks,
        "prior_episodes": 5,
        "posterior_episodes": 5,
        "context_episodes": 5,
        "updates": updates,
        "replay_size": 10_000_000,
        "latent_size": 7,
        "context_size": 250,
        "reward_scale": 1000.0,
    }


def _batches(tasks: int, rows: int) -> Preset:
    """The authors' KL weight is 0.1, but they sum over tasks and critics, where metarl averages."""
    return {"meta_batch": tasks, "batch_size": tasks * rows, "kl_weight": tasks / 20}
