import numpy as np
import pytest
from skimage import color, data

import srf_studio as srf


def apply_levels(image, axes=None, **options):
    return srf.apply_pipeline(image, [("levels", options)], axes=axes)


def test_levels_follow_the_formula_for_each_channel_and_keep_alpha(random_pixels):
    image = random_pixels((20, 20, 4), np.uint16)
    black, white, gamma = np.array([0, 9000, 20000]), 60000, np.array([1, 2, 0.5])
    result = apply_levels(image, black=black, white=white, gamma=list(gamma))
    expected = 65535 * ((image[..., :3] - black) / (white - black)).clip(0, 1) ** (1 / gamma)
    np.testing.assert_allclose(result[..., :3], expected, atol=0.52)
    np.testing.assert_array_equal(result[..., 3], image[..., 3])


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("nodata", [None, 0])
def test_large_stack_gives_the_same_result_as_its_crop(random_pixels, dtype, nodata):
    """Only the large one has more pixels than values, and is mapped through a lookup table."""
    pixels = random_pixels((2, 257, 256), dtype)
    options = {"black": (40, 10), "gamma": (1.3, 0.8)}
    large, small = (
        apply_levels(srf.Picture(part, "CYX", ("grey",)).with_metadata(nodata=nodata), **options)
        for part in (pixels, pixels[:, :15, :15])
    )
    np.testing.assert_array_equal(large.pixels[:, :15, :15], small.pixels)


def test_values_apply_along_a_channel_axis_and_floats_are_not_clipped():
    result = apply_levels(np.full((2, 3, 3), 0.5), "CYX", black=(0.75, 0), white=(1, 0.25))
    assert result[:, 0, 0].tolist() == [-1, 2]


def test_no_data_pixels_are_kept_and_no_valid_pixel_becomes_one():
    picture = srf.Picture.from_image(np.array([[0, 5, 255]], np.uint8)).with_metadata(nodata=0)
    assert apply_levels(picture, black=10).pixels.tolist() == [[0, 1, 255]]


def test_auto_restores_a_faded_print_with_a_white_border():
    clean = data.astronaut()[::4, ::4]
    faded = [90, 60, 40] + (clean / 255) ** [0.8, 1, 1.2] * [130, 120, 100]
    faded = np.pad(faded.round().astype(np.uint8), [(5, 5), (5, 5), (0, 0)], constant_values=250)
    restored = apply_levels(faded, auto=True)[5:-5, 5:-5]
    assert np.abs(faded[5:-5, 5:-5] - clean.astype(int)).mean() > 35
    assert np.abs(restored - clean.astype(int)).mean() < 8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"black": 200, "white": 100}, "black must be below white; got 200 and 100"),
        ({"gamma": (1, 0, 1)}, "gamma must be a number from 0.1 to 10"),
        ({"white": (1, 2)}, "white has 2 values, but the image has 3 channels"),
        ({"black": "dark"}, "black must be a number, or one for each channel"),
    ],
)
def test_invalid_levels_are_rejected(noisy_ramp, options, message):
    with pytest.raises(srf.InvalidInputError, match=message):
        apply_levels(noisy_ramp, **options)


def test_auto_keeps_the_hue_of_a_deep_sepia_print():
    gray = data.astronaut()[::4, ::4].mean(axis=2, keepdims=True) / 255
    sepia = ([30, 10, -50] + gray * [170, 160, 170]).clip(0, 255).round().astype(np.uint8)
    restored = apply_levels(sepia, auto=True)
    old_hue, new_hue = (color.rgb2hsv(image)[..., 0] for image in (sepia, restored))
    assert np.abs(new_hue - old_hue).mean() < 0.005
    assert restored.std() > 1.2 * sepia.std()
