import json

import cv2
import numpy as np
import pytest
from skimage import data

import srf_studio as srf


def make_white_noise(shape, sigma, seed=0):
    return np.random.default_rng(seed).normal(0, sigma, shape)


@pytest.mark.parametrize("shape", [(300, 400), (300, 400, 3), (1500, 1100), (40, 9000)])
def test_white_noise_sigma_is_recovered_at_every_scale(shape):
    profile = srf.estimate_noise(100 + make_white_noise(shape, 7))
    assert profile.sigma == pytest.approx(7, rel=0.03)
    noise = profile.channels[0]
    np.testing.assert_allclose(noise.levels * noise.channels**0.5, 7, rtol=0.15)


@pytest.mark.parametrize("load_image", [data.camera, data.astronaut])
@pytest.mark.parametrize("sigma", [10, 25])
def test_image_content_does_not_bias_sigma(load_image, sigma):
    clean = load_image()
    assert srf.estimate_noise(clean + make_white_noise(clean.shape, sigma)).sigma == pytest.approx(
        sigma, rel=0.1
    )


def test_spatially_correlated_noise_is_measured():
    noise = cv2.GaussianBlur(make_white_noise((400, 400), 20), (0, 0), 1.0)
    profile = srf.estimate_noise(120 + noise)
    assert profile.sigma == pytest.approx(noise.std(), rel=0.2)
    assert profile.channels[0].levels[1, 0] > 2 * profile.channels[0].levels[0, 0]


def test_shot_noise_scales_with_square_root_of_luminance():
    intensity = np.tile(np.linspace(20, 2000, 600), (400, 1))
    noise = srf.estimate_noise(np.random.default_rng(0).poisson(intensity)).channels[0]
    measured = noise.levels[0, 0] * noise.knot_factors
    np.testing.assert_allclose(measured[1:], np.sqrt(noise.knot_luminances[1:]), rtol=0.1)


@pytest.mark.parametrize(("gain", "offset"), [(1e-12, -1e-10), (16, 30_000), (1, 1e11)])
def test_sigma_scales_with_gain_and_ignores_offset(gain, offset):
    noisy = data.camera() + make_white_noise((512, 512), 10)
    expected = srf.estimate_noise(noisy).sigma * gain
    assert srf.estimate_noise(noisy * gain + offset).sigma == pytest.approx(expected, rel=1e-3)


def test_constant_borders_and_non_finite_values_are_skipped():
    noisy = 100 + make_white_noise((300, 400), 6)
    noisy[:, :150], noisy[200:, 300:], noisy[5, 200] = 0, np.nan, np.inf
    assert srf.estimate_noise(noisy).sigma == pytest.approx(6, rel=0.05)


def test_area_restricts_measurement():
    noisy = 100 + np.hstack([make_white_noise((200, 200), 3), make_white_noise((200, 200), 12)])
    assert srf.estimate_noise(noisy, area=(0, 200, 200, 400)).sigma == pytest.approx(12, rel=0.05)
    with pytest.raises(ValueError, match="at least 16 pixels"):
        srf.estimate_noise(noisy, area=(0, 0, 5, 100))


@pytest.mark.parametrize("pixels", [np.full((50, 50), 9), np.ones((1, 1)), np.full((9, 9), np.nan)])
def test_degenerate_image_has_zero_sigma(pixels):
    assert srf.estimate_noise(pixels).sigma == 0


def test_independent_channels_have_separate_sigmas():
    profile = srf.estimate_noise(
        np.dstack([make_white_noise((200, 200), 2), make_white_noise((200, 200), 9)])
    )
    assert [noise.sigma for noise in profile.channels] == pytest.approx([2, 9], rel=0.05)


def test_profile_file_round_trip(tmp_path):
    profile = srf.estimate_noise(make_white_noise((100, 100, 3), 5))
    profile.save(tmp_path / "camera.json")
    assert srf.NoiseProfile.load(tmp_path / "camera.json") == profile


@pytest.mark.parametrize(
    ("corrupt_profile", "expected_message"),
    [
        (lambda stored: stored.update(version=99), "newer"),
        (lambda stored: stored["channels"][0]["quiet"].pop(), "4 rows"),
        (lambda stored: stored["channels"][0].update(factors=[-1]), "factors"),
        (lambda stored: stored.update(channels=[]), "channels"),
    ],
)
def test_invalid_profile_error_names_file_and_cause(tmp_path, corrupt_profile, expected_message):
    stored = json.loads(srf.estimate_noise(make_white_noise((64, 64), 5)).to_bytes())
    corrupt_profile(stored)
    (tmp_path / "bad.json").write_text(json.dumps(stored))
    with pytest.raises(OSError, match=rf"bad\.json.*{expected_message}"):
        srf.NoiseProfile.load(tmp_path / "bad.json")


@pytest.mark.parametrize("shape", [(17, 40), (33, 33)])
def test_white_noise_of_a_tiny_image_has_no_excess_at_coarse_scales(shape):
    images = np.random.default_rng(0).normal(100, 5, (10, *shape))
    levels = np.mean([srf.estimate_noise(image).channels[0].typical for image in images], axis=0)
    np.testing.assert_allclose(levels, 5, rtol=0.2)
