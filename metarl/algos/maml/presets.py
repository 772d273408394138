"""MAML's presets. Their aids are in `metarl.aids.tuned`."""

from metarl.algos.presets import ANY_UNITS, Preset, Traits, discount_over, initial_std, whole_rounds

_TINY: Preset = {
    "trials": 2,
    "episodes_per_step": 2,
    "policy_sizes": (16,),
    "cg_iterations": 3,
    "passes": 2,
    "evaluation_goals": 1,
}
_PAPERS: Preset = {
    "trials": 20,
    "gae_lambda": 1.0,
    "max_kl": 0.01,
    "fisher_share": 1.0,
    "initial_std": 1.0,
    "overshoot_penalty": 0.0,
    "normalise_inputs": False,
    "final_learning_rate_scale": 1.0,
}
_FINN_ET_AL: Preset = {
    "episodes_per_step": 20,
    "policy_sizes": (100, 100),
    "activation": "plain-relu",
    "inner_learning_rate": 0.1,
    "evaluation_goals": 10,
}
_NATURAL: Preset = {
    "inner_rule": "natural",
    "inner_learning_rate": 0.05,  # for the rules that have one
    # With inertia, the returns of a few episodes say little about any one action.
    "inner_advantages": "reward-changes",
    "every_round": True,
    "policy_sizes": (64, 64),
    "activation": "relu",
    "gae_lambda": 0.8,
    "entropy_bonus": 0.01,
    "max_kl": 0.04,
    "fisher_share": 0.5,
    "cg_damping": 0.1,
    "evaluation_goals": 10,
}
# The natural rule needs continuous actions.
_ONE_PLAIN_STEP: Preset = {
    "episodes_per_step": 20,
    "policy_sizes": (64, 64),
    "inner_learning_rate": 0.1,
    "evaluation_goals": 10,
}
_USUAL_EPISODES = 40
# Bandits, tabular MDPs and rooms. They keep tanh: a bandit's input is 0, where ReLU has no slope.
_FEW_EPISODES: Preset = {
    "trials": 20,
    "policy_sizes": (32, 32),
    "inner_learning_rate": 3.0,
    "discount": 0.95,
    "normalise_inputs": False,
    "evaluation_goals": 200,
}
_TABULAR: Preset = {"inner_learning_rate": 10.0, "gae_lambda": 0.3}
_MANIPULATION: Preset = {
    "episodes_per_step": 2,
    "max_kl": 0.04,
    "discount": 0.97,
    "gae_lambda": 0.9,
}
# Where a few short episodes must show the way to a hidden goal.
_SHORT_EPISODES: Preset = {
    "inner_rule": "natural",
    "inner_learning_rate": 0.005,  # for the rules that have one
    "inner_steps": 3,
    "inner_advantages": "reward-changes",
    "every_round": True,
    "activation": "relu",
    "discount": 0.93,
    "gae_lambda": 0.6,
    "entropy_bonus": 0.01,
    # The batch has few rows. From a share of them, or with less damping, the Fisher matrix misses
    # directions along which the adapted policies change fast, and the line search cuts most steps.
    "fisher_share": 1.0,
    "cg_damping": 0.1,
    "critic": "neural",
    "critic_sizes": (128, 128, 128),
    "learning_rate": 1e-3,
    "passes": 3,
    "critic_minibatches": 8,
}
_ONE_FAMILY: Preset = {"steps": 800_000, "inner_steps": 5}


def with_ppo(traits: Traits, preset: str) -> Preset:
    """The presets of MAML with PPO, whose few minibatches hold whole tasks and need more passes."""
    shared = preset_of(traits, preset)
    more = {"passes": 8, "critic_minibatches": 3} if shared.get("critic") == "neural" else {}
    return shared | more


def preset_of(traits: Traits, preset: str) -> Preset:
    families = traits.families
    horizon = traits.horizon
    if preset == "smoke":
        return _TINY | {"steps": 16 * horizon}
    if episodes := min(traits.trial_episodes, 1000):
        epoch = _FEW_EPISODES["trials"] * 2 * episodes * horizon
        few = _FEW_EPISODES | {"episodes_per_step": episodes, "steps": 200 * epoch}
        if preset == "paper":  # as pytorch-maml-rl has it
            return _PAPERS | few | {"inner_learning_rate": 0.5, "steps": 500 * epoch}
        return few | (_TABULAR if traits.discrete_states else {})
    if not traits.manipulation:
        if preset == "paper":
            return _PAPERS | _FINN_ET_AL | {"steps": 500 * 20 * 40 * horizon}
        if traits.continuous:
            return _any_tasks(traits)
        return ANY_UNITS | _ONE_PLAIN_STEP | {"steps": 250 * 10 * 40 * horizon}
    # An evaluation plays a whole batch of episodes on each goal.
    evaluation = {"evaluation_goals": 10 if families == 1 else 1}
    if preset == "paper":
        return (
            _PAPERS
            | evaluation
            | {
                "steps": 300_000_000,
                "trials": 20 if families <= 10 else families,
                "episodes_per_step": 10 if families <= 10 else 20,
                # That rate is for raw advantages, which reach the hundreds.
                "inner_learning_rate": 1e-4,
                "standardise_advantages": False,
                "bounded_gaussian": True,
                "entropy_bonus": 5e-5,
            }
        )
    sizes = {
        "trials": whole_rounds(10, families),
        "steps": 3_000_000 if families <= 10 else 12_000_000,
    }
    if traits.short_episodes:
        own = _ONE_FAMILY if families == 1 else {"steps": 450_000 * families}
        sizes |= _SHORT_EPISODES | own | {"adapt_as_trained": traits.held_out}
    return evaluation | _MANIPULATION | sizes


def _any_tasks(traits: Traits) -> Preset:
    """Several steps within the protocol's episodes, with fewer episodes where those are long."""
    allowed = traits.gradient_episodes or _USUAL_EPISODES
    steps = min(4, allowed)
    episodes = min(max(300 // traits.horizon, 1), 10, allowed // steps)
    trials = whole_rounds(20 if traits.horizon <= 100 else 12, traits.families)
    epochs = 600 if traits.many_inputs else 80
    sizes = {
        "steps": epochs * trials * (steps + 1) * episodes * traits.horizon,
        "trials": trials,
        "inner_steps": steps,
        "episodes_per_step": episodes,
        "adapt_as_trained": traits.held_out and traits.gradient_episodes > 0,
        "initial_std": initial_std(traits),
        "discount": discount_over(min(traits.horizon / 2, 20)),
    }
    return ANY_UNITS | _NATURAL | sizes
