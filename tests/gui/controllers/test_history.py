"""The editable history, through real clicks."""

import numpy as np
import pytest
from PySide6.QtCore import QModelIndex, QPoint, Qt
from PySide6.QtTest import QTest

import srf_studio as srf
from srf_studio.gui.controllers.editing import DocumentController
from srf_studio.pipeline.node import create_node
from srf_studio.resources import get_resource_path

LEFT_BUTTON = Qt.MouseButton.LeftButton


def assert_within_one_level(actual, expected):
    assert np.abs(actual.astype(int) - expected).max() <= 1


def apply_gamma(window_driver, gamma):
    window_driver.choose_operation("levels")
    window_driver.set_slider_value("levels_gamma", gamma)
    window_driver.click_button("Apply Levels")


def test_halved_denoising_keeps_heals_after_reopening(create_window_driver, tmp_path):
    scan = srf.read(get_resource_path("samples", "cat.png")).pixels[120:248, 170:330]
    noise = np.random.default_rng(0).normal(0, 3, scan.shape)
    pixels = (scan + noise).clip(0, 255).astype(np.uint8)
    window_driver = create_window_driver(pixels)
    window_driver.choose_operation("inpaint")
    window_driver.click_button("Find Dust")
    steps = [("inpaint", {"mask": window_driver.mask.copy()}), ("denoise", {"strength": 0.5})]
    window_driver.click_button("Remove")
    window_driver.choose_operation("denoise")
    window_driver.click_button("Denoise")
    window_driver.choose_operation("inpaint")
    window_driver.click_button("Heal as you paint")
    for point in ((15, 12), (60, 50)):
        window_driver.drag_mouse(point)
        heal_mask = window_driver.workspace.image.nodes[-1].mask.to_array() > 0
        assert heal_mask[point[::-1]]
        steps.append(("inpaint", {"mask": heal_mask}))
    window_driver.stub_file_dialog(path := tmp_path / "work.srfproject")
    window_driver.trigger_action("save_project")

    reopened_driver = create_window_driver(path)
    reopened_driver.click_history_row(1)
    reopened_driver.set_slider_value("denoise_strength", 50)
    assert reopened_driver.get_history_titles() == ["Remove", "Denoise", "Heal", "Heal"]
    assert_within_one_level(reopened_driver.copy_pixels(), srf.apply_pipeline(pixels, steps))
    np.testing.assert_array_equal(reopened_driver.displayed_pixels, reopened_driver.pixels)
    reopened_driver.trigger_action("undo")
    np.testing.assert_array_equal(reopened_driver.pixels, window_driver.pixels)
    assert reopened_driver.find_widget("denoise_strength").get_value() == 100


def test_strength_drag_changes_step_live_as_one_undo_entry(window_driver, noisy_ramp):
    window_driver.click_button("Denoise")
    full_strength_pixels, slider = (
        window_driver.pixels.copy(),
        window_driver.find_widget("denoise_strength"),
    )
    center = slider.slider.rect().center()
    QTest.mousePress(slider.slider, LEFT_BUTTON, pos=center)
    for offset in (10, 20, 40):
        QTest.mouseMove(slider.slider, center - QPoint(offset, 0))
    window_driver.wait_until_ready()
    expected = srf.denoise(noisy_ramp, strength=slider.get_value() / 100)
    assert slider.get_value() < 70
    assert_within_one_level(window_driver.displayed_pixels, expected)
    QTest.mouseRelease(slider.slider, LEFT_BUTTON, pos=center - QPoint(40, 0))
    assert window_driver.get_history_titles() == ["Denoise"]
    window_driver.trigger_action("undo")
    np.testing.assert_array_equal(window_driver.pixels, full_strength_pixels)


def test_disable_fade_move_and_delete_are_each_one_undo_entry(window_driver, noisy_ramp):
    denoise, levels = ("denoise", {}), ("levels", {"gamma": 2})
    window_driver.click_button("Denoise")
    apply_gamma(window_driver, 2)
    results = [window_driver.pixels.copy()]

    def check_pipeline(*steps):
        assert_within_one_level(window_driver.copy_pixels(), srf.apply_pipeline(noisy_ramp, steps))
        results.append(window_driver.displayed_pixels)

    window_driver.click_history_row(0, check_box=True)
    check_pipeline(levels)
    window_driver.click_history_row(0, check_box=True)
    check_pipeline(denoise, levels)
    window_driver.click_history_row(0)
    window_driver.trigger_action("move_step_down")
    check_pipeline(levels, denoise)
    window_driver.find_widget("history").model().moveRow(QModelIndex(), 0, QModelIndex(), 2)
    window_driver.wait_until_ready()
    check_pipeline(denoise, levels)
    window_driver.set_slider_value("step_opacity", 40)
    check_pipeline(("denoise", {"opacity": 0.4}), levels)
    window_driver.find_widget("history").setFocus()
    QTest.keyClick(window_driver.find_widget("history"), Qt.Key.Key_Delete)
    window_driver.wait_until_ready()
    check_pipeline(levels)
    for expected in results[-2::-1]:
        window_driver.trigger_action("undo")
        np.testing.assert_array_equal(window_driver.pixels, expected)


def test_cancel_reverts_edit_that_is_being_replayed(window_driver):
    window_driver.click_button("Denoise")
    expected = window_driver.pixels.copy()
    window_driver.find_widget("denoise_strength").spin_box.setValue(30)
    window_driver.trigger_action("cancel")
    np.testing.assert_array_equal(window_driver.displayed_pixels, expected)
    assert window_driver.find_widget("denoise_strength").get_value() == 100
    assert not window_driver.find_action("redo").isEnabled()


def test_step_mask_from_gradient_brush_and_feather(create_window_driver):
    window_driver = create_window_driver(np.full((48, 64), 64, np.uint8))
    apply_gamma(window_driver, 2)
    window_driver.trigger_action("gradient")
    window_driver.drag_mouse((10, 24), (50, 24))
    row = window_driver.pixels[24].astype(int)
    assert (row[5], row[60]) == (128, 64)
    assert row[30] == pytest.approx(96, abs=1)
    window_driver.trigger_action("clear_mask")
    window_driver.trigger_action("brush")
    window_driver.drag_mouse((20, 24), (40, 24))
    assert 64 < window_driver.pixels[17, 30] < window_driver.pixels[24, 30]
    window_driver.set_slider_value("step_feather", 0)
    assert window_driver.pixels[[14, 17, 24], 30].tolist() == [64, 128, 128]
    assert not window_driver.mask.any()
    window_driver.trigger_action("remove_step_mask")
    assert (window_driver.pixels == 128).all()


def test_mask_of_step_before_crop_is_edited_uncropped(window_driver, noisy_ramp):
    apply_gamma(window_driver, 2)
    window_driver.choose_operation("crop")
    window_driver.drag_mouse((19.6, 9.6), (59.6, 39.6))
    window_driver.click_button("Crop")
    window_driver.click_history_row(0)
    window_driver.click_button("Edit Mask")
    assert window_driver.canvas.bounds.shape == noisy_ramp.shape[:2]
    window_driver.drag_mouse((30, 20))
    window_driver.click_button("Edit Mask")
    assert window_driver.canvas.bounds.shape == (30, 40)
    is_changed = (window_driver.displayed_pixels != noisy_ramp[10:40, 20:60]).any(axis=2)
    assert is_changed[10, 10]
    assert not is_changed[:, 20:].any()


def test_early_step_preview_includes_later_crop_and_levels(window_driver):
    window_driver.click_button("Denoise")
    window_driver.choose_operation("crop")
    window_driver.drag_mouse((19.6, 9.6), (59.6, 39.6))
    window_driver.click_button("Crop")
    apply_gamma(window_driver, 1.2)
    updates = []
    window_driver.workspace.runs.stepped.connect(updates.append)
    window_driver.click_history_row(0)
    window_driver.set_slider_value("denoise_strength", 30)
    (preview,) = updates
    assert_within_one_level(preview.estimate, window_driver.pixels)


@pytest.mark.parametrize("angle", [0, 90])
def test_later_heal_stays_visible_while_an_early_step_is_replayed(create_window_driver, angle):
    pixels = np.full((48, 64), 100, np.uint8)
    pixels[20:24, 30:34] = 255
    window_driver = create_window_driver(pixels)
    steps = [("levels", {"gamma": 1.1}), ("inpaint", {"mask": pixels == 255})]
    nodes = [create_node(*step) for step in [*steps, ("rotate", {"angle": angle})]]
    controller = window_driver.window.findChild(DocumentController)
    controller.enqueue_edit(lambda document: document.set_nodes("", nodes))
    window_driver.wait_until_ready()
    window_driver.click_history_row(0)
    display, images = window_driver.workspace.display, []
    display.pixels_changed.connect(
        lambda _: images.append(display.after.read_region(display.spec.bounds))
    )
    window_driver.set_slider_value("levels_gamma", 2)
    assert len(images) > 1
    for image in images:
        assert_within_one_level(image, round(255 * (100 / 255) ** 0.5))
