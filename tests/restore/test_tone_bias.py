import cv2
import numpy as np
import pytest

import srf_studio as srf
from srf_studio.restore.plane_statistics import PlaneStatistics
from srf_studio.restore.tone_bias import detect_tone_bias

COLOR = np.array([110.0, 90.0, 80.0])
SHAPE = 256, 256, 3


def create_correlated_noise(seed):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=SHAPE), (0, 0), 0.6)
    return noise / noise.std()


def create_sensor_photo(seed=0):
    """Add noise in linear light, strongest in red and blue, and apply the sRGB curve."""
    linear = ((COLOR / 255 + 0.055) / 1.055) ** 2.4
    linear = linear * (1 + create_correlated_noise(seed) * [0.33, 0.2, 0.4])
    return (255 * (1.055 * linear.clip(0) ** (1 / 2.4) - 0.055)).clip(0, 255)


@pytest.mark.parametrize(("dtype", "scale"), [(np.uint8, 1), (np.uint16, 257)])
def test_denoising_restores_the_color_of_sensor_noise(dtype, scale):
    noisy = np.rint(create_sensor_photo() * scale).astype(dtype)
    bias_before, bias_after = (
        image[32:-32, 32:-32].mean((0, 1)) / scale - COLOR for image in (noisy, srf.denoise(noisy))
    )
    assert bias_before[2] < -2
    assert np.all(np.abs(bias_after) < 0.5 * np.abs(bias_before))


def test_preserve_intensity_keeps_the_mean_of_sensor_noise():
    noisy = create_sensor_photo().astype(np.float32)
    result = srf.denoise(noisy, preserve_intensity=True)
    np.testing.assert_allclose(result.mean((0, 1)), noisy.mean((0, 1)), atol=0.1)


@pytest.mark.parametrize("seed", range(4))
def test_only_sensor_noise_has_tone_bias(seed):
    symmetric = (COLOR + 20 * create_correlated_noise(seed)).clip(0, 255)
    counts = np.random.default_rng(seed).poisson(COLOR / 8, SHAPE) * 8.0
    assert detect_tone_bias(create_sensor_photo(seed)[None], 1)
    assert not detect_tone_bias(symmetric[None], 1)
    assert not detect_tone_bias(counts[None], 1)


@pytest.mark.parametrize("size", [1, 7, 9])
def test_tiny_or_constant_patches_have_no_tone_bias(size):
    assert not detect_tone_bias(np.full((1, size, size, 3), 90, np.float32), 1)


def test_clipping_is_detected_when_the_second_bin_is_crowded():
    values = np.repeat(np.arange(100), [4000, 650, *[240] * 98]).astype(np.uint8)
    pixels = np.random.default_rng(0).choice(values, (128, 128, 3))
    assert PlaneStatistics.from_pixels(pixels).floor == 0
