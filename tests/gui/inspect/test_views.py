import csv

import numpy as np
import pytest
import tifffile
from PIL import Image
from PySide6.QtCore import Qt
from PySide6.QtGui import QImage

import srf_studio as srf
from srf_studio.core.arrays import Rect
from srf_studio.gui.inspect.orientation_view import OrientationView
from srf_studio.gui.inspect.probe import ProbePanel
from srf_studio.gui.inspect.smoothing_view import SmoothingView, render_stage
from srf_studio.gui.inspect.state import InspectionState
from srf_studio.gui.inspect.steered_view import SteeredView
from srf_studio.restore.progress import ProgressUpdate
from tests.analysis.test_maps import convert_hue_to_angle, measure_principal_angle
from tests.analysis.test_statistics import EDGE_CASE_IMAGES
from tests.analysis.test_tensor import compute_angle_error, make_grating


def create_line_image(angle, size=64):
    """Return a Gaussian line through the center, rising to the right for a positive `angle`."""
    y, x = np.mgrid[:size, :size] - size // 2
    normal_distance = x * np.sin(np.radians(angle)) + y * np.cos(np.radians(angle))
    return (40 + 200 * np.exp(-(normal_distance**2) / 4)).astype(np.uint8)


def show_view(window_driver, view):
    window_driver.window.show_view(view)
    window_driver.wait_until_ready()


def select_combo_item(window_driver, name, text):
    window_driver.find_widget(name).setCurrentText(text)
    window_driver.wait_until_ready()


def show_plot(window_driver, title):
    tabs = window_driver.window.areas.plots
    tabs.setCurrentIndex([tabs.tabText(index) for index in range(tabs.count())].index(title))
    window_driver.wait_until_ready()
    return tabs.currentWidget()


def convert_to_array(image):
    image = image.convertToFormat(QImage.Format.Format_RGBA8888)
    return np.array(image.constBits()).reshape(image.height(), image.width(), 4)[..., :3]


@pytest.mark.parametrize("angle", [30, -60])
def test_glyph_hue_probe_and_table_report_same_angle(create_window_driver, tmp_path, angle):
    window_driver = create_window_driver(create_line_image(angle))
    window_driver.press_key(Qt.Key.Key_I)
    window_driver.drag_mouse((32, 32))
    probe = window_driver.window.findChild(ProbePanel)
    assert (probe.probe_result.x, probe.probe_result.y) == (32, 32)
    assert float(probe.value_labels["Angle"].text().rstrip("°")) == pytest.approx(angle, abs=0.5)
    assert f"angle {angle}°" in [readout(32, 32) for readout in window_driver.window.pixel_readouts]
    window_driver.click_button("Unpin")

    show_view(window_driver, "Orientation")
    select_combo_item(window_driver, "orientation_glyphs", "No glyphs")
    assert convert_hue_to_angle(window_driver.get_screen_color(32, 32)) == pytest.approx(
        angle, abs=1
    )

    select_combo_item(window_driver, "orientation_map", "No map")
    select_combo_item(window_driver, "orientation_glyphs", "Lines")
    window_driver.click_button("Image")
    window_driver.canvas.set_view_center(window_driver.canvas.center, 40)
    window_driver.wait_until_ready()
    x, y = window_driver.map_to_viewport(32, 32).toPoint().toTuple()
    cell = convert_to_array(window_driver.canvas.viewport().grab().toImage())[
        y - 19 : y + 20, x - 19 : x + 20
    ]
    assert compute_angle_error(measure_principal_angle(cell[..., 0] > 150), angle) < 3

    window_driver.canvas.fit_to_viewport()
    window_driver.press_key(Qt.Key.Key_G)
    window_driver.drag_mouse((20, 22), (44, 42))
    assert window_driver.find_widget("regions").item(0, 1).text() == f"{angle:.1f}°"
    window_driver.stub_file_dialog(tmp_path / "regions.csv")
    window_driver.click_button("Measurements")
    (row,) = csv.DictReader((tmp_path / "regions.csv").read_text("utf-8-sig").splitlines())
    assert (row["x"], row["y"], row["width"], row["height"]) == ("20", "22", "25", "21")
    assert float(row["angle (°)"]) == pytest.approx(angle, abs=0.2)


def test_rho_updates_all_sliders_exported_map_and_view(window_driver, tmp_path):
    show_view(window_driver, "Orientation")
    narrow = window_driver.canvas.viewport().grab().toImage()
    window_driver.set_slider_value("inspection_rho", 3)
    sliders = window_driver.window.findChildren(
        type(window_driver.find_widget("inspection_rho")), "inspection_rho"
    )
    assert [slider.get_value() for slider in sliders] == [3, 3, 3]
    window_driver.stub_file_dialog(tmp_path / "map.tif")
    window_driver.trigger_action("export_coherence")
    expected = srf.orientation(window_driver.pixels, rho=3).coherence
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "map.tif"), expected)
    window_driver.stub_file_dialog(tmp_path / "view.png")
    window_driver.trigger_action("export_view")
    saved = np.asarray(Image.open(tmp_path / "view.png"))[..., :3]
    np.testing.assert_array_equal(saved, convert_to_array(window_driver.canvas.grab().toImage()))
    assert (saved != convert_to_array(narrow)).any()


def test_orientation_view_resolves_fine_grating_when_zoomed_out(create_window_driver):
    window_driver = create_window_driver(make_grating(-40, period=4.3, size=1500).astype(np.uint8))
    window_driver.find_widget("orientation_glyphs").setCurrentText("No glyphs")
    show_view(window_driver, "Orientation")
    assert (
        "at this zoom" in window_driver.window.findChild(OrientationView).legend.note_label.text()
    )
    assert convert_hue_to_angle(window_driver.get_screen_color(700, 700)) == pytest.approx(
        -40, abs=1
    )
    show_view(window_driver, "Image")
    assert len(set(window_driver.get_screen_color(700, 700))) == 1


def test_steered_views_share_color_scale_and_zoom(create_window_driver):
    window_driver = create_window_driver(make_grating(45, size=64).astype(np.uint8))
    show_view(window_driver, "Steered")
    steered = window_driver.window.findChild(SteeredView)
    contrast = [convert_to_array(overlay.images[0].image).std() for overlay in steered.overlays]
    horizontal, vertical, orthogonal, aligned = contrast
    assert horizontal == pytest.approx(vertical, rel=0.05)
    assert 5 * aligned < horizontal < orthogonal
    assert steered.legend.color_bar.scale.low == -steered.legend.color_bar.scale.high
    steered.views[2].set_zoom(20)
    assert [view.zoom for view in (*steered.views, window_driver.canvas)] == [20] * 5


def test_smoothing_glyphs_align_with_principal_axis():
    x, y = np.cos(np.radians(40)), -np.sin(np.radians(40))
    tensor = np.multiply.outer(
        np.float32([x * x + 1, x * y, y * y + 1]), np.ones((1, 1), np.float32)
    )
    region = Rect(5, 7, 6, 8)
    stage = ProgressUpdate(1, 1, (), region, np.zeros((1, 1, 1)), maps={"smoothing": tensor})
    _, glyphs = render_stage(stage, region, 64, 1).images
    assert glyphs.region == region
    assert (
        compute_angle_error(
            measure_principal_angle(convert_to_array(glyphs.image)[..., 0] > 150), 40
        )
        < 3
    )


def test_smoothing_view_renders_selected_stage(window_driver):
    show_view(window_driver, "Smoothing")
    view = window_driver.window.findChild(SmoothingView)
    assert view.stage_combo.count() > 1
    last = view.overlay.images[0].image
    select_combo_item(window_driver, "smoothing_stage", "Stage 1")
    assert view.overlay.images[0].image != last


def test_orientation_view_shows_solver_field_in_inpainted_region(create_window_driver):
    window_driver = create_window_driver(make_grating(30, size=96).astype(np.uint8))
    window_driver.find_widget("orientation_glyphs").setCurrentText("No glyphs")
    window_driver.choose_operation("inpaint")
    window_driver.select_method("srf")
    window_driver.trigger_action("brush")
    window_driver.drag_mouse((20, 48), (76, 48))
    show_view(window_driver, "Orientation")
    overlay = window_driver.window.findChild(OrientationView).overlay

    def get_center_color():
        return convert_to_array(overlay.images[0].image)[48, 48]

    assert tuple(get_center_color()) == (128, 128, 128)
    window_driver.trigger_action("inpaint")
    assert convert_hue_to_angle(get_center_color()) == pytest.approx(30, abs=10)
    last = convert_to_array(overlay.images[0].image)
    window_driver.find_widget("timeline").setValue(0)
    window_driver.wait_until_ready()
    assert window_driver.window.findChild(InspectionState).displayed_updates[0].completed_count == 1
    assert (convert_to_array(overlay.images[0].image) != last).any()


def test_views_and_plots_handle_degenerate_images(create_window_driver, tmp_path):
    window_driver = create_window_driver(EDGE_CASE_IMAGES["flat"])
    for name in ("one pixel", "one row", "infinite", "all missing"):
        srf.write(tmp_path / f"{name}.tif", EDGE_CASE_IMAGES[name])
        window_driver.stub_file_dialog(tmp_path / f"{name}.tif")
        window_driver.trigger_action("open")
        window_driver.window.show_panel("Measure")
        window_driver.trigger_action("add_whole_region")
        for view, plot in (
            ("Orientation", "Marginals"),
            ("Steered", "Joint"),
            ("Smoothing", "Histograms"),
        ):
            show_view(window_driver, view)
            assert show_plot(window_driver, plot).charts
            window_driver.window.grab()
        texts = [
            label.text()
            for label in window_driver.window.findChild(ProbePanel).value_labels.values()
        ]
        assert "nan" not in "".join(
            [*texts, window_driver.find_widget("regions").item(0, 2).text()]
        )
        assert window_driver.window.banner.isHidden()


def test_inspection_uses_displayed_channel_of_stack(create_window_driver):
    noise = np.random.default_rng(0).normal(0, 20, (2, 48, 48))
    planes = np.stack([make_grating(20, size=48), make_grating(-70, size=48)]) * 15 + 3000 + noise
    window_driver = create_window_driver(srf.Picture(planes.astype(np.uint16), "CYX", ("grey",)))
    window_driver.window.show_panel("Measure")
    window_driver.trigger_action("add_whole_region")
    window_driver.find_widget("orientation_glyphs").setCurrentText("No glyphs")
    for frame, angle in (((0,), 20), ((1,), -70)):
        window_driver.workspace.image.set_frame(frame)
        show_view(window_driver, "Orientation")
        assert convert_hue_to_angle(window_driver.get_screen_color(24, 24)) == pytest.approx(
            angle, abs=1.5
        )
        assert float(window_driver.find_widget("regions").item(0, 1).text()[:-1]) == pytest.approx(
            angle, abs=0.3
        )
        orientations = show_plot(window_driver, "Histograms").charts[2]
        assert orientations.note == f"most frequent angle {angle}°"
