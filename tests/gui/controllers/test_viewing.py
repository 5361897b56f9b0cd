import gc
import sys

import numpy as np
import pytest
from PySide6.QtCore import QEvent, QPoint, QPointF, QSize, Qt
from PySide6.QtGui import QAction, QMouseEvent, QPalette, QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QTextBrowser

from srf_studio.gui.canvas.image_view import ImageView
from srf_studio.gui.errors import ErrorReporter

Key, CTRL = Qt.Key, Qt.KeyboardModifier.ControlModifier
NO_BUTTON, NO_MODIFIER = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier


def test_wheel_zooms_at_cursor_and_space_pans(create_window_driver, large_noisy_image):
    window_driver = create_window_driver(large_noisy_image)
    fit_zoom = window_driver.canvas.zoom
    window_driver.press_key(Key.Key_1, CTRL)
    assert window_driver.canvas.zoom == 1
    assert window_driver.get_screen_color(551, 403) == (large_noisy_image[403, 551],) * 3
    position, phase = window_driver.map_to_viewport(400, 300), Qt.ScrollPhase.NoScrollPhase
    wheel = QWheelEvent(
        position, position, QPoint(), QPoint(0, 720), NO_BUTTON, NO_MODIFIER, phase, False
    )
    QApplication.sendEvent(window_driver.canvas.viewport(), wheel)
    assert window_driver.canvas.zoom == pytest.approx(4)
    assert (window_driver.map_to_viewport(400, 300) - position).manhattanLength() < 3
    assert (
        window_driver.get_screen_color(400.2, 300.2)
        == window_driver.get_screen_color(399.8, 299.8)
        == (large_noisy_image[300, 400],) * 3
    )
    window_driver.press_key(Key.Key_B)
    center = window_driver.canvas.center
    QTest.keyPress(window_driver.canvas, Key.Key_Space)
    window_driver.drag_mouse((400, 300), (420, 300))
    QTest.keyRelease(window_driver.canvas, Key.Key_Space)
    assert window_driver.canvas.center.x() == pytest.approx(center.x() - 20)
    assert not window_driver.mask.any()
    window_driver.press_key(Key.Key_0, CTRL)
    assert window_driver.canvas.zoom == pytest.approx(fit_zoom, rel=0.02)


def test_status_bar_shows_pixel_value_at_cursor(window_driver, noisy_ramp):
    position = window_driver.map_to_viewport(12, 7)
    event = QMouseEvent(
        QEvent.Type.MouseMove, position, position, NO_BUTTON, NO_BUTTON, NO_MODIFIER
    )
    QApplication.sendEvent(window_driver.canvas.viewport(), event)
    red, green, blue = noisy_ramp[7, 12]
    window_driver.wait_until_ready(
        lambda: (
            f"x 12, y 7    value {red}, {green}, {blue}"
            in window_driver.find_widget("pixel").text()
        )
    )


def test_before_after_comparison_modes(window_driver, noisy_ramp):
    window_driver.click_button("Denoise")
    before, after = (tuple(pixels[30, 20]) for pixels in (noisy_ramp, window_driver.pixels))
    assert before != after
    QTest.keyPress(window_driver.canvas, Key.Key_Backslash)
    assert window_driver.get_screen_color(20, 30) == before
    QTest.keyRelease(window_driver.canvas, Key.Key_Backslash)
    assert window_driver.get_screen_color(20, 30) == after
    window_driver.press_key(Key.Key_Y)
    assert window_driver.get_screen_color(20, 30) == before
    window_driver.drag_mouse((31.5, 10), (10, 10))
    assert window_driver.get_screen_color(20, 30) == after
    window_driver.trigger_action("side_by_side")
    (comparison_view,) = (
        v for v in window_driver.window.findChildren(ImageView) if v.caption == "Before"
    )
    window_driver.canvas.set_view_center(QPointF(20, 30), 20)
    assert comparison_view.isVisible()
    assert abs(comparison_view.width() - window_driver.canvas.width()) <= 1
    assert (comparison_view.zoom, window_driver.find_action("split").isChecked()) == (20, False)
    window_driver.window.show_view("Removed")
    expected_residual = 127.5 + 4 * np.subtract(before, after, dtype=float)
    np.testing.assert_allclose(
        window_driver.get_screen_color(20, 30), expected_residual.clip(0, 255), atol=1
    )


def test_display_levels_do_not_modify_pixels(create_window_driver):
    pixels = np.tile(np.linspace(100, 140, 64).astype(np.uint8), (48, 1))
    window_driver = create_window_driver(pixels)
    assert window_driver.get_screen_color(63, 20) == (140,) * 3
    window_driver.trigger_action("automatic_levels")
    assert (window_driver.get_screen_color(0, 20), window_driver.get_screen_color(63, 20)) == (
        (0,) * 3,
        (255,) * 3,
    )
    window_driver.click_button("Reset")
    window_driver.find_widget("display_levels_slider").setValue((0, 200 / 255))
    assert window_driver.get_screen_color(0, 20)[0] == pytest.approx(127.5, abs=1)
    np.testing.assert_array_equal(window_driver.pixels, pixels)


def test_independent_channels_have_slider(create_window_driver):
    window_driver = create_window_driver(np.full((30, 40, 2), (50, 200), np.uint8))
    window_driver.find_widget("axis_S").setValue(1)
    assert window_driver.get_screen_color(20, 15) == (200,) * 3


@pytest.mark.parametrize("shape", [(1, 1), (1, 40_000), (5, 5, 4)])
def test_edge_case_shapes_display_and_denoise(create_window_driver, shape):
    window_driver = create_window_driver(np.full(shape, 255, np.uint8))
    window_driver.click_button("Denoise")
    window_driver.trigger_action("actual_size")
    window_driver.trigger_action("zoom_in")
    window_driver.trigger_action("zoom_in")
    assert window_driver.get_screen_color(shape[1] // 2, shape[0] // 2) == (255,) * 3
    assert window_driver.window.banner.isHidden()


def test_light_and_dark_themes_set_palette(window_driver):
    for theme, is_light in (("light_theme", True), ("dark_theme", False)):
        window_driver.trigger_action(theme)
        assert (
            window_driver.window.palette().color(QPalette.ColorRole.Window).lightness() > 128
        ) == is_light


def test_window_fits_small_screen_and_shortcuts_are_unique(window_driver):
    assert (
        window_driver.window.minimumSizeHint().boundedTo(QSize(960, 530))
        == window_driver.window.minimumSizeHint()
    )
    actions = window_driver.window.findChildren(QAction)
    keys = [key.toString() for action in actions for key in action.shortcuts()]
    assert len(keys) == len(set(keys))


def test_help_lists_shortcuts_and_cites_both_papers(window_driver):
    for name, expected_substrings in (
        ("shortcuts", ("Ctrl+D", "hold \\")),
        ("about", ("Roth", "Gong")),
    ):
        window_driver.trigger_action(name)
        text = window_driver.find_open_dialog().findChild(QTextBrowser).toPlainText()
        assert all(substring in text for substring in expected_substrings)
        window_driver.click_button("Close")
    gc.collect()  # Listing shortcuts must not transfer ownership of the menus to Python.
    assert all(
        window_driver.window.get_menu(title).actions() for title in ("File", "Mask", "Views")
    )


def test_unexpected_error_shows_details_and_keeps_document(window_driver, noisy_ramp, monkeypatch):
    monkeypatch.setattr(sys, "excepthook", ErrorReporter(window_driver.window).handle_exception)
    window_driver.window.jobs.main_runner.start_job(lambda: {}["<b>oops</b>"])
    window_driver.wait_until_ready(window_driver.find_open_dialog)
    window_driver.click_button("Copy Details")
    assert "KeyError: '<b>oops</b>'" in QApplication.clipboard().text()
    window_driver.click_button("Continue")
    np.testing.assert_array_equal(window_driver.copy_pixels(), noisy_ramp)
