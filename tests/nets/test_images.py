import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, Tuple

from metarl import EnvSpec, InputError
from metarl.nets.config import ImageSettings
from metarl.nets.images import ImageEncoder
from tests.envs.random_spaces import recorded_benchmark
from tests.toys import smoke, train


def pixels(*shape):
    return Box(0, 255, shape, np.uint8)


@pytest.mark.parametrize(
    ("space", "expected"),
    [
        (pixels(84, 84, 12), (12, 84, 84)),
        (pixels(84, 84, 6), (6, 84, 84)),
        (pixels(12, 84, 84), (12, 84, 84)),
        (pixels(60, 80, 16), (16, 60, 80)),
        (pixels(16, 60, 80), (16, 60, 80)),
        (pixels(7, 7, 20), (20, 7, 7)),
        (pixels(4, 32, 48, 3), (12, 32, 48)),
        (pixels(32, 48, 4, 3), (12, 32, 48)),
        (Box(0, 1, (32, 48, 3)), (3, 32, 48)),
        (Box(-1, 1, (32, 48, 3)), None),
        (Box(0, 1, (32, 48)), None),
        (pixels(6, 9, 3), None),
        (pixels(128), None),
    ],
)
def test_an_images_sides_are_told_from_its_channels(space, expected):
    found = [each.image[:3] for each in EnvSpec(space, Discrete(2), 1).pictures]
    assert found == ([expected] if expected else [])


def test_each_image_is_read_from_its_own_columns_and_the_rest_follows():
    space = Dict(a=Discrete(2), b=pixels(7, 8, 9), c=Tuple([Box(-9, 9), Box(0, 1, (2, 7, 7))]))
    space.seed(0)
    spec, seen = EnvSpec(space, Discrete(2), 1), space.sample() | {"a": 1}
    encoder = ImageEncoder(spec, ImageSettings(conv_channels=(), conv_kernels=(), conv_strides=()))
    found = encoder(torch.from_numpy(spec.flatten(seen)))
    expected = [seen["b"] / 255, seen["c"][1], [0, 1], seen["c"][0]]
    np.testing.assert_allclose(found, np.concatenate(expected, axis=None), rtol=1e-6)
    assert len(found) == encoder.size_after(spec.observation_size)


@pytest.mark.parametrize("name", ["ppo", "dqn", "acktr"])
def test_every_image_has_convolutions_that_learn_from_unstandardised_pixels(name):
    space = Dict(camera=pixels(36, 36, 3), map=pixels(7, 7), speed=Box(100, 200))
    algorithm = smoke(name, recorded_benchmark(space, Discrete(2))[0], normalise_inputs=True)
    agent, images = algorithm.agent, algorithm.agent.policy.images
    firsts = [images.layers[0].weight, images.others[0][0].weight]
    assert [each.shape[1:] for each in firsts] == [(3, 8, 8), (1, 3, 3)]
    before = [each.clone() for each in firsts]
    train(algorithm, 1)
    assert not any(map(torch.equal, before, firsts))
    seen = agent.spec.flatten(space.sample())
    inputs = agent.inputs(seen[None])[0].numpy()
    assert (inputs[:-1] == seen[:-1]).all() and abs(inputs[-1]) <= 5


def test_an_algorithm_without_convolutions_says_so(caplog):
    smoke("maml", recorded_benchmark(Dict(map=pixels(7, 7)), Discrete(2))[0])
    assert caplog.messages == ["maml takes Recording's pixels for plain numbers"]


@pytest.mark.parametrize(
    ("seen", "message"),
    [(np.zeros((3, 8, 9), np.uint8), "has shape"), (np.full((8, 9, 3), 0.5), "is of bytes")],
)
def test_pixels_that_would_be_misread_are_refused(seen, message):
    with pytest.raises(InputError, match=message):
        EnvSpec(pixels(8, 9, 3), Discrete(2), 1).flatten(seen)
