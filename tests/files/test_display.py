"""Conversion to sRGB for display, and the choice of black and white levels."""

import imagecodecs
import numpy as np
import pytest

from srf_studio import Picture
from srf_studio.files.display import convert_for_display
from srf_studio.files.levels import compute_auto_levels, compute_default_levels

RAMP = np.linspace(0, 1, 256).reshape(16, 16)


def render_pixels(pixels, **metadata):
    picture = Picture.from_image(pixels).with_metadata(**metadata)
    return convert_for_display(picture.get_frame(), picture)


@pytest.mark.parametrize(
    ("dtype", "black", "white"),
    [
        ("u1", 0, 255),
        *[("u2", 0, 2**bits - 1) for bits in (10, 12, 14, 16)],
        ("u2", 32_768, 33_788),
        ("i2", -1000, 2000),
        ("u4", 0, 100_000),
        ("f2", 0, 1),
        ("f4", -1, 1),
        ("f4", 0, 1e-12),
        ("f4", 0, 255),
        ("f8", 1e9, 1e9 + 1),
    ],
)
def test_value_range_maps_to_black_and_white(dtype, black, white):
    result = render_pixels((black + RAMP * (white - black)).astype(dtype))
    assert (result.dtype, result.shape) == (np.uint8, (16, 16, 3))
    np.testing.assert_allclose(result[..., 1], RAMP * 255, atol=1)


@pytest.mark.parametrize(("dtype", "white"), [("u1", 255), ("u2", 65535), ("f4", 1)])
def test_nominal_range_image_is_not_stretched(dtype, white):
    low_contrast = 0.3 + RAMP / 4
    np.testing.assert_allclose(
        render_pixels((low_contrast * white).astype(dtype))[..., 0], low_contrast * 255, atol=1
    )


@pytest.mark.filterwarnings("error")
def test_constant_and_non_finite_values():
    assert render_pixels(np.full((2, 2), 0.5)).min() == 128
    assert render_pixels(np.full((2, 2), -7.0)).min() == 128
    assert render_pixels(np.full((2, 2), np.nan)).max() == 0
    assert render_pixels(np.array([[np.nan, -np.inf, np.inf, 0, 1]]))[0, :, 0].tolist() == [
        0,
        0,
        255,
        0,
        255,
    ]


def test_auto_levels_are_per_channel_and_ignore_outliers():
    pixels = np.tile(np.linspace(100, 200, 64), (3, 2, 64, 1)) * [[[1]], [[10]]]
    pixels[0, 0, 0, 0] = 60_000
    picture = Picture(pixels.astype(np.uint16), "TCYX", ("grey",))
    assert compute_auto_levels(picture, (2, 0)) == (100, 200)
    assert (
        compute_auto_levels(picture, (0, 1))
        == compute_default_levels(picture, (1, 1))
        == (1000, 2000)
    )


def test_icc_profile_is_applied():
    green = np.array([[[60, 150, 70]]], np.uint8)
    # Adobe RGB's published matrix to sRGB, in linear light.
    matrix = np.array([[1.39836, -0.39836, 0], [0, 1, 0], [0, -0.04293, 1.04293]])
    for color in (green + 70, green[..., ::-1] + 90):
        linear = matrix @ (color[0, 0] / 255) ** 2.19921875
        expected = 255 * (1.055 * linear ** (1 / 2.4) - 0.055)
        result = render_pixels(color, icc=imagecodecs.cms_profile("adobergb"))
        np.testing.assert_allclose(result[0, 0], expected, atol=2)


def test_linear_profile_preserves_shadow_precision():
    profile = imagecodecs.cms_profile("gray", gamma=1.0)
    result = render_pixels((RAMP * 0.003 * 65535).astype(np.uint16), icc=profile)
    np.testing.assert_allclose(result[..., 0], RAMP * 0.003 * 12.92 * 255, atol=1)


def test_invalid_profile_is_ignored_and_alpha_preserved(random_pixels):
    pixels = random_pixels((4, 5, 4))
    for icc in (b"junk", imagecodecs.cms_profile("gray", gamma=1.0)):
        np.testing.assert_array_equal(render_pixels(pixels, icc=icc), pixels)
