"""Names and sizes of the Meta-World benchmarks. Quick to import: no simulator."""

from metarl.errors import InputError, require_choice

SUBSTEPS = 5  # of the physics, in each step
HORIZON = 500
GOALS_PER_FAMILY = 50
# An observation is the current frame, the previous frame, then the goal.
FRAME_SIZE = 18
OBSERVATION_SIZE = 2 * FRAME_SIZE + 3
# Where things start in a frame: the hand, then each object's position and quaternion.
HAND, OBJECT, SECOND_OBJECT = 0, 4, 11
GOAL = 2 * FRAME_SIZE
# ML1 draws its test goals with seed + 1, and NumPy's legacy generator takes 32 bits.
MAX_SEED = 2**32 - 2

ENGINES = ("fast", "reference")
REWARD_VERSIONS = ("v2", "v1")

SUITES = {
    "ml1": "Meta-World, one family: 50 training goals and 50 held-out goals",
    "ml10": "Meta-World, 10 training families and 5 held-out families",
    "ml25": "Meta-World, 25 training families and 5 test families (basketball is in both)",
    "ml45": "Meta-World, 45 training families and 5 held-out families",
    "mt1": "Meta-World, one family with visible goals",
    "mt10": "Meta-World, 10 families with visible goals",
    "mt25": "Meta-World, 25 families with visible goals",
    "mt50": "Meta-World, 50 families with visible goals",
}
ONE_FAMILY_SUITES = ("ml1", "mt1")


def parse_suite(name: str) -> tuple[str, str | None]:
    """Split "ml1:reach-v3" into the suite and its family, if it takes one."""
    suite, colon, family = name.partition(":")
    suite = require_choice("benchmark", suite, SUITES)
    if suite in ONE_FAMILY_SUITES and not family:
        raise InputError(f"{suite} needs a family, as in '{suite}:reach-v3'")
    if suite not in ONE_FAMILY_SUITES and colon:
        raise InputError(f"{suite} takes no family; did you mean '{suite[:2]}1:{family}'?")
    return suite, family or None
