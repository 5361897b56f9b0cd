"""Variants, guides, cloning, object selection, halos, and the review of detected defects."""

import cv2
import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

import srf_studio as srf
from srf_studio.gui.controllers.presets import list_portable_nodes

Key, ALT = Qt.Key, Qt.KeyboardModifier.AltModifier


@pytest.fixture
def two_textures():
    """Return an image that is dark left of column 64, and bright right of it."""
    noise = np.random.default_rng(0).normal(0, 6, (64, 96))
    return (np.where(np.arange(96) < 64, 70, 190) + noise).astype(np.uint8)


def get_last_parameters(window_driver):
    return window_driver.workspace.image.nodes[-1].parameters


def test_thumbnail_restores_earlier_variant(window_driver):
    window_driver.press_key(Key.Key_B)
    window_driver.drag_mouse((25, 24), (35, 24))
    window_driver.trigger_action("inpaint")
    first_pixels, variants = window_driver.pixels.copy(), window_driver.find_widget("variants")
    assert not variants.isVisible()
    window_driver.click_button("Try Again")
    assert (window_driver.pixels != first_pixels).any()
    position = variants.visualItemRect(variants.item(0)).center()
    QTest.mouseClick(variants.viewport(), Qt.MouseButton.LeftButton, pos=position)
    window_driver.wait_until_ready()
    np.testing.assert_array_equal(window_driver.pixels, first_pixels)
    window_driver.click_button("Try Again")
    assert get_last_parameters(window_driver).seed == 2
    window_driver.trigger_action("undo")
    assert (variants.count(), variants.currentRow()) == (3, 0)


def test_wide_hole_among_many_gets_first_estimate(create_window_driver, tmp_path):
    pixels = np.random.default_rng(0).normal(100, 5, (140, 3000)).astype(np.uint8)
    mask = np.zeros(pixels.shape, bool)
    mask[40:100, 40:100] = mask[70, 400::600] = True
    pixels[mask] = 255
    window_driver, updates = create_window_driver(pixels), []
    srf.write(tmp_path / "mask.png", mask)
    window_driver.stub_file_dialog(tmp_path / "mask.png")
    window_driver.trigger_action("load_mask")
    window_driver.window.jobs.main_runner.progress_reported.connect(
        lambda update: (
            update.region.size and updates.append((update.completed_count, update.region))
        )
    )
    window_driver.trigger_action("inpaint")
    completed_count, region = updates[0]
    assert (completed_count, mask[region.slices].sum()) == (0, 60 * 60)
    np.testing.assert_array_equal(window_driver.pixels, srf.inpaint(pixels, mask))


def test_guides_belong_to_one_fill_and_stay_editable(create_window_driver, two_textures):
    window_driver = create_window_driver(two_textures)
    window_driver.press_key(Key.Key_B)
    window_driver.drag_mouse((30, 30))
    mask = window_driver.mask.copy()
    window_driver.click_button("Copy From")
    window_driver.drag_mouse((10, 10), (10, 50))
    red, green, _ = window_driver.get_screen_color(10, 30)
    assert green > red + 20
    window_driver.trigger_action("inpaint")
    source = get_last_parameters(window_driver).source.to_array() > 0
    assert source[10:50, 5:15].all()
    np.testing.assert_array_equal(
        window_driver.pixels, srf.inpaint(two_textures, mask, source=source)
    )
    assert not window_driver.workspace.parameters.inpaint.has_constraints

    window_driver.click_button("Line")
    window_driver.drag_mouse((12, 30), (30, 30), (50, 30))
    assert get_last_parameters(window_driver).lines == (((30, 12), (30, 50)),)
    window_driver.drag_mouse((40, 30), modifiers=ALT)
    assert get_last_parameters(window_driver).lines == ()
    window_driver.press_key(Key.Key_B)
    window_driver.drag_mouse((80, 30))
    assert not window_driver.workspace.parameters.inpaint.has_constraints
    assert get_last_parameters(window_driver).source is not None
    assert len(window_driver.get_history_titles()) == 1


def test_clone_strokes_keep_offset_and_source_is_movable(create_window_driver, two_textures):
    window_driver = create_window_driver(two_textures)
    window_driver.press_key(Key.Key_K)
    window_driver.find_widget("clone_heal").setChecked(False)
    window_driver.drag_mouse((80, 20))
    assert not window_driver.get_history_titles()
    window_driver.drag_mouse((20, 15))
    window_driver.drag_mouse((20, 45))
    pixels = window_driver.pixels
    np.testing.assert_array_equal(pixels[12:18, 17:23], two_textures[17:23, 77:83])
    np.testing.assert_array_equal(pixels[42:48, 17:23], two_textures[47:53, 77:83])
    window_driver.click_history_row(1)
    window_driver.drag_mouse((45, 30), modifiers=ALT)
    np.testing.assert_array_equal(window_driver.pixels[42:48, 17:23], two_textures[27:33, 42:48])
    assert window_driver.get_history_titles() == ["Clone", "Clone"]


def test_clone_of_mask_requests_source(create_window_driver, two_textures):
    window_driver = create_window_driver(two_textures)
    window_driver.press_key(Key.Key_B)
    window_driver.drag_mouse((20, 30))
    window_driver.trigger_action("clone")
    assert not window_driver.get_history_titles()
    window_driver.drag_mouse((80, 30))
    window_driver.click_button("Clone")
    assert get_last_parameters(window_driver).column_offset == 60


def test_select_object_from_loop_and_box(create_window_driver):
    disc = cv2.circle(np.zeros((64, 96), np.uint8), (48, 32), 12, 1, cv2.FILLED) > 0
    noise = np.random.default_rng(0).normal(0, 3, (64, 96, 3))
    pixels = np.where(disc[..., None], (200, 60, 40), (40, 120, 70)) + noise
    window_driver = create_window_driver(pixels.astype(np.uint8))
    window_driver.press_key(Key.Key_O)
    for outline in ([(20, 5), (80, 60)], [(20, 5), (80, 8), (76, 60), (22, 58), (20, 9)]):
        window_driver.drag_mouse(*outline)
        assert window_driver.mask[disc].all()
        assert window_driver.mask.sum() < 1.7 * disc.sum()
        window_driver.trigger_action("undo")
        assert not window_driver.mask.any()


def test_stroke_is_extended_over_halo(create_window_driver):
    wire = cv2.line(np.zeros((64, 160), np.float32), (0, 32), (160, 32), 1, 8)
    pixels = (180 * (1 - cv2.GaussianBlur(wire, None, 3))).astype(np.uint8)
    window_driver = create_window_driver(pixels)
    window_driver.press_key(Key.Key_B)
    window_driver.set_slider_value("brush_size", 12)
    window_driver.drag_mouse((0, 32), (159, 32))
    assert pixels[~window_driver.mask].min() >= 177
    window_driver.trigger_action("undo")
    assert not window_driver.mask.any()
    window_driver.click_button("Extend over halos")
    window_driver.drag_mouse((0, 32), (159, 32))
    assert window_driver.mask[:, 80].sum() <= 13
    window_driver.click_button("Clear")
    window_driver.click_button("Extend over halos")
    window_driver.click_button("Heal as you paint")
    window_driver.drag_mouse((0, 32), (159, 32))
    assert window_driver.pixels.min() >= 174


def test_detected_defects_are_editable_and_not_reused(create_window_driver):
    pixels = np.full((60, 80, 3), (90, 120, 150), np.uint8)
    infrared = np.random.default_rng(0).normal(200, 1, (60, 80))
    for row in (15, 45):
        pixels[row - 1 : row + 2, 39:42], infrared[row - 1 : row + 2, 39:42] = 255, 60
    window_driver = create_window_driver(pixels)
    window_driver.workspace.parameters.change_values("remove_defects", infrared=infrared)
    window_driver.trigger_action("remove_defects")
    assert window_driver.pixels.max() < 160
    window_driver.click_button("Review Mask")
    assert window_driver.get_screen_color(40, 15) != tuple(window_driver.pixels[15, 40])
    window_driver.drag_mouse((0, 45), (79, 45), modifiers=ALT)
    np.testing.assert_array_equal(window_driver.pixels[40:], pixels[40:])
    assert window_driver.pixels[:40].max() < 160
    assert not window_driver.find_widget("remove_defects_sensitivity").isEnabled()
    (portable_node,) = list_portable_nodes(window_driver.workspace, with_masks=False)
    assert not portable_node.parameters.edited_masks
    window_driver.click_button("Detect Again")
    assert window_driver.pixels.max() < 160
    window_driver.trigger_action("undo")
    window_driver.trigger_action("remove_defects")
    assert not get_last_parameters(window_driver).edited_masks
