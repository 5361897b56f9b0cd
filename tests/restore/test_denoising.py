import threading
import time

import cv2
import numpy as np
import pytest
from skimage import data
from skimage.metrics import peak_signal_noise_ratio

import srf_studio as srf
from srf_studio.core.arrays import Rect
from srf_studio.core.errors import InvalidInputError
from srf_studio.fields.model_file import load_model
from srf_studio.fields.runtime import Network
from srf_studio.restore import denoising, tiles
from srf_studio.restore.denoising import Denoiser
from srf_studio.restore.methods import list_methods
from srf_studio.restore.progress import run_to_completion
from srf_studio.restore.settings import DenoiseSettings

METHODS = [method.name for method in list_methods("denoise")]
MAIN_METHODS = ["adaptive", "srf"]
GRAY = data.camera()[80:272, 160:352].astype(float)
COLOR = data.astronaut()[20:212, 130:322].astype(float)


def add_noise(clean, sigma=20):
    return clean + np.random.default_rng(0).normal(0, sigma, clean.shape)


def to_uint8(pixels):
    return np.rint(pixels).clip(0, 255).astype(np.uint8)


def compute_psnr(clean, result):
    return peak_signal_noise_ratio(clean, result.astype(float).clip(0, 255), data_range=255)


@pytest.mark.parametrize("clean", [GRAY, COLOR], ids=["grey", "colour"])
@pytest.mark.parametrize("sigma", [20, None])
def test_default_method_outperforms_non_local_means_and_srf(clean, sigma):
    pixels = to_uint8(add_noise(clean))
    means = max(compute_psnr(clean, cv2.fastNlMeansDenoising(pixels, h=h)) for h in (16, 20))
    steered = compute_psnr(clean, srf.denoise(pixels, method="srf", sigma=sigma))
    assert compute_psnr(clean, srf.denoise(pixels, sigma=sigma)) > max(means + 1, steered + 0.3)


def test_signal_dependent_correlated_color_noise_is_removed():
    clean = np.full((192, 192, 3), [150.0, 90, 50])
    clean[:, 160:] = 240
    correlated_noise = cv2.GaussianBlur(
        np.random.default_rng(0).normal(size=clean.shape), (0, 0), 1.5
    )
    pixels = to_uint8(
        clean
        + correlated_noise / correlated_noise.std() * np.interp(clean, [50, 150, 240], [20, 6, 1])
    )
    assert compute_psnr(clean, srf.denoise(pixels)) > compute_psnr(clean, pixels) + 7


def test_best_quality_has_higher_psnr_than_fast():
    fast, best = (srf.denoise(add_noise(GRAY), sigma=20, quality=name) for name in ("fast", "best"))
    assert compute_psnr(GRAY, best) > compute_psnr(GRAY, fast) + 0.05


@pytest.mark.parametrize("method", METHODS)
def test_shape_dtype_and_range_are_preserved(method):
    rng = np.random.default_rng(7)
    shapes = [(1, 1), (1, 23), (19, 1, 3), (5, 5), (2, 2, 4), (17, 30, 2), (21, 14, 1), (13, 18, 5)]
    ranges = [
        (np.uint8, 0, 255), (np.int16, -900, 900), (np.uint16, 40_000, 41_000), (np.float16, 0, 1),
        ("f4", -1e-9, 1e-9), (">f8", 1e12, 1e12 + 5), (np.int64, 0, 1e6), (np.int8, -128, 127),
    ]  # fmt: skip
    for shape, index in zip(shapes, rng.permutation(len(ranges)), strict=True):
        dtype, low, high = ranges[index]
        pixels = rng.uniform(low, high, shape).astype(dtype)
        pixels.flags.writeable = False
        for sigma in (None, (high - low) / 5):
            result = srf.denoise(pixels, method=method, sigma=sigma)
            assert (result.shape, result.dtype) == (pixels.shape, pixels.dtype)
            tolerance = (high - low) / 2
            assert low - tolerance <= result.min() <= result.max() <= high + tolerance


@pytest.mark.parametrize("method", METHODS)
def test_progress_callback_receives_each_iteration_without_changing_result(method):
    pixels, calls = to_uint8(add_noise(COLOR[:40, :50])), []
    result = srf.denoise(pixels, method=method, sigma=20, progress=lambda *call: calls.append(call))
    completed_counts, totals, estimates = zip(*calls, strict=True)
    assert list(completed_counts) == list(range(1, totals[0] + 1))
    np.testing.assert_array_equal(estimates[-1], result)
    assert not np.array_equal(estimates[0], result)
    np.testing.assert_array_equal(srf.denoise(pixels, method=method, sigma=20), result)


@pytest.mark.parametrize("method", MAIN_METHODS)
def test_iteration_limit_returns_intermediate_estimate(method):
    pixels, estimates = to_uint8(add_noise(GRAY)), []
    srf.denoise(pixels, method=method, progress=lambda *call: estimates.append(call[2]))
    np.testing.assert_array_equal(srf.denoise(pixels, method=method, iterations=3), estimates[2])


@pytest.mark.parametrize("options", [{"strength": 0}, {"sigma": 0}, {"mask": np.zeros((192, 192))}])
def test_no_op_settings_return_identical_bytes(options):
    pixels = add_noise(COLOR).astype(np.float32)
    assert srf.denoise(pixels, **options).tobytes() == pixels.tobytes()


@pytest.mark.parametrize("method", MAIN_METHODS)
def test_noise_free_images_are_unchanged(method):
    page = cv2.putText(np.full((200, 300), 250, np.uint8), "Clean 123", (9, 90), 0, 1.5, 20, 2, 16)
    ramp = np.tile(np.linspace(0, 1, 300, dtype=np.float32), (90, 1))
    dense = np.full((200, 300), 255, np.uint8)
    for row in range(12, 200, 13):
        cv2.putText(dense, "Small lettering, set densely. " * 3, (0, row), 0, 0.42, 0, 1, 16)
    for pixels in (
        page,
        dense,
        data.shepp_logan_phantom(),
        data.checkerboard(),
        ramp,
        np.full((40, 40, 3), 77, np.uint16),
    ):
        np.testing.assert_allclose(srf.denoise(pixels, method=method), pixels, atol=1e-3)


@pytest.mark.parametrize(
    ("gain", "offset", "dtype"),
    [(16, 0, np.uint16), (16, 30_000, np.uint16), (1e-10, -2e-8, np.float32), (1, 1e10, float)],
)
@pytest.mark.parametrize("preserve_intensity", [False, True])
def test_result_is_invariant_to_gain_and_offset(gain, offset, dtype, preserve_intensity):
    pixels = to_uint8(add_noise(GRAY, 15))
    result, expected = (
        srf.denoise(version, preserve_intensity=preserve_intensity).astype(float)
        for version in ((pixels * float(gain) + offset).astype(dtype), pixels)
    )
    psnr = compute_psnr(GRAY, (result - offset) / gain)
    assert psnr == pytest.approx(compute_psnr(GRAY, expected), abs=0.05)


@pytest.mark.parametrize(("clean", "content"), [(GRAY, "gray"), (COLOR, "color")])
def test_photo_gets_the_model_of_its_channel_count(clean, content):
    pixels, model = (
        to_uint8(add_noise(clean)),
        load_model(None, "adaptive", content=content),
    )
    np.testing.assert_array_equal(srf.denoise(pixels), srf.denoise(pixels, model=model))


def test_gray_model_refuses_a_color_image():
    with pytest.raises(InvalidInputError, match="only gray images"):
        srf.denoise(add_noise(COLOR), model=load_model(None, "adaptive", content="gray"))


def test_best_quality_outperforms_the_default_on_correlated_noise():
    noise = cv2.GaussianBlur(add_noise(np.zeros(COLOR.shape), 30), (0, 0), 0.7)
    fast, best = (srf.denoise(to_uint8(COLOR + noise), quality=name) for name in ("fast", "best"))
    assert compute_psnr(COLOR, best) > compute_psnr(COLOR, fast) + 0.05


@pytest.mark.parametrize("method", MAIN_METHODS)
def test_mean_and_border_intensity_are_preserved(method):
    pixels = add_noise(np.full((150, 170, 3), [60.0, 120.0, 200.0]), 10)
    result = srf.denoise(pixels, method=method)
    np.testing.assert_allclose(result.mean((0, 1)), pixels.mean((0, 1)), atol=0.1)
    for edge in (result[0], result[-1], result[:, 0], result[:, -1]):
        np.testing.assert_allclose(edge.mean(0), [60, 120, 200], atol=1.5)


@pytest.mark.parametrize("background", [0.3, 2, 20])
def test_photon_counts_stay_unbiased(background):
    y, x = np.mgrid[:192, :192]
    light = background + 12 * background * np.exp(-((y - 96) ** 2 + (x - 96) ** 2) / 800)
    counts = np.random.default_rng(3).poisson(light).astype(np.float32)
    result = srf.denoise(counts)
    assert np.std(result - light) < 0.4 * np.std(counts - light)
    for region in (np.s_[:40], np.s_[70:122, 70:122]):
        assert result[region].mean() == pytest.approx(counts[region].mean(), rel=0.015)


@pytest.mark.parametrize("level", [8, 247])
def test_the_bias_of_clipped_noise_is_removed(level):
    clean = np.hstack([np.full((128, 96, 3), float(level)), np.full((128, 96, 3), 128.0)])
    pixels = to_uint8(add_noise(clean, 25))
    before, after = (abs(p[:, :80].mean() - level) for p in (pixels, srf.denoise(pixels, sigma=25)))
    assert after < 0.4 * before


@pytest.mark.parametrize("method", MAIN_METHODS)
def test_non_finite_values_are_preserved_and_do_not_propagate(method):
    pixels = add_noise(GRAY)
    expected = srf.denoise(pixels, method=method, sigma=20)
    pixels[10, 10], pixels[50, 60], pixels[100:110, 20:30] = np.inf, -np.inf, np.nan
    result, finite = srf.denoise(pixels, method=method, sigma=20), np.isfinite(pixels)
    np.testing.assert_array_equal(result[~finite], pixels[~finite])
    assert np.abs(result - expected)[finite].mean() < 0.2


def test_transparent_pixels_do_not_affect_opaque_pixels():
    pixels = np.dstack([to_uint8(add_noise(COLOR)), np.full(COLOR.shape[:2], 255, np.uint8)])
    pixels[:, 100:, 3] = 0
    other = pixels.copy()
    other[:, 100:, :3] = (255, 0, 255)
    result = srf.denoise(other)
    np.testing.assert_array_equal(result[:, :100], srf.denoise(pixels)[:, :100])
    np.testing.assert_array_equal(result[:, 100:], other[:, 100:])


def test_hot_pixels_are_removed_and_stars_preserved():
    y, x = np.mgrid[:128, :128]
    pixels = add_noise(500 + 40_000 * np.exp(-((y - 40) ** 2 + (x - 40) ** 2) / (2 * 0.7**2)), 10)
    pixels[90, 90], pixels[20, 100] = 60_000, 0
    result = srf.denoise(pixels, hot_pixels=True)
    assert result[[90, 20], [90, 100]] == pytest.approx([500, 500], abs=15)
    assert result[35:46, 35:46].sum() == pytest.approx(pixels[35:46, 35:46].sum(), rel=0.01)
    assert srf.denoise(pixels, hot_pixels=False)[90, 90] > 59_000


def test_blend_amounts_affect_only_their_component():
    pixels = add_noise(COLOR)
    full = srf.denoise(pixels)
    np.testing.assert_allclose(
        srf.denoise(pixels, strength=0.25), 0.75 * pixels + 0.25 * full, atol=1e-3
    )
    color_only = srf.denoise(pixels, brightness_amount=0)
    np.testing.assert_allclose(color_only.mean(2), pixels.mean(2), atol=1e-3)
    np.testing.assert_allclose(np.diff(color_only), np.diff(full), atol=1e-3)
    np.testing.assert_allclose(
        np.diff(srf.denoise(pixels, colour_amount=0)), np.diff(pixels), atol=1e-3
    )
    grain = srf.denoise(pixels, grain=0.5) - full
    assert np.abs(np.diff(grain)).max() < 1e-3 < 3 < grain.std()


@pytest.mark.parametrize("sigma", [8, None])
def test_more_strength_smooths_more(sigma):
    pixels = add_noise(GRAY, 8)
    default, more = (np.std(srf.denoise(pixels, sigma=sigma, strength=s) - pixels) for s in (1, 2))
    assert more > 1.05 * default


def test_blend_settings_reuse_cached_solve(monkeypatch):
    region, picture = Rect(10, 20, 100, 120), srf.Picture.from_image(add_noise(COLOR))
    first = Denoiser(picture, DenoiseSettings())
    run_to_completion(first.iterate_region(region, yield_iterations=False))
    weaker_settings = DenoiseSettings(strength=0.6, colour_amount=0.5, grain=0.3)
    expected = run_to_completion(
        Denoiser(picture, weaker_settings).iterate_region(region, yield_iterations=False)
    )
    monkeypatch.delattr(Network, "__call__")
    reblended = run_to_completion(
        first.with_settings(weaker_settings).iterate_region(region, yield_iterations=False)
    )
    np.testing.assert_array_equal(reblended, expected)


def test_mask_limits_change_with_feathered_edge():
    pixels, mask = add_noise(GRAY), np.zeros(GRAY.shape, bool)
    mask[40:150, 40:150] = True
    limited, full = srf.denoise(pixels, mask=mask), srf.denoise(pixels)
    np.testing.assert_array_equal(limited[~mask], pixels[~mask])
    np.testing.assert_allclose(limited[50:140, 50:140], full[50:140, 50:140], atol=1e-3)
    assert 0 < np.std((limited - pixels)[40, 50:140]) < 0.4 * np.std((full - pixels)[40, 50:140])


@pytest.mark.parametrize(
    ("method", "quality"), [*((method, "fast") for method in MAIN_METHODS), ("adaptive", "best")]
)
def test_tiles_and_previews_match_untiled_result(method, quality, monkeypatch):
    picture = srf.Picture.from_image(to_uint8(add_noise(np.tile(COLOR, (1, 7, 1))[:, :1301], 30)))
    settings = DenoiseSettings(method=method, quality=quality)
    monkeypatch.setattr(denoising, "plan_parallel_tiles", lambda region, *_: [region])
    untiled = Denoiser(picture, settings).compute_result().pixels.astype(int)
    monkeypatch.setattr(
        denoising, "plan_parallel_tiles", lambda region, *_: list(region.iter_tiles(104, 333))
    )
    tiled = Denoiser(picture, settings)
    assert np.abs(tiled.compute_result().pixels - untiled).max() <= 1
    for region in (Rect(0, 0, 33, 47), Rect(61, 213, 150, 390), Rect(101, 1222, 192, 1301)):
        for yield_iterations in (True, False):
            assert (
                np.abs(
                    run_to_completion(
                        tiled.iterate_region(region, yield_iterations=yield_iterations)
                    )
                    - untiled[region.slices]
                ).max()
                <= 1
            )


@pytest.mark.parametrize("method", MAIN_METHODS)
def test_small_image_is_split_across_cores(method, monkeypatch):
    picture, runs = srf.Picture.from_image(to_uint8(add_noise(np.tile(COLOR, (2, 2, 1))[:300]))), {}
    for cores in (1, 4):
        monkeypatch.setattr(tiles, "get_core_count", lambda cores=cores: cores)
        denoiser = Denoiser(picture, DenoiseSettings(method=method))
        *_, runs[cores] = (update for update in denoiser.iterate_image() if update.region.size)
    assert len([update for update in denoiser.iterate_tiles() if update.region.size]) == 4
    np.testing.assert_array_equal(runs[4].estimate, denoiser.compute_result().pixels)
    assert np.abs(runs[4].estimate - runs[1].estimate.astype(int)).max() <= 1
    assert runs[4].energy == pytest.approx(runs[1].energy, rel=0.01)
    for name, values in runs[1].maps.items():
        np.testing.assert_allclose(runs[4].maps[name], values, atol=0.05 * values.max())


def test_region_result_is_unaffected_by_heartbeats(monkeypatch):
    monkeypatch.setattr("srf_studio.core.threads.POLL_INTERVAL_SECONDS", 0)
    denoiser = Denoiser(
        srf.Picture.from_image(add_noise(COLOR[:40, :40])), DenoiseSettings(method="srf")
    )
    np.testing.assert_array_equal(
        run_to_completion(denoiser.iterate_region(Rect(0, 0, 40, 40))),
        denoiser.compute_result().pixels,
    )


def test_a_series_shares_one_profile():
    stack = np.array([add_noise(GRAY, sigma) for sigma in (10, 12, 14)])
    picture = srf.Picture(stack, "TYX", ("grey",))
    profile = srf.estimate_noise(picture)
    assert len(profile.channels) == 1
    single_frame = srf.denoise(stack[2], noise=profile)
    np.testing.assert_allclose(srf.denoise(picture).pixels[2], single_frame, atol=0.05)


def test_cancellation_leaks_no_threads():
    before = set(threading.enumerate())
    updates = Denoiser(
        srf.Picture.from_image(np.tile(add_noise(GRAY), (5, 9))), DenoiseSettings()
    ).iterate_image()
    next(updates)
    updates.close()
    deadline = time.monotonic() + 60
    while set(threading.enumerate()) - before and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not set(threading.enumerate()) - before


@pytest.mark.parametrize(
    ("pixels", "options", "cause"),
    [
        (GRAY, {"method": "magic"}, "no method 'magic'.*adaptive, srf"),
        (GRAY, {"sigma": -1}, "sigma must be"),
        (GRAY, {"sigma": float("nan")}, "sigma must be"),
        (GRAY, {"strength": "1"}, "strength must be"),
        (GRAY, {"strength": None}, "strength must be"),
        (GRAY, {"seed": None}, "seed must be"),
        (GRAY, {"sigma": float("inf")}, "sigma must be"),
        (GRAY, {"noise": "camera.json"}, "noise must be a NoiseProfile"),
        (GRAY, {"quality": "good"}, "quality must be"),
        (GRAY, {"noise": srf.estimate_noise(COLOR)}, "for 1 RGB channel.*1 gray channel"),
        (GRAY > 9, {}, "integers or floats"),
        (GRAY[:0], {}, "shape"),
        (GRAY[0], {}, "shape"),
    ],
)
def test_invalid_arguments_raise(pixels, options, cause):
    with pytest.raises(ValueError, match=cause):
        srf.denoise(pixels, **options)
