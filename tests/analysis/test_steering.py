import numpy as np
import pytest
from scipy import signal

from srf_studio.analysis.steering import (
    apply_derivatives_adjoint,
    compute_clique_derivatives,
    compute_steered_filters,
    steer_derivatives,
    steered_derivatives,
)
from srf_studio.analysis.tensor import TALL, WIDE

WIDE_X = np.array([[1, 0, -1], [1, 0, -1]]) / 4
WIDE_Y = np.array([[0, 1, 0], [0, -1, 0]])


@pytest.mark.parametrize(
    ("clique", "filters"), [(WIDE, (WIDE_X, WIDE_Y)), (TALL, (WIDE_Y.T, WIDE_X.T))]
)
def test_derivatives_match_equations_9_and_10_with_quarter_factor(clique, filters):
    values = np.random.default_rng(0).normal(size=(7, 9))
    for actual, taps in zip(compute_clique_derivatives(values, clique), filters, strict=True):
        np.testing.assert_allclose(actual, signal.convolve2d(values, taps, "valid"), atol=1e-12)


@pytest.mark.parametrize("clique", [WIDE, TALL])
def test_steered_derivatives_match_their_adjoint(clique):
    random = np.random.default_rng(1)
    values = random.normal(size=(3, 7, 9))
    dx, dy = compute_clique_derivatives(values, clique)
    theta, first, second = random.normal(size=(3, *dx.shape))
    cos, sin = np.cos(theta), np.sin(theta)
    orthogonal, aligned = steer_derivatives(dx, dy, cos, sin)
    adjoint = apply_derivatives_adjoint(*steer_derivatives(first, second, cos, -sin), clique)
    assert np.sum(orthogonal * first + aligned * second) == pytest.approx(np.sum(values * adjoint))


@pytest.mark.parametrize("clique", [WIDE, TALL])
def test_steered_filters_reproduce_responses(clique):
    patch = np.random.default_rng(2).normal(size=clique)
    expected = steer_derivatives(*compute_clique_derivatives(patch, clique), 0.6, -0.8)
    for taps, response in zip(compute_steered_filters(0.6, -0.8, clique), expected, strict=True):
        assert np.sum(taps * patch) == pytest.approx(response.item())


@pytest.mark.parametrize("slope", [(3, 4), (-3, 4), (5, 0), (0, 5)])
def test_ramp_has_only_orthogonal_derivative(slope):
    y, x = np.mgrid[:12, :14]
    actual = steered_derivatives(slope[0] * x + slope[1] * y)
    np.testing.assert_allclose(np.abs(actual.orthogonal), np.full((12, 14), 5), atol=1e-3)
    np.testing.assert_allclose(actual.aligned, 0, atol=5e-3)
    np.testing.assert_allclose(actual.horizontal, slope[0])
    np.testing.assert_allclose(actual.vertical, slope[1])


@pytest.mark.parametrize("shape", [(1, 1), (1, 6), (6, 1), (5, 5, 3)])
def test_constant_images_have_zero_derivatives(shape):
    for values in steered_derivatives(np.full(shape, 7, np.uint8)):
        np.testing.assert_array_equal(values, np.zeros(shape[:2]))


def test_non_finite_pixel_affects_only_its_cliques():
    values = np.random.default_rng(3).normal(size=(15, 15))
    values[7, 7] = np.inf
    assert np.count_nonzero(~np.isfinite(steered_derivatives(values).aligned)) == 6
