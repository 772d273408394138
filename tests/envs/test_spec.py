import numpy as np
import pytest
from gymnasium import spaces

from metarl import EnvSpec, InputError


def test_nested_observations_flatten_to_one_vector():
    space = spaces.Dict(at=spaces.Box(-1, 1, (2, 1)), door=spaces.Discrete(3))
    spec = EnvSpec(space, spaces.Box(-1, 1, (2, 2)), 5)
    flat = spec.flatten({"door": 2, "at": np.array([[0.5], [-0.25]])})
    assert (spec.observation_size, spec.action_size, flat.dtype) == (5, 4, np.float32)
    assert flat.tolist() == [0.5, -0.25, 0, 0, 1]


@pytest.mark.parametrize(
    ("observations", "actions"),
    [(spaces.Text(4), spaces.Discrete(2)), (spaces.Discrete(2), spaces.Text(4))],
)
def test_unsupported_spaces_are_refused(observations, actions):
    with pytest.raises(InputError, match="Gymnasium"):
        EnvSpec(observations, actions, 5)
