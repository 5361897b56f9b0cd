import shutil
import weakref
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import QEvent, QMimeData, QPointF, Qt, QTimer, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QApplication

import srf_studio as srf
from srf_studio.core.picture import Picture
from srf_studio.document.autosave import find_orphaned_autosaves, get_autosave_directory
from srf_studio.gui.controllers.recovery import RecoveryController
from srf_studio.gui.panels.welcome import SAMPLES


def drop_files(window_driver, *paths):
    mime_data = QMimeData()
    mime_data.setUrls([QUrl.fromLocalFile(path) for path in paths])
    event_arguments = (
        Qt.DropAction.CopyAction,
        mime_data,
        Qt.MouseButton.LeftButton,
        Qt.KeyboardModifier(0),
    )
    for event in (
        QDragEnterEvent(QPointF(9, 9), *event_arguments),
        QDropEvent(QPointF(9, 9), *event_arguments),
    ):
        QApplication.sendEvent(window_driver.window, event)
    window_driver.wait_until_ready()


def queue_batch(window_driver, directory):
    window_driver.trigger_action("batch")
    window_driver.find_open_dialog().paths_dropped.emit([directory])
    window_driver.wait_until_ready()


def test_empty_window_opens_each_sample(create_window_driver):
    window_driver = create_window_driver()
    assert not window_driver.find_action("denoise").isEnabled()
    for sample in SAMPLES:
        window_driver.click_button(sample.title)
        np.testing.assert_array_equal(window_driver.pixels, srf.read(sample.path).pixels)
        window_driver.trigger_action("close")
        assert window_driver.find_widget("welcome").isVisible()


def test_open_by_button_drop_paste_and_recent_files(create_window_driver, tmp_path, random_pixels):
    pictures = {tmp_path / f"<b>{n} & 100%.png": random_pixels((9, 12, 3)) for n in range(2)}
    for path, pixels in pictures.items():
        srf.write(path, pixels)
    first, second = pictures
    window_driver = create_window_driver()
    window_driver.stub_file_dialog(first)
    window_driver.click_button("Open an Image…")
    assert first.name in window_driver.window.windowTitle()
    drop_files(window_driver, second)
    np.testing.assert_array_equal(window_driver.copy_pixels(), pictures[second])
    window_driver.window.get_menu("File").aboutToShow.emit()
    recent = window_driver.window.get_menu("Open Recent").actions()
    assert [action.text().replace("&&", "&") for action in recent] == [str(second), str(first)]
    recent[1].trigger()
    window_driver.wait_until_ready()
    np.testing.assert_array_equal(window_driver.pixels, pictures[first])
    window_driver.trigger_action("paste")
    np.testing.assert_array_equal(window_driver.pixels, pictures[second])
    assert window_driver.workspace.image.document.path is None


def test_close_frees_image_immediately(window_driver):
    window_driver.click_button("Preview")
    window_driver.click_button("Denoise")
    window_driver.trigger_action("brush")
    window_driver.drag_mouse((10, 10), (30, 30))
    window_driver.click_button("Remove")
    owners = (
        window_driver.workspace.image.document.original,
        window_driver.pixels,
        window_driver.mask.base,
    )
    arrays = [weakref.ref(owner) for owner in owners]
    del owners
    window_driver.trigger_action("close")
    window_driver.click_button("Discard")
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    assert [array() is None for array in arrays] == [True] * 3


def test_corrupt_file_shows_error_and_keeps_document(window_driver, tmp_path, noisy_ramp):
    (tmp_path / "broken.png").write_bytes(b"\x89PNG\r\n")
    drop_files(window_driver, tmp_path / "broken.png")
    assert window_driver.window.banner.isVisible()
    assert "broken.png" in window_driver.window.banner.message.text()
    np.testing.assert_array_equal(window_driver.pixels, noisy_ramp)


def test_save_preserves_source_and_reuses_output_path(window_driver, tmp_path, noisy_ramp):
    window_driver.click_button("Denoise")
    assert window_driver.window.isWindowModified()
    window_driver.stub_file_dialog(tmp_path / "clean")
    window_driver.press_key(Qt.Key.Key_S, Qt.KeyboardModifier.ControlModifier)
    np.testing.assert_array_equal(srf.read(tmp_path / "clean.png").pixels, window_driver.pixels)
    np.testing.assert_array_equal(srf.read(tmp_path / "picture.tif").pixels, noisy_ramp)
    assert not window_driver.window.isWindowModified()
    window_driver.trigger_action("undo")
    window_driver.stub_file_dialog("")
    window_driver.trigger_action("save")
    np.testing.assert_array_equal(srf.read(tmp_path / "clean.png").pixels, noisy_ramp)


def test_save_during_preview_prompts_to_apply(window_driver, tmp_path):
    window_driver.click_button("Preview")
    previewed = window_driver.displayed_pixels
    window_driver.stub_file_dialog(tmp_path / "clean.png")
    window_driver.trigger_action("save_as")
    for button in window_driver.find_open_dialog().buttons():
        assert button.width() >= button.fontMetrics().horizontalAdvance(button.text()) + 16
    window_driver.click_button("Apply and Save")
    np.testing.assert_allclose(srf.read(tmp_path / "clean.png").pixels, previewed, atol=1)


def test_save_confirms_lossy_conversion(create_window_driver, tmp_path, random_pixels):
    window_driver = create_window_driver(
        Picture(random_pixels((2, 20, 30), np.uint16), "ZYX", ("grey",))
    )
    window_driver.stub_file_dialog(tmp_path / "one.jpg")
    window_driver.trigger_action("save_as")
    assert all(
        substring in window_driver.find_widget("losses").text()
        for substring in ("one plane", "16-bit")
    )
    window_driver.click_button("Cancel")
    assert not (tmp_path / "one.jpg").exists()
    window_driver.trigger_action("save_as")
    window_driver.click_button("Save")
    assert srf.read(tmp_path / "one.jpg").pixels.shape == (20, 30)


def test_jpeg_quality_and_strip_location_options(create_window_driver, tmp_path, noisy_ramp):
    exif = Image.Exif()
    exif.get_ifd(0x8825)[1] = "N"
    Image.fromarray(noisy_ramp).save(tmp_path / "photo.jpg", exif=exif)
    window_driver = create_window_driver(tmp_path / "photo.jpg")
    default_quality_path, low_quality_path = tmp_path / "kept.jpg", tmp_path / "small.jpg"
    for path in (default_quality_path, low_quality_path):
        window_driver.stub_file_dialog(path)
        window_driver.trigger_action("save_as")
        if path == low_quality_path:
            window_driver.click_button("Keep the original's compression")
            window_driver.find_open_dialog().findChild(
                type(window_driver.find_widget("denoise_strength"))
            ).spin_box.setValue(30)
            window_driver.click_button("Remove location data")
        window_driver.click_button("Save")
    assert low_quality_path.stat().st_size < default_quality_path.stat().st_size
    for path, has_location in ((default_quality_path, True), (low_quality_path, False)):
        with Image.open(path) as saved:
            assert bool(saved.getexif().get_ifd(0x8825)) == has_location


@pytest.mark.parametrize("answer", ["Cancel", "Discard", "Save"])
def test_close_prompts_for_unsaved_changes(window_driver, tmp_path, answer):
    window_driver.trigger_action("add_noise")
    window_driver.stub_file_dialog(tmp_path / "kept.png")
    assert not window_driver.window.close()
    window_driver.click_button(answer)
    assert window_driver.window.isVisible() == (answer == "Cancel")
    assert (tmp_path / "kept.png").exists() == (answer == "Save")


def test_failed_save_keeps_window_open(window_driver, tmp_path):
    window_driver.trigger_action("add_noise")
    window_driver.stub_file_dialog(tmp_path / "no such directory" / "kept.png")
    window_driver.window.close()
    window_driver.click_button("Save")
    assert window_driver.window.isVisible()
    assert window_driver.window.isWindowModified()
    assert "kept.png" in window_driver.window.banner.message.text()


def test_project_round_trip_preserves_mask_and_history(
    window_driver, create_window_driver, tmp_path, noisy_ramp
):
    window_driver.set_slider_value("denoise_strength", 30)
    window_driver.click_button("Denoise")
    window_driver.trigger_action("brush")
    window_driver.drag_mouse((10, 10), (30, 30))
    window_driver.stub_file_dialog(tmp_path / "work.srfproject")
    window_driver.trigger_action("save_project")
    second_driver = create_window_driver(tmp_path / "work.srfproject")
    np.testing.assert_array_equal(second_driver.displayed_pixels, window_driver.pixels)
    np.testing.assert_array_equal(second_driver.mask, window_driver.mask)
    assert second_driver.find_widget("denoise_strength").get_value() == 30
    assert second_driver.get_history_titles() == ["Denoise"]
    second_driver.trigger_action("undo")
    second_driver.trigger_action("undo")
    np.testing.assert_array_equal(second_driver.displayed_pixels, noisy_ramp)
    assert not second_driver.mask.any()


def test_project_name_with_dot_is_not_replaced_without_confirmation(window_driver, tmp_path):
    (path := tmp_path / "scan 1.2.srfproject").write_bytes(b"earlier project")
    window_driver.stub_file_dialog(tmp_path / "scan 1.2", "")
    for answer, is_intact in (("Cancel", True), ("Replace", False)):
        QTimer.singleShot(0, partial(window_driver.click_button, answer, wait=False))
        window_driver.trigger_action("save_project")
        assert (path.read_bytes() == b"earlier project") == is_intact


def test_saved_image_leaves_unapplied_mask_unsaved(window_driver, tmp_path):
    window_driver.trigger_action("brush")
    window_driver.drag_mouse((10, 10), (30, 30))
    window_driver.stub_file_dialog(tmp_path / "clean.png")
    window_driver.trigger_action("save")
    assert window_driver.window.isWindowModified()
    window_driver.stub_file_dialog(tmp_path / "work.srfproject")
    assert not window_driver.window.close()
    window_driver.click_button("Save Project")
    assert (tmp_path / "work.srfproject").exists()
    assert window_driver.window.isHidden()


def test_batch_runs_all_steps_of_window(window_driver, tmp_path, noisy_ramp):
    window_driver.click_button("Denoise")
    window_driver.choose_operation("rotate")
    window_driver.click_button("Left")
    window_driver.click_button("Rotate")
    (input_directory := tmp_path / "shoot").mkdir()
    srf.write(input_directory / "a.png", noisy_ramp)
    queue_batch(window_driver, input_directory)
    window_driver.click_button("Start")
    (output_path,) = input_directory.glob("a-*.png")
    np.testing.assert_allclose(srf.read(output_path).pixels, window_driver.pixels, atol=1)


def test_orphaned_autosave_is_recovered(window_driver, create_window_driver, tmp_path):
    window_driver.trigger_action("add_noise")
    window_driver.window.findChild(RecoveryController).autosave_timer.start(0)
    window_driver.wait_until_ready(lambda: list(get_autosave_directory().glob("*/project.json")))
    window_driver.wait_until_ready()
    (directory,) = filter(Path.is_dir, get_autosave_directory().iterdir())
    shutil.copytree(directory, directory.with_name("left-behind"))
    second_driver = create_window_driver()
    second_driver.window.findChild(RecoveryController).check_orphaned_autosaves()
    second_driver.wait_until_ready()
    second_driver.click_button("Recover")
    np.testing.assert_array_equal(second_driver.pixels, window_driver.pixels)
    second_driver.window.close()
    second_driver.click_button("Discard")
    assert find_orphaned_autosaves() == []


def test_batch_reports_each_file_and_skips_existing_outputs(
    create_window_driver, tmp_path, noisy_ramp
):
    input_directory = tmp_path / "shoot"
    input_directory.mkdir()
    srf.write(input_directory / "a.png", noisy_ramp)
    (input_directory / "b.png").write_bytes(b"")
    window_driver = create_window_driver()
    queue_batch(window_driver, input_directory)
    queue = window_driver.find_open_dialog().queue
    for expected_status in ("Done", "Skipped"):
        window_driver.click_button("Start")
        statuses = [queue.topLevelItem(row).text(2) for row in range(2)]
        assert statuses == [expected_status, "Can't read b.png: it is empty."]
    np.testing.assert_array_equal(
        srf.read(input_directory / "a-denoised.png").pixels, srf.denoise(noisy_ramp)
    )
