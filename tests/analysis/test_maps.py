import colorsys

import numpy as np
import pytest
from skimage.color import rgb2lab

from srf_studio.analysis.colormaps import (
    MISSING_COLOR,
    ColorScale,
    compute_orientation_colors,
    create_color_wheel,
)
from srf_studio.analysis.glyphs import draw_glyphs
from srf_studio.analysis.maps import compute_glyph_step
from srf_studio.analysis.tensor import Orientation
from tests.analysis.test_tensor import compute_angle_error


def convert_hue_to_angle(color):
    return colorsys.rgb_to_hsv(*(np.asarray(color[:3]) / 255))[0] * 180 - 90


def measure_principal_angle(mask):
    """Return the display angle, in degrees, of the principal axis of `mask`."""
    y, x = np.nonzero(mask)
    _, vectors = np.linalg.eigh(np.cov(x, -y))
    return np.degrees(np.arctan2(vectors[1, 1], vectors[0, 1]))


@pytest.mark.parametrize("glyph", ["lines", "ellipses"])
@pytest.mark.parametrize("angle", [-60, 0, 30, 90])
def test_glyph_axis_matches_angle(glyph, angle):
    orientation = Orientation(*np.reshape([angle, 0.9, 1], (3, 1, 1)))
    assert (
        compute_angle_error(
            measure_principal_angle(draw_glyphs(glyph, orientation, 80)[..., 0] > 100), angle
        )
        < 2
    )


def test_glyph_screen_spacing_is_bounded_at_any_zoom():
    for zoom in np.geomspace(0.01, 12, 30):
        assert 12 <= compute_glyph_step("lines", zoom) * zoom < 24.01


def test_hue_encodes_angle_and_saturation_encodes_coherence():
    colors = compute_orientation_colors(
        np.array([[-45.0, 20, np.nan]]), np.array([[1, 0.5, np.nan]])
    )[0]
    assert [convert_hue_to_angle(color) for color in colors[:2]] == pytest.approx(
        [-45, 20], abs=0.5
    )
    assert colorsys.rgb_to_hsv(*colors[1] / 255)[1] == pytest.approx(0.5, abs=0.01)
    assert tuple(colors[2]) == MISSING_COLOR


def test_color_wheel_hue_matches_direction():
    wheel = create_color_wheel(101)
    assert convert_hue_to_angle(wheel[20, 80]) == pytest.approx(45, abs=1)
    assert convert_hue_to_angle(wheel[80, 80]) == pytest.approx(-45, abs=1)


def test_color_scales_are_linear_in_lightness():
    sequential, diverging = (
        rgb2lab(ColorScale(kind, 0, 1, "").lookup_table[None])[0, :, 0]
        for kind in ("sequential", "diverging")
    )
    assert np.corrcoef(sequential, np.arange(255))[0, 1] > 0.999
    assert np.corrcoef(diverging, -np.abs(np.arange(255) - 127))[0, 1] > 0.999
    np.testing.assert_allclose(diverging, diverging[::-1], atol=1)


def test_color_scale_clamps_out_of_range_values():
    scale = ColorScale("diverging", -2, 2, "")
    colors = scale.map_to_colors(np.array([[-9, 0, np.inf, np.nan]]))[0]
    np.testing.assert_array_equal(colors, [*scale.lookup_table[[0, 127, 254]], MISSING_COLOR])
