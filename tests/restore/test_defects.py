import cv2
import numpy as np
import pytest
from skimage import data
from skimage.metrics import peak_signal_noise_ratio as psnr

import srf_studio as srf
from srf_studio.analysis.color import convert_to_opponent
from srf_studio.fields.defect_finder import build_detector_input
from srf_studio.fields.model_file import load_model
from srf_studio.fields.runtime import QUANTIZED_GRAPH, load_network
from srf_studio.restore.defect_filters import find_star_field
from srf_studio.restore.defect_scales import plan_search_scales
from srf_studio.restore.print_damage import adjust_logits_for_print

CLEAN = data.chelsea()


def draw_dust(shape, count=14):
    """The opacity of specks and of a hair."""
    rng, canvas = np.random.default_rng(0), np.zeros(shape[:2], np.uint8)
    for _ in range(count):
        center, axes = rng.integers(10, min(shape[:2]) - 10, 2), rng.integers(2, 5, 2)
        cv2.ellipse(canvas, center.tolist(), axes.tolist(), 30, 0, 360, 255, -1, cv2.LINE_AA)
    cv2.ellipse(canvas, (150, 120), (70, 40), 20, 0, 140, 255, 2, cv2.LINE_AA)
    return canvas / 255


@pytest.mark.parametrize("shade", [5, 250])
def test_bright_and_dark_defects_are_found_and_filled(shade):
    opacity = draw_dust(CLEAN.shape)[..., None]
    damaged = np.rint(CLEAN + opacity * (shade - CLEAN.astype(float))).astype(np.uint8)
    repaired = srf.inpaint(damaged, srf.detect_defects(damaged))
    assert psnr(CLEAN, repaired) > psnr(CLEAN, damaged) + 6


def test_low_contrast_blurred_dust_is_detected_on_grain():
    opacity = cv2.GaussianBlur(draw_dust((256, 256)), (0, 0), 1)
    grain = cv2.GaussianBlur(np.random.default_rng(1).normal(0, 12, (256, 256, 3)), (0, 0), 0.7)
    scan = np.array([140, 200, 215]) * (1 - 0.45 * opacity[..., None]) + grain
    mask = srf.detect_defects(np.rint(scan * 257).astype(np.uint16))
    assert mask[opacity > 0.6].mean() > 0.9
    assert mask[opacity < 0.001].mean() < 0.002


@pytest.mark.parametrize("name", ["astronaut", "camera", "chelsea", "coffee", "coins"])
def test_false_positive_rate_on_clean_images(name):
    assert srf.detect_defects(getattr(data, name)()).mean() < 0.001


def test_enlarged_image_has_the_same_defects():
    opacity = cv2.GaussianBlur(draw_dust((176, 232)), (0, 0), 0.7)[..., None]
    image = np.rint(CLEAN[:176, :232] * (1 - opacity) + 250 * opacity).astype(np.uint8)
    expected = srf.detect_defects(image).repeat(4, axis=0).repeat(4, axis=1)
    actual = srf.detect_defects(cv2.resize(image, None, fx=4, fy=4, interpolation=cv2.INTER_CUBIC))
    assert (actual & expected).sum() > 0.5 * (actual | expected).sum()


def test_oversampled_image_is_searched_at_every_octave():
    scales = plan_search_scales(np.zeros((512, 512), np.float32), defect_size=33)
    assert [scale.reduction for scale in scales] == [2.75, 5.5]


def test_defect_size_selects_the_width_of_detected_scratches():
    scratch = cv2.ellipse(np.zeros(CLEAN.shape[:2]), (220, 40), (150, 200), 0, 30, 150, 1, 18) > 0
    image = np.where(scratch[..., None], np.uint8(250), CLEAN)
    assert srf.detect_defects(image, defect_size=24)[scratch].mean() > 0.9
    assert srf.detect_defects(image, defect_size=2)[scratch].mean() < 0.5


def test_stars_are_kept_and_a_hair_among_them_is_detected():
    rng, sky = np.random.default_rng(0), np.zeros((192, 256))
    sky[12::24, 12::24] = rng.uniform(900, 2000, (8, 11))
    stars, hair = sky > 0, draw_dust(sky.shape, count=0)
    sky = cv2.GaussianBlur(sky, (0, 0), 1.2) + rng.normal(20, 3, sky.shape)
    mask = srf.detect_defects((sky + hair * (240 - sky)).clip(0, 255).astype(np.uint8))
    assert mask[hair > 0.5].mean() > 0.9
    # A star whose outline touches the hair's is part of the same component.
    assert not mask[stars & (cv2.dilate(hair, np.ones((21, 21))) == 0)].any()


@pytest.mark.parametrize(("thickness", "is_star_field"), [(-1, True), (1, False)])
def test_only_convex_spots_form_a_star_field(thickness, is_star_field):
    spots = np.zeros((64, 192), np.uint8)
    for column in range(16, 192, 32):
        cv2.circle(spots, (column, 32), 6, 1, thickness)
    half_luminance = cv2.resize(20 + 200 * spots.astype(np.float32), None, fx=0.5, fy=0.5)
    assert find_star_field(spots > 0, half_luminance).any() == is_star_field


def create_print_logits():
    """A confident bright crease that fades to a weak response, and a separate weak bright line."""
    luminance, logits = np.full((2, 96, 160), [[[100]], [[-8]]], np.float32)
    luminance[20:23, 5:155] = luminance[60:63, 5:155] = 160
    logits[20:23, 5:80], logits[20:23, 80:155], logits[60:63, 5:155] = 7, -2, -2
    return luminance, logits


@pytest.mark.parametrize("sign", [1, -1])
def test_crease_is_followed_where_its_response_is_weak(sign):
    luminance, logits = create_print_logits()
    adjusted = adjust_logits_for_print(logits, sign * luminance, 0.5)
    assert (adjusted[20:23, 5:155] >= 0).all()
    assert (adjusted[30:] < 0).all()


def test_defects_of_both_polarities_are_not_extended():
    luminance, logits = create_print_logits()
    luminance[80:83, 5:80], logits[80:83, 5:80] = 40, 7
    np.testing.assert_array_equal(adjust_logits_for_print(logits, luminance, 1), logits)


def test_weak_speck_is_favored_only_on_a_flat_surround():
    luminance, logits = create_print_logits()
    luminance[30:55, 100:] = np.tile(np.repeat([50, 150], 10), 3)
    luminance[42, [40, 115]] += 40
    logits[42, [40, 115]] = 2
    adjusted = adjust_logits_for_print(logits, luminance, 1)
    assert adjusted[42, 115] < 2 < adjusted[42, 40]


def test_quantized_detector_agrees_with_the_float_graph():
    image = np.maximum(CLEAN, 250 * draw_dust(CLEAN.shape)[..., None])[:192, :256]
    model, inputs = load_model(None, "defects"), build_detector_input(convert_to_opponent(image))
    expected, actual = (
        load_network(model, graph)(picture=inputs)[0][0] for graph in ("scores", QUANTIZED_GRAPH)
    )
    assert np.abs(actual - expected)[expected > 0].mean() < 0.4


@pytest.mark.parametrize("dusty", [False, True])
def test_low_confidence_defect_is_detected_only_in_dusty_image(dusty, monkeypatch):
    logits, expected = np.full((64, 64), -8.0), np.zeros((64, 64), bool)
    logits[9:16, 9:16], logits[11:14, 11:14] = 0, 3
    if dusty:
        logits[40:48, 40:48] = 9
        expected = logits >= 0
    monkeypatch.setattr("srf_studio.restore.defects.compute_defect_logits", lambda *_: (logits, 0))
    np.testing.assert_array_equal(srf.detect_defects(CLEAN[:64, :64]), expected)


def test_mask_grows_monotonically_with_sensitivity():
    low, default, high = (srf.detect_defects(CLEAN, sensitivity=s) for s in (0.2, 0.5, 1))
    assert (low <= default).all()
    assert (default <= high).all()
    assert high.sum() > default.sum()


def test_infrared_channel_detects_defects_absent_from_rgb():
    opacity = draw_dust(CLEAN.shape)
    leak = 0.03 * CLEAN[..., 0] / 255
    infrared = 50_000 * (1 - 0.5 * opacity) * (1 - leak)
    infrared = (infrared + np.random.default_rng(0).normal(0, 300, leak.shape)).astype(np.uint16)
    mask = srf.detect_defects(CLEAN, infrared=infrared)
    assert mask[opacity > 0.5].all()
    assert not mask[cv2.dilate(opacity, np.ones((9, 9))) == 0].any()
    scan = srf.Picture(np.dstack([CLEAN, infrared]), "YXS", ("red", "green", "blue", "extra"))
    np.testing.assert_array_equal(srf.detect_defects(scan), mask)


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (5, 5, 3), (64, 64)])
def test_constant_image_has_no_defects(shape):
    np.testing.assert_array_equal(
        srf.detect_defects(np.full(shape, 0.5)), np.zeros(shape[:2], bool)
    )


def test_invalid_arguments_raise():
    with pytest.raises(ValueError, match="sensitivity"):
        srf.detect_defects(CLEAN, sensitivity=2)
    with pytest.raises(ValueError, match="defect_size"):
        srf.detect_defects(CLEAN, defect_size=0)
    with pytest.raises(ValueError, match="infrared channel is 9×8"):
        srf.detect_defects(CLEAN, infrared=np.ones((8, 9)))
