import numpy as np
import pytest
from scipy import ndimage
from scipy.interpolate import CubicSpline

from srf_studio import orientation
from srf_studio.analysis.spline_filters import compute_cascade_taps, compute_spline_derivative
from srf_studio.core.errors import InvalidInputError
from tests.analysis.test_tensor import make_grating


def test_derivative_matches_interpolating_cubic_spline(random_pixels):
    values, positions = random_pixels((30, 4), np.float32), np.arange(30)
    # A mirrored signal has a zero derivative at both ends.
    expected = CubicSpline(positions, values, bc_type="clamped")(positions, 1)
    np.testing.assert_allclose(compute_spline_derivative(values), expected, atol=1e-4)


@pytest.mark.parametrize("sigma", [0.5, 1, 4])
def test_window_is_a_cascade_of_nine_exponential_filters(sigma):
    taps = compute_cascade_taps(sigma)
    offsets = np.arange(len(taps)) - len(taps) // 2
    pole = 1 + (3 - np.sqrt(9 + 6 * sigma**2)) / sigma**2
    expected = (offsets == 0).astype(float)
    for _ in range(9):
        expected = ndimage.convolve1d(expected, pole ** abs(offsets) * (1 - pole) / (1 + pole))
    np.testing.assert_allclose(taps, expected, atol=1e-4)
    assert taps @ offsets**2 == pytest.approx(3 * sigma**2, rel=1e-2)


def test_spline_orientation_has_the_same_angle_convention_and_no_tile_seams():
    maps = orientation(make_grating(30, size=560), gradient="spline")
    np.testing.assert_allclose(maps.angle[16:-16, 16:-16], 30, atol=0.3)


def test_spline_orientation_handles_constant_and_non_finite_pixels():
    pixels = np.full((9, 1), 60_000, np.float32)
    pixels[4] = np.nan
    coherence = orientation(pixels, gradient="spline").coherence
    np.testing.assert_array_equal(coherence, pixels * 0)
    with pytest.raises(InvalidInputError, match="gradient must be"):
        orientation(pixels, gradient="sobel")
