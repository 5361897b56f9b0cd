import numpy as np
import pytest

import srf_studio as srf
from srf_studio.core.masks import MaskLayer
from srf_studio.operations.remove_defects import DefectParameters
from srf_studio.pipeline.node import create_node
from srf_studio.pipeline.render import render_pipeline

ROWS, COLUMNS = np.mgrid[:64, :96]
MASK = np.hypot(ROWS - 32, COLUMNS - 66) < 16
NOISE = np.random.default_rng(0).integers(0, 20, (64, 96, 4), np.uint8) + np.uint8(100)
IDENTITY = (1, 0, 0, 0, 1, 0)


def clone(image, **options):
    return srf.apply_pipeline(image, [("clone", {"mask": MASK, **options})])


def test_clone_copies_colors_exactly_and_keeps_alpha():
    expected = NOISE.copy()
    expected[MASK, :3] = np.roll(NOISE, (-3, 40), (0, 1))[MASK, :3]
    actual = clone(NOISE, row_offset=3, column_offset=-40, heal=False)
    np.testing.assert_array_equal(actual, expected)


def test_source_beyond_the_border_is_mirrored():
    expected = np.pad(NOISE[..., 0], ((0, 0), (0, 40)), "symmetric")[:, 40:]
    actual = clone(NOISE[..., 0], column_offset=40, heal=False)
    np.testing.assert_array_equal(actual[MASK], expected[MASK])


def test_heal_keeps_source_texture_and_target_shading():
    # The shading differs from its shifted copy by a harmonic function, so the solution is exact.
    clean = np.tile(NOISE[:, :8, 0], 12) + 0.02 * ROWS * COLUMNS + 0.01 * COLUMNS**2
    healed = clone(np.where(MASK, np.nan, clean), column_offset=-40)
    np.testing.assert_allclose(healed, clean, atol=0.5)


def test_heal_of_a_long_stroke_is_seamless_and_reads_only_its_surroundings():
    rows, columns = np.mgrid[:900, :1400]
    mask = (abs(rows - 0.6 * columns - 20) < 5) | (np.hypot(rows - 440, columns - 700) < 40)
    mask[:, :60] = mask[:, -20:] = False
    clean = 1e-3 * rows * columns + 1e-3 * columns**2
    options = {"mask": mask, "column_offset": -40}
    updates = render_pipeline(srf.Picture.from_image(clean), [create_node("clone", options)])
    assert sum(update.region.size for update in updates) < mask.size / 4
    np.testing.assert_allclose(clone(clean, **options), clean, atol=0.5)


def test_clone_offset_follows_a_rotation():
    options = {"mask": MASK, "column_offset": -40, "heal": False, "transform": IDENTITY}
    actual = srf.apply_pipeline(NOISE, [("rotate", {"angle": 90}), ("clone", options)])
    np.testing.assert_array_equal(actual, np.rot90(clone(NOISE, column_offset=-40, heal=False)))


def test_lines_follow_a_crop():
    image, line = np.where(ROWS > 32, 200.0, 50.0), np.array([(32, 45), (24, 66), (32, 88)])
    options = {"mask": MASK, "lines": [line.tolist()], "transform": IDENTITY}
    actual = srf.apply_pipeline(image, [("crop", {"rect": (4, 8, 64, 96)}), ("inpaint", options)])
    expected = srf.inpaint(image[4:, 8:], MASK[4:, 8:], lines=[(line - (4, 8)).tolist()])
    assert actual == pytest.approx(expected, abs=1)


def test_edited_defect_mask_replaces_detection():
    image = NOISE[..., 0].copy()
    image[10:13, 10:13] = image[40:43, 60:63] = 255

    def read_defects(parameters):
        node = create_node("remove_defects", parameters)
        updates = render_pipeline(srf.Picture.from_image(image), [node])
        return next(update.maps["defects"] for update in updates if "defects" in update.maps)

    detected = read_defects(DefectParameters())
    assert detected[image == 255].all()
    edited = detected & (COLUMNS > 30)
    parameters = DefectParameters().with_edited_mask(MaskLayer.from_array(edited))
    parameters = DefectParameters.from_json(parameters.to_json())
    np.testing.assert_array_equal(read_defects(parameters), edited)
    result = srf.apply_pipeline(image, [create_node("remove_defects", parameters)])
    assert result[11, 11] == 255
    assert result[41, 61] < 130
    assert parameters.with_edited_mask(None) == DefectParameters()
