import cv2
import numpy as np
import pytest
from skimage import data

import srf_studio as srf
from srf_studio.analysis.metrics import compute_psnr
from srf_studio.analysis.noise import PlaneNoise
from srf_studio.core.arrays import Rect
from srf_studio.core.picture import Picture
from srf_studio.restore.denoising import Denoiser
from srf_studio.restore.inpaint_settings import InpaintSettings
from srf_studio.restore.inpainting import Inpainter
from srf_studio.restore.methods.steerable import SteerableDenoiser
from srf_studio.restore.settings import DenoiseSettings

CLEAN = data.camera()[100:228, 180:308].astype(np.float32)


def generate_noise(shape, sigma, grain=0):
    values = np.random.default_rng(0).standard_normal(shape, np.float32)
    values = cv2.GaussianBlur(values, (0, 0), grain) if grain else values
    return values * (sigma / values.std())


def compute_psnr_gain(clean, noisy, **options):
    return compute_psnr(srf.denoise(noisy, **{"method": "srf"} | options), clean) - compute_psnr(
        noisy, clean
    )


@pytest.mark.parametrize("quality", ["fast", "best"])
def test_steering_outperforms_both_baselines(quality):
    noisy = CLEAN + generate_noise(CLEAN.shape, 20)
    gains = {
        method: compute_psnr_gain(CLEAN, noisy, method=method, sigma=20, quality=quality)
        for method in ("srf", "generative-srf", "pairwise", "non-steerable")
    }
    baselines = gains["pairwise"], gains["non-steerable"]
    assert min(baselines) > 5
    assert min(gains["srf"], gains["generative-srf"]) > max(baselines) + 0.3


@pytest.mark.parametrize("method", ["srf", "generative-srf", "pairwise", "non-steerable"])
def test_best_quality_has_higher_psnr_than_fast(method):
    clean = data.camera()[::2, ::2].astype(np.float32)
    noisy = clean + generate_noise(clean.shape, 20)
    fast, best = (
        compute_psnr_gain(clean, noisy, method=method, sigma=20, quality=q)
        for q in ("fast", "best")
    )
    assert best > fast


@pytest.mark.parametrize(("sigma", "min_gain"), [(0.8, 0), (5, 2), (50, 9), (150, 14)])
def test_noise_within_and_beyond_the_trained_levels_is_reduced(sigma, min_gain):
    noisy = CLEAN + generate_noise(CLEAN.shape, sigma)
    solver = SteerableDenoiser(DenoiseSettings(method="srf"), PlaneNoise.create_gaussian(sigma, 1))
    *_, last = solver.solve_window(noisy[None], yield_iterations=False)
    assert compute_psnr(last.estimate[0], CLEAN) - compute_psnr(noisy, CLEAN) > min_gain


def test_joint_color_denoising_outperforms_per_channel():
    clean = data.astronaut()[60:188, 160:288].astype(np.float32)
    noisy = clean + generate_noise(clean.shape, 25)
    per_channel_gain = np.mean(
        [compute_psnr_gain(clean[..., c], noisy[..., c], sigma=25) for c in range(3)]
    )
    assert compute_psnr_gain(clean, noisy, sigma=25) > per_channel_gain + 1


def test_measured_noise_that_is_coarser_than_a_pixel_is_removed():
    clean = cv2.resize(data.astronaut()[20:68, 280:328], (256, 256), interpolation=cv2.INTER_CUBIC)
    assert compute_psnr_gain(clean, clean + generate_noise(clean.shape, 8, grain=1.0)) > 5


def test_signal_dependent_noise_is_removed():
    ramp = np.tile(np.linspace(20, 230, 256, dtype=np.float32), (256, 1))
    error = srf.denoise(ramp + generate_noise(ramp.shape, 1) * ramp / 12, method="srf") - ramp
    assert error[:, -40:].std() < 0.4 * 210 / 12


@pytest.mark.parametrize("options", [{"sigma": 25}, {"sigma": 25, "st_update": True}, {}])
def test_region_matches_full_image_result(options):
    clean = data.camera()[:256, 150:406]
    noisy = (
        clean + generate_noise(clean.shape, 25)
        if options
        else clean + generate_noise(clean.shape, 6, grain=1.2)
    )
    denoiser = Denoiser(Picture.from_image(noisy), DenoiseSettings(method="srf", **options))
    region = Rect(101, 90, 160, 171)
    *_, last = denoiser.iterate_region(region)
    assert (
        np.abs(last.estimate[..., 0] - denoiser.compute_result().pixels[region.slices]).max() < 0.5
    )


@pytest.mark.parametrize("quality", ["fast", "best"])
def test_iterations_reduce_energy_and_match_iteration_limit(quality):
    noisy = CLEAN + generate_noise(CLEAN.shape, 20)
    settings = DenoiseSettings(method="srf", sigma=20, quality=quality)
    updates = [
        update
        for update in Denoiser(Picture.from_image(noisy), settings).iterate_image()
        if update.region.size
    ]
    energies = [update.energy for update in updates]
    assert len(updates) == updates[0].total_count
    assert energies[-1] == min(energies) < 0.8 * energies[0]
    fifth = srf.denoise(noisy, method="srf", sigma=20, quality=quality, iterations=5)
    np.testing.assert_array_equal(fifth, updates[4].estimate[..., 0])


def test_smoothing_increases_with_alpha():
    noisy = CLEAN + generate_noise(CLEAN.shape, 20)
    results = [srf.denoise(noisy, method="srf", sigma=20, alpha=a) for a in (0, 0.1, 0.4)]
    roughness = [np.diff(result).std() for result in results]
    assert roughness == sorted(set(roughness), reverse=True)
    np.testing.assert_array_equal(results[0], noisy)


def create_slanted_edge():
    y, x = np.mgrid[:64, :64]
    mask = (y >= 26) & (y < 34)
    return (125 + 80 * np.tanh(x - 32 + 0.9 * (y - 30))).astype(np.float32), mask


@pytest.mark.parametrize("quality", ["fast", "best"])
def test_a_slanted_edge_continues_through_a_hole(quality):
    clean, mask = create_slanted_edge()
    scores = {
        method: compute_psnr(
            srf.inpaint(clean * ~mask, mask, method=method, quality=quality), clean
        )
        for method in ("srf", "pairwise", "non-steerable")
    }
    assert scores["srf"] > max(scores["pairwise"], scores["non-steerable"]) + 3


def test_structure_tensor_ignores_hole_boundary_and_is_updated_inside():
    clean, mask = create_slanted_edge()
    inpainter = Inpainter(Picture.from_image(clean * ~mask), mask, InpaintSettings(method="srf"))
    first, *_, last = (
        update.maps["tensor"] for update in inpainter.iterate_updates() if update.region.size
    )
    assert np.abs(first[..., :8]).max() < 1e-3 * first.max()
    xx, xy, _ = first[:, 4, 32]
    assert xy / xx == pytest.approx(0.9, abs=0.1)
    assert last[0, 4, 32] > 2 * xx
