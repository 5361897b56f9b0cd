import cv2
import numpy as np
import pytest
from scipy import ndimage
from skimage import data, restoration

import srf_studio as srf
from srf_studio.analysis.metrics import compute_psnr
from srf_studio.analysis.psf import compute_optical_psf, rasterize_motion_path
from srf_studio.core.errors import InvalidInputError
from srf_studio.resources import get_resource_path
from srf_studio.restore import deconvolution

PATH = [(0, 0), (1, 5), (5, 7)]
PSF = rasterize_motion_path(np.array(PATH))
_SCENE = data.camera()[::2, ::2][30:110, 70:166].astype(np.float32)
CLEAN = _SCENE[8:-8, 8:-8]
BLURRED = ndimage.convolve(_SCENE, PSF)[8:-8, 8:-8] + np.float32(
    np.random.default_rng(0).normal(0, 2, CLEAN.shape)
)


def create_bead_counts(shape, psf, flux, background):
    """Return four beads on a background, and their noisy image."""
    beads = np.zeros(shape)
    beads[(*(size // 2 for size in shape[:-2]), [12, 12, 35, 35], [12, 35, 12, 35])] = flux
    blurred = ndimage.convolve(beads, psf / psf.sum())
    return beads, np.random.default_rng(0).poisson(blurred + background).astype(np.uint16)


def create_gaussian_psf(*sigmas):
    impulse = np.pad(np.ones((1,) * len(sigmas)), 4)
    return ndimage.gaussian_filter(impulse, sigmas, mode="constant")


@pytest.mark.parametrize(("method", "min_gain"), [("adaptive", 2), ("srf", 1.5), ("sa-mrf", 1)])
def test_each_prior_exceeds_tuned_wiener_filter(method, min_gain):
    padded = np.pad(BLURRED, 24, "edge")
    wiener_psnr = max(
        compute_psnr(restoration.wiener(padded, PSF, balance, clip=False)[24:-24, 24:-24], CLEAN)
        for balance in (0.001, 0.003, 0.01)
    )
    result = srf.deconvolve_image(BLURRED, PSF, sigma=2, method=method, iterations=4)
    assert compute_psnr(result, CLEAN) > wiener_psnr + min_gain


@pytest.mark.parametrize(("is_jpeg", "best_sigma"), [(False, 2), (True, 4)])
def test_measured_noise_is_nearly_as_good_as_best_sigma(is_jpeg, best_sigma):
    image = BLURRED
    if is_jpeg:
        _, encoded = cv2.imencode(
            ".jpg", np.uint8(image.clip(0, 255)), [cv2.IMWRITE_JPEG_QUALITY, 75]
        )
        image = cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE)
    measured, explicit = (
        compute_psnr(srf.deconvolve_image(image, PSF, sigma=sigma, iterations=4), CLEAN)
        for sigma in (None, best_sigma)
    )
    assert measured > explicit - 0.7


def test_camera_photo_is_deconvolved_in_linear_light():
    scene = data.coffee()[150:214, 190:254] / 255
    scene[30:33, 40:43] = 4
    light = ndimage.convolve(scene**2.2, PSF[..., None])
    blurred = srf.Picture.from_image(np.uint8(255 * light.clip(0, 1) ** (1 / 2.2) + 0.5))
    stored_psnr, light_psnr = (
        compute_psnr(srf.deconvolve_image(image, PSF, sigma=1).pixels, 255 * scene.clip(0, 1))
        for image in (blurred, blurred.with_metadata(format="RAW"))
    )
    assert light_psnr > stored_psnr + 3


def test_borders_do_not_ring():
    ramp = np.add.outer(np.linspace(20, 120, 40), np.linspace(0, 110, 48))
    result = srf.deconvolve_image(ndimage.convolve(ramp, PSF)[6:-6, 6:-6], PSF, sigma=1)
    error = np.abs(result - ramp[6:-6, 6:-6])
    assert error.mean() < 0.7
    assert error.max() < 6


def test_progress_reports_each_iteration():
    calls = []
    result = srf.deconvolve_image(BLURRED, PSF, progress=lambda *call: calls.append(call))
    assert [call[:2] for call in calls] == [(count, 8) for count in range(1, 9)]
    assert compute_psnr(calls[-1][2], CLEAN) > compute_psnr(calls[0][2], CLEAN) + 1
    np.testing.assert_array_equal(calls[-1][2], result)
    np.testing.assert_array_equal(srf.deconvolve_image(BLURRED, PSF), result)


def test_tiles_agree_with_whole_image(monkeypatch):
    image = ndimage.convolve(np.hstack([_SCENE, _SCENE])[:40], PSF)
    expected = srf.deconvolve_image(image, PSF, sigma=2, iterations=4)
    monkeypatch.setattr(deconvolution, "_TILE_SIZE", 56)
    actual = srf.deconvolve_image(image, PSF, sigma=2, iterations=4)
    assert 55 < compute_psnr(actual, expected) < np.inf


@pytest.mark.parametrize(("flux", "background"), [(300, 0.05), (20_000, 5), (400_000, 5)])
def test_counts_keep_total_across_tiles(flux, background, monkeypatch):
    monkeypatch.setattr(deconvolution, "_TILE_SIZE", 36)
    psf = create_gaussian_psf(1.5, 1.5)
    beads, counts = create_bead_counts((48, 48), psf, flux, background)
    result = srf.deconvolve_image(counts, psf, iterations=4)
    assert result.mean() == pytest.approx(counts.mean(), rel=5e-3)
    assert result[beads > 0].mean() > 1.8 * counts[beads > 0].mean()


@pytest.mark.parametrize("source", ["psf", "beads"])
def test_volume_is_sharpened_along_z(source):
    psf = create_gaussian_psf(1.5, 1.2, 1.2)
    _, counts = create_bead_counts((13, 48, 48), psf, 50_000, 2)
    options = {"psf": psf} if source == "psf" else {"beads": True, "axes": "ZYX"}
    result = srf.deconvolve_image(counts, dtype="float32", iterations=2, **options)
    assert result.min() >= 0
    assert result.sum() == pytest.approx(counts.sum(), rel=1e-4)
    assert result[6].sum() > 1.6 * counts[6].sum()


def test_psf_sources_match_their_arrays(tmp_path):
    image = srf.Picture.from_image(BLURRED[:24, :24])
    image = image.with_metadata(resolution=(50_000, 50_000), resolution_unit=3)
    srf.write(tmp_path / "psf.tif", np.pad(PSF, 6) * 1000 + 100)
    for options, psf in [
        ({"motion_path": PATH, "sigma": 2}, PSF),
        ({"psf": str(tmp_path / "psf.tif")}, PSF),
        ({"psf": srf.Picture.from_image(np.dstack([PSF] * 3))}, PSF),
        ({"numerical_aperture": 0.8, "wavelength": 600}, compute_optical_psf(0.8, 0.6, 1, 0.2)),
    ]:
        actual = srf.deconvolve_image(image, iterations=2, **options).pixels
        expected = srf.deconvolve_image(image, psf, sigma=options.get("sigma"), iterations=2).pixels
        assert compute_psnr(actual, expected) > 50


def test_inexact_motion_path_still_improves_image():
    sharp = srf.read(get_resource_path("samples", "cat.png")).pixels[60:140, 120:200]
    psf = rasterize_motion_path(np.array([(0, 0), (4.4, 11)]))
    blurred = cv2.filter2D(sharp, -1, psf)
    result = srf.deconvolve_image(blurred, motion_path=[(0, 0), (3.6, 10.2)])
    assert compute_psnr(result, sharp) > compute_psnr(blurred, sharp) + 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "exactly one .* got none"),
        ({"psf": PSF, "beads": True}, "got psf and beads"),
        ({"psf": np.ones((3, 3, 3))}, "no Z"),
        ({"numerical_aperture": 1.4}, "pixel_size is required"),
        ({"numerical_aperture": 1.4, "pixel_size": 0.1, "refractive_index": 1}, "must be below"),
        ({"psf": PSF, "method": "patch"}, "no method 'patch'"),
    ],
)
def test_invalid_settings_are_named(options, message):
    with pytest.raises(InvalidInputError, match=message):
        srf.deconvolve_image(BLURRED, **options)
