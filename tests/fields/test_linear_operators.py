import cv2
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from srf_studio.fields import linear_operators
from srf_studio.fields.detail import SamplingGrid
from srf_studio.fields.linear_operators import Convolution, create_convolution
from srf_studio.fields.splitting import GaussianDataTerm, PoissonDataTerm

RNG = np.random.default_rng(0)
GRID = SamplingGrid(
    (np.arange(23) + 0.5) * 10 / 23 - 0.5, (np.arange(30) + 0.5) * 13 / 30 - 0.5, (2.3, 30 / 13)
)
OPERATORS = {
    "convolution": (create_convolution(RNG.random((5, 4)), (12, 15)), (3, 12, 15)),
    "convolution-3d": (create_convolution(RNG.random((3, 5, 3)), (6, 9, 10)), (1, 6, 9, 10)),
    "interpolation": (GRID.create_interpolation((10, 13)), (3, 10, 13)),
    "reduction": (GRID.create_reduction((10, 13)), (1, 23, 30)),
}


@pytest.mark.parametrize("name", OPERATORS)
def test_adjoint_preserves_inner_product(name, random_pixels):
    operator, shape = OPERATORS[name]
    values = random_pixels(shape, np.float32) - 0.5
    output = operator.apply_forward(values)
    probe = random_pixels(output.shape, np.float32) - 0.5
    adjoint_output = operator.apply_adjoint(probe)
    assert output.dtype == adjoint_output.dtype == np.float32
    assert np.vdot(output, probe) == pytest.approx(np.vdot(values, adjoint_output), abs=1e-4)


def test_adjoint_test_covers_every_operator_class():
    classes = {item for item in vars(linear_operators).values() if hasattr(item, "apply_adjoint")}
    tested_classes = {type(operator) for operator, _ in OPERATORS.values()}
    assert classes == tested_classes | {linear_operators.LinearOperator}


@pytest.mark.parametrize("kernel_shape", [(5, 3), (4, 6), (3, 2, 5)])
def test_convolution_matches_scipy(kernel_shape, random_pixels):
    kernel = random_pixels(kernel_shape, np.float32)
    values = random_pixels((7, 9, 8)[-kernel.ndim :], np.float32)
    actual = create_convolution(kernel, values.shape).apply_forward(values)
    np.testing.assert_allclose(actual, ndimage.convolve(values, kernel, mode="wrap"), atol=1e-5)


@pytest.mark.parametrize("shape", [(8, 10), (7, 10), (8, 9), (7, 9)])
def test_packed_spectra_solve_the_gram_system_like_complex_spectra(shape, random_pixels):
    kernel, values = random_pixels((3, 4), np.float32), random_pixels((2, *shape), np.float32)
    expected = Convolution(kernel, shape).solve_gram_system(values, 0.1)
    actual = create_convolution(kernel, shape).solve_gram_system(values, 0.1)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_interpolation_matches_opencv(random_pixels):
    values = random_pixels((10, 13), np.float32)
    expected = cv2.resize(values, (30, 23), interpolation=cv2.INTER_CUBIC)
    actual = OPERATORS["interpolation"][0].apply_forward(values)
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_reduction_matches_pillow_away_from_border(random_pixels):
    values = random_pixels((23, 30), np.float32)
    expected = np.asarray(Image.fromarray(values).resize((13, 10), Image.Resampling.BICUBIC))
    actual = OPERATORS["reduction"][0].apply_forward(values)
    np.testing.assert_allclose(actual[2:-2, 2:-2], expected[2:-2, 2:-2], atol=1e-5)


@pytest.fixture
def small_problem(random_pixels):
    """Return a blur, its dense matrix over the observed pixels, their mask and two arrays."""
    kernel = random_pixels((3, 3), np.float32)
    blur = create_convolution(kernel / kernel.sum(), (8, 8))
    observed = np.pad(np.ones((6, 6), bool), 1)
    matrix = blur.apply_forward(np.eye(64, dtype=np.float32).reshape(64, 8, 8))[:, observed].T
    return blur, matrix, observed, *(5 + 20 * random_pixels((2, 8, 8), np.float32))


def test_gaussian_step_matches_dense_least_squares(small_problem):
    blur, matrix, observed, blurred, prior = small_problem
    actual = GaussianDataTerm(blur, blurred, observed, 1).solve_proximal(prior, 1)
    normal_matrix = matrix.T @ matrix + 0.35 * np.eye(64)
    expected = np.linalg.solve(normal_matrix, matrix.T @ blurred[observed] + 0.35 * prior.ravel())
    np.testing.assert_allclose(actual.ravel(), expected, atol=1e-2)


def test_poisson_step_reaches_stationary_point(small_problem):
    blur, matrix, observed, counts, prior = small_problem
    amplitudes = PoissonDataTerm(blur, counts, observed, 1, np.inf).solve_proximal(prior, 1).ravel()
    ratios = counts[observed] / (matrix @ (amplitudes / 2) ** 2)
    gradient = amplitudes / 2 * (matrix.T @ (1 - ratios)) + 0.35 * (amplitudes - prior.ravel())
    np.testing.assert_allclose(gradient, 0, atol=1e-2)
