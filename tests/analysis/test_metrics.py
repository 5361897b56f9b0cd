import math

import numpy as np
import pytest
from skimage import data, metrics

from srf_studio.analysis.metrics import compute_psnr, compute_ssim


@pytest.mark.parametrize("clean", [data.camera()[:90, 200:300], data.astronaut()[:80, 150:250]])
def test_scores_match_scikit_image(clean):
    noisy = clean + np.random.default_rng(0).normal(0, 15, clean.shape)
    expected = metrics.structural_similarity(
        noisy,
        clean.astype(float),
        data_range=255,
        gaussian_weights=True,
        use_sample_covariance=False,
        channel_axis=2 if clean.ndim == 3 else None,
    )
    assert compute_ssim(noisy.astype(np.float32), clean) == pytest.approx(expected, abs=1e-4)
    expected = metrics.peak_signal_noise_ratio(clean.astype(float), noisy, data_range=255)
    assert compute_psnr(noisy, clean) == pytest.approx(expected, abs=1e-6)


def test_metrics_scale_with_peak_without_integer_overflow(random_pixels):
    first, second = random_pixels((20, 20)), random_pixels((20, 20))
    for score in (compute_psnr, compute_ssim):
        assert score(first, second) == pytest.approx(score(first / 255, second / 255, peak=1), 1e-3)


@pytest.mark.parametrize("shape", [(1, 1), (1, 30), (5, 5, 3), (20, 20)])
def test_identical_images_score_maximum_for_any_shape_with_nan(shape, random_pixels):
    pixels = random_pixels(shape, np.float32)
    pixels.flat[0] = np.nan
    assert compute_psnr(pixels, pixels, peak=1) == math.inf
    assert compute_ssim(pixels, pixels, peak=1) == pytest.approx(1, abs=1e-4)


def test_shape_mismatch_raises_value_error():
    with pytest.raises(ValueError, match=r"\(4, 5\).*\(5, 4\)"):
        compute_psnr(np.zeros((4, 5)), np.zeros((5, 4)))
