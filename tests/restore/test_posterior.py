"""The scene-aware methods, and `sample_posterior`."""

import cv2
import numpy as np
import pytest
from skimage import data

import srf_studio as srf
from srf_studio.analysis.metrics import compute_psnr
from srf_studio.core.picture import Picture
from srf_studio.restore.inpaint_settings import InpaintSettings
from srf_studio.restore.methods.scene_aware import analyze_scene
from srf_studio.restore.settings import DenoiseSettings

CLEAN = data.camera()[120:184, 200:264].astype(np.float32)
NOISY = CLEAN + 25 * np.random.default_rng(0).standard_normal(CLEAN.shape, np.float32)
HOLE = np.zeros(CLEAN.shape, bool)
HOLE[20:26, 10:50] = True


@pytest.mark.parametrize("method", ["sa-mrf", "generic-mrf"])
def test_posterior_mean_outperforms_pairwise_model(method):
    posterior_mean, pairwise = (
        srf.denoise(NOISY, method=m, sigma=25) for m in (method, "pairwise")
    )
    assert compute_psnr(posterior_mean, CLEAN) > compute_psnr(pairwise, CLEAN) + 0.3


def test_seed_and_cluster_determine_result():
    def denoise_with(**options):
        return srf.denoise(NOISY, method="sa-mrf", sigma=25, iterations=3, **options)

    np.testing.assert_array_equal(denoise_with(), denoise_with())
    assert (denoise_with() != denoise_with(seed=1)).any()
    assert (denoise_with(cluster=0) != denoise_with(cluster=3)).any()
    with pytest.raises(ValueError, match="below 4"):
        denoise_with(cluster=4)


@pytest.mark.parametrize("name", ["camera", "gravel", "coins", "clock"])
def test_cluster_weights_are_robust_to_noise(name):
    clean = getattr(data, name)()[:300, :400].astype(np.float32)
    noisy = clean + np.random.default_rng(0).normal(0, 25, clean.shape)
    original = analyze_scene(
        Picture.from_image(clean.astype(np.uint8)), InpaintSettings(method="sa-mrf")
    )
    analysis = analyze_scene(Picture.from_image(noisy), DenoiseSettings(method="sa-mrf", sigma=25))
    assert analysis.word_frequencies.sum() == pytest.approx(1) == analysis.cluster_weights.sum()
    assert np.abs(analysis.cluster_weights - original.cluster_weights).max() < 0.2
    mixed = analysis.cluster_weights @ [
        cluster[0].weights for cluster in analysis.cluster_potentials
    ]
    np.testing.assert_allclose(analysis.blended_potentials[0].weights, mixed)


def test_different_scenes_get_different_clusters():
    settings = InpaintSettings(method="sa-mrf")
    textured, smooth = (
        analyze_scene(Picture.from_image(p), settings).cluster_weights
        for p in (data.gravel(), data.clock())
    )
    assert textured @ smooth < 0.1


@pytest.mark.parametrize("clean", [CLEAN, data.astronaut()[90:154, 190:254].astype(np.float32)])
def test_ground_truth_is_within_two_standard_deviations(clean):
    noisy = clean + 25 * np.random.default_rng(0).standard_normal(clean.shape, np.float32)
    posterior = srf.sample_posterior(noisy, sigma=25)
    assert posterior.std.shape == clean.shape
    assert posterior.warning is None
    assert 0.88 < np.mean(np.abs(posterior.mean - clean) < 2 * posterior.std) < 0.99


def test_std_is_in_image_units():
    unscaled, scaled = (
        srf.sample_posterior(NOISY / scale, sigma=25 / scale, iterations=14) for scale in (1, 255)
    )
    assert scaled.std.mean() * 255 == pytest.approx(unscaled.std.mean(), rel=0.05)


def test_only_masked_pixels_have_variance_and_their_input_is_ignored():
    pixels = CLEAN.astype(np.uint16) * 257
    first, second = (
        srf.sample_posterior(np.where(HOLE, value, pixels), mask=HOLE, keep=2, iterations=20)
        for value in (0, 65535)
    )
    np.testing.assert_array_equal(first.mean, second.mean)
    np.testing.assert_array_equal(first.std > 0, HOLE)
    for image in (first.mean, *first.samples):
        assert image.dtype == np.uint16
        np.testing.assert_array_equal(image[~HOLE], pixels[~HOLE])
    assert (first.samples[0] != first.samples[1])[HOLE].mean() > 0.9


def test_joint_denoising_and_inpainting():
    posterior = srf.sample_posterior(np.where(HOLE, np.nan, NOISY), sigma=25, mask=HOLE)
    assert compute_psnr(posterior.mean, CLEAN) > compute_psnr(NOISY, CLEAN) + 3
    assert posterior.std[HOLE].mean() > 1.2 * posterior.std[~HOLE].mean() > 0


def test_alpha_and_nan_are_preserved():
    pixels = np.dstack([NOISY, NOISY, NOISY, np.ones_like(NOISY)])[:24, :24]
    pixels[5, 5, :3] = np.nan
    posterior = srf.sample_posterior(pixels, sigma=25, iterations=6)
    np.testing.assert_array_equal(np.isnan(posterior.mean), np.isnan(pixels))
    assert (posterior.mean[..., 3] == 1).all()
    assert (posterior.std[..., 3] == 0).all()


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (5, 5, 3)])
def test_tiny_constant_images_are_preserved(shape):
    pixels = np.full(shape, 90, np.uint8)
    np.testing.assert_array_equal(srf.sample_posterior(pixels).mean, pixels)
    assert np.abs(srf.sample_posterior(pixels, sigma=3).mean - 90.0).max() <= 1


def test_non_white_noise_sets_warning():
    white = np.random.default_rng(0).normal(128, 20, (128, 128)).astype(np.float32)
    assert srf.sample_posterior(white, iterations=1).warning is None
    coarse = cv2.GaussianBlur(white, (0, 0), 1)
    assert "not the white noise" in srf.sample_posterior(coarse, iterations=1).warning


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "srf"}, "can be sampled"),
        ({"keep": -1}, "keep"),
        ({"sigma": -1}, "sigma"),
        ({"mask": np.ones((64, 64))}, "covers everything"),
        ({"mask": np.ones((3, 3))}, "3×3"),
    ],
)
def test_invalid_arguments_raise(options, cause):
    with pytest.raises(ValueError, match=cause):
        srf.sample_posterior(NOISY, **options)
