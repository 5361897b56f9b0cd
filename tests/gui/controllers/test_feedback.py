"""Tests of status messages, banners and UI state transitions."""

import gc
import sys
import weakref

import numpy as np
from PySide6.QtCore import Qt

import srf_studio as srf
from srf_studio.core.picture import Picture
from srf_studio.gui import create_window
from srf_studio.gui.settings_store import get_recent_files


def test_empty_mask_error_is_hidden_after_brush_stroke(window_driver):
    window_driver.trigger_action("inpaint")
    assert "mask is empty" in window_driver.window.banner.message.text()
    window_driver.drag_mouse((10, 10), (20, 20))
    assert window_driver.window.banner.isHidden()


def test_completion_message_does_not_overlap_timeline(window_driver):
    window_driver.click_button("Denoise")
    assert not window_driver.find_widget("timeline").isVisible()
    window_driver.trigger_action("inspect_layout")
    status_bar, timeline = (
        window_driver.window.statusBar(),
        window_driver.find_widget("timeline").parentWidget(),
    )
    assert status_bar.currentMessage().startswith("Denoise applied.")
    assert timeline.isVisible()
    assert timeline.x() > status_bar.fontMetrics().horizontalAdvance(status_bar.currentMessage())


def test_z_stack_opens_at_middle_slice_and_export_includes_slice_number(
    create_window_driver, tmp_path
):
    pixels = np.arange(0, 250, 50, np.uint8).repeat(400).reshape(5, 20, 20)
    window_driver = create_window_driver(Picture(pixels, "ZYX", ("grey",)))
    assert (
        window_driver.find_widget("axis_Z").value(),
        window_driver.get_screen_color(10, 10),
    ) == (2, (100,) * 3)
    window_driver.trigger_action("add_whole_region")
    window_driver.stub_file_dialog(csv_path := tmp_path / "regions.csv")
    window_driver.trigger_action("export_measurements")
    assert "Whole image Z=3" in csv_path.read_text()


def test_selecting_tool_shows_canvas(window_driver):
    window_driver.window.show_view("Steered")
    window_driver.trigger_action("brush")
    assert window_driver.canvas.isVisible()


def test_preview_persists_in_inspect_panel_but_not_for_another_operation(window_driver):
    window_driver.press_key(Qt.Key.Key_V)
    window_driver.press_key(Qt.Key.Key_F3)
    assert window_driver.find_action("preview").isChecked()
    window_driver.press_key(Qt.Key.Key_B)
    assert not window_driver.find_action("preview").isChecked()


def test_batch_results_persist_after_dialog_closes(create_window_driver, tmp_path, noisy_ramp):
    srf.write(tmp_path / "a.png", noisy_ramp)
    window_driver = create_window_driver()
    window_driver.trigger_action("batch")
    window_driver.find_open_dialog().paths_dropped.emit([tmp_path])
    window_driver.wait_until_ready()
    window_driver.click_button("Start", wait=False)
    window_driver.find_open_dialog().close()
    assert window_driver.find_widget("batch_button").isVisible()
    window_driver.wait_until_ready()
    window_driver.trigger_action("batch")
    assert window_driver.find_open_dialog().queue.topLevelItem(0).text(2) == "Done"


def test_closed_image_is_freed_without_garbage_collector(window_driver, monkeypatch):
    """Objects in a reference cycle at the time of `gc.freeze` would never be freed."""
    monkeypatch.setattr(gc, "collect", lambda: None)
    for view in ("Orientation", "Smoothing", "Image"):
        window_driver.window.show_view(view)
        window_driver.trigger_action("preview")
    window_driver.click_button("Denoise")
    window_driver.trigger_action("brush")
    window_driver.drag_mouse((10, 10), (20, 20))
    window_driver.click_button("Remove")
    weak_references = [
        weakref.ref(p)
        for p in (window_driver.pixels, window_driver.workspace.image.document.original.pixels)
    ]
    window_driver.trigger_action("close")
    window_driver.click_button("Discard")
    assert [reference() for reference in weak_references] == [None, None]


def test_programming_error_is_not_shown_as_user_error(window_driver, monkeypatch):
    errors = []
    monkeypatch.setattr(sys, "excepthook", lambda _, error, trace: errors.append(error))
    window_driver.window.jobs.main_runner.start_job(lambda: int("x"))
    window_driver.wait_until_ready()
    assert [type(error) for error in errors] == [ValueError]
    assert window_driver.window.banner.isHidden()


def test_preferences_persist_across_windows(create_window_driver, noisy_ramp, tmp_path):
    first_driver = create_window_driver(noisy_ramp)
    first_driver.trigger_action("inspect_layout")
    first_driver.trigger_action("show_plots")
    first_driver.window.resize(700, 600)
    size = first_driver.window.size()
    first_driver.window.close()
    second_window = create_window()
    assert (second_window.areas.plots.isHidden(), second_window.height()) == (True, size.height())
    assert get_recent_files("recent") == [tmp_path / "picture.tif"]
    second_window.close()
    second_window.deleteLater()
