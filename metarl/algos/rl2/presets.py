"""RL2's presets. Their aids are in `metarl.aids.tuned`."""

from metarl.algos.presets import (
    ANY_UNITS,
    Preset,
    Traits,
    convolutions,
    discount_over,
    evaluation_goals,
    initial_std,
    trials_for,
    whole_rounds,
)

_TINY: Preset = {
    "encoder_sizes": (16,),
    "core_size": 16,
    "head_sizes": (16,),
    "critic_sizes": (16,),
    "passes": 2,
    "minibatches": 2,
    "cg_iterations": 3,
}

_SHORT_EPISODES: Preset = {
    "episodes_per_trial": 1,
    "discount": 0.96,
    "gae_lambda": 0.75,
    "chunk_length": 16,
    "minibatches": 6,
    "learning_rate": 7e-4,
    "critic_sizes": (128, 128, 128),
}
_HARD_FAMILIES: Preset = {
    "discount": 0.97,
    "gae_lambda": 0.8,
    "encoder_sizes": (192,),
    "head_sizes": (192, 192),
    "critic_sizes": (160, 160, 160),
    "minibatches": 12,
    "learning_rate": 6e-4,
    "final_learning_rate_scale": 0.1,
    "entropy_bonus": 0.005,
}
_SMALL_NETWORKS: Preset = {
    "encoder_sizes": (64,),
    "core_size": 64,
    "head_sizes": (64,),
    "critic_sizes": (96, 96),
    "critic_sees_memory": True,
}
_STEPS_AN_EPOCH = 9000
# What the paper's own launchers do on Meta-World, beyond its appendix.
_GARAGE: Preset = {
    "bounded_gaussian": True,
    "initial_std": 1.0,
    "normalise_inputs": False,
    "normalise_rewards": True,
    "standardise_advantages": False,
    "critic": "neural",
    "critic_sizes": (128, 128),
    "minibatches": 1,  # theirs hold 32 trials, which is more than a batch has
    "max_grad_norm": 1e9,
}


def preset_of(traits: Traits, preset: str) -> Preset:
    by_protocol = _whole_trials if traits.trial_episodes else _by_episode
    return by_protocol(traits, preset) | convolutions(traits)


def with_ppo(traits: Traits, preset: str) -> Preset:
    """The presets of RL2 with PPO. Those with short episodes sample while they learn."""
    shared = preset_of(traits, preset)
    if not (traits.manipulation and traits.short_episodes) or preset == "smoke":
        return shared
    if preset == "default":
        return shared | {"overlap": True} | (_several_episodes(traits) if traits.held_out else {})
    length = shared["episodes_per_trial"] * traits.horizon
    sizes = {"chunk_length": length, "critic_minibatches": shared["trials"] * length // 32}
    return shared | _GARAGE | sizes


def quicker(traits: Traits) -> Preset:
    """Trials of one episode, which learn to find a goal sooner, but not to remember it."""
    if not (traits.manipulation and traits.short_episodes):
        return {}
    one_episode = preset_of(traits, "default")
    return {name: one_episode[name] for name in _several_episodes(traits)}


def _several_episodes(traits: Traits) -> Preset:
    families = traits.families
    trial: Preset = {"episodes_per_trial": 3, "credit_across_episodes": True}
    if families > 10:
        return trial | {"steps": 320_000 * families, "trials": families, "minibatches": 18}
    steps = 1_200_000 if families == 1 else 2_000_000
    return trial | {"steps": steps, "trials": whole_rounds(20, families), "minibatches": 10}


def _by_episode(traits: Traits, preset: str) -> Preset:
    families = traits.families
    horizon = traits.horizon
    by_episode = {"credit_across_episodes": False}
    if preset == "smoke":
        return _TINY | by_episode | {"trials": 4, "steps": 16 * horizon, "evaluation_goals": 1}
    if preset == "paper":
        return evaluation_goals(traits) | {
            "trials": 10 if families <= 10 else 25,
            "episodes_per_trial": 10,
            "steps": 300_000_000,
            "encoder_sizes": (),
            "core_size": 256,
            "head_sizes": (),
            "initial_std": 0.5,
            "critic": "neural" if traits.image else "linear",
            "passes": 10,
            "chunk_length": 250,
            "entropy_bonus": 5e-6,
            "overshoot_penalty": 0.0,
            "final_learning_rate_scale": 1.0,
            "max_kl": 0.01,
        }
    if traits.manipulation:
        return evaluation_goals(traits) | by_episode | _manipulation(traits)
    if traits.one_task:
        sizes = {"trials": 40, "steps": 5_000_000, "initial_std": initial_std(traits)}
        return evaluation_goals(traits) | by_episode | sizes
    # With credit across episodes, an agent would pay little for falling over.
    return evaluation_goals(traits) | by_episode | _any_tasks(traits)


def _any_tasks(traits: Traits) -> Preset:
    """Trials as long as the usual protocol's, in a batch and a budget that follow the horizon."""
    horizon, episodes = traits.horizon, 3
    trials = trials_for(_STEPS_AN_EPOCH, traits, episodes, fewest=12)
    epochs = 500 if traits.many_inputs else 150
    return (
        ANY_UNITS
        | ({} if traits.many_inputs else _SMALL_NETWORKS)
        | {
            "trials": trials,
            "episodes_per_trial": episodes,
            # With it, what an action did to the state shows hidden dynamics at a glance.
            "previous_observation": not traits.image,
            "steps": epochs * trials * episodes * horizon,
            "discount": discount_over(min(horizon, 50)),
            "gae_lambda": 0.8,
            "chunk_length": min(episodes * horizon, 30),
            "initial_std": initial_std(traits),
            "learning_rate": 2e-3,
            "final_learning_rate_scale": 0.05,
            "passes": 3,
            "minibatches": 8,
        }
    )


def _manipulation(traits: Traits) -> Preset:
    families = traits.families
    tuned = {
        "steps": 1_500_000,
        "trials": 20,
        "compress_rewards": True,
        "learning_rate": 1e-3,
        "gae_lambda": 0.85,
        "passes": 4,
    }
    if traits.short_episodes:
        steps = 700_000 if families == 1 else 1_100_000
        tuned |= _SHORT_EPISODES | {"steps": steps, "trials": whole_rounds(30, families)}
        if families > 10:
            tuned |= _HARD_FAMILIES | {"steps": 270_000 * families, "trials": 2 * families}
    return tuned


def _whole_trials(traits: Traits, preset: str) -> Preset:
    episodes = traits.trial_episodes
    length = episodes * traits.horizon
    trial = {
        "episodes_per_trial": episodes,
        "chunk_length": length,
        "critic_sees_memory": True,
        "normalise_inputs": False,
        "evaluation_goals": 1000,
    }
    if preset == "smoke":
        return trial | _TINY | {"trials": 32, "steps": 96 * length, "evaluation_goals": 8}
    if preset == "paper":
        return trial | {
            "trials": max(250_000 // length, 1),
            "steps": 250_000_000,
            "core_size": 256,
            "gae_lambda": 0.3,
            "max_kl": 0.01,
        }
    annealing = {
        "trials": max(10_000 // length, 32),
        "learning_rate": 2e-3,
        "final_learning_rate_scale": 0.05,
        "final_entropy_scale": 0.0,
        "minibatches": 4,
        "fisher_share": 0.25,
    }
    if traits.exact_trials:
        room = _ROOM | {"steps": min(25_000 * length, 4_000_000), "chunk_length": min(length, 100)}
        return trial | annealing | (room if episodes > 1 else _CORRIDOR)
    if traits.horizon > 1:
        return trial | annealing | _MDP | (_TABLE if traits.discrete_states else {})
    by_length = {
        "steps": min(300_000 * length, 15_000_000),
        # On long trials, a policy that turns greedy early gives up on some arms for good.
        "entropy_bonus": 0.05 if length <= 10 else 0.15,
    }
    return trial | annealing | _BANDIT | by_length


_BANDIT: Preset = {
    "encoder_sizes": (32,),
    "core_size": 64,
    "head_sizes": (64,),
    "critic_sizes": (64, 64),
    "discount": 1.0,
    "gae_lambda": 0.5,
    "passes": 3,
}
_MDP: Preset = {
    "steps": 30_000_000,
    "trials": 128,
    "previous_observation": True,
    "head_sizes": (128,),
    "critic_sizes": (64,),
    "critic_sees_memory": False,
    # An action says little about where play goes next, so far-off rewards are mostly noise.
    "discount": 0.5,
    "gae_lambda": 0.0,
    "entropy_bonus": 0.02,
    "passes": 2,
}
_TABLE: Preset = {
    "steps": 3_000_000,
    "trials": 48,
    "previous_observation": False,
    "normalise_inputs": True,
    "core": "associative",
    "core_size": 32,
    "encoder_sizes": (48,),
    "head_sizes": (64,),
    "learning_rate": 3e-3,
}
_ROOM: Preset = {
    "trials": 32,
    "encoder_sizes": (64,),
    "core_size": 64,
    "head_sizes": (64,),
    "critic_sizes": (96, 96),
    "discount": 0.95,
    "gae_lambda": 0.8,
    "entropy_bonus": 0.03,
    "passes": 2,
    "minibatches": 8,
}
_CORRIDOR: Preset = {
    "steps": 1_200_000,
    "trials": 16,
    # The junction is seen once in an episode. Unless it stands out, the policy walks on there too.
    "normalise_inputs": True,
    "encoder_sizes": (32,),
    "core_size": 32,
    "head_sizes": (32,),
    "critic_sizes": (32,),
    "discount": 0.9,
    "gae_lambda": 0.8,
    "entropy_bonus": 0.03,
    "passes": 2,
}
