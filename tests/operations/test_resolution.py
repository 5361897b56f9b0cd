import cv2
import numpy as np
import pytest
from PIL import Image
from skimage import data

import srf_studio as srf
from srf_studio.analysis.metrics import compute_psnr
from srf_studio.core.errors import InvalidInputError
from srf_studio.fields.runtime import load_network
from srf_studio.operations import upscale

PHOTO = np.ascontiguousarray(data.astronaut()[::2, ::2][24:120, 64:160])
BLURRED = cv2.GaussianBlur(PHOTO, (0, 0), 1.5)
SMALL = BLURRED[24:64, 24:72]
FUNCTIONS = {
    "sharpen": lambda image, **options: srf.sharpen_image(image, radius=1.5, **options),
    "upscale": lambda image, **options: srf.upscale_image(image, 2, **options),
    "deconvolve": lambda image, **options: srf.deconvolve_image(
        image, np.ones((3, 3)), iterations=3, **options
    ),
}
each_function = pytest.mark.parametrize("restore", FUNCTIONS.values(), ids=FUNCTIONS)


def resize_image(image, size, resampling=Image.Resampling.BICUBIC):
    return np.asarray(Image.fromarray(image).resize((size, size), resampling))


@pytest.mark.parametrize("radius", [1.5, None])
def test_sharpen_removes_blur(radius):
    result = srf.sharpen_image(BLURRED, radius=radius)
    assert compute_psnr(result, PHOTO) > compute_psnr(BLURRED, PHOTO) + 1.5


def test_sharpen_keeps_small_sharp_subject_on_large_blurred_background():
    image = cv2.resize(BLURRED, (1100, 900), interpolation=cv2.INTER_CUBIC)
    image[610:706, 20:116] = PHOTO
    np.testing.assert_array_equal(srf.sharpen_image(image), image)


def test_sharpen_does_not_mistake_strong_noise_for_blur():
    noisy = PHOTO / 2 + 64 + np.random.default_rng(0).normal(0, 25, PHOTO.shape)
    np.testing.assert_array_equal(srf.sharpen_image(noisy), noisy)


@pytest.mark.parametrize("radius", [1, 2])
def test_sharpen_adds_neither_halos_nor_noise(radius):
    edge = cv2.GaussianBlur(np.float32([[60] * 32 + [190] * 32] * 32), (0, 0), radius)
    result = srf.sharpen_image(
        edge + np.random.default_rng(0).normal(0, 2, edge.shape), radius=radius
    )
    profile = result.mean(0)
    assert np.diff(profile).max() > 1.4 * np.diff(edge[0]).max()
    assert 54 < profile.min() < profile.max() < 196
    assert result[:, :20].std() < 2


def test_sharpen_estimates_radius_inside_mask():
    image, mask = np.hstack([PHOTO, BLURRED]), np.zeros((96, 192), bool)
    mask[:, 108:] = True
    result = srf.sharpen_image(image, mask=mask)
    np.testing.assert_array_equal(result[~mask], image[~mask])
    assert compute_psnr(result[:, 120:], PHOTO[:, 24:]) > 1 + compute_psnr(
        BLURRED[:, 24:], PHOTO[:, 24:]
    )


def test_sharpen_amount_scales_change():
    image = SMALL.astype(np.float32) / 2 + 60
    none, half, full = (srf.sharpen_image(image, radius=1, amount=a) for a in (0, 0.5, 1))
    np.testing.assert_array_equal(none, image)
    np.testing.assert_allclose(half, (image + full) / 2, atol=1e-3)


@pytest.mark.parametrize("size", [48, 37, 24])
def test_upscale_exceeds_lanczos_and_agrees_with_input(size):
    reduced = resize_image(PHOTO, size)
    result = srf.upscale_image(reduced, 96 / size)
    lanczos = resize_image(reduced, 96, Image.Resampling.LANCZOS)
    assert compute_psnr(result, PHOTO) > compute_psnr(lanczos, PHOTO) + 0.3
    assert compute_psnr(resize_image(result, size), reduced) > 44


@pytest.mark.parametrize("blur", [1.5, 3])
def test_upscale_removes_blur_on_request(blur):
    reduced = resize_image(cv2.GaussianBlur(PHOTO, (0, 0), blur), 48)
    plain_psnr = compute_psnr(srf.upscale_image(reduced), PHOTO)
    for options in ({"radius": blur / 2}, {"deblur": True}):
        assert compute_psnr(srf.upscale_image(reduced, **options), PHOTO) > plain_psnr + 0.7


def compute_tiling_error(monkeypatch):
    image = PHOTO[:30].astype(np.float32)
    expected = srf.upscale_image(image, 2.7)
    monkeypatch.setattr(upscale, "TILE_SIZE", 88)
    return np.abs(srf.upscale_image(image, 2.7) - expected)


def test_upscale_has_no_seams_at_fractional_scale(monkeypatch):
    # 8-bit activations round differently in isolated pixels, far from any seam too.
    monkeypatch.setattr("srf_studio.fields.detail.load_result_network", load_network)
    assert compute_tiling_error(monkeypatch).max() <= 1


def test_quantized_upscale_has_no_column_with_seam(monkeypatch):
    assert compute_tiling_error(monkeypatch).mean(axis=(0, 2)).max() < 0.2


def test_upscale_by_one_is_identity():
    np.testing.assert_array_equal(srf.upscale_image(SMALL, 1), SMALL)


def test_upscale_scales_resolution_and_alpha_without_color_bleeding():
    pixels = np.full((16, 16, 4), (90, 120, 150, 255), np.uint8)
    pixels[:, 8:] = 255, 0, 0, 0
    result = srf.upscale_image(srf.Picture.from_image(pixels).with_metadata(resolution=(72, 72)), 3)
    assert result.metadata.resolution == (216, 216)
    alpha = result.pixels[..., 3]
    assert (alpha[:, :21] == 255).all()
    assert (alpha[:, 27:] == 0).all()
    assert np.abs(result.pixels[alpha > 0, :3] - np.array([90, 120, 150])).max() <= 1


@each_function
@pytest.mark.parametrize(
    ("dtype", "gain", "offset"), [("uint16", 257, 0), ("float32", 1e-9, 0), ("float64", 1, -1e9)]
)
def test_result_is_independent_of_value_range(restore, dtype, gain, offset):
    result = restore((SMALL * float(gain) + offset).astype(dtype))
    assert result.dtype == dtype
    assert compute_psnr(((result - offset) / gain).clip(0, 255), restore(SMALL)) > 35


@each_function
@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (5, 5, 3), (20, 20, 2)])
def test_constant_image_is_unchanged(restore, shape):
    assert (restore(np.full(shape, 77, np.uint8)) == 77).all()


@each_function
def test_missing_values_do_not_spread(restore):
    image = SMALL[..., 1].astype(np.float32)
    expected = restore(image)
    image[5, 7], image[20:22, 30] = np.inf, np.nan
    result, scale = restore(image), len(expected) // len(image)
    repeated = image.repeat(scale, 0).repeat(scale, 1)
    is_known = np.isfinite(repeated)
    np.testing.assert_array_equal(result[~is_known], repeated[~is_known])
    assert compute_psnr(result[is_known], expected[is_known]) > 38


@pytest.mark.parametrize("name", ["sharpen", "upscale"])
def test_bright_spot_does_not_affect_distant_pixels(name):
    image = BLURRED[:64, :64, 1].astype(np.float32)
    expected = FUNCTIONS[name](image)
    image[6:9, 6:9] = 1e6
    result, half = FUNCTIONS[name](image), len(expected) // 2
    assert compute_psnr(result[half:], expected[half:]) > 45
    assert result.mean() == pytest.approx(image.mean(), rel=0.25)


@each_function
def test_stack_planes_are_processed_alike(restore):
    plane = SMALL[:24, :24, 1]
    result = restore(np.array([plane, plane]), axes="TYX", dtype="float32")
    np.testing.assert_array_equal(result[0], result[1])
    assert compute_psnr(result[0], restore(plane)) > 45


@pytest.mark.parametrize(
    ("function_name", "name", "value"),
    [
        ("sharpen_image", "radius", -1),
        ("sharpen_image", "amount", 9),
        ("upscale_image", "scale", 5),
    ],
)
def test_invalid_parameter_is_named(function_name, name, value):
    with pytest.raises(InvalidInputError, match=f"{name} must .* not {value}"):
        getattr(srf, function_name)(SMALL, **{name: value})


@pytest.mark.parametrize(
    "step",
    [("sharpen", {"radius": 1}), ("upscale", {}), ("deconvolve", {"psf": np.ones((3, 3))})],
    ids=lambda step: step[0],
)
def test_neutral_rgb_stays_neutral(step):
    image = np.dstack([data.camera()[100:132, 200:232]] * 3)
    assert not np.ptp(srf.apply_pipeline(image, [step]), axis=2).any()
