import numpy as np
import pytest

from srf_studio.core.arrays import Rect
from srf_studio.core.rasterize import rasterize_gradient, rasterize_polygon, rasterize_stroke


def test_stroke_area_equals_that_of_a_capsule():
    bits = rasterize_stroke([((30, 40), (630, 290), 21)], Rect(0, 0, 330, 700))
    assert bits.sum() == pytest.approx(650 * 21 + np.pi * 10.5**2, rel=0.005)


@pytest.mark.parametrize("point", [(3, 3), (3.5, 3.5), (3.2, 3.9)])
def test_one_pixel_brush_covers_the_pixel_under_the_pointer(point):
    assert rasterize_stroke([(point, point, 1)], Rect(0, 0, 8, 8))[3, 3]


def test_polygon_covers_exactly_its_pixels_also_when_traced_twice():
    square = [(2, 1), (6, 1), (6, 4), (2, 4)]
    expected = np.zeros((6, 8), bool)
    expected[1:4, 2:6] = True
    for vertices in (square, square[::-1], square * 2):
        assert np.array_equal(rasterize_polygon(vertices, Rect(0, 0, 6, 8)), expected)
    assert np.array_equal(rasterize_polygon(square, Rect(2, 3, 6, 5)), expected[2:, 3:5])


def test_gradient_falls_linearly_between_its_points():
    weights = rasterize_gradient((1.5, 0), (6.5, 0), Rect(0, 0, 2, 8))
    assert weights.tolist() == [[255, 255, 204, 153, 102, 51, 0, 0]] * 2
