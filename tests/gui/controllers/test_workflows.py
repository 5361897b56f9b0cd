"""Sequences of actions that must neither lose work nor show something other than the settings."""

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog

import srf_studio as srf
from srf_studio.core.masks import MaskLayer
from srf_studio.document.document import Document
from srf_studio.document.project import open_project, save_project
from srf_studio.gui.controllers.batch import BatchController
from srf_studio.gui.controllers.opening import OpenController
from srf_studio.gui.panels.widgets import Slider
from srf_studio.gui.settings_store import write_setting
from srf_studio.pipeline.node import create_node
from srf_studio.restore.progress import run_to_completion
from tests.files.vendor_files import ENCODERS


def apply_gamma(window_driver):
    window_driver.workspace.parameters.change_values("levels", gamma=2)
    window_driver.trigger_action("levels")


def test_export_leaves_a_project_unsaved_and_save_writes_the_project(window_driver, tmp_path):
    window_driver.stub_file_dialog(tmp_path / "a.srfproject")
    window_driver.trigger_action("save_project")
    apply_gamma(window_driver)
    window_driver.stub_file_dialog(tmp_path / "a.png")
    window_driver.trigger_action("save_as")
    assert (tmp_path / "a.png").exists()
    assert window_driver.window.isWindowModified()
    window_driver.trigger_action("save")
    assert not window_driver.window.isWindowModified()
    assert [node.operation for node in open_project(tmp_path / "a.srfproject").nodes] == ["levels"]


def test_opening_a_directory_asks_once_about_unsaved_changes(window_driver, tmp_path):
    apply_gamma(window_driver)
    window_driver.window.findChild(OpenController).open_paths([tmp_path])
    window_driver.click_button("Discard")
    assert window_driver.find_open_dialog() is None
    assert window_driver.get_history_titles() == []


def test_export_of_a_stack_does_not_default_to_the_format_of_the_last_photo(
    create_window_driver, tmp_path, monkeypatch
):
    write_setting("export_format", "JPEG")
    (tmp_path / "a.czi").write_bytes(ENCODERS["plain.czi"]())
    window_driver = create_window_driver(tmp_path / "a.czi")
    window_driver.trigger_action("export")
    assert window_driver.find_widget("export_format").currentText() == "TIFF"
    window_driver.find_widget("export_format").setCurrentText("PNG")
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda _, __, path, *filters: (path, ""))
    window_driver.click_button("Export…")
    assert (tmp_path / "a-copy.png").exists()


def test_enter_applies_a_crop(window_driver):
    window_driver.choose_operation("crop")
    window_driver.drag_mouse((15, 15), (35, 45))
    window_driver.press_key(Qt.Key.Key_Return)
    assert window_driver.pixels.shape[:2] == pytest.approx((30, 20), abs=1)


def test_unapplied_settings_are_previewed_again_on_return(window_driver):
    window_driver.choose_operation("levels")
    window_driver.set_slider_value("levels_gamma", 2)
    preview = window_driver.displayed_pixels.copy()
    window_driver.choose_operation("crop")
    assert not np.array_equal(window_driver.displayed_pixels, preview)
    window_driver.choose_operation("levels")
    np.testing.assert_array_equal(window_driver.displayed_pixels, preview)


def test_inspect_layout_ends_the_automatic_preview(create_window_driver, noisy_ramp):
    write_setting("preview_on_open", True)
    window_driver = create_window_driver(noisy_ramp[..., 0])
    assert window_driver.find_action("preview").isChecked()
    assert not window_driver.find_widget("denoise_colour_amount").isVisible()
    window_driver.trigger_action("inspect_layout")
    np.testing.assert_array_equal(window_driver.displayed_pixels, noisy_ramp[..., :1])


def test_batch_does_not_use_the_defects_marked_in_the_open_image(window_driver, tmp_path):
    image = np.full(window_driver.pixels.shape, 100, np.uint8)
    image[:, 30:] = 200
    srf.write(tmp_path / "clean.png", image)
    mask = MaskLayer.from_array(np.pad(np.ones((4, 60), bool), ((0, len(image) - 4), (0, 0))))
    window_driver.workspace.parameters.change_values("remove_defects", edited_masks=[((), mask)])
    window_driver.window.findChild(BatchController).show_dialog([tmp_path / "clean.png"])
    window_driver.wait_until_ready()
    recipe_box = window_driver.find_open_dialog().recipe
    recipe_box.setCurrentIndex(recipe_box.findData("remove_defects"))
    window_driver.click_button("Start")
    (path,) = tmp_path.glob("clean-*.png")
    np.testing.assert_array_equal(srf.read(path).pixels, image)
    assert b"edited_masks" not in path.read_bytes()


def test_handle_of_a_signed_slider_starts_at_zero(qtbot):
    qtbot.addWidget(widget := Slider("Tint", -100, 100, ""))
    assert widget.slider.value() == widget.slider.maximum() // 2


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_project_saved_during_a_change_of_geometry_opens(window_driver, tmp_path, is_cancelled):
    document = Document(srf.Picture.from_image(np.zeros((300, 700), np.uint8)))
    document.append_node(create_node("levels", {"gamma": 2}))
    run_to_completion(document.render_picture())
    document.append_node(create_node("rotate", {"angle": 90}))
    save_project(document, tmp_path / "a.srfproject")
    window_driver.window.findChild(OpenController).show_document(
        open_project(tmp_path / "a.srfproject")
    )
    if is_cancelled:
        window_driver.trigger_action("cancel")
    window_driver.wait_until_ready()
    assert window_driver.get_history_titles() == ["Levels", "Rotate"][: 2 - is_cancelled]
    assert window_driver.displayed_pixels.shape[:2] == ((300, 700) if is_cancelled else (700, 300))
