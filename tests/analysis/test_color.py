"""The opponent color space."""

import numpy as np
import pytest

from srf_studio.analysis.color import convert_to_opponent


@pytest.mark.parametrize("size", [(0, 4), (1, 1), (1, 7), (7, 1), (3, 3), (5, 37)])
def test_opponent_channels_follow_their_definition_and_nan_stays_in_its_pixel(size):
    pixels = np.random.default_rng(0).uniform(0, 255, (*size, 3))
    pixels.reshape(-1, 3)[1::5] = np.nan
    red, green, blue = np.moveaxis(pixels, 2, 0)
    expected = [(red + green + blue) / 3, (red - blue) / 6**0.5, (2 * green - red - blue) / 18**0.5]
    np.testing.assert_allclose(convert_to_opponent(pixels), expected, atol=1e-4)
