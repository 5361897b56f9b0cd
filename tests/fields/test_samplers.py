"""Tests of both samplers against Gaussians, whose moments are known exactly."""

import numpy as np
import pytest
from scipy.signal import correlate2d
from scipy.special import softmax

from srf_studio.fields import gibbs
from srf_studio.fields.banded_solver import solve_banded_system
from srf_studio.fields.expert_kernels import compute_likelihood_gradients
from srf_studio.fields.gibbs import Chain, Experts, SolverBudget
from srf_studio.fields.hybrid_monte_carlo import HybridMonteCarlo
from srf_studio.fields.observations import Observation
from srf_studio.fields.scale_sampling import sample_precisions
from srf_studio.fields.scene_model import VARIANCES as MODEL_VARIANCES
from srf_studio.learn.experts import create_initial_filters

SHAPE = (5, 6)
OBSERVED = np.random.default_rng(0).normal(100, 20, SHAPE).astype(np.float32)
FILTERS = create_initial_filters()
VARIANCES = np.array([900.0, 100.0])
# Each expert has all its weight on one scale, so the field is Gaussian.
GAUSSIAN = Experts(FILTERS, VARIANCES, np.eye(2)[[0, 1, 1, 0, 0, 1, 0, 1]] + 1e-9)


class Gaussian:
    mean = np.array([1.0, -2.0, 0.5])
    covariance = np.array([[2.0, 0.9, 0.0], [0.9, 1.0, -0.3], [0.0, -0.3, 0.5]])

    def compute_gradient(self, values, out):
        out[:] = (values - self.mean) @ np.linalg.inv(self.covariance)

    def compute_energies(self, values):
        gradient = np.empty_like(values)
        self.compute_gradient(values, gradient)
        return (values - self.mean) * gradient / 2


def test_hybrid_monte_carlo_matches_gaussian_moments():
    sampler, samples = HybridMonteCarlo(np.random.default_rng(0)), np.zeros((6000, 3), np.float32)
    for _ in range(25):
        samples = sampler.advance_chains(Gaussian(), samples)
    np.testing.assert_allclose(samples.mean(axis=0), Gaussian.mean, atol=0.06)
    np.testing.assert_allclose(np.cov(samples.T), Gaussian.covariance, atol=0.1)


def build_filter_matrices(shape):
    units = np.eye(np.prod(shape)).reshape(-1, *shape)
    return [np.array([correlate2d(u, taps, "valid").ravel() for u in units]).T for taps in FILTERS]


def compute_exact_posterior(observation):
    variances = GAUSSIAN.weights @ VARIANCES
    prior = sum(k.T @ k / v for k, v in zip(build_filter_matrices(SHAPE), variances, strict=True))
    precisions, pixels = observation.compute_precisions().ravel(), OBSERVED.ravel()
    free = observation.hole.ravel() if observation.is_exact else np.ones(pixels.size, bool)
    covariance = np.linalg.inv((prior + np.diag(precisions))[np.ix_(free, free)])
    right_hand_side = (precisions * pixels)[free] - prior[np.ix_(free, ~free)] @ pixels[~free]
    return free, covariance @ right_hand_side, covariance


HOLE = np.zeros(SHAPE, bool)
HOLE[0, 0] = HOLE[2:4, 1:4] = True


@pytest.mark.parametrize(
    ("sigma", "hole", "relaxation", "period"),
    [(15, None, 0, 112), (15, HOLE, -0.5, 112), (0, HOLE, -0.5, 112), (15, None, -0.5, 4)],
    ids=["noise", "noise and hole", "hole", "in blocks"],
)
def test_gibbs_matches_exact_gaussian_posterior(sigma, hole, relaxation, period, monkeypatch):
    monkeypatch.setattr(gibbs, "_BLOCK_SIZE", period)
    monkeypatch.setattr(gibbs, "map_parallel", lambda *args: list(map(*args)))
    observation = Observation(OBSERVED, sigma, hole)
    chain = Chain(GAUSSIAN, observation, OBSERVED, np.random.default_rng(1))
    samples = []
    for _ in range(2500):
        chain.run_sweep(SolverBudget(12, relaxation))
        samples.append(chain.sample.flatten())
    samples = np.array(samples[50:])
    free, mean, covariance = compute_exact_posterior(observation)
    std = np.sqrt(np.diag(covariance))
    assert np.abs((samples[:, free].mean(axis=0) - mean) / std).max() < 0.15
    assert np.abs((np.cov(samples[:, free].T) - covariance) / np.outer(std, std)).max() < 0.2
    assert (samples[:, ~free] == OBSERVED.ravel()[~free]).all()


def test_gibbs_matches_exact_single_pixel_mixture_posterior():
    experts = Experts(FILTERS, np.array([4000.0, 300.0, 40.0]), np.tile([0.6, 0.3, 0.1], (8, 1)))
    hole = np.zeros(SHAPE, bool)
    hole[2, 2] = True
    values = np.linspace(0, 200, 401)
    images = np.where(hole, values[:, None, None], OBSERVED).reshape(len(values), -1)
    logs = sum(
        potential.compute_log_density(images @ matrix.T).sum(axis=1)
        for potential, matrix in zip(experts.potentials, build_filter_matrices(SHAPE), strict=True)
    )
    density = np.exp(logs - logs.max())
    chain = Chain(experts, Observation(OBSERVED, hole=hole), OBSERVED, np.random.default_rng(2))
    samples = [chain.run_sweep(SolverBudget(2)) or float(chain.sample[2, 2]) for _ in range(4000)]
    std = np.sqrt(np.cov(values, aweights=density, ddof=0))
    assert np.mean(samples) == pytest.approx(np.average(values, weights=density), abs=0.1 * std)
    assert np.std(samples) == pytest.approx(std, rel=0.07)


@pytest.mark.parametrize("response", [0, -0.4, 3, 40, 1e9])
def test_scales_are_sampled_with_their_posterior_probabilities(response):
    weights = np.random.default_rng(0).dirichlet(np.ones(len(MODEL_VARIANCES)), 8)
    _, tables, precisions = Experts(FILTERS, MODEL_VARIANCES, weights).sampling_parameters
    uniforms = np.linspace(0, 1 - 2**-24, 30_000, dtype=np.float32)
    responses, sampled = np.full_like(uniforms, response), np.empty_like(uniforms)
    indices = np.empty(uniforms.size, np.uint32)
    sample_precisions(responses, tables[3], precisions, uniforms, indices, sampled)
    expected = softmax(
        np.log(weights[3] / MODEL_VARIANCES**0.5) - response**2 / MODEL_VARIANCES / 2
    )
    np.testing.assert_allclose((sampled[:, None] == precisions).mean(axis=0), expected, atol=0.015)


@pytest.mark.parametrize("shape", [(5, 5), (9, 14), (10, 12), (11, 13)])
def test_banded_solver_matches_dense_solution(shape):
    random = np.random.default_rng(0)
    size, width = np.prod(shape), shape[1]
    matrix = sum(k.T * random.lognormal(0, 2, len(k)) @ k for k in build_filter_matrices(shape))
    matrix += 0.1 * np.eye(size)
    free = np.pad(random.random(np.subtract(shape, 4)) < 0.9, 2).ravel()
    offsets = [row * width + column for row in range(3) for column in range(-2, 3)][2:]
    bands = np.array([np.pad(np.diag(matrix, offset), (0, offset)) for offset in offsets], "f4")
    right_hand_side, expected = random.standard_normal(size, "f4"), np.zeros(size)
    expected[free] = np.linalg.solve(matrix[np.ix_(free, free)], right_hand_side[free])
    solution = solve_banded_system(bands, width, free, right_hand_side, 25)
    np.testing.assert_allclose(solution, expected, atol=1e-3 * np.abs(expected).max())


def test_samples_are_independent_of_core_count(monkeypatch):
    noisy = np.random.default_rng(0).normal(100, 20, (150, 150)).astype(np.float32)
    samples = []
    for cores in (1, 4):
        monkeypatch.setattr("srf_studio.core.threads.get_core_count", lambda cores=cores: cores)
        chain = Chain(GAUSSIAN, Observation(noisy, 20), noisy, np.random.default_rng(0))
        for _ in range(3):
            chain.run_sweep(SolverBudget(5))
        samples.append(chain.sample)
    np.testing.assert_array_equal(*samples)


def test_likelihood_gradients_match_finite_differences():
    weights = np.random.default_rng(3).dirichlet(np.ones(2), 8)
    pixels = OBSERVED.ravel().astype(float)
    offsets = (np.arange(3)[:, None] * SHAPE[1] + np.arange(3)).ravel()
    cliques = pixels[np.arange(pixels.size - offsets[-1])[:, None] + offsets]

    def compute_log_likelihood(filters, weights):
        potentials = Experts(filters, VARIANCES, weights).potentials
        pairs = zip(potentials, filters.reshape(8, 9), strict=True)
        return sum(potential.compute_log_density(cliques @ taps).sum() for potential, taps in pairs)

    experts = Experts(FILTERS, VARIANCES, weights)
    tap_gradients, weight_gradients = compute_likelihood_gradients(
        OBSERVED.ravel(), SHAPE[1], *experts.kernel_parameters
    )
    filter_direction, weight_direction = (
        np.roll(FILTERS, 1, axis=0),
        np.random.default_rng(4).normal(size=weights.shape),
    )
    start = compute_log_likelihood(FILTERS, weights)
    filter_perturbed = compute_log_likelihood(FILTERS + 1e-6 * filter_direction, weights)
    weight_perturbed = compute_log_likelihood(FILTERS, weights * np.exp(1e-6 * weight_direction))
    assert tap_gradients.ravel() @ filter_direction.ravel() == pytest.approx(
        (filter_perturbed - start) / 1e-6, rel=0.02
    )
    assert (weight_gradients * weight_direction).sum() == pytest.approx(
        (weight_perturbed - start) / 1e-6, rel=0.02
    )
