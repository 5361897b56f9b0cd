"""The filmstrip, export, the round trip with another editor, RAW files and the layouts."""

import re
import threading

import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QWidget

import srf_studio as srf
from srf_studio.fields.runtime import Network
from srf_studio.gui.controllers.opening import OpenController
from srf_studio.gui.controllers.round_trip import RoundTripBar
from srf_studio.gui.settings_store import write_setting
from tests.synthetic_dng import create_scene, simulate_samples, write_dng


@pytest.fixture
def shoot_directory(tmp_path, noisy_ramp):
    (directory := tmp_path / "shoot").mkdir()
    for index, name in enumerate("abc"):
        srf.write(directory / f"{name}.png", np.roll(noisy_ramp, index, 0))
    return directory


def click_photo(window_driver, row, wait=True):
    filmstrip = window_driver.find_widget("filmstrip")
    position = filmstrip.visualItemRect(filmstrip.item(row)).center()
    QTest.mouseClick(filmstrip.viewport(), Qt.MouseButton.LeftButton, pos=position)
    if wait:
        window_driver.wait_until_ready()


def get_strengths(window_driver):
    return [node.parameters.strength for node in window_driver.workspace.image.nodes]


def test_synchronized_steps_and_override_are_kept_and_exported(
    create_window_driver, shoot_directory
):
    (shoot_directory / "d.png").write_bytes(b"")
    window_driver = create_window_driver(shoot_directory)
    window_driver.set_slider_value("denoise_strength", 80)
    window_driver.click_button("Sync to All…")
    window_driver.click_button("Synchronize")
    click_photo(window_driver, 1)
    assert get_strengths(window_driver) == [0.8]
    # Leaving the photo cancels the render of this edit, but must keep the edit.
    window_driver.find_widget("denoise_strength").spin_box.setValue(30)
    click_photo(window_driver, 2)
    assert window_driver.window.close()

    moved_directory = shoot_directory.rename(shoot_directory.with_name("moved"))
    window_driver = create_window_driver(moved_directory)
    window_driver.click_button("Export All…")
    window_driver.find_widget("export_format").setCurrentText("PNG")
    window_driver.click_button("Export 4 Photos")
    for name, strength in {"a.png": 0.8, "b.png": 0.3, "c.png": 0.8}.items():
        expected = srf.denoise(srf.read(moved_directory / name).pixels, strength=strength)
        np.testing.assert_allclose(
            srf.read(moved_directory / "export" / name).pixels, expected, atol=1
        )
    assert "d.png: it is empty" in window_driver.window.banner.message.text()

    (moved_directory / "export" / "a.png").write_bytes(b"edited elsewhere")
    window_driver.click_button("Export All…")
    window_driver.click_button("Export 4 Photos")
    window_driver.click_button("Skip Them")
    assert (moved_directory / "export" / "a.png").read_bytes() == b"edited elsewhere"

    # Cancelling the first render of the stored steps must not erase them.
    window_driver.window.jobs.main_runner.progress_reported.connect(
        window_driver.find_action("cancel").trigger, Qt.ConnectionType.SingleShotConnection
    )
    click_photo(window_driver, 1)
    assert get_strengths(window_driver) == []
    click_photo(window_driver, 0)
    click_photo(window_driver, 1)
    assert get_strengths(window_driver) == [0.3]


def test_export_converts_size_depth_and_color_space(window_driver, tmp_path):
    window_driver.click_button("Export…")
    for name, text in (
        ("format", "TIFF"),
        ("size", "Long edge"),
        ("depth", "16 bits"),
        ("color_space", "Display P3"),
        ("compression", "ZIP"),
    ):
        window_driver.find_widget(f"export_{name}").setCurrentText(text)
    window_driver.set_slider_value("export_max_size", 32)
    window_driver.stub_file_dialog(tmp_path / "small.tif")
    window_driver.click_button("Export…")
    result = srf.read(tmp_path / "small.tif")
    assert (result.pixels.shape, result.pixels.dtype) == ((24, 32, 3), np.uint16)
    assert (result.metadata.compression, b"Display P3" in result.metadata.icc) == ("deflate", True)


def test_one_click_writes_default_preview_back(create_window_driver, tmp_path, noisy_ramp):
    write_setting("preview_on_open", True)
    srf.write(path := tmp_path / "handed over.tif", noisy_ramp.astype(np.uint16) * 257)
    window_driver = create_window_driver()
    window_driver.window.findChild(RoundTripBar).edit_file(path)
    window_driver.wait_until_ready()
    previewed = window_driver.displayed_pixels
    assert previewed.std(axis=0).mean() < 257 * noisy_ramp.std(axis=0).mean() / 2
    sigma = float(re.search(r"[\d.]+", window_driver.find_widget("noise_level").text())[0])
    assert sigma == pytest.approx(12, rel=0.2)
    window_driver.click_button("Save and Return")
    np.testing.assert_allclose(srf.read(path).pixels, previewed, atol=257)
    assert window_driver.window.isHidden()


def test_masked_jpeg_export_keeps_source_tables(create_window_driver, tmp_path, noisy_ramp):
    Image.fromarray(noisy_ramp).save(source := tmp_path / "photo.jpg", quality=60)
    window_driver = create_window_driver(source)
    window_driver.trigger_action("brush")
    window_driver.drag_mouse((10, 10), (12, 12))
    window_driver.trigger_action("inpaint")
    window_driver.stub_file_dialog(target := tmp_path / "result.jpg")
    window_driver.trigger_action("export")
    window_driver.click_button("Export…")
    with Image.open(source) as original, Image.open(target) as result:
        assert result.quantization == original.quantization


def test_raw_adjustments_do_not_run_network_again(create_window_driver, tmp_path, monkeypatch):
    scene = create_scene()
    scene[10:40, 10:40] = 0.22, 0.2, 0.15
    path = write_dng(tmp_path / "photo.dng", simulate_samples(scene, shot_gain=1e-4))
    window_driver = create_window_driver(path)
    assert window_driver.get_history_titles() == ["Develop"]
    assert not window_driver.window.isWindowModified()
    np.testing.assert_array_equal(window_driver.pixels, srf.develop_raw(path).pixels)
    monkeypatch.setattr(Network, "__call__", None)
    window_driver.trigger_action("white_balance_picker")
    window_driver.drag_mouse((25, 25))
    gray = window_driver.pixels[20:30, 20:30].mean((0, 1))
    assert np.ptp(gray) < 0.02 * gray.mean()
    window_driver.click_button("Auto")
    assert window_driver.pixels[20:30, 20:30].mean() > 1.05 * gray.mean()
    window_driver.set_slider_value("develop_temperature", 9000)
    assert window_driver.pixels[25, 25, 0] > 1.1 * window_driver.pixels[25, 25, 2]
    assert window_driver.window.banner.isHidden()

    for format_name, suffix in (("Linear DNG", ".dng"), ("JPEG XL", ".jxl")):
        window_driver.trigger_action("export")
        window_driver.find_widget("export_format").setCurrentText(format_name)
        window_driver.stub_file_dialog(target := tmp_path / f"exported{suffix}")
        window_driver.click_button("Export…")
        np.testing.assert_allclose(srf.read(target).pixels, window_driver.pixels, atol=257)

    monkeypatch.undo()
    window_driver.window.findChild(RoundTripBar).edit_file(path)
    window_driver.wait_until_ready()
    assert not window_driver.find_action("save_and_return").isEnabled()


def test_exposure_is_displayed_before_network_has_run(open_window, tmp_path, monkeypatch, qtbot):
    window, may_run, run_network = open_window(), threading.Event(), Network.__call__
    monkeypatch.setattr(
        Network, "__call__", lambda *args, **inputs: may_run.wait() and run_network(*args, **inputs)
    )
    display = window.workspace.display
    path = write_dng(tmp_path / "a.dng", simulate_samples(create_scene(), shot_gain=1e-4))
    try:
        window.findChild(OpenController).open_path(path)
        qtbot.waitUntil(lambda: display.after is not None, timeout=20_000)
        min_mean = 1.3 * display.after.pixels.mean()
        window.findChild(QWidget, "develop_exposure").spin_box.setValue(1)
        qtbot.waitUntil(
            lambda: bool(display.after.read_region(display.after.bounds).mean() > min_mean),
            timeout=20_000,
        )
        assert not window.workspace.image.document.is_rendered
    finally:
        may_run.set()


def test_layouts_and_labels(window_driver):
    window = window_driver.window
    histogram = window_driver.find_widget("histogram")
    window_driver.wait_until_ready(lambda: histogram.counts.sum() == window_driver.pixels.size)
    assert not window_driver.find_widget("denoise_quality").visibleRegion().isEmpty()
    assert not (window.areas.plots.isVisible())
    assert not (window_driver.find_widget("choose_develop").isVisible())
    window_driver.click_button("Inspect")
    window_driver.wait_until_ready(lambda: window.areas.plots.currentWidget().charts)
    assert window.areas.plots.isVisible()
    assert window.areas.view_tabs.width() > window.areas.view_tabs.tabRect(3).right() > 0
    assert window_driver.find_widget("history").isVisible()
    assert not histogram.isVisible()
    tooltips = {widget.toolTip() for widget in window.findChildren(QWidget)}
    assert [text for text in tooltips if re.search(r"[a-z]_[a-z]|\b(sigma|rho)\b", text)] == []
    window_driver.trigger_action("preferences")
    assert "ExecutionProvider" in window_driver.find_widget("execution_provider").text()
