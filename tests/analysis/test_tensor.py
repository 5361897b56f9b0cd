import numpy as np
import pytest
from scipy import ndimage

from srf_studio.analysis.tensor import (
    TALL,
    WIDE,
    Tensor,
    compute_mean_tensor,
    orientation,
    structure_tensor,
)
from srf_studio.core.picture import Picture


def make_grating(angle, period=8.0, size=40):
    """Return a sinusoidal grating at `angle` degrees, counterclockwise as displayed."""
    y, x = np.mgrid[:size, :size]
    across = x * np.sin(np.radians(angle)) + y * np.cos(np.radians(angle))
    return 128 + 100 * np.sin(2 * np.pi * across / period)


def compute_angle_error(actual, expected):
    return np.abs((actual - expected + 90) % 180 - 90)


@pytest.mark.parametrize("period", [4, 6, 10, 32])
def test_grating_angle_error_is_within_tolerance_including_border(period):
    for angle in np.arange(-90, 90, 3.7):
        actual = orientation(make_grating(angle, period))
        assert compute_angle_error(actual.angle, angle).max() < 0.2
        assert actual.coherence.min() > 0.999


def test_angle_is_positive_counterclockwise():
    assert orientation(np.eye(21)[::-1]).angle[10, 10] == pytest.approx(45)


def test_tensor_matches_equation_1_summed_over_channels():
    channels = np.random.default_rng(0).normal(size=(3, 30, 34)).astype(np.float32)
    published_kernel = np.outer(
        [0.0234, 0.2415, 0.47, 0.2415, 0.0234], [0.0838, 0.3323, 0, -0.3323, -0.0838]
    )
    dx, dy = (
        ndimage.convolve(channels, taps[None]) for taps in (published_kernel, published_kernel.T)
    )
    for actual, product in zip(
        structure_tensor(channels, 2), (dx * dx, dx * dy, dy * dy), strict=True
    ):
        expected = ndimage.gaussian_filter(product.sum(axis=0), 2, truncate=3)
        np.testing.assert_allclose(actual[8:-8, 8:-8], expected[8:-8, 8:-8], atol=1e-5)


def test_normal_and_coherence_match_an_eigendecomposition():
    roots = np.random.default_rng(1).normal(size=(500, 2, 2))
    matrices = roots @ roots.mT
    tensor = Tensor(matrices[:, 0, 0], matrices[:, 0, 1], matrices[:, 1, 1])
    values, vectors = np.linalg.eigh(matrices)
    cos, sin = tensor.compute_normal()
    np.testing.assert_allclose(cos * vectors[:, 0, 0] + sin * vectors[:, 1, 0], 0, atol=1e-3)
    np.testing.assert_allclose(cos**2 + sin**2, 1, atol=1e-5)
    expected = (values[:, 1] - values[:, 0]) / values.sum(axis=1)
    np.testing.assert_allclose(tensor.compute_orientation().coherence, expected, atol=1e-9)


@pytest.mark.parametrize(("clique", "y", "x"), [(WIDE, 0.5, 1), (TALL, 1, 0.5)])
def test_clique_centers_are_at_half_pixel_offsets(clique, y, x):
    rows, columns = np.mgrid[:5, :6].astype(np.float32)
    centers = Tensor(rows, columns, rows).interpolate_at_cliques(clique)
    assert centers.xx.shape == (6 - clique[0], 7 - clique[1])
    assert (centers.xx[0, 0], centers.xy[0, 0]) == (y, x)


def test_hole_does_not_bias_angle():
    stripes = make_grating(30).astype(np.float32)
    hole = np.zeros(stripes.shape, bool)
    hole[17:23] = hole[:, 3] = True
    actual = structure_tensor(np.where(hole, 0, stripes)[None], 4, hole=hole).compute_orientation()
    assert compute_angle_error(actual.angle, 30).max() < 0.2


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (5, 5), (20, 20, 4)])
def test_constant_images_have_zero_orientation_maps(shape):
    for values in orientation(np.full(shape, 40_001, np.uint16)):
        np.testing.assert_array_equal(values, np.zeros(shape[:2]))


@pytest.mark.parametrize(("scale", "offset"), [(1e-12, 0), (1e9, 0), (1, 60_000)])
def test_angle_is_invariant_to_scale_and_offset(scale, offset):
    actual = orientation(make_grating(-20) * scale + offset)
    assert compute_angle_error(actual.angle, -20).max() < 0.2


def test_non_finite_pixels_do_not_propagate():
    stripes = make_grating(60)
    stripes[20, 20], stripes[5, 30] = np.nan, np.inf
    for values in orientation(stripes):
        np.testing.assert_array_equal(np.isnan(values), ~np.isfinite(stripes))


def test_tiled_result_matches_untiled():
    pixels = np.random.default_rng(2).integers(0, 255, (20, 1025, 3), np.uint8)
    untiled = compute_mean_tensor(pixels, 0.3).compute_orientation()
    np.testing.assert_allclose(orientation(pixels, rho=0.3).energy, untiled.energy, rtol=1e-4)


def test_stack_axes_are_preserved():
    stack = Picture(np.stack([make_grating(10), make_grating(-50)]), "ZYX", ("grey",))
    np.testing.assert_allclose(orientation(stack).angle[:, 20, 20], [10, -50], atol=0.2)


@pytest.mark.parametrize("rho", [0, -1, float("nan"), 1e9, "1"])
def test_invalid_rho_raises_value_error(rho):
    with pytest.raises(ValueError, match="rho"):
        orientation(np.zeros((4, 4)), rho=rho)
