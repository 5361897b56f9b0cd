import cv2
import numpy as np
import pytest

import srf_studio as srf
from srf_studio.core.errors import InvalidInputError
from srf_studio.fields.neighboring_object import find_neighboring_object, find_remnants
from srf_studio.fields.patch_level import find_source_patches
from srf_studio.fields.patch_match import PATCH_SIZE, improve_matches
from srf_studio.restore.halo import find_halo
from srf_studio.restore.inpaint_settings import InpaintSettings

ROWS, COLUMNS = np.mgrid[:128, :128]
HOLE = (abs(ROWS - 64) < 24) & (abs(COLUMNS - 64) < 24)


def add_noise(image, sigma=2):
    return image + np.random.default_rng(0).normal(0, sigma, image.shape)


def draw_wire(background):
    """Return `background` under a blurred black wire, and the distance from its axis."""
    distance = abs(ROWS - 40 - 0.3 * COLUMNS) / np.hypot(1, 0.3)
    return background * (1 - cv2.GaussianBlur((distance < 4).astype(float), (0, 0), 3)), distance


def test_patch_distance_matches_reference():
    image = np.random.default_rng(0).uniform(0, 255, (20, 24, 4)).astype(np.float32)
    means = cv2.blur(image, (PATCH_SIZE, PATCH_SIZE), anchor=(0, 0))
    targets, matches, costs = np.array([2 * 24 + 3]), np.array([9 * 24 + 11]), np.zeros(1, "f4")
    no_sources, neighbors = np.zeros(20 * 24, bool), np.zeros((2, 1, 2), int)
    improve_matches(image, means, no_sources, targets[:0], targets, neighbors, matches, costs, 2, 0)
    difference = image[2:10, 3:11].astype(float) - image[9:17, 11:19]
    bias = np.square(difference[..., :3].mean(axis=(0, 1))).sum() * PATCH_SIZE**2
    assert costs[0] == pytest.approx(np.square(difference).sum() - 0.6 * bias, rel=1e-4)


def test_source_patches_avoid_excluded_pixels_and_borders():
    is_excluded = np.random.default_rng(0).random((30, 40)) < 0.01
    windows = np.lib.stride_tricks.sliding_window_view(is_excluded, (PATCH_SIZE, PATCH_SIZE))
    expected = np.pad(~windows.any(axis=(2, 3)), (0, PATCH_SIZE - 1))
    np.testing.assert_array_equal(find_source_patches(is_excluded), expected)


def test_straight_edge_stays_straight_and_sharp():
    clean = np.where(ROWS > 0.25 * COLUMNS + 48, 190.0, 60.0)
    result = srf.inpaint(add_noise(clean), HOLE)
    assert np.mean(abs(result - clean)[HOLE] > 30) < 0.04


def test_smooth_background_receives_no_part_of_a_neighboring_object():
    clean = 120 + 0.4 * ROWS + 0.2 * COLUMNS
    image = add_noise(clean)
    image[20:110, 4:26] = np.random.default_rng(1).uniform(0, 255, (90, 22))
    assert abs(srf.inpaint(image, HOLE) - clean)[HOLE].max() < 14


def draw_object(background, region):
    """Return `background` with noise, and with a dark, textured object in `region`."""
    texture = np.random.default_rng(1).uniform(10, 70, background.shape)
    return np.where(region, texture, add_noise(background, 1))


def test_object_that_touches_the_hole_is_not_smeared_into_it():
    clean = 150 + 0.4 * ROWS
    result = srf.inpaint(draw_object(clean, (COLUMNS <= 40) & (abs(ROWS - 64) < 20)), HOLE)
    assert abs(result - clean)[HOLE & (COLUMNS > 46)].max() < 10


def test_edge_continues_to_the_object_that_hides_its_other_end():
    edge_distance = ROWS - 0.3 * COLUMNS - 48
    clean = cv2.GaussianBlur(np.where(edge_distance > 0, 210.0, 140.0), (0, 0), 0.8)
    hole = (abs(ROWS - 64) < 40) & (abs(COLUMNS - 64) < 24)
    result = srf.inpaint(draw_object(clean, (COLUMNS <= 40) & (abs(ROWS - 64) < 30)), hole)
    assert abs(result - clean)[hole & (COLUMNS > 46) & (abs(edge_distance) > 3)].max() < 25


def test_object_that_crosses_the_hole_continues_through_it():
    result = srf.inpaint(draw_object(150 + 0.4 * ROWS, abs(ROWS - 64) < 18), HOLE)
    assert result[54:74, 44:84].mean() < 60


def test_band_across_an_object_has_no_neighboring_object():
    image = draw_object(np.full((128, 128), 150.0), COLUMNS > 60).astype(np.float32)[None]
    band = abs(ROWS - 64) < 4
    assert find_neighboring_object(image, band, band) is None


def test_only_isolated_features_near_the_hole_are_remnants():
    image = add_noise(np.full(HOLE.shape, 150.0)).astype(np.float32)
    image[60, 90:100] = image[5, 5:15] = image[95] = 60
    remnants = find_remnants(image, HOLE)
    assert remnants[60, 90:100].all()
    assert not remnants[[5, 95]].any()
    image[::8, ::8] = 60
    assert not find_remnants(image, HOLE).any()


def test_long_hole_has_no_seam_between_its_tiles():
    clean = np.tile(np.linspace(80, 180, 420), (80, 1))
    mask = np.zeros(clean.shape, bool)
    mask[24:56, 20:400] = True
    profile = srf.inpaint(add_noise(clean, 1), mask)[24:56].mean(axis=0)
    assert abs(np.diff(profile)).max() < 1.5


def test_halo_outside_a_tight_mask_does_not_leak_into_the_fill():
    image, distance = draw_wire(add_noise(np.full(HOLE.shape, 150.0)))
    mask = distance < 6
    assert srf.inpaint(image, mask)[mask].mean() == pytest.approx(150, abs=3)


def test_mask_is_extended_over_a_halo_only():
    background = add_noise(100 + 0.7 * ROWS)
    image, distance = draw_wire(background)
    extended = srf.extend_mask_over_halo(image, distance < 6)
    assert extended[distance < 9].all()
    assert not extended[distance > 15].any()
    np.testing.assert_array_equal(srf.extend_mask_over_halo(background, HOLE), HOLE)


def test_rim_of_either_sign_is_detected():
    rim = cv2.dilate(HOLE.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
    image = add_noise(128 + rim * np.where(ROWS < 64, 60.0, -60.0))
    assert find_halo(image[None], HOLE)[rim].all()


def test_texture_is_copied_from_the_source_region():
    source = COLUMNS >= 104
    stripes = np.where(ROWS % 6 < 3, 20.0, -20.0)
    result = srf.inpaint(add_noise(128 + source * stripes), HOLE, source=source)
    assert result[48:80, 48:80].std() == pytest.approx(20, rel=0.3)


def test_edge_follows_a_polyline():
    image = add_noise(np.where(ROWS >= 72, 190.0, 60.0))
    line = [(71.5, 30), (71.5, 42), (54, 64), (71.5, 86), (71.5, 98)]
    result = srf.inpaint(image, HOLE, lines=[line])
    assert result[60:68, 61:68].mean() > 165
    assert result[43:50, 61:68].mean() < 85


def test_constraints_survive_json():
    settings = InpaintSettings(source=HOLE[:13] | (COLUMNS[:13] > 90), lines=[[(1, 2), (3, 4.5)]])
    assert InpaintSettings.from_json(settings.to_json()) == settings


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"source": HOLE}, "source must contain a square"),
        ({"source": HOLE[:50]}, "is 128×50"),
        ({"lines": [[(1, 2)]]}, "two or more"),
        ({"lines": [[(1, 2), (3, 4)]], "method": "srf"}, "need method"),
    ],
)
def test_invalid_constraints_raise(options, cause):
    with pytest.raises(InvalidInputError, match=cause):
        srf.inpaint(np.zeros(HOLE.shape), HOLE, **options)
