import json

import numpy as np
import pytest
from gymnasium import spaces

from rlboard.spec.spaces import build_space, describe_space, flat_size


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(3, start=-1),
        spaces.Box(np.float32([-np.inf, 0.1]), np.float32([2, np.inf])),
        spaces.Box(0, 255, (4, 4, 3), np.uint8),
        spaces.Box(0, 1, (), np.float64),
        spaces.MultiDiscrete([[2, 3], [4, 5]]),
        spaces.Dict([("z", spaces.MultiBinary([2, 2])), ("a", spaces.Tuple([spaces.Discrete(2)]))]),
    ],
    ids=str,
)
def test_a_space_survives_strict_json(space):
    description = json.loads(json.dumps(describe_space(space), allow_nan=False))
    rebuilt = build_space(description)
    assert rebuilt == space
    assert flat_size(description) == spaces.flatdim(space)
    sample = space.sample()
    assert np.array_equal(spaces.flatten(rebuilt, sample), spaces.flatten(space, sample))


def test_the_ends_of_a_64_bit_range_survive():
    space = spaces.Box(-(2**63), 2**63 - 1, (2,), np.int64)
    assert build_space(describe_space(space)).high.tolist() == [2**63 - 1] * 2


def test_a_sequence_has_no_fixed_size():
    assert flat_size(describe_space(spaces.Tuple([spaces.Sequence(spaces.Discrete(2))]))) is None
