"""Each augmentation, and DrAC's terms, against values that were worked out on paper."""

import math
from typing import get_args

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch.testing import assert_close

from rlboard.spec.model_params import Augmentation
from rlboard.trainer.algorithms.actor_critic.augmentations import AUGMENTATIONS
from rlboard.trainer.algorithms.actor_critic.images import drac_terms
from rlboard.trainer.distributions.categorical import Categorical
from rlboard.trainer.distributions.gaussian import DiagGaussian

NINE = [[[1, 2, 3], [4, 5, 6], [7, 8, 9]]]


class Draws:
    """Stands for a generator. Whatever it is asked for, it gives the next of these values."""

    def __init__(self, *values):
        self._values = iter(values)

    def __getattr__(self, method):
        return lambda *arguments: np.array(next(self._values))


def floats(values):
    return torch.tensor(values, dtype=torch.float32)


def augmented(name, images, *draws):
    return AUGMENTATIONS[name](floats(images), Draws(*draws))


def pixel(*channels):
    return [[[each]] for each in channels]


def test_crop_shifts_the_image_and_draws_out_its_edges():
    shifted = augmented("crop", [NINE, NINE], [[1], [0]], [[-1], [1]])
    assert shifted[:, 0].tolist() == [[[4, 4, 5], [7, 7, 8], [7, 7, 8]], [[2, 3, 3], [5, 6, 6], [8, 9, 9]]]


def test_crop_shifts_procgens_frames_by_up_to_12():
    rows = torch.arange(64.0)[:, None].expand(400, 1, 64, 64)
    shifts = AUGMENTATIONS["crop"](rows, np.random.default_rng(0))[:, 0, 32, 0] - 32
    assert shifts.unique().tolist() == list(range(-12, 13))


def test_grayscale_weighs_the_colours_of_each_frame_of_a_stack():
    assert_close(
        augmented("grayscale", [pixel(1, 0, 0, 0, 0.5, 1)]), floats([pixel(*[0.299] * 3, *[0.4075] * 3)])
    )
    assert_close(augmented("grayscale", [pixel(0, 0.2, 0.4, 1)]), floats([pixel(0, 0.2, 0.4, 1)]))


def test_cutout_blacks_out_a_rectangle():
    # Two rows from row 1, and one column from column 2.
    assert augmented("cutout", [NINE], [[2]], [[1]], [[1]], [[2]])[0, 0].tolist() == [
        [1, 2, 3],
        [4, 5, 0],
        [7, 8, 0],
    ]


def test_cutout_takes_7_to_22_pixels_a_side_of_procgens_frames():
    holes = AUGMENTATIONS["cutout"](torch.ones(300, 1, 64, 64), np.random.default_rng(0))[:, 0] == 0
    heights, widths = holes.any(dim=2).sum(dim=1), holes.any(dim=1).sum(dim=1)
    assert heights.unique().tolist() == widths.unique().tolist() == list(range(7, 23))
    assert torch.equal(holes.sum(dim=(1, 2)), heights * widths)


def test_cutout_color_paints_the_rectangle():
    painted = augmented("cutout-color", [[[[1, 1]]] * 3], [[1]], [[0]], [[1]], [[1]], [[0.25, 0.5, 0.75]])
    assert painted[0, :, 0].tolist() == [[1, 0.25], [1, 0.5], [1, 0.75]]


def test_flip_mirrors_some_images():
    flipped = augmented("flip", [NINE, NINE], [[[[0.4]]], [[[0.6]]]])
    assert flipped[:, 0].tolist() == [[[3, 2, 1], [6, 5, 4], [9, 8, 7]], NINE[0]]


def test_rotate_makes_quarter_turns():
    turned = augmented("rotate", [[[[1, 2], [3, 4]]]] * 4, [0, 1, 2, 3])
    assert turned.flatten(1).tolist() == [[1, 2, 3, 4], [2, 4, 1, 3], [4, 3, 2, 1], [3, 1, 4, 2]]


def test_random_conv_gives_each_image_its_own_filter():
    left_neighbour, twice_less_below = [[0, 0, 0], [1, 0, 0], [0, 0, 0]], [[0, 0, 0], [0, 2, 0], [0, -1, 0]]
    filtered = augmented("random-conv", [NINE, NINE], [[left_neighbour], [twice_less_below]] * np.ones(1))
    assert filtered[:, 0].tolist() == [
        [[0, 1, 2], [0, 4, 5], [0, 7, 8]],
        [[-2, -1, 0], [1, 2, 3], [14, 16, 18]],
    ]


def test_random_conv_mixes_the_colours():
    weights = np.zeros((3, 3, 3, 3))
    weights[:, :, 1, 1] = [[0, 1, 0], [0, 0, 1], [1, 1, 1]]
    assert_close(augmented("random-conv", [pixel(0.1, 0.2, 0.4)], weights), floats([pixel(0.2, 0.4, 0.7)]))


@pytest.mark.parametrize(
    ("image", "brightness", "contrast", "saturation", "hue", "expected"),
    [
        (pixel(0.2, 0.5, 0.8), 1.4, 1, 1, 0, pixel(0.28, 0.7, 1)),
        ([[[0.2, 0.6]]], 1, 0.6, 1, 0, [[[0.28, 0.52]]]),
        (pixel(1, 0, 0), 1, 1, 0.6, 0, pixel(0.7196, 0.1196, 0.1196)),
        (pixel(1, 0, 0), 1, 1, 1, 2 * math.pi / 3, pixel(0, 1, 0)),
    ],
)
def test_color_jitter(image, brightness, contrast, saturation, hue, expected):
    factors = np.reshape([brightness, contrast, saturation], (3, 1, 1, 1, 1, 1)).astype(float)
    jittered = augmented("color-jitter", [image], factors, np.full((1,) * 5, hue, float))
    assert_close(jittered, floats([expected]))


@pytest.mark.parametrize("name", [name for name in get_args(Augmentation) if name != "none"])
@pytest.mark.parametrize(("colours", "frames", "width"), [(3, 3, 16), (1, 4, 12)])
def test_each_image_has_a_draw_of_its_own_which_its_frames_share(name, colours, frames, width):
    frame = torch.rand(1, colours, 16, width, generator=torch.Generator().manual_seed(0))
    images = frame.repeat(12, frames, 1, 1).contiguous(memory_format=torch.channels_last)
    result, again = (AUGMENTATIONS[name](images, np.random.default_rng(0)) for _ in range(2))
    assert torch.equal(images, frame.repeat(12, frames, 1, 1))
    assert torch.equal(result, again)
    assert_close(result, result[:, :colours].repeat(1, frames, 1, 1))
    assert (len(result.unique(dim=0)) == 1) == (name == "grayscale")


def leaves(*values):
    return tuple(floats(each).requires_grad_() for each in values)


def test_dracs_terms_for_discrete_actions():
    """From (1/2, 1/2) to (1/4, 3/4) the divergence is ln(4/3) / 2. The other way it would be 0.131."""
    plain = leaves([[0, 0], [1, 2]], [1, 5])
    changed = leaves([[0, math.log(3)], [3, 4]], [4, 4])
    terms = drac_terms(Categorical(spaces.Discrete(2)), plain, changed)
    assert terms["drac_policy_loss"].item() == pytest.approx(math.log(4 / 3) / 2 / 2)
    assert terms["drac_value_loss"].item() == (9 + 1) / 2

    sum(terms.values()).backward()
    assert [each.grad for each in plain] == [None, None]
    assert_close(changed[0].grad, floats([[-1 / 8, 1 / 8], [0, 0]]))
    assert changed[1].grad.tolist() == [3, -1]


def test_dracs_terms_for_continuous_actions():
    """With a spread of 2, means that are 2 and 4 apart diverge by 1/2 and 2."""
    distribution = DiagGaussian(spaces.Box(-1, 1, (2,)), math.log(2))
    plain, changed = leaves([[0, 1]], [0]), leaves([[2, -3]], [0])
    divergence = drac_terms(distribution, plain, changed)["drac_policy_loss"]
    assert divergence.item() == pytest.approx(2.5)

    divergence.backward()
    assert plain[0].grad is None
    assert_close(changed[0].grad, floats([[0.5, -1]]))
    assert_close(distribution.log_std.grad, floats([-1, -4]))
