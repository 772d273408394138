"""What the presets of the algorithms that don't adapt share. Quick to import: no PyTorch."""

from metarl.algos.presets import Preset, Traits, convolutions, evaluation_goals

TINY_POLICY: Preset = {"policy_sizes": (16,), "slots_per_family": 1, "evaluation_goals": 1}
TINY: Preset = TINY_POLICY | {"critic_sizes": (16,)}
PAPERS: Preset = {"normalise_inputs": False}
# One task and small layers leave a second thread nothing to do but wait.
ONE_TASK: Preset = {"threads": 1, "slots_per_family": 1, "normalise_inputs": False}


def common_to_all(traits: Traits) -> Preset:
    hidden = {"task_input": "none"} if traits.held_out else {}
    return evaluation_goals(traits) | hidden | convolutions(traits)


_AN_UPDATE_A_STEP: Preset = {
    "slot_steps": 1,
    "updates": 1,
    "collections": 1000,
    "activation": "plain-relu",
    "target_smoothing": 0.005,
    "normalise_rewards": False,
    "reward_scale": 1.0,
}
SMALL_REPLAY: Preset = {
    "steps": 10_000,
    "slot_steps": 10,
    "updates": 10,
    "collections": 50,
    "warmup_steps": 200,
    "batch_size": 128,
    "policy_sizes": (64, 64),
    "critic_sizes": (64, 64),
    "activation": "relu",
    "discount": 0.98,
    "learning_rate": 1e-3,
    "target_smoothing": 0.02,
    "reward_scale": 0.1,
    "threads": 1,
}
_GOAL_CONDITIONED: Preset = SMALL_REPLAY | {
    "updates": 5,
    "batch_size": 256,
    "normalise_inputs": True,
    "discount": 0.95,
}
IMAGE_REPLAY: Preset = {"replay_size": 30_000, "batch_size": 32}


def continuous_replay(
    traits: Traits, preset: str, published: Preset, sizes: tuple[int, ...]
) -> Preset:
    families = traits.families
    common = common_to_all(traits) | hindsight_for_goals(traits)
    if preset == "smoke":
        return common | TINY | replay_smoke(traits)
    common |= IMAGE_REPLAY if traits.image else {}
    if traits.one_task:
        one_task = {
            "steps": 20_000 if preset == "default" else 1_000_000,
            "policy_sizes": sizes,
            "critic_sizes": sizes,
            "warmup_steps": 100,
            "threads": None,
        }
        settings = common | ONE_TASK | _AN_UPDATE_A_STEP | published | one_task
        tuned = traits.goal_conditioned and preset == "default"
        return settings | (_GOAL_CONDITIONED if tuned else {})
    if preset == "paper":
        yu_et_al = {
            "steps": 2_000_000 * families,
            "policy_sizes": (400, 400),
            "critic_sizes": (400, 400),
            "batch_size": 128 * families,
        }
        return common | PAPERS | _AN_UPDATE_A_STEP | published | yu_et_al
    if families == 1:
        return common | {"steps": 150_000, "slots_per_family": 4, "updates": 10, "collections": 250}
    return common | {"steps": 300_000 * families, "batch_size": max(256, 10 * families)}


def hindsight_for_goals(traits: Traits) -> Preset:
    return {"hindsight": "future"} if traits.goal_conditioned else {}


def replay_smoke(traits: Traits) -> Preset:
    families = traits.families
    horizon = min(traits.horizon, 1000)
    quick = {"collections": 10, "updates": 2, "batch_size": 32, "warmup_steps": 0}
    sizes = {"slot_steps": max(horizon // 10, 1), "steps": 2 * families * horizon}
    return quick | sizes | (IMAGE_REPLAY if traits.image else {})
