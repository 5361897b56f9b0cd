import tracemalloc

import cv2
import numpy as np
import pytest
from skimage import data
from skimage.metrics import peak_signal_noise_ratio as psnr

import srf_studio as srf
from srf_studio.restore.holes import find_hole_groups
from srf_studio.restore.inpaint_settings import InpaintSettings
from srf_studio.restore.inpainting import Inpainter
from srf_studio.restore.methods import list_methods
from srf_studio.restore.progress import run_to_completion

METHODS = [method.name for method in list_methods("inpaint")]
COLOR = data.astronaut()[20:212, 130:322]


def draw_scratches(shape, width=3, count=8):
    rng, mask = np.random.default_rng(0), np.zeros(shape[:2], np.uint8)
    for _ in range(count):
        start, end = rng.integers(0, shape[1::-1], (2, 2)).tolist()
        cv2.line(mask, start, end, 1, width)
    return mask.astype(bool)


def draw_square(shape, top, left, side):
    mask = np.zeros(shape[:2], bool)
    mask[top : top + side, left : left + side] = True
    return mask


def measure_fine_detail(pixels):
    return np.std(pixels - cv2.GaussianBlur(pixels.astype(float), (0, 0), 1.5))


def test_adaptive_field_outperforms_opencv():
    mask = draw_scratches(COLOR.shape, 4)
    opencv_results = (
        cv2.inpaint(COLOR, mask.view(np.uint8), 3, flag)
        for flag in (cv2.INPAINT_NS, cv2.INPAINT_TELEA)
    )
    best = max(psnr(COLOR, filled) for filled in opencv_results)
    assert psnr(COLOR, srf.inpaint(COLOR, mask, method="adaptive")) > best + 1.5
    assert psnr(COLOR, srf.inpaint(COLOR, mask)) > best + 0.5


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
def test_only_masked_pixels_change_and_their_input_is_ignored(method, dtype):
    pixels = COLOR[:48, :56].astype(dtype) * dtype(200)
    mask = draw_scratches(pixels.shape, count=2)
    corrupted = pixels.copy()
    corrupted[mask] = np.nan if dtype is np.float32 else 65535
    result = srf.inpaint(corrupted, mask, method=method)
    assert result.dtype == dtype
    assert result[~mask].tobytes() == pixels[~mask].tobytes()
    assert np.isfinite(result).all()
    with_progress = srf.inpaint(pixels, mask * 255, method=method, progress=lambda *_: None)
    np.testing.assert_array_equal(with_progress, result)


@pytest.mark.parametrize("method", METHODS)
def test_constant_image_is_filled_exactly(method):
    flat = np.full((40, 50, 3), (200, 90, 30), np.uint8)
    mask = (
        draw_square(flat.shape, 0, 0, 7)
        | draw_square(flat.shape, 20, 20, 9)
        | draw_square(flat.shape, 39, 49, 1)
    )
    result = srf.inpaint(np.where(mask[..., None], 0, flat), mask, method=method)
    np.testing.assert_array_equal(result, flat)


@pytest.mark.parametrize("method", ["auto", "adaptive", "patch", "srf"])
@pytest.mark.parametrize("side", [10, 60])
def test_gray_image_stays_achromatic(method, side):
    gray = np.repeat(data.camera()[100:260, 200:360, None], 3, axis=2)
    result = srf.inpaint(gray, draw_square(gray.shape, 50, 50, side), method=method)
    assert np.ptp(result, axis=2).max() <= 1


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(1, 2), (1, 30), (5, 5, 3), (9, 1, 2), (12, 9, 4)])
def test_tiny_images_are_filled(method, shape):
    pixels = np.random.default_rng(0).uniform(-3e-6, -1e-6, shape)
    result = srf.inpaint(pixels, draw_square(shape, 0, 0, 1), method=method)
    assert result.shape == shape
    assert -4e-6 < result.min() <= result.max() < 0


@pytest.mark.parametrize("method", ["auto", "patch"])
def test_wide_hole_gets_seed_dependent_texture(method):
    grass = data.grass()[:256, :256]
    mask, middle = draw_square(grass.shape, 88, 88, 80), np.s_[103:153, 103:153]
    first, second = (srf.inpaint(grass, mask, method=method, seed=seed) for seed in (0, 1))
    assert measure_fine_detail(first[middle]) == pytest.approx(measure_fine_detail(grass), rel=0.3)
    assert np.abs(first[middle].astype(int) - second[middle]).mean() > 5


@pytest.mark.parametrize("method", ["auto", "adaptive"])
def test_an_edge_continues_through_a_wide_hole(method):
    y, x = np.mgrid[:240, :240]
    clean = np.where(y > 0.5 * x + 60, 190.0, 60.0)
    pixels = clean + np.random.default_rng(0).normal(0, 3, clean.shape)
    mask = draw_square(clean.shape, 90, 90, 60)
    telea = cv2.inpaint(pixels.astype(np.uint8), mask.view(np.uint8), 3, cv2.INPAINT_TELEA)
    error_rate, telea_error_rate = (
        np.mean(np.abs(filled - clean)[mask] > 45)
        for filled in (srf.inpaint(pixels, mask, method=method), telea)
    )
    assert error_rate < 0.8 * telea_error_rate


@pytest.mark.parametrize("side", [5, 20, 60])
def test_the_fill_has_the_grain_of_its_surroundings(side):
    noise = cv2.GaussianBlur(np.random.default_rng(0).normal(0, 16, (200, 200)), (0, 0), 0.6)
    mask = draw_square(noise.shape, 70, 70, side) | draw_scratches(noise.shape, min(side, 5), 3)
    assert (srf.inpaint(128 + noise, mask) - 128)[mask].std() == pytest.approx(
        noise.std(), rel=0.25
    )


def test_groups_cover_each_masked_pixel_once():
    mask = draw_scratches((900, 1400), count=5) | draw_square((900, 1400), 400, 600, 70)
    mask[::97, ::301] = True
    covered = np.zeros(mask.shape, int)
    for group in find_hole_groups(mask):
        covered[group.region.slices] += group.hole
    np.testing.assert_array_equal(covered, mask)


@pytest.mark.parametrize("yield_iterations", [True, False])
def test_overlapping_groups_preserve_earlier_fills(yield_iterations):
    pixels = np.full((200, 200), 100, np.uint8)
    ring = cv2.circle(np.zeros_like(pixels), (100, 100), 65, 1, 36).astype(bool)
    mask = ring | draw_square(pixels.shape, 98, 98, 4)
    pixels[mask] = 255
    inpainter = Inpainter(srf.Picture.from_image(pixels), mask, InpaintSettings())
    assert (
        run_to_completion(inpainter.iterate_image())
        if yield_iterations
        else inpainter.compute_result()
    ).pixels.max() == 100


def test_memory_scales_with_mask_size():
    pixels = np.broadcast_to(np.tile(COLOR[0], (40, 1)), (7000, 7680, 3))
    mask = draw_square(pixels.shape, 3000, 3000, 12) | draw_square(pixels.shape, 50, 7600, 3)
    srf.inpaint(COLOR, draw_scratches(COLOR.shape))
    tracemalloc.start()
    run_to_completion(
        Inpainter(srf.Picture.from_image(pixels), mask, InpaintSettings()).iterate_updates()
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < pixels.size / 6


def test_empty_mask_returns_identical_pixels():
    np.testing.assert_array_equal(srf.inpaint(COLOR, np.zeros(COLOR.shape[:2])), COLOR)


@pytest.mark.parametrize(
    ("mask", "cause"),
    [
        (np.ones((10, 20)), "20×10.*192×192"),
        (np.ones((192, 192)), "nothing is left to fill from"),
        (np.ones((192, 192, 3)), r"\(H, W\)"),
    ],
)
def test_invalid_mask_raises(mask, cause):
    with pytest.raises(ValueError, match=cause):
        srf.inpaint(COLOR, mask)


def test_a_mask_may_be_a_picture(noisy_ramp):
    mask = np.eye(*noisy_ramp.shape[:2], dtype=np.uint8) * 255
    as_picture = srf.Picture.from_image(np.dstack([mask] * 3))
    np.testing.assert_array_equal(
        srf.inpaint(noisy_ramp, as_picture), srf.inpaint(noisy_ramp, mask)
    )
