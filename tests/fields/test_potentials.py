import numpy as np
import pytest
from scipy import special, stats

from srf_studio.fields.exponential import DECAY_RATE, approximate_exp_decay
from srf_studio.fields.potentials import ScaleMixture

MIXTURE = ScaleMixture(np.array([1.0, 16.0, 400.0]), np.array([0.5, 0.3, 0.2]))


def sample_mixture(mixture, count):
    random = np.random.default_rng(0)
    return random.normal(0, np.sqrt(random.choice(mixture.variances, count, p=mixture.weights)))


def test_log_density_matches_gaussian_mixture_including_tails():
    responses = np.array([-3000, -40, -1, 0, 0.5, 9, 3000])
    parts = stats.norm.logpdf(responses[:, None], scale=np.sqrt(MIXTURE.variances))
    expected = special.logsumexp(parts, axis=1, b=MIXTURE.weights)
    np.testing.assert_allclose(MIXTURE.compute_log_density(responses), expected)


def test_em_recovers_known_weights():
    scales = MIXTURE.variances / (MIXTURE.variances @ MIXTURE.weights)
    fitted = ScaleMixture.fit_responses(sample_mixture(MIXTURE, 200_000), scales)
    np.testing.assert_allclose(fitted.weights, MIXTURE.weights, atol=0.01)


@pytest.mark.parametrize("responses", [np.zeros(9), np.array([np.nan, 1.0]), np.empty(0)])
def test_degenerate_responses_give_valid_density(responses):
    fitted = ScaleMixture.fit_responses(responses)
    assert fitted.weights.sum() == pytest.approx(1)
    assert np.isfinite(fitted.compute_log_density(np.array([0.0, 5.0]))).all()


def test_curvature_equals_second_derivative_at_zero():
    left, middle, right = -MIXTURE.compute_log_density(np.array([-1e-3, 0, 1e-3]))
    assert MIXTURE.curvature == pytest.approx((left - 2 * middle + right) / 1e-6, rel=1e-4)


def test_approximate_exp_decay_is_within_tolerance():
    arguments = np.linspace(0, 3, 600, dtype=np.float32)
    values = [approximate_exp_decay(x) for x in arguments]
    np.testing.assert_allclose(values, np.exp(-DECAY_RATE * arguments), rtol=0.0031, atol=1e-8)
