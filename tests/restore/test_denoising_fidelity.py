"""Denoising must not remove or shift signal."""

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from skimage import data

import srf_studio as srf
from srf_studio.core.arrays import Rect
from srf_studio.fields.model_file import get_bundled_model_path
from srf_studio.fields.runtime import Network
from srf_studio.restore import denoising
from srf_studio.restore.denoising import Denoiser
from srf_studio.restore.progress import run_to_completion
from srf_studio.restore.rounding import round_unbiased
from srf_studio.restore.settings import DenoiseSettings

MAIN_METHODS = ["adaptive", "srf"]
ROWS, COLUMNS = np.mgrid[:128, :128]
GRAY = data.camera()[100:228, 180:308].astype(float)
COLOR = data.astronaut()[40:168, 160:288].astype(float)


def add_noise(clean, sigma):
    return clean + np.random.default_rng(0).normal(0, sigma, clean.shape)


def sample_counts(mean, dtype=np.uint16):
    return np.random.default_rng(0).poisson(mean).astype(dtype)


def to_uint8(pixels):
    return np.rint(pixels).clip(0, 255).astype(np.uint8)


def compute_rmse(image, reference):
    return np.sqrt(np.mean((image.astype(float) - reference) ** 2))


def draw_page(font_size, margin=0):
    page = Image.new("L", (192, 192), 232)
    text = "the total amount due is 1,250.00 and the dose is 3.5 mg per day in section four " * 2
    for index, top in enumerate(range(0, 192, font_size * 4 // 3)):
        font = ImageFont.load_default(font_size)
        ImageDraw.Draw(page).text((0, top), text[5 * index :], fill=15, font=font)
    return np.pad(np.asarray(page, float), margin, constant_values=232)


@pytest.mark.parametrize("method", MAIN_METHODS)
@pytest.mark.parametrize(("background", "signal"), [(0.01, 0), (0.01, 0.3), (0.2, 0), (0.3, 5)])
def test_photon_counts_keep_local_totals(method, background, signal):
    is_cell = np.hypot(ROWS - 64, COLUMNS - 64) < 30
    counts = sample_counts(background + signal * is_cell)
    result = srf.denoise(counts, method=method)
    for region in (np.s_[:, :], np.s_[16:112, 16:112]):
        assert result[region].mean() == pytest.approx(counts[region].mean(), rel=0.03)


def test_stack_with_clipped_background_keeps_plane_means():
    levels = np.array([2, 6, 20])[:, None, None] * np.ones((64, 64))
    stack = np.rint(add_noise(levels, 12)).clip(0).astype(np.uint16)
    result = srf.denoise(stack, axes="ZYX")
    np.testing.assert_allclose(result.mean((1, 2)), stack.mean((1, 2)), rtol=0.01)
    assert result[0].std() < 0.5 * stack[0].std()


@pytest.mark.parametrize("method", MAIN_METHODS)
@pytest.mark.parametrize("psf_sigma", [0.1, 1])
def test_dim_spots_keep_their_flux(method, psf_sigma):
    psf = np.exp(-((ROWS % 32 - 16) ** 2 + (COLUMNS % 32 - 16) ** 2) / (2 * psf_sigma**2))
    counts = sample_counts(10 + 16 * 100 * psf / psf.sum())
    result = srf.denoise(counts, method=method)
    apertures = (result - 10.0).reshape(4, 32, 4, 32)[:, 13:20, :, 13:20].sum((1, 3))
    assert 85 < apertures.mean() < 115
    assert result[:8].std() < 0.4 * counts[:8].std()


@pytest.mark.parametrize("psf_sigma", [0.7, 1.5, 2.5])
def test_wide_spots_keep_their_flux(psf_sigma):
    distance = np.hypot(*np.mgrid[:288, :288] % 48 - 24)
    psf = np.exp(-(distance**2) / (2 * psf_sigma**2))
    counts = sample_counts(10 + 36 * 100 * psf / psf.sum())
    flux, input_flux = (
        (pixels - 10.0)[distance <= 3 * psf_sigma].sum() for pixels in (srf.denoise(counts), counts)
    )
    assert 0.85 < flux / input_flux < 1.1


@pytest.mark.parametrize("mean", [0.3, 10])
def test_flat_background_gains_no_spots(mean):
    counts = sample_counts(np.full((192, 192), mean))
    assert srf.denoise(counts, dtype="float32").std() < 0.06 * counts.std()


def test_counts_give_the_same_result_in_8_and_16_bits():
    psf = np.exp(-((ROWS % 32 - 16) ** 2 + (COLUMNS % 32 - 16) ** 2) / 2)
    counts = sample_counts(10 + 16 * 100 * psf / psf.sum())
    expected = srf.denoise(counts.astype(np.uint16), dtype="float32")
    result = srf.denoise(counts.astype(np.uint8), dtype="float32")
    np.testing.assert_allclose(result, expected, atol=0.01)


def test_intensity_correction_is_independent_of_tiling(monkeypatch):
    picture = srf.Picture.from_image(sample_counts(np.tile(GRAY[:96] / 40, (1, 3))))
    untiled = Denoiser(picture, DenoiseSettings(), dtype="float32").compute_result().pixels
    monkeypatch.setattr(
        denoising, "plan_parallel_tiles", lambda region, *_: list(region.iter_tiles(96, 150))
    )
    tiled = Denoiser(picture, DenoiseSettings(), dtype="float32").compute_result().pixels
    np.testing.assert_allclose(tiled, untiled, atol=0.02, strict=True)


def test_unbiased_rounding_keeps_block_sums_and_integers():
    values = np.random.default_rng(0).uniform(0, 0.05, (70, 96, 2)).astype(np.float32)
    values[10:20] = 7
    dtype = np.dtype(np.uint8)
    rounded = round_unbiased(values, dtype)
    assert np.all(rounded[10:20] == 7)
    assert np.abs(rounded - values).max() < 1
    assert np.abs((rounded - values)[:64].reshape(2, 32, 3, 32, 2).sum((1, 3))).max() < 1
    np.testing.assert_array_equal(
        round_unbiased(values[32:, 64:], dtype, (32, 64)), rounded[32:, 64:]
    )


@pytest.mark.parametrize(
    ("pixels", "options", "expected"),
    [
        (to_uint8(add_noise(COLOR, 10)), {}, False),
        (to_uint8(add_noise(GRAY, 10)), {}, False),
        (to_uint8(add_noise(COLOR, 10)).astype(np.uint16) * 257, {}, False),
        (add_noise(GRAY, 25), {"sigma": 25}, False),
        (add_noise(GRAY, 25), {"sigma": 25, "preserve_intensity": True}, True),
        (sample_counts(GRAY), {}, True),
        (sample_counts(GRAY), {"preserve_intensity": False}, False),
        (sample_counts(COLOR / 100, np.uint8), {}, True),
        (to_uint8(3 * sample_counts(1 + 50 * (COLUMNS / 128) ** 4)), {}, True),
    ],
)
def test_intensity_is_preserved_by_default_only_for_measurement_data(pixels, options, expected):
    denoiser = Denoiser(srf.Picture.from_image(pixels), DenoiseSettings(**options))
    assert denoiser.preserves_intensity is expected


@pytest.mark.parametrize("method", MAIN_METHODS)
@pytest.mark.parametrize(
    "page",
    [draw_page(13), draw_page(9), draw_page(13, margin=30), 255 - draw_page(13)],
    ids=["13 pixels", "9 pixels", "margins", "inverted"],
)
def test_small_print_is_not_taken_for_noise(method, page):
    np.testing.assert_array_equal(srf.denoise(to_uint8(page), method=method), page)
    noisy = to_uint8(add_noise(page, 4))
    assert srf.estimate_noise(noisy).sigma == pytest.approx(4, rel=0.15)
    assert compute_rmse(srf.denoise(noisy, method=method), page) < compute_rmse(noisy, page)


def test_fine_weave_is_not_taken_for_noise():
    weave = 20 * np.sin(1.3 * COLUMNS) * np.sin(1.1 * ROWS)
    noisy = to_uint8(add_noise(128 + weave, 4))
    assert srf.estimate_noise(noisy).sigma == pytest.approx(4, rel=0.15)
    assert np.sum((srf.denoise(noisy) - 128.0) * weave) > 0.7 * np.sum(weave**2)


@pytest.mark.parametrize("shape", [(128, 1), (1, 128)], ids=["rows", "columns"])
@pytest.mark.parametrize("white_sigma", [0, 4])
def test_banding_is_measured_as_noise(shape, white_sigma):
    offsets = np.random.default_rng(1).normal(0, 12, shape)
    assert srf.estimate_noise(to_uint8(add_noise(GRAY, white_sigma) + offsets)).sigma > 6


def test_measurement_data_has_its_own_default_model():
    counts = sample_counts(GRAY[:48, :48] / 20)
    expected = srf.denoise(counts, model=get_bundled_model_path("adaptive", content="measurement"))
    np.testing.assert_array_equal(srf.denoise(counts), expected)
    assert np.any(srf.denoise(counts, model=get_bundled_model_path("adaptive")) != expected)


def test_specimen_that_fills_the_frame_is_not_taken_for_noise():
    texture = cv2.GaussianBlur(add_noise(np.zeros((192, 192)), 1), (0, 0), 1.6)
    intensity = 600 * np.exp(texture / texture.std() * 0.5 + np.linspace(-1.5, 1.5, 192))
    assert srf.estimate_noise(sample_counts(intensity)).sigma < 1.3 * np.sqrt(np.median(intensity))


@pytest.mark.parametrize("shape", [(128, 128), (128, 128, 3)])
def test_stars_of_one_pixel_are_kept(shape):
    sky = np.full(shape, 20.0)
    sky[16::32, 16::32] = 120
    result = srf.denoise(to_uint8(add_noise(sky, 3)))
    assert result[16::32, 16::32].min() > 105


def test_hot_pixel_in_one_color_is_removed_from_a_photo():
    pixels = to_uint8(add_noise(np.dstack([40.0 + COLUMNS] * 3), 3))
    pixels[60, 10, 0] = pixels[90, 10] = 255
    result = srf.denoise(pixels)
    assert result[60, 10, 0] < 60
    assert result[90, 10].min() > 240


@pytest.mark.parametrize("method", MAIN_METHODS)
@pytest.mark.parametrize(("radius", "highlight"), [(8, 100), (8, 10_000), (30, 10_000)])
def test_highlight_does_not_affect_the_rest(method, radius, highlight):
    distance = np.hypot(ROWS - 32, COLUMNS - 32)
    is_far, is_near = distance > radius + 16, (distance > radius) & (distance <= radius + 16)

    def compute_errors(level):
        clean = np.where(distance < radius, level, GRAY / 255)
        return srf.denoise(add_noise(clean, 0.02).astype(np.float32), method=method) - clean

    errors = compute_errors(highlight)
    assert errors[is_far].std() < 1.2 * compute_errors(1)[is_far].std()
    assert errors[is_near].std() < 0.022


@pytest.mark.parametrize(("dtype", "nodata"), [(np.int16, -9999), (np.uint16, 1100)])
def test_nodata_value_behaves_as_nan(dtype, nodata):
    pixels = np.rint(add_noise(1000 + GRAY, 10))
    pixels[40:70, :50] = nodata
    is_missing = pixels == nodata
    picture = srf.Picture.from_image(pixels.astype(dtype)).with_metadata(nodata=nodata)
    result = srf.denoise(picture).pixels
    np.testing.assert_array_equal(result == nodata, is_missing)
    expected = srf.denoise(np.where(is_missing, np.nan, pixels))
    np.testing.assert_allclose(result[~is_missing], expected[~is_missing], atol=2)


@pytest.mark.parametrize("split", [24, 64, 100])
def test_inverted_mask_is_denoised_after_the_mask(split):
    noisy, mask = to_uint8(add_noise(COLOR, 12)), split > COLUMNS
    result = srf.denoise(srf.denoise(noisy, mask=mask), mask=~mask)
    rest = np.s_[:, split + 8 :]
    expected_error = compute_rmse(srf.denoise(noisy)[rest], COLOR[rest])
    assert compute_rmse(result[rest], COLOR[rest]) < 1.1 * expected_error


@pytest.mark.parametrize(
    "mask",
    [np.hypot(ROWS - 70, COLUMNS - 60) < 11, (abs(ROWS - COLUMNS) < 10) & (abs(ROWS - 60) < 30)],
    ids=["disc", "stroke"],
)
def test_small_mask_is_denoised_after_its_surroundings(mask):
    noisy = to_uint8(add_noise(COLOR, 12))
    result = srf.denoise(srf.denoise(noisy, mask=~mask), mask=mask)
    expected_error = compute_rmse(srf.denoise(noisy, mask=mask)[mask], COLOR[mask])
    assert compute_rmse(result[mask], COLOR[mask]) < 1.1 * expected_error


def test_texture_in_a_small_mask_is_not_taken_for_noise():
    clean = np.hstack([data.gravel()[:128, :128], np.full((128, 128), 120)])
    picture = srf.Picture.from_image(to_uint8(add_noise(clean, 3)))
    mask = np.pad(np.hypot(ROWS - 64, COLUMNS - 64) < 10, ((0, 0), (0, 128)))
    assert Denoiser(picture, DenoiseSettings(), mask=mask).noise.sigma < 4


@pytest.mark.parametrize("has_dtype", [True, False])
def test_noise_profile_is_converted_between_bit_depths(has_dtype):
    shallow = to_uint8(add_noise(COLOR, 12))
    versions = [shallow, shallow.astype(np.uint16) * 257, (shallow / 255).astype(np.float32)]
    for source in versions:
        profile = srf.estimate_noise(source)
        settings = DenoiseSettings(
            noise=profile if has_dtype else srf.NoiseProfile(channels=profile.channels)
        )
        for target in versions:
            sigma = Denoiser(srf.Picture.from_image(target), settings).noise.sigma
            assert sigma == pytest.approx(srf.estimate_noise(target).sigma, rel=0.01)


@pytest.mark.parametrize("method", MAIN_METHODS)
@pytest.mark.parametrize("sigma", [None, 15])
def test_neutral_rgb_equals_gray(method, sigma):
    gray = to_uint8(add_noise(GRAY, 15))
    result = srf.denoise(np.dstack([gray] * 3), method=method, sigma=sigma)
    assert np.ptp(result, axis=2).max() == 0
    assert compute_rmse(result[..., 0], srf.denoise(gray, method=method, sigma=sigma)) < 0.5


def test_detail_returns_texture_but_no_noise_without_a_new_solve(monkeypatch):
    clean = np.hstack([data.grass()[:128, :96] / 3 + 80, np.full((128, 96), 120)])
    picture, region = srf.Picture.from_image(to_uint8(add_noise(clean, 15))), Rect(0, 0, 128, 192)
    denoiser = Denoiser(picture, DenoiseSettings(), dtype="float32")
    results = []
    for detail in (0, 0.5, 1):
        denoiser = denoiser.with_settings(DenoiseSettings(detail=detail))
        results.append(run_to_completion(denoiser.iterate_region(region, yield_iterations=False)))
        monkeypatch.setattr(Network, "__call__", None)
    none, half, full = (np.diff(result[:, :90], axis=1).std() for result in results)
    assert 1.2 * none < 1.1 * half < full
    np.testing.assert_allclose(results[2][:, 112:], results[0][:, 112:], atol=0.3)
